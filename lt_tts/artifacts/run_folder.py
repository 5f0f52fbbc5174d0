"""The layout of a run folder, and the choice of a checkpoint from it."""

import json
import logging
import os
import secrets
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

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
from lt_tts.files.ownership import Owner, is_vacant, read_seal

FORMAT_VERSION = 1
#: The values of `swap` in a retraining's record, while it takes the place of its run.
MOVING_OLD_RUN = "moving_old_run"
MOVING_NEW_RUN = "moving_new_run"

log = logging.getLogger(__name__)


def new_run_id() -> str:
    """Return a random run id, or the id that a wandb sweep agent has chosen for this trial."""
    if os.environ.get("WANDB_SWEEP_ID") and os.environ.get("WANDB_RUN_ID"):
        return os.environ["WANDB_RUN_ID"]
    return secrets.token_hex(6)


@dataclass(frozen=True)
class ModelFile:
    """A checkpoint, an export or an imported model that has been read.

    Args:
        path: The file or folder that it was read from.
        checkpoint: Its content, in the structure of a checkpoint. A reader that does not import
            torch gives the weights as NumPy arrays.
        name: What to call the model, if its path does not say, as for a blend of voices.
    """

    path: Path
    checkpoint: Checkpoint
    name: str | None = None

    @property
    def step(self) -> int:
        """The number of steps that the model was trained for."""
        return self.checkpoint["global_step"]

    @property
    def header(self) -> dict:
        """The entry that lt_tts adds to a Lightning checkpoint."""
        return self.checkpoint[HEADER]

    @property
    def info(self) -> ModelInfo:
        """The description of the model."""
        return ModelInfo.from_header(self.header)

    @property
    def has_arrays(self) -> bool:
        """Whether the weights are NumPy arrays instead of tensors."""
        weights = self.checkpoint.get("state_dict", {})
        return any(isinstance(value, np.ndarray) for value in weights.values())

    def with_tensors(self) -> "ModelFile":
        """Return the model with its weights as tensors."""
        if not self.has_arrays:
            return self
        import torch

        arrays = self.checkpoint["state_dict"]
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        return replace(self, checkpoint=self.checkpoint | {"state_dict": tensors})


class RunFolder:
    """The paths in a run folder, and access to its record and its checkpoints.

    Args:
        path: The folder, which need not exist yet.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self.set_aside = self.checkpoints / "set-aside"
        self.samples = path / "samples"
        self.config = path / "config.yaml"
        self.log = path / "train.log"
        self.metrics = path / "metrics.csv"
        self.lock = path / ".lock"
        self.record = path / "run.json"

    @property
    def retraining(self) -> "RunFolder":
        """The hidden folder in which `retrain=true` trains the run that will replace this one."""
        return RunFolder(self.path / ".retraining")

    @property
    def previous(self) -> "RunFolder":
        """The folder of the run that the latest retraining has replaced."""
        return RunFolder(self.path / "previous-run")

    @property
    def is_finished(self) -> bool:
        """Whether the run ended by itself, rather than being stopped. No checkpoint is read."""
        steps = [step for step, _ in list_checkpoints(self.checkpoints)]
        return bool(steps) and self.read_record().get("step") == steps[-1]

    @property
    def has_unfinished_retraining(self) -> bool:
        """Whether a retraining has begun to train, and has not yet replaced this run."""
        return self.retraining.record.is_file()

    def foreign_paths(self) -> list[Path]:
        """Return the existing paths that a run would write to, unless a run created them."""
        if "id" in self.read_record() or list_checkpoints(self.checkpoints):
            return []
        files = [self.record, self.config, self.metrics, self.log, self.path / "losses.png"]
        folders = [self.checkpoints, self.samples, self.path / "test", self.path / "profile"]
        foreign = [path for path in files if not is_vacant(path)]
        for folder in folders:
            if folder.is_file() or any(path.is_file() for path in folder.rglob("[!.]*")):
                foreign.append(folder)
        return foreign

    def write_config(self, text: str) -> None:
        """Write config.yaml with a checksum, so that the next start notices if it was edited."""
        # The previous file has already been checked, when the run folder was locked.
        owner = Owner("train", overwrite=True)
        with owner.writing(self.config) as file:
            comment = f"# A record of the latest start. Do not edit. {owner.blank_seal}"
            file.write(f"{comment}\n{text}".encode())
        self.update_record(config_is_sealed=True)

    def has_edited_config(self) -> bool:
        """Return whether config.yaml has changed since `write_config` wrote it."""
        if not self.read_record().get("config_is_sealed") or is_vacant(self.config):
            return False
        return read_seal(self.config) is None

    def read_record(self) -> dict:
        """Return run.json: the format version, the dashboard id, and a finished run's result."""
        if not self.record.is_file():
            return {}
        try:
            record = json.loads(self.record.read_text("utf-8"))
            require_known_version(record["format"], FORMAT_VERSION, self.path)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{self.record} is damaged, or is not from lt_tts. If {self.path} is a run's "
                "folder, delete that file and try again. If not, give another folder."
            ) from error
        return record

    def update_record(self, **entries: object) -> dict:
        """Set `entries` in run.json, creating the file if necessary, and return the new record."""
        record = {"format": FORMAT_VERSION, "id": new_run_id(), **self.read_record(), **entries}
        self.write_record(record)
        return record

    def write_record(self, record: dict) -> None:
        """Replace run.json with `record`."""
        write_text(self.record, json.dumps({"format": FORMAT_VERSION} | record, indent=2) + "\n")

    def newest(self) -> ModelFile | None:
        """Return the newest intact checkpoint, or None if the run has not saved any."""
        self.read_record()  # This refuses a folder in a newer format.
        # While a retraining takes this run's place, only the run that is not being moved is whole.
        swap = self.retraining.read_record().get("swap")
        if swap:
            return (self.retraining if swap == MOVING_OLD_RUN else self.previous).newest()
        checkpoints = list_checkpoints(self.checkpoints)
        for _, path in reversed(checkpoints):
            try:
                return ModelFile(path, read_checkpoint(path))
            except DamagedCheckpoint as error:
                log.warning("%s Trying the one before it.", error)
        if checkpoints:
            raise UserError(
                f"Every checkpoint in {self.checkpoints} is damaged. Restore one from a backup, "
                "or start a new run with another run_dir."
            )
        return None

    def recommended(self) -> ModelFile:
        """Return the checkpoint to use: the best if the run names one, or else the newest.

        A GAN's run names none, because its validation scores say little about how it sounds.
        """
        newest = self.newest()
        if newest is None:
            raise UserError(
                f"{self.path} holds no checkpoints/step-*.ckpt. Give a run folder that has saved "
                "at least once, or a .ckpt file."
            )
        best_name = newest.header.get("recommended")
        if best_name and best_name != newest.path.name:
            best_path = newest.path.with_name(best_name)
            try:
                return ModelFile(best_path, read_checkpoint(best_path))
            except UserError as error:
                log.warning("%s Using the newest checkpoint in place of the best.", error)
        return newest
