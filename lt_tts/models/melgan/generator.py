"""MelGAN's generator (Kumar and others, 2019), and its multi-band form (Yang and others, 2021)."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from operator import mul
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from lt_tts.artifacts.registry import register_network
from lt_tts.audio.pqmf import PQMF
from lt_tts.errors import require_whole
from lt_tts.networks.generator import Generator
from lt_tts.nn.activation import leaky_relu, leaky_relu_over
from lt_tts.nn.convolutions import halving_upsampler, normed_conv, require_factors
from lt_tts.nn.cpu.layers import Conv1d, laid_out_for_training, leaky_reflected, pointwise_sum

_SLOPE = 0.2
_KERNEL = 7

_reflecting_conv = partial(normed_conv, padding_mode="reflect")


class _MelGAN(Generator):
    """Each stage upsamples, halves the channels, and widens its view with dilated blocks.

    The paper's random shortcuts shrink the signal in every block. With `identity_shortcuts` they
    start as the identity instead, which makes the first thousands of steps count for more.
    """

    def __init__(
        self,
        n_mels: int,
        channels: int,
        upsample_factors: Sequence[int],
        dilations: Sequence[int],
        identity_shortcuts: bool,
        outputs: int,
    ) -> None:
        super().__init__()
        require_factors(upsample_factors, channels)
        self.input = _reflecting_conv(n_mels, channels, _KERNEL)
        self.stages = nn.Sequential()
        for factor in upsample_factors:
            self.stages.append(_Stage(channels, factor, dilations))
            channels //= 2
        if identity_shortcuts:
            for block in self.stages.modules():
                if isinstance(block, _Block):
                    block.reset_shortcut()
        self.output = _reflecting_conv(channels, outputs, _KERNEL)
        # Reflection needs more samples than it adds.
        self._least_frames = max(_KERNEL // 2, max(dilations, default=0) // upsample_factors[0]) + 1
        rates = list(accumulate(upsample_factors, mul))
        self._rate = rates[-1]
        reach = sum(
            (2 * f + sum(dilations)) / r for f, r in zip(upsample_factors, rates, strict=True)
        )
        self.context_frames = math.ceil(_KERNEL // 2 * (1 + 1 / self._rate) + reach)

    def _signals(self, mel: Tensor) -> Tensor:
        frames = mel.shape[-1]
        # A maximum, and not a branch, so that an exported graph takes any length too.
        places = torch.arange(torch.sym_max(frames, self._least_frames), device=mel.device)
        mel = mel.index_select(-1, places.clamp(max=frames - 1))
        hidden = leaky_relu(self.stages(self.input(mel)), _SLOPE)
        return self.output(hidden).tanh()[..., : frames * self._rate]


@register_network("melgan")
class MelGANGenerator(_MelGAN):
    """(batch, n_mels, frames) to (batch, frames * hop).

    Args:
        channels: Before the first stage. Each stage halves them.
        upsample_factors: One for each stage. They multiply to the hop.
        dilations: One for each residual block in a stage.
    """

    def __init__(
        self,
        n_mels: int = 80,
        channels: int = 512,
        upsample_factors: Sequence[int] = (8, 8, 2, 2),
        dilations: Sequence[int] = (1, 3, 9),
        identity_shortcuts: bool = False,
    ) -> None:
        super().__init__(n_mels, channels, upsample_factors, dilations, identity_shortcuts, 1)

    def forward(self, mel: Tensor) -> Tensor:
        """(batch, bins, frames) to (batch, samples)."""
        return self._signals(mel)[:, 0]


@register_network("multiband_melgan")
class MultiBandMelGANGenerator(_MelGAN):
    """Makes `bands` signals at a fraction of the rate, which a fixed filter bank merges."""

    def __init__(
        self,
        n_mels: int = 80,
        channels: int = 384,
        upsample_factors: Sequence[int] = (8, 4, 2),
        dilations: Sequence[int] = (1, 3, 9, 27),
        identity_shortcuts: bool = False,
        bands: int = 4,
        pqmf_taps: int = 62,
        pqmf_cutoff: float | None = None,
        pqmf_beta: float = 9.0,
    ) -> None:
        pqmf = PQMF(bands, pqmf_taps, pqmf_cutoff, pqmf_beta)
        super().__init__(n_mels, channels, upsample_factors, dilations, identity_shortcuts, bands)
        self.pqmf = pqmf
        self.context_frames += math.ceil(pqmf_taps / 2 / (bands * self._rate))

    def forward(self, mel: Tensor, with_bands: bool = False) -> Any:
        """`with_bands` gives (batch, bands, samples / bands) after the audio."""
        bands = self._signals(mel)
        audio = self.pqmf.merge(bands)
        return (audio, bands) if with_bands else audio


class _Stage(nn.Module):
    def __init__(self, channels: int, factor: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.upsample = halving_upsampler(channels, factor)
        self.blocks = nn.Sequential(*(_Block(channels // 2, dilation) for dilation in dilations))

    def forward(self, hidden: Tensor) -> Tensor:
        return self.blocks(self.upsample(laid_out_for_training(hidden), _SLOPE))


class _Block(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        require_whole("a dilation", dilation)
        self.dilated = weight_norm(Conv1d(channels, channels, 3, dilation=dilation))
        self.mix = normed_conv(channels, channels, 1)
        self.shortcut = normed_conv(channels, channels, 1)

    def reset_shortcut(self) -> None:
        # Assigning sets both the gain and the direction of a weight-normed layer.
        self.shortcut.weight = torch.eye(self.shortcut.out_channels)[..., None]
        nn.init.zeros_(self.shortcut.get_parameter("bias"))

    def forward(self, hidden: Tensor) -> Tensor:
        wide = self.dilated(leaky_reflected(hidden, self.dilated.dilation[0], _SLOPE))
        return pointwise_sum(self.mix, leaky_relu_over(wide, _SLOPE), self.shortcut, hidden)
