"""A small convolutional voice that learns quickly on a CPU.

A small network blurs the harmonics of a spectrogram, and blurred harmonics sound hoarse. This one
predicts a smooth envelope, a pitch, and how deep that pitch's known ripple is in each bin.
"""

import math

import torch
from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.mel import cosine_basis
from lt_tts.errors import require_number
from lt_tts.networks.parallel import Factor, ParallelNetwork, repeat_by_duration
from lt_tts.nn.frames import Scale
from lt_tts.nn.sequence import ConvNeXt, Predictor

_LOWEST, _HIGHEST, _PITCHES = math.log(40), math.log(1000), 512
_VALLEY_FLOOR = 0.15  # breath fills the gaps between harmonics
_PHASE_RATES = 4


class Harmonics(nn.Module):
    """Log pitch (...) to the ripple (..., bins) that its harmonics put on a flat log-mel."""

    table: Tensor

    def __init__(self, n_mels: int) -> None:
        super().__init__()
        self.register_buffer("table", torch.zeros(_PITCHES, n_mels))

    def calibrate(self, config: MelConfig) -> None:
        transform = MelTransform(config)
        cycles = torch.arange(config.n_fft, dtype=torch.float64) / config.sample_rate
        tones = []
        for hertz in torch.linspace(_LOWEST, _HIGHEST, _PITCHES).exp().tolist():
            overtones = torch.arange(hertz, config.sample_rate / 2, hertz)[:, None]
            tones.append(hertz * torch.cos(2 * math.pi * overtones * cycles).sum(dim=0))
        log_mel = transform.without_padding(torch.stack(tones))[..., 0]
        mel = (log_mel * config.nats).exp()
        level = (mel / transform.filters.sum(dim=1)).mean(dim=1, keepdim=True)
        self.table.copy_((mel / transform.filters.sum(dim=1) / level + _VALLEY_FLOOR).log())

    def forward(self, log_pitch: Tensor) -> Tensor:
        place = (log_pitch.nan_to_num() - _LOWEST) / (_HIGHEST - _LOWEST) * (_PITCHES - 1)
        return self.table[place.round().long().clamp(0, _PITCHES - 1)]


@register_network("conv_voice")
class ConvVoice(ParallelNetwork):
    decoder_shifts_pitch = True  # only the ripple moves, so the vowels stay as they were

    free_settings = ("sharpening", "grain")

    def __init__(
        self,
        n_symbols: int,
        n_speakers: int,
        n_mels: int,
        width: int = 128,
        hidden: int = 384,
        encoder_layers: int = 3,
        decoder_layers: int = 4,
        encoder_kernel: int = 5,
        decoder_kernel: int = 7,
        predictor_width: int = 64,
        dropout: float = 0.2,
        decoder_dropout: float = 0.0,
        sharpening: float = 0.0,
        grain: float = 0.0,
    ) -> None:
        def predictor() -> Predictor:
            return Predictor(width, predictor_width, 3, 2, dropout)

        encoder = ConvNeXt(width, encoder_layers, hidden, encoder_kernel, dropout)
        prosody: dict[str, nn.Module] = {"pitch": predictor(), "energy": predictor()}
        super().__init__(n_symbols, n_speakers, n_mels, width, encoder, predictor(), prosody)
        self.progress = nn.Linear(_PHASE_RATES + 1, width)
        self.decoder = ConvNeXt(width, decoder_layers, hidden, decoder_kernel, decoder_dropout)
        self.output = nn.Linear(width, 2 * n_mels + 1)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)
        self.harmonics, self.pitch_scale = Harmonics(n_mels), Scale()
        self.texture = Texture(n_mels, sharpening, grain) if sharpening or grain else None
        self.error_names.append("contour")

    def calibrate(self, config: MelConfig, mel: Tensor, log_pitch: Tensor) -> None:
        super().calibrate(config, mel, log_pitch)
        self.harmonics.calibrate(config)
        self.pitch_scale.fit(log_pitch)

    def decode(
        self, x: Tensor, durations: Tensor, mask: Tensor, log_pitch: Tensor | None, shift: Factor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        frames = mask.shape[1]
        x = repeat_by_duration(x, durations, frames) + self.progress(_progress(durations, frames))
        outputs = self.output(self.decoder(x, mask)).to(self.output.weight.dtype)
        envelope, depth = outputs[..., 1:].chunk(2, dim=-1)
        contour, errors = outputs[..., 0], {}
        if log_pitch is not None:
            errors["contour"] = (contour - self.pitch_scale(log_pitch)).abs()
            return envelope + depth * self.harmonics(log_pitch), errors
        mel = envelope + depth * self.harmonics(self.pitch_scale.undo(contour) + shift)
        if self.texture:
            mel = self.texture(mel * self.mel_scale.std) / self.mel_scale.std
        return mel, errors


def _progress(durations: Tensor, frames: int) -> Tensor:
    """For each frame, how far through its symbol it is, and how long that lasts."""
    spans = torch.stack([durations.cumsum(dim=1), durations.clamp(min=1)], dim=-1)
    end, length = repeat_by_duration(spans, durations, frames).unbind(dim=-1)
    left = (end - torch.arange(frames, device=end.device) - 0.5) / length
    rates = math.pi * torch.arange(1, _PHASE_RATES + 1, device=end.device)
    return torch.cat([torch.cos(left[..., None] * rates), length.log()[..., None] - 1.5], dim=-1)


# Giving a predicted mel spectrogram back the contrast and the grain that averaging took away.

_GRAIN_FRAMES = 509  # after which it repeats
_FULLY_SHARPENED = 0.225  # the share of the cosine terms over which the sharpening comes in


class Texture(nn.Module):
    """Over log-mels (batch, frames, bins) less their mean. It has no weights.

    Args:
        sharpening: How much larger the detail across frequency becomes, as a share.
        grain: The deviation of noise in the highest bin. The lowest gets none.
    """

    sharpen: Tensor
    grain: Tensor

    def __init__(self, n_mels: int, sharpening: float, grain: float) -> None:
        super().__init__()
        require_number("sharpening", sharpening)
        require_number("grain", grain)
        terms = torch.arange(n_mels)
        basis = nn.functional.normalize(cosine_basis(n_mels, n_mels), dim=0)
        gains = sharpening * (terms / n_mels / _FULLY_SHARPENED).clamp(max=1)
        # Always the same noise, so that a voice needs no seed for it and its graph has no chance.
        noise = torch.randn(_GRAIN_FRAMES, n_mels, generator=torch.Generator().manual_seed(0))
        self.register_buffer("sharpen", basis * gains @ basis.T, persistent=False)
        self.register_buffer("grain", grain * noise * terms / n_mels, persistent=False)

    def forward(self, mel: Tensor) -> Tensor:
        places = torch.arange(mel.shape[1], device=mel.device) % _GRAIN_FRAMES
        return mel + mel @ self.sharpen + self.grain[places]
