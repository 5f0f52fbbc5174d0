"""Progress for jobs whose steps are long calls that cannot report anything themselves."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lt_tts import terminal

_INTERVAL_SECONDS = 2.0


@contextmanager
def steady_progress(description: str) -> Iterator[Callable[[float], None]]:
    """Act as `terminal.progress`, and keep repeating the latest fraction to show signs of life."""
    latest = 0.0
    has_ended = threading.Event()
    with terminal.progress(description) as report:

        def update(fraction: float) -> None:
            nonlocal latest
            latest = fraction
            report(fraction)

        def repeat() -> None:
            while not has_ended.wait(_INTERVAL_SECONDS):
                report(latest)

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()
        try:
            yield update
        finally:
            has_ended.set()
            thread.join()
