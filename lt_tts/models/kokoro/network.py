"""Kokoro (hexgrad, 2025), a voice with the architecture of StyleTTS 2 (Li et al., 2023)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.registry import register_network
from lt_tts.controls import Control
from lt_tts.models.kokoro.decoder import Decoder
from lt_tts.models.kokoro.encoders import PhonemeBert, TextEncoder
from lt_tts.models.kokoro.equalizer import Equalizer
from lt_tts.models.kokoro.exporter import KOKORO_EXPORTER, VoiceGraph
from lt_tts.models.kokoro.frontend import KokoroFrontend
from lt_tts.models.kokoro.generator import FRAME_LENGTH, Generator
from lt_tts.models.kokoro.prosody import ProsodyPredictor
from lt_tts.networks.export import OnnxGraph
from lt_tts.networks.voice import Speech, VoiceNetwork, normal_like

#: Durations are counted in units of this many frames.
FRAMES_PER_UNIT = 2


@dataclass(frozen=True)
class KokoroOutput:
    """One synthesized sentence, with the prosody that was predicted for it.

    Args:
        audio: Shape (1, samples).
        durations: The number of units of each symbol, of shape (symbols,).
        pitch: In hertz, of shape (1, frames).
        energy: Shape (1, frames).
    """

    audio: Tensor
    durations: Tensor
    pitch: Tensor
    energy: Tensor


@register_network("kokoro")
class Kokoro(VoiceNetwork):
    """Turns phonemes into 24 kHz audio. The defaults are the published sizes.

    A voice is the parameter `styles`, of shape (style_rows, 2 * style_width). The first half of a
    row sets the timbre, and the second half the prosody.

    Args:
        n_symbols: The size of the vocabulary.
        style_rows: The number of style vectors. A sentence of `n` phonemes uses row `n - 1`, or
            the last row if there are fewer.
        style_width: The width of each half of a style vector.
        width: The width of the text encoder, the prosody predictor and the generator's input.
        decoder_width: The width of the decoder's hidden blocks.
        bert_embedding_width: The width of the embeddings of the prosody's encoder.
        bert_width: The width of that encoder.
        bert_feedforward_width: The width of its hidden layer.
        bert_heads: The number of its attention heads.
        bert_layers: The number of its layers, which share their weights.
        equalizer_width: The width of the `Equalizer` that a clone has. With 0, there is none.
    """

    gives_audio = True
    frontend_class = KokoroFrontend
    controls: Mapping[str, float] = {"speed": 1.0, "pitch": 1.0, "noise": 1.0}
    control_specs: Mapping[str, Control] = {
        "noise": Control("how much the sound varies", 0, 2, scales_noise=True)
    }
    exporters = {"kokoro": KOKORO_EXPORTER}  # noqa: RUF012

    def __init__(
        self,
        n_symbols: int = 178,
        style_rows: int = 510,
        style_width: int = 128,
        width: int = 512,
        decoder_width: int = 1024,
        bert_embedding_width: int = 128,
        bert_width: int = 768,
        bert_feedforward_width: int = 2048,
        bert_heads: int = 12,
        bert_layers: int = 12,
        equalizer_width: int = 0,
    ) -> None:
        super().__init__()
        self.styles = nn.Parameter(torch.zeros(style_rows, 2 * style_width))
        self.bert = PhonemeBert(
            n_symbols,
            bert_embedding_width,
            bert_width,
            bert_feedforward_width,
            bert_heads,
            bert_layers,
        )
        self.prosody = ProsodyPredictor(bert_width, width, style_width)
        self.text_encoder = TextEncoder(n_symbols, width)
        self.decoder = Decoder(width, decoder_width, style_width)
        self.generator = Generator(width, style_width)
        self.equalizer = Equalizer(width, equalizer_width) if equalizer_width else None

    def select_style(self, symbols: Tensor) -> Tensor:
        """Return the style, of shape (1, 2 * style_width), for ids of shape (1, symbols)."""
        n_phonemes = torch.ones_like(symbols).sum(dim=1) - 2
        return self.styles[(n_phonemes - 1).clamp(0, len(self.styles) - 1)]

    def infer(
        self,
        symbols: Tensor,
        style: Tensor,
        draw_noise: Callable[[Tensor], Tensor],
        speed: float | Tensor = 1.0,
        pitch: float | Tensor = 1.0,
    ) -> KokoroOutput:
        """Synthesize one sentence.

        Args:
            symbols: The ids, with id 0 at both ends, of shape (1, symbols).
            style: Shape (1, 2 * style_width).
            draw_noise: Returns the excitation's noise, in the shape of its argument.
            speed: Divides the durations.
            pitch: Multiplies the pitch.
        """
        timbre_style, prosody_style = style.chunk(2, dim=1)
        encoded = self.prosody.encode(self.bert(symbols), prosody_style)
        durations = self.prosody.predict_durations(encoded)[0] / speed
        durations = durations.round().clamp(min=1).long()
        hertz, energy = self.prosody.predict_contours(expand(encoded, durations), prosody_style)
        hertz = hertz * pitch

        units = expand(self.text_encoder(symbols), durations)
        noise = draw_noise(hertz.new_zeros(1, FRAME_LENGTH * hertz.shape[1]))
        audio = self.decode(units, hertz, energy, timbre_style, noise)
        return KokoroOutput(audio, durations, hertz, energy)

    def decode(
        self,
        units: Tensor,
        pitch: Tensor,
        energy: Tensor,
        style: Tensor,
        noise: Tensor,
        source_uses_style: bool = True,
    ) -> Tensor:
        """Make audio, (batch, samples). `Decoder` and `Generator` describe the arguments."""
        features = self.decoder(units, pitch, energy, style)
        audio = self.generator(features, pitch, style, noise, source_uses_style)
        if self.equalizer is not None:
            audio = self.equalizer(audio, features)
        return audio

    def synthesize(
        self,
        batch: Mapping[str, Any],
        generator: torch.Generator,
        speed: float = 1.0,
        pitch: float = 1.0,
        noise: float = 1.0,
        **_: Any,
    ) -> Speech:
        symbols = batch["symbols"]
        output = self.infer(
            symbols,
            self.select_style(symbols),
            lambda like: noise * normal_like(like, generator),
            speed,
            pitch,
        )
        identity = torch.eye(symbols.shape[1], device=symbols.device)
        alignment = identity.repeat_interleave(FRAMES_PER_UNIT * output.durations, dim=0)
        return Speech(audio=output.audio[0], alignment=alignment)

    def onnx_graphs(self, info: ModelInfo) -> dict[str, OnnxGraph]:
        """Return the graph that `lt-tts export --onnx` writes."""
        return {"model.onnx": VoiceGraph(self, info)}


def expand(encoded: Tensor, durations: Tensor) -> Tensor:
    """Repeat each symbol of `encoded` (1, symbols, width) for its `durations` (symbols,)."""
    ends = durations.cumsum(dim=0)
    n_units = ends[-1].item()
    torch._check(n_units >= 2)
    positions = torch.arange(n_units, device=ends.device)
    return encoded[:, (positions[:, None] >= ends).sum(dim=1)]
