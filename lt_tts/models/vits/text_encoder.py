"""A transformer with relative positions, from symbols to the prior over latent frames."""

import torch
from torch import Tensor, nn

from lt_tts.errors import UserError, require_whole
from lt_tts.models.vits.layers import FrameConv
from lt_tts.nn.cpu.layers import Dropout

_REACH = 4  # symbols further apart than this have no relative position
_KERNEL = 3


class _RelativeAttention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, size = heads, width // heads
        self.query, self.key, self.value, self.output = (FrameConv(width, width) for _ in range(4))
        for layer in (self.query, self.key, self.value):
            nn.init.xavier_uniform_(layer.weight)
        self.relative_keys = nn.Parameter(torch.randn(1, 2 * _REACH + 1, size) * size**-0.5)
        self.relative_values = nn.Parameter(torch.randn(1, 2 * _REACH + 1, size) * size**-0.5)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        queries, keys, values = (
            layer(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        queries = queries * queries.shape[-1] ** -0.5
        places = torch.arange(x.shape[1], device=x.device)
        offsets = places - places[:, None] + _REACH
        scores = queries @ keys.mT + _pick(queries @ self.relative_keys.mT, offsets)
        weights = self.dropout(scores.masked_fill(mask.mT[:, None] == 0, -1e4).softmax(dim=-1))
        neighbours = places[:, None] + torch.arange(-_REACH, _REACH + 1, device=x.device)
        seen = weights @ values + _pick(weights, neighbours) @ self.relative_values
        return self.output(seen.transpose(1, 2).flatten(2))


def _pick(rows: Tensor, columns: Tensor) -> Tensor:
    """`rows[..., i, columns[i, j]]`, and 0 where there is no such column."""
    inside = (columns >= 0) & (columns < rows.shape[-1])
    return rows.gather(-1, (columns * inside).expand(*rows.shape[:2], -1, -1)) * inside


class _Block(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention = _RelativeAttention(width, heads, dropout)
        self.widen, self.narrow = (
            FrameConv(width, hidden, _KERNEL),
            FrameConv(hidden, width, _KERNEL),
        )
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.first_norm(x + self.dropout(self.attention(x, mask)))
        change = self.narrow(self.dropout(self.widen(x * mask).relu()) * mask)
        return self.second_norm(x + self.dropout(change))


class TextEncoder(nn.Module):
    def __init__(
        self, n_symbols: int, width: int, hidden: int, heads: int, layers: int, dropout: float
    ) -> None:
        super().__init__()
        require_whole("heads", heads)
        if width % heads or width % 2:
            raise UserError(f"width ({width}) must be even, and a multiple of heads ({heads}).")
        self.symbols = nn.Embedding(n_symbols, width)
        nn.init.normal_(self.symbols.weight, std=width**-0.5)
        self.blocks = nn.ModuleList(_Block(width, hidden, heads, dropout) for _ in range(layers))
        self.prior = FrameConv(width, 2 * width)

    def forward(self, symbols: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The encoded symbols, and each one's means followed by its log deviations."""
        x = self.symbols(symbols) * self.symbols.embedding_dim**0.5
        for block in self.blocks:
            x = block(x, mask)
        return x * mask, self.prior(x) * mask
