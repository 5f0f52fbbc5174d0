"""Recording what goes through `lt_tts.terminal.progress`."""

from collections import defaultdict
from contextlib import contextmanager


def record_progress(monkeypatch):
    """Return a dict that gets the fractions that each long job reports, by its description."""
    fractions = defaultdict(list)

    @contextmanager
    def progress(description):
        yield fractions[description].append

    monkeypatch.setattr("lt_tts.terminal.progress", progress)
    return fractions
