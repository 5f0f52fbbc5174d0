"""Kokoro's two encoders of phonemes: one for prosody, and one for pronunciation."""

from torch import Tensor, nn
from torch.nn import functional

from lt_tts.models.kokoro.layers import BidirectionalLSTM, Conv

#: The most symbols that Kokoro reads at once, including the boundary at each end.
MAX_SYMBOLS = 512

_BERT_EPSILON = 1e-12
_TEXT_LAYERS = 3
_TEXT_KERNEL = 5


class PhonemeBert(nn.Module):
    """PL-BERT (Li et al., 2023), an ALBERT that applies one transformer layer repeatedly.

    Args:
        n_symbols: The size of the vocabulary.
        embedding_width: The width of the embeddings.
        width: The width of the transformer layer.
        feedforward_width: The width of its hidden layer.
        heads: The number of attention heads.
        layers: How many times the layer is applied.
    """

    def __init__(
        self,
        n_symbols: int,
        embedding_width: int,
        width: int,
        feedforward_width: int,
        heads: int,
        layers: int,
    ) -> None:
        super().__init__()
        self.heads = heads
        self.layers = layers
        self.symbols = nn.Embedding(n_symbols, embedding_width)
        self.positions = nn.Embedding(MAX_SYMBOLS, embedding_width)
        self.segments = nn.Embedding(2, embedding_width)
        self.embedding_norm = nn.LayerNorm(embedding_width, _BERT_EPSILON)
        self.input = nn.Linear(embedding_width, width)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.attention_output = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, _BERT_EPSILON)
        self.feedforward = nn.Linear(width, feedforward_width)
        self.feedforward_output = nn.Linear(feedforward_width, width)
        self.feedforward_norm = nn.LayerNorm(width, _BERT_EPSILON)

    def forward(self, symbols: Tensor) -> Tensor:
        """Encode ids of shape (batch, symbols) as (batch, symbols, width)."""
        x = self.symbols(symbols) + self.segments.weight[0]
        x = x + self.positions.weight[: symbols.shape[1]]
        x = self.input(self.embedding_norm(x))
        for _ in range(self.layers):
            x = self.attention_norm(x + self._attend(x))
            hidden = functional.gelu(self.feedforward(x), approximate="tanh")
            x = self.feedforward_norm(x + self.feedforward_output(hidden))
        return x

    def _attend(self, x: Tensor) -> Tensor:
        query, key, value = (
            projection(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for projection in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        return self.attention_output(attended.transpose(1, 2).flatten(2))


class TextEncoder(nn.Module):
    """Encodes phonemes for the decoder, with convolutions and an LSTM.

    Args:
        n_symbols: The size of the vocabulary.
        width: The width of every layer.
    """

    def __init__(self, n_symbols: int, width: int) -> None:
        super().__init__()
        self.symbols = nn.Embedding(n_symbols, width)
        self.convs = nn.ModuleList()
        self.norms = nn.ModuleList()
        for _ in range(_TEXT_LAYERS):
            self.convs.append(Conv(width, width, _TEXT_KERNEL, padding=_TEXT_KERNEL // 2))
            self.norms.append(nn.LayerNorm(width))
        self.lstm = BidirectionalLSTM(width, width)

    def forward(self, symbols: Tensor) -> Tensor:
        """Encode ids of shape (batch, symbols) as (batch, symbols, width)."""
        x = self.symbols(symbols)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = functional.leaky_relu(norm(conv(x)), 0.2)
        return self.lstm(x)
