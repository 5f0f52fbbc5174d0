"""Extracting the spoken words from SubRip and WebVTT subtitles."""

import html
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile

#: Matches the line that holds a cue's start and end.
CUE_TIMES = re.compile(r"^[ \t]*\d+:[\d:.,]+[ \t]*--+>[ \t]*\d.*$", re.MULTILINE)

_TAG = re.compile(r"<[^<>\n]*>|\{\\[^{}]*\}")
# Parentheses describe a sound if they fill a line, are in capitals, or have up to three words.
_SOUND_DESCRIPTION = re.compile(
    r"\[[^\[\]]*\]|[♪♫]|^[- ]*\([^()]*\) *$|\([A-Z\s]+\)|\([^\s\d()]+(?:\s[^\s\d()]+){0,2}\)"
    r"|^ *\*[^*\n]+\* *$",
    re.MULTILINE,
)
_NEW_SPEAKER_MARK = re.compile(r"^(?:[-\u2013\u2014](?!\d)|>>+|:) *")
_POSSIBLE_LABEL = re.compile(r"([^\W\d][\w.'-]*(?: [\w.'#-]+){0,2}) ?(?::(?: +|$)|\uff1a *)(.*)")

# Captions are rolling if this share of the cues repeat the previous cue's last line and add more.
_MIN_ROLLING_SHARE = 0.25


def extract_spoken_lines(text: str) -> list[str]:
    """Return the lines of subtitles without their times, markup and speaker labels."""
    cues = [_remove_markup(cue) for cue in _split_cues(text)]
    lines = _join_cues([cue for cue in cues if cue])
    return _remove_labels(lines, len(cues))


def _split_cues(text: str) -> list[str]:
    """Return the text of each cue. Only the lines with times are relied on to separate cues."""
    header, *blocks = CUE_TIMES.split(text)
    is_numbered = header.strip().rpartition("\n")[2].strip().isdecimal()
    cues = []
    for index, block in enumerate(blocks):
        lines = block.split("\n")[1:]
        if is_numbered and index + 1 < len(blocks):
            lines = re.sub(r"\n *\d+\s*$", "", block).split("\n")[1:]
        # YouTube starts a cue with a line that has only a space.
        if lines and lines[0].isspace():
            del lines[0]
        # Comments and the next cue's name come after a blank line.
        cues.append("\n".join(takewhile(str.strip, lines)))
    return cues


def _remove_markup(cue: str) -> list[str]:
    cue = _SOUND_DESCRIPTION.sub("", html.unescape(_TAG.sub("", cue)))
    lines = (_NEW_SPEAKER_MARK.sub("", " ".join(line.split())) for line in cue.split("\n"))
    return [line for line in lines if line]


def _join_cues(cues: Sequence[list[str]]) -> list[str]:
    """Return the lines of all cues. A line that rolling captions show again is returned once."""
    overlaps = [0, *(_count_shared_lines(previous, cue) for previous, cue in pairwise(cues))]
    rolled = sum(0 < overlap < len(cue) for overlap, cue in zip(overlaps, cues, strict=False))
    is_rolling = rolled >= _MIN_ROLLING_SHARE * len(cues)
    lines = []
    for overlap, cue in zip(overlaps, cues, strict=False):
        lines += cue[overlap:] if is_rolling else cue
    return lines


def _count_shared_lines(previous: list[str], cue: list[str]) -> int:
    """Return how many lines at the end of one cue are also the start of the next."""
    counts = range(1, min(len(previous), len(cue)) + 1)
    return max((count for count in counts if previous[-count:] == cue[:count]), default=0)


def _remove_labels(lines: Sequence[str], cue_count: int) -> list[str]:
    """Remove the names of speakers. "Ann: Hello" and "Remember: Smile" look the same.

    A name counts as a label if it recurs, if most cues have one, or if it is written like one. A
    doubtful one gets a line of its own, which the alignment skips unless it was spoken.
    """
    parts = [_split_label(line) for line in lines]
    counts = Counter(label for label, _ in parts if label)
    most_have_labels = counts.total() > max(1, cue_count / 2)
    spoken = []
    for line, (label, rest) in zip(lines, parts, strict=True):
        is_marked = "_" in label or (label.isupper() and not rest.isupper())
        if not label:
            spoken.append(line)
        elif counts[label] > 1 or most_have_labels or is_marked:
            spoken.append(rest)
        else:
            spoken += [line.removesuffix(rest).strip(), rest]
    return [line for line in spoken if line]


def _split_label(line: str) -> tuple[str, str]:
    """Return the name before a line's colon, which is empty if there is none, and the rest."""
    match = _POSSIBLE_LABEL.fullmatch(line)
    if not match:
        return "", line
    label, rest = match.groups()
    is_name = "_" in label or not any(word[0].islower() for word in label.split())
    is_shouted_phrase = line.isupper() and label.count(" ") > 1
    return (label, rest) if is_name and not is_shouted_phrase else ("", line)
