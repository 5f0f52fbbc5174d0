"""The convolutions that several parts of VITS share."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

from lt_tts.nn.cpu.layers import Dropout, convolve_by_shifts, convolve_frames

_GATED_KERNEL, _SEPARABLE_KERNEL, _SEPARABLE_LAYERS = 5, 3, 3


class FrameConv(nn.Conv1d):
    """A convolution over (batch, time, width) that keeps the length."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, zero: bool = False) -> None:
        super().__init__(inputs, outputs, kernel)
        for parameter in self.parameters() if zero else ():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel_size == (1,) and torch.compiler.is_exporting():
            return functional.linear(x, self.weight[..., 0], self.bias)
        return convolve_frames(x, self.weight, self.bias)


def speaker_projection(speaker_width: int, outputs: int) -> FrameConv | None:
    """It starts at zero, so that a voice of one speaker sounds the same when others are added."""
    return FrameConv(speaker_width, outputs, zero=True) if speaker_width else None


class WaveNet(nn.Module):
    """Gated convolutions, whose skip connections add up to the output."""

    def __init__(self, width: int, layers: int, speaker_width: int) -> None:
        super().__init__()
        self.gates = nn.ModuleList(
            weight_norm(FrameConv(width, 2 * width, _GATED_KERNEL)) for _ in range(layers)
        )
        sizes = [2 * width] * (layers - 1) + [width]
        self.mixes = nn.ModuleList(weight_norm(FrameConv(width, size)) for size in sizes)
        self.speaker = speaker_projection(speaker_width, 2 * width * layers)

    def forward(self, x: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        offsets = self.speaker(speaker).chunk(len(self.gates), -1) if self.speaker else None
        skips = []
        for layer, (gate, mix) in enumerate(zip(self.gates, self.mixes, strict=True)):
            hidden = gate(x) if offsets is None else gate(x) + offsets[layer]
            value, opening = hidden.chunk(2, dim=-1)
            skip = mix(value.tanh() * opening.sigmoid())
            if layer < len(self.gates) - 1:
                change, skip = skip.chunk(2, dim=-1)
                x = (x + change) * mask
            skips.append(skip)
        return sum(skips[1:], skips[0]) * mask


class SeparableStack(nn.Module):
    """Dilated depthwise convolutions, each followed by a pointwise one."""

    def __init__(self, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        layers = range(_SEPARABLE_LAYERS)
        self.depthwise = nn.ModuleList(
            nn.Conv1d(width, width, _SEPARABLE_KERNEL, groups=width) for _ in layers
        )
        self.pointwise = nn.ModuleList(FrameConv(width, width) for _ in layers)
        self.first_norms = nn.ModuleList(nn.LayerNorm(width) for _ in layers)
        self.second_norms = nn.ModuleList(nn.LayerNorm(width) for _ in layers)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        for layer in range(_SEPARABLE_LAYERS):
            weight, bias = self.depthwise[layer].parameters()
            change = convolve_by_shifts(x * mask, weight, bias, _SEPARABLE_KERNEL**layer)
            change = self.pointwise[layer](functional.gelu(self.first_norms[layer](change)))
            x = x + self.dropout(functional.gelu(self.second_norms[layer](change)))
        return x * mask


# The posterior encoder, and the flow between its latent frames and the text's prior.


class Projected(nn.Module):
    """A WaveNet between two pointwise layers."""

    def __init__(
        self, inputs: int, width: int, outputs: int, layers: int, speaker_width: int, zero: bool
    ) -> None:
        super().__init__()
        self.input, self.output = FrameConv(inputs, width), FrameConv(width, outputs, zero=zero)
        self.wavenet = WaveNet(width, layers, speaker_width)

    def forward(self, x: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        return self.output(self.wavenet(self.input(x) * mask, mask, speaker)) * mask


class Flow(nn.Module):
    """Each coupling shifts half of the channels by a function of the rest, so volume is kept."""

    def __init__(self, width: int, couplings: int, layers: int, speaker_width: int) -> None:
        super().__init__()
        self.couplings = nn.ModuleList(
            Projected(width // 2, width, width // 2, layers, speaker_width, zero=True)
            for _ in range(couplings)
        )

    def forward(self, z: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        for coupling in self.couplings:
            kept, moved = z.chunk(2, dim=-1)
            z = torch.cat([kept, moved + coupling(kept, mask, speaker)], dim=-1).flip(-1)
        return z

    def inverse(self, z: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        for coupling in reversed(self.couplings):
            kept, moved = z.flip(-1).chunk(2, dim=-1)
            z = torch.cat([kept, moved - coupling(kept, mask, speaker)], dim=-1)
        return z
