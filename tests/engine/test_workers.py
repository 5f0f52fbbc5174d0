"""Tests that loader workers are restarted if they hang, and never outlive the run."""

import multiprocessing
import os
import threading
from functools import partial

import pytest
import torch

from lt_tts import UserError
from lt_tts.engine import prefetcher
from tests.engine.toys import JitteredDataset, assert_identical, build, examples, fit, weights

pytestmark = pytest.mark.skipif(
    multiprocessing.get_start_method() != "fork", reason="workers are not forked here"
)


@pytest.fixture(autouse=True)
def _check_no_worker_remains(monkeypatch):
    monkeypatch.setattr(torch.utils.data._utils, "MP_STATUS_CHECK_INTERVAL", 0.5)
    before = set(multiprocessing.active_children())
    yield
    remaining = set(multiprocessing.active_children()) - before
    for process in remaining:
        process.kill()
    assert not remaining


def deadlock():
    threading.Event().wait()


def deadlock_forks(monkeypatch, stuck):
    """Make the next forked children hang. `stuck` has one flag for each fork."""
    fork = os.fork
    stuck = iter(stuck)

    def fork_and_maybe_hang():
        is_stuck = next(stuck, False)
        child = fork()
        if is_stuck and not child:
            deadlock()
        return child

    monkeypatch.setattr(os, "fork", fork_and_maybe_hang)


def train(data, **options):
    module = build("tokens", dtype=torch.float32)
    fit(module, data, max_steps=3, **options)
    return weights(module)


def test_workers_give_same_result_and_exit():
    assert_identical(train(JitteredDataset(8), num_workers=2), train(JitteredDataset(8)))


@pytest.mark.parametrize("stuck", [[True], [False, True]])
def test_worker_that_hangs_on_start_is_replaced(monkeypatch, caplog, stuck):
    monkeypatch.setattr(prefetcher, "_WORKER_START_TIMEOUTS", (0.5, 60))
    deadlock_forks(monkeypatch, stuck)
    assert_identical(train(JitteredDataset(15), num_workers=2), train(JitteredDataset(15)))
    assert caplog.text.count("did not start") == 1


def test_repeated_start_failures_raise(monkeypatch):
    monkeypatch.setattr(prefetcher, "_WORKER_START_TIMEOUTS", (0.1, 0.1))
    deadlock_forks(monkeypatch, [True, True])
    with pytest.raises(UserError, match=r"did not start in 2 tries.*num_workers"):
        train(examples(8, torch.float32), num_workers=1)


class StuckAfterFirst:
    """A dataset that hangs when any item but the first is read."""

    def __init__(self):
        self.stuck = multiprocessing.Event()

    def __getitem__(self, index):
        if index:
            self.stuck.set()
            deadlock()
        return ["first"]


def test_worker_that_hangs_in_a_read_is_killed():
    dataset = StuckAfterFirst()
    items = prefetcher.Prefetcher(dataset, partial(range, 9), num_workers=1, pin_memory=False)
    assert dataset.stuck.wait(60)
    assert next(items) == ["first"]
    items.close()
