"""What both ways of training VITS show and score at each validation."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from lt_tts.audio import MelTransform
from lt_tts.engine import Audio, Heatmaps
from lt_tts.engine.media import Media
from lt_tts.networks.acoustic.parallel import hard_alignment
from lt_tts.networks.vits.model import Vits
from lt_tts.networks.voice import Speech

Batch = Mapping[str, Any]


def speak(network: Vits, example: Batch) -> Speech:
    return network.synthesize(example, torch.default_generator, **network.controls)


def show(
    name: str, example: Batch, speech: Speech, durations: Tensor | None, mel: MelTransform
) -> dict[str, Media]:
    """`durations` are those found in the recording, if any were."""
    rate, signals = mel.config.sample_rate, {"generated": speech.audio.float()}
    alignments = {"from the text alone": speech.alignment}
    if "audio" in example:
        signals = {"real": example["audio"]} | signals
    if durations is not None:
        alignments = {"found in the recording": hard_alignment(durations)} | alignments
    media: dict[str, Media] = {kind: Audio(audio, rate) for kind, audio in signals.items()}
    for kind, panels, rows in (
        ("spectrogram", {title: mel(audio) for title, audio in signals.items()}, "mel bin"),
        ("alignment", {title: values.T for title, values in alignments.items()}, "symbol"),
    ):
        titled = {f"{name}, {title}": values for title, values in panels.items()}
        names = example.get("names", ()) if kind == "alignment" else ()
        media[kind] = Heatmaps(titled, "seconds", rows, mel.config.hop_length / rate, names)
    return {f"{name}/{kind}": each for kind, each in media.items()}
