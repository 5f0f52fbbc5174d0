"""The export format: plain weights in safetensors, and a JSON file that says what they are."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn

from lt_tts.artifacts.checkpoint import HEADER, require_known_version
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.errors import UserError
from lt_tts.files import replacing, write_text

FORMAT_VERSION = 1
CONFIG, WEIGHTS = "config.json", "model.safetensors"
GRAPHS = ("model.onnx", "encoder.onnx", "predictor.onnx", "joint.onnx")

_LIBRARY = "lt_tts"


def piper_name(folder: Path) -> str:
    """Piper names a voice after its file, which is named after the folder."""
    return folder.resolve().name


def _piper_files(folder: Path) -> tuple[str, str]:
    return f"{piper_name(folder)}.onnx", f"{piper_name(folder)}.onnx.json"


def holds(graph: Path) -> bool:
    """Whether this .onnx file is part of an exported folder."""
    folder, is_piper = graph.parent, _our_config(graph.parent, f"{graph.name}.json") is not None
    return _our_config(folder) is not None and (graph.name in GRAPHS or is_piper)


def require_free(folder: Path) -> None:
    """An earlier export may be replaced, but nothing else."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Give -o a folder.")
    if (folder / "run.json").exists() or any(folder.glob("step-*.ckpt")):
        raise UserError(f"{folder} is a run's folder. Choose another -o, such as {folder}/export.")
    theirs = [name for name in (CONFIG, WEIGHTS, *GRAPHS) if (folder / name).exists()]
    theirs = theirs if _our_config(folder) is None else []
    graph, config = _piper_files(folder)
    if graph not in GRAPHS and _our_config(folder, config) is None:
        theirs += [name for name in (graph, config) if (folder / name).exists()]
    if theirs:
        raise UserError(
            f"{folder / theirs[0]} is not from lt_tts, and would be overwritten. Choose another -o."
        )


def write_export(
    folder: Path, info: ModelInfo, step: int, network: nn.Module, graphs: Mapping[str, bytes]
) -> None:
    require_free(folder)
    weights = network.state_dict(prefix=f"{info.role}.")
    encoded = safetensors.torch.save({name: w.contiguous().clone() for name, w in weights.items()})
    config = {"library": _LIBRARY, "format": FORMAT_VERSION, "step": step, **info.to_header()}
    config["sha256"] = hashlib.sha256(encoded).hexdigest()
    # Nothing takes its place until the large files are all written.
    with ExitStack() as stack:
        for name, content in {WEIGHTS: encoded, **graphs}.items():
            file = stack.enter_context(replacing(folder / name))
            file.write(content)
            file.flush()
        for name in {*GRAPHS, *_piper_files(folder)} - set(graphs):
            (folder / name).unlink(missing_ok=True)  # it would hold the earlier weights
        write_text(folder / CONFIG, json.dumps(config, indent=2, ensure_ascii=False) + "\n")


def read_export(folder: Path, name: object) -> ModelFile:
    """In the shape of a checkpoint, so that the rest of lt_tts takes either."""
    if (config := _our_config(folder)) is None:
        raise UserError(
            f"The {CONFIG} of {name} is damaged, or is not from `lt-tts export`. Another project's "
            "vocoder goes through `lt-tts import` first."
        )
    require_known_version(config["format"], FORMAT_VERSION, name)
    try:
        encoded = (folder / WEIGHTS).read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read the {WEIGHTS} of {name}: {error.strerror}.") from error
    if hashlib.sha256(encoded).hexdigest() != config["sha256"]:
        raise UserError(
            f"The {WEIGHTS} of {name} is cut short, changed, or not the one that its {CONFIG} "
            "describes. Copy or export it again; in a git clone, run `git lfs pull`."
        )
    weights = safetensors.torch.load(encoded)
    return ModelFile(folder, {HEADER: config, "state_dict": weights, "global_step": config["step"]})


def _our_config(folder: Path, name: str = CONFIG) -> dict[str, Any] | None:
    try:
        config = json.loads((folder / name).read_text("utf-8-sig"))
    except (OSError, ValueError):
        return None
    return config if isinstance(config, dict) and config.get("library") == _LIBRARY else None
