"""Tests of how the machines of a run wait for each other, with threads in place of machines."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from torch.distributed import HashStore

from lt_tts import UserError
from lt_tts.training import nodes


def join(store, rank):
    return nodes._SeveralNodes(store, rank, world_size=2, folder=Path())


@pytest.mark.parametrize("is_alive", [True, False])
def test_rank_is_awaited_for_hours_but_only_while_it_is_alive(monkeypatch, is_alive):
    store = HashStore()
    clock = SimpleNamespace(seconds=0)

    def let_a_minute_pass(_):
        clock.seconds += 60
        store.add("alive/1", int(is_alive))
        if clock.seconds == 5 * 3600:
            store.set("1/1", json.dumps(["facts", {"seed": "1"}]))

    time = SimpleNamespace(monotonic=lambda: clock.seconds, sleep=let_a_minute_pass)
    monkeypatch.setattr(nodes, "time", time)
    first = join(store, 0)
    if is_alive:
        first.require_same({"seed": "1"})
        assert clock.seconds == 5 * 3600
    else:
        with pytest.raises(UserError, match="Rank 1 has not answered") as error:
            first.require_same({"seed": "1"})
        first.report_failure(error.value)
        assert clock.seconds == 31 * 60


def test_error_on_one_machine_ends_the_wait_on_the_others():
    store = HashStore()
    join(store, 1).report_failure(UserError("shard-7.tar is truncated."))
    first = join(store, 0)
    with pytest.raises(UserError, match=r"Rank 1 has ended: shard-7\.tar is truncated") as error:
        first.require_same({})
    first.report_failure(error.value)


def test_every_rank_names_what_differs():
    store = HashStore()
    with ThreadPoolExecutor(2) as pool:
        results = [
            pool.submit(join(store, rank).require_same, {"seed": "1", "data.batch_size": size})
            for rank, size in enumerate(["8", "16"])
        ]
    for result in results:
        assert "data.batch_size: 8 on rank 0, 16 on rank 1" in str(result.exception())
        assert "seed" not in str(result.exception())
