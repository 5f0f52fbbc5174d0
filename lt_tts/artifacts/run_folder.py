"""The layout of a run folder, and which of its checkpoints a command means."""

import json
import logging
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from lt_tts.artifacts.checkpoint import (
    HEADER,
    Checkpoint,
    DamagedCheckpoint,
    list_checkpoints,
    read_checkpoint,
    require_known_version,
)
from lt_tts.artifacts.info import ModelInfo
from lt_tts.errors import UserError
from lt_tts.files import write_text
from lt_tts.files.ownership import Owner, is_vacant, sealed_by

FORMAT_VERSION = 1

log = logging.getLogger(__name__)


def new_run_id() -> str:
    """A wandb sweep agent chooses its trial's id."""
    from_agent = os.environ.get("WANDB_SWEEP_ID") and os.environ.get("WANDB_RUN_ID")
    return from_agent or secrets.token_hex(6)


@dataclass(frozen=True)
class ModelFile:
    """A checkpoint or an export that has been read."""

    path: Path
    checkpoint: Checkpoint

    @property
    def step(self) -> int:
        return self.checkpoint["global_step"]

    @property
    def header(self) -> dict:
        return self.checkpoint[HEADER]

    @property
    def info(self) -> ModelInfo:
        return ModelInfo.from_header(self.header)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self.set_aside = self.checkpoints / "set-aside"
        self.samples = path / "samples"
        self.config = path / "config.yaml"
        self.log = path / "train.log"
        self.metrics = path / "metrics.csv"
        self.lock = path / ".lock"
        self._record = path / "run.json"

    def foreign_paths(self) -> list[Path]:
        """Return what a run would replace or write into here, if no run has written it."""
        if "id" in self.read_record() or list_checkpoints(self.checkpoints):
            return []
        files = [self._record, self.config, self.metrics, self.log, self.path / "losses.png"]
        folders = [self.checkpoints, self.samples, self.path / "test", self.path / "profile"]
        foreign = [path for path in files if not is_vacant(path)]
        for folder in folders:
            if folder.is_file() or any(path.is_file() for path in folder.rglob("[!.]*")):
                foreign.append(folder)
        return foreign

    def write_config(self, text: str) -> None:
        """Write config.yaml with a seal, by which the next start notices an edit."""
        owner = Owner("train", overwrite=True)  # `lock_run_folder` has checked the earlier file
        with owner.writing(self.config) as file:
            comment = f"# A record of the latest start. Do not edit. {owner.blank_seal}"
            file.write(f"{comment}\n{text}".encode())
        self.update_record(config_is_sealed=True)

    def has_edited_config(self) -> bool:
        is_checkable = self.read_record().get("config_is_sealed") and not is_vacant(self.config)
        return bool(is_checkable) and sealed_by(self.config) is None

    def read_record(self) -> dict:
        """The folder's format version, its dashboard id and, once it has one, its result."""
        if not self._record.is_file():
            return {}
        try:
            record = json.loads(self._record.read_text("utf-8"))
            require_known_version(record["format"], FORMAT_VERSION, self.path)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{self._record} is damaged, or is not from lt_tts. If {self.path} is a run's "
                "folder, delete that file and try again. If not, give another folder."
            ) from error
        return record

    def update_record(self, **entries: object) -> dict:
        record = {"format": FORMAT_VERSION, "id": new_run_id()}
        record |= self.read_record() | entries
        write_text(self._record, json.dumps(record, indent=2) + "\n")
        return record

    def newest(self) -> ModelFile | None:
        """The newest sound checkpoint, or None if the run has saved nothing yet."""
        self.read_record()
        saved = list_checkpoints(self.checkpoints)
        for _, path in reversed(saved):
            try:
                return ModelFile(path, read_checkpoint(path))
            except DamagedCheckpoint as error:
                log.warning("%s Trying the one before it.", error)
        if saved:
            raise UserError(
                f"Every checkpoint in {self.checkpoints} is damaged. Restore one from a backup, "
                "or start a new run with another run_dir."
            )
        return None

    def recommended(self) -> ModelFile:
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
                return ModelFile(self.checkpoints / name, read_checkpoint(self.checkpoints / name))
            except UserError as error:
                log.warning("%s Using the newest checkpoint in place of the best.", error)
        return newest
