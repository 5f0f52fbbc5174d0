"""The checks on a corpus's utterances that `lt-tts check` and training share."""

import os
import re
import unicodedata
from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from lt_tts.audio.files import UnusableAudio
from lt_tts.audio.scanning import Scan
from lt_tts.data.readers.finder import decode_file_name
from lt_tts.data.shards.index import IndexedUtterances, ShardUtterance
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")

DEFAULT_MAX_SECONDS = 30
#: The words that mark the warning about clipping, which `lt_tts.quality` can measure better.
AT_FULL_SCALE = "are at full scale"

_MAX_TEXT_LENGTH = 5000
_MAX_FILES_PER_WARNING = 5
_MAX_CLIPPED_FRACTION = 1e-3
# A smaller ratio between two sample rates makes no audible difference.
_AUDIBLE_RATE_RATIO = 1.1
# Up to this many speakers are plausible, even if each of them has only one utterance.
_PLAUSIBLE_SPEAKER_COUNT = 4

# People say between about 3 (in Chinese) and 20 letters a second. An utterance outside the
# following limits, plus their margins, has a text that does not belong to its audio.
_MAX_LETTERS_PER_SECOND = 50
_LETTER_MARGIN = 20
_MAX_SECONDS_PER_LETTER = 1.0
_SECONDS_MARGIN = 3.0

# Within those limits, an utterance gets a warning if its length differs from the length expected at
# the corpus's median speaking rate both by this ratio and by this many seconds.
_UNUSUAL_LENGTH_RATIO = 2.5
_UNUSUAL_LENGTH_SECONDS = 2.5
_MIN_UTTERANCES_FOR_MEDIAN = 3

# Control characters, HTML, text that was decoded with the wrong encoding, and spreadsheet errors.
_UNSPOKEN_TEXT = re.compile(
    r"[\x01-\x08\x0e-\x1f\x7f\ufffd\ud800-\udfff]|</\w+>|<br ?/?>|&(?:[a-z]{2,6}|#\d+);"
    r"|[ÃÂ][\xa0-\xbf]|â€|^#(?:NAME\?|VALUE!|REF!|N/A)$"
)


def map_audio_files(
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result | str]:
    """Apply a function that reads audio to each item, in parallel threads.

    Yields:
        For each item in order, its result, or a message if the function raised `UnusableAudio`.
        Only a few results are in memory at a time.
    """

    def call(item: Item) -> Result | str:
        try:
            return function(item)
        except UnusableAudio as error:
            return error.reason

    num_workers = min(16, os.cpu_count() or 1)
    pending: deque[Future] = deque()
    with ThreadPoolExecutor(num_workers) as pool:
        for item in items:
            pending.append(pool.submit(call, item))
            if len(pending) > 2 * num_workers:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


def drop_repeated_ids(corpus: Corpus) -> None:
    """Keep the first utterance with each id, and record a problem for the others."""
    by_id: dict[str, Utterance] = {}
    for utterance in corpus.utterances:
        first = by_id.setdefault(utterance.id, utterance)
        if first is not utterance:
            message = (
                f"the id {utterance.id!r} is a duplicate: it was used at {first.where}. Rename "
                "or remove one."
            )
            corpus.problems.append(Problem(utterance.where, message))
    corpus.utterances = list(by_id.values())


def drop_unusable_audio(corpus: Corpus, errors: Mapping[int, str]) -> None:
    """Replace utterances with problems. The keys of `errors` are indices of `corpus.utterances`."""
    for index, error in errors.items():
        utterance = corpus.utterances[index]
        corpus.problems.append(Problem(utterance.where, f"{_describe_file(utterance)} {error}"))
    keep = [index not in errors for index in range(len(corpus.utterances))]
    corpus.utterances = _select(corpus.utterances, keep)


def _select(utterances: Sequence[Utterance], keep: Sequence[bool]) -> Any:
    """Return the utterances to keep. Those of a large corpus stay in their index."""
    if isinstance(utterances, IndexedUtterances):
        return utterances.take(np.array(keep, bool))
    return list(compress(utterances, keep))


def check_utterances(
    corpus: Corpus,
    scans: Iterable[Scan],
    sample_rate: int,
    max_seconds: float | None,
    report_all_upsampling: bool,
) -> list[bool]:
    """Drop the utterances that a model cannot learn from, and add warnings about the others.

    Args:
        corpus: The corpus, whose utterances and problems are updated.
        scans: The measurements of each utterance's audio.
        sample_rate: The rate that training will use.
        max_seconds: The longest allowed utterance. If it is None, neither the length nor the text
            is checked, since a vocoder needs no text.
        report_all_upsampling: Whether to warn about upsampled audio even if it loses nothing at
            `sample_rate`.

    Returns:
        For each of the original utterances, whether it was kept.
    """
    keep = []
    kept_seconds = array("d")
    limiter = _WarningLimiter()
    for utterance, scan in zip(corpus.utterances, scans, strict=True):
        error = None
        if max_seconds is not None:
            error = _find_text_error(utterance, scan.seconds, max_seconds)
        keep.append(error is None)
        if error:
            corpus.problems.append(Problem(utterance.where, f"{utterance.id} {error}"))
            continue

        for warning in _find_audio_warnings(scan, sample_rate, report_all_upsampling):
            if limiter.should_report(warning, utterance):
                message = f"{_describe_file(utterance)} {warning}"
                corpus.problems.append(Problem(utterance.where, message, left_out=False))
        if max_seconds is not None:
            kept_seconds.append(scan.seconds)
            unspoken = _UNSPOKEN_TEXT.search(utterance.text or "")
            if unspoken:
                message = f"the text contains {unspoken[0]!r}, which is not spoken. Remove it."
                corpus.problems.append(Problem(utterance.where, message, left_out=False))

    corpus.problems += limiter.summarize()
    corpus.utterances = _select(corpus.utterances, keep)
    if max_seconds is not None:
        corpus.problems += _check_speaking_rates(corpus.utterances, kept_seconds)
        corpus.problems += _check_speakers(corpus.utterances)
    return keep


def sort_problems(problems: Iterable[Problem]) -> list[Problem]:
    """Sort problems by file and line."""
    return sorted(problems, key=lambda problem: problem.sort_key)


def format_problems(problems: Sequence[Problem], full_list_location: str, most: int = 10) -> str:
    """Format up to `most` problems as indented lines, and say where to find the others."""
    lines = [f"  {problem}" for problem in sort_problems(problems)[:most]]
    if len(problems) > most:
        lines.append(f"  and {len(problems) - most} more; see {full_list_location}")
    return "\n".join(lines)


def require_enough_utterances(corpus: Corpus, max_left_out: float) -> None:
    """Raise an error if nothing is usable, or if the fraction left out exceeds `max_left_out`."""
    left_out = [problem for problem in corpus.problems if problem.left_out]
    total = len(left_out) + len(corpus.utterances)
    if not total:
        raise UserError(
            f"{corpus.name} holds no recordings. Give a folder of WAV, FLAC, MP3 or Ogg files, or "
            "a list of them."
        )
    if corpus.utterances and len(left_out) <= max_left_out * total:
        return
    details = format_problems(left_out, "`lt-tts check`")
    if not corpus.utterances:
        raise UserError(f"Nothing in {corpus.name} is usable:\n{details}")
    raise UserError(
        f"{len(left_out)} of the {total} utterances in {corpus.name} cannot be used:\n"
        f"{details}\nFix them, or train on the rest with data.max_left_out=1."
    )


class _WarningLimiter:
    """Limits each kind of audio warning to a few files, and to one report for each file."""

    def __init__(self) -> None:
        self._files: defaultdict[str, set[int]] = defaultdict(set)
        self._last_reported: dict[str, str] = {}

    def should_report(self, warning: str, utterance: Utterance) -> bool:
        # Warnings that differ only in their numbers are of the same kind.
        kind = re.sub(r"[\d.]+", "", warning)
        files = self._files[kind]
        # Each sample of a shard is a file of its own.
        file = hash(utterance.where if isinstance(utterance, ShardUtterance) else utterance.file)
        if file in files:
            return False
        files.add(file)
        if len(files) > _MAX_FILES_PER_WARNING:
            return False
        self._last_reported[kind] = utterance.where
        return True

    def summarize(self) -> Iterator[Problem]:
        """Yield, for each kind of warning, a count of the files that were not reported."""
        for kind, where in self._last_reported.items():
            unreported = len(self._files[kind]) - _MAX_FILES_PER_WARNING
            if unreported > 0:
                message = f"the same applies to {unreported} more files."
                yield Problem(where, message, left_out=False)


def _describe_file(utterance: Utterance) -> str:
    """Return the name of the audio file, or "the file" if `where` already shows the name."""
    if isinstance(utterance, ShardUtterance):
        return "the audio"
    name = decode_file_name(utterance.audio.name)
    return "the file" if utterance.where.endswith(name) else name


def _count_letters(utterance: Utterance) -> int:
    return sum(map(str.isalnum, utterance.text or ""))


def _find_text_error(utterance: Utterance, seconds: float, max_seconds: float) -> str | None:
    if utterance.text is None:
        return "has no transcript. Write one, or remove it."
    if len(utterance.text) > _MAX_TEXT_LENGTH:
        return (
            f"has a text of {len(utterance.text):,} characters, which is too long: the limit is "
            f"{_MAX_TEXT_LENGTH:,}. Cut it and its audio into sentences with `lt-tts prepare`."
        )
    letters = _count_letters(utterance)
    if not letters:
        return "has no words: its text is empty. Write them, or remove it."
    if seconds > max_seconds:
        return (
            f"lasts {seconds:.1f} seconds, which is too long for a model that uses text. Cut it "
            f"into sentences with `lt-tts prepare`, or raise data.max_seconds from {max_seconds:g}."
        )
    lengths = f"{letters} letters for {seconds:.1f} seconds"
    if letters > _LETTER_MARGIN + seconds * _MAX_LETTERS_PER_SECOND:
        return f"has a text far too long for its audio: {lengths}. Check that they belong together."
    if seconds > _SECONDS_MARGIN + letters * _MAX_SECONDS_PER_LETTER:
        return (
            f"has a text far too short for its audio: {lengths}. Write out everything that is "
            "said, or trim the silence with data.trim_db=40."
        )
    return None


def _find_audio_warnings(
    scan: Scan, sample_rate: int, report_all_upsampling: bool
) -> Iterator[str]:
    if scan.clipped > _MAX_CLIPPED_FRACTION:
        yield (
            f"is clipped: {scan.clipped:.1%} of its samples {AT_FULL_SCALE}. A model learns the "
            "distortion, so record it again or remove it."
        )
    original_rate = scan.upsampled_from
    if original_rate and (
        report_all_upsampling or _AUDIBLE_RATE_RATIO * original_rate < sample_rate
    ):
        yield (
            f"seems upsampled: it is at {scan.rate} Hz, but contains nothing above about "
            f"{original_rate / 2000:.0f} kHz. Use the original. If you train from scratch, you can "
            f"also set data.mel.sample_rate={original_rate}."
        )
    elif _AUDIBLE_RATE_RATIO * scan.rate < sample_rate:
        yield (
            f"is at {scan.rate} Hz, and is upsampled to {sample_rate} Hz for training, so a model "
            f"learns nothing from it above {scan.rate / 2000:.0f} kHz. Use a better original if "
            "you have one. If you train from scratch, you can also lower data.mel.sample_rate."
        )


def _check_speaking_rates(
    utterances: Sequence[Utterance], durations: Sequence[float]
) -> Iterator[Problem]:
    """Warn about utterances that are much shorter or longer than their text suggests."""
    if len(utterances) < _MIN_UTTERANCES_FOR_MEDIAN:
        return
    letter_counts = array("q", map(_count_letters, utterances))
    seconds_per_letter = float(np.median(np.divide(durations, letter_counts)))
    for index, (letters, seconds) in enumerate(zip(letter_counts, durations, strict=True)):
        expected = letters * seconds_per_letter
        shorter, longer = sorted((seconds, expected))
        if longer > max(_UNUSUAL_LENGTH_RATIO * shorter, shorter + _UNUSUAL_LENGTH_SECONDS):
            utterance = utterances[index]
            adjective = "short" if seconds > expected else "long"
            message = (
                f"{utterance.id} has a text that seems too {adjective} for its audio: it lasts "
                f"{seconds:.1f} seconds, and such a text usually takes {expected:.1f}. Check that "
                "they belong together."
            )
            yield Problem(utterance.where, message, left_out=False)


def _check_speakers(utterances: Sequence[Utterance]) -> Iterator[Problem]:
    """Warn about missing speakers, implausibly many speakers, and nearly identical names."""
    first_uses: dict[str | None, Utterance] = {}
    for utterance in utterances:
        first_uses.setdefault(utterance.speaker, utterance)

    if len(first_uses) > 1 and None in first_uses:
        count = sum(utterance.speaker is None for utterance in utterances)
        message = (
            f"{count} utterance(s) name no speaker, and count as one more speaker. Fill in the "
            "names."
        )
        yield Problem(first_uses.pop(None).where, message, left_out=False)

    if len(first_uses) > max(_PLAUSIBLE_SPEAKER_COUNT, 0.8 * len(utterances)):
        message = (
            f"the {len(utterances)} utterances have {len(first_uses)} speakers. If that column "
            "contains something else, name the columns: data.columns=[id,text,skip]."
        )
        yield Problem(utterances[0].where, message, left_out=False)

    first_spellings: dict[str, str] = {}
    for name, utterance in first_uses.items():
        if not name:
            continue
        key = re.sub(r"\W", "", unicodedata.normalize("NFKC", name)).casefold()
        first = first_spellings.setdefault(key, name)
        if first != name:
            message = (
                f"{name!r} and {first!r} count as two speakers. If they are one person, write the "
                "name the same way."
            )
            yield Problem(utterance.where, message, left_out=False)
