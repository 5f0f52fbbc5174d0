"""Judging utterances, for `lt-tts check` and for training alike."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from statistics import median
from typing import TypeVar
from unicodedata import normalize

from lt_tts.audio.files import UnusableAudio
from lt_tts.audio.scanning import Scan
from lt_tts.data.readers.finder import as_text
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import UserError

LONGEST_TEXT = 5000
DEFAULT_MAX_SECONDS = 30

_MOST_OF_A_KIND = 5  # files that get the same remark on their audio
_FEW_SPEAKERS = 4
_CLIPPED_SHARE = 1e-3
_NOTICEABLE_RATIO = 1.1  # of two rates
# People say from about 3 (Chinese) to 20 letters a second. Past these, text and audio differ.
_SPARE_LETTERS, _MOST_LETTERS_PER_SECOND = 20, 50
_SPARE_SECONDS, _MOST_SECONDS_PER_LETTER = 3.0, 1.0
# Within those, a pace this far from the corpus's is remarked on, if it amounts to seconds.
_ODD_PACE, _ODD_SECONDS, _LEAST_FOR_A_PACE = 2.5, 2.5, 3
_DEBRIS = re.compile(
    r"[\x01-\x08\x0e-\x1f\x7f\ufffd\ud800-\udfff]|</\w+>|<br ?/?>|&(?:[a-z]{2,6}|#\d+);"
    r"|[ÃÂ][\xa0-\xbf]|â€|^#(?:NAME\?|VALUE!|REF!|N/A)$"
)


def drop_repeated_ids(corpus: Corpus) -> None:
    kept: dict[str, Utterance] = {}
    for utterance in corpus.utterances:
        if (earlier := kept.setdefault(utterance.id, utterance)) is not utterance:
            message = (
                f"the id {utterance.id!r} is a duplicate: it was used at {earlier.where}. Rename "
                "or remove one."
            )
            corpus.problems.append(Problem(utterance.where, message))
    corpus.utterances = list(kept.values())


def leave_out_audio(corpus: Corpus, faults: Mapping[int, str]) -> None:
    """`faults` are by place in `corpus.utterances`."""
    for place, fault in faults.items():
        utterance = corpus.utterances[place]
        corpus.problems.append(Problem(utterance.where, f"{_file_name(utterance)} {fault}"))
    corpus.utterances = [u for place, u in enumerate(corpus.utterances) if place not in faults]


def judge(
    corpus: Corpus, scans: Iterable[Scan], rate: int, max_seconds: float | None, any_band: bool
) -> list[bool]:
    """Leave out what a model cannot learn from, remark on the rest, and say which are kept.

    `rate` is the one trained at. Text is judged only with a `max_seconds`, since a vocoder has no
    use for it. `any_band` remarks on upsampled audio even if that is no loss at `rate`.
    """
    kept, paces, remarked = [], [], defaultdict[str, set[str]](set)
    listed: dict[tuple[str, str], str] = {}  # where each kind of remark was made of each file
    for utterance, scan in zip(corpus.utterances, scans, strict=True):
        fault = None if max_seconds is None else _text_fault(utterance, scan.seconds, max_seconds)
        kept.append(fault is None)
        if fault:
            corpus.problems.append(Problem(utterance.where, f"{utterance.id} {fault}"))
            continue
        remarks = []
        for remark in _audio_remarks(scan, rate, any_band):
            remarked[kind := re.sub(r"[\d.]+", "", remark)].add(utterance.file)
            if (kind, utterance.file) not in listed and len(remarked[kind]) <= _MOST_OF_A_KIND:
                listed[kind, utterance.file] = utterance.where
                remarks.append(f"{_file_name(utterance)} {remark}")
        if max_seconds is not None:
            paces.append(scan.seconds)
            if debris := _DEBRIS.search(utterance.text or ""):
                remarks.append(f"the text holds {debris[0]!r}, which nobody says. Take it out.")
        corpus.problems += [Problem(utterance.where, remark, left_out=False) for remark in remarks]
    for kind, where in {kind: where for (kind, _), where in listed.items()}.items():
        if (more := len(remarked[kind]) - _MOST_OF_A_KIND) > 0:
            message = f"the same holds for {more} more files."
            corpus.problems.append(Problem(where, message, left_out=False))
    corpus.utterances = [u for u, keep in zip(corpus.utterances, kept, strict=True) if keep]
    if max_seconds is not None:
        corpus.problems += _odd_paces(corpus.utterances, paces)
        corpus.problems += _odd_speakers(corpus.utterances)
    return kept


def _file_name(utterance: Utterance) -> str:
    name = as_text(utterance.audio.name)
    return "the file" if utterance.where.endswith(name) else name


def _letters(utterance: Utterance) -> int:
    return sum(map(str.isalnum, utterance.text or ""))


def _text_fault(utterance: Utterance, seconds: float, max_seconds: float) -> str | None:
    if utterance.text is None:
        return "has no transcript. Write one, or remove it."
    if len(utterance.text) > LONGEST_TEXT:
        return (
            f"has a text of {len(utterance.text):,} characters, which is too long: the limit is "
            f"{LONGEST_TEXT:,}. Cut it and its audio into sentences with `lt-tts prepare`."
        )
    if not (letters := _letters(utterance)):
        return "has no words: its text is empty. Write them, or remove it."
    if seconds > max_seconds:
        return (
            f"lasts {seconds:.1f} seconds, which is too long for a model of text. Cut it into "
            f"sentences with `lt-tts prepare`, or raise data.max_seconds from {max_seconds:g}."
        )
    amounts = f"{letters} letters for {seconds:.1f} seconds"
    if letters > _SPARE_LETTERS + seconds * _MOST_LETTERS_PER_SECOND:
        return f"has a text far too long for its audio: {amounts}. Check that they belong together."
    if seconds > _SPARE_SECONDS + letters * _MOST_SECONDS_PER_LETTER:
        return (
            f"has a text far too short for its audio: {amounts}. Write out all that is said, or "
            "trim the silence with data.trim_db=40."
        )
    return None


def _audio_remarks(scan: Scan, rate: int, any_band: bool) -> Iterator[str]:
    if scan.clipped > _CLIPPED_SHARE:
        yield (
            f"is clipped: {scan.clipped:.1%} of its samples are at full scale. A model learns the "
            "distortion, so record it again or remove it."
        )
    if scan.upsampled_from and (any_band or _NOTICEABLE_RATIO * scan.upsampled_from < rate):
        yield (
            f"seems upsampled: it is at {scan.rate} Hz, and holds nothing above about "
            f"{scan.upsampled_from / 2000:.0f} kHz. Use the original. If you train from nothing, "
            f"you can also set data.mel.sample_rate={scan.upsampled_from}."
        )
    elif _NOTICEABLE_RATIO * scan.rate < rate:
        yield (
            f"is at {scan.rate} Hz, and is upsampled to {rate} Hz for training, so it sounds dull. "
            "Replace it. If you train from nothing, you can also lower data.mel.sample_rate."
        )


def _odd_paces(utterances: Sequence[Utterance], seconds: Sequence[float]) -> Iterator[Problem]:
    if len(utterances) < _LEAST_FOR_A_PACE:
        return
    letters = list(map(_letters, utterances))
    pace = median(time / count for time, count in zip(seconds, letters, strict=True))
    for utterance, count, time in zip(utterances, letters, seconds, strict=True):
        shorter, longer = sorted((time, count * pace))
        if longer > max(_ODD_PACE * shorter, shorter + _ODD_SECONDS):
            message = (
                f"{utterance.id} has a text that seems too {'short' if time == longer else 'long'} "
                f"for its audio: it lasts {time:.1f} seconds, and such a text usually takes "
                f"{count * pace:.1f}. Check that they belong together."
            )
            yield Problem(utterance.where, message, left_out=False)


def _odd_speakers(utterances: Sequence[Utterance]) -> Iterator[Problem]:
    firsts = {utterance.speaker: utterance for utterance in reversed(utterances)}
    if len(firsts) > 1 and (unnamed := firsts.pop(None, None)):
        count = sum(utterance.speaker is None for utterance in utterances)
        message = f"{count} utterance(s) name no speaker, and count as one more. Fill them in."
        yield Problem(unnamed.where, message, left_out=False)
    if len(firsts) > max(_FEW_SPEAKERS, 0.8 * len(utterances)):
        message = (
            f"the {len(utterances)} utterances have {len(firsts)} speakers. If that column holds "
            "something else, name the columns: data.columns=[id,text,skip]."
        )
        yield Problem(utterances[0].where, message, left_out=False)
    tokenized = defaultdict(list)
    for name in filter(None, dict.fromkeys(utterance.speaker for utterance in utterances)):
        tokenized[re.sub(r"\W", "", normalize("NFKC", name)).casefold()].append(name)
    for first, *others in tokenized.values():
        for name in others:
            message = f"{name!r} and {first!r} count as two speakers. If they are one, respell it."
            yield Problem(firsts[name].where, message, left_out=False)


def in_order(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: problem.place)


def list_problems(problems: Sequence[Problem], rest_are_in: str, most: int = 10) -> str:
    lines = [f"  {problem}" for problem in in_order(problems)[:most]]
    if len(problems) > most:
        lines.append(f"  and {len(problems) - most} more; see {rest_are_in}")
    return "\n".join(lines)


def require_enough(corpus: Corpus, max_left_out: float) -> None:
    left_out = [problem for problem in corpus.problems if problem.left_out]
    total = len(left_out) + len(corpus.utterances)
    if not total:
        raise UserError(
            f"{corpus.name} holds no recordings. Give a folder of WAV, FLAC, MP3 or Ogg, or a list "
            "of them."
        )
    if not corpus.utterances or len(left_out) > max_left_out * total:
        listed = list_problems(left_out, "`lt-tts check`")
        if not corpus.utterances:
            raise UserError(f"Nothing in {corpus.name} is usable:\n{listed}")
        raise UserError(
            f"{len(left_out)} of the {total} utterances in {corpus.name} cannot be used:\n"
            f"{listed}\nMend them, or train on the rest with data.max_left_out=1."
        )


# Working through files on every core.

Item = TypeVar("Item")
Result = TypeVar("Result")


def results_or_faults(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result | str]:
    """In order, holding only a few results at a time. A string says why a file is unusable."""

    def attempt(item: Item) -> Result | str:
        try:
            return work(item)
        except UnusableAudio as error:
            return error.fault

    workers = min(16, os.cpu_count() or 1)
    pending: deque[Future] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(attempt, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
