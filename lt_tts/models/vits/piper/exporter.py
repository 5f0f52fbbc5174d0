"""Export a VITS voice for Piper, as an ONNX graph and a JSON config, and for sherpa-onnx."""

import json
import logging
from typing import Any

import torch
from torch import Tensor

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.locale import voice_locale
from lt_tts.errors import UserError, format_list
from lt_tts.inference.onnx_export import export_graph
from lt_tts.models.vits.piper import sherpa
from lt_tts.networks import Exporter, OnnxGraph, VoiceNetwork
from lt_tts.text import espeak
from lt_tts.text.locales import UNDETERMINED

# This is the newest version that the ONNX Runtime inside older Piper programs can read.
_ONNX_IR_VERSION = 8

log = logging.getLogger(__name__)


class _PiperGraph(OnnxGraph):
    """VITS with the inputs and the output shape that Piper expects."""

    output_names = ("output",)
    length_unit = "symbols"

    def __init__(self, network: VoiceNetwork, info: ModelInfo) -> None:
        super().__init__()
        self.network = network
        self._info = info

    def forward(self, *inputs: Tensor) -> Tensor:
        symbols, lengths, scales, *speaker = inputs
        positions = torch.arange(symbols.shape[1])[None]
        audio = self.network.onnx_forward(
            {
                "symbols": symbols,
                "timing": (positions < lengths[:, None]).long(),
                "speaker": speaker[0] if speaker else torch.zeros_like(lengths),
                "noise": scales[0],
                "speed": 1 / scales[1],
                "duration_noise": scales[2],
            }
        )
        return audio[:, None, None]

    def example_inputs(self, length: int) -> dict[str, Tensor]:
        used_ids = torch.tensor([ids[0] for ids in self._info.text["id_map"].values()])
        inputs = {
            "input": used_ids[torch.randint(len(used_ids), (1, length))],
            "input_lengths": torch.tensor([length]),
            # Both noise scales are 0, because PyTorch and ONNX Runtime draw different noise.
            "scales": torch.tensor([0, 1.1, 0]),
        }
        speaker_count = len(self._info.speakers)
        if speaker_count > 1:
            inputs["sid"] = torch.randint(speaker_count, (1,))
        return inputs

    def dynamic_axes(self) -> dict[str, int]:
        return {"input": 1}


def build_piper_files(network: VoiceNetwork, info: ModelInfo, name: str) -> dict[str, bytes]:
    """Return the contents of `<name>.onnx`, `<name>.onnx.json` and sherpa-onnx's tokens."""
    if "languages" in info.text:
        raise UserError(
            f"Piper reads a voice in one language, and this one has "
            f"{format_list(info.text['languages'])}. Leave out --piper, and use `lt-tts serve`."
        )
    if info.text.get("lexicon"):
        log.warning("Piper has no lexicon, so it will not read this voice's words as lt_tts does.")
    config = build_config(network, info, name)
    check_language(config, info)
    graph = export_graph(f"{name}.onnx", _PiperGraph(network, info), "--piper", _ONNX_IR_VERSION)
    config_text = json.dumps(config, indent=2, ensure_ascii=False)
    return {
        f"{name}.onnx": sherpa.add_metadata(graph, config),
        f"{name}.onnx.json": f"{config_text}\n".encode(),
        sherpa.TOKENS_FILE: sherpa.build_tokens(config),
    }


PIPER_EXPORTER = Exporter("also write the voice for Piper and sherpa-onnx", build_piper_files)


def build_config(network: VoiceNetwork, info: ModelInfo, name: str) -> dict[str, Any]:
    """Return Piper's JSON config for a voice called `name`."""
    locale = voice_locale(info)
    family, _, region = locale.partition("_")
    speaker_ids = {}
    if len(info.speakers) > 1:
        speaker_ids = {speaker: index for index, speaker in enumerate(info.speakers)}
    return {
        "library": "lt_tts",
        "dataset": name,
        "audio": {"sample_rate": info.mel_config.sample_rate},
        "hop_length": info.mel_config.hop_length,
        "espeak": {"voice": _espeak_voice_name(info)},
        "language": {"code": locale, "family": family, "region": region},
        "inference": {
            "noise_scale": network.controls["noise"],
            "length_scale": 1,
            "noise_w": network.controls["duration_noise"],
        },
        "phoneme_type": "espeak" if info.text["phonemes"] else "text",
        "phoneme_map": {},
        "phoneme_id_map": info.text["id_map"],
        "num_symbols": len(info.text["symbols"]),
        "num_speakers": len(info.speakers),
        "speaker_id_map": speaker_ids,
        "imported_from": info.imported_from,
        "licence_at": info.licence_at,
    }


def check_language(config: dict[str, Any], info: ModelInfo) -> None:
    """Check that Piper will select the espeak-ng voice that the model was trained with."""
    espeak_voice = config["espeak"]["voice"]
    language = info.text["language"]
    if info.text["phonemes"] and not espeak.is_name_of(espeak_voice, language):
        raise UserError(
            f"Piper could not read this voice's language: espeak-ng's voice for {language} cannot "
            f"be selected by the name {espeak_voice!r}. Leave out --piper, and use `lt-tts serve`."
        )
    if config["language"]["code"] == UNDETERMINED:
        log.warning(
            "This voice was trained without data.text.language, so its locale is %r (not known). "
            "For Home Assistant to offer it, set language.code in %s.onnx.json, such as de_DE.",
            UNDETERMINED,
            config["dataset"],
        )


def _espeak_voice_name(info: ModelInfo) -> str:
    language = info.text["language"]
    if info.text["phonemes"]:
        return espeak.voice_name(language)
    # Piper also requires this key of a voice that reads characters, but does not use its value.
    if not language:
        return ""
    try:
        return espeak.voice_name(language)
    except UserError:
        return ""
