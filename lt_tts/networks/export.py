"""The classes with which a network declares how it is exported."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.artifacts.info import ModelInfo
from lt_tts.audio import MelConfig, MelTransform


@dataclass(frozen=True)
class Exporter:
    """A format that `lt-tts export` can write next to the weights.

    A network lists its formats in the class attribute `exporters`, a mapping from a name to an
    `Exporter`. Each name becomes a flag: `exporters = {"piper": ...}` gives `--piper`.

    Args:
        description: What is written, for the command's help.
        build_files: A function of the network, its `ModelInfo` and the name of the output folder.
            It returns the content of each file by its path relative to that folder. It writes
            nothing itself, so an export that fails leaves the folder unchanged.
    """

    description: str
    build_files: Callable[[Any, ModelInfo, str], Mapping[str, bytes]]


class OnnxGraph(nn.Module):
    """A module that is traced into one ONNX file.

    A subclass names its outputs, and implements `forward` and `example_inputs`.
    """

    output_names: tuple[str, ...]
    #: What the dynamic axes count. It is also their name in the graph.
    length_unit = "frames"

    def example_inputs(self, length: int) -> dict[str, Tensor]:
        """Return random arguments for `forward`, in order and by their names in the graph."""
        raise NotImplementedError

    def dynamic_axes(self) -> dict[str, int]:
        """Return, by input name, the axis that may have any length."""
        return {}


def example_mel(config: MelConfig, frames: int) -> Tensor:
    """Return a log-mel spectrogram of shape (1, bins, frames) with the levels of speech."""
    samples = frames * config.hop_length + config.n_fft
    cycles = torch.arange(samples) * 140 / config.sample_rate
    noisy_sawtooth = 0.2 * (cycles % 1 - 0.5) + 0.003 * torch.randn(samples)
    mel = MelTransform(config).without_padding(noisy_sawtooth[None])
    return mel[..., :frames].contiguous()
