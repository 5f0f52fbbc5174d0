"""The convolutional building blocks of VITS, and the normalizing flow that is made of them.

Throughout VITS, sequences have the shape (batch, time, channels). A `mask` has the shape
(batch, time, 1) and is 0 in the padding. A `speaker` is an embedding of shape
(batch, 1, speaker_width), or None in a network without one.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

from lt_tts.nn.cpu.layers import Dropout, convolve_frames
from lt_tts.nn.shift_convolution import convolve_by_shifts

_WAVENET_KERNEL = 5
_SEPARABLE_KERNEL = 3
_SEPARABLE_LAYERS = 3


class FrameConv(nn.Conv1d):
    """A convolution over (batch, time, channels) that keeps the length.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        kernel: The kernel size.
        zero_init: Whether the weight and the bias start at zero.
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel: int = 1, zero_init: bool = False
    ) -> None:
        super().__init__(in_channels, out_channels, kernel)
        if zero_init:
            for parameter in self.parameters():
                nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel_size == (1,) and torch.compiler.is_exporting():
            return functional.linear(x, self.weight[..., 0], self.bias)
        return convolve_frames(x, self.weight, self.bias)


def build_speaker_projection(speaker_width: int, out_channels: int) -> FrameConv | None:
    """Build a layer that conditions on the speaker, or return None if `speaker_width` is 0.

    It starts at zero, so a single-speaker voice sounds the same when speakers are added to it.
    """
    if not speaker_width:
        return None
    return FrameConv(speaker_width, out_channels, zero_init=True)


class WaveNet(nn.Module):
    """Non-causal WaveNet residual blocks. The output is the sum of their skip connections.

    Its input and output have the shape (batch, time, width).

    Args:
        width: The number of channels.
        layers: The number of blocks.
        speaker_width: The size of the speaker embedding, or 0 for none.
    """

    def __init__(self, width: int, layers: int, speaker_width: int) -> None:
        super().__init__()
        self.gates = nn.ModuleList(
            weight_norm(FrameConv(width, 2 * width, _WAVENET_KERNEL)) for _ in range(layers)
        )
        # Each block outputs a residual and a skip connection, except the last, which needs no
        # residual.
        output_sizes = [2 * width] * (layers - 1) + [width]
        self.mixes = nn.ModuleList(weight_norm(FrameConv(width, size)) for size in output_sizes)
        self.speaker = build_speaker_projection(speaker_width, 2 * width * layers)

    def forward(self, x: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        n_layers = len(self.gates)
        conditions = self.speaker(speaker).chunk(n_layers, dim=-1) if self.speaker else None
        skips = []
        for layer in range(n_layers):
            hidden = self.gates[layer](x)
            if conditions is not None:
                hidden = hidden + conditions[layer]
            value, gate = hidden.chunk(2, dim=-1)
            output = self.mixes[layer](value.tanh() * gate.sigmoid())
            if layer == n_layers - 1:
                skips.append(output)
            else:
                residual, skip = output.chunk(2, dim=-1)
                x = (x + residual) * mask
                skips.append(skip)
        return sum(skips[1:], skips[0]) * mask


class ProjectedWaveNet(nn.Module):
    """A WaveNet between two pointwise projections: the posterior encoder, or a coupling layer.

    It maps (batch, time, in_channels) to (batch, time, out_channels).

    Args:
        in_channels: The number of input channels.
        width: The number of channels in the WaveNet.
        out_channels: The number of output channels.
        layers: The number of WaveNet blocks.
        speaker_width: The size of the speaker embedding, or 0 for none.
        zero_init: Whether the output projection starts at zero.
    """

    def __init__(
        self,
        in_channels: int,
        width: int,
        out_channels: int,
        layers: int,
        speaker_width: int,
        zero_init: bool = False,
    ) -> None:
        super().__init__()
        self.input = FrameConv(in_channels, width)
        self.output = FrameConv(width, out_channels, zero_init=zero_init)
        self.wavenet = WaveNet(width, layers, speaker_width)

    def forward(self, x: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        hidden = self.wavenet(self.input(x) * mask, mask, speaker)
        return self.output(hidden) * mask


class CouplingFlow(nn.Module):
    """The normalizing flow from the posterior's latent frames to the space of the prior.

    Each coupling layer shifts half of the channels by a function of the other half. This preserves
    volume, so the log determinant is 0. Inputs and outputs have the shape (batch, frames, width).

    Args:
        width: The number of latent channels.
        couplings: The number of coupling layers.
        layers: The number of WaveNet blocks in each coupling layer.
        speaker_width: The size of the speaker embedding, or 0 for none.
    """

    def __init__(self, width: int, couplings: int, layers: int, speaker_width: int) -> None:
        super().__init__()
        self.couplings = nn.ModuleList(
            ProjectedWaveNet(width // 2, width, width // 2, layers, speaker_width, zero_init=True)
            for _ in range(couplings)
        )

    def forward(self, z: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        """Map latent frames to the space of the prior."""
        for coupling in self.couplings:
            fixed, shifted = z.chunk(2, dim=-1)
            z = torch.cat([fixed, shifted + coupling(fixed, mask, speaker)], dim=-1).flip(-1)
        return z

    def inverse(self, z: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        """Map a sample of the prior to latent frames for the decoder."""
        for coupling in reversed(self.couplings):
            fixed, shifted = z.flip(-1).chunk(2, dim=-1)
            z = torch.cat([fixed, shifted - coupling(fixed, mask, speaker)], dim=-1)
        return z


class SeparableConvStack(nn.Module):
    """Residual blocks of dilated depthwise-separable convolutions, which the paper calls DDSConv.

    Its input and output have the shape (batch, time, width).

    Args:
        width: The number of channels.
        dropout: The dropout probability after each block.
    """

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
            dilation = _SEPARABLE_KERNEL**layer
            hidden = convolve_by_shifts(x * mask, weight, bias, dilation)
            hidden = functional.gelu(self.first_norms[layer](hidden))
            hidden = self.pointwise[layer](hidden)
            hidden = functional.gelu(self.second_norms[layer](hidden))
            x = x + self.dropout(hidden)
        return x * mask
