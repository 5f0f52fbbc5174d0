"""The layout of a run folder, and which of its checkpoints a command means."""

import json
import logging
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from lt_tts.artifacts.checkpoint import (
    HEADER,
    Checkpoint,
    DamagedCheckpoint,
    read_checkpoint,
    require_known_version,
)
from lt_tts.errors import UserError
from lt_tts.files import safe_name, write_text

FORMAT_VERSION = 1

log = logging.getLogger(__name__)


def new_run_id() -> str:
    return secrets.token_hex(6)


def step_name(step: int) -> str:
    return f"step-{step:08d}"


def checkpoint_name(step: int, metric: str | None = None, score: float | None = None) -> str:
    if metric is None or score is None:
        return f"{step_name(step)}.ckpt"
    return f"{step_name(step)}-{safe_name(metric.rpartition('/')[2])}-{score:.4f}.ckpt"


def list_checkpoints(folder: Path) -> list[tuple[int, Path]]:
    """(step, path), oldest first. Files that a user has renamed are not ours to list."""
    matches = (
        (re.fullmatch(r"step-(\d{8,})(-.+\.\d{4})?\.ckpt", path.name), path)
        for path in folder.glob("*.ckpt")
    )
    found = [(int(match[1]), path) for match, path in matches if match]
    return sorted(found, key=lambda entry: (entry[0], len(entry[1].name)))


@dataclass(frozen=True)
class Found:
    path: Path
    checkpoint: Checkpoint

    @property
    def step(self) -> int:
        return self.checkpoint["global_step"]

    @property
    def header(self) -> dict:
        return self.checkpoint[HEADER]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self.set_aside = self.checkpoints / "set-aside"
        self.samples = path / "samples"
        self.config = path / "config.yaml"
        self.log = path / "train.log"
        self.metrics = path / "metrics.csv"
        self._record = path / "run.json"

    def read_record(self) -> dict:
        """The folder's format version, its dashboard id and, once it has one, its result."""
        if not self._record.is_file():
            return {}
        try:
            record = json.loads(self._record.read_text("utf-8"))
            require_known_version(record["format"], FORMAT_VERSION, self.path)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self._record} is damaged. Delete it and try again.") from error
        return record

    def update_record(self, **entries: object) -> dict:
        record = {"format": FORMAT_VERSION, "id": new_run_id()}
        record |= self.read_record() | entries
        write_text(self._record, json.dumps(record, indent=2) + "\n")
        return record

    def newest(self) -> Found | None:
        """The newest sound checkpoint, or None if the run has saved nothing yet."""
        self.read_record()
        saved = list_checkpoints(self.checkpoints)
        for _, path in reversed(saved):
            try:
                return Found(path, read_checkpoint(path))
            except DamagedCheckpoint as error:
                log.warning("%s Trying the one before it.", error)
        if saved:
            raise UserError(
                f"Every checkpoint in {self.checkpoints} is damaged. Restore one from a backup, "
                "or start a new run with another run_dir."
            )
        return None

    def recommended(self) -> Found:
        """The best checkpoint, but for a GAN the newest."""
        newest = self.newest()
        if newest is None:
            raise UserError(
                f"{self.path} holds no checkpoints/step-*.ckpt. Give a run folder that has saved "
                "at least once, or a .ckpt file."
            )
        name = newest.header.get("recommended")
        if name and name != newest.path.name:
            try:
                return Found(self.checkpoints / name, read_checkpoint(self.checkpoints / name))
            except UserError as error:
                log.warning("%s Using the newest checkpoint in place of the best.", error)
        return newest
