"""A VITS as the two files that Piper loads: an ONNX graph, and a JSON config."""

import json
import logging
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.locale import UNDETERMINED, locale_of
from lt_tts.errors import UserError
from lt_tts.inference.onnx_export import checked
from lt_tts.inference.onnx_graphs import Graph
from lt_tts.models.vits.network import Vits
from lt_tts.text import espeak

_IR_VERSION = 8  # the newest that the ONNX Runtime inside Piper's older programs reads

log = logging.getLogger(__name__)


class _PiperGraph(Graph):
    outputs, unit = ("output",), "symbols"

    def __init__(self, network: Vits, info: ModelInfo) -> None:
        super().__init__()
        self.network, self._info = network, info

    def forward(self, *inputs: Tensor) -> Tensor:
        symbols, lengths, scales, *speaker = inputs
        places = torch.arange(symbols.shape[1])[None]
        batch = {"symbols": symbols, "timing": (places < lengths[:, None]).long()}
        batch["speaker"] = speaker[0] if speaker else torch.zeros_like(lengths)
        controls = {"noise": scales[0], "speed": 1 / scales[1], "duration_noise": scales[2]}
        return self.network.onnx_forward(batch | controls)[:, None, None]

    def example(self, length: int) -> dict[str, Tensor]:
        used = torch.tensor([ids[0] for ids in self._info.text["id_map"].values()])
        inputs = {
            "input": used[torch.randint(len(used), (1, length))],
            "input_lengths": torch.tensor([length]),
            "scales": torch.tensor([0, 1.1, 0]),  # without noise, which differs between runtimes
        }
        if (speakers := len(self._info.speakers)) > 1:
            inputs["sid"] = torch.randint(speakers, (1,))
        return inputs

    def length_axes(self) -> dict[str, int]:
        return {"input": 1}


def piper_files(network: Any, info: ModelInfo, name: str) -> dict[str, bytes]:
    if not isinstance(network, Vits):
        raise UserError(
            f"Piper runs only VITS voices, and this is a {type(network).__name__}. Leave out "
            "--piper, or train experiment=clone or model=vits_medium."
        )
    if info.text.get("lexicon"):
        log.warning("Piper has no lexicon, so it will not read this voice's words as lt_tts does.")
    config = _config(network, info, name)
    _check_language(config, info)
    graph = checked(f"{name}.onnx", _PiperGraph(network, info), "--piper", _IR_VERSION)
    config_text = json.dumps(config, indent=2, ensure_ascii=False)
    return {f"{name}.onnx": graph, f"{name}.onnx.json": f"{config_text}\n".encode()}


def _check_language(config: dict[str, Any], info: ModelInfo) -> None:
    """Select the espeak-ng voice as Piper will, and require the one that was trained with."""
    voice, language = config["espeak"]["voice"], info.text["language"]
    if info.text["phonemes"] and not espeak.is_name_of(voice, language):
        raise UserError(
            f"Piper could not read this voice's language: espeak-ng's voice for {language} cannot "
            f"be selected by the name {voice!r}. Leave out --piper, and use `lt-tts serve`."
        )
    if config["language"]["code"] == UNDETERMINED:
        log.warning(
            "This voice was trained without data.text.language, so its locale is %r (not known). "
            "For Home Assistant to offer it, set language.code in %s.onnx.json, such as de_DE.",
            *(UNDETERMINED, config["dataset"]),
        )


def _espeak_voice(info: ModelInfo) -> str:
    language = info.text["language"]
    if info.text["phonemes"]:
        return espeak.voice_name(language)
    # Piper requires the key of a voice that reads characters too, but does not use it.
    with suppress(UserError):
        return espeak.voice_name(language) if language else ""
    return ""


def _config(network: Vits, info: ModelInfo, name: str) -> dict[str, Any]:
    text, speakers, mel = info.text, info.speakers, info.mel_config
    locale = locale_of(info)
    family, _, region = locale.partition("_")
    return {
        "library": "lt_tts",
        "dataset": name,
        "audio": {"sample_rate": mel.sample_rate},
        "hop_length": mel.hop_length,
        "espeak": {"voice": _espeak_voice(info)},
        "language": {"code": locale, "family": family, "region": region},
        "inference": {
            "noise_scale": network.controls["noise"],
            "length_scale": 1,
            "noise_w": network.controls["duration_noise"],
        },
        "phoneme_type": "espeak" if text["phonemes"] else "text",
        "phoneme_map": {},
        "phoneme_id_map": text["id_map"],
        "num_symbols": len(text["symbols"]),
        "num_speakers": len(speakers),
        "speaker_id_map": {each: row for row, each in enumerate(speakers) if len(speakers) > 1},
        "imported_from": info.imported_from,
        "licence_at": info.licence_at,
    }
