"""Tests of how the steps of several requests share the processor."""

import asyncio
import threading

import pytest

from lt_tts.serving.turns import Turns


def test_short_steps_run_in_order_on_one_thread():
    steps = []

    async def run_all():
        turns = Turns(turn_seconds=60, at_once=1)
        calls = [lambda n=n: steps.append((n, threading.get_ident())) for n in range(20)]
        await asyncio.gather(*map(turns.run, calls))

    asyncio.run(run_all())
    assert [number for number, _ in steps] == list(range(20))
    assert len({thread for _, thread in steps}) == 1


@pytest.mark.parametrize("is_canceled", [False, True])
def test_a_long_step_does_not_hold_up_the_next(is_canceled):
    has_started = threading.Event()
    next_has_run = threading.Event()
    outcomes = []

    def wait_for_next():
        has_started.set()
        outcomes.append(next_has_run.wait(30))

    async def run_both():
        turns = Turns(turn_seconds=0.01, at_once=1)
        long_step = asyncio.create_task(turns.run(wait_for_next))
        await asyncio.to_thread(has_started.wait)
        if is_canceled:
            long_step.cancel()
        await turns.run(next_has_run.set)
        while not outcomes:
            await asyncio.sleep(0.001)

    asyncio.run(run_both())
    assert outcomes == [True]


def test_two_steps_have_a_turn_together():
    barrier = threading.Barrier(2, timeout=30)

    async def run_both():
        turns = Turns(turn_seconds=60)
        return await asyncio.gather(turns.run(barrier.wait), turns.run(barrier.wait))

    assert sorted(asyncio.run(run_both())) == [0, 1]


def test_a_failed_step_gives_its_thread_back():
    async def run_all():
        turns = Turns()
        for _ in range(10):
            with pytest.raises(ZeroDivisionError):
                await asyncio.wait_for(turns.run(lambda: 1 / 0), 30)

    asyncio.run(run_all())
