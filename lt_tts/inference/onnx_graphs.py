"""Each kind of model as the graphs that ONNX is given, with examples of their inputs."""

from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.artifacts.info import ModelInfo
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.errors import UserError
from lt_tts.models.rnnt.network import Transducer
from lt_tts.networks.voice import VoiceNetwork
from lt_tts.text.symbol_types import symbol_types_of


class Graph(nn.Module):
    outputs: tuple[str, ...]
    unit = "frames"

    def example(self, length: int) -> dict[str, Tensor]:
        raise NotImplementedError

    def length_axes(self) -> dict[str, int]:
        """The axis of each input that may have any length."""
        return {}


def graphs_of(network: Any, info: ModelInfo) -> dict[str, Graph]:
    """By file name."""
    if info.kind == "recognizer":
        return {
            "encoder.onnx": _EncoderGraph(network, info),
            "predictor.onnx": _PredictorGraph(network),
            "joint.onnx": _JointGraph(network),
        }
    graphs = {"vocoder": _VocoderGraph, "voice": _VoiceGraph, "classifier": _ClassifierGraph}
    if info.kind not in graphs:
        raise UserError(
            f"lt_tts does not know the inputs of {type(network).__name__}. Leave out --onnx, and "
            "give the result of lt_tts.load to torch.onnx.export."
        )
    return {"model.onnx": graphs[info.kind](network, info)}


class _VocoderGraph(Graph):
    outputs = ("audio",)

    def __init__(self, generator: nn.Module, info: ModelInfo) -> None:
        super().__init__()
        self.generator = generator
        self.transform = MelTransform(info.mel_config, info.mel_statistics)
        self._noise = getattr(generator, "noise_channels", 0)
        self._per_frame = getattr(generator, "noise_per_frame", False)

    def forward(self, mel: Tensor, noise: Tensor | None = None) -> Tensor:
        return self.generator(self.transform.standardized(mel), *([] if noise is None else [noise]))

    def example(self, length: int) -> dict[str, Tensor]:
        inputs = {"mel": _buzz(self.transform.config, length)}
        if self._noise:
            inputs["noise"] = torch.randn(1, *([length] if self._per_frame else []), self._noise)
        return inputs

    def length_axes(self) -> dict[str, int]:
        return {"mel": 2, "noise": 1} if self._per_frame else {"mel": 2}


class _VoiceGraph(Graph):
    unit = "symbols"

    def __init__(self, network: VoiceNetwork, info: ModelInfo) -> None:
        super().__init__()
        self.network, self.outputs = network, ("audio" if network.gives_audio else "mel",)
        self._symbols, self._speakers = info.text["symbols"], len(info.speakers)
        self._controls = [name for name in network.controls if name not in network.fixed_in_onnx]
        self._has_blanks = "id_map" in info.text
        network.onnx_forward(self.example(8))  # one that has none says so here

    def forward(self, *inputs: Tensor) -> Tensor:
        names = ("symbols", "timing", "speaker", *self._controls)
        return self.network.onnx_forward(dict(zip(names, inputs, strict=True)))

    def example(self, length: int) -> dict[str, Tensor]:
        ids = torch.randint(1, len(self._symbols), (1, length))
        ids[0, 1] = len(self._symbols) - 1  # the table is sorted, so this is not a pause
        timing = torch.tensor([symbol_types_of([self._symbols[at] for at in ids[0]])])
        inputs = {
            "symbols": ids,
            "timing": torch.ones_like(ids) if self._has_blanks else timing,
            "speaker": torch.randint(self._speakers, (1,)),
        }
        for name in self._controls:  # any others are 0, since the runtimes' noise differs
            is_factor = name in ("speed", "pitch")
            inputs[name] = 0.8 + 0.4 * torch.rand(1) if is_factor else torch.zeros(1)
        return inputs

    def length_axes(self) -> dict[str, int]:
        return {"symbols": 1, "timing": 1}


class _ClassifierGraph(Graph):
    outputs = ("probabilities",)

    def __init__(self, network: nn.Module, info: ModelInfo) -> None:
        super().__init__()
        self.network, self._mel = network, info.mel_config

    def forward(self, mel: Tensor) -> Tensor:
        return self.network(mel.mT, torch.full((1,), mel.shape[2])).softmax(-1)

    def example(self, length: int) -> dict[str, Tensor]:
        return {"mel": _buzz(self._mel, length)}

    def length_axes(self) -> dict[str, int]:
        return {"mel": 2}


class _EncoderGraph(Graph):
    """One step at a time, since the exporter would unroll an LSTM over the length it saw."""

    outputs = ("encoded", "next_state")

    def __init__(self, network: Transducer, info: ModelInfo) -> None:
        super().__init__()
        self.network, self._mel = network, info.mel_config

    def forward(self, mel: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        encoded, state = self.network.encode_more(mel.mT, state)
        return encoded[:, 0], state

    def example(self, length: int) -> dict[str, Tensor]:
        encoder = self.network.encoder
        return {"mel": _buzz(self._mel, encoder.stride), "state": encoder.start(1).uniform_(-1, 1)}


class _PredictorGraph(Graph):
    outputs = ("predicted", "next_state")

    def __init__(self, network: Transducer) -> None:
        super().__init__()
        self.predictor = network.predictor

    def forward(self, symbol: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        predicted, state = self.predictor(symbol[None], state)
        return predicted[:, 0], state

    def example(self, length: int) -> dict[str, Tensor]:
        symbol = torch.randint(self.predictor.symbols.num_embeddings, (1,))
        return {"symbol": symbol, "state": self.predictor.start(1).uniform_(-1, 1)}


class _JointGraph(Graph):
    outputs = ("logits",)

    def __init__(self, network: Transducer) -> None:
        super().__init__()
        self.joint = network.joint

    def forward(self, encoded: Tensor, predicted: Tensor) -> Tensor:
        return self.joint(encoded, predicted)

    def example(self, length: int) -> dict[str, Tensor]:
        width = self.joint.symbols.in_features
        return {"encoded": torch.randn(1, width), "predicted": torch.randn(1, width)}


def _buzz(config: MelConfig, frames: int) -> Tensor:
    """The mels of a buzz in a little noise, which are as loud as those of speech."""
    cycles = torch.arange(frames * config.hop_length + config.n_fft) * 140 / config.sample_rate
    audio = 0.2 * (cycles % 1 - 0.5) + 0.003 * torch.randn(len(cycles))
    return MelTransform(config).without_padding(audio[None])[..., :frames].contiguous()
