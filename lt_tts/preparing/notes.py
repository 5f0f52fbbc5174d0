"""What `prepare` has found and heard in its recordings, so that no slow step is repeated."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from lt_tts.files import Transaction, write_text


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
