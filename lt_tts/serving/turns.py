"""Run the steps of all requests in turn, without letting a long step hold up the others."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# Each step that runs at the same time needs its own memory, so there are only a few.
_THREADS = 3


class Turns:
    """Gives the processor to a few steps at a time, in the order of their arrival.

    A step that outlasts its turn goes on beside the next ones. This happens with a voice that can
    only synthesize a whole sentence at once.

    Args:
        turn_seconds: The longest that one step makes the next one wait.
        at_once: The number of steps that have a turn together. Part of each step uses only one
            core, and a second step fills the others.
    """

    def __init__(self, turn_seconds: float = 1.0, at_once: int = 2) -> None:
        self._turn_seconds = turn_seconds
        self._turn = asyncio.Semaphore(at_once)
        # The most recent thread is used again, since each keeps caches and freed memory.
        self._idle_threads: asyncio.LifoQueue[ThreadPoolExecutor] = asyncio.LifoQueue()
        for _ in range(_THREADS):
            self._idle_threads.put_nowait(ThreadPoolExecutor(max_workers=1))

    async def run(self, step: Callable[[], T]) -> T:
        """Wait for a turn, call `step` on another thread, and return its result."""
        async with self._turn:
            thread = await self._idle_threads.get()
            result = asyncio.get_running_loop().run_in_executor(thread, step)

            def release_thread(_: object) -> None:
                self._idle_threads.put_nowait(thread)
                result.exception()  # Otherwise, an error after the client has left is logged.

            result.add_done_callback(release_thread)
            await asyncio.wait([result], timeout=self._turn_seconds)
        # A step cannot be interrupted, so its thread stays busy if the request is canceled.
        return await asyncio.shield(result)
