"""The text encoder of VITS: a transformer with relative positions (Shaw et al., 2018)."""

import torch
from torch import Tensor, nn

from lt_tts.errors import UserError, require_whole
from lt_tts.models.vits.layers import FrameConv
from lt_tts.nn.cpu.layers import Dropout

# Symbols that are farther apart than this have no relative position embedding.
_WINDOW = 4
_FEED_FORWARD_KERNEL = 3


class _RelativeAttention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.query = FrameConv(width, width)
        self.key = FrameConv(width, width)
        self.value = FrameConv(width, width)
        self.output = FrameConv(width, width)
        for layer in (self.query, self.key, self.value):
            nn.init.xavier_uniform_(layer.weight)
        head_width = width // heads
        shape = (1, 2 * _WINDOW + 1, head_width)
        self.relative_keys = nn.Parameter(torch.randn(shape) * head_width**-0.5)
        self.relative_values = nn.Parameter(torch.randn(shape) * head_width**-0.5)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        queries = self._split_heads(self.query(x))
        keys = self._split_heads(self.key(x))
        values = self._split_heads(self.value(x))
        queries = queries * queries.shape[-1] ** -0.5

        # For each query and key, this is the row of the relative embeddings that applies.
        positions = torch.arange(x.shape[1], device=x.device)
        embedding_rows = positions - positions[:, None] + _WINDOW
        scores = queries @ keys.mT
        scores = scores + _gather_or_zero(queries @ self.relative_keys.mT, embedding_rows)
        scores = scores.masked_fill(mask.mT[:, None] == 0, -1e4)
        weights = self.dropout(scores.softmax(dim=-1))

        # For each query and row of the relative embeddings, this is the key that it applies to.
        neighbors = positions[:, None] + torch.arange(-_WINDOW, _WINDOW + 1, device=x.device)
        attended = weights @ values + _gather_or_zero(weights, neighbors) @ self.relative_values
        return self.output(attended.transpose(1, 2).flatten(2))

    def _split_heads(self, x: Tensor) -> Tensor:
        """Reshape (batch, symbols, width) to (batch, heads, symbols, width / heads)."""
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)


def _gather_or_zero(x: Tensor, columns: Tensor) -> Tensor:
    """Return `x[:, :, i, columns[i, j]]` for every i and j, or 0 where that is out of range."""
    is_valid = (columns >= 0) & (columns < x.shape[-1])
    index = (columns * is_valid).expand(*x.shape[:2], -1, -1)
    return x.gather(-1, index) * is_valid


class _TransformerBlock(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention = _RelativeAttention(width, heads, dropout)
        self.widen = FrameConv(width, hidden, _FEED_FORWARD_KERNEL)
        self.narrow = FrameConv(hidden, width, _FEED_FORWARD_KERNEL)
        self.first_norm = nn.LayerNorm(width)
        self.second_norm = nn.LayerNorm(width)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.first_norm(x + self.dropout(self.attention(x, mask)))
        hidden = self.dropout(self.widen(x * mask).relu())
        return self.second_norm(x + self.dropout(self.narrow(hidden * mask)))


class TextEncoder(nn.Module):
    """Encodes symbols, and predicts the prior distribution of each symbol's latent frames.

    Args:
        n_symbols: The size of the symbol table.
        width: The number of channels. It must be even and a multiple of `heads`.
        hidden: The number of channels inside a feed-forward layer.
        heads: The number of attention heads.
        layers: The number of transformer blocks.
        dropout: The dropout probability.
    """

    def __init__(
        self, n_symbols: int, width: int, hidden: int, heads: int, layers: int, dropout: float
    ) -> None:
        super().__init__()
        require_whole("heads", heads)
        if width % heads or width % 2:
            raise UserError(f"width ({width}) must be even, and a multiple of heads ({heads}).")
        self.symbols = nn.Embedding(n_symbols, width)
        nn.init.normal_(self.symbols.weight, std=width**-0.5)
        self.blocks = nn.ModuleList(
            _TransformerBlock(width, hidden, heads, dropout) for _ in range(layers)
        )
        self.prior = FrameConv(width, 2 * width)

    def forward(self, symbols: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Encode symbol ids of shape (batch, symbols), given a mask of shape (batch, symbols, 1).

        Returns:
            The hidden states, of shape (batch, symbols, width), and the prior's means followed by
            its log standard deviations, of shape (batch, symbols, 2 * width).
        """
        x = self.symbols(symbols) * self.symbols.embedding_dim**0.5
        for block in self.blocks:
            x = block(x, mask)
        return x * mask, self.prior(x) * mask
