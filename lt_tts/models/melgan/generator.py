"""The generators of MelGAN (Kumar et al., 2019) and Multi-band MelGAN (Yang et al., 2021)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.audio.pqmf import PQMF
from lt_tts.networks.generator import Generator
from lt_tts.nn.convolutions import build_upsampler, build_weight_norm_conv, check_upsample_factors
from lt_tts.nn.cpu.layers import to_channels_last
from lt_tts.nn.cpu.melgan_block import can_fuse_block, run_fused_block

_SLOPE = 0.2
_KERNEL_SIZE = 7


class _MelGANBase(Generator):
    """A stack of stages that upsample, halve the channels and apply dilated residual blocks."""

    # This argument affects only the initial weights.
    free_settings = ("identity_shortcuts",)

    def __init__(
        self,
        n_mels: int,
        channels: int,
        upsample_factors: Sequence[int],
        dilations: Sequence[int],
        identity_shortcuts: bool,
        out_channels: int,
    ) -> None:
        super().__init__()
        check_upsample_factors(upsample_factors, channels)
        self.input = build_weight_norm_conv(n_mels, channels, _KERNEL_SIZE, padding_mode="reflect")
        self.stages = nn.Sequential()
        self._upsampling = 1
        stages_context = 0.0  # in frames
        for factor in upsample_factors:
            self.stages.append(_Stage(channels, factor, dilations))
            channels //= 2
            self._upsampling *= factor
            stages_context += (2 * factor + sum(dilations)) / self._upsampling
        if identity_shortcuts:
            for module in self.stages.modules():
                if isinstance(module, _ResidualBlock):
                    module.set_identity_shortcut()
        self.output = build_weight_norm_conv(
            channels, out_channels, _KERNEL_SIZE, padding_mode="reflect"
        )
        padding = _KERNEL_SIZE // 2
        # Reflection padding needs an input that is longer than the padding.
        self._min_frames = max(padding, max(dilations, default=0) // upsample_factors[0]) + 1
        self.context_frames = math.ceil(padding * (1 + 1 / self._upsampling) + stages_context)

    def _generate_channels(self, mel: Tensor) -> Tensor:
        """Turn mels (batch, n_mels, frames) into signals (batch, out_channels, samples)."""
        frames = mel.shape[-1]
        # Repeat the last frame of a short input. A branch would fix an exported graph's length.
        indices = torch.arange(torch.sym_max(frames, self._min_frames), device=mel.device)
        mel = mel.index_select(-1, indices.clamp(max=frames - 1))
        hidden = self.stages(self.input(mel))
        return self.output(hidden, _SLOPE).tanh()[..., : frames * self._upsampling]


@register_network("melgan")
class MelGANGenerator(_MelGANBase):
    """MelGAN's generator, which turns mel spectrograms into audio.

    Args:
        n_mels: The number of mel bins.
        channels: The number of channels before the first stage. Each stage halves it.
        upsample_factors: The factor of each stage. Their product must be the hop length.
        dilations: The dilation of each residual block in a stage.
        identity_shortcuts: Initialize the shortcuts as the identity. The paper's random shortcuts
            shrink the signal in every block, which slows the first thousands of steps.
    """

    def __init__(
        self,
        n_mels: int = 80,
        channels: int = 512,
        upsample_factors: Sequence[int] = (8, 8, 2, 2),
        dilations: Sequence[int] = (1, 3, 9),
        identity_shortcuts: bool = False,
    ) -> None:
        super().__init__(
            n_mels, channels, upsample_factors, dilations, identity_shortcuts, out_channels=1
        )

    def forward(self, mel: Tensor) -> Tensor:
        """Turn mels (batch, n_mels, frames) into audio (batch, frames * hop_length)."""
        return self._generate_channels(mel)[:, 0]


@register_network("multiband_melgan")
class MultiBandMelGANGenerator(_MelGANBase):
    """A MelGAN that generates sub-bands at a lower rate, which a fixed PQMF filter bank merges.

    Args:
        n_mels: The number of mel bins.
        channels: The number of channels before the first stage. Each stage halves it.
        upsample_factors: The factor of each stage. Their product, times `bands`, must be the hop
            length.
        dilations: The dilation of each residual block in a stage.
        identity_shortcuts: Initialize the shortcuts as the identity, as in `MelGANGenerator`.
        bands: The number of sub-bands.
        pqmf_taps: The order of the filter bank's prototype filter.
        pqmf_cutoff: The prototype filter's cutoff, or None to let `PQMF` choose it.
        pqmf_beta: The beta of the prototype filter's Kaiser window.
    """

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
        pqmf = PQMF(bands, pqmf_taps, pqmf_cutoff, pqmf_beta)  # which also validates `bands`
        super().__init__(n_mels, channels, upsample_factors, dilations, identity_shortcuts, bands)
        self.pqmf = pqmf
        self.context_frames += math.ceil(pqmf_taps / 2 / (bands * self._upsampling))

    def forward(self, mel: Tensor, with_bands: bool = False) -> Any:
        """Turn mels (batch, n_mels, frames) into audio (batch, frames * hop_length).

        If `with_bands` is true, also return the sub-bands (batch, bands, samples / bands).
        """
        bands = self._generate_channels(mel)
        audio = self.pqmf.merge(bands)
        return (audio, bands) if with_bands else audio


class _Stage(nn.Module):
    def __init__(self, channels: int, factor: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.upsample = build_upsampler(channels, factor)
        self.blocks = nn.Sequential()
        for dilation in dilations:
            self.blocks.append(_ResidualBlock(channels // 2, dilation))

    def forward(self, hidden: Tensor) -> Tensor:
        return self.blocks(self.upsample(to_channels_last(hidden), _SLOPE))


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.dilated = build_weight_norm_conv(
            channels, channels, 3, dilation, padding_mode="reflect"
        )
        self.mix = build_weight_norm_conv(channels, channels, 1)
        self.shortcut = build_weight_norm_conv(channels, channels, 1)

    def set_identity_shortcut(self) -> None:
        """Make the shortcut pass its input through unchanged."""
        # Assigning to a weight-normalized layer sets both its magnitude and its direction.
        self.shortcut.weight = torch.eye(self.shortcut.out_channels)[..., None]
        nn.init.zeros_(self.shortcut.get_parameter("bias"))

    def forward(self, hidden: Tensor) -> Tensor:
        if can_fuse_block(hidden, self.dilated.dilation[0]):
            return run_fused_block(hidden, self.dilated, self.mix, self.shortcut, _SLOPE)
        residual = self.mix(self.dilated(hidden, _SLOPE), _SLOPE)
        return residual + self.shortcut(hidden)
