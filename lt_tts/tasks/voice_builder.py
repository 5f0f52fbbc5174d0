"""A voice task from the `model` section of a config."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from lt_tts.artifacts.registry import build_network
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.errors import UserError, construct
from lt_tts.networks.acoustic.base import AcousticNetwork
from lt_tts.networks.acoustic.tacotron2 import Tacotron2
from lt_tts.tasks.settings import optimizer_from, update_from
from lt_tts.tasks.voice import AttentionVoiceTask, VoiceTask
from lt_tts.text.reader import TextReader


def build_voice(
    model: Mapping[str, Any], mel: MelConfig, reader: TextReader, speakers: Sequence[str], seed: int
) -> VoiceTask:
    sizes = {"n_symbols": len(reader.table.symbols), "n_speakers": len(speakers)}
    description = model["network"] | sizes | {"n_mels": mel.n_mels}
    network = build_network("model.network", description, trust=True)
    if not isinstance(network, AcousticNetwork):
        raise UserError(f"model.network: {description['name']} does not turn text into mels.")
    options = {
        **model,
        "network": network,
        "mel": MelTransform(mel),
        "optimizer": optimizer_from("model.optimizer", model["optimizer"]),
        "update": update_from("model.update", model["update"]),
        "seed": seed,
    }
    task_class = AttentionVoiceTask if isinstance(network, Tacotron2) else VoiceTask
    task = construct("model", task_class, options)
    task._description = {
        "kind": "voice",
        "networks": {"network": description},
        "mel": asdict(mel),
        "mel_statistics": None,
        "text": reader.to_header(),
        "speakers": list(speakers),
    }
    return task
