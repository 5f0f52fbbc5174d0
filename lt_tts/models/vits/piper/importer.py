"""Read a Piper voice, an .onnx or a .ckpt file next to a JSON config, as a `Vits` model."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lt_tts.artifacts import export
from lt_tts.artifacts.checkpoint import FORMAT_VERSION, HEADER
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.locale import append_locale
from lt_tts.artifacts.models import ModelFormat
from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.audio.mel_config import MelConfig
from lt_tts.errors import UserError, format_list
from lt_tts.models.vits.piper import files, hub
from lt_tts.models.vits.piper.weights import infer_network_settings, rename_weights
from lt_tts.models.vits.tokenizer import PiperTable, fold_phoneme_map

# Piper's config does not say how long the training sentences were.
_MAX_SENTENCE_CHARACTERS = 300
_LATIN_SCRIPT_LANGUAGES = (
    "ca cs cy da de en es et eu fi fr hu id is it lb lt lv nb nl no pl pt ro sk sl sq sv sw tr vi"
)


@dataclass(frozen=True, kw_only=True)
class _PiperConfig:
    """The parts of a voice's JSON config that lt_tts uses."""

    text: dict[str, Any]
    speakers: list[str]
    locale: str | None
    mel: MelConfig
    log_length_scale: float
    noise: float
    duration_noise: float


def read_voice(path: Path, source: str | None = None, model_card: str | None = None) -> ModelFile:
    """Read a Piper voice into the structure of an lt_tts checkpoint.

    Args:
        path: The voice's .onnx or .ckpt file.
        source: The voice's published name, if it was downloaded.
        model_card: The URL of its model card, which states its license.
    """
    config_path = _find_config(path)
    config = _read_config(config_path)
    if path.suffix.lower() == ".onnx":
        piper_weights, decoder_settings = files.read_onnx(path)
    else:
        piper_weights, decoder_settings = files.read_training_checkpoint(path)
    weights = rename_weights(piper_weights)
    try:
        network = infer_network_settings(weights) | decoder_settings
        # Fold the voice's default length scale into its durations, so that speed 1 is its default.
        duration_scale = np.exp(weights["generator.durations.flow.log_scale"][0])
        weights["generator.durations.flow.shift"][0] -= config.log_length_scale * duration_scale
    except (KeyError, IndexError) as error:
        raise files.not_vits_error(path) from error
    non_finite = [name for name, value in weights.items() if not np.isfinite(value).all()]
    if non_finite:
        raise UserError(
            f"{path} holds NaN in {format_list(non_finite, 3)}. Download or copy it again."
        )

    table = PiperTable(config.text["id_map"], network["n_symbols"])
    if len(table.symbols) != network["n_symbols"] or len(config.speakers) != network["n_speakers"]:
        raise UserError(
            f"{config_path} lists other symbols or speakers than {path.name} has. Give the one "
            "that came with the voice."
        )
    network["noise"] = config.noise
    network["duration_noise"] = config.duration_noise
    info = ModelInfo(
        kind="voice",
        networks={"generator": network},
        mel=replace(config.mel, hop_length=math.prod(network["upsample_factors"])),
        text=config.text | table.to_header(),
        speakers=config.speakers,
        imported_from=append_locale(source or f"Piper's {path.name}", config.locale),
        licence_at=model_card or f"the MODEL_CARD that came with {path.name}",
    )
    header = info.to_header() | {"format": FORMAT_VERSION}
    return ModelFile(path, {HEADER: header, "state_dict": weights, "global_step": 0})


def _download_voice(model: str) -> ModelFile:
    path, model_card = hub.download(model.removeprefix(hub.SCHEME))
    return read_voice(path, model, model_card)


def _is_piper_voice(path: Path) -> bool:
    """Tell Piper's files from lt_tts's own graphs and checkpoints, which have the same suffixes."""
    if path.suffix.lower() == ".onnx":
        return not export.is_part_of_export(path)
    return path.suffix == ".ckpt" and files.is_training_checkpoint(path)


PIPER_FORMAT = ModelFormat(
    description="a Piper voice (piper:NAME, .onnx or .ckpt)",
    scheme=hub.SCHEME,
    download=_download_voice,
    matches=_is_piper_voice,
    read=read_voice,
    fine_tuning_recipe="experiment=clone",
    is_fallback=True,
    is_unmistakable=lambda path: path.suffix == ".onnx" and Path(f"{path}.json").is_file(),
)


def _find_config(path: Path) -> Path:
    candidates = [Path(f"{path}.json"), path.with_suffix(".json"), path.with_name("config.json")]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise UserError(
        f"{path} needs its config, which holds its phoneme ids. Put the .json that came with "
        f"the voice beside it, as {candidates[0].name}."
    )


def _read_config(path: Path) -> _PiperConfig:
    try:
        config = json.loads(path.read_bytes())
        if config.get("library") == export.LIBRARY:
            raise UserError("it is from `lt-tts export`, whose whole folder is the MODEL")
        scales = config.get("inference") or {}
        return _PiperConfig(
            text=_text_settings(config),
            speakers=_speaker_names(config),
            locale=(config.get("language") or {}).get("code"),
            mel=MelConfig().at_rate(config["audio"]["sample_rate"]),
            log_length_scale=math.log(scales.get("length_scale", 1)),
            noise=scales.get("noise_scale", 0.667),
            duration_noise=scales.get("noise_w", 0.8),
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError, UserError) as error:
        problem = f"has no {error}" if isinstance(error, KeyError) else f"cannot be used ({error})"
        raise UserError(f"{path} {problem}. Give the one that came with the voice.") from error


def _text_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Return the state of the voice's text frontend, apart from its symbol table."""
    # Some published configs have the name of Piper's enum member, such as PhonemeType.ESPEAK.
    phoneme_type = config.get("phoneme_type", "espeak").removeprefix("PhonemeType.").lower()
    if phoneme_type not in ("espeak", "text") or config.get("vowel_clusters"):
        raise UserError("lt_tts reads only characters, or espeak-ng's phonemes without remapping")
    id_map = fold_phoneme_map(config["phoneme_id_map"], config.get("phoneme_map") or {})
    language = config["espeak"]["voice"]
    # This raises a KeyError unless the map has the blank, start and end symbols.
    PiperTable(id_map).sequence("")
    uses_phonemes = phoneme_type == "espeak"
    uses_latin_script = language.partition("-")[0] in _LATIN_SCRIPT_LANGUAGES.split()
    return {
        "language": language if uses_phonemes else None,
        "phonemes": uses_phonemes,
        "id_map": id_map,
        "scripts": ["LATIN"] if uses_latin_script else [],
        "longest": _MAX_SENTENCE_CHARACTERS,
    }


def _speaker_names(config: dict[str, Any]) -> list[str]:
    names = {index: name for name, index in (config.get("speaker_id_map") or {}).items()}
    if config["num_speakers"] <= 1:
        return [names.get(0, "default")]
    return [names.get(index, str(index)) for index in range(config["num_speakers"])]
