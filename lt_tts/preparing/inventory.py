"""Listing the clips of a prepared corpus, with their faults and the amount of usable speech."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from lt_tts.audio.files import Sound, UnusableAudio, find_files, open_audio, read_audio
from lt_tts.data.readers.finder import file_stem
from lt_tts.data.readers.lists import read_list
from lt_tts.data.utterance import Problem
from lt_tts.preparing.folder import LEFT_OUT_FILE, LEFT_OUT_FOLDER, METADATA_FILE
from lt_tts.preparing.lists import LeftOutList, LeftOutRow
from lt_tts.quality import Fault, Measurements, Meter, find_faults, read_accepted

#: The amounts of speech that give a usable clone and a good one. docs/cloning.md explains them.
USABLE_MINUTES = 1
GOOD_MINUTES = 10

_MAX_CACHED_DURATIONS = 200_000


@dataclass(frozen=True)
class ClipState:
    """Everything about a clip that the user can change.

    Args:
        text: The transcript.
        is_left_out: Whether the clip is missing from `metadata.csv`, and so is never trained on.
        reason: Why it is left out.
        heard: The words that Whisper recognized in a clip that is left out.
        is_accepted: Whether a clone uses the clip even if it has harmful faults.
    """

    text: str
    is_left_out: bool = False
    reason: str = ""
    heard: str = ""
    is_accepted: bool = False


@dataclass(frozen=True)
class CorpusClip:
    """A clip of a corpus, which may be left out.

    Args:
        id: The clip's name.
        path: Its audio file.
        version: The size and the modification time of that file.
        seconds: Its duration, or 0 if the file cannot be read.
        state: Its text and status.
    """

    id: str
    path: Path
    version: tuple[int, int]
    seconds: float
    state: ClipState

    def read(self) -> Sound:
        """Read the clip's audio."""
        return Sound(*read_audio(self.path))

    def is_used(self, faults: Sequence[Fault]) -> bool:
        """Return whether a clone learns from this clip, given its faults."""
        if self.state.is_left_out or not self.seconds:
            return False
        return self.state.is_accepted or not any(fault.is_harmful for fault in faults)


def list_clips(folder: Path) -> tuple[dict[str, CorpusClip], list[Problem]]:
    """Return a corpus's clips in the order of their ids, and the rows that give no clip."""
    clips = {}
    left_out_rows = LeftOutList(folder / LEFT_OUT_FILE).rows()
    for path in find_files(folder / LEFT_OUT_FOLDER):
        clip_id = file_stem(str(path))
        row = left_out_rows.get(clip_id, LeftOutRow())
        state = ClipState(row.text, is_left_out=True, reason=row.reason, heard=row.heard)
        clips[clip_id] = describe_clip(clip_id, path, state)

    problems = []
    metadata = folder / METADATA_FILE
    if metadata.is_file() and metadata.stat().st_size:
        accepted = read_accepted(folder)
        corpus = read_list(metadata, columns=None)
        problems = corpus.problems
        for utterance in corpus.utterances:
            state = ClipState(utterance.text or "", is_accepted=utterance.id in accepted)
            clips[utterance.id] = describe_clip(utterance.id, utterance.audio, state)
    return dict(sorted(clips.items())), problems


def measure_clip(meter: Meter, clip: CorpusClip) -> Measurements | None:
    """Measure a clip, or return None if its file cannot be read."""
    try:
        return meter.measure(clip.read())
    except UnusableAudio:
        return None


def find_clip_faults(
    clips: Mapping[str, CorpusClip], measurements: Mapping[str, Measurements]
) -> dict[str, list[Fault]]:
    """Return the faults of each measured clip that is not left out, as a clone will find them."""
    clip_ids = [clip_id for clip_id in measurements if not clips[clip_id].state.is_left_out]
    faults = find_faults([measurements[clip_id] for clip_id in clip_ids])
    return dict(zip(clip_ids, faults, strict=True))


def advise_on_amount(seconds: float) -> str:
    """Return a sentence that says how much more speech would help a clone."""
    minutes = seconds / 60
    if minutes < USABLE_MINUTES:
        missing_seconds = math.ceil(60 * USABLE_MINUTES - seconds)
        return (
            f"A usable clone needs {_count(missing_seconds, 'more second')}, and a good one about "
            f"{GOOD_MINUTES} minutes in all."
        )
    if minutes < GOOD_MINUTES:
        missing = _count(math.ceil(GOOD_MINUTES - minutes), "more minute")
        return f"That is enough for a usable clone. About {missing} would make a good one."
    return "That is enough for a good clone. More would help only with longer training."


def _count(number: int, unit: str) -> str:
    return f"{number} {unit}" if number == 1 else f"{number} {unit}s"


def describe_clip(clip_id: str, path: Path, state: ClipState) -> CorpusClip:
    """Return the clip whose audio is in `path`."""
    try:
        status = path.stat()
        version = (status.st_size, status.st_mtime_ns)
    except OSError:  # The file is a broken link, or another command has just moved it.
        version = (0, 0)
    return CorpusClip(clip_id, path, version, _read_seconds(str(path.absolute()), version), state)


@lru_cache(_MAX_CACHED_DURATIONS)
def _read_seconds(file: str, _version: tuple[int, int]) -> float:
    try:
        with open_audio(Path(file)) as audio:
            return audio.seconds
    except UnusableAudio:
        return 0.0
