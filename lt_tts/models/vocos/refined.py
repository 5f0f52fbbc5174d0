"""A Vocos variant that learns quickly on a CPU, because it starts from its mels' own spectrum."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from lt_tts.artifacts.registry import register_network
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.stft import STFT
from lt_tts.errors import UserError, require_whole
from lt_tts.models.vocos.generator import MAX_LOG_MAGNITUDE, VocosGenerator

# Typical statistics of the natural-log mels of speech.
_LOG_MEL_MEAN = -5.0
_LOG_MEL_STD = 2.0


@register_network("refined_vocos")
class RefinedVocosGenerator(VocosGenerator):
    """A Vocos that predicts phases and a correction to a spectrum interpolated from the mels.

    Overlapping frames whose phases disagree partly cancel. So a few rounds of refinement, which
    have no weights, measure the mels of the result and scale each band to match the input.

    Args:
        mel: The fields of the `MelConfig`. The mels must not be standardized.
        channels: The number of channels between the blocks.
        hidden: The number of channels inside a block's feed-forward layers.
        layers: The number of blocks.
        rounds: The number of refinement rounds in evaluation mode.
        training_rounds: The number of rounds in training mode, where fewer save time.
    """

    mel_settings = ("mel",)
    free_settings = ("rounds", "training_rounds")

    filters: Tensor
    interpolation: Tensor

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
        super().__init__(
            config.n_mels,
            config.n_fft,
            config.hop_length,
            config.centered,
            channels,
            hidden,
            layers,
        )
        self.stft = STFT(config.n_fft, config.hop_length, config.win_length)
        filters = MelTransform(config).filters
        self.register_buffer("filters", filters, persistent=False)
        self.register_buffer("interpolation", _build_interpolation(filters), persistent=False)
        # Small initial corrections make the network start near the mels' spectrum.
        self.output.weight.data[: filters.shape[1]] *= 0.1
        self._rounds = rounds
        self._training_rounds = training_rounds
        self._natural_log_scale = config.nats
        self.context_frames += rounds * math.ceil(config.n_fft / config.hop_length - 1)

    @property
    def matches_input_mels(self) -> bool:
        """Whether the output is forced to have the input's mels, including any errors in them."""
        return self._rounds > 0

    def forward(self, mel: Tensor) -> Tensor:
        """Turn mels (batch, n_mels, frames) into audio (batch, frames * hop_length)."""
        target = mel.mT * self._natural_log_scale  # (batch, frames, n_mels)
        hidden = self._encode((target - _LOG_MEL_MEAN) / _LOG_MEL_STD)
        with torch.autocast(mel.device.type, enabled=False):
            correction, phase = self.output(hidden).chunk(2, dim=-1)
            log_magnitude = (target - self.filters.sum(dim=1).log()) @ self.interpolation
            magnitude = (log_magnitude + correction).clamp(max=MAX_LOG_MAGNITUDE).exp()
            # Alternating signs put a phase of zero in the middle of the window, not at its edge.
            signs = 1 - 2 * (torch.arange(phase.shape[-1], device=mel.device) % 2)
            magnitude = magnitude * signs
            audio = self.stft.inverse(magnitude * phase.cos(), magnitude * phase.sin())
            for _ in range(self._training_rounds if self.training else self._rounds):
                audio = self._refine(audio, target)
        return self._trim_padding(audio)

    def _refine(self, audio: Tensor, target: Tensor) -> Tensor:
        """Scale each band of `audio` so that its log-mels move toward `target`."""
        real, imaginary = self.stft(audio).unbind(dim=2)
        predicted = (real.square() + imaginary.square() + 1e-10).sqrt() @ self.filters.T
        log_gain = (target - predicted.log()) @ self.interpolation
        gain = log_gain.clamp(max=MAX_LOG_MAGNITUDE).exp()
        return self.stft.inverse(real * gain, imaginary * gain)


def _build_interpolation(filters: Tensor) -> Tensor:
    """Return the (n_mels, frequencies) matrix that interpolates mel bins to STFT frequencies.

    A frequency that no mel filter covers takes the value of the nearest bin.
    """
    weights = filters.clone()
    is_uncovered = filters.sum(dim=0) == 0
    is_low = torch.arange(filters.shape[1]) < filters[0].argmax()
    weights[0, is_uncovered & is_low] = 1
    weights[-1, is_uncovered & ~is_low] = 1
    return weights / weights.sum(dim=0)
