"""The layout of the folder that `prepare` writes, and updating that folder in one transaction."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from lt_tts.audio.files import Sound
from lt_tts.audio.writing import write_wav
from lt_tts.data.cache.audio import default_cache_folder
from lt_tts.errors import UserError
from lt_tts.files import Transaction, remove_partial_files, write_error
from lt_tts.preparing.lists import LeftOutList, ListFile
from lt_tts.preparing.state import (
    Recording,
    ResultCache,
    encode_record,
    migrate_record,
    read_record,
    short_digest,
)
from lt_tts.quality import ACCEPTED_FILE

METADATA_FILE = "metadata.csv"
LEFT_OUT_FILE = "left_out.csv"
AUDIO_FOLDER = "wavs"
LEFT_OUT_FOLDER = "left_out"

_SPANS_FILE = "clips.csv"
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
        self.left_out = LeftOutList(path / LEFT_OUT_FILE)
        self.accepted = ListFile(path / ACCEPTED_FILE)
        self.recordings: list[Recording] = []
        if self._record_path.exists():
            self.recordings = read_record(self._record_path)
        else:
            written = cache.get(("written",))
            if written:
                self.recordings = migrate_record(written, self.metadata, self.spans)
        if self.metadata.is_new:
            self._restore_rows()

    def clip_path(self, clip_id: str, is_left_out: bool = False) -> Path:
        """Return the path of a clip's audio file."""
        return self._path / (LEFT_OUT_FOLDER if is_left_out else AUDIO_FOLDER) / f"{clip_id}.wav"

    def list_ids(self) -> set[str]:
        """Return the id of every audio file, left out or not, and of every clip in the record."""
        clip_ids: set[str] = set()
        for folder in (AUDIO_FOLDER, LEFT_OUT_FOLDER):
            clip_ids.update(path.stem for path in (self._path / folder).glob("*"))
        for recording in self.recordings:
            clip_ids.update(recording.clips)
        return clip_ids

    def save(self, transaction: Transaction) -> None:
        """Add the changed lists and the record to a transaction."""
        self.metadata.require_readable_additions(self.list_ids())
        # A text that moves between lists is added first, so that a kill cannot lose it.
        lists = (self.metadata, self.spans, self.left_out)
        for list_file in sorted(lists, key=lambda list_file: list_file.has_fewer_lines):
            list_file.save(transaction)
        if self.accepted.lines or not self.accepted.is_new:
            self.accepted.save(transaction)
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
    """A corpus that `prepare` and the studio can add to.

    Args:
        path: A folder that is new, is empty, or was written by one of them.
        adopt: Whether to accept any other corpus that has `metadata.csv` and `wavs`.
    """

    def __init__(self, path: Path, adopt: bool = False) -> None:
        has_layout = (path / METADATA_FILE).is_file() and (path / AUDIO_FOLDER).is_dir()
        is_usable = (path / _STATE_FOLDER).is_dir() or (adopt and has_layout)
        if path.is_file() or (not is_usable and any(path.glob("[!.]*"))):
            advice = "Give -o a new or empty folder."
            if adopt:
                advice = f"Give a new folder, or a corpus with {METADATA_FILE} and {AUDIO_FOLDER}/."
            raise UserError(f"{path} already holds something else. {advice}")
        self.path = path
        name = short_digest(os.fsencode(path.resolve()))
        self._pending_folder = default_cache_folder() / "prepare" / name
        self.cache = ResultCache(path / _STATE_FOLDER, self._pending_folder)
        # Loading the contents now reports a damaged file before the slow steps.
        CorpusContents(path, self.cache)
        for subfolder in ("", AUDIO_FOLDER, LEFT_OUT_FOLDER, _STATE_FOLDER):
            remove_partial_files(path / subfolder)
        remove_partial_files(self._pending_folder)

    def mark_as_prepared(self) -> None:
        """Make the folder count as a corpus, even if its first change is interrupted."""
        try:
            (self.path / _STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise write_error(self.path, error) from error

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


def encode_wav(sound: Sound) -> bytes:
    """Return the content of a clip's file."""
    wav = io.BytesIO()
    write_wav(wav, [sound.samples], sound.rate)
    return wav.getvalue()
