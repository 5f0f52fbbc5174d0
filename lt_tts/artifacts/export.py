"""The export format: plain weights in safetensors, and a JSON file that says what they are."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.torch

from lt_tts.artifacts.checkpoint import HEADER, require_known_version
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.errors import UserError

FORMAT_VERSION = 1
CONFIG, WEIGHTS = "config.json", "model.safetensors"
GRAPHS = ("model.onnx", "encoder.onnx", "predictor.onnx", "joint.onnx")
LIBRARY = "lt_tts"


def piper_name(folder: Path) -> str:
    """Piper names a voice after its file, which is named after the folder."""
    return folder.resolve().name


def holds(graph: Path) -> bool:
    """Whether this .onnx file is part of an exported folder."""
    folder, is_piper = graph.parent, read_config(graph.parent, f"{graph.name}.json") is not None
    return read_config(folder) is not None and (graph.name in GRAPHS or is_piper)


def require_current(graph: Path) -> None:
    """Refuse a graph that is older than the folder's weights, which would be used in its place."""
    config = read_config(graph.parent) or {}
    entry = config.get("graphs", {}).get(graph.name)
    if entry and entry["weights"] != config.get("sha256"):
        raise UserError(
            f"{graph} is from an earlier export, and lt_tts reads only the folder's newer weights. "
            f"To use those, give {graph.parent} as the MODEL."
        )


def read_export(folder: Path, name: object) -> ModelFile:
    """In the shape of a checkpoint, so that the rest of lt_tts takes either."""
    if (config := read_config(folder)) is None:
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


def read_config(folder: Path, name: str = CONFIG) -> dict[str, Any] | None:
    """Return the content of a JSON file that lt_tts wrote, or None for any other file."""
    try:
        config = json.loads((folder / name).read_text("utf-8-sig"))
    except (OSError, ValueError):
        return None
    return config if isinstance(config, dict) and config.get("library") == LIBRARY else None
