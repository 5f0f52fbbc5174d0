"""Convolution and attention layers for padded sequences.

Every layer takes `x` of shape (batch, time, channels) and a boolean `mask` of shape (batch, time)
that is false in the padding. The padding never affects the output at an unpadded step.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.errors import UserError, require_odd, require_whole
from lt_tts.nn.cpu.layers import Dropout, Linear, convolve_frames


class MaskedConv1d(nn.Conv1d):
    """A convolution over (batch, time, channels) that keeps the length and ignores the padding.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        kernel: The kernel size, which must be odd.
        groups: As in `nn.Conv1d`.
    """

    def __init__(self, in_channels: int, out_channels: int, kernel: int, groups: int = 1) -> None:
        require_odd("A kernel size", kernel)
        super().__init__(in_channels, out_channels, kernel, groups=groups)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:  # type: ignore[override]
        # The mask is cast first, because multiplying different dtypes is slow on a CPU.
        masked = x * mask[..., None].to(x.dtype)
        return convolve_frames(masked, self.weight, self.bias, self.groups)


class ConvolutionStack(nn.Module):
    """Layers that each apply a convolution, a ReLU, layer normalization and dropout.

    It maps (batch, time, in_channels) to (batch, time, width).

    Args:
        in_channels: The number of input channels.
        width: The number of channels after each layer.
        kernel: The kernel size.
        layers: The number of layers.
        dropout: The dropout probability.
    """

    def __init__(
        self, in_channels: int, width: int, kernel: int, layers: int, dropout: float
    ) -> None:
        super().__init__()
        require_whole("The number of layers", layers)
        input_sizes = [in_channels] + [width] * (layers - 1)
        self.convolutions = nn.ModuleList(MaskedConv1d(size, width, kernel) for size in input_sizes)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            x = self.dropout(norm(convolution(x, mask).relu()))
        return x


class VariancePredictor(ConvolutionStack):
    """Predicts one value per step, such as a symbol's log duration, pitch or energy.

    It maps (batch, time, in_channels) to (batch, time).

    Args:
        in_channels: The number of input channels.
        width: The number of hidden channels.
        kernel: The kernel size.
        layers: The number of convolutions.
        dropout: The dropout probability.
    """

    def __init__(
        self, in_channels: int, width: int, kernel: int, layers: int, dropout: float
    ) -> None:
        super().__init__(in_channels, width, kernel, layers, dropout)
        self.output = nn.Linear(width, 1)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        hidden = super().forward(x, mask)
        return self.output(hidden).squeeze(-1).to(self.output.weight.dtype)


def self_attention(queries_keys_values: Tensor, heads: int, mask: Tensor) -> Tensor:
    """Apply multi-head attention to queries, keys and values that are already projected.

    Args:
        queries_keys_values: The three, concatenated to shape (batch, time, 3 * channels).
        heads: The number of heads.
        mask: The steps that may be attended to, of shape (batch, time).

    Returns:
        The concatenated outputs of the heads, of shape (batch, time, channels).
    """
    by_head = queries_keys_values.unflatten(2, (3, heads, -1))
    queries, keys, values = by_head.permute(2, 0, 3, 1, 4)
    attended = functional.scaled_dot_product_attention(queries, keys, values, mask[:, None, None])
    return attended.transpose(1, 2).flatten(2)


class _TransformerBlock(nn.Module):
    def __init__(
        self, width: int, heads: int, hidden: int, kernels: tuple[int, int], dropout: float
    ) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.convolution_norm = nn.LayerNorm(width)
        self.queries_keys_values = Linear(width, 3 * width)
        self.attention_output = Linear(width, width)
        self.widen = MaskedConv1d(width, hidden, kernels[0])
        self.narrow = MaskedConv1d(hidden, width, kernels[1])
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        projected = self.queries_keys_values(self.attention_norm(x))
        attended = self_attention(projected, self.heads, mask)
        x = x + self.dropout(self.attention_output(attended))
        hidden = self.widen(self.convolution_norm(x), mask).relu()
        return x + self.dropout(self.narrow(hidden, mask))


class Transformer(nn.Module):
    """A pre-norm transformer with sinusoidal positions and convolutional feed-forward layers.

    Its input and output have the shape (batch, time, width).

    Args:
        width: The number of channels. It must be even and a multiple of `heads`.
        layers: The number of blocks.
        heads: The number of attention heads.
        hidden: The number of channels inside a feed-forward layer.
        kernels: The kernel sizes of a feed-forward layer's two convolutions.
        dropout: The dropout probability.
    """

    def __init__(
        self,
        width: int,
        layers: int,
        heads: int,
        hidden: int,
        kernels: tuple[int, int],
        dropout: float,
    ) -> None:
        super().__init__()
        require_whole("heads", heads)
        if width % heads or width % 2:
            raise UserError(f"width ({width}) must be even, and a multiple of heads ({heads}).")
        self.blocks = nn.ModuleList(
            _TransformerBlock(width, heads, hidden, kernels, dropout) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        _, length, width = x.shape
        exponents = torch.arange(0, width, 2, device=x.device) * (-math.log(1e4) / width)
        angles = torch.arange(length, device=x.device)[:, None] * exponents.exp()
        x = x + torch.cat([angles.sin(), angles.cos()], dim=1)
        for block in self.blocks:
            x = block(x, mask)
        return self.norm(x)


class _ConvNeXtBlock(nn.Module):
    def __init__(self, width: int, hidden: int, kernel: int, dropout: float) -> None:
        super().__init__()
        self.depthwise = MaskedConv1d(width, width, kernel, groups=width)
        self.norm = nn.LayerNorm(width)
        self.widen = Linear(width, hidden)
        self.narrow = Linear(hidden, width)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        hidden = functional.gelu(self.widen(self.norm(self.depthwise(x, mask))))
        return x + self.dropout(self.narrow(hidden))


class ConvNeXt(nn.Module):
    """A stack of one-dimensional ConvNeXt blocks (Liu et al., 2022).

    Its input and output have the shape (batch, time, width).

    Args:
        width: The number of channels.
        layers: The number of blocks.
        hidden: The number of channels between a block's two pointwise layers.
        kernel: The kernel size of the depthwise convolutions.
        dropout: The dropout probability.
    """

    def __init__(self, width: int, layers: int, hidden: int, kernel: int, dropout: float) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            _ConvNeXtBlock(width, hidden, kernel, dropout) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x, mask)
        return self.norm(x)
