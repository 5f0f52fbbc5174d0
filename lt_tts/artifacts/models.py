"""Resolve a MODEL argument: a path, a Hugging Face Hub id, or another project's model."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lt_tts.artifacts import export
from lt_tts.artifacts.checkpoint import read_checkpoint
from lt_tts.artifacts.hub import download_file
from lt_tts.artifacts.registry import import_model_families
from lt_tts.artifacts.run_folder import ModelFile, RunFolder
from lt_tts.artifacts.runtimes import import_runtime_families
from lt_tts.errors import UserError, first_sentence, require_path, suggest_path

_HUB_ID = re.compile(
    r"(?P<scheme>hf://)?(?P<id>(?P<owner>\w[\w.-]*)/[\w.-]+)(@(?P<revision>.+))?", re.ASCII
)


@dataclass(frozen=True, kw_only=True)
class ModelFormat:
    """Another project's model format, which is accepted wherever a MODEL is.

    Args:
        description: What such a model is and how it is named, for help texts and messages.
        scheme: The prefix of a published model's name, such as `piper:`.
        download: Takes a name that starts with `scheme`, and returns the model.
        matches: Returns whether a local file is in this format.
        read: Takes a path that `matches`, and returns the model.
        fine_tuning_recipe: The override of `lt-tts train` that fine-tunes such a model.
        is_fallback: Whether `matches` accepts files by their suffix alone, so that the other
            formats are tried first.
        is_unmistakable: Returns whether a file that `matches` cannot be in any other format, so
            that the other families need not be imported to ask them.
    """

    description: str
    scheme: str
    download: Callable[[str], ModelFile]
    matches: Callable[[Path], bool]
    read: Callable[[Path], ModelFile]
    fine_tuning_recipe: str
    is_fallback: bool = False
    is_unmistakable: Callable[[Path], bool] = lambda _: False


_FORMATS: list[ModelFormat] = []


def register_model_format(model_format: ModelFormat) -> None:
    """Make `find_model` accept a format. A model family calls this when it is imported."""
    _FORMATS.append(model_format)


def model_formats() -> list[ModelFormat]:
    """Return the formats that the model families have registered."""
    import_model_families()
    return sorted(_FORMATS, key=lambda model_format: model_format.is_fallback)


def find_model(model: str | Path) -> ModelFile:
    """Read the model that a MODEL argument refers to, downloading it if necessary.

    Args:
        model: A checkpoint, a run folder, an exported folder or a file in a registered format. A
            string may also be a Hub id, or the name of a published model in a registered format.
    """
    return read_model(model).with_tensors()


def read_model(model: str | Path) -> ModelFile:
    """Like `find_model`, but leave weights that were read without torch as NumPy arrays."""
    if isinstance(model, str):
        published_format = _format_by_scheme(model)
        if published_format:
            return published_format.download(model)
        if _is_hub_id(model):
            return _download_export(model)

    path = Path(model).expanduser()
    require_path("model", path)
    local_format = _format_by_content(path)
    if local_format:
        return local_format.read(path)
    if path.name in (export.CONFIG, export.WEIGHTS) or path.suffix == ".onnx":
        export.check_graph_is_current(path)
        path = path.parent
    if not path.is_dir():
        return ModelFile(path, read_checkpoint(path))
    if is_export(path):
        return export.read_export(path, path)
    if path.name == "checkpoints":
        path = path.parent
    return RunFolder(path).recommended()


def find_model_format(model: str) -> ModelFormat | None:
    """Return the registered format of a name or a path, or None if it has none."""
    return _format_by_scheme(model) or _format_by_content(Path(model).expanduser())


def is_export(folder: Path) -> bool:
    """Return whether `folder` looks like an export rather than a run folder."""
    has_export_files = (folder / export.CONFIG).exists() or (folder / export.WEIGHTS).exists()
    return has_export_files and not (folder / "run.json").exists()


def is_remote(model: str) -> bool:
    """Return whether `model` names something to download rather than a local path."""
    return _format_by_scheme(model) is not None or _is_hub_id(model)


def _format_by_scheme(model: str) -> ModelFormat | None:
    if ":" not in model or model.startswith("hf://"):
        return None
    for list_formats in (_list_formats_without_torch, model_formats):
        for model_format in list_formats():
            if model.startswith(model_format.scheme):
                return model_format
    return None


def _format_by_content(path: Path) -> ModelFormat | None:
    if path.is_dir():
        return None
    for model_format in _list_formats_without_torch():
        if model_format.is_unmistakable(path) and model_format.matches(path):
            return model_format
    for model_format in model_formats():
        if model_format.matches(path):
            return model_format
    return None


def _list_formats_without_torch() -> list[ModelFormat]:
    import_runtime_families()
    return _FORMATS


def _is_hub_id(model: str) -> bool:
    """A name that could be a mistyped path is not sent to a server, unless it starts with hf://."""
    match = _HUB_ID.fullmatch(model)
    if not match:
        return False
    if match["scheme"]:
        return True
    starts_with_folder = match["owner"] == "runs" or os.path.lexists(match["owner"])
    return not starts_with_folder and not model.endswith((".ckpt", ".onnx"))


def _download_export(model: str) -> ModelFile:
    """Download an export into the Hub's cache, which is also used when there is no network."""
    match = _HUB_ID.fullmatch(model)
    assert match

    def download(file_name: str, revision: str | None) -> Path:
        try:
            return download_file(match["id"], file_name, revision)
        except Exception as error:  # The error classes differ between releases of the client.
            advice = "" if match["scheme"] else suggest_path(Path(model))
            raise UserError(
                f"{model} is not a file or folder here, and its {file_name} did not come from the "
                f"Hugging Face Hub ({first_sentence(error)}). A private model needs HF_TOKEN. "
                f"{advice}"
            ) from error

    folder = download(export.CONFIG, match["revision"]).parent
    # Another project's weights may be gigabytes, so they are not downloaded only to be refused.
    if export.read_config(folder) is not None:
        commit = folder.name
        download(export.WEIGHTS, commit)
    return export.read_export(folder, model)
