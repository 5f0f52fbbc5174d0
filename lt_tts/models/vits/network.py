"""The whole of VITS, from symbols to audio."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_number, require_whole
from lt_tts.models.hifigan.generator import HiFiGANGenerator
from lt_tts.models.vits.durations import DurationPredictor
from lt_tts.models.vits.layers import Flow, Projected, speaker_projection
from lt_tts.models.vits.piper.exporter import PIPER_EXPORTER
from lt_tts.models.vits.text_encoder import TextEncoder
from lt_tts.models.vits.timbre import TimbreFilter
from lt_tts.models.vits.tokenizer import PiperFrontend
from lt_tts.networks.parallel import hard_alignment, repeat_by_duration
from lt_tts.networks.voice import Control, Speech, VoiceNetwork, normal_like
from lt_tts.nn.aligner import search_durations
from lt_tts.nn.cpu.usual_lengths import at_usual_length
from lt_tts.nn.frames import full_precision, length_mask

_MOST_FRAMES_PER_SYMBOL = 200.0


@dataclass(frozen=True)
class TrainingPass:
    audio: Tensor  # (batch, samples), of the segment that was asked for
    durations: Tensor  # (batch, symbols), found by alignment search
    kl: Tensor  # (batch, frames), and 0 in the padding
    duration_cost: Tensor  # (batch, symbols), likewise


@dataclass(frozen=True)
class VitsOutput:
    audio: Tensor  # (1, samples)
    durations: Tensor  # (1, symbols)
    # Each frame's prior, and what was drawn from it: (1, frames, width).
    mean: Tensor
    log_std: Tensor
    drawn: Tensor


@register_network("vits")
class Vits(VoiceNetwork):
    """The defaults are the paper's.

    Args:
        n_fft: The posterior encoder takes magnitudes of shape (batch, frames, n_fft // 2 + 1).
        speaker_width: Of the speaker embedding. With 0, there is none.
        posterior_layers: With 0, the parts that only training uses are left out.
        channels: This and the five after it are the decoder's, as in the `hifigan` generator.
        noise, duration_noise: The defaults of those controls.
        timbre: The settings of a `TimbreFilter`, which an adapted voice has.
    """

    gives_audio = True
    frontend_class = PiperFrontend
    control_specs = {  # noqa: RUF012
        "noise": Control("how much the sound varies; 0 is none", 0, 2, scales_noise=True),
        "duration_noise": Control("how much the rhythm varies; 0 is none", 0, 2, scales_noise=True),
    }
    exporters = {"piper": PIPER_EXPORTER}  # noqa: RUF012
    free_settings = ("noise", "duration_noise")

    def __init__(
        self,
        n_symbols: int,
        n_speakers: int = 1,
        n_fft: int = 1024,
        width: int = 192,
        hidden: int = 768,
        heads: int = 2,
        encoder_layers: int = 6,
        couplings: int = 4,
        coupling_layers: int = 4,
        posterior_layers: int = 16,
        speaker_width: int = 0,
        channels: int = 512,
        upsample_factors: Sequence[int] = (8, 8, 2, 2),
        upsample_kernels: Sequence[int] | None = None,
        kernels: Sequence[int] = (3, 7, 11),
        dilations: Sequence[Sequence[int]] = ((1, 3, 5),) * 3,
        two_layer_blocks: bool = True,
        dropout: float = 0.1,
        noise: float = 0.667,
        duration_noise: float = 0.8,
        timbre: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        require_whole("coupling_layers", coupling_layers)
        require_whole("posterior_layers", posterior_layers, 0)
        require_number("noise", noise)
        require_number("duration_noise", duration_noise)
        self.controls = {"speed": 1.0, "noise": noise, "duration_noise": duration_noise}
        self.speakers = nn.Embedding(n_speakers, speaker_width) if speaker_width else None
        self.encoder = TextEncoder(n_symbols, width, hidden, heads, encoder_layers, dropout)
        self.durations = DurationPredictor(width, speaker_width, can_train=posterior_layers > 0)
        self.flow = Flow(width, couplings, coupling_layers, speaker_width)
        sizes = upsample_factors, upsample_kernels, kernels, dilations, two_layer_blocks
        self.decoder = HiFiGANGenerator(width, channels, *sizes)
        self.decoder.output.bias = None
        self.decoder_speaker = speaker_projection(speaker_width, channels)
        hop = math.prod(upsample_factors)
        self.timbre = TimbreFilter(width, hop, **timbre) if timbre else None
        if posterior_layers:
            bins = n_fft // 2 + 1
            self.posterior = Projected(
                bins, width, 2 * width, posterior_layers, speaker_width, False
            )

    def forward(self, batch: Mapping[str, Any], spectrum: Tensor, segment: Tensor) -> TrainingPass:
        """`segment` (batch, length) holds the places of the frames to decode."""
        text_mask, speaker = self._text_mask(batch), self._speaker(batch)
        mask = length_mask(batch["frames"], spectrum.shape[1])[..., None].to(text_mask.dtype)
        encoded, prior = self.encoder(batch["symbols"], text_mask)
        mean, log_std = self.posterior(spectrum, mask, speaker).to(mask.dtype).chunk(2, dim=-1)
        z = (mean + torch.randn_like(mean) * log_std.exp()) * mask
        flowed = self.flow(z, mask, speaker)
        with full_precision(z):
            prior = prior.to(mask.dtype)
            durations = search_durations(
                _log_density(flowed, prior), batch["timing"], batch["frames"]
            )
            duration_cost = self.durations(encoded, text_mask, speaker, durations)
            prior_mean, prior_log_std = repeat_by_duration(prior, durations, z.shape[1]).chunk(
                2, -1
            )
            distance = (flowed - prior_mean) * (-prior_log_std).exp()
            kl = ((prior_log_std - log_std - 0.5 + distance.square() / 2) * mask).sum(dim=-1)
        piece = z.gather(1, segment[..., None].expand(-1, -1, z.shape[2]))
        return TrainingPass(self._decode(piece, speaker), durations, kl, duration_cost)

    def synthesize(
        self, batch: Mapping[str, Any], generator: torch.Generator, **controls: float
    ) -> Speech:
        said = self.say(batch, controls, lambda like: normal_like(like, generator))
        return Speech(audio=self._filtered(said)[0], alignment=hard_alignment(said.durations[0]))

    def onnx_forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self._filtered(self.say(inputs, inputs, torch.randn_like))

    def say(
        self, batch: Mapping[str, Any], controls: Mapping, draw: Callable[[Tensor], Tensor]
    ) -> VitsOutput:
        """A batch of one, up to the decoder's audio. `draw` gives noise of a tensor's shape."""
        mask, speaker = self._text_mask(batch), self._speaker(batch)
        noise = draw(mask.expand(-1, -1, 2)) * controls["duration_noise"]
        count, (symbols, mask, noise) = (
            mask.shape[1],
            map(at_usual_length, (batch["symbols"], mask, noise)),
        )
        encoded, prior = self.encoder(symbols, mask)
        with full_precision(mask):
            lengths = self.durations.sample(encoded, mask, speaker, noise)[:, :count].nan_to_num()
        durations = (lengths.clamp(1e-6, _MOST_FRAMES_PER_SYMBOL) / controls["speed"]).ceil().long()
        frames: Any = durations.sum().item()  # a symbol, and no number, while it is exported
        torch._check(frames >= 2 if torch.compiler.is_exporting() else True)
        mean, log_std = repeat_by_duration(prior, durations, frames).chunk(2, dim=-1)
        drawn = mean + draw(mean) * controls["noise"] * log_std.exp()
        mask = at_usual_length(torch.ones_like(drawn[..., :1]))
        z = self.flow.inverse(at_usual_length(drawn), mask, speaker)[:, :frames]
        return VitsOutput(self._decode(z, speaker), durations, mean, log_std, drawn)

    def _filtered(self, said: VitsOutput) -> Tensor:
        with full_precision(said.audio):
            return self.timbre(said.audio.float(), said.mean.float()) if self.timbre else said.audio

    def _speaker(self, batch: Mapping[str, Any]) -> Tensor | None:
        return self.speakers(batch["speaker"])[:, None] if self.speakers else None

    def _decode(self, z: Tensor, speaker: Tensor | None) -> Tensor:
        """(batch, frames, width) to (batch, samples)."""
        return self.decoder(
            z.mT, self.decoder_speaker(speaker).mT if self.decoder_speaker else None
        )

    def _text_mask(self, batch: Mapping[str, Any]) -> Tensor:
        """The blank between symbols has the padding's id, so their types tell the two apart."""
        return (batch["timing"] > 0)[..., None].to(self.encoder.symbols.weight.dtype)


def _log_density(z: Tensor, prior: Tensor) -> Tensor:
    """Of each frame under each symbol's Gaussian, but for a constant: (batch, frames, symbols)."""
    z, (mean, log_std) = z.detach(), prior.detach().chunk(2, dim=-1)
    precision = (-2 * log_std).exp()
    constant = (log_std + mean.square() * precision / 2).sum(dim=-1)
    return z @ (mean * precision).mT - z.square() @ precision.mT / 2 - constant[:, None]
