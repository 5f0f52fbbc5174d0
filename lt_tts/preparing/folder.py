"""The folder that `prepare` writes: its layout, and changing it in one step."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from lt_tts.data.cache.audio import default_cache_folder
from lt_tts.errors import UserError
from lt_tts.files import Transaction, remove_partial_files
from lt_tts.preparing.lists import ListFile
from lt_tts.preparing.state import (
    Notes,
    Recording,
    encode_record,
    migrate_record,
    read_record,
    short_digest,
)

LIST, CLIPS, LEFT_OUT = "metadata.csv", "clips.csv", "left_out.csv"
_WAVS, _STATE = "wavs", ".prepare"


class CorpusContents:
    """A corpus's lists and its record, as they are now."""

    def __init__(self, path: Path, notes: Notes) -> None:
        self._path, self._record = path, path / _STATE / "record.json"
        self.metadata = ListFile(path / LIST)
        self.spans = ListFile(path / CLIPS, header="id,file,start,end")
        self.left_out = ListFile(path / LEFT_OUT, header="file,start,end,reason,heard,text")
        self.recordings: list[Recording] = []
        if self._record.exists():
            self.recordings = read_record(self._record)
        elif written := notes.recall("written"):
            self.recordings = migrate_record(written, self.metadata, self.spans)
        if self.metadata.is_new:
            self._restore_rows()

    def clip_path(self, clip_id: str) -> Path:
        return self._path / _WAVS / f"{clip_id}.wav"

    def save(self, transaction: Transaction) -> None:
        clip_ids = {clip_id for recording in self.recordings for clip_id in recording.clips}
        clip_ids |= {path.stem for path in (self._path / _WAVS).glob("*")}
        self.metadata.require_readable_additions(clip_ids)
        for listing in (self.metadata, self.spans, self.left_out):
            listing.save(transaction)
        # Last, so that a kill cannot leave a record of rows that are missing from the list.
        transaction.write(self._record, encode_record(self.recordings))

    def _restore_rows(self) -> None:
        """A missing metadata.csv does not mean that each of its rows was deleted by hand."""
        for recording in self.recordings:
            recording.clips = {key: clip for key, clip in recording.clips.items() if clip.row}
            for clip_id, clip in sorted(recording.clips.items()):
                if self.clip_path(clip_id).exists():
                    self.metadata.lines.append(str(clip.row))


class CorpusFolder:
    """A folder that is new, empty, or was written by `prepare`."""

    def __init__(self, path: Path) -> None:
        if path.is_file() or (not (path / _STATE).is_dir() and any(path.glob("[!.]*"))):
            raise UserError(f"{path} already holds something else. Give -o a new or empty folder.")
        self.path = path
        name = short_digest(os.fsencode(path.resolve()))
        self._pending = default_cache_folder() / "prepare" / name
        self.notes = Notes(path / _STATE, self._pending)
        CorpusContents(path, self.notes)  # so that a damaged file is reported before the slow part
        for folder in (path, path / _WAVS, path / _STATE, self._pending):
            remove_partial_files(folder)

    @contextmanager
    def changing(self) -> Iterator[tuple[CorpusContents, Transaction]]:
        """Give the contents to change. They are saved together with the transaction, or not at all.

        Another `prepare` of the same folder waits here, so that neither loses the other's rows.
        """
        self._pending.mkdir(parents=True, exist_ok=True)
        with FileLock(self._pending / "lock"), Transaction() as transaction:
            contents = CorpusContents(self.path, self.notes)
            self.notes.save(transaction)  # first, since their folder marks the corpus as ours
            yield contents, transaction
            contents.save(transaction)
