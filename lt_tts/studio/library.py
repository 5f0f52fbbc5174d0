"""The studio's view of a corpus, which follows the files and measures new clips in a thread."""

import logging
import math
import os
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from lt_tts.audio.files import Sound
from lt_tts.data.cache.audio import default_cache_folder
from lt_tts.data.utterance import Problem
from lt_tts.errors import UserError
from lt_tts.preparing.editing import edit_corpus
from lt_tts.preparing.folder import AUDIO_FOLDER, LEFT_OUT_FOLDER, CorpusFolder
from lt_tts.preparing.inventory import (
    ClipState,
    CorpusClip,
    describe_clip,
    find_clip_faults,
    list_clips,
    measure_clip,
)
from lt_tts.quality import Fault, Measurements, Meter, find_faults

# The faults are updated this often while many clips are measured, and the files are read again
# this long after the last edit.
_SECONDS_BETWEEN_UPDATES = 3

log = logging.getLogger(__name__)


class MissingClip(UserError):
    """A request names a clip that the corpus does not have."""


@dataclass(frozen=True)
class Snapshot:
    """The corpus at one moment.

    Args:
        clips: Every clip, by id.
        problems: The rows of `metadata.csv` that give no clip.
        measurements: The measurements that are known so far, by id.
        faults: The faults of the clips that have been measured, by id.
        revision: A number that changes whenever anything else here does.
    """

    clips: Mapping[str, CorpusClip]
    problems: Sequence[Problem]
    measurements: Mapping[str, Measurements]
    faults: Mapping[str, Sequence[Fault]]
    revision: int

    def is_used(self, clip: CorpusClip) -> bool:
        """Return whether a clone learns from a clip."""
        return clip.is_used(self.faults.get(clip.id, ()))

    def has_problems(self, clip: CorpusClip) -> bool:
        """Return whether a listed clip has a fault that the user has not accepted."""
        if clip.state.is_left_out or clip.state.is_accepted:
            return False
        return not clip.seconds or bool(self.faults.get(clip.id))

    @property
    def used_seconds(self) -> float:
        """The duration of the clips that a clone learns from."""
        return sum(clip.seconds for clip in self.clips.values() if self.is_used(clip))


class Library:
    """Reads and edits a corpus for the studio. Several threads may use it at once.

    The files are the only state, so commands and editors can change the corpus meanwhile.

    Args:
        folder: The corpus.
    """

    def __init__(self, folder: CorpusFolder) -> None:
        self._folder = folder
        self._lock = threading.RLock()
        self._signature: object = None
        self._reading_time = math.inf
        self._clips: Mapping[str, CorpusClip] = {}
        self._problems: Sequence[Problem] = ()
        self._measurements: Mapping[str, Measurements] = {}
        self._faults: Mapping[str, Sequence[Fault]] = {}
        self._revision = 0

        self._meter = Meter(default_cache_folder())
        self._meter_lock = threading.Lock()
        self._results: dict[tuple[str, object], Measurements | None] = {}
        self._has_changed = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._measure_changes, daemon=True)
        #: The number of clips that are waiting to be measured.
        self.unmeasured_count = 0
        #: Why the clips cannot be measured, if they cannot.
        self.measuring_error: str | None = None

    def start(self) -> None:
        """Start measuring the clips."""
        self._thread.start()

    def close(self) -> None:
        """Stop measuring, once the current clip is done."""
        self._is_closed = True
        self._has_changed.set()
        self._thread.join(timeout=10)

    def snapshot(self) -> Snapshot:
        """Return the corpus as it is now. It is read again only if one of its files has changed."""
        with self._lock:
            signature = self._read_signature()
            if signature != self._signature or time.monotonic() > self._reading_time:
                clips, self._problems = list_clips(self._folder.path)
                self._set_clips(clips, signature)
                self._reading_time = math.inf
            return Snapshot(
                self._clips, self._problems, self._measurements, self._faults, self._revision
            )

    def find(self, clip_id: str) -> CorpusClip:
        """Return the clip `clip_id`."""
        clip = self.snapshot().clips.get(clip_id)
        if clip is None:
            raise MissingClip(f"The corpus has no clip {clip_id[:100]!r}. Reload the page.")
        return clip

    def add_take(self, sound: Sound, text: str, reason: str) -> str:
        """Save a take as a clip that is left out for `reason`, and return its id."""
        with self._lock, edit_corpus(self._folder) as editor:
            self._signature = None  # A file's time may not show two changes in quick succession.
            return editor.add_take(sound, text, reason)

    def update(self, clip_id: str, state: ClipState, sound: Sound | None = None) -> None:
        """Give a clip a new state and, optionally, new audio."""
        with self._lock:
            with edit_corpus(self._folder) as editor:
                path, state = editor.update(self.find(clip_id), state, sound)
            # Reading thousands of rows again would delay each edit, so it waits for a pause.
            clips = {**self._clips, clip_id: describe_clip(clip_id, path, state)}
            self._set_clips(clips, self._read_signature())
            self._reading_time = time.monotonic() + _SECONDS_BETWEEN_UPDATES

    def measure(self, sound: Sound) -> Measurements:
        """Measure a clip's audio."""
        with self._meter_lock:
            return self._meter.measure(sound)

    def _set_clips(self, clips: Mapping[str, CorpusClip], signature: object) -> None:
        self._clips = clips
        self._signature = signature
        self._revision += 1
        self._has_changed.set()

    def _read_signature(self) -> list[tuple[str, int, int]]:
        """Return the name, the size and the modification time of each file of the corpus."""
        signature = []
        for subfolder in ("", AUDIO_FOLDER, LEFT_OUT_FOLDER):
            with suppress(FileNotFoundError), os.scandir(self._folder.path / subfolder) as entries:
                for entry in entries:
                    with suppress(OSError):
                        if entry.is_file():
                            status = entry.stat()
                            signature.append((entry.name, status.st_size, status.st_mtime_ns))
        return signature

    def _measure_changes(self) -> None:
        while self._has_changed.wait() and not self._is_closed:
            self._has_changed.clear()
            clips = self._clips
            try:
                remaining_count = self._measure_some(clips)
                self._update_faults(clips)
                self.unmeasured_count = remaining_count
                self.measuring_error = None
            except Exception as error:  # The page must not wait for a thread that has died.
                log.warning("Cannot measure the clips: %s", error)
                self.unmeasured_count = 0
                self.measuring_error = str(error)

    def _measure_some(self, clips: Mapping[str, CorpusClip]) -> int:
        """Measure new and changed clips for a few seconds, and return how many are left."""
        pending = [clip for clip in clips.values() if (clip.id, clip.version) not in self._results]
        self.unmeasured_count = len(pending)
        deadline = time.monotonic() + _SECONDS_BETWEEN_UPDATES
        for done_count, clip in enumerate(pending):
            if self._is_closed or time.monotonic() > deadline:
                self._has_changed.set()
                return len(pending) - done_count
            with self._meter_lock:
                self._results[clip.id, clip.version] = measure_clip(self._meter, clip)
        return 0

    def _update_faults(self, clips: Mapping[str, CorpusClip]) -> None:
        measurements = {}
        for clip in clips.values():
            if result := self._results.get((clip.id, clip.version)):
                measurements[clip.id] = result
        faults = find_clip_faults(clips, measurements)
        # A left-out clip is judged by itself, so that it has no say in who the speaker is.
        for clip_id in measurements.keys() - faults.keys():
            [faults[clip_id]] = find_faults([measurements[clip_id]])
        with self._lock:
            self._measurements = measurements
            self._faults = faults
            self._revision += 1
