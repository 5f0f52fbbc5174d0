"""Training and evaluating on shards, in one process and on two nodes with separate folders."""

import os
import shutil
import signal
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
import torch

from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from tests.cli.commands import TRAIN, Process, command, load_weights, saved_steps, tiny, train
from tests.data.corpora import write_file
from tests.data.sharding import spoil, write_shards
from tests.ranks import free_port
from tests.recognition import train_recognition
from tests.speech import tone, write
from tests.vits import adapt, train_vits
from tests.voices import tone_corpus, train_voice

TRAINERS = {
    "vocoder": train,
    "voice": partial(train_voice, "fastspeech2"),
    "vits": train_vits,
    "recognizer": partial(train_recognition, "rnnt"),
    "classifier": partial(train_recognition, "speaker_id"),
}


def assert_same_weights(run, other):
    torch.testing.assert_close(load_weights(run), load_weights(other), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("task", TRAINERS)
def test_task_learns_the_same_weights_from_shards_as_from_files(task):
    write_shards(tone_corpus(Path("tones"), 20), "shards")
    TRAINERS[task]("run_dir=files", "data.path=tones")
    TRAINERS[task]("run_dir=run", "data.path=shards", "data.cache_dir=cache", "data.num_workers=2")
    assert_same_weights("run", "files")
    assert not list(Path("cache").rglob("*.f32"))


@pytest.mark.slow
def test_clone_learns_the_same_weights_from_shards_as_from_files():
    write_shards(tone_corpus(Path("tones"), 12, ["me"]), "shards")
    train_vits("run_dir=base", "data.path=tones")
    adapt("run_dir=files", "data.path=tones", "init_from=base", "data.leave_out_faults=[noise]")
    adapt("run_dir=run", "data.path=shards", "init_from=base", "data.leave_out_faults=[noise]")
    assert_same_weights("run", "files")


@pytest.mark.slow
def test_predicted_mels_of_shards_are_refused():
    write_shards(tone_corpus(Path("tones"), 12), "shards")
    train_voice("conv_voice", "run_dir=voice", "data.path=shards")
    error = train("data.path=shards", "data.mels_from=voice", status=2).err
    assert "shards are read in place" in error


@pytest.mark.slow
def test_run_on_shards_is_evaluated_on_its_test_split():
    write_shards(tone_corpus(Path("tones"), 12), "shards", per_shard=6)
    write_file("ids.txt", "u3\nu7\n")
    reports = []
    for run, path in (("files", "tones"), ("run", "'shards/shard-{000..001}.tar'")):
        train(f"run_dir={run}", f"data.path={path}", "data.test_ids=ids.txt")
        reports.append(command("evaluate", run, "--scores", "mel_l1", "-o", f"{run}.html").out)
    assert "2 utterances" in reports[1]
    assert "the test split" in reports[1]
    scores = [next(line for line in out.splitlines() if "mel_l1" in line) for out in reports]
    assert scores[0].split() == scores[1].split()


def write_shards_with_late_faults(folder):
    """Write 600 clips. Those that training uses last are not decoded before it starts."""
    for number in range(600):
        write(Path(f"tones/u{number}.wav"), tone(100 + number, 0.15, 8000), 8000)
    split = Recordings.prepare(DataConfig(path=str(write_shards("tones", "intact", 600)))).split
    bad_ids = [clip.utterance.id for clip in split.train[-30:]]
    for name in bad_ids:
        spoil(f"tones/{name}.wav")
    write_shards("tones", folder, 200)
    return bad_ids


@pytest.mark.slow
def test_killed_run_resumes_exactly_among_bad_samples():
    bad_ids = write_shards_with_late_faults("shards")
    settings = ["data.path=shards", "data.batch_size=16", "checkpoint.every_n_train_steps=3"]
    arguments = [
        *TRAIN,
        *tiny(*settings, "run_dir=run", "trainer.max_steps=-1", "data.num_workers=2"),
    ]
    with Process(arguments) as process:
        process.wait_for_checkpoint("run")
        os.killpg(process.popen.pid, signal.SIGKILL)
    steps = f"trainer.max_steps={max(36, saved_steps('run')[-1] + 3)}"  # An epoch has 36 steps.
    assert "Resuming from step" in train(*settings, steps, "run_dir=run", "data.num_workers=0").out
    train(*settings, steps, "run_dir=whole", "data.num_workers=0")
    assert_same_weights("run", "whole")
    log = Path("whole/train.log").read_text()
    assert all(f".tar:{name}" in log for name in bad_ids)

    error = train(*settings, steps, "run_dir=strict", "data.max_left_out=0.01", status=2).err
    assert "data.max_left_out" in error
    Path("shards/shard-001.tar").write_bytes(Path("shards/shard-001.tar").read_bytes()[:100_000])
    assert "shard-001.tar" in train(*settings, steps, "run_dir=run", status=2).err


def start_nodes(stack, *overrides):
    """Start torchrun in the folders `node0` and `node1`, each with its own cache and shards."""
    port = free_port()
    processes = []
    for node in (0, 1):
        home = Path(f"node{node}").absolute()
        launcher = [
            *("env", "-C", str(home), sys.executable, "-m", "torch.distributed.run"),
            *("--nnodes=2", "--nproc-per-node=1", f"--node-rank={node}", f"--master-port={port}"),
            *("--master-addr=127.0.0.1", "--local-addr=127.0.0.1"),
        ]
        arguments = tiny(*overrides, "trainer.num_nodes=2", f"data.path=copy{node}")
        process = Process(
            [*launcher, TRAIN[1], *arguments], home.name, LT_TTS_CACHE=f"{home}/cache"
        )
        processes.append(stack.enter_context(process))
    return processes


@pytest.mark.slow
def test_two_nodes_with_separate_folders_stop_and_resume():
    write_shards_with_late_faults("node0/copy0")
    shutil.copytree("node0/copy0", "node1/copy1")
    settings = [
        "run_dir=run",
        f"data.test_ids={write_file('ids.txt', 'u3 u7 u8 u9').absolute()}",
        "data.num_workers=0",
        "checkpoint.every_n_train_steps=5",
        "trainer.precision=64-true",
    ]
    with ExitStack() as stack:
        first, second = start_nodes(stack, *settings, "data.batch_size=8", "trainer.max_steps=-1")
        first.wait_for_checkpoint("node0/run")
        second.popen.send_signal(signal.SIGTERM)
        first.wait_until(lambda: not first.members() and not second.members())
    stop = saved_steps("node0/run")[-1]
    assert f"Stopped and saved at step {stop}" in first.output
    assert not saved_steps("node1/run")

    # The second node has neither the checkpoint nor, now, an index.
    shutil.rmtree("node1/cache")
    steps = f"trainer.max_steps={stop + 10}"
    with ExitStack() as stack:
        first, second = start_nodes(stack, *settings, "data.batch_size=8", steps)
        assert f"Resuming from step {stop}" in first.finish()
        second.finish()
    train(*settings, "data.batch_size=16", steps, "data.path=node0/copy0")
    torch.testing.assert_close(load_weights("node0/run"), load_weights("run"))
