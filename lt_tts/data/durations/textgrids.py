"""Durations from Montreal Forced Aligner's TextGrids."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path

import numpy as np

from lt_tts.audio import MelConfig
from lt_tts.audio.files import find_files
from lt_tts.data.cache.audio import CachedAudio, Clip
from lt_tts.data.durations.matching import Unit, spread_over
from lt_tts.data.durations.praat import Interval, read_textgrid
from lt_tts.data.durations.source import Texts
from lt_tts.errors import UserError
from lt_tts.text.symbol_types import PAUSE, SOUND, symbol_types_of
from lt_tts.text.symbols import END, START

# An aligner works in 10 ms frames, and may drop up to a 25 ms window at the end.
_ROUNDING_SECONDS = 0.05
_SILENCES = ("", "sil", "sp", "<eps>", "<sil>", "pau")
_LEAST_AGREEMENT = 0.7


class TextGridDurations:
    def __init__(self, folder: Path, mel: MelConfig) -> None:
        self._folder, self._mel = folder, mel
        self.files: dict[str, list[Path]] = defaultdict(list)
        for path in find_files(folder, (".textgrid",)):
            self.files[unicodedata.normalize("NFC", path.stem)].append(path)

    def __call__(
        self, clips: Sequence[Clip], audio: CachedAudio, texts: Texts
    ) -> list[np.ndarray | str]:
        results: list[np.ndarray | str] = []
        for clip in clips:
            try:
                results.append(self._durations(clip, texts))
            except UserError as error:
                results.append(f"has no usable TextGrid: {error}")
        return results

    def _durations(self, clip: Clip, texts: Texts) -> np.ndarray:
        path, name = self._find(clip), clip.utterance.id
        tiers, seconds = read_textgrid(path), clip.length / self._mel.sample_rate
        words, phones = _tier(tiers, "words", path), _tier(tiers, "phones", path)
        if abs(phones[-1].end - seconds) > _ROUNDING_SECONDS:
            raise UserError(
                f"{path.name} covers {phones[-1].end:.2f} seconds, and the audio lasts "
                f"{seconds:.2f}. Align this very recording."
            )
        edges = [(0.0, phones[0].start), *((a.end, b.start) for a, b in pairwise(phones))]
        for end, start in edges:
            if abs(start - end) > _ROUNDING_SECONDS:
                raise UserError(
                    f"the phones in {path.name} jump from {end:.2f} to {start:.2f} seconds. Align "
                    "it again, or mark the gap as silence."
                )
        words, phones = _spoken(words), _spoken(phones)
        if not phones or not _agrees(words, texts.normalized[name], clip.utterance.text or ""):
            heard = " ".join(word.label for word in words)
            raise UserError(f"{path.name} is of other words ({heard[:60]!r}). Align it again.")
        symbols = [START, *texts.tokens[name], END]
        ends = [self._mel.frames_before(end) for end in _ends(symbols, words, phones)]
        return _whole_frames(ends, symbol_types_of(symbols), self._mel.frames_in(clip.length))

    def _find(self, clip: Clip) -> Path:
        name = Path(clip.utterance.id)
        paths = self.files.get(name.name, [])
        if len(paths) > 1:  # the aligner keeps a folder for each speaker
            folders = name.parent.name, clip.utterance.speaker, clip.utterance.audio.parent.name
            paths = [path for path in paths if path.parent.name in folders] or paths
        if len(paths) != 1:
            count = len(paths) or "no"
            raise UserError(f"{self._folder} holds {count} files named {name.name}.TextGrid.")
        return paths[0]


def _tier(tiers: Mapping[str, list[Interval]], kind: str, path: Path) -> list[Interval]:
    found = [tier for name, tier in tiers.items() if name.lower().endswith((kind, kind[:-1]))]
    if len(found) != 1 or not found[0]:
        raise UserError(f"{path.name} needs one tier called {kind}; it has {list(tiers)}.")
    return found[0]


def _spoken(tier: Sequence[Interval]) -> list[Interval]:
    return [interval for interval in tier if interval.label.lower() not in _SILENCES]


def _agrees(words: Sequence[Interval], *transcripts: str) -> bool:
    """A word that the aligner's dictionary lacks stands as <unk>, and may be anything."""
    known = [word.label for word in words if not word.label.startswith(("<", "["))]
    heard = re.sub(r"[\W_]", "", "".join(known).lower())
    for transcript in transcripts:
        written = re.sub(r"[\W_]", "", transcript.lower())
        blocks = SequenceMatcher(None, heard, written, autojunk=False).get_matching_blocks()
        expected = max(len(heard), len(written) - 12 * (len(words) - len(known)))
        if sum(block.size for block in blocks) >= _LEAST_AGREEMENT * expected:
            return True
    return False


def _ends(
    symbols: Sequence[str], words: Sequence[Interval], phones: Sequence[Interval]
) -> list[float]:
    """When each symbol ends, in seconds. A silence goes to the pause there, or the sound before."""
    symbol_types = symbol_types_of(symbols)
    places = [place for place, kind in enumerate(symbol_types) if kind == SOUND]
    sounds = [
        Unit(symbols[place], not before or " " in symbols[before:place])
        for before, place in pairwise([0, *places])
    ]
    times = np.array([phone[:2] for phone in phones])
    word_of = np.searchsorted([word.start for word in words], times.mean(axis=1))
    begins = np.diff(word_of, prepend=-1) > 0
    units = [Unit(phone.label, bool(flag)) for phone, flag in zip(phones, begins, strict=True)]
    starts, own_ends = spread_over(sounds, units, times)
    ends, next_start, pause_follows, sound = [], float("inf"), False, len(places)
    for kind in reversed(symbol_types):
        if kind == SOUND:
            sound -= 1
            ends.append(own_ends[sound] if pause_follows else next_start)
            next_start, pause_follows = starts[sound], False
        else:
            ends.append(next_start if kind == PAUSE else 0.0)
            pause_follows |= kind == PAUSE
    return list(np.maximum.accumulate(ends[::-1]))


def _whole_frames(ends: Sequence[float], symbol_types: Sequence[int], frames: int) -> np.ndarray:
    """Rounded so that they add up to `frames` exactly, and every sound has one."""
    needed = np.cumsum(np.equal(symbol_types, SOUND))
    spare = np.round(np.minimum(ends, frames)).astype(int) - needed
    spare = np.maximum.accumulate(spare.clip(0, frames - needed[-1]))
    return np.diff(spare + needed, prepend=0)
