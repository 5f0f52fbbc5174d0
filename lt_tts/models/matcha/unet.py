"""Matcha-TTS's decoder: a U-Net over frames, with a transformer block after each residual one."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.nn.cpu.layers import Linear
from lt_tts.nn.sequence import Convolution


class _Snake(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.log_rate, self.log_size = (nn.Parameter(torch.zeros(width)) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + (x * self.log_rate.exp()).sin().square() * (-self.log_size).exp()


class _Layer(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.convolution, self.norm = Convolution(inputs, width, 3), nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return functional.mish(self.norm(self.convolution(x, mask)))


class _Level(nn.Module):
    def __init__(
        self, inputs: int, width: int, heads: int, head_width: int, dropout: float
    ) -> None:
        super().__init__()
        self.first, self.second = _Layer(inputs, width), _Layer(width, width)
        self.time, self.shortcut = nn.Linear(4 * width, width), Linear(inputs, width)
        self.heads, self.attention_norm = heads, nn.LayerNorm(width)
        self.queries_keys_values = Linear(width, 3 * heads * head_width)
        self.attention_output = Linear(heads * head_width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            Linear(width, 4 * width),
            _Snake(4 * width),
            Linear(4 * width, width),
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor, time: Tensor) -> Tensor:
        x = self.second(self.first(x, mask) + self.time(time)[:, None], mask) + self.shortcut(x)
        parts = self.queries_keys_values(self.attention_norm(x)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)
        seen = functional.scaled_dot_product_attention(queries, keys, values, mask[:, None, None])
        x = x + self.dropout(self.attention_output(seen.transpose(1, 2).flatten(2)))
        return x + self.dropout(self.feed_forward(x))


class UNet(nn.Module):
    """From (batch, frames, inputs), a mask (batch, frames) and times (batch,) to velocities."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int,
        middle_levels: int,
        heads: int,
        head_width: int,
        dropout: float,
    ) -> None:
        super().__init__()

        def level(size: int) -> _Level:
            return _Level(size, width, heads, head_width, dropout)

        self.time = nn.Sequential(
            nn.Linear(160, 4 * width), nn.SiLU(), nn.Linear(4 * width, 4 * width), nn.Mish()
        )
        self.fine_down, self.coarse_down = level(inputs), level(width)
        self.middle = nn.ModuleList(level(width) for _ in range(middle_levels))
        self.coarse_up, self.fine_up = level(2 * width), level(2 * width)
        self.down, self.across, self.up, self.last = (
            Convolution(width, width, 3) for _ in range(4)
        )
        self.final, self.output = _Layer(width, width), Linear(width, outputs)
        self.output.weight.data *= 0.1

    def forward(self, x: Tensor, mask: Tensor, time: Tensor) -> Tensor:
        rates = 1000 * torch.exp(torch.arange(80, device=x.device) * (-math.log(1e4) / 79))
        angles = time[:, None] * rates
        time = self.time(torch.cat([angles.sin(), angles.cos()], dim=1))
        places = torch.arange(x.shape[1], device=x.device)
        evens = 2 * torch.arange((x.shape[1] + 1) // 2, device=x.device)
        coarse_mask = mask.index_select(1, evens)
        fine = self.fine_down(x, mask, time)
        coarse = self.coarse_down(self.down(fine, mask).index_select(1, evens), coarse_mask, time)
        x = self.across(coarse, coarse_mask)
        for level in self.middle:
            x = level(x, coarse_mask, time)
        x = self.coarse_up(torch.cat([x, coarse], dim=-1), coarse_mask, time)
        x = self.up(x.index_select(1, places // 2), mask)
        x = self.fine_up(torch.cat([x, fine], dim=-1), mask, time)
        return self.output(self.final(self.last(x, mask), mask))
