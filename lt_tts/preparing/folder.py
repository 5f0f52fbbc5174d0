"""The folder that `prepare` writes, and what it keeps there so that it can resume."""

import csv
import hashlib
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lt_tts.errors import UserError
from lt_tts.files import write_text
from lt_tts.tables import as_text_cell

LIST, CLIPS, LEFT_OUT = "metadata.csv", "clips.csv", "left_out.csv"


class CorpusFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.wavs, self.notes = path, path / "wavs", path / ".prepare"
        if path.is_file() or (not self.notes.is_dir() and any(path.glob("[!.]*"))):
            raise UserError(f"{path} already holds something else. Give -o a new or empty folder.")
        self._record = self.recall("written") or {"lists": [], "clips": []}
        if (path / LIST).exists() and _digest((path / LIST).read_bytes()) not in self._record[
            "lists"
        ]:
            raise UserError(
                f"{path / LIST} has been edited, and would be overwritten. Choose another -o, or "
                "move that file away."
            )

    def recall(self, *key: object) -> Any:
        try:
            return json.loads(self._note(key).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def remember(self, value: object, *key: object) -> None:
        write_text(self._note(key), json.dumps(value))

    def finish(self, texts: Mapping[str, str], tables: Mapping[str, Iterable[Sequence]]) -> None:
        """`texts` are by clip id. Clips that an earlier call wrote, and this one did not, go."""
        listing = "".join(f"{name}|{text}\n" for name, text in texts.items())
        lists = [*self._record["lists"][-1:], _digest(listing.encode())]
        self.remember({"lists": lists, "clips": [*self._record["clips"], *texts]}, "written")
        write_text(self.path / LIST, listing)
        for name, rows in tables.items():
            csv.writer(table := io.StringIO()).writerows(map(as_text_cell, row) for row in rows)
            write_text(self.path / name, table.getvalue())
        for name in set(self._record["clips"]) - set(texts):
            (self.wavs / f"{name}.wav").unlink(missing_ok=True)
        self.remember({"lists": lists, "clips": list(texts)}, "written")

    def _note(self, key: object) -> Path:
        return self.notes / f"{_digest(ascii(key).encode())}.json"


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=12).hexdigest()
