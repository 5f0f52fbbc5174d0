"""A Piper voice, as an .onnx or a .ckpt beside its JSON config, read as one of our own models."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from lt_tts.artifacts import export
from lt_tts.artifacts.checkpoint import FORMAT_VERSION, HEADER
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.locale import with_locale
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio.mel_config import MelConfig
from lt_tts.errors import UserError, abridged
from lt_tts.models.vits.piper import files, hub, names
from lt_tts.models.vits.tokenizer import PiperTable

_LONGEST_SENTENCE = 300
_LATIN_LANGUAGES = (
    "ca cs cy da de en es et eu fi fr hu id is it lb lt lv nb nl no pl pt ro sk sl sq sv sw tr vi"
)


def download_voice(model: str) -> ModelFile:
    """`model` is piper:NAME."""
    path, card = hub.download(model.removeprefix(hub.SCHEME))
    return read_voice(path, model, card)


def is_voice(path: Path) -> bool:
    """Our own exports hold .onnx files too, and our checkpoints have the same suffix."""
    if path.suffix.lower() == ".onnx":
        return not export.holds(path)
    return path.suffix == ".ckpt" and files.is_training_checkpoint(path)


def read_voice(path: Path, source: str | None = None, card: str | None = None) -> ModelFile:
    config_path = _config_beside(path)
    try:
        config = json.loads(config_path.read_bytes())
        if config.get("library") == "lt_tts":
            raise UserError("it is from `lt-tts export`, whose whole folder is the MODEL")
        text, speakers = _text(config), _speakers(config)
        locale = (config.get("language") or {}).get("code")
        source = with_locale(source or f"Piper's {path.name}", locale)
        rate, scales = config["audio"]["sample_rate"], config.get("inference") or {}
        mel, slowness = MelConfig().at_rate(rate), math.log(scales.get("length_scale", 1))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, UserError) as error:
        fault = f"has no {error}" if isinstance(error, KeyError) else f"cannot be used ({error})"
        raise UserError(f"{config_path} {fault}. Give the one that came with the voice.") from error
    read = files.read_onnx if path.suffix.lower() == ".onnx" else files.read_training_checkpoint
    theirs, decoder = read(path)
    weights = names.renamed(theirs)
    try:
        network = names.sizes(weights) | decoder
        weights["generator.durations.flow.shift"][0] -= (
            slowness * weights["generator.durations.flow.log_scale"][0].exp()
        )
    except (KeyError, IndexError) as error:
        raise files.not_vits(path) from error
    if broken := [name for name, values in weights.items() if not values.isfinite().all()]:
        raise UserError(f"{path} holds NaN in {abridged(broken, 3)}. Download or copy it again.")
    table = PiperTable(text["id_map"], network["n_symbols"])
    if (len(table.symbols), len(speakers)) != (network["n_symbols"], network["n_speakers"]):
        raise UserError(
            f"{config_path} lists other symbols or speakers than {path.name} has. Give the one "
            "that came with the voice."
        )
    network |= {"noise": scales.get("noise_scale", 0.667)}
    network |= {"duration_noise": scales.get("noise_w", 0.8)}
    info = ModelInfo(
        kind="voice",
        networks={"generator": network},
        mel=replace(mel, hop_length=math.prod(network["upsample_factors"])),
        text=text | table.to_header(),
        speakers=speakers,
        imported_from=source,
        licence_at=card or f"the MODEL_CARD that came with {path.name}",
    )
    header = info.to_header() | {"format": FORMAT_VERSION}
    return ModelFile(path, {HEADER: header, "state_dict": weights, "global_step": 0})


def _config_beside(path: Path) -> Path:
    choices = [Path(f"{path}.json"), path.with_suffix(".json"), path.with_name("config.json")]
    if not (found := [choice for choice in choices if choice.is_file()]):
        raise UserError(
            f"{path} needs its config, which holds its phoneme ids. Put the .json that came with "
            f"the voice beside it, as {choices[0].name}."
        )
    return found[0]


def _text(config: dict[str, Any]) -> dict[str, Any]:
    kind = config.get("phoneme_type", "espeak")
    if kind not in ("espeak", "text") or config.get("vowel_clusters") or config.get("phoneme_map"):
        raise UserError(
            "lt_tts reads characters, or espeak-ng's phonemes as they come, and no others"
        )
    id_map, language = config["phoneme_id_map"], config["espeak"]["voice"]
    PiperTable(id_map).sequence("")  # it must have the blank, the start and the end
    return {
        "language": language if kind == "espeak" else None,
        "phonemes": kind == "espeak",
        "id_map": id_map,
        "scripts": ["LATIN"] if language.partition("-")[0] in _LATIN_LANGUAGES.split() else [],
        "longest": _LONGEST_SENTENCE,
    }


def _speakers(config: dict[str, Any]) -> list[str]:
    named = {row: name for name, row in (config.get("speaker_id_map") or {}).items()}
    if (count := config["num_speakers"]) <= 1:
        return [named.get(0, "default")]
    return [named.get(row, str(row)) for row in range(count)]
