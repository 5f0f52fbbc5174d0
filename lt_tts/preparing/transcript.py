"""Reading a recording's transcript or subtitles, and aligning that text with the recording's clips.

A speech recognizer gives a rough hypothesis for each clip. The aligner finds the words of the
transcript that match it, and those words become the clip's text.
"""

import html
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, groupby, pairwise, product
from pathlib import Path

from lt_tts.errors import UserError, import_extra
from lt_tts.text.alphabet import plain_words
from lt_tts.text.lines import read_prose
from lt_tts.text.markdown import is_markdown_name, markdown_paragraphs
from lt_tts.text.prose import plain_paragraphs
from lt_tts.text.tokenizer import Tokenizer

_TRANSCRIPT_SUFFIXES = (".txt", ".srt", ".vtt", ".md")

# Tags, sound descriptions in brackets, music notes, and the marks of a new speaker.
_SUBTITLE_MARKUP = re.compile(
    r"<[^<>]*>|\{\\[^{}]*\}|\[[^\[\]]*\]|\([A-Z ]+\)|♪|^\s*(?:-|>>)\s|^[A-Z ]+:"
)
_CUE_TIMES = re.compile(r"\d\d[.,]\d\d\d *--> *\d")

# A word with its punctuation. East Asian text has no spaces, so each character counts as a word.
_WORD = re.compile(
    r"[^\w\s]*(?:[\u3040-\u9fff][\u3001\u3002\u300d\u201d\uff01\uff0c\uff1a\uff1b\uff1f.,!?]*"
    r"|\w[^\s\u2014\u3040-\u9fff]*(?:\u2014+)?)"
)
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f]\W*$")

# A clip's ends are searched for within this many words of where its matching words suggest.
_SEARCH_RADIUS = 3
# Only this many sentence or line breaks in a clip are considered as the ends of an unread part.
_MAX_INNER_BREAKS = 6
# A gap of up to this many words between two clips was probably read in one of them.
_MAX_SMALL_GAP = 2

# The following limits are in letters. A recognizer misspells words, but it seldom adds, drops or
# replaces a whole word.
_BASE_ERROR_ALLOWANCE = 3
_MAX_ERROR_RATE = 0.12
_MAX_ERRORS_IN_ONE_PLACE = 7


def find_transcript(recording: Path) -> Path | None:
    """Return the transcript or subtitle file that has a recording's name, if there is one."""
    for suffix in _TRANSCRIPT_SUFFIXES:
        for path in (recording.with_suffix(suffix), recording.with_suffix(suffix.upper())):
            if path.is_file():
                return path
    return None


def read_transcript(path: Path) -> str:
    """Read a transcript as plain text, with a line for each paragraph, heading or subtitle.

    The times of subtitles are ignored, because they are seldom exact.
    """
    text = read_prose(path)
    if path.suffix.lower() in (".srt", ".vtt") or _CUE_TIMES.search(text):
        lines = _extract_subtitle_lines(text, path)
    else:
        split_paragraphs = markdown_paragraphs if is_markdown_name(path) else plain_paragraphs
        # Line breaks are kept, because one may be the end of a heading.
        lines = [paragraph.text for paragraph in split_paragraphs(text, keep_lines=True)]
    transcript = "\n".join(lines)
    if not any(map(str.isalnum, transcript)):
        raise UserError(f"{path} holds no words. Give the text that is read, or none at all.")
    return transcript


def _extract_subtitle_lines(text: str, path: Path) -> list[str]:
    cues = [block for block in re.split(r"\n\s*\n", text) if "-->" in block]
    if not cues:
        raise UserError(f"{path} has no subtitles with times. If it is plain text, name it .txt.")
    lines = []
    for cue in cues:
        # A cue's text follows the line with its times. Its name comes before that line.
        for line in cue.partition("-->")[2].split("\n")[1:]:
            spoken = html.unescape(_SUBTITLE_MARKUP.sub("", line)).strip()
            if spoken:
                lines.append(spoken)
    # Rolling captions repeat each line.
    return [line for line, _ in groupby(lines)]


@dataclass(frozen=True)
class Match:
    """The part of a transcript that best matches a clip.

    Args:
        text: That part, as the transcript writes it.
        is_reliable: Whether it is close enough to the hypothesis to be the clip's text.
        start: The index of its first word in the transcript.
        end: The index after its last word.
    """

    text: str
    is_reliable: bool
    start: int = 0
    end: int = 0


class Aligner:
    """Matches the hypotheses of consecutive clips with the words of a transcript.

    Args:
        transcript: The whole text, which may include lines that were not read.
        language: The text's language, which decides how numbers and abbreviations are expanded.
    """

    def __init__(self, transcript: str, language: str | None) -> None:
        distances = import_extra("rapidfuzz.distance", "prepare", "Aligning text")
        self._levenshtein = distances.Levenshtein
        tokenizer = Tokenizer(language=language)

        @cache
        def normalize_word(word: str) -> str:
            return re.sub("[ ']", "", plain_words(tokenizer.normalize(word)))

        self._normalize_word = normalize_word
        self._transcript = transcript
        self._raw_words = list(_WORD.finditer(transcript))
        self._words = [normalize_word(word[0]) for word in self._raw_words]

        # The indices of the words that start a sentence or a line, or follow other punctuation.
        self._sentence_breaks = {0, len(self._words)}
        self._phrase_breaks: set[int] = set()
        for index, (previous, word) in enumerate(pairwise(self._raw_words), start=1):
            starts_line = "\n" in transcript[previous.end() : word.start()]
            if starts_line or _SENTENCE_END.search(previous[0]):
                self._sentence_breaks.add(index)
            elif not previous[0][-1].isalnum():
                self._phrase_breaks.add(index)

    def align(self, hypotheses: Sequence[str]) -> list[Match]:
        """Return a match for each clip's hypothesis. The clips must be in reading order."""
        clips = [list(map(self._normalize_word, _WORD.findall(text))) for text in hypotheses]
        anchors = self._find_anchors(clips)
        matches = []
        previous_end = 0
        for clip_index, words in enumerate(clips):
            match = self._find_best_match(words, anchors[clip_index], previous_end)
            matches.append(match)
            if match.is_reliable:
                previous_end = match.end

        # A few words left between two clips were read in one of them, but it is not known which.
        # A clip whose edge at such a gap has no punctuation is therefore rejected.
        breaks = self._sentence_breaks | self._phrase_breaks
        for index, (match, next_match) in enumerate(pairwise(matches.copy())):
            is_small_gap = match.end > 0 and 0 < next_match.start - match.end <= _MAX_SMALL_GAP
            if not is_small_gap:
                continue
            if match.end not in breaks:
                matches[index] = Match(match.text, is_reliable=False)
            if next_match.start not in breaks:
                matches[index + 1] = Match(next_match.text, is_reliable=False)
        return matches

    def _find_anchors(self, clips: Sequence[Sequence[str]]) -> dict[int, list[tuple[int, int]]]:
        """Align all the words at once, and return each clip's exactly matching words.

        Each anchor is a word's index in its clip, and its index in the transcript.
        """
        all_words = []
        origins = []
        for clip_index, words in enumerate(clips):
            for word_index, word in enumerate(words):
                all_words.append(word)
                origins.append((clip_index, word_index))

        anchors = defaultdict(list)
        for block in self._levenshtein.opcodes(all_words, self._words):
            if block.tag != "equal":
                continue
            for offset in range(block.src_end - block.src_start):
                clip_index, word_index = origins[block.src_start + offset]
                anchors[clip_index].append((word_index, block.dest_start + offset))
        return anchors

    def _find_best_match(
        self, words: Sequence[str], anchors: Sequence[tuple[int, int]], previous_end: int
    ) -> Match:
        if not words:
            return Match("", is_reliable=False)
        likely_starts = {previous_end}
        if anchors:
            for word_index, position in (anchors[0], anchors[len(anchors) // 2], anchors[-1]):
                likely_starts.add(position - word_index)
        shifts = range(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1)
        starts = {start + shift for start, shift in product(likely_starts, shifts)}
        ends = {start + len(words) for start in starts}

        hypothesis = "".join(words)
        max_length = 2 * len(words) + 60
        spans = []
        for start, end in product(starts, ends):
            if 0 <= start < end <= min(len(self._words), start + max_length):
                spans.append((self._compute_cost(hypothesis, range(start, end)), start, end))
        candidates = []
        for _, start, end in sorted(spans):
            candidates += self._list_readings(start, end)
        if not candidates:
            return Match("", is_reliable=False)

        best = min(candidates, key=lambda indices: self._compute_cost(hypothesis, indices))
        text = "".join(self._raw_word_with_space(index) for index in best)
        # A | would be taken for a separator in metadata.csv.
        text = " ".join(text.replace("|", " ").split())
        return Match(text, self._is_close(words, best), best[0], best[-1] + 1)

    def _list_readings(self, start: int, end: int) -> list[Sequence[int]]:
        """Return a span's word indices, and each variant that skips some whole sentences in it."""
        inner_breaks = [index for index in range(start + 1, end) if index in self._sentence_breaks]
        readings: list[Sequence[int]] = [range(start, end)]
        for skip_start, skip_end in combinations(inner_breaks[:_MAX_INNER_BREAKS], 2):
            readings.append([*range(start, skip_start), *range(skip_end, end)])
        return readings

    def _compute_cost(self, hypothesis: str, indices: Sequence[int]) -> float:
        """Return the edit distance in letters, plus a penalty for each unlikely clip boundary."""
        cost = self._levenshtein.distance(hypothesis, "".join(self._words[i] for i in indices))
        # A clip ends at a pause, which is most likely between sentences, and then at a comma.
        for boundary in (indices[0], indices[-1] + 1):
            if boundary in self._phrase_breaks:
                cost += 1.5
            elif boundary not in self._sentence_breaks:
                cost += 2.5
        return cost

    def _is_close(self, words: Sequence[str], indices: Sequence[int]) -> bool:
        """Return whether the recognizer's misspellings can explain all the differences."""
        reference = [self._words[index] for index in indices]
        blocks = self._levenshtein.opcodes(words, reference)
        total_errors = 0
        for is_equal, group in groupby(blocks, key=lambda block: block.tag == "equal"):
            if is_equal:
                continue
            run = list(group)
            recognized = "".join(words[run[0].src_start : run[-1].src_end])
            expected = "".join(reference[run[0].dest_start : run[-1].dest_end])
            errors = self._levenshtein.distance(recognized, expected)
            is_added_or_dropped = not recognized or not expected
            limit = _BASE_ERROR_ALLOWANCE if is_added_or_dropped else _MAX_ERRORS_IN_ONE_PLACE
            if errors > limit:
                return False
            total_errors += errors
        return total_errors <= _BASE_ERROR_ALLOWANCE + _MAX_ERROR_RATE * sum(map(len, reference))

    def _raw_word_with_space(self, index: int) -> str:
        """Return the transcript from the start of a word to the start of the next one."""
        is_last = index + 1 == len(self._raw_words)
        end = None if is_last else self._raw_words[index + 1].start()
        return self._transcript[self._raw_words[index].start() : end]
