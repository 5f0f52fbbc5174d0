"""Measuring clips, with a cache on disk."""

import hashlib
import sqlite3
from contextlib import closing, suppress
from dataclasses import astuple, fields
from pathlib import Path

import numpy as np

from lt_tts.audio.files import Sound
from lt_tts.quality.encoder import is_encoder_installed
from lt_tts.quality.measurements import MAX_SECONDS, Measurements, measure

# Increase the number after a change to any measurement.
_CACHE_FILE = "quality-2.sqlite"
_COLUMNS = [field.name for field in fields(Measurements)]
_CREATE = f"CREATE TABLE IF NOT EXISTS clips (key TEXT PRIMARY KEY, {', '.join(_COLUMNS)})"
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM clips WHERE key = ?"
_INSERT = f"REPLACE INTO clips VALUES (?{', ?' * len(_COLUMNS)})"


class Meter:
    """Measures clips, and remembers the results by the content of their audio.

    Threads and processes may share a cache. If it cannot be read or written, clips are measured
    again.

    Args:
        cache_folder: The folder for the cache, which is created when it is first needed.

    Attributes:
        uses_encoder: Whether the speaker encoder of the `speakers` extra is used.
    """

    def __init__(self, cache_folder: Path) -> None:
        self._path = cache_folder / _CACHE_FILE
        self.uses_encoder = is_encoder_installed()

    def measure(self, sound: Sound) -> Measurements:
        """Measure the first `MAX_SECONDS` of a clip, which has at least one sample."""
        samples = np.ascontiguousarray(sound.samples[: MAX_SECONDS * sound.rate], np.float32)
        key = f"{hashlib.sha256(samples.data).hexdigest()[:32]}-{sound.rate}-{self.uses_encoder}"
        if rows := self._execute(_SELECT, key):
            return Measurements(*rows[0])
        measurements = measure(Sound(samples, sound.rate), self.uses_encoder)
        self._execute(_INSERT, key, *astuple(measurements))
        return measurements

    def _execute(self, statement: str, *values: object) -> list[tuple]:
        with suppress(OSError, sqlite3.Error):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, isolation_level=None)) as connection:
                # Waiting for the disk would take longer than measuring a clip.
                connection.execute("PRAGMA synchronous = OFF")
                connection.execute(_CREATE)
                return connection.execute(statement, values).fetchall()
        return []
