"""Reading text files: UTF-8, or UTF-16 that starts with a byte-order mark."""

import io
import sys
import unicodedata
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import webencodings

from lt_tts.errors import UserError

MAX_LINE_LENGTH = 1_000_000
MAX_PROSE_BYTES = 8_000_000

# The first bytes of ZIP (.xlsx, .docx), older Office files, Parquet, gzip, PDF and RTF.
_DOCUMENT_SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b", b"%PDF", b"{\\rtf")
_CHUNK_BYTES = 1 << 16
_HOW_TO_SAVE = (
    'Save the file as UTF-8: in Excel, choose the file type "CSV UTF-8"; in Notepad, choose the '
    'encoding "UTF-8".'
)


@dataclass
class TextFile:
    """The lines of a text file.

    Args:
        name: The file's name, for use in messages.
        lines: Every line in Unicode NFC, without its line end. Blank lines are included.
    """

    name: str
    lines: list[str] = field(default_factory=list)

    def where(self, index: int) -> str:
        """Return the location of `lines[index]` as `name:line number`."""
        return f"{self.name}:{index + 1}"

    def nonblank_lines(self) -> list[tuple[str, str]]:
        """Return the location and the stripped text of each line that is not blank."""
        return [
            (self.where(index), line.strip())
            for index, line in enumerate(self.lines)
            if line.strip()
        ]


def read_lines(path: Path) -> TextFile:
    """Read a text file as lines, or raise a `UserError` that says why it cannot be read."""
    try:
        with path.open("rb") as file:
            text = _decode(file, path)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    return TextFile(path.name, _split_lines(text, path))


def read_prose(path: Path) -> str:
    """Read a text file as one string with Unix line ends. The path `-` is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            content = file.read(MAX_PROSE_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_PROSE_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_PROSE_BYTES:,} bytes. Split it.")
    text = _decode(io.BufferedReader(io.BytesIO(content)), path)
    return "\n".join(_split_lines(text, path))


def _decode(file: io.BufferedReader, path: Path) -> str:
    """Decode a file in chunks, so that a large file that is not text fails at its start."""
    if file.peek().startswith(_DOCUMENT_SIGNATURES):
        raise UserError(f"{path} is not plain text. Unpack it, or save it as CSV or text in UTF-8.")
    chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
    pieces: list[str] = []
    try:
        decoded, _ = webencodings.iter_decode(chunks, "utf-8", errors="strict")
        for piece in decoded:
            # Text has no NUL characters, but UTF-16 that was read as UTF-8 is full of them.
            if "\0" in piece:
                line = _count_lines("".join(pieces) + piece[: piece.index("\0")])
                raise UserError(
                    f"{path}:{line} contains a NUL character, so the file is damaged, or is UTF-32 "
                    f"or UTF-16 without a byte-order mark. {_HOW_TO_SAVE}"
                )
            pieces.append(piece)
    except UnicodeDecodeError as error:
        line = _count_lines("".join(pieces) + error.object[: error.start].decode(error.encoding))
        raise UserError(
            f"{path}:{line} is not valid {error.encoding.upper()}, so the file is damaged or in "
            f"another encoding, such as Windows-1252. {_HOW_TO_SAVE}"
        ) from error
    return "".join(pieces)


def _count_lines(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n") + 1


def _split_lines(text: str, path: Path) -> list[str]:
    """Split text at Unix, Windows and classic Mac line ends, and normalize each line."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if not lines[-1]:
        lines.pop()
    for index, line in enumerate(lines):
        if len(line) > MAX_LINE_LENGTH:
            raise UserError(
                f"{path}:{index + 1} is over {MAX_LINE_LENGTH:,} characters long. Give each "
                "utterance a line of its own."
            )
        # Joining files leaves byte-order marks inside, and `copy` on Windows appends Ctrl-Z.
        lines[index] = unicodedata.normalize("NFC", line.lstrip("\ufeff").rstrip("\x1a"))
    return lines
