"""What a MODEL argument means."""

from pathlib import Path

from lt_tts.artifacts import export
from lt_tts.artifacts.checkpoint import read_checkpoint
from lt_tts.artifacts.hub import download_export, is_hub_id
from lt_tts.artifacts.run_folder import ModelFile, RunFolder
from lt_tts.errors import require_path
from lt_tts.models.vits.piper import importer as piper


def find_model(model: str | Path) -> ModelFile:
    """A checkpoint, a run folder, an exported folder, a Piper voice or, as a string, a Hub id."""
    if isinstance(model, str) and model.startswith(piper.hub.SCHEME):
        return piper.download_voice(model)
    if isinstance(model, str) and is_hub_id(model):
        return download_export(model)
    path = Path(model).expanduser()
    require_path("model", path)
    if piper.is_voice(path):
        return piper.read_voice(path)
    if path.name in (export.CONFIG, export.WEIGHTS) or path.suffix == ".onnx":
        export.require_current(path)
        path = path.parent
    if not path.is_dir():
        return ModelFile(path, read_checkpoint(path))
    if is_export(path):
        return export.read_export(path, path)
    return RunFolder(path.parent if path.name == "checkpoints" else path).recommended()


def is_export(folder: Path) -> bool:
    has_files = any((folder / name).exists() for name in (export.CONFIG, export.WEIGHTS))
    return has_files and not (folder / "run.json").exists()


def is_remote(model: str) -> bool:
    return model.startswith(piper.hub.SCHEME) or is_hub_id(model)
