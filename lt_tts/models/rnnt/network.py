"""A streaming RNN-Transducer (He and others, 2019)."""

import torch
from torch import Tensor, nn

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_number, require_whole
from lt_tts.models.rnnt.decoding import BeamSearch, GreedySearch
from lt_tts.models.rnnt.onnx import EncoderGraph, JointGraph, PredictorGraph
from lt_tts.networks.export import OnnxGraph
from lt_tts.networks.recognition import BLANK, Search, TransducerNetwork
from lt_tts.nn.frames import full_precision, length_mask

# The hidden and the cell state of every layer: (layers, 2, batch, width).
State = Tensor


class _Recurrent(nn.Module):
    """LSTM layers, each with a shortcut round it, so that a deep stack learns from the start."""

    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers))
        self.cells = nn.ModuleList(nn.LSTM(width, width, batch_first=True) for _ in range(layers))
        self.dropout = nn.Dropout(dropout)

    def forward(self, values: Tensor, state: State) -> tuple[Tensor, State]:
        after = []
        for norm, cell, (hidden, memory) in zip(self.norms, self.cells, state, strict=True):
            with full_precision(values):
                output, carried = cell(norm(values.to(state.dtype)), (hidden[None], memory[None]))
            values = values + self.dropout(output)
            after.append(torch.cat(carried))
        return values, torch.stack(after)


class Encoder(nn.Module):
    """No frame depends on a later one. It takes a multiple of `stride` frames at a time."""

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
        self._stacked, self._reduction, self._layers = stacked_frames, reduction, layers
        self.stride = stacked_frames * reduction
        self.input = nn.Linear(stacked_frames * n_mels, width)
        self.lower = _Recurrent(width, layers[0], dropout)
        self.reduce = nn.Linear(reduction * width, width)
        self.upper = _Recurrent(width, layers[1], dropout)
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, joint_width)

    def start(self, batch_size: int) -> State:
        weight = self.input.weight
        return weight.new_zeros(sum(self._layers), 2, batch_size, len(weight))

    def forward(self, mel: Tensor, state: State) -> tuple[Tensor, State]:
        lower, upper = state.split(self._layers)
        values, lower = self.lower(self.input(_joined(mel, self._stacked)).relu(), lower)
        values, upper = self.upper(self.reduce(_joined(values, self._reduction)), upper)
        return self.output(self.norm(values)), torch.cat([lower, upper])


class Predictor(nn.Module):
    def __init__(
        self, n_symbols: int, width: int, layers: int, joint_width: int, dropout: float
    ) -> None:
        super().__init__()
        self.symbols = nn.Embedding(n_symbols, width)
        self.recurrent = _Recurrent(width, layers, dropout)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(width, joint_width, bias=False)

    def start(self, batch_size: int) -> State:
        weight = self.symbols.weight
        return weight.new_zeros(len(self.recurrent.cells), 2, batch_size, weight.shape[1])

    def forward(self, symbols: Tensor, state: State) -> tuple[Tensor, State]:
        values, state = self.recurrent(self.dropout(self.symbols(symbols)), state)
        return self.output(self.dropout(values)), state


class Joint(nn.Module):
    def __init__(self, width: int, n_symbols: int) -> None:
        super().__init__()
        self.symbols = nn.Linear(width, n_symbols)

    def forward(self, encoded: Tensor, predicted: Tensor | float = 0.0) -> Tensor:
        return self.symbols((encoded + predicted).relu_())


@register_network("rnnt")
class Transducer(TransducerNetwork):
    """Every utterance is followed by `tail_frames` of silence, in which to finish its last word.

    `ctc` adds an output on the encoder alone, whose loss helps training. Decoding does not use it.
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
        for name, value in (
            ("width", width),
            ("stacked_frames", stacked_frames),
            ("lower_layers", lower_layers),
            ("reduction", reduction),
            ("upper_layers", upper_layers),
            ("predictor_width", predictor_width),
            ("predictor_layers", predictor_layers),
            ("joint_width", joint_width),
        ):
            require_whole(name, value)
        require_whole("tail_frames", tail_frames, 0)
        require_number("dropout", dropout, most=0.9)
        require_number("predictor_dropout", predictor_dropout, most=0.9)
        self._tail, layers = tail_frames, (lower_layers, upper_layers)
        self.encoder = Encoder(
            n_mels, width, stacked_frames, layers, reduction, joint_width, dropout
        )
        self.predictor = Predictor(
            n_symbols, predictor_width, predictor_layers, joint_width, predictor_dropout
        )
        self.joint = Joint(joint_width, n_symbols)
        self.ctc = Joint(joint_width, n_symbols) if ctc else None

    def forward(self, mel: Tensor, frames: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Logits (batch, steps, labels + 1, symbols), and what `encode` gives."""
        encoded, steps = self.encode(mel, frames)
        history = nn.functional.pad(labels, (1, 0), value=BLANK)
        predicted, _ = self.predictor(history, self.predictor.start(len(labels)))
        return self.joint(encoded[:, :, None], predicted[:, None]), encoded, steps

    def encode(self, mel: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Whole utterances, as (batch, steps, joint_width), and the steps of each."""
        stride = self.encoder.stride
        mel = nn.functional.pad(mel, (0, 0, 0, self.closing_frames(mel.shape[1])))
        mel = torch.where(length_mask(frames, mel.shape[1])[..., None], mel, self.silence)
        encoded, _ = self.encode_chunk(mel, self.encoder.start(len(mel)))
        return encoded, (frames + self._tail + stride - 1) // stride

    def encode_chunk(self, mel: Tensor, state: State) -> tuple[Tensor, State]:
        return self.encoder(self.mel_scale(mel), state)

    @property
    def stride(self) -> int:
        return self.encoder.stride

    def initial_state(self, batch_size: int) -> State:
        return self.encoder.start(batch_size)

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

    def closing_frames(self, frames: int) -> int:
        """The silence after so many frames: the tail, and what fills the last step."""
        return self._tail + -(frames + self._tail) % self.encoder.stride


def _joined(values: Tensor, count: int) -> Tensor:
    """Each `count` frames side by side."""
    return values.reshape(values.shape[0], -1, count * values.shape[2])
