"""The hidden folder in which a book's finished chapters are saved between runs."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from filelock import FileLock, Timeout

from lt_tts.audio.tags import shorten
from lt_tts.audio.writing import write_audio
from lt_tts.errors import UserError
from lt_tts.files import remove_partial_files, write_error, write_text
from lt_tts.files.ownership import Owner, file_digest, read_seal
from lt_tts.inference.subtitles import Span, Timeline

_OWNER = Owner("speak", overwrite=True)
_TAKE_NAME = re.compile(r"[0-9a-f]{32}\.(?:flac|json)")
_BLOCK_SAMPLES = 1 << 16


@dataclass(frozen=True)
class Take:
    """The saved audio of one part.

    Args:
        path: Its FLAC file. With lossless parts, a book is encoded in one piece and has no seams.
        samples: Its length.
        spans: When each of its sentences is spoken.
    """

    path: Path
    samples: int
    spans: list[Span]

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield the audio in short blocks."""
        with self.path.open("rb") as file:
            yield from soundfile.blocks(file, _BLOCK_SAMPLES, dtype="float32")


class TakeFolder:
    """The takes of one output, each named after its part's key, and a record of what was written.

    Args:
        path: The folder, which `open_takes` has locked.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._outputs: dict[str, dict[str, str]] = _read_json(path / "outputs.json")

    def find(self, key: str) -> Take | None:
        """Return the take for `key`, unless it is missing or damaged."""
        audio = self.path / f"{key}.flac"
        timing = _read_json(audio.with_suffix(".json"))
        if not timing or timing.get("digest") != file_digest(audio):
            return None
        return Take(audio, timing["samples"], [Span(*span) for span in timing["spans"]])

    def save(self, key: str, blocks: Iterable[np.ndarray], rate: int, timeline: Timeline) -> Take:
        """Save a take. `timeline` is complete once `blocks` has ended."""
        audio = self.path / f"{key}.flac"
        write_audio(audio, blocks, rate, _OWNER)
        timing = {
            "digest": file_digest(audio),
            "samples": timeline.samples,
            "spans": timeline.spans,
        }
        write_text(audio.with_suffix(".json"), json.dumps(timing))
        return Take(audio, timeline.samples, timeline.spans)

    def keep_only(self, keys: set[str]) -> None:
        """Remove the takes of all other keys."""
        for path in self.path.iterdir():
            if _TAKE_NAME.fullmatch(path.name) and path.stem not in keys:
                path.unlink()

    def is_current(self, output: Path, recipe: str) -> bool:
        """Return whether `output` was written from `recipe`, and has not changed since."""
        record = self._outputs.get(output.name, {})
        return record.get("recipe") == recipe and record["digest"] == file_digest(output)

    def record(self, output: Path, recipe: str, book_title: str) -> None:
        """Note that `output` has just been written from `recipe`."""
        digest = file_digest(output) or ""
        self._outputs[output.name] = {"recipe": recipe, "digest": digest, "book": book_title}
        write_text(self.path / "outputs.json", json.dumps(self._outputs))

    def find_superseded(self, outputs: list[Path], book_title: str) -> list[Path]:
        """Return the unmodified files that this book had before its chapters were renamed."""
        superseded = []
        for path in sorted(set(self.path.parent.iterdir()) - set(outputs)):
            record = self._outputs.get(path.name, {})
            if record.get("book") != book_title or path.suffix != outputs[0].suffix:
                continue
            # On macOS and Windows, a name that differs only in letter case is the same file.
            is_output = any(path.samefile(output) for output in outputs)
            if not is_output and read_seal(path) and record["digest"] == file_digest(path):
                superseded.append(path)
        return superseded


@contextmanager
def open_takes(output: Path, is_folder: bool) -> Iterator[TakeFolder]:
    """Lock and yield the takes of `output`, which are beside a file or inside a folder."""
    if is_folder:
        path = output / ".chapters"
    else:
        path = output.with_name(f".{shorten(output.name, 200)}.chapters")
    lock = FileLock(path / "lock", timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UserError(
            f"Another `lt-tts speak` is writing {output}. Wait for it, or choose another -o."
        ) from None
    except OSError as error:
        raise write_error(path, error) from error
    try:
        remove_partial_files(path)
        yield TakeFolder(path)
    finally:
        lock.release()


def _read_json(path: Path) -> dict[str, Any]:
    """Return a record, or an empty one if it is missing or damaged. The work is then redone."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        return {}
