"""The checkpoint format: a Lightning checkpoint of plain data, with one additional entry.

torch is imported only to read or write one, because some voices are spoken without it.
"""

import hashlib
import pickle
import re
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lt_tts.errors import UserError
from lt_tts.files import atomic_write, safe_name

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 1
#: The format of a checkpoint that leaves out weights of a pretrained base. Others keep format 1.
FORMAT_WITH_BASES = 2
#: The key of the entry that lt_tts adds to a Lightning checkpoint.
HEADER = "lt_tts"
#: The key within that entry that lists, for each network, the weights that were left out.
BASES = "bases"

Checkpoint = dict[str, Any]

_CHECKPOINT_NAME = re.compile(r"step-(?P<step>\d{8,})(-.+\.\d{4})?\.ckpt")


class DamagedCheckpoint(UserError):
    """The file is truncated or corrupted. An older checkpoint of the run may still be usable."""


def step_name(step: int) -> str:
    """Return the name of a step's files, padded so that the names sort by step."""
    return f"step-{step:08d}"


def checkpoint_name(step: int, metric: str | None = None, score: float | None = None) -> str:
    """Return a checkpoint's file name, which includes the monitored score if there is one."""
    if metric is None or score is None:
        return f"{step_name(step)}.ckpt"
    short_metric = safe_name(metric.rpartition("/")[2])
    return f"{step_name(step)}-{short_metric}-{score:.4f}.ckpt"


def list_checkpoints(folder: Path) -> list[tuple[int, Path]]:
    """Return the step and path of each checkpoint, oldest first. Renamed files are ignored."""
    checkpoints = []
    for path in folder.glob("*.ckpt"):
        match = _CHECKPOINT_NAME.fullmatch(path.name)
        if match:
            checkpoints.append((int(match["step"]), path))
    return sorted(checkpoints, key=lambda entry: (entry[0], len(entry[1].name)))


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Write a checkpoint atomically."""
    import torch

    with atomic_write(path) as file:
        try:
            torch.save(checkpoint, file)
        except RuntimeError as error:
            # torch reports a full disk as a failure to close its archive.
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise


def read_checkpoint(path: Path) -> Checkpoint:
    """Read and verify a checkpoint without running any code from it."""
    import torch

    verify_checksums(path)
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        class_name = refused_class_name(error) or "of an unknown class"
        raise UserError(
            f"{path} holds a Python object ({class_name}), and loading it could run code. lt_tts "
            "opens only checkpoints of tensors and plain data."
        ) from error
    except RuntimeError as error:
        raise UserError(f"{path} is not a PyTorch checkpoint.") from error
    check_format(checkpoint, path)
    return checkpoint


def refused_class_name(error: pickle.UnpicklingError) -> str | None:
    """Return the class that `torch.load(weights_only=True)` refused, if its error names one."""
    match = re.search(r"GLOBAL (\S+)", str(error))
    return match[1] if match else None


def check_format(checkpoint: object, source: object) -> None:
    """Check that `checkpoint`, which was read from `source`, has a format that can be read."""
    if not isinstance(checkpoint, dict) or HEADER not in checkpoint:
        raise UserError(
            f"{source} was not written by lt_tts. Give a run folder, or a .ckpt file from one. "
            "Convert another project's vocoder with `lt-tts import` first."
        )
    require_known_version(checkpoint[HEADER]["format"], FORMAT_WITH_BASES, source)


def require_known_version(version: int, newest_known: int, source: object) -> None:
    """Refuse a file that was written in a newer format than this release knows."""
    if version > newest_known:
        raise UserError(
            f"{source} has format {version}, and this lt_tts reads up to {newest_known}. "
            "Upgrade lt_tts."
        )


def extract_weights(checkpoint: Checkpoint, role: str, prefer_average: bool) -> dict[str, "Tensor"]:
    """Return the state dict of one network, or an empty dict if the checkpoint has none.

    Args:
        checkpoint: The checkpoint.
        role: The network's attribute name in the module, such as `generator`.
        prefer_average: Whether to return the moving average of the weights, if one is stored.
    """
    prefixes = [f"{role}."]
    if prefer_average:
        prefixes.insert(0, f"{role}_average.")
    for prefix in prefixes:
        weights = {
            name.removeprefix(prefix): value
            for name, value in checkpoint["state_dict"].items()
            if name.startswith(prefix)
        }
        if weights:
            return weights
    return {}


def weights_digest(checkpoint: Checkpoint, role: str) -> str:
    """Return a hash of one network's weights, which does not depend on where the file is."""
    hasher = hashlib.blake2b(digest_size=8)
    for name, values in sorted(extract_weights(checkpoint, role, prefer_average=True).items()):
        hasher.update(name.encode() + values.numpy().tobytes())
    return hasher.hexdigest()


def verify_checksums(path: Path) -> None:
    """Compare the checksums in the checkpoint's zip archive, which `torch.load` does not do."""
    try:
        with zipfile.ZipFile(path) as archive:
            is_intact = archive.testzip() is None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except (zipfile.BadZipFile, OSError, EOFError, ValueError, NotImplementedError):
        is_intact = False
    if not is_intact:
        raise DamagedCheckpoint(f"{path} is cut short, damaged, or not a checkpoint.")
