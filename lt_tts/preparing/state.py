"""The state that `prepare` keeps between commands."""

import csv
import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from lt_tts.artifacts.checkpoint import require_known_version
from lt_tts.errors import UserError
from lt_tts.files import Transaction, write_text
from lt_tts.preparing.lists import ListFile, first_cell
from lt_tts.preparing.speech import Span

FORMAT_VERSION = 1


@dataclass
class WrittenClip:
    """A clip as it was written. A value of None means that it is unknown."""

    span: Span
    row: str | None  # its line in metadata.csv
    sha256: str | None  # of its file
    from_transcript: bool = True  # or else its words are Whisper's


@dataclass
class Recording:
    name: str  # with which the ids of its clips begin
    file: str
    sha256: str | None
    clips: dict[str, WrittenClip] = field(default_factory=dict)  # by id
    left_out: list[str] = field(default_factory=list)  # its lines in left_out.csv


def read_record(path: Path) -> list[Recording]:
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
    record = {"format": FORMAT_VERSION, "recordings": list(map(asdict, recordings))}
    return json.dumps(record, indent=1).encode()


def migrate_record(written: dict[str, Any], metadata: ListFile, spans: ListFile) -> list[Recording]:
    """Build the record of a folder from before there was one.

    Such a folder has a note, `written`, of its clips' ids and the digest of all of metadata.csv.
    """
    is_unedited = (
        not metadata.is_new and short_digest(metadata.path.read_bytes()) in written["lists"]
    )
    rows = {first_cell(line): line for line in metadata.lines} if is_unedited else {}
    clip_ids = set(written["clips"])
    recordings: dict[str, Recording] = {}
    for cells in csv.reader(spans.lines):
        with suppress(ValueError):  # the header, or a line that was edited
            clip_id, file, start, end = (cell.removeprefix("'") for cell in cells[:4])
            clip = WrittenClip((float(start), float(end)), rows.get(clip_id), sha256=None)
            if clip_id in clip_ids:
                name = clip_id.rpartition("-")[0]
                recordings.setdefault(name, Recording(name, file, None)).clips[clip_id] = clip
    return list(recordings.values())


def _parse_recording(entry: dict[str, Any]) -> Recording:
    clips = {
        clip_id: WrittenClip(**(clip | {"span": tuple(clip["span"])}))
        for clip_id, clip in entry["clips"].items()
    }
    return Recording(entry["name"], entry["file"], entry["sha256"], clips, entry["left_out"])


# What `prepare` has found and heard in its recordings, so that no slow step is repeated.


class Notes:
    """A store of JSON values, with one file for each key.

    New notes wait outside the corpus until the command succeeds. A command that fails or is
    interrupted thus leaves the corpus as it was, and still resumes.

    Args:
        folder: Where the corpus keeps its notes.
        pending: Where new notes wait.
    """

    def __init__(self, folder: Path, pending: Path) -> None:
        self._folder, self._pending = folder, pending
        self._unsaved: dict[str, object] = {}

    def recall(self, *key: object) -> Any:
        name = _file_name(key)
        if name in self._unsaved:
            return self._unsaved[name]
        for folder in (self._folder, self._pending):
            with suppress(FileNotFoundError, NotADirectoryError, ValueError):
                value = json.loads((folder / name).read_bytes())
                if folder == self._pending:
                    self._unsaved[name] = value
                return value
        return None

    def remember(self, value: object, *key: object) -> None:
        if self.recall(*key) != value:
            write_text(self._pending / _file_name(key), json.dumps(value))
            self._unsaved[_file_name(key)] = value

    def save(self, transaction: Transaction) -> None:
        """Move the pending notes that this command used into the corpus."""
        for name, value in self._unsaved.items():
            transaction.write(self._folder / name, json.dumps(value).encode())
            transaction.remove(self._pending / name)


def short_digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=12).hexdigest()


def _file_name(key: object) -> str:
    return f"{short_digest(ascii(key).encode())}.json"
