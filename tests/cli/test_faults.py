"""Real processes that run out of disk space or memory, or find their files damaged."""

import os
import shlex
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest
import torch

from lt_tts.artifacts.checkpoint import read_checkpoint
from lt_tts.artifacts.models import find_model
from tests.cli.commands import TRAIN, Process, load_weights, run, saved_steps, tiny, train
from tests.engine.toys import assert_identical
from tests.ranks import free_port
from tests.speech import folder_of_speech
from tests.voices import tiny_voice, train_voice

KEEP_ALL = ("checkpoint.every_n_train_steps=1", "checkpoint.keep_last=-1", "trainer.max_steps=12")
IN_MOUNT_NAMESPACE = ["unshare", "--map-root-user", "--mount", "sh", "-c"]


def run_with_tmpfs(options, arguments):
    """Run a command with a private file system at `disk`, which is then copied to `after`."""
    Path("disk").mkdir()
    mount = f"mount -t tmpfs -o {options} none disk"
    if not shutil.which("unshare") or subprocess.run([*IN_MOUNT_NAMESPACE, mount]).returncode:
        pytest.skip("needs a mount namespace")
    script = f"{mount}; {shlex.join(arguments)}; status=$?; cp -r disk after; exit $status"
    return run([*IN_MOUNT_NAMESPACE, script], status=2)


def with_resource_limit(limit, size, arguments):
    """Return a command that runs `arguments` under a limit of the `resource` module."""
    script = (
        f"import os, resource, sys; resource.setrlimit(resource.{limit}, ({size}, {size}));"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    return [sys.executable, "-c", script, *arguments]


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.slow
def test_full_disk_leaves_checkpoints_that_resume(devices):
    settings = (*KEEP_ALL, f"trainer.devices={devices}")
    output = run_with_tmpfs("size=1200k", [*TRAIN, *tiny("run_dir=disk/run", *settings)])
    assert "No space left on device. Free some space" in output.splitlines()[-1]
    assert "Traceback" not in output
    saved = sorted(Path("after/run/checkpoints").iterdir())
    assert [read_checkpoint(path)["global_step"] for path in saved] == [*range(1, len(saved) + 1)]
    assert f"Resuming from step {len(saved)}" in train("run_dir=after/run", *KEEP_ALL).out
    if devices == 1:
        train("run_dir=uninterrupted", *KEEP_ALL)
        assert_identical(load_weights("after/run"), load_weights("uninterrupted"))


@pytest.mark.parametrize(
    ("options", "overrides", "message"),
    [
        ("size=16k", ["run_dir=disk/run", "logger=wandb"], "No space left on device"),
        ("size=1m", ["data.cache_dir=disk"], "Free some space or set data.cache_dir"),
        ("ro", ["run_dir=disk/run"], "Cannot write disk/run: Read-only file system"),
    ],
)
def test_tiny_or_read_only_disk_is_explained(options, overrides, message):
    output = run_with_tmpfs(options, [*TRAIN, *tiny(*overrides)])
    assert message in output.splitlines()[-1]
    assert "Traceback" not in output


def test_file_size_limit_is_explained():
    train("run_dir=run", "trainer.max_steps=1")
    output = run(
        with_resource_limit("RLIMIT_FSIZE", 100_000, [*TRAIN, *tiny("run_dir=run")]), status=2
    )
    assert f"Cannot write {Path.cwd()}/run/checkpoints/step-00000004" in output
    assert find_model("run").step == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize("is_voice", [False, True])
def test_out_of_memory_is_explained(is_voice, tones):
    if is_voice:
        settings = ("conv_voice", "run_dir=run", f"data.path={tones}", "model.network.hidden=16384")
        train_voice(*settings)
        larger = tiny_voice(
            *settings,
            "trainer.max_steps=9",
            "data.batch_size=4000",
            "data.validation_batch_size=2",
            "data.batch_frames=1000000",
        )
        expected = "a batch of 4000 on each device (mel: 4000 x ", "data.batch_size (now 4000)"
    else:
        settings = ("run_dir=run", "model.generator.channels=256", "trainer.max_steps=2")
        train(*settings)
        sizes = "data.batch_size=1000", "data.segment_length=65536"
        larger = tiny(
            *settings[:2], *sizes, "data.validation_batch_size=1", "trainer.num_sanity_val_steps=0"
        )
        expected = "(context: 1000 x 66304)", "data.segment_length (now 65536)"
    output = run(with_resource_limit("RLIMIT_DATA", 3 << 30, [*TRAIN, *larger]), status=2)
    for part in ("Out of memory in step 3", *expected):
        assert part in output
    assert "Traceback" not in output
    assert saved_steps("run") == [2]


@pytest.fixture
def saved():
    """Train a run that saves at every step, and return the paths of its checkpoints."""
    train("run_dir=run", *KEEP_ALL[:2])
    return sorted(Path("run/checkpoints").iterdir())


def test_run_with_only_truncated_checkpoints_is_refused(saved):
    for path in saved:
        os.truncate(path, path.stat().st_size // 2)
    metrics_text = Path("run/metrics.csv").read_text()
    output = run([*TRAIN, *tiny("run_dir=run")], status=2)
    assert "Every checkpoint in run/checkpoints is damaged" in output
    assert sorted(Path("run/checkpoints").iterdir()) == saved
    assert Path("run/metrics.csv").read_text() == metrics_text


def test_restart_from_step_zero_is_logged(saved):
    shutil.rmtree("run/checkpoints")
    assert "left no checkpoint, so this one begins at step 0" in train("run_dir=run").err


@pytest.mark.parametrize(
    ("change", "message"),
    [({"extra": Fraction(1, 2)}, "fractions.Fraction"), ({"format": 99}, "has format 99")],
)
def test_foreign_or_newer_checkpoint_is_refused(saved, change, message):
    checkpoint = torch.load(saved[-1])
    checkpoint["lt_tts"] |= change
    torch.save(checkpoint, saved[-1])
    assert message in train("run_dir=run", status=2).err
    assert message in train("run_dir=other", "init_from=run", status=2).err
    assert message in run([sys.executable, "-m", "lt_tts", "speak", "run", "a", "-o", "a.wav"], 2)


@pytest.mark.slow
def test_nodes_with_different_corpora_are_refused():
    rendezvous = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}

    def start_node(rank):
        corpus = folder_of_speech(Path(f"copy{rank}"), 4 + rank)
        arguments = tiny("run_dir=run", "trainer.num_nodes=2", f"data.path={corpus}")
        ranks = {"RANK": str(rank), "NODE_RANK": str(rank), "LOCAL_RANK": "0"}
        return Process([*TRAIN, *arguments], f"node{rank}", **rendezvous, **ranks)

    with start_node(0) as first, start_node(1):
        assert "have read different corpora" in first.finish(2)
