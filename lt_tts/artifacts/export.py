"""Read the export format: weights in a safetensors file, and a JSON config that describes them."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.numpy

from lt_tts.artifacts.checkpoint import HEADER, require_known_version
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.artifacts.runtimes import find_runtime
from lt_tts.errors import UserError

FORMAT_VERSION = 1
CONFIG = "config.json"
WEIGHTS = "model.safetensors"
#: The file names that `--onnx` uses. They identify the graphs of an export that does not list any.
GRAPHS = ("model.onnx", "encoder.onnx", "predictor.onnx", "joint.onnx")
#: The value of `library` in every JSON file of an export.
LIBRARY = "lt_tts"


def voice_name(folder: Path) -> str:
    """Return the name of an exported model, which is the name of its folder."""
    return folder.resolve().name


def is_part_of_export(graph: Path) -> bool:
    """Return whether an .onnx file was written by `lt-tts export` into an exported folder."""
    config = read_config(graph.parent)
    if config is None:
        return False
    if graph.name in GRAPHS or graph.name in config.get("graphs", {}):
        return True
    return read_config(graph.parent, f"{graph.name}.json") is not None


def find_export_of(file: Path) -> Path | None:
    """Return the exported folder that lists `file` in one of its subfolders, if there is one."""
    file = file.absolute()
    folder = file.parent.parent
    listed = (read_config(folder) or {}).get("graphs", {})
    return folder if file.relative_to(folder).as_posix() in listed else None


def check_graph_is_current(graph: Path) -> None:
    """Refuse a graph that is older than the folder's weights, which would be used in its place."""
    config = read_config(graph.parent) or {}
    entry = config.get("graphs", {}).get(graph.name)
    if entry and entry["weights"] != config.get("sha256"):
        raise UserError(
            f"{graph} is from an earlier export, and lt_tts reads only the folder's newer weights. "
            f"To use those, give {graph.parent} as the MODEL."
        )


def read_export(folder: Path, name: object) -> ModelFile:
    """Read an export into the structure of a checkpoint, so that callers can accept either.

    Args:
        folder: The exported folder.
        name: What to call it in error messages, such as its Hub id.
    """
    config = read_config(folder)
    if config is None:
        raise UserError(
            f"The {CONFIG} of {name} is damaged, or is not from `lt-tts export`. Convert another "
            "project's vocoder with `lt-tts import` first."
        )
    require_known_version(config["format"], FORMAT_VERSION, name)
    try:
        content = (folder / WEIGHTS).read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read the {WEIGHTS} of {name}: {error.strerror}.") from error
    if hashlib.sha256(content).hexdigest() != config["sha256"]:
        raise UserError(
            f"The {WEIGHTS} of {name} is cut short, changed, or not the one that its {CONFIG} "
            "describes. Copy or export it again; in a git clone, run `git lfs pull`."
        )
    weights: dict[str, Any]
    if find_runtime(ModelInfo.from_header(config)):
        weights = safetensors.numpy.load(content)
    else:
        from safetensors.torch import load

        weights = load(content)
    return ModelFile(folder, {HEADER: config, "state_dict": weights, "global_step": config["step"]})


def read_config(folder: Path, name: str = CONFIG) -> dict[str, Any] | None:
    """Return the content of a JSON file that lt_tts wrote, or None for any other file."""
    try:
        config = json.loads((folder / name).read_bytes())
    except (OSError, ValueError):
        return None
    if isinstance(config, dict) and config.get("library") == LIBRARY:
        return config
    return None
