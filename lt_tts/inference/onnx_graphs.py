"""The ONNX graphs of the model kinds whose inputs are known: vocoders, voices and classifiers."""

from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.artifacts.info import ModelInfo
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.errors import UserError
from lt_tts.networks.export import OnnxGraph, example_mel
from lt_tts.networks.voice import VoiceNetwork
from lt_tts.text.symbols import is_sound


def build_graphs(network: Any, info: ModelInfo) -> dict[str, OnnxGraph]:
    """Return a model's graphs by file name.

    A network can define its own in a method `onnx_graphs(info)`. Otherwise its kind decides.
    """
    if hasattr(network, "onnx_graphs"):
        return network.onnx_graphs(info)
    graph_classes = {"vocoder": _VocoderGraph, "voice": _VoiceGraph, "classifier": _ClassifierGraph}
    if info.kind == "codec":
        raise UserError("A codec cannot be exported to ONNX. Leave out --onnx.")
    if info.kind not in graph_classes:
        raise UserError(
            f"lt_tts does not know the inputs of {type(network).__name__}. Leave out --onnx, and "
            "give the result of lt_tts.load to torch.onnx.export."
        )
    return {"model.onnx": graph_classes[info.kind](network, info)}


class NoisyAudioGraph(OnnxGraph):
    """A graph whose first output is audio that depends on noise which cannot be turned off.

    No two runs give the same samples, so the export compares spectra instead.

    Args:
        mel_config: The settings of the spectra.
    """

    def __init__(self, mel_config: MelConfig) -> None:
        super().__init__()
        self._mel_config = mel_config

    def spectral_distance(self, first: Tensor, second: Tensor) -> float:
        """Return the difference of two mel spectrograms, relative to the size of the second.

        Args:
            first: Audio of shape (1, samples).
            second: Audio of the same shape.
        """
        transform = MelTransform(self._mel_config)
        # Padding with silence lets audio be shorter than a window.
        audio = nn.functional.pad(torch.cat([first, second]), (0, self._mel_config.n_fft))
        mels = (self._mel_config.nats * transform(audio)).exp()
        return float((mels[0] - mels[1]).abs().sum() / mels[1].sum())


class _VocoderGraph(OnnxGraph):
    """From unnormalized log-mels, and noise if the generator takes any, to audio."""

    output_names = ("audio",)

    def __init__(self, generator: nn.Module, info: ModelInfo) -> None:
        super().__init__()
        self.generator = generator
        self.transform = MelTransform(info.mel_config, info.mel_statistics)
        self._noise_channels = getattr(generator, "noise_channels", 0)
        self._noise_per_frame = getattr(generator, "noise_per_frame", False)

    def forward(self, mel: Tensor, noise: Tensor | None = None) -> Tensor:
        mel = self.transform.standardized(mel)
        if noise is None:
            return self.generator(mel)
        return self.generator(mel, noise)

    def example_inputs(self, length: int) -> dict[str, Tensor]:
        inputs = {"mel": example_mel(self.transform.config, length)}
        if self._noise_channels and self._noise_per_frame:
            inputs["noise"] = torch.randn(1, length, self._noise_channels)
        elif self._noise_channels:
            inputs["noise"] = torch.randn(1, self._noise_channels)
        return inputs

    def dynamic_axes(self) -> dict[str, int]:
        if self._noise_per_frame:
            return {"mel": 2, "noise": 1}
        return {"mel": 2}


class _VoiceGraph(OnnxGraph):
    """From symbols, their types, a speaker and the controls to mels or audio."""

    length_unit = "symbols"

    def __init__(self, network: VoiceNetwork, info: ModelInfo) -> None:
        super().__init__()
        self.network = network
        self.output_names = ("audio",) if network.gives_audio else ("mel",)
        self._table = network.frontend_class.load_table(info.text)
        self._speaker_count = len(info.speakers)
        self._controls = [name for name in network.controls if name not in network.fixed_in_onnx]
        # A network that has no ONNX form raises its error here, before the slow tracing.
        network.onnx_forward(self.example_inputs(8))

    def forward(self, *inputs: Tensor) -> Tensor:
        names = ("symbols", "timing", "speaker", *self._controls)
        return self.network.onnx_forward(dict(zip(names, inputs, strict=True)))

    def example_inputs(self, length: int) -> dict[str, Tensor]:
        _, ids, symbol_types = self._table.sequence(self._random_tokens(length))
        inputs = {
            "symbols": torch.tensor([ids[:length]]),
            "timing": torch.tensor([symbol_types[:length]]),
            "speaker": torch.randint(self._speaker_count, (1,)),
        }
        for name in self._controls:
            inputs[name] = self._example_control(name)
        return inputs

    def dynamic_axes(self) -> dict[str, int]:
        return {"symbols": 1, "timing": 1}

    def _random_tokens(self, count: int) -> str:
        """Return random tokens. The first is never a pause, so that the output is not empty."""
        tokens = sorted(symbol for symbol in self._table.known if len(symbol) == 1)
        first = max(filter(is_sound, tokens))
        indices = torch.randint(len(tokens), (count,)).tolist()
        return first + "".join(tokens[index] for index in indices)

    def _example_control(self, name: str) -> Tensor:
        """Return a value near the default, or 0 if the control may scale random noise."""
        spec = self.network.control_spec(name)
        if spec is None or spec.scales_noise:
            return torch.zeros(1)
        default = float(self.network.controls[name])
        if spec.integer:
            return torch.tensor([default])
        # Also shift the value, so that a control whose default is 0 takes part in the comparison.
        value = default + (torch.rand(1) - 0.5) * 0.4 * (abs(default) or 1.0)
        return value.clamp(spec.minimum, spec.maximum)


class _ClassifierGraph(OnnxGraph):
    """From log-mels to class probabilities."""

    output_names = ("probabilities",)

    def __init__(self, network: nn.Module, info: ModelInfo) -> None:
        super().__init__()
        self.network = network
        self._mel_config = info.mel_config

    def forward(self, mel: Tensor) -> Tensor:
        frames = torch.full((1,), mel.shape[2])
        return self.network(mel.mT, frames).softmax(-1)

    def example_inputs(self, length: int) -> dict[str, Tensor]:
        return {"mel": example_mel(self._mel_config, length)}

    def dynamic_axes(self) -> dict[str, int]:
        return {"mel": 2}
