"""Parallel WaveGAN's generator (Yamamoto, Song and Kim, 2020): a WaveNet that shapes noise."""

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
from lt_tts.nn.convolutions import require_factors, same_length_conv


@register_network("parallel_wavegan")
class ParallelWaveGANGenerator(Generator):
    """The dilation doubles from layer to layer, and starts again `cycles` times."""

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
        require_factors(upsample_factors)
        require_whole("cycles", cycles)
        require_whole("layers", layers, cycles)
        require_whole("mel_context", mel_context, 0)
        if layers % cycles or gate_channels % 2:
            raise UserError("layers must be a multiple of cycles, and gate_channels even.")
        dilations = [2 ** (layer % (layers // cycles)) for layer in range(layers)]
        self.input = _conv(1, channels)
        self.mel_input = _conv(
            n_mels, n_mels, 2 * mel_context + 1, bias=False, padding_mode="replicate"
        )
        self.stretches = nn.Sequential(*map(_Stretch, upsample_factors))
        self.layers = nn.ModuleList(
            _Layer(n_mels, channels, gate_channels, skip_channels, kernel, d) for d in dilations
        )
        self.mix, self.output = _conv(skip_channels, skip_channels), _conv(skip_channels, 1)
        self.noise_channels = hop = math.prod(upsample_factors)
        self.context_frames = mel_context + 2 + math.ceil(kernel // 2 * sum(dilations) / hop)

    def forward(self, mel: Tensor, noise: Tensor | None = None) -> Tensor:
        if noise is None:
            noise = torch.randn(len(mel), mel.shape[-1], self.noise_channels, device=mel.device)
        stretched = self.stretches(self.mel_input(mel))
        hidden, skips = self.input(noise.to(mel.dtype).flatten(1)[:, None]), mel.new_zeros(())
        for layer in self.layers:
            hidden, skip = layer(hidden, stretched)
            skips = skips + skip
        audio = self.output(self.mix((skips / math.sqrt(len(self.layers))).relu()).relu())[:, 0]
        # The last layer's residual leads nowhere, but DDP waits for a gradient of every weight.
        return audio + 0 * hidden[:, 0] if self.training else audio


class _Stretch(nn.Module):
    """Repeats each step, then smooths every bin with one learned filter."""

    def __init__(self, factor: int) -> None:
        super().__init__()
        self.factor = factor
        smooth = same_length_conv(1, 1, 2 * factor + 1, bias=False)
        nn.init.constant_(smooth.weight, 1 / (2 * factor + 1))
        self.smooth = weight_norm(smooth)

    def forward(self, mel: Tensor) -> Tensor:
        bins = mel.shape[1]
        repeated = mel[..., None].expand(-1, -1, -1, self.factor).flatten(2)
        filters = self.smooth.weight.expand(bins, -1, -1)
        return functional.conv1d(repeated, filters, padding=self.factor, groups=bins)


class _Layer(nn.Module):
    def __init__(
        self, n_mels: int, channels: int, gates: int, skips: int, kernel: int, dilation: int
    ) -> None:
        super().__init__()
        self.dilated = _conv(channels, gates, kernel, dilation)
        self.condition = _conv(n_mels, gates, bias=False)
        self.residual, self.skip = _conv(gates // 2, channels), _conv(gates // 2, skips)

    def forward(self, hidden: Tensor, mel: Tensor) -> tuple[Tensor, Tensor]:
        signal, gate = (self.dilated(hidden) + self.condition(mel)).chunk(2, dim=1)
        gated = signal.tanh() * gate.sigmoid()
        return (hidden + self.residual(gated)) * math.sqrt(0.5), self.skip(gated)


def _conv(
    inputs: int, outputs: int, kernel: int = 1, dilation: int = 1, **options: Any
) -> nn.Module:
    layer = same_length_conv(inputs, outputs, kernel, dilation, **options)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return weight_norm(layer)
