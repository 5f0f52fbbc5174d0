"""From a voice's mels to audio, by a vocoder that expects the same ones or by Griffin-Lim."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.griffin_lim import griffin_lim
from lt_tts.errors import UserError
from lt_tts.inference.vocoder import Vocoder

# Log-mels (bins, frames) to samples.
Renderer = Callable[[Tensor, torch.Generator], np.ndarray]

# A vocoder standardizes by its own statistics, and a change of base is one factor.
_CONVERTIBLE = ("log", "standardize")


def renderer(mel: MelConfig, vocoder: Vocoder | None, device: torch.device) -> Renderer:
    if vocoder is None:
        transform = MelTransform(mel).to(device)
        return lambda values, chance: griffin_lim(values, transform, generator=chance).cpu().numpy()
    if rows := mel_mismatches(mel, vocoder.mel_config):
        keys = _differing(mel, vocoder.mel_config)
        overrides = " ".join(f"data.mel.{key}={getattr(mel, key)}" for key in keys)
        raise UserError(
            f"The vocoder {vocoder.path} expects other mels than this voice makes:\n{rows}\n"
            f"Leave it out to use Griffin-Lim, or train a vocoder with {overrides}"
        )
    factor = mel.nats / vocoder.mel_config.nats
    return lambda values, chance: vocoder.decode(
        values * factor, seed=int(torch.randint(2**31, (), generator=chance))
    )


def mel_mismatches(voice: MelConfig, vocoder: MelConfig) -> str:
    """A line for each setting that keeps the two from pairing."""
    return "\n".join(
        f"  {key}: {getattr(voice, key)} in the voice, {getattr(vocoder, key)} in the vocoder"
        for key in _differing(voice, vocoder)
    )


def _differing(voice: MelConfig, vocoder: MelConfig) -> list[str]:
    return [k for k, v in vars(voice).items() if v != getattr(vocoder, k) and k not in _CONVERTIBLE]
