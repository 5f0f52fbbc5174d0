"""Export a Kokoro voice as the two files that the kokoro-onnx package loads."""

import io
import logging
import zipfile
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from lt_tts.artifacts.info import ModelInfo
from lt_tts.inference.onnx_export import export_graph
from lt_tts.inference.onnx_graphs import NoisyAudioGraph
from lt_tts.models.kokoro.frontend import MAX_PHONEMES, KokoroTable
from lt_tts.networks import Exporter

if TYPE_CHECKING:
    from lt_tts.models.kokoro.network import Kokoro

MODEL_FILE = "kokoro/model.onnx"
VOICES_FILE = "kokoro/voices.npz"

# Random ids would give sounds that are not speech, which say little about the graph.
_EXAMPLE = "ðə wˈɔTəɹ wʌz kˈOld, sˌO wi wˈɔkt bˈæk tə ðə lˈɪTᵊl hˈWs bəsˈId ðə ʧˈɜɹʧ ænd wˈATᵻd."  # noqa: RUF001

log = logging.getLogger(__name__)


class KokoroGraph(NoisyAudioGraph):
    """Kokoro with the inputs of the published ONNX file. It also returns the durations."""

    output_names = ("waveform", "duration")
    length_unit = "symbols"

    def __init__(self, network: "Kokoro", info: ModelInfo) -> None:
        super().__init__(info.mel_config)
        self.network = network

    def forward(self, input_ids: Tensor, style: Tensor, speed: Tensor) -> tuple[Tensor, Tensor]:
        output = self.network.infer(input_ids, style, torch.randn_like, speed)
        return output.audio, output.durations

    def example_inputs(self, length: int) -> dict[str, Tensor]:
        symbols = _example_symbols(length)
        return {
            "input_ids": symbols,
            "style": self.network.select_style(symbols),
            "speed": torch.tensor([1.3]),
        }

    def dynamic_axes(self) -> dict[str, int]:
        return {"input_ids": 1}


class VoiceGraph(NoisyAudioGraph):
    """Kokoro with its voice built in, and with the inputs of `Voice.onnx_inputs`."""

    output_names = ("audio",)
    length_unit = "symbols"

    def __init__(self, network: "Kokoro", info: ModelInfo) -> None:
        super().__init__(info.mel_config)
        self.network = network

    def forward(
        self,
        symbols: Tensor,
        timing: Tensor,
        speaker: Tensor,
        speed: Tensor,
        pitch: Tensor,
        noise: Tensor,
    ) -> Tensor:
        style = self.network.select_style(symbols)
        output = self.network.infer(
            symbols, style, lambda like: noise * torch.randn_like(like), speed, pitch
        )
        return output.audio

    def example_inputs(self, length: int) -> dict[str, Tensor]:
        symbols = _example_symbols(length)
        return {
            "symbols": symbols,
            "timing": torch.ones_like(symbols),
            "speaker": torch.tensor([0]),
            "speed": torch.tensor([1.3]),
            "pitch": torch.tensor([1.1]),
            "noise": torch.tensor([1.0]),
        }

    def dynamic_axes(self) -> dict[str, int]:
        return {"symbols": 1, "timing": 1}


def build_kokoro_files(network: "Kokoro", info: ModelInfo, name: str) -> dict[str, bytes]:
    """Return the contents of the model, and of an archive with one voice called `name`."""
    if info.text.get("lexicon"):
        log.warning("kokoro-onnx has no lexicon, so it will not read words as this voice does.")
    graph = export_graph(MODEL_FILE, KokoroGraph(network, info), "--kokoro")
    return {MODEL_FILE: graph, VOICES_FILE: _serialize_voice(network, name)}


KOKORO_EXPORTER = Exporter("also write the voice as kokoro-onnx loads it", build_kokoro_files)


def _example_symbols(length: int) -> Tensor:
    """Return `length` ids of a sentence, including its boundaries, in the shape (1, length)."""
    _, ids, _ = KokoroTable().sequence((_EXAMPLE * length)[: length - 2])
    return torch.tensor([ids])


def _serialize_voice(network: "Kokoro", name: str) -> bytes:
    """Return a NumPy archive with a style for each phoneme count, of shape (510, 1, 256)."""
    styles = [
        network.select_style(torch.zeros(1, count + 2, dtype=torch.long))
        for count in range(1, MAX_PHONEMES + 1)
    ]
    content = io.BytesIO()
    # `np.savez` takes names as keywords, so a voice could not be called "file".
    with zipfile.ZipFile(content, "w") as archive, archive.open(f"{name}.npy", "w") as file:
        np.save(file, torch.stack(styles).numpy())
    return content.getvalue()
