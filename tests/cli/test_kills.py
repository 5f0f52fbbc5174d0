"""kill -9 at any moment, and jobs that start together."""

import multiprocessing
import random
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from tests.cli.commands import metric, saved_steps, train, weights_in
from tests.engine.toys import assert_identical
from tests.speech import speech, write
from tests.voices import train_voice


@pytest.fixture(scope="module")
def start():
    """Real processes, forked from one that has done the imports: they take most of a start."""
    context, processes = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(["lt_tts.training.job", "torch._dynamo", "tests.voices"])

    def start(function, *arguments):
        processes.append(context.Process(target=function, args=arguments))
        processes[-1].start()
        return processes[-1]

    yield start
    for process in processes:
        process.kill()


def kill_when(process, condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.is_alive() and time.monotonic() < deadline
        time.sleep(0.0005)
    process.kill()
    process.join()
    assert process.exitcode == -signal.SIGKILL


def cached_bytes(folder="cache"):
    try:
        return sum(path.stat().st_size for path in Path(folder).glob("*/*.f32"))
    except FileNotFoundError:
        return 0


@pytest.fixture
def corpus():
    for number in range(24):
        write(Path(f"corpus/{number}.flac"), np.tile(speech(number), 4), 24_000)
    return "data.path=corpus", "data.mel=parallel_wavegan"


def test_twenty_kills_change_nothing(start, corpus):
    settings = (*corpus, "trainer.max_steps=125", "trainer.log_every_n_steps=1", "samples.count=1")
    settings += ("checkpoint.every_n_train_steps=2", "trainer.val_check_interval=25")
    settings += ("model.generator_update.average_decay=0.9", "trainer.accumulate_grad_batches=2")
    train("run_dir=calm", "data.cache_dir=calm-cache", *settings)
    command, chance = ("run_dir=run", "data.cache_dir=cache", *settings), random.Random(0)
    while_caching = while_saving = 0
    for moment in ["caching", "saving", "any time", "training"] * 5:
        if moment == "caching":
            shutil.rmtree("cache", ignore_errors=True)
        began, process, share = time.monotonic(), start(train, *command), chance.uniform(0.1, 0.8)
        step = max(saved_steps("run"), default=0) + chance.randint(1, 3)

        def has_gone_on(step=step):
            return max(saved_steps("run"), default=0) >= step

        def is_saving(process=process):
            return any(Path("run/checkpoints").glob(f".*.{process.pid}.partial"))

        if moment == "caching":
            kill_when(process, lambda s=share: cached_bytes() > s * cached_bytes("calm-cache"))
            while_caching += cached_bytes() < cached_bytes("calm-cache")
        elif moment == "saving":
            kill_when(process, lambda: has_gone_on() and is_saving())
            while_saving += is_saving()
        elif moment == "any time":
            kill_when(process, lambda at=began + 2 * share: time.monotonic() > at or has_gone_on())
        else:
            while not has_gone_on() and process.is_alive():
                time.sleep(0.001)
            kill_when(process, lambda at=time.monotonic() + share / 10: time.monotonic() > at)  # noqa: B008
    assert while_caching and while_saving
    assert "Resuming from step" in train(*command).out
    assert_identical(weights_in("run"), weights_in("calm"))
    for name in ("train/generator_loss", "val/mel_l1"):
        assert metric("run", name) == metric("calm", name)
    assert saved_steps("run") == saved_steps("calm")
    assert not [*Path("run").rglob("*.partial"), *Path("cache").rglob("*.partial")]


def test_a_voice_killed_while_its_features_are_extracted(start, tones):
    settings = ("conv_voice", f"data.path={tones}", "trainer.max_steps=6")
    train_voice(*settings, "run_dir=calm")
    command = (*settings, "run_dir=run", "data.cache_dir=cache")
    features = Path("cache").glob
    process = start(train_voice, *command)
    kill_when(process, lambda: any(path.stat().st_size for path in features("*/features-*.f32")))
    train_voice(*command)
    assert_identical(weights_in("run"), weights_in("calm"))


def test_two_jobs_build_one_cache(start, corpus):
    jobs = [start(train, f"run_dir={name}", "data.cache_dir=cache", *corpus) for name in "ab"]
    train("run_dir=alone", "data.cache_dir=own-cache", *corpus)
    for job, name in zip(jobs, "ab", strict=True):
        job.join(120)
        assert job.exitcode == 0
        assert_identical(weights_in(name), weights_in("alone"))
    assert cached_bytes() == cached_bytes("own-cache")
    logs = [Path(name, "train.log").read_text() for name in "ab"]
    assert sum("Caching 24 recordings" in log for log in logs) == 1
