"""Parallel WaveGAN's generator (Yamamoto, Song and Kim, 2020)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import UserError, require_whole
from lt_tts.networks.generator import Generator
from lt_tts.nn.convolutions import build_conv, check_upsample_factors


@register_network("parallel_wavegan")
class ParallelWaveGANGenerator(Generator):
    """A non-causal WaveNet that turns noise into audio, conditioned on mel spectrograms.

    Args:
        n_mels: The number of mel bins.
        upsample_factors: The steps in which the mels are upsampled. Their product must be the hop
            length.
        layers: The number of residual layers.
        cycles: The number of dilation cycles. Within a cycle, the dilation doubles in each layer.
        kernel: The kernel size of the dilated convolutions.
        channels: The number of residual channels.
        gate_channels: The number of channels before the gated activation, which halves them.
        skip_channels: The number of channels in the skip connections.
        mel_context: The number of frames on either side that the first mel layer reads.
    """

    noise_per_frame = True

    def __init__(
        self,
        n_mels: int = 80,
        upsample_factors: Sequence[int] = (4, 4, 4, 4),
        layers: int = 30,
        cycles: int = 3,
        kernel: int = 3,
        channels: int = 64,
        gate_channels: int = 128,
        skip_channels: int = 64,
        mel_context: int = 2,
    ) -> None:
        super().__init__()
        check_upsample_factors(upsample_factors)
        require_whole("cycles", cycles)
        require_whole("layers", layers, cycles)
        require_whole("mel_context", mel_context, 0)
        if layers % cycles or gate_channels % 2:
            raise UserError("layers must be a multiple of cycles, and gate_channels even.")
        layers_per_cycle = layers // cycles
        dilations = [2 ** (layer % layers_per_cycle) for layer in range(layers)]
        self.input = _build_kaiming_conv(1, channels)
        self.mel_input = _build_kaiming_conv(
            n_mels, n_mels, 2 * mel_context + 1, bias=False, padding_mode="replicate"
        )
        self.stretches = nn.Sequential(*(_MelUpsampler(factor) for factor in upsample_factors))
        self.layers = nn.ModuleList(
            _ResidualLayer(n_mels, channels, gate_channels, skip_channels, kernel, dilation)
            for dilation in dilations
        )
        self.mix = _build_kaiming_conv(skip_channels, skip_channels)
        self.output = _build_kaiming_conv(skip_channels, 1)
        hop_length = math.prod(upsample_factors)
        self.noise_channels = hop_length
        self.context_frames = mel_context + 2 + math.ceil(kernel // 2 * sum(dilations) / hop_length)

    def forward(self, mel: Tensor, noise: Tensor | None = None) -> Tensor:
        """Turn mels (batch, n_mels, frames) into audio (batch, frames * hop_length).

        `noise` has shape (batch, frames, hop_length), and is drawn at random if it is None.
        """
        if noise is None:
            noise = torch.randn(len(mel), mel.shape[-1], self.noise_channels, device=mel.device)
        condition = self.stretches(self.mel_input(mel))
        hidden = self.input(noise.to(mel.dtype).flatten(1)[:, None])
        skip_sum = mel.new_zeros(())
        for layer in self.layers:
            hidden, skip = layer(hidden, condition)
            skip_sum = skip_sum + skip
        skip_sum = skip_sum / math.sqrt(len(self.layers))
        audio = self.output(self.mix(skip_sum.relu()).relu())[:, 0]
        if self.training:
            # The last residual output is unused, but DDP waits for a gradient of every weight.
            return audio + 0 * hidden[:, 0]
        return audio


class _MelUpsampler(nn.Module):
    """Repeats each time step, and then smooths every mel bin with one shared, learned filter."""

    def __init__(self, factor: int) -> None:
        super().__init__()
        self.factor = factor
        smooth = build_conv(1, 1, 2 * factor + 1, bias=False)
        nn.init.constant_(smooth.weight, 1 / (2 * factor + 1))
        self.smooth = weight_norm(smooth)

    def forward(self, mel: Tensor) -> Tensor:
        n_mels = mel.shape[1]
        repeated = mel[..., None].expand(-1, -1, -1, self.factor).flatten(2)
        filters = self.smooth.weight.expand(n_mels, -1, -1)
        return functional.conv1d(repeated, filters, padding=self.factor, groups=n_mels)


class _ResidualLayer(nn.Module):
    """A gated WaveNet layer, which returns its residual output and its skip output."""

    def __init__(
        self,
        n_mels: int,
        channels: int,
        gate_channels: int,
        skip_channels: int,
        kernel_size: int,
        dilation: int,
    ) -> None:
        super().__init__()
        self.dilated = _build_kaiming_conv(channels, gate_channels, kernel_size, dilation)
        self.condition = _build_kaiming_conv(n_mels, gate_channels, bias=False)
        self.residual = _build_kaiming_conv(gate_channels // 2, channels)
        self.skip = _build_kaiming_conv(gate_channels // 2, skip_channels)

    def forward(self, hidden: Tensor, mel: Tensor) -> tuple[Tensor, Tensor]:
        signal, gate = (self.dilated(hidden) + self.condition(mel)).chunk(2, dim=1)
        gated = signal.tanh() * gate.sigmoid()
        return (hidden + self.residual(gated)) * math.sqrt(0.5), self.skip(gated)


def _build_kaiming_conv(
    in_channels: int, out_channels: int, kernel_size: int = 1, dilation: int = 1, **options: Any
) -> nn.Module:
    layer = build_conv(in_channels, out_channels, kernel_size, dilation, **options)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return weight_norm(layer)
