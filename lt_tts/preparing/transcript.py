"""A recording's text, from a plain transcript or from subtitles."""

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

SUFFIXES = (".txt", ".srt", ".vtt", ".md")

# Tags, sounds in brackets or between notes, and the marks of a new speaker.
_NOT_SAID = re.compile(r"<[^<>]*>|\{\\[^{}]*\}|\[[^\[\]]*\]|\([A-Z ]+\)|♪|^\s*(?:-|>>)\s|^[A-Z ]+:")
_CUE_TIMES = re.compile(r"\d\d[.,]\d\d\d *--> *\d")


def text_beside(recording: Path) -> Path | None:
    names = [recording.with_suffix(s) for suffix in SUFFIXES for s in (suffix, suffix.upper())]
    return next((name for name in names if name.is_file()), None)


def read_transcript(path: Path) -> str:
    """With a line for each paragraph, heading or subtitle. Times are left out: few are exact."""
    text = read_prose(path)
    if path.suffix.lower() in (".srt", ".vtt") or _CUE_TIMES.search(text):
        lines = _subtitle_lines(text, path)
    else:  # a line's end is kept, since it may be a heading's
        paragraphs = markdown_paragraphs if is_markdown_name(path) else plain_paragraphs
        lines = [each.text for each in paragraphs(text, keep_lines=True)]
    if not any(map(str.isalnum, joined := "\n".join(lines))):
        raise UserError(f"{path} holds no words. Give the text that is read, or none at all.")
    return joined


def _subtitle_lines(text: str, path: Path) -> list[str]:
    # Only what follows a cue's times, and so neither its name nor WebVTT's comments.
    cues = [block.partition("-->")[2] for block in re.split(r"\n\s*\n", text) if "-->" in block]
    if not cues:
        raise UserError(f"{path} holds no subtitles with times. If it is plain text, name it .txt.")
    lines = (line for cue in cues for line in cue.split("\n")[1:])
    said = (html.unescape(_NOT_SAID.sub("", line)).strip() for line in lines)
    return [line for line, _ in groupby(filter(None, said))]  # rolling captions repeat each line


# Finding, for what a recogniser heard in each clip, the words of the transcript that were read.

# With the marks after it. East Asian text has no spaces, so each character counts as a word.
_WORD = re.compile(
    r"[^\w\s]*(?:[\u3040-\u9fff][\u3001\u3002\u300d\u201d\uff01\uff0c\uff1a\uff1b\uff1f.,!?]*"
    r"|\w[^\s\u2014\u3040-\u9fff]*(?:\u2014+)?)"
)
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f]\W*$")
_SLACK = 3  # words, by which a clip's ends may lie further out than its matching words suggest
_MOST_SKIPPED_PARTS, _SMALL_GAP = 6, 2
# In letters. A recogniser misspells words, but it seldom adds, drops or changes a whole one.
_SPARE_ERRORS, _ERROR_SHARE, _MOST_IN_ONE_PLACE = 3, 0.12, 7


@dataclass(frozen=True)
class Match:
    text: str
    is_sound: bool  # whether it is near enough to what was heard
    start: int = 0
    end: int = 0


class Aligner:
    def __init__(self, transcript: str, language: str | None) -> None:
        self._edits = import_extra("rapidfuzz.distance", "prepare", "Aligning text").Levenshtein
        normalize = Tokenizer(language=language).normalize
        self._letters = cache(lambda word: re.sub("[ ']", "", plain_words(normalize(word))))
        self._source, self._found = transcript, list(_WORD.finditer(transcript))
        self._words = [self._letters(word[0]) for word in self._found]
        # Where a sentence or a line begins, and where any mark lies between two words.
        self._breaks, self._marks = {0, len(self._found)}, set[int]()
        for place, (word, after) in enumerate(pairwise(self._found), 1):
            if _SENTENCE_END.search(word[0]) or "\n" in transcript[word.end() : after.start()]:
                self._breaks.add(place)
            elif not word[0][-1].isalnum():
                self._marks.add(place)

    def align(self, heard: Sequence[str]) -> list[Match]:
        clips = [[self._letters(word) for word in _WORD.findall(text)] for text in heard]
        owners = [(clip, at) for clip, words in enumerate(clips) for at in range(len(words))]
        anchors = defaultdict[int, list[tuple[int, int]]](list)
        for block in self._edits.opcodes([word for words in clips for word in words], self._words):
            for step in range(block.src_end - block.src_start) if block.tag == "equal" else ():
                clip, at = owners[block.src_start + step]
                anchors[clip].append((at, block.dest_start + step))
        matches, done = [], 0
        for clip, words in enumerate(clips):
            matches.append(self._best(words, anchors[clip], done))
            done = matches[-1].end if matches[-1].is_sound else done
        # Words left between two clips were read in one of them, and it is not known which.
        for clip, (one, other) in enumerate(pairwise(matches)):
            is_whole = {one.end, other.start} <= self._breaks
            if one.end and 0 < other.start - one.end <= _SMALL_GAP and not is_whole:
                for at, edge in ((clip, one.end), (clip + 1, other.start)):
                    if edge not in self._breaks | self._marks:
                        matches[at] = Match(matches[at].text, False)
        return matches

    def _best(self, words: Sequence[str], anchors: Sequence[tuple[int, int]], done: int) -> Match:
        if not words:
            return Match("", False)
        guesses = [(0, done), *anchors[:1], *anchors[len(anchors) // 2 :][:1], *anchors[-1:]]
        firsts = {place - at for at, place in guesses}
        near = range(-_SLACK, _SLACK + 1)
        starts = {first + by for first in firsts for by in near if first + by >= 0}
        ends = {first + len(words) + by for first in firsts for by in near}
        heard, spans = "".join(words), []
        for start, end in product(starts, ends):
            if start < end <= min(len(self._words), start + 2 * len(words) + 60):
                spans.append((self._cost(heard, range(start, end)), start, end))
        options = [kept for _, *span in sorted(spans) for kept in self._without_a_part(*span)]
        if not options:
            return Match("", False)
        kept = min(options, key=lambda places: self._cost(heard, places))
        pieces = (self._found[place][0] + self._space_after(place) for place in kept)
        text = " ".join("".join(pieces).replace("|", " ").split())
        return Match(text, self._agrees(words, kept), kept[0], kept[-1] + 1)

    def _without_a_part(self, start: int, end: int) -> list[Sequence[int]]:
        """The span, and the span less each run of whole lines or sentences that may be unread."""
        inner = [at for at in range(start + 1, end) if at in self._breaks][:_MOST_SKIPPED_PARTS]
        cuts = ([*range(start, one), *range(other, end)] for one, other in combinations(inner, 2))
        return [range(start, end), *cuts]

    def _cost(self, heard: str, places: Sequence[int]) -> float:
        """A clip ends at a pause, which is likeliest at a sentence's end, and next at a comma."""
        ends = places[0], places[-1] + 1
        oddness = sum(0 if at in self._breaks else 1.5 if at in self._marks else 2.5 for at in ends)
        return self._edits.distance(heard, "".join(self._words[at] for at in places)) + oddness

    def _agrees(self, words: Sequence[str], places: Sequence[int]) -> bool:
        written, runs = [self._words[at] for at in places], [["", ""]]
        for block in self._edits.opcodes(words, written):
            if block.tag == "equal":
                runs.append(["", ""])
            else:
                runs[-1][0] += "".join(words[block.src_start : block.src_end])
                runs[-1][1] += "".join(written[block.dest_start : block.dest_end])
        allowed = _SPARE_ERRORS + _ERROR_SHARE * sum(map(len, written))
        errors = [self._edits.distance(*run) for run in runs]
        is_dropped = any(len(max(run, key=len)) > _SPARE_ERRORS and not all(run) for run in runs)
        return sum(errors) <= allowed and max(errors) <= _MOST_IN_ONE_PLACE and not is_dropped

    def _space_after(self, place: int) -> str:
        end = self._found[place + 1].start() if place + 1 < len(self._found) else None
        return self._source[self._found[place].end() : end]
