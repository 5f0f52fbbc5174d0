"""Write an export into a folder, replacing only the files that belong to an earlier export."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn

from lt_tts.artifacts.export import (
    CONFIG,
    FORMAT_VERSION,
    GRAPHS,
    LIBRARY,
    WEIGHTS,
    read_config,
    voice_name,
)
from lt_tts.artifacts.info import ModelInfo
from lt_tts.errors import UserError, format_list
from lt_tts.files import Transaction, remove_partial_files
from lt_tts.files.ownership import Owner, file_digest, is_vacant, read_seal, seal

# For each additional file, by name: its own `sha256`, and that of the `weights` it was made from.
_FileIndex = dict[str, dict[str, str]]

log = logging.getLogger(__name__)


class ExportFolder:
    """The destination of `lt-tts export` or `lt-tts import`.

    An existing export may be replaced if it has the same weights, or is from the same run.

    Args:
        path: The folder, which need not exist.
        owner: The command that writes.
        inputs: Files that the command reads. Another project's files next to them are never
            replaced, because they belong to the model that is being read.
    """

    def __init__(self, path: Path, owner: Owner, inputs: Iterable[Path] = ()) -> None:
        if path.exists() and not path.is_dir():
            raise UserError(f"{path} is a file. Give -o a folder.")
        if (path / "run.json").exists() or any(path.glob("step-*.ckpt")):
            raise UserError(f"{path} is a run's folder. Choose another -o, such as {path}/export.")
        self._path = path
        self._owner = owner
        self._contains_input = any(
            file.is_file() and file.parent.resolve() == path.resolve() for file in inputs
        )
        self._read_existing_export()
        if not self._existing:
            self._refuse_to_replace(
                name for name in (CONFIG, WEIGHTS) if not is_vacant(path / name)
            )

    def write(
        self,
        info: ModelInfo,
        step: int,
        network: nn.Module,
        run: str | None = None,
        build_extra_files: Callable[[], Mapping[str, bytes]] = dict,
    ) -> None:
        """Write the export. Either all of its files are replaced, or none.

        Args:
            info: The description of the model.
            step: The number of steps that it was trained for.
            network: The network whose weights are written.
            run: An identifier of the training run, if it is known.
            build_extra_files: Returns additional files, such as ONNX graphs, by name. It may be
                slow, so it is called only once the weights are known to be writable.
        """
        weights = _serialize_weights(network, info)
        config = _build_config(info, step, weights)
        self._check_replaceable(config, run, {WEIGHTS: weights})
        extra_files = build_extra_files()
        contents = {WEIGHTS: weights, **extra_files}
        if extra_files:
            self._check_replaceable(config, run, contents)
        remove_partial_files(self._path)

        if run is None and self._existing.get("sha256") == config["sha256"]:
            run = self._existing.get("run")
        index = self._build_index(extra_files, config["sha256"])
        config = {"seal": self._owner.blank_seal, **config, "run": run, "graphs": index}
        with Transaction() as transaction:
            for name, content in contents.items():
                transaction.write(self._path / name, content)
            with transaction.open(self._path / CONFIG) as file:
                file.write(f"{json.dumps(config, indent=2, ensure_ascii=False)}\n".encode())
                seal(file)

        stale = [name for name, entry in index.items() if entry["weights"] != config["sha256"]]
        if stale:
            log.warning(
                "These files in %s were kept, and do not hold the new weights: %s. To update those "
                "of an earlier export, export again with the flag that wrote them, such as --onnx.",
                self._path,
                ", ".join(stale),
            )

    def _read_existing_export(self) -> None:
        self._existing = read_config(self._path) or {}
        self._is_unedited = bool(self._existing and read_seal(self._path / CONFIG))
        self._existing_index: _FileIndex = {}
        if self._is_unedited:
            for name, entry in self._existing["graphs"].items():
                if (self._path / name).exists():
                    self._existing_index[name] = entry

    def _build_index(self, extra_files: Mapping[str, bytes], weights_digest: str) -> _FileIndex:
        """List the additional files that the folder will hold, including those that are kept."""
        index = dict(self._existing_index)
        for name, content in extra_files.items():
            index[name] = {"sha256": _digest(content), "weights": weights_digest}
        existing_digest = self._existing.get("sha256", "")
        if self._existing and existing_digest != weights_digest:
            # An unlisted graph is recorded as stale. It gets no digest, so it is never replaced.
            for name in sorted({*GRAPHS, f"{voice_name(self._path)}.onnx"} - set(index)):
                if (self._path / name).exists():
                    index[name] = {"sha256": "", "weights": existing_digest}
        return index

    def _check_replaceable(
        self, config: Mapping[str, Any], run: str | None, contents: Mapping[str, bytes]
    ) -> None:
        """Check that writing `config` and `contents` would lose nothing."""
        self._read_existing_export()  # The folder may have changed during a slow step.
        existing = self._existing
        is_same_run = run is not None and existing.get("run") == run
        is_same_model = is_same_run or existing.get("sha256") == config["sha256"]
        if existing and not is_same_model and not self._owner.overwrite:
            what = "a different model" if "run" in existing else "other weights"
            raise UserError(
                f"{self._path} holds {what}, which would be overwritten. Choose another -o, or "
                "add --overwrite."
            )

        known_digests = {name: entry["sha256"] for name, entry in self._existing_index.items()}
        known_digests[WEIGHTS] = existing.get("sha256", "")
        foreign = []
        for name, content in contents.items():
            path = self._path / name
            if is_vacant(path):
                continue
            # Replacing a file that already has the new content loses nothing.
            replaceable_digests = (known_digests.get(name, ""), _digest(content))
            if path.is_symlink() or file_digest(path) not in replaceable_digests:
                foreign.append(name)
        if existing and not self._is_unedited and not _is_subset(existing, config):
            foreign.append(CONFIG)
        self._refuse_to_replace(foreign)

    def _refuse_to_replace(self, names: Iterable[str]) -> None:
        paths = [self._path / name for name in names]
        if paths and self._contains_input and not self._existing:
            raise UserError(
                f"{format_list(paths, 3)} would be overwritten, in the folder of the model that is "
                "being read. Choose another -o."
            )
        self._owner.check_overwrite(paths)


def _serialize_weights(network: nn.Module, info: ModelInfo) -> bytes:
    # Cloning separates tied weights, which safetensors would refuse.
    state_dict = network.state_dict(prefix=f"{info.role}.")
    weights = {name: value.contiguous().clone() for name, value in state_dict.items()}
    return safetensors.torch.save(weights)


def _build_config(info: ModelInfo, step: int, weights: bytes) -> dict[str, Any]:
    """Return the entries that describe the model, as they will be when read back from JSON."""
    config = {
        "library": LIBRARY,
        "format": FORMAT_VERSION,
        "step": step,
        **info.to_header(),
        "sha256": _digest(weights),
    }
    return json.loads(json.dumps(config))


def _is_subset(part: Any, whole: Any) -> bool:
    """Return whether every value in the nested dict `part` is also in `whole`."""
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and _is_subset(part[key], whole[key]) for key in part)
    return bool(part == whole)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
