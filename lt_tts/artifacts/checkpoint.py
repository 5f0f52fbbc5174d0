"""The checkpoint format: a Lightning checkpoint with one more entry, all of it plain data."""

import hashlib
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lt_tts.errors import UserError
from lt_tts.files import replacing, safe_name

FORMAT_VERSION = 1
HEADER = "lt_tts"

Checkpoint = dict[str, Any]


class DamagedCheckpoint(UserError):
    """The file is cut short or its bytes have changed; an older checkpoint may serve."""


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


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    with replacing(path) as file:
        try:
            torch.save(checkpoint, file)
        except RuntimeError as error:
            # torch reports a full disk as a failure to close its archive.
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise


def read_checkpoint(path: Path) -> Checkpoint:
    """Read and verify a checkpoint without running any code from it."""
    _verify_bytes(path)
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        raise UserError(
            f"{path} holds a Python object ({named[1] if named else 'of an unknown class'}), and "
            "loading it could run code. lt_tts opens only checkpoints of tensors and plain data."
        ) from error
    except RuntimeError as error:
        raise UserError(f"{path} is not a PyTorch checkpoint.") from error
    check_format(checkpoint, path)
    return checkpoint


def check_format(checkpoint: object, source: object) -> None:
    if not isinstance(checkpoint, dict) or HEADER not in checkpoint:
        raise UserError(
            f"{source} was not written by lt_tts. Give a run folder, or a .ckpt file from one. "
            "Another project's vocoder goes through `lt-tts import` first."
        )
    require_known_version(checkpoint[HEADER]["format"], FORMAT_VERSION, source)


def require_known_version(found: int, known: int, source: object) -> None:
    if found > known:
        raise UserError(
            f"{source} has format {found}, and this lt_tts reads up to {known}. Upgrade lt_tts."
        )


def weights_of(checkpoint: Checkpoint, role: str, prefer_average: bool) -> dict[str, Tensor]:
    """The state dict of the network stored as `role`; empty if there is none."""
    for prefix in [f"{role}_average.", f"{role}."] if prefer_average else [f"{role}."]:
        weights = {
            name.removeprefix(prefix): value
            for name, value in checkpoint["state_dict"].items()
            if name.startswith(prefix)
        }
        if weights:
            return weights
    return {}


def weights_digest(checkpoint: Checkpoint, role: str) -> str:
    """The same for a checkpoint's network, wherever the file is."""
    state = hashlib.blake2b(digest_size=8)
    for name, values in sorted(weights_of(checkpoint, role, prefer_average=True).items()):
        state.update(name.encode() + values.numpy().tobytes())
    return state.hexdigest()


def _verify_bytes(path: Path) -> None:
    # torch.load does not compare the archive's checksums.
    try:
        with zipfile.ZipFile(path) as archive:
            sound = archive.testzip() is None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except (zipfile.BadZipFile, OSError, EOFError, ValueError, NotImplementedError):
        sound = False
    if not sound:
        raise DamagedCheckpoint(f"{path} is cut short, damaged, or not a checkpoint.")
