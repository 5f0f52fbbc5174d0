"""Subtitles, with each sentence as it was written and the time at which it is spoken."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lt_tts.files.ownership import Owner
from lt_tts.text.frontend import Sentence
from lt_tts.text.ssml import Passage

# Thai, Chinese and Japanese have no spaces, so each of their characters is a token.
_UNSPACED = "\u0e00-\u0e7f\u2e80-\u9fff"
_TOKEN = re.compile(rf"[^\W\d_{_UNSPACED}]+|\d+|\S")
_PAUSE_MARKS = set(".,;:!?\u2026\u2014\u3001\u3002\uff01\uff0c\uff1f")
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u00ab\u00bb", '\'\'""""')
_LOOKAHEAD_TOKENS = 20
_SPARE_TOKENS = 100
# A spoken token with no match costs 1. A written one costs less, or else a sentence that is mostly
# numbers would match best with no text at all.
_UNSPOKEN_COST = 0.25


class Span(NamedTuple):
    """The samples at which a sentence starts and ends, without the pause before it."""

    start: int
    end: int


@dataclass(frozen=True)
class Cue:
    """A sentence as it was written, and its span."""

    text: str
    span: Span


class Timeline:
    """Follows the audio of a text, and records when each of its sentences is spoken.

    Args:
        rate: The sample rate in Hz.
    """

    def __init__(self, rate: int) -> None:
        self.spans: list[Span] = []
        self.samples = 0
        self._rate = rate

    def add(self, audio: np.ndarray, sentence: Sentence) -> None:
        """Record the next item of `Voice.stream_sentences`."""
        if sentence.text:
            start = self.samples + round(sentence.pause * self._rate)
            self.spans.append(Span(start, self.samples + len(audio)))
        self.samples += len(audio)


def written_sentences(sentences: Sequence[tuple[Passage, str]]) -> list[str]:
    """Return the written form of each sentence that has text, given its passage and that text."""
    written = []
    # Two paragraphs in a row may be equal, so they are told apart by identity.
    for _, group in groupby(sentences, key=lambda sentence: id(sentence[0])):
        passages, texts = zip(*group, strict=True)
        if texts[0]:
            written += split_as_spoken(passages[0].written, texts)
    return written


def split_as_spoken(paragraph: str, spoken: Sequence[str]) -> list[str]:
    """Cut a paragraph into one piece for each of its normalized sentences, losing nothing.

    Each cut is where the words before it best match one sentence, and the words after it the next.
    Only a window of the paragraph is searched for each, so the time is linear.
    """
    matches = list(_TOKEN.finditer(paragraph))
    offsets = [*(match.start() for match in matches), len(paragraph)]
    written = np.array([hash(_fold(match[0])) for match in matches], np.int64)
    penalties = np.array([_cut_penalty(paragraph, offset) for offset in offsets])
    tokens = [[hash(_fold(token)) for token in _TOKEN.findall(text)] for text in spoken]

    cuts = [0]
    position = 0
    for index, sentence in enumerate(tokens[:-1]):
        upcoming = tokens[index + 1 : index + 1 + _LOOKAHEAD_TOKENS]
        ahead = [token for later in upcoming for token in later][:_LOOKAHEAD_TOKENS]
        window = written[position : position + 2 * len(sentence) + _SPARE_TOKENS]
        before = _edit_costs(sentence, window, np.arange(len(window) + 1) * _UNSPOKEN_COST)
        after = _edit_costs(ahead[::-1], window[::-1], np.zeros(len(window) + 1))[::-1]
        position += int(np.argmin(before + after + penalties[position:][: len(window) + 1]))
        cuts.append(offsets[position])
    return [paragraph[start:end].strip() for start, end in pairwise([*cuts, len(paragraph)])]


def write_subtitles(path: Path, cues: Iterable[Cue], rate: int, owner: Owner) -> None:
    """Write an SRT file. A cue with no text extends the one before it."""
    merged: list[Cue] = []
    for cue in cues:
        if cue.text:
            merged.append(cue)
        elif merged:
            merged[-1] = Cue(merged[-1].text, Span(merged[-1].span.start, cue.span.end))
    entries = []
    for number, cue in enumerate(merged, start=1):
        start, end = (_format_time(samples / rate) for samples in cue.span)
        entries.append(f"{number}\n{start} --> {end}\n{' '.join(cue.text.split())}\n\n")
    owner.write_unsealed(path, "".join(entries).encode())


def _edit_costs(spoken: list[int], written: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return, for each prefix of `written`, the lowest cost of aligning `spoken` with it.

    Args:
        spoken: The tokens that must all be aligned.
        written: The tokens to align them with.
        costs: The cost of skipping each prefix of `written` before the alignment starts.
    """
    steps = np.arange(len(costs)) * _UNSPOKEN_COST
    for token in spoken:
        row = costs + 1
        row[1:] = np.where(written == token, np.minimum(costs[:-1], row[1:]), row[1:])
        costs = np.minimum.accumulate(row - steps) + steps
    return costs


def _cut_penalty(paragraph: str, offset: int) -> float:
    """Return the cost of a cut, which is lowest after punctuation and highest inside a word."""
    before = paragraph[max(0, offset - 4) : offset]
    follows_mark = before.rstrip(" \"')\u2019\u201d\u00bb\u300d")[-1:] in _PAUSE_MARKS
    if offset == len(paragraph) or before.endswith(" "):
        return 0 if follows_mark else 0.9
    if re.match(f"[{_UNSPACED}\u2014\uff01\uff0c\uff1f]", before[-1:]):
        return 0.5 if follows_mark else 0.9
    return 1.5 if follows_mark and paragraph[offset].isalpha() else 6


def _fold(token: str) -> str:
    return unicodedata.normalize("NFKC", token).casefold().translate(_PLAIN_PUNCTUATION)


def _format_time(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return (
        f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02},{milliseconds % 1000:03}"
    )
