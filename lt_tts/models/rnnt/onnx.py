"""The RNN-Transducer as three ONNX graphs: encoder, predictor and joint network."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from lt_tts.audio import MelConfig
from lt_tts.networks.export import OnnxGraph, example_mel

if TYPE_CHECKING:
    from lt_tts.models.rnnt.network import Transducer


class EncoderGraph(OnnxGraph):
    """One step of the encoder. The exporter would unroll a longer LSTM to the traced length.

    It maps `mel`, of shape (1, bins, stride), and `state` to (1, joint_width) and the next state.

    Args:
        network: The transducer.
        mel_config: The settings of its mels, for the example input.
    """

    output_names = ("encoded", "next_state")

    def __init__(self, network: "Transducer", mel_config: MelConfig) -> None:
        super().__init__()
        self.network = network
        self._mel_config = mel_config

    def forward(self, mel: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        encoded, state = self.network.encode_chunk(mel.mT, state)
        return encoded[:, 0], state

    def example_inputs(self, length: int) -> dict[str, Tensor]:
        return {
            "mel": example_mel(self._mel_config, self.network.stride),
            "state": self.network.initial_state(1).uniform_(-1, 1),
        }


class PredictorGraph(OnnxGraph):
    """One step of the prediction network.

    It maps `symbol`, of shape (1,), and `state` to (1, joint_width) and the next state.

    Args:
        network: The transducer.
    """

    output_names = ("predicted", "next_state")

    def __init__(self, network: "Transducer") -> None:
        super().__init__()
        self.predictor = network.predictor

    def forward(self, symbol: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        predicted, state = self.predictor(symbol[None], state)
        return predicted[:, 0], state

    def example_inputs(self, length: int) -> dict[str, Tensor]:
        symbol = torch.randint(self.predictor.symbols.num_embeddings, (1,))
        return {"symbol": symbol, "state": self.predictor.initial_state(1).uniform_(-1, 1)}


class JointGraph(OnnxGraph):
    """The joint network, for one encoder output and one predictor output.

    It maps two inputs of shape (1, joint_width) to logits of shape (1, symbols).

    Args:
        network: The transducer.
    """

    output_names = ("logits",)

    def __init__(self, network: "Transducer") -> None:
        super().__init__()
        self.joint = network.joint

    def forward(self, encoded: Tensor, predicted: Tensor) -> Tensor:
        return self.joint(encoded, predicted)

    def example_inputs(self, length: int) -> dict[str, Tensor]:
        width = self.joint.symbols.in_features
        return {"encoded": torch.randn(1, width), "predicted": torch.randn(1, width)}
