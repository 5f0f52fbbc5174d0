"""A Vocos that learns quickly on a CPU, because what its mels already say is built in.

The network only corrects a spectrum that is spread out from the mels, and gives it phases. Frames
whose phases disagree then cancel in part, so a few fixed rounds measure the mels of the result and
turn each band up or down to match.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from lt_tts.artifacts.registry import register_network
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.stft import STFT
from lt_tts.errors import UserError, require_whole
from lt_tts.models.vocos.generator import LOG_LOUDEST, VocosGenerator

_USUAL_MEAN, _USUAL_STD = -5.0, 2.0  # of speech's natural log-mels


@register_network("refined_vocos")
class RefinedVocosGenerator(VocosGenerator):
    """`training_rounds` can be fewer than `rounds`, as they cost time and have no weights."""

    mel_settings = ("mel",)
    filters: Tensor
    spread: Tensor

    free_settings = ("rounds", "training_rounds")

    def __init__(
        self,
        mel: Mapping[str, Any],
        channels: int = 192,
        hidden: int = 576,
        layers: int = 4,
        rounds: int = 8,
        training_rounds: int = 2,
    ) -> None:
        config = MelConfig(**mel)
        if config.standardize:
            raise UserError("it needs plain mels. Set data.mel.standardize=false.")
        require_whole("rounds", rounds, 0)
        require_whole("training_rounds", training_rounds, 0)
        framing = config.n_fft, config.hop_length, config.centered
        super().__init__(config.n_mels, *framing, channels, hidden, layers)
        self.stft = STFT(config.n_fft, config.hop_length, config.win_length)
        filters = MelTransform(config).filters
        self.register_buffer("filters", filters, persistent=False)
        self.register_buffer("spread", _spread(filters), persistent=False)
        self.output.weight.data[: filters.shape[1]] *= 0.1  # so it starts near the mels' spectrum
        self._rounds, self._training_rounds, self._nats = rounds, training_rounds, config.nats
        self.context_frames += rounds * math.ceil(config.n_fft / config.hop_length - 1)

    def forward(self, mel: Tensor) -> Tensor:
        target = mel.mT * self._nats  # (batch, frames, bins)
        hidden = self.encode((target - _USUAL_MEAN) / _USUAL_STD)
        with torch.autocast(mel.device.type, enabled=False):
            correction, phase = self.output(hidden).chunk(2, dim=-1)
            level = (target - self.filters.sum(dim=1).log()) @ self.spread
            magnitude = (level + correction).clamp(max=LOG_LOUDEST).exp()
            # Alternating signs put a phase of zero in the middle of the window, not at its edge.
            magnitude = magnitude * (1 - 2 * (torch.arange(phase.shape[-1], device=mel.device) % 2))
            audio = self.stft.inverse(magnitude * phase.cos(), magnitude * phase.sin())
            for _ in range(self._training_rounds if self.training else self._rounds):
                audio = self._matched(audio, target)
        return self.trimmed(audio)

    def _matched(self, audio: Tensor, target: Tensor) -> Tensor:
        real, imaginary = self.stft(audio).unbind(dim=2)
        made = (real.square() + imaginary.square() + 1e-10).sqrt() @ self.filters.T
        gain = ((target - made.log()) @ self.spread).clamp(max=LOG_LOUDEST).exp()
        return self.stft.inverse(real * gain, imaginary * gain)


def _spread(filters: Tensor) -> Tensor:
    """(bins, frequencies): each frequency's shares of the bins. Outside the band, the nearest."""
    shares, outside = filters.clone(), filters.sum(dim=0) == 0
    is_low = torch.arange(filters.shape[1]) < filters[0].argmax()
    shares[0, outside & is_low] = shares[-1, outside & ~is_low] = 1
    return shares / shares.sum(dim=0)
