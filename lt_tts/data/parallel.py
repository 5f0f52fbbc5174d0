"""Working through files on every core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from lt_tts.audio.files import UnusableAudio

Item = TypeVar("Item")
Result = TypeVar("Result")


def results_or_faults(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result | str]:
    """In order, holding only a few results at a time. A string says why a file is unusable."""

    def attempt(item: Item) -> Result | str:
        try:
            return work(item)
        except UnusableAudio as error:
            return error.fault

    workers = min(16, os.cpu_count() or 1)
    pending: deque[Future] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(attempt, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
