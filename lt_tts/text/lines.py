"""A text file's lines, however it was saved."""

import io
import json
import logging
import re
import sys
import unicodedata
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from lt_tts.errors import UserError

LONGEST_LINE, MOST_PROSE_BYTES = 1_000_000, 8_000_000

_CONTAINERS = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b", b"%PDF", b"{\\rtf")
_UNDECODED = re.compile("[\udc80-\udcff]")
_DECODED = re.compile("[^\0-\x7f\udc80-\udcff]")
# Western text has an accent here and there. Cyrillic and East Asian code pages make runs of them.
_NOT_WESTERN = re.compile(rb"[\xc0-\xff]{4}|(?:[\x81-\x9f\xa1-\xff][^ ]){6}")

log = logging.getLogger(__name__)


@dataclass
class TextFile:
    name: str
    lines: list[str] = field(default_factory=list)  # in Unicode NFC, blank ones included
    notes: list[str] = field(default_factory=list)

    def where(self, index: int) -> str:
        return f"{self.name}:{index + 1}"

    def filled(self) -> list[tuple[str, str]]:
        """(where, stripped line) for each line that is not blank."""
        return [
            (self.where(at), line.strip()) for at, line in enumerate(self.lines) if line.strip()
        ]


def read_lines(path: Path) -> TextFile:
    try:
        with path.open("rb") as file:
            return decode_lines(file, path)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def read_prose(path: Path) -> str:
    """A whole text. The path - is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            content = file.read(MOST_PROSE_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MOST_PROSE_BYTES:
        raise UserError(f"{path} is over the limit of {MOST_PROSE_BYTES:,} bytes. Split it.")
    text = decode_lines(io.BufferedReader(io.BytesIO(content)), path)
    for note in text.notes:
        log.warning("%s", note)
    return "\n".join(text.lines)


def decode_lines(file: io.BufferedReader, path: Path) -> TextFile:
    text = TextFile(path.name)
    if file.peek().startswith(_CONTAINERS):
        raise UserError(f"{path} is not plain text. Unpack it, or save it as CSV or text in UTF-8.")
    encoding = json.detect_encoding(file.peek()).removesuffix("-sig")
    errors = "surrogateescape" if encoding == "utf-8" else "strict"
    reader = io.TextIOWrapper(file, encoding, errors)
    try:
        for number, line in enumerate(iter(partial(reader.readline, LONGEST_LINE + 2), ""), 1):
            if len(line := line.removesuffix("\n")) > LONGEST_LINE:
                raise UserError(
                    f"{path}:{number} is over {LONGEST_LINE:,} characters long. Give each "
                    "utterance a line of its own."
                )
            if not line.isascii():
                if _UNDECODED.search(line):
                    line = _as_windows_1252(line, f"{path}:{number}", text.notes)
                # Files that were joined end to end have byte-order marks inside.
                line = unicodedata.normalize("NFC", line.lstrip("\ufeff"))
            text.lines.append(line.replace("\0", "").rstrip("\x1a"))
    except UnicodeError as error:
        raise UserError(f"{path} is damaged {encoding.upper()}. Save it as UTF-8.") from error
    return text


def _as_windows_1252(line: str, where: str, notes: list[str]) -> str:
    """By the line, since lists are often joined from files of both encodings."""
    raw = line.encode(errors="surrogateescape")
    decoded = raw.decode("cp1252", errors="replace")
    if "\ufffd" in decoded or _DECODED.search(line) or _NOT_WESTERN.search(raw):
        raise UserError(f"{where} is neither UTF-8 nor Windows-1252. Save the file as UTF-8.")
    if not notes:
        word = next((word for word in decoded.split() if not word.isascii()), decoded)
        notes.append(
            f"{where} is not UTF-8, and is read as Windows-1252: {word[-40:]!r}. If that is "
            "wrong, save the file as UTF-8."
        )
    return decoded
