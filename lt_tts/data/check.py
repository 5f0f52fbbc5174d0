"""Judging utterances, for `lt-tts check` and for training alike."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from lt_tts.audio.files import UnusableAudio, read_rate
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import UserError

T = TypeVar("T")


def check_listing(corpus: Corpus) -> Counter[int]:
    """Leave out repeated ids and unreadable headers. Returns how many files have each rate."""
    rates: Counter[int] = Counter()
    kept: dict[str, Utterance] = {}
    for utterance in corpus.utterances:
        if earlier := kept.get(utterance.id):
            message = f"the id {utterance.id!r} was used at {earlier.where}. Rename or remove one."
            corpus.problems.append(Problem(utterance.where, message))
            continue
        try:
            rates[read_rate(utterance.audio)] += 1
            kept[utterance.id] = utterance
        except UnusableAudio as error:
            corpus.problems.append(audio_problem(utterance, error.fault))
    corpus.utterances = list(kept.values())
    return rates


def audio_problem(utterance: Utterance, fault: str) -> Problem:
    return Problem(utterance.where, f"{utterance.audio.name} {fault}")


def decode_all(
    utterances: Iterable[Utterance], decode: Callable[[Utterance], T]
) -> Iterator[T | UnusableAudio]:
    """`decode` on every core, in order, holding only a few results at a time."""

    def attempt(utterance: Utterance) -> T | UnusableAudio:
        try:
            return decode(utterance)
        except UnusableAudio as error:
            return error

    workers = min(16, os.cpu_count() or 1)
    pending: deque[Future] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for utterance in utterances:
            pending.append(pool.submit(attempt, utterance))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def list_problems(corpus: Corpus, most: int = 10) -> str:
    lines = [f"  {problem}" for problem in corpus.problems[:most]]
    if len(corpus.problems) > most:
        lines.append(f"  and {len(corpus.problems) - most} more{corpus.where_all_are_listed}")
    return "\n".join(lines)


def require_enough(corpus: Corpus, max_left_out: float) -> None:
    left_out = sum(problem.left_out for problem in corpus.problems)
    total = left_out + len(corpus.utterances)
    if not total:
        raise UserError(
            f"{corpus.path} holds no recordings. Give a folder of WAV, FLAC, MP3 or Ogg."
        )
    if not corpus.utterances:
        raise UserError(f"Nothing in {corpus.path} is usable:\n{list_problems(corpus)}")
    if left_out > max_left_out * total:
        raise UserError(
            f"{left_out} of the {total} utterances in {corpus.path} cannot be used:\n"
            f"{list_problems(corpus)}\nMend them, or train on the rest with data.max_left_out=1."
        )
