"""Measuring clips, with a cache on disk."""

import hashlib
import json
import sqlite3
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

from lt_tts.audio.files import Sound
from lt_tts.quality.measurements import Measurements, measure

# Increase the number after a change to any measurement.
_CACHE_FILE = "quality-0.sqlite"


class Meter:
    """Measures clips, and remembers the results by the content of their audio.

    Threads and processes may share a cache. If it cannot be read or written, clips are measured
    again.

    Args:
        cache_folder: The folder for the cache, which is created when it is first needed.
    """

    def __init__(self, cache_folder: Path) -> None:
        self._path = cache_folder / _CACHE_FILE

    def measure(self, sound: Sound) -> Measurements:
        """Return the measurements of a clip, which has at least one sample."""
        samples = np.ascontiguousarray(sound.samples, np.float32)
        key = f"{sound.rate}-{hashlib.sha256(samples.data).hexdigest()[:32]}"
        if rows := self._execute("SELECT value FROM clips WHERE key = ?", key):
            return Measurements(**json.loads(rows[0][0]))
        measurements = measure(Sound(samples, sound.rate))
        self._execute("REPLACE INTO clips VALUES (?, ?)", key, json.dumps(asdict(measurements)))
        return measurements

    def _execute(self, statement: str, *values: object) -> list[tuple]:
        with suppress(OSError, sqlite3.Error):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, isolation_level=None)) as connection:
                # Waiting for the disk would take longer than measuring a clip.
                connection.execute("PRAGMA synchronous = OFF")
                connection.execute("CREATE TABLE IF NOT EXISTS clips (key TEXT PRIMARY KEY, value)")
                return connection.execute(statement, values).fetchall()
        return []
