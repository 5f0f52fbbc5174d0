"""Exporting a fine-tuned Whisper for plain transformers, and its adapters for plain peft."""

import copy
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from lt_tts.artifacts.info import ModelInfo
from lt_tts.errors import UserError
from lt_tts.metrics.pretrained import quiet_transformers
from lt_tts.networks import Exporter

if TYPE_CHECKING:
    from lt_tts.models.whisper.network import WhisperNetwork


def _build_transformers_files(
    network: "WhisperNetwork", info: ModelInfo, _name: str
) -> dict[str, bytes]:
    # Merging changes a network, and other exporters may follow.
    model, processor = copy.deepcopy(network).to_transformers()
    if info.text.get("language") and network.vocabulary.language_tokens:
        model.generation_config.language = info.text["language"]
        model.generation_config.task = "transcribe"

    def save(folder: Path) -> None:
        network.vocabulary.write_files(folder)
        processor.feature_extractor.save_pretrained(folder)
        model.save_pretrained(folder)

    return _collect_files("transformers", save)


def _build_peft_files(network: "WhisperNetwork", _info: ModelInfo, _name: str) -> dict[str, bytes]:
    peft_model = network.peft_model
    if peft_model is None:
        raise UserError("This Whisper was trained without LoRA. Use --transformers, not --peft.")
    if not network.name_or_path:
        raise UserError("An export does not record its base. Use --peft on the run folder.")
    _require_unchanged_base(network)

    config = peft_model.peft_config["default"]
    # An export has no paths, so a local base is given only by the name of its folder.
    name = network.name_or_path
    config.base_model_name_or_path = name if network.revision else Path(name).name
    config.revision = network.revision
    # peft would save a set, in an order that changes with each process.
    if isinstance(config.target_modules, set):
        config.target_modules = sorted(config.target_modules)

    def save(folder: Path) -> None:
        peft_model.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # This is an empty model card.

    return _collect_files("peft", save)


def _require_unchanged_base(network: "WhisperNetwork") -> None:
    weights = network.whisper.state_dict()
    weights = {name.replace(".base_layer", ""): value for name, value in weights.items()}
    base = type(network)(network.name_or_path, network.revision)
    for name, value in base.whisper.state_dict().items():
        if not torch.equal(value, weights[name]):
            raise UserError(
                f"{name} differs from the base's, so the adapters alone would not give this "
                "model. Use --transformers, not --peft."
            )


def _collect_files(subfolder: str, save: Callable[[Path], None]) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder, quiet_transformers("Whisper"):
        save(Path(folder))
        paths = sorted(Path(folder).iterdir())
        return {f"{subfolder}/{path.name}": path.read_bytes() for path in paths}


EXPORTERS = {
    "transformers": Exporter(
        "also write transformers/, with any adapters merged", _build_transformers_files
    ),
    "peft": Exporter("also write peft/, which holds only the adapters", _build_peft_files),
}
