"""Layers over (batch, time, width) and a (batch, time) mask. Padding never reaches a real step."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.errors import UserError, require_odd, require_whole
from lt_tts.nn.cpu.layers import Dropout, Linear, convolve_frames


class Convolution(nn.Conv1d):
    def __init__(self, inputs: int, outputs: int, kernel: int, groups: int = 1) -> None:
        require_odd("A kernel size", kernel)
        super().__init__(inputs, outputs, kernel, groups=groups)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:  # type: ignore[override]
        masked = x * mask[..., None].to(x.dtype)  # a product of mixed types is slow on a CPU
        return convolve_frames(masked, self.weight, self.bias, self.groups)


class ConvolutionStack(nn.Module):
    """Each layer is a convolution, a ReLU, a layer norm and dropout."""

    def __init__(self, inputs: int, width: int, kernel: int, layers: int, dropout: float) -> None:
        super().__init__()
        require_whole("The number of layers", layers)
        sizes = [inputs] + [width] * (layers - 1)
        self.convolutions = nn.ModuleList(Convolution(size, width, kernel) for size in sizes)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in sizes)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            x = self.dropout(norm(convolution(x, mask).relu()))
        return x


class Predictor(ConvolutionStack):
    """One number for each step."""

    def __init__(self, inputs: int, width: int, kernel: int, layers: int, dropout: float) -> None:
        super().__init__(inputs, width, kernel, layers, dropout)
        self.output = nn.Linear(width, 1)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.output(super().forward(x, mask)).squeeze(-1).to(self.output.weight.dtype)


class _TransformerBlock(nn.Module):
    def __init__(
        self, width: int, heads: int, hidden: int, kernels: tuple[int, int], dropout: float
    ) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.convolution_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.queries_keys_values = Linear(width, 3 * width)
        self.attention_output = Linear(width, width)
        self.widen = Convolution(width, hidden, kernels[0])
        self.narrow = Convolution(hidden, width, kernels[1])
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        parts = self.queries_keys_values(self.attention_norm(x)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)
        seen = functional.scaled_dot_product_attention(queries, keys, values, mask[:, None, None])
        x = x + self.dropout(self.attention_output(seen.transpose(1, 2).flatten(2)))
        hidden = self.widen(self.convolution_norm(x), mask).relu()
        return x + self.dropout(self.narrow(hidden, mask))


class Transformer(nn.Module):
    """FastSpeech's blocks of attention and convolution, each normalised on the way in."""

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
        rates = torch.exp(torch.arange(0, width, 2, device=x.device) * (-math.log(1e4) / width))
        angles = torch.arange(length, device=x.device)[:, None] * rates
        x = x + torch.cat([angles.sin(), angles.cos()], dim=1)
        for block in self.blocks:
            x = block(x, mask)
        return self.norm(x)


class _ConvNeXtBlock(nn.Module):
    def __init__(self, width: int, hidden: int, kernel: int, dropout: float) -> None:
        super().__init__()
        self.depthwise = Convolution(width, width, kernel, groups=width)
        self.norm = nn.LayerNorm(width)
        self.widen, self.narrow = Linear(width, hidden), Linear(hidden, width)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        hidden = functional.gelu(self.widen(self.norm(self.depthwise(x, mask))))
        return x + self.dropout(self.narrow(hidden))


class ConvNeXt(nn.Module):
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
