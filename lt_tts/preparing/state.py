"""The state that `prepare` keeps in a corpus's `.prepare` folder.

The result cache saves the slow steps from being repeated. The record lists what `prepare` wrote,
so that a later command can recognize the user's edits and preserve them.
"""

import csv
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from lt_tts.artifacts.checkpoint import require_known_version
from lt_tts.errors import UserError
from lt_tts.files import Transaction, write_text
from lt_tts.preparing.lists import ListFile, first_cell
from lt_tts.preparing.speech import Span

FORMAT_VERSION = 1


class ResultCache:
    """A store of JSON values, with one file for each key.

    New results stay outside the corpus until the command succeeds. A command that fails or is
    interrupted therefore leaves the corpus unchanged, and can still be resumed.

    A key is a tuple of plain values. Its `repr` decides the file's name, so changing the form of a
    key makes the results in existing corpora unreachable.

    Args:
        folder: The folder in the corpus that has the saved results.
        pending_folder: The folder in which new results wait.
    """

    def __init__(self, folder: Path, pending_folder: Path) -> None:
        self._folder = folder
        self._pending_folder = pending_folder
        self._unsaved: dict[str, object] = {}

    def get(self, key: tuple) -> Any:
        """Return the value for a key, or None if it is missing or damaged."""
        name = _key_to_file_name(key)
        if name in self._unsaved:
            return self._unsaved[name]
        for folder in (self._folder, self._pending_folder):
            try:
                value = json.loads((folder / name).read_bytes())
            except (FileNotFoundError, NotADirectoryError, ValueError):
                continue
            if folder == self._pending_folder:
                self._unsaved[name] = value
            return value
        return None

    def put(self, key: tuple, value: object) -> None:
        """Write a value to the pending folder, unless it is already stored."""
        if self.get(key) != value:
            name = _key_to_file_name(key)
            write_text(self._pending_folder / name, json.dumps(value))
            self._unsaved[name] = value

    def save(self, transaction: Transaction) -> None:
        """Move the pending results that this command used into the corpus."""
        for name, value in self._unsaved.items():
            transaction.write(self._folder / name, json.dumps(value).encode())
            transaction.remove(self._pending_folder / name)


def short_digest(content: bytes) -> str:
    """Return a hexadecimal digest that is short enough for a file name."""
    return hashlib.blake2b(content, digest_size=12).hexdigest()


def _key_to_file_name(key: tuple) -> str:
    return f"{short_digest(ascii(key).encode())}.json"


@dataclass
class WrittenClip:
    """A clip as `prepare` wrote it. The field names are keys in `record.json`.

    Args:
        span: The clip's position in its recording.
        row: The clip's line in `metadata.csv`, or None if that is unknown.
        sha256: The digest of the clip's file, or None if that is unknown.
        from_transcript: Whether the text came from a transcript, rather than from Whisper.
    """

    span: Span
    row: str | None
    sha256: str | None
    from_transcript: bool = True


@dataclass
class Recording:
    """A recording that was added to the corpus. The field names are keys in `record.json`.

    Args:
        name: The prefix of the ids of its clips.
        file: The path that it had when it was first added.
        sha256: The digest of the recording, or None if that is unknown.
        clips: The clips that were written, by id.
        left_out: Its lines in `left_out.csv`.
        left_out_clips: The clips that were written to the `left_out` folder, by id.
    """

    name: str
    file: str
    sha256: str | None
    clips: dict[str, WrittenClip] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    left_out_clips: dict[str, WrittenClip] = field(default_factory=dict)


def read_record(path: Path) -> list[Recording]:
    """Read the recordings in a `record.json` file."""
    try:
        record = json.loads(path.read_bytes())
        require_known_version(record["format"], FORMAT_VERSION, path)
        return [_parse_recording(entry) for entry in record["recordings"]]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is damaged. Delete it and try again. Every clip and row will be kept, but "
            "those that you deleted may return."
        ) from error


def encode_record(recordings: Sequence[Recording]) -> bytes:
    """Return the content of the `record.json` file for some recordings."""
    record = {"format": FORMAT_VERSION, "recordings": list(map(asdict, recordings))}
    return json.dumps(record, indent=1).encode()


def migrate_record(written: dict[str, Any], metadata: ListFile, spans: ListFile) -> list[Recording]:
    """Build the record of a corpus in the older format, which has no `record.json`.

    Args:
        written: That format's cache entry, with the ids of the clips and digests of `metadata.csv`.
        metadata: The corpus's `metadata.csv`.
        spans: The corpus's `clips.csv`.
    """
    # If the list was edited, it is unknown which of its rows are still the original ones.
    rows = {}
    if not metadata.is_new and short_digest(metadata.path.read_bytes()) in written["lists"]:
        rows = {first_cell(line): line for line in metadata.lines}

    clip_ids = set(written["clips"])
    recordings: dict[str, Recording] = {}
    for cells in csv.reader(spans.lines):
        try:
            # A leading apostrophe keeps spreadsheets from evaluating a cell as a formula.
            clip_id, file, start, end = (cell.removeprefix("'") for cell in cells[:4])
            span = (float(start), float(end))
        except ValueError:
            # This is the header, or a line that the user edited.
            continue
        if clip_id in clip_ids:
            name = clip_id.rpartition("-")[0]
            recording = recordings.setdefault(name, Recording(name, file, sha256=None))
            recording.clips[clip_id] = WrittenClip(span, rows.get(clip_id), sha256=None)
    return list(recordings.values())


def _parse_recording(entry: dict[str, Any]) -> Recording:
    return Recording(
        entry["name"],
        entry["file"],
        entry["sha256"],
        _parse_clips(entry["clips"]),
        entry["left_out"],
        _parse_clips(entry.get("left_out_clips", {})),
    )


def _parse_clips(entries: dict[str, Any]) -> dict[str, WrittenClip]:
    return {
        clip_id: WrittenClip(**(clip | {"span": tuple(clip["span"])}))
        for clip_id, clip in entries.items()
    }
