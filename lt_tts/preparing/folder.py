"""The layout of the folder that `prepare` writes, and updating that folder in one transaction."""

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
    Recording,
    ResultCache,
    encode_record,
    migrate_record,
    read_record,
    short_digest,
)

METADATA_FILE = "metadata.csv"
LEFT_OUT_FILE = "left_out.csv"

_SPANS_FILE = "clips.csv"
_AUDIO_FOLDER = "wavs"
_STATE_FOLDER = ".prepare"


class CorpusContents:
    """The lists and the record of a prepared corpus, loaded so that they can be changed.

    Args:
        path: The corpus folder.
        cache: The corpus's result cache, from which a corpus in the older format is migrated.
    """

    def __init__(self, path: Path, cache: ResultCache) -> None:
        self._path = path
        self._record_path = path / _STATE_FOLDER / "record.json"
        self.metadata = ListFile(path / METADATA_FILE)
        self.spans = ListFile(path / _SPANS_FILE, header="id,file,start,end")
        self.left_out = ListFile(path / LEFT_OUT_FILE, header="file,start,end,reason,heard,text")
        self.recordings: list[Recording] = []
        if self._record_path.exists():
            self.recordings = read_record(self._record_path)
        else:
            written = cache.get(("written",))
            if written:
                self.recordings = migrate_record(written, self.metadata, self.spans)
        if self.metadata.is_new:
            self._restore_rows()

    def clip_path(self, clip_id: str) -> Path:
        """Return the path of a clip's audio file."""
        return self._path / _AUDIO_FOLDER / f"{clip_id}.wav"

    def save(self, transaction: Transaction) -> None:
        """Add the changed lists and the record to a transaction."""
        clip_ids = {path.stem for path in (self._path / _AUDIO_FOLDER).glob("*")}
        for recording in self.recordings:
            clip_ids.update(recording.clips)
        self.metadata.require_readable_additions(clip_ids)
        for list_file in (self.metadata, self.spans, self.left_out):
            list_file.save(transaction)
        # The record is written last, so that a kill cannot leave it with rows that the list lacks.
        transaction.write(self._record_path, encode_record(self.recordings))

    def _restore_rows(self) -> None:
        """Rebuild a missing `metadata.csv`, rather than treat all its rows as deleted by hand."""
        for recording in self.recordings:
            recording.clips = {key: clip for key, clip in recording.clips.items() if clip.row}
            for clip_id, clip in sorted(recording.clips.items()):
                if self.clip_path(clip_id).exists():
                    self.metadata.lines.append(str(clip.row))


class CorpusFolder:
    """The output folder of `prepare`.

    Args:
        path: A folder that is new, is empty, or was written by `prepare`.
    """

    def __init__(self, path: Path) -> None:
        is_prepared = (path / _STATE_FOLDER).is_dir()
        if path.is_file() or (not is_prepared and any(path.glob("[!.]*"))):
            raise UserError(f"{path} already holds something else. Give -o a new or empty folder.")
        self.path = path
        name = short_digest(os.fsencode(path.resolve()))
        self._pending_folder = default_cache_folder() / "prepare" / name
        self.cache = ResultCache(path / _STATE_FOLDER, self._pending_folder)
        # Loading the contents now reports a damaged file before the slow steps.
        CorpusContents(path, self.cache)
        for folder in (path, path / _AUDIO_FOLDER, path / _STATE_FOLDER, self._pending_folder):
            remove_partial_files(folder)

    @contextmanager
    def edit(self) -> Iterator[tuple[CorpusContents, Transaction]]:
        """Yield the contents and a transaction, and then save either all the changes or none.

        Another `prepare` of the same folder waits here, so that neither loses the other's rows.
        """
        self._pending_folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._pending_folder / "lock"), Transaction() as transaction:
            contents = CorpusContents(self.path, self.cache)
            # The cache is written first, because its folder marks this as a prepared corpus.
            self.cache.save(transaction)
            yield contents, transaction
            contents.save(transaction)
