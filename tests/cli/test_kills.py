"""Runs that are killed with SIGKILL at any moment, and jobs that start at the same time."""

import multiprocessing
import random
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from tests.cli.commands import load_weights, metric, saved_steps, train
from tests.engine.toys import assert_identical
from tests.speech import speech, write
from tests.voices import train_voice


@pytest.fixture(scope="module")
def start():
    """Return a function that starts a process. A fork server saves it the time of the imports."""
    context = multiprocessing.get_context("forkserver")
    processes = []
    context.set_forkserver_preload(["lt_tts.training.job", "torch._dynamo", "tests.voices"])

    def start(function, *arguments):
        processes.append(context.Process(target=function, args=arguments))
        processes[-1].start()
        return processes[-1]

    yield start
    for process in processes:
        process.kill()


def kill_when(process, condition):
    """Kill a process as soon as `condition()` is true. It must still be running then."""
    deadline = time.monotonic() + 120
    while not condition():
        assert process.is_alive() and time.monotonic() < deadline
        time.sleep(0.0005)
    process.kill()
    process.join()
    assert process.exitcode == -signal.SIGKILL


def cached_bytes(folder="cache"):
    """Return the size of a cache's values, while another process may be changing it."""
    try:
        return sum(path.stat().st_size for path in Path(folder).glob("*/*.f32"))
    except FileNotFoundError:
        return 0


@pytest.fixture
def corpus():
    """Write a corpus that takes a while to cache, and return the overrides that use it."""
    for number in range(24):
        write(Path(f"corpus/{number}.flac"), np.tile(speech(number), 4), 24_000)
    return "data.path=corpus", "data.mel=parallel_wavegan"


def kill_run(start, command, moment, rng):
    """Start a run and kill it. Return whether it was killed while still caching or saving."""
    if moment == "caching":
        shutil.rmtree("cache", ignore_errors=True)
    start_time = time.monotonic()
    process = start(train, *command)
    share = rng.uniform(0.1, 0.8)
    target_step = max(saved_steps("run"), default=0) + rng.randint(1, 3)

    def has_progressed():
        return max(saved_steps("run"), default=0) >= target_step

    def is_saving():
        return any(Path("run/checkpoints").glob(f".*.{process.pid}.partial"))

    if moment == "caching":
        kill_when(process, lambda: cached_bytes() > share * cached_bytes("reference-cache"))
        return cached_bytes() < cached_bytes("reference-cache")
    if moment == "saving":
        kill_when(process, lambda: has_progressed() and is_saving())
        return is_saving()
    if moment == "any time":
        kill_when(process, lambda: time.monotonic() > start_time + 2 * share or has_progressed())
        return False
    while not has_progressed() and process.is_alive():
        time.sleep(0.001)
    kill_time = time.monotonic() + share / 10
    kill_when(process, lambda: time.monotonic() > kill_time)
    return False


@pytest.mark.slow
def test_twenty_kills_do_not_change_the_result(start, corpus):
    settings = (
        *corpus,
        "trainer.max_steps=125",
        "trainer.log_every_n_steps=1",
        "trainer.val_check_interval=25",
        "trainer.accumulate_grad_batches=2",
        "samples.count=1",
        "checkpoint.every_n_train_steps=2",
        "model.generator_update.average_decay=0.9",
    )
    train("run_dir=reference", "data.cache_dir=reference-cache", *settings)

    command = ("run_dir=run", "data.cache_dir=cache", *settings)
    rng = random.Random(0)
    interrupted = set()
    for moment in ["caching", "saving", "any time", "training"] * 5:
        if kill_run(start, command, moment, rng):
            interrupted.add(moment)
    assert interrupted == {"caching", "saving"}

    assert "Resuming from step" in train(*command).out
    assert_identical(load_weights("run"), load_weights("reference"))
    for name in ("train/generator_loss", "val/mel_l1"):
        assert metric("run", name) == metric("reference", name)
    assert saved_steps("run") == saved_steps("reference")
    assert not [*Path("run").rglob("*.partial"), *Path("cache").rglob("*.partial")]


def test_voice_killed_during_feature_extraction_recovers(start, tones):
    settings = ("conv_voice", f"data.path={tones}", "trainer.max_steps=6")
    train_voice(*settings, "run_dir=reference")
    command = (*settings, "run_dir=run", "data.cache_dir=cache")

    def has_cached_features():
        return any(path.stat().st_size for path in Path("cache").glob("*/features-*.f32"))

    process = start(train_voice, *command)
    kill_when(process, has_cached_features)
    train_voice(*command)
    assert_identical(load_weights("run"), load_weights("reference"))


def test_two_jobs_share_one_cache(start, corpus):
    jobs = [start(train, f"run_dir={name}", "data.cache_dir=cache", *corpus) for name in "ab"]
    train("run_dir=alone", "data.cache_dir=own-cache", *corpus)
    for job, name in zip(jobs, "ab", strict=True):
        job.join(120)
        assert job.exitcode == 0
        assert_identical(load_weights(name), load_weights("alone"))
    assert cached_bytes() == cached_bytes("own-cache")
    logs = [Path(name, "train.log").read_text() for name in "ab"]
    assert sum("Caching 24 recordings" in log for log in logs) == 1
