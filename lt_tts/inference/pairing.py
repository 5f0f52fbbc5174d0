"""From a voice's mels to audio, by a vocoder that expects the same ones or by Griffin-Lim."""

import math
from collections.abc import Callable
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.griffin_lim import griffin_lim
from lt_tts.errors import UserError
from lt_tts.inference.vocoder import Vocoder

# Log-mels (bins, frames) to samples.
Renderer = Callable[[Tensor], np.ndarray]

# A vocoder standardizes by its own statistics, and a change of base is one factor.
_CONVERTIBLE = ("log", "standardize")
_NATS = {"ln": 1.0, "log10": math.log(10)}


def renderer(mel: MelConfig, vocoder: Vocoder | None, device: torch.device) -> Renderer:
    if vocoder is None:
        transform = MelTransform(mel).to(device)
        return lambda values: griffin_lim(values, transform).cpu().numpy()
    ours, theirs = asdict(mel), asdict(vocoder.mel_config)
    if differing := [key for key in ours if ours[key] != theirs[key] and key not in _CONVERTIBLE]:
        rows = [
            f"  {key}: {ours[key]} in the voice, {theirs[key]} in the vocoder" for key in differing
        ]
        overrides = " ".join(f"data.mel.{key}={ours[key]}" for key in differing)
        raise UserError(
            f"The vocoder {vocoder.path} expects other mels than this voice makes:\n"
            + "\n".join(rows)
            + f"\nLeave it out to use Griffin-Lim, or train a vocoder with {overrides}"
        )
    factor = _NATS[mel.log] / _NATS[vocoder.mel_config.log]
    return lambda values: vocoder.decode(values * factor)
