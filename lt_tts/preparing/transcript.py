"""A recording's text, from a plain transcript or from subtitles."""

import html
import re
from itertools import groupby
from pathlib import Path

from lt_tts.errors import UserError
from lt_tts.text.lines import read_prose
from lt_tts.text.markdown import is_markdown_name, markdown_paragraphs
from lt_tts.text.prose import plain_paragraphs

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
