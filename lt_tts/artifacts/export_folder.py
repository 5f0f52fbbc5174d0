"""Writing an export into a folder, and deciding which of the files there it may replace."""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping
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
    piper_name,
    read_config,
)
from lt_tts.artifacts.info import ModelInfo
from lt_tts.errors import UserError, abridged
from lt_tts.files import Transaction, remove_partial_files
from lt_tts.files.ownership import Owner, file_digest, is_vacant, seal, sealed_by

log = logging.getLogger(__name__)


class ExportFolder:
    """The destination of `lt-tts export` or `lt-tts import`.

    An earlier export is the command's own if it has the same weights, or is from the same run.

    Args:
        path: The folder, which need not exist.
        owner: The command that writes.
        inputs: Files that the command reads. Another project's files beside them are never
            replaced, since they belong to the model that is being read.
    """

    def __init__(self, path: Path, owner: Owner, inputs: Iterable[Path] = ()) -> None:
        if path.exists() and not path.is_dir():
            raise UserError(f"{path} is a file. Give -o a folder.")
        if (path / "run.json").exists() or any(path.glob("step-*.ckpt")):
            raise UserError(f"{path} is a run's folder. Choose another -o, such as {path}/export.")
        self._path, self._owner = path, owner
        self._holds_input = any(
            file.is_file() and file.parent.resolve() == path.resolve() for file in inputs
        )
        if read_config(path) is None:
            self._refuse(name for name in (CONFIG, WEIGHTS) if not is_vacant(path / name))

    def require_replaceable(
        self, info: ModelInfo, step: int, network: nn.Module, run: str | None
    ) -> None:
        """Check what can be checked before the graphs, which are slow to make, exist."""
        weights = _encode_weights(network, info)
        self._require_replaceable(_config(info, step, weights), run, {WEIGHTS: weights})

    def write(
        self,
        info: ModelInfo,
        step: int,
        network: nn.Module,
        run: str | None = None,
        graphs: Mapping[str, bytes] | None = None,
    ) -> None:
        """Write the export. `run` identifies the training run, and `graphs` are further files."""
        graphs = graphs or {}
        weights = _encode_weights(network, info)
        config, contents = _config(info, step, weights), {WEIGHTS: weights, **graphs}
        self._require_replaceable(config, run, contents)
        remove_partial_files(self._path)

        earlier = read_config(self._path) or {}
        has_same_weights = earlier.get("sha256") == config["sha256"]
        listed = self._listed_graphs()
        for name, content in graphs.items():
            listed[name] = {"sha256": _digest(content), "weights": config["sha256"]}
        if earlier and not has_same_weights:
            for name in self._unlisted_graphs(listed):  # with no digest, since they are not ours
                listed[name] = {"sha256": "", "weights": earlier.get("sha256", "")}
        if run is None and has_same_weights:
            run = earlier.get("run")
        config = {"seal": self._owner.blank_seal, **config, "run": run, "graphs": listed}

        with Transaction() as transaction:
            for name, content in contents.items():
                transaction.write(self._path / name, content)
            with transaction.open(self._path / CONFIG) as file:
                file.write(f"{json.dumps(config, indent=2, ensure_ascii=False)}\n".encode())
                seal(file)

        stale = [name for name, entry in listed.items() if entry["weights"] != config["sha256"]]
        if stale:
            log.warning(
                "These files in %s were kept, and do not hold the new weights: %s. To renew those "
                "of an earlier export, export again with --onnx or --piper.",
                self._path,
                ", ".join(stale),
            )

    def _require_replaceable(
        self, config: Mapping[str, Any], run: str | None, contents: Mapping[str, bytes]
    ) -> None:
        earlier = read_config(self._path) or {}
        is_same_run = run is not None and earlier.get("run") == run
        is_same_model = is_same_run or earlier.get("sha256") == config["sha256"]
        if earlier and not is_same_model and not self._owner.overwrite:
            other = "a different model" if "run" in earlier else "other weights"
            raise UserError(
                f"{self._path} holds {other}, which would be overwritten. Choose another -o, or "
                "add --overwrite."
            )

        digests = {name: entry["sha256"] for name, entry in self._listed_graphs().items()}
        digests[WEIGHTS] = earlier.get("sha256", "")
        foreign = []
        for name, content in contents.items():
            # A file that already has the new content loses nothing.
            path, allowed = self._path / name, (digests.get(name, ""), _digest(content))
            if not is_vacant(path) and (path.is_symlink() or file_digest(path) not in allowed):
                foreign.append(name)
        if earlier and not sealed_by(self._path / CONFIG) and not _is_contained(earlier, config):
            foreign.append(CONFIG)
        self._refuse(foreign)

    def _refuse(self, names: Iterable[str]) -> None:
        paths = [self._path / name for name in names]
        if paths and self._holds_input and read_config(self._path) is None:
            raise UserError(
                f"{abridged(paths, 3)} would be overwritten, in the folder of the model that is "
                "being read. Choose another -o."
            )
        self._owner.refuse(paths)

    def _listed_graphs(self) -> dict[str, dict[str, str]]:
        """Return the earlier export's graphs, each with its own digest and that of its weights."""
        earlier = read_config(self._path)
        if earlier is None or not sealed_by(self._path / CONFIG):
            return {}
        return {name: e for name, e in earlier["graphs"].items() if (self._path / name).exists()}

    def _unlisted_graphs(self, listed: Mapping[str, Any]) -> list[str]:
        names = {*GRAPHS, f"{piper_name(self._path)}.onnx"} - set(listed)
        return sorted(name for name in names if (self._path / name).exists())


def _encode_weights(network: nn.Module, info: ModelInfo) -> bytes:
    weights = network.state_dict(prefix=f"{info.role}.")
    return safetensors.torch.save({name: w.contiguous().clone() for name, w in weights.items()})


def _config(info: ModelInfo, step: int, weights: bytes) -> dict[str, Any]:
    """Return the entries that describe the model, as they are when read back from JSON."""
    config = {"library": LIBRARY, "format": FORMAT_VERSION, "step": step, **info.to_header()}
    return json.loads(json.dumps(config | {"sha256": _digest(weights)}))


def _is_contained(part: Any, whole: Any) -> bool:
    """Whether every value of `part` is also in `whole`, so that replacing it loses nothing."""
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and _is_contained(part[key], whole[key]) for key in part)
    return bool(part == whole)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
