"""A streaming RNN-Transducer (He et al., 2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_number, require_whole
from lt_tts.models.rnnt.decoding import BeamSearch, GreedySearch
from lt_tts.models.rnnt.onnx import EncoderGraph, JointGraph, PredictorGraph
from lt_tts.networks.export import OnnxGraph
from lt_tts.networks.recognition import BLANK, Search, TransducerNetwork
from lt_tts.nn.frames import full_precision, length_mask

#: The hidden and cell states of a stack of LSTM layers, of shape (layers, 2, batch, width).
State = Tensor


class _ResidualLSTM(nn.Module):
    """Pre-norm LSTM layers with residual connections, which let a deep stack learn quickly."""

    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers))
        self.cells = nn.ModuleList(nn.LSTM(width, width, batch_first=True) for _ in range(layers))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        next_states = []
        for norm, lstm, (hidden, cell) in zip(self.norms, self.cells, state, strict=True):
            with full_precision(x):
                output, next_state = lstm(norm(x.to(state.dtype)), (hidden[None], cell[None]))
            x = x + self.dropout(output)
            next_states.append(torch.cat(next_state))
        return x, torch.stack(next_states)


def _stack_frames(x: Tensor, count: int) -> Tensor:
    """Reshape (batch, frames, width) to (batch, frames / count, count * width)."""
    return x.reshape(x.shape[0], -1, count * x.shape[2])


class Encoder(nn.Module):
    """A causal LSTM encoder with a time-reduction layer.

    Args:
        n_mels: The number of mel bins.
        width: The size of the LSTMs.
        stacked_frames: The number of mel frames that are concatenated into one input.
        layers: The numbers of LSTM layers before and after the time reduction.
        reduction: The factor of the time reduction.
        joint_width: The size of an output.
        dropout: The dropout probability after each LSTM layer.
    """

    def __init__(
        self,
        n_mels: int,
        width: int,
        stacked_frames: int,
        layers: tuple[int, int],
        reduction: int,
        joint_width: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self._stacked_frames = stacked_frames
        self._reduction = reduction
        self._layers = layers
        #: The number of mel frames in one output step.
        self.stride = stacked_frames * reduction
        self.input = nn.Linear(stacked_frames * n_mels, width)
        self.lower = _ResidualLSTM(width, layers[0], dropout)
        self.reduce = nn.Linear(reduction * width, width)
        self.upper = _ResidualLSTM(width, layers[1], dropout)
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, joint_width)

    def initial_state(self, batch_size: int) -> State:
        """Return the state before the first frame."""
        return self.input.weight.new_zeros(
            sum(self._layers), 2, batch_size, self.input.out_features
        )

    def forward(self, mel: Tensor, state: State) -> tuple[Tensor, State]:
        """Encode (batch, steps * stride, n_mels) to (batch, steps, joint_width) and a new state."""
        lower_state, upper_state = state.split(self._layers)
        x = self.input(_stack_frames(mel, self._stacked_frames)).relu()
        x, lower_state = self.lower(x, lower_state)
        x = self.reduce(_stack_frames(x, self._reduction))
        x, upper_state = self.upper(x, upper_state)
        return self.output(self.norm(x)), torch.cat([lower_state, upper_state])


class Predictor(nn.Module):
    """The prediction network: an LSTM over the symbols emitted so far.

    Args:
        n_symbols: The size of the alphabet, including the blank.
        width: The size of the embedding and the LSTMs.
        layers: The number of LSTM layers.
        joint_width: The size of an output.
        dropout: The dropout probability.
    """

    def __init__(
        self, n_symbols: int, width: int, layers: int, joint_width: int, dropout: float
    ) -> None:
        super().__init__()
        self.symbols = nn.Embedding(n_symbols, width)
        self.recurrent = _ResidualLSTM(width, layers, dropout)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(width, joint_width, bias=False)

    def initial_state(self, batch_size: int) -> State:
        """Return the state before the first symbol."""
        n_layers = len(self.recurrent.cells)
        return self.symbols.weight.new_zeros(n_layers, 2, batch_size, self.symbols.embedding_dim)

    def forward(self, symbols: Tensor, state: State) -> tuple[Tensor, State]:
        """Map symbol ids (batch, length) to (batch, length, joint_width) and a new state."""
        x, state = self.recurrent(self.dropout(self.symbols(symbols)), state)
        return self.output(self.dropout(x)), state


class Joint(nn.Module):
    """The joint network, which combines an encoder output and a predictor output into logits.

    Args:
        width: The size of both inputs.
        n_symbols: The size of the alphabet, including the blank.
    """

    def __init__(self, width: int, n_symbols: int) -> None:
        super().__init__()
        self.symbols = nn.Linear(width, n_symbols)

    def forward(self, encoded: Tensor, predicted: Tensor | float = 0.0) -> Tensor:
        """Map two inputs that broadcast to (..., width) to logits of shape (..., n_symbols)."""
        return self.symbols((encoded + predicted).relu_())


@register_network("rnnt")
class Transducer(TransducerNetwork):
    """An RNN-Transducer over characters, with unidirectional LSTMs so that it can stream.

    It takes log-mels of shape (batch, frames, n_mels).

    Args:
        n_mels: The number of mel bins.
        n_symbols: The size of the alphabet, including the blank.
        width: The size of the encoder's LSTMs.
        stacked_frames: The number of mel frames that are concatenated into one input.
        lower_layers: The number of encoder layers before the time reduction.
        reduction: The factor of the time reduction.
        upper_layers: The number of encoder layers after the time reduction.
        predictor_width: The size of the prediction network.
        predictor_layers: The number of layers in the prediction network.
        joint_width: The size of the joint network's inputs.
        tail_frames: The frames of silence that are appended to every utterance, which give the
            network time to emit its last word.
        ctc: Whether to add an output layer on the encoder alone, for an auxiliary CTC loss.
            Decoding does not use it.
        dropout: The dropout probability in the encoder.
        predictor_dropout: The dropout probability in the prediction network.
    """

    def __init__(
        self,
        n_mels: int,
        n_symbols: int,
        width: int = 640,
        stacked_frames: int = 2,
        lower_layers: int = 2,
        reduction: int = 2,
        upper_layers: int = 4,
        predictor_width: int = 320,
        predictor_layers: int = 1,
        joint_width: int = 320,
        tail_frames: int = 24,
        ctc: bool = True,
        dropout: float = 0.1,
        predictor_dropout: float = 0.2,
    ) -> None:
        super().__init__(n_mels)
        require_whole("width", width)
        require_whole("stacked_frames", stacked_frames)
        require_whole("lower_layers", lower_layers)
        require_whole("reduction", reduction)
        require_whole("upper_layers", upper_layers)
        require_whole("predictor_width", predictor_width)
        require_whole("predictor_layers", predictor_layers)
        require_whole("joint_width", joint_width)
        require_whole("tail_frames", tail_frames, 0)
        require_number("dropout", dropout, maximum=0.9)
        require_number("predictor_dropout", predictor_dropout, maximum=0.9)

        self._tail_frames = tail_frames
        encoder_layers = (lower_layers, upper_layers)
        self.encoder = Encoder(
            n_mels, width, stacked_frames, encoder_layers, reduction, joint_width, dropout
        )
        self.predictor = Predictor(
            n_symbols, predictor_width, predictor_layers, joint_width, predictor_dropout
        )
        self.joint = Joint(joint_width, n_symbols)
        self.ctc = Joint(joint_width, n_symbols) if ctc else None

    @property
    def stride(self) -> int:
        return self.encoder.stride

    def forward(self, mel: Tensor, frames: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        encoded, steps = self.encode(mel, frames)
        history = functional.pad(labels, (1, 0), value=BLANK)
        predicted, _ = self.predictor(history, self.predictor.initial_state(len(labels)))
        logits = self.joint(encoded[:, :, None], predicted[:, None])
        return logits, encoded, steps

    def encode(self, mel: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        mel = functional.pad(mel, (0, 0, 0, self.closing_frames(mel.shape[1])))
        mel = torch.where(length_mask(frames, mel.shape[1])[..., None], mel, self.silence)
        encoded, _ = self.encode_chunk(mel, self.initial_state(len(mel)))
        steps = (frames + self._tail_frames + self.stride - 1) // self.stride
        return encoded, steps

    def initial_state(self, batch_size: int) -> State:
        return self.encoder.initial_state(batch_size)

    def encode_chunk(self, mel: Tensor, state: State) -> tuple[Tensor, State]:
        return self.encoder(self.mel_scale(mel), state)

    def closing_frames(self, frames: int) -> int:
        frames_to_fill_last_step = -(frames + self._tail_frames) % self.stride
        return self._tail_frames + frames_to_fill_last_step

    def create_search(self, beam: int) -> Search:
        require_whole("beam", beam)
        return GreedySearch(self) if beam == 1 else BeamSearch(self, beam)

    def onnx_graphs(self, info: ModelInfo) -> dict[str, OnnxGraph]:
        """Return the graphs that `lt-tts export --onnx` writes, by file name."""
        return {
            "encoder.onnx": EncoderGraph(self, info.mel_config),
            "predictor.onnx": PredictorGraph(self),
            "joint.onnx": JointGraph(self),
        }
