"""Finding and reading a recording's transcript or subtitles."""

from pathlib import Path

from lt_tts.errors import UserError
from lt_tts.preparing.subtitles import CUE_TIMES, extract_spoken_lines
from lt_tts.text.lines import read_prose
from lt_tts.text.markdown import is_markdown_name, markdown_paragraphs
from lt_tts.text.prose import plain_paragraphs

_TRANSCRIPT_SUFFIXES = (".txt", ".srt", ".vtt", ".md")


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
    if CUE_TIMES.search(text):
        lines = extract_spoken_lines(text)
    elif path.suffix.lower() in (".srt", ".vtt"):
        raise UserError(f"{path} has no subtitles with times. If it is plain text, name it .txt.")
    else:
        split_paragraphs = markdown_paragraphs if is_markdown_name(path) else plain_paragraphs
        # Line breaks are kept, because one may be the end of a heading.
        lines = [paragraph.text for paragraph in split_paragraphs(text, keep_lines=True)]
    transcript = "\n".join(lines)
    if not any(map(str.isalnum, transcript)):
        raise UserError(f"{path} holds no words. Give the text that is read, or none at all.")
    return transcript
