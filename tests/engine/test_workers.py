import multiprocessing
import os
import threading
from functools import partial

import pytest
import torch

from lt_tts import UserError
from lt_tts.engine import loaders as workers
from tests.engine.test_resume import Jittered
from tests.engine.toys import assert_identical, build, examples, fit, weights

pytestmark = pytest.mark.skipif(
    multiprocessing.get_start_method() != "fork", reason="workers are not forked here"
)


@pytest.fixture(autouse=True)
def _no_worker_is_left(monkeypatch):
    monkeypatch.setattr(torch.utils.data._utils, "MP_STATUS_CHECK_INTERVAL", 0.5)
    before = set(multiprocessing.active_children())
    yield
    left = set(multiprocessing.active_children()) - before
    for process in left:
        process.kill()
    assert not left


def deadlock():
    threading.Event().wait()


def deadlock_forks(monkeypatch, stuck):
    """For each of the next forks, `stuck` says whether the child never gets past it."""
    fork, stuck = os.fork, iter(stuck)

    def faulty_fork():
        is_stuck, child = next(stuck, False), fork()
        if is_stuck and not child:
            deadlock()
        return child

    monkeypatch.setattr(os, "fork", faulty_fork)


def train(data, **options):
    module = build("tokens", dtype=torch.float32)
    fit(module, data, max_steps=3, **options)
    return weights(module)


def test_workers_end_with_the_run():
    assert_identical(train(Jittered(8), num_workers=2), train(Jittered(8)))


@pytest.mark.parametrize("stuck", [[True], [False, True]])
def test_a_worker_that_never_starts_is_replaced(monkeypatch, caplog, stuck):
    monkeypatch.setattr(workers, "_WORKER_START_TIMEOUTS", (0.5, 60))
    deadlock_forks(monkeypatch, stuck)
    assert_identical(train(Jittered(15), num_workers=2), train(Jittered(15)))
    assert caplog.text.count("did not start") == 1


def test_workers_that_keep_failing_to_start_end_the_run(monkeypatch):
    monkeypatch.setattr(workers, "_WORKER_START_TIMEOUTS", (0.1, 0.1))
    deadlock_forks(monkeypatch, [True, True])
    with pytest.raises(UserError, match=r"did not start in 2 tries.*num_workers"):
        train(examples(8, torch.float32), num_workers=1)


class StuckAfterFirst:
    def __init__(self):
        self.stuck = multiprocessing.Event()

    def __getitem__(self, index):
        if index:
            self.stuck.set()
            deadlock()
        return ["first"]


def test_a_worker_stuck_in_a_read_is_ended():
    dataset = StuckAfterFirst()
    items = workers.Prefetcher(dataset, partial(range, 9), num_workers=1, pin_memory=False)
    assert dataset.stuck.wait(60)
    assert next(items) == ["first"]
    items.close()
