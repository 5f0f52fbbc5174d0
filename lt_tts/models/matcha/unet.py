"""The decoder of Matcha-TTS: a one-dimensional U-Net of residual and transformer blocks."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.nn.cpu.layers import Linear
from lt_tts.nn.sequence import MaskedConv1d, self_attention

# The number of frequencies in the sinusoidal embedding of the flow's time.
_N_TIME_FREQUENCIES = 80


class _SnakeBeta(nn.Module):
    """The activation x + sin(a * x)^2 / b, with a and b learned for each channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.log_rate = nn.Parameter(torch.zeros(width))
        self.log_size = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return x + (x * self.log_rate.exp()).sin().square() * (-self.log_size).exp()


class _ConvNormMish(nn.Module):
    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.convolution = MaskedConv1d(in_channels, width, 3)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return functional.mish(self.norm(self.convolution(x, mask)))


class _UNetBlock(nn.Module):
    """A residual block that is conditioned on the flow's time, followed by a transformer block."""

    def __init__(
        self, in_channels: int, width: int, heads: int, head_width: int, dropout: float
    ) -> None:
        super().__init__()
        self.first = _ConvNormMish(in_channels, width)
        self.second = _ConvNormMish(width, width)
        self.time = nn.Linear(4 * width, width)
        self.shortcut = Linear(in_channels, width)

        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.queries_keys_values = Linear(width, 3 * heads * head_width)
        self.attention_output = Linear(heads * head_width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            Linear(width, 4 * width),
            _SnakeBeta(4 * width),
            Linear(4 * width, width),
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor, time_embedding: Tensor) -> Tensor:
        hidden = self.first(x, mask) + self.time(time_embedding)[:, None]
        x = self.second(hidden, mask) + self.shortcut(x)

        projected = self.queries_keys_values(self.attention_norm(x))
        attended = self_attention(projected, self.heads, mask)
        x = x + self.dropout(self.attention_output(attended))
        return x + self.dropout(self.feed_forward(x))


class UNet(nn.Module):
    """A U-Net with two resolutions: the frame rate ("fine") and half of it ("coarse").

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        width: The number of channels in each block.
        middle_levels: The number of blocks between the down and up paths.
        heads: The number of attention heads.
        head_width: The size of one attention head.
        dropout: The dropout probability.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        width: int,
        middle_levels: int,
        heads: int,
        head_width: int,
        dropout: float,
    ) -> None:
        super().__init__()

        def build_block(block_inputs: int) -> _UNetBlock:
            return _UNetBlock(block_inputs, width, heads, head_width, dropout)

        self.time = nn.Sequential(
            nn.Linear(2 * _N_TIME_FREQUENCIES, 4 * width),
            nn.SiLU(),
            nn.Linear(4 * width, 4 * width),
            nn.Mish(),
        )
        self.fine_down = build_block(in_channels)
        self.coarse_down = build_block(width)
        self.middle = nn.ModuleList(build_block(width) for _ in range(middle_levels))
        self.coarse_up = build_block(2 * width)
        self.fine_up = build_block(2 * width)
        self.down = MaskedConv1d(width, width, 3)
        self.across = MaskedConv1d(width, width, 3)
        self.up = MaskedConv1d(width, width, 3)
        self.last = MaskedConv1d(width, width, 3)
        self.final = _ConvNormMish(width, width)
        self.output = Linear(width, out_channels)
        self.output.weight.data *= 0.1

    def forward(self, x: Tensor, mask: Tensor, time: Tensor) -> Tensor:
        """Predict velocities of shape (batch, frames, out_channels).

        Args:
            x: The input, of shape (batch, frames, in_channels).
            mask: The frames that are not padding, of shape (batch, frames).
            time: The time of the flow, from 0 to 1, of shape (batch,).
        """
        time_embedding = self._embed_time(time)
        n_frames = x.shape[1]
        positions = torch.arange(n_frames, device=x.device)
        even_positions = 2 * torch.arange((n_frames + 1) // 2, device=x.device)
        coarse_mask = mask.index_select(1, even_positions)

        fine_skip = self.fine_down(x, mask, time_embedding)
        x = self.down(fine_skip, mask).index_select(1, even_positions)
        coarse_skip = self.coarse_down(x, coarse_mask, time_embedding)

        x = self.across(coarse_skip, coarse_mask)
        for block in self.middle:
            x = block(x, coarse_mask, time_embedding)

        x = self.coarse_up(torch.cat([x, coarse_skip], dim=-1), coarse_mask, time_embedding)
        x = self.up(x.index_select(1, positions // 2), mask)
        x = self.fine_up(torch.cat([x, fine_skip], dim=-1), mask, time_embedding)
        return self.output(self.final(self.last(x, mask), mask))

    def _embed_time(self, time: Tensor) -> Tensor:
        indices = torch.arange(_N_TIME_FREQUENCIES, device=time.device)
        frequencies = 1000 * torch.exp(indices * (-math.log(1e4) / (_N_TIME_FREQUENCIES - 1)))
        angles = time[:, None] * frequencies
        return self.time(torch.cat([angles.sin(), angles.cos()], dim=1))
