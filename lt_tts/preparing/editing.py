"""Changing single clips of a corpus: correcting, accepting and rejecting them, and adding takes.

No function here deletes audio. A rejected clip moves to the `left_out` folder.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lt_tts.audio.files import Sound
from lt_tts.data.readers.finder import file_stem
from lt_tts.errors import UserError
from lt_tts.files import Transaction
from lt_tts.preparing.folder import (
    AUDIO_FOLDER,
    LEFT_OUT_FOLDER,
    CorpusContents,
    CorpusFolder,
    encode_wav,
)
from lt_tts.preparing.inventory import ClipState, CorpusClip
from lt_tts.preparing.lists import LeftOutRow, format_csv_line, format_metadata_line, parse_csv_line

_TAKE_PREFIX = "studio-"
_TAKE_ID = re.compile(rf"{_TAKE_PREFIX}(\d+)")


def is_take(clip_id: str) -> bool:
    """Return whether a clip was added by `Editor.add_take`."""
    return _TAKE_ID.fullmatch(clip_id) is not None


def clean_text(text: str) -> str:
    """Return a text as `metadata.csv` can hold it: on one line, and without its separator."""
    return unicodedata.normalize("NFC", " ".join(text.replace("|", " ").split()))


def require_editable(folder: CorpusFolder) -> None:
    """Raise a `UserError` unless rows can be added to the corpus's `metadata.csv`."""
    contents = CorpusContents(folder.path, folder.cache)
    example_id = f"{_TAKE_PREFIX}0"
    contents.metadata.add(format_metadata_line(example_id, "This is a new row."))
    contents.metadata.require_readable_additions(contents.list_ids() | {example_id})


@contextmanager
def edit_corpus(folder: CorpusFolder) -> Iterator["Editor"]:
    """Yield an editor, and then save either all of its changes or none."""
    folder.mark_as_prepared()
    with folder.edit() as (contents, transaction):
        yield Editor(folder.path, contents, transaction)


class Editor:
    """Stages changes to single clips. Create one with `edit_corpus`.

    Args:
        path: The corpus folder.
        contents: The corpus's lists, which are updated in memory.
        transaction: Receives the changes to the clips' files.
    """

    def __init__(self, path: Path, contents: CorpusContents, transaction: Transaction) -> None:
        self._path = path
        self._contents = contents
        self._transaction = transaction

    def add_take(self, sound: Sound, text: str, reason: str) -> str:
        """Add a reading of `text` as a clip that is left out for `reason`, and return its id."""
        used_ids = self._contents.list_ids() | self._contents.metadata.ids()
        numbers = [int(match[1]) for match in map(_TAKE_ID.fullmatch, used_ids) if match]
        clip_id = f"{_TAKE_PREFIX}{max(numbers, default=0) + 1:04d}"
        path = self._contents.clip_path(clip_id, is_left_out=True)
        self._transaction.write(path, encode_wav(sound))
        self._contents.left_out.add(LeftOutRow(reason=reason, text=text, id=clip_id).format())
        return clip_id

    def update(
        self, clip: CorpusClip, state: ClipState, sound: Sound | None = None
    ) -> tuple[Path, ClipState]:
        """Give a clip a new state and, optionally, new audio. Return its path and stored state."""
        text = clean_text(state.text)
        if state.is_left_out:
            state = replace(state, text=text, is_accepted=False)
            self._list_as_left_out(clip, state)
        else:
            state = ClipState(text, is_accepted=state.is_accepted)
            self._list_as_usable(clip, state)

        self._contents.accepted.remove(clip.id)
        if state.is_accepted:
            self._contents.accepted.add(clip.id)

        folder = LEFT_OUT_FOLDER if state.is_left_out else AUDIO_FOLDER
        has_moved = state.is_left_out != clip.state.is_left_out
        destination = self._path / folder / clip.path.name if has_moved else clip.path
        if destination != clip.path:
            self._move(clip, destination, sound)
        elif sound:
            self._transaction.write(destination, encode_wav(sound))
        return destination, state

    def _list_as_usable(self, clip: CorpusClip, state: ClipState) -> None:
        if not any(map(str.isalnum, state.text)):
            raise UserError(f"{clip.id} needs a text. Type the words that are spoken in it.")
        contents = self._contents
        new_row = format_metadata_line(clip.id, state.text)
        if not clip.state.is_left_out:
            if state.text != clip.state.text:
                contents.metadata.replace(self._find_row(clip), new_row)
            return

        prefix = clip.id.rpartition("-")[0] or clip.id[0]
        contents.metadata.add(new_row, prefix)
        for row in map(LeftOutRow.parse, contents.left_out.find(clip.id)):
            if row.file:
                contents.spans.add(format_csv_line([clip.id, row.file, row.start, row.end]), prefix)
        contents.left_out.remove_id(clip.id)

    def _list_as_left_out(self, clip: CorpusClip, state: ClipState) -> None:
        contents = self._contents
        if not clip.state.is_left_out:
            contents.metadata.remove(self._find_row(clip))

        row = LeftOutRow(id=clip.id)
        for line in contents.left_out.find(clip.id):
            row = LeftOutRow.parse(line)
        for line in contents.spans.find(clip.id):
            row = replace(LeftOutRow(*parse_csv_line(line)[1:4]), id=clip.id)
        contents.spans.remove_id(clip.id)
        contents.left_out.remove_id(clip.id)
        row = replace(row, reason=state.reason, heard=state.heard, text=state.text)
        contents.left_out.add(row.format())

    def _find_row(self, clip: CorpusClip) -> str:
        metadata = self._contents.metadata
        rows = [
            line
            for line in metadata.lines
            if clip.id in line and file_stem(line.partition("|")[0].strip()) == clip.id
        ]
        if len(rows) != 1:
            raise UserError(
                f"{metadata.path} must have exactly one row of the form {clip.id}|text, and has "
                f"{len(rows)}. Correct that file in a text editor."
            )
        return rows[0]

    def _move(self, clip: CorpusClip, destination: Path, sound: Sound | None) -> None:
        try:
            content = clip.path.read_bytes()
        except OSError as error:
            raise UserError(f"Cannot read {clip.path}: {error.strerror}.") from error
        # A move that was interrupted leaves a copy there, which may be replaced.
        if not sound and destination.exists() and destination.read_bytes() != content:
            raise UserError(
                f"{destination} is another recording with the name of {clip.path}. Rename or "
                "remove one of them."
            )
        self._transaction.write(destination, encode_wav(sound) if sound else content)
        self._transaction.remove(clip.path)
