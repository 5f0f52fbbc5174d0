"""Locating what Whisper heard in a transcript, in which the reader may go back or skip ahead."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations

from lt_tts.preparing.words import Words, levenshtein

# Sequences of up to this many words vote for the place of a hypothesis.
_MAX_NGRAM = 3
# A common sequence votes only for the occurrences nearest to the reader. This bounds the time for
# each clip, whatever the length of the text.
_OCCURRENCES_PER_SIDE = 4
_CANDIDATES = 5
# A passage's ends are searched for within this many words of where the votes suggest.
_SEARCH_RADIUS = 3
# One clip may skip this many words of whole sentences or lines, such as a heading.
_MAX_SKIP = 60

# A few letters match somewhere in any book, so they are trusted only near the reader.
_MIN_DISTINCTIVE_LETTERS = 15
_NEARBY_WORDS = 100
# A hypothesis in which more of the letters differ is not a reading of the passage at all.
_MAX_ERROR_RATE = 0.4

# These costs are in letters. A clip ends at a pause, which is most likely between sentences.
_PHRASE_BREAK_COST = 1.5
_NO_BREAK_COST = 2.5
_JUMP_COST_PER_DOUBLING = 0.25


@dataclass(frozen=True)
class Match:
    """The passage of a transcript that is closest to a hypothesis.

    Args:
        start: The position of its first word.
        end: The position after its last word.
        skipped: The positions of any whole sentences within it that were not read.
        is_found: Whether it is similar enough to be what the reader was reading, or trying to.
    """

    start: int
    end: int
    skipped: range = range(0)
    is_found: bool = False

    @property
    def indices(self) -> list[int]:
        """Return the positions of the words that were read."""
        return [index for index in range(self.start, self.end) if index not in self.skipped]


class Aligner:
    """Finds the passages of a transcript that were read in consecutive clips.

    Args:
        words: The whole text, which may include lines that were not read.
    """

    def __init__(self, words: Words) -> None:
        self.words = words
        self._letters = "".join(words.spoken)
        self._offsets = [0, *accumulate(map(len, words.spoken))]
        self._sentence_breaks = sorted(words.sentence_breaks)
        self._occurrences: dict[str, list[int]] = defaultdict(list)
        for position, ngram in _list_ngrams(words.spoken):
            self._occurrences[ngram].append(position)

    def align(self, hypotheses: Sequence[str]) -> list[Match]:
        """Return a match for each hypothesis. They must be in the order of the recording."""
        matches = []
        previous = Match(0, 0)
        for hypothesis in hypotheses:
            match = self._locate(Words(hypothesis, self.words.language).spoken, previous)
            matches.append(match)
            if match.is_found:
                previous = match
        return matches

    def count_letters(self, start: int, end: int) -> int:
        """Return the number of letters that are spoken between two positions."""
        return self._offsets[end] - self._offsets[start]

    def _locate(self, heard: Sequence[str], previous: Match) -> Match:
        hypothesis = "".join(heard)
        if not hypothesis or not self._letters:
            return Match(previous.end, previous.end)
        reader = previous.end
        # The reader most likely goes on, or starts the passage or the sentence again.
        sentence_start = self._sentence_breaks[bisect_right(self._sentence_breaks, reader) - 1]
        starts = {reader, previous.start, sentence_start}
        starts.update(self._vote_for_starts(heard, reader))
        guesses = [(start, range(0)) for start in sorted(starts)]
        for start, later_start in combinations(sorted(starts), 2):
            guesses += [(start, skip) for skip in self._list_skips(start, later_start, len(heard))]

        matches = [self._adjust_ends(hypothesis, start, skip, reader) for start, skip in guesses]
        if len(hypothesis) < _MIN_DISTINCTIVE_LETTERS:
            matches = [
                match
                for match in matches
                if abs(match.start - reader) <= _NEARBY_WORDS
                or self._is_exact_sentence(hypothesis, match)
            ]
        best = min(matches, key=lambda match: self._compute_cost(hypothesis, match, reader))
        passage = self._get_letters(best)
        allowance = 1 + _MAX_ERROR_RATE * max(len(hypothesis), len(passage))
        is_found = levenshtein().distance(hypothesis, passage) <= allowance
        return Match(best.start, best.end, best.skipped, is_found)

    def _vote_for_starts(self, heard: Sequence[str], reader: int) -> list[int]:
        """Return the starts at which the most words of the text equal those that were heard."""
        votes: Counter[int] = Counter()
        for index, ngram in _list_ngrams(heard):
            positions = self._occurrences.get(ngram, [])
            middle = bisect_left(positions, reader)
            nearest = slice(max(0, middle - _OCCURRENCES_PER_SIDE), middle + _OCCURRENCES_PER_SIDE)
            votes.update(max(0, position - index) for position in positions[nearest])
        return sorted(votes, key=lambda start: (-votes[start], abs(start - reader)))[:_CANDIDATES]

    def _list_skips(self, start: int, later_start: int, word_count: int) -> Iterator[range]:
        """Yield the runs of sentences whose omission would explain votes for both starts."""
        length = later_start - start
        if length > _MAX_SKIP:
            return
        for skip_start in self._list_breaks(start + 1, start + word_count):
            likely_end = skip_start + length
            first_end = max(skip_start + 1, likely_end - _SEARCH_RADIUS)
            for skip_end in self._list_breaks(first_end, likely_end + _SEARCH_RADIUS):
                if skip_end < len(self.words):
                    yield range(skip_start, skip_end)

    def _list_breaks(self, first: int, last: int) -> list[int]:
        breaks = self._sentence_breaks
        return breaks[bisect_left(breaks, first) : bisect_right(breaks, last)]

    def _adjust_ends(self, hypothesis: str, start: int, skip: range, reader: int) -> Match:
        """Return the best passage that starts near `start`, by moving one end at a time."""
        size = len(self.words)
        last_start = skip.start - 1 if skip else size - 1
        start = min(start, last_start)
        length = len(hypothesis) + self.count_letters(skip.start, skip.stop)
        end = bisect_left(self._offsets, self._offsets[start] + length)
        first_end = skip.stop + 1
        match = Match(start, min(max(end, start + 1, first_end), size), skip)

        def cost(candidate: Match) -> float:
            return self._compute_cost(hypothesis, candidate, reader)

        for _ in range(2):
            starts = _list_nearby(match.start, 0, min(last_start, match.end - 1))
            match = min((Match(start, match.end, skip) for start in starts), key=cost)
            ends = _list_nearby(match.end, max(first_end, match.start + 1), size)
            match = min((Match(match.start, end, skip) for end in ends), key=cost)
        return match

    def _compute_cost(self, hypothesis: str, match: Match, reader: int) -> float:
        """Return the edit distance in letters, plus penalties for an unlikely place."""
        cost = levenshtein().distance(hypothesis, self._get_letters(match))
        for boundary in (match.start, match.end):
            if boundary in self.words.phrase_breaks:
                cost += _PHRASE_BREAK_COST
            elif boundary not in self.words.sentence_breaks:
                cost += _NO_BREAK_COST
        for jump in (abs(match.start - reader), len(match.skipped)):
            cost += _JUMP_COST_PER_DOUBLING * math.log2(1 + jump)
        return cost

    def _get_letters(self, match: Match) -> str:
        start, end = self._offsets[match.start], self._offsets[match.end]
        if not match.skipped:
            return self._letters[start:end]
        before = self._letters[start : self._offsets[match.skipped.start]]
        return before + self._letters[self._offsets[match.skipped.stop] : end]

    def _is_exact_sentence(self, hypothesis: str, match: Match) -> bool:
        is_sentence = {match.start, match.end} <= self.words.sentence_breaks
        return is_sentence and hypothesis == self._get_letters(match)


def _list_ngrams(words: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yield the position and the letters of each short sequence of words."""
    for start in range(len(words)):
        for ngram in accumulate(words[start : start + _MAX_NGRAM]):
            yield start, ngram


def _list_nearby(position: int, lowest: int, highest: int) -> range:
    return range(
        max(lowest, position - _SEARCH_RADIUS), min(highest, position + _SEARCH_RADIUS) + 1
    )
