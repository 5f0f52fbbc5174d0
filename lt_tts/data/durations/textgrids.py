"""Durations from Praat TextGrid files, such as those that Montreal Forced Aligner writes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from praatio.utilities.errors import PraatioException  # type: ignore[import-untyped]
from praatio.utilities.textgrid_io import parseTextgridStr  # type: ignore[import-untyped]

from lt_tts.audio import MelConfig
from lt_tts.audio.files import find_files
from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.tokens import Tokens
from lt_tts.data.clips import CorpusAudio
from lt_tts.data.durations.matching import Unit, transfer_times
from lt_tts.errors import UserError
from lt_tts.text.lines import read_lines
from lt_tts.text.symbols import END, PAUSE, SOUND, START, classify_symbols

# An aligner works in 10 ms frames, and may drop up to a 25 ms window at the end.
_TOLERANCE_SECONDS = 0.05
_SILENCE_LABELS = ("", "sil", "sp", "<eps>", "<sil>", "pau")
_MIN_MATCHING_FRACTION = 0.7
_MAX_LETTERS_PER_UNKNOWN_WORD = 12


class Interval(NamedTuple):
    """A labeled interval of a TextGrid tier.

    Args:
        start: The start in seconds.
        end: The end in seconds.
        label: The word or phone, which may be empty.
    """

    start: float
    end: float
    label: str


def read_textgrid(path: Path) -> dict[str, list[Interval]]:
    """Return the interval tiers, by name, of a TextGrid in the long or the short text format."""
    # praatio's `openTextgrid` is not used, because it rejects tiny overlaps that rounding leaves.
    # The last line needs a newline too, or the parser drops the short format's last interval.
    text = "".join(f"{line}\n" for line in read_lines(path).lines)
    message = (
        f"{path} is cut short, or is not a TextGrid that can be read. Align it again, or open it "
        "in Praat and choose 'Save as short text file'."
    )
    tiers = {}
    try:
        grid = parseTextgridStr(text, includeEmptyIntervals=True)
        for tier in grid["tiers"]:
            if tier["class"] == "IntervalTier":
                tiers[tier["name"]] = [
                    Interval(float(start), float(end), label)
                    for start, end, label in tier["entries"]
                ]
        last_tier = grid["tiers"][-1]
    except (PraatioException, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(message) from error

    # The parser stops without an error where a truncated file ends.
    intervals = tiers.get(last_tier["name"])
    if intervals and intervals[-1].end < last_tier["xmax"] - _TOLERANCE_SECONDS:
        raise UserError(message)
    return tiers


class TextGridDurations:
    """A `DurationSource` that reads TextGrids with a `words` tier and a `phones` tier.

    Args:
        folder: A folder with a file named `<id>.TextGrid` for each utterance, at any depth.
        mel: The mel settings, which define the frames.
    """

    def __init__(self, folder: Path, mel: MelConfig) -> None:
        self._folder = folder
        self._mel = mel
        self.files: dict[str, list[Path]] = defaultdict(list)
        for path in find_files(folder, (".textgrid",)):
            self.files[unicodedata.normalize("NFC", path.stem)].append(path)

    def __call__(
        self, clips: Sequence[Clip], audio: CorpusAudio, texts: Tokens
    ) -> list[np.ndarray | str]:
        """Return each clip's durations, or a message that says why it has none."""
        results: list[np.ndarray | str] = []
        for clip in clips:
            try:
                results.append(self._compute_durations(clip, texts))
            except UserError as error:
                results.append(f"has no usable TextGrid: {error}")
        return results

    def _compute_durations(self, clip: Clip, texts: Tokens) -> np.ndarray:
        utterance = clip.utterance
        path = self._find_file(clip)
        tiers = read_textgrid(path)
        words = _get_tier(tiers, "words", path)
        phones = _get_tier(tiers, "phones", path)
        _check_coverage(phones, clip.length / self._mel.sample_rate, path)

        words = _drop_silences(words)
        phones = _drop_silences(phones)
        transcripts = (texts[clip].normalized, utterance.text or "")
        if not phones or not any(_matches_text(words, text) for text in transcripts):
            aligned_text = " ".join(word.label for word in words)
            raise UserError(
                f"{path.name} has different words than the transcript ({aligned_text[:60]!r}). "
                "Align it again."
            )

        symbols = [START, *texts[clip].tokens, END]
        end_times = _compute_end_times(symbols, words, phones)
        end_frames = [self._mel.frames_before(seconds) for seconds in end_times]
        total_frames = self._mel.frames_in(clip.length)
        return _round_durations(end_frames, classify_symbols(symbols), total_frames)

    def _find_file(self, clip: Clip) -> Path:
        utterance = clip.utterance
        id_path = Path(utterance.id)
        paths = self.files.get(id_path.name, [])
        if len(paths) > 1:
            # The aligner writes a folder for each speaker.
            folders = (id_path.parent.name, utterance.speaker, utterance.audio.parent.name)
            paths = [path for path in paths if path.parent.name in folders] or paths
        if len(paths) != 1:
            count = len(paths) or "no"
            raise UserError(f"{self._folder} contains {count} files named {id_path.name}.TextGrid.")
        return paths[0]


def _get_tier(tiers: Mapping[str, list[Interval]], kind: str, path: Path) -> list[Interval]:
    """Return the tier of a kind, such as "words". Names such as "Ann - word" also match."""
    endings = (kind, kind.removesuffix("s"))
    matches = [tier for name, tier in tiers.items() if name.lower().endswith(endings)]
    if len(matches) != 1 or not matches[0]:
        raise UserError(f"{path.name} needs one tier called {kind}; it has {list(tiers)}.")
    return matches[0]


def _check_coverage(phones: Sequence[Interval], audio_seconds: float, path: Path) -> None:
    """Raise an error unless the phones cover the whole audio, with no gaps or overlaps."""
    if abs(phones[-1].end - audio_seconds) > _TOLERANCE_SECONDS:
        raise UserError(
            f"{path.name} covers {phones[-1].end:.2f} seconds, and the audio lasts "
            f"{audio_seconds:.2f}. Check that it was made from this recording."
        )
    previous_end = 0.0
    for phone in phones:
        if abs(phone.start - previous_end) > _TOLERANCE_SECONDS:
            raise UserError(
                f"the phones in {path.name} jump from {previous_end:.2f} to {phone.start:.2f} "
                "seconds. Align it again, or mark the gap as silence."
            )
        previous_end = phone.end


def _drop_silences(tier: Sequence[Interval]) -> list[Interval]:
    return [interval for interval in tier if interval.label.lower() not in _SILENCE_LABELS]


def _matches_text(words: Sequence[Interval], text: str) -> bool:
    """Return whether the aligned words have mostly the same letters as a text."""
    # A word that is not in the aligner's dictionary is labeled <unk>, and may be anything.
    known_words = [word.label for word in words if not word.label.startswith(("<", "["))]
    unknown_letters = _MAX_LETTERS_PER_UNKNOWN_WORD * (len(words) - len(known_words))
    aligned_letters = re.sub(r"[\W_]", "", "".join(known_words).lower())
    text_letters = re.sub(r"[\W_]", "", text.lower())
    matcher = SequenceMatcher(None, aligned_letters, text_letters, autojunk=False)
    matching_count = sum(block.size for block in matcher.get_matching_blocks())
    expected_count = max(len(aligned_letters), len(text_letters) - unknown_letters)
    return matching_count >= _MIN_MATCHING_FRACTION * expected_count


def _compute_end_times(
    symbols: Sequence[str], words: Sequence[Interval], phones: Sequence[Interval]
) -> list[float]:
    """Return the time at which each symbol ends, in seconds.

    A silence belongs to the pause symbol at its position or, if there is none, to the sound before.
    """
    symbol_types = classify_symbols(symbols)
    sound_indices = [index for index, kind in enumerate(symbol_types) if kind == SOUND]
    sound_units = [
        Unit(symbols[index], starts_word=previous == 0 or " " in symbols[previous:index])
        for previous, index in pairwise([0, *sound_indices])
    ]
    phone_times = np.array([(phone.start, phone.end) for phone in phones])
    word_indices = np.searchsorted([word.start for word in words], phone_times.mean(axis=1))
    starts_word = np.diff(word_indices, prepend=-1) > 0
    phone_units = [
        Unit(phone.label, bool(flag)) for phone, flag in zip(phones, starts_word, strict=True)
    ]
    sound_starts, sound_ends = transfer_times(sound_units, phone_units, phone_times)

    # Going backward, each symbol can be extended to the start of the next sound.
    reversed_ends = []
    next_sound_start = float("inf")
    has_pause_after = False
    sound_index = len(sound_indices)
    for kind in reversed(symbol_types):
        if kind == SOUND:
            sound_index -= 1
            reversed_ends.append(sound_ends[sound_index] if has_pause_after else next_sound_start)
            next_sound_start = sound_starts[sound_index]
            has_pause_after = False
        elif kind == PAUSE:
            reversed_ends.append(next_sound_start)
            has_pause_after = True
        else:
            # The running maximum below gives this symbol a duration of zero.
            reversed_ends.append(0.0)
    return list(np.maximum.accumulate(reversed_ends[::-1]))


def _round_durations(
    end_frames: Sequence[float], symbol_types: Sequence[int], total_frames: int
) -> np.ndarray:
    """Convert fractional end frames to whole durations, (symbols,).

    The durations add up to exactly `total_frames`, and every sound has at least one frame.
    """
    min_ends = np.cumsum(np.equal(symbol_types, SOUND))
    extra_frames = np.round(np.minimum(end_frames, total_frames)).astype(int) - min_ends
    extra_frames = np.maximum.accumulate(extra_frames.clip(0, total_frames - min_ends[-1]))
    return np.diff(min_ends + extra_frames, prepend=0)
