"""A small convolutional voice that trains quickly on a CPU.

A small network blurs the harmonics of a spectrogram, which makes speech sound hoarse. This one does
not predict them directly. It predicts a smooth spectral envelope, a pitch, and for each mel bin the
depth of the harmonic ripple, whose shape is known for every pitch.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.artifacts.registry import register_network
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.mel import cosine_basis
from lt_tts.errors import require_number
from lt_tts.networks.parallel import ControlValue, ParallelNetwork
from lt_tts.nn.aligner import repeat_by_duration
from lt_tts.nn.frames import Scale
from lt_tts.nn.sequence import ConvNeXt, VariancePredictor

# The number of cosines that encode a frame's position within its symbol.
_N_PROGRESS_COSINES = 4

# The table of harmonics has this many pitches, evenly spaced in log frequency.
_N_PITCHES = 512
_MIN_LOG_PITCH = math.log(40)
_MAX_LOG_PITCH = math.log(1000)
# Breath noise fills the valleys between harmonics, to about this fraction of the mean level.
_VALLEY_FLOOR = 0.15

# The grain repeats after this many frames.
_GRAIN_FRAMES = 509
# Sharpening ramps up from 0 to its full strength over this fraction of the cepstral coefficients.
_SHARPENING_RAMP = 0.225


@register_network("conv_voice")
class ConvVoice(ParallelNetwork):
    """A ConvNeXt encoder and decoder, with duration, pitch and energy predictors between them.

    It maps symbol ids of shape (batch, symbols) to log-mels of shape (batch, frames, n_mels).

    Args:
        n_symbols: The size of the symbol table.
        n_speakers: The number of speakers.
        n_mels: The number of mel bins.
        width: The number of channels in the encoder and the decoder.
        hidden: The number of channels inside a ConvNeXt block.
        encoder_layers: The number of blocks in the encoder.
        decoder_layers: The number of blocks in the decoder.
        encoder_kernel: The encoder's kernel size, in symbols.
        decoder_kernel: The decoder's kernel size, in frames.
        predictor_width: The number of channels in each predictor.
        dropout: The dropout probability in the encoder and the predictors.
        decoder_dropout: The dropout probability in the decoder.
        sharpening: See `Texture`. It applies only in synthesis.
        grain: See `Texture`. It applies only in synthesis.
    """

    # The pitch control moves only the harmonics, so the vowels do not change.
    decoder_shifts_pitch = True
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
        def build_predictor() -> VariancePredictor:
            return VariancePredictor(width, predictor_width, kernel=3, layers=2, dropout=dropout)

        encoder = ConvNeXt(width, encoder_layers, hidden, encoder_kernel, dropout)
        prosody: dict[str, nn.Module] = {"pitch": build_predictor(), "energy": build_predictor()}
        duration = build_predictor()
        super().__init__(n_symbols, n_speakers, n_mels, width, encoder, duration, prosody)
        self.progress = nn.Linear(_N_PROGRESS_COSINES + 1, width)
        self.decoder = ConvNeXt(width, decoder_layers, hidden, decoder_kernel, decoder_dropout)
        # A frame's outputs are its pitch, the envelope, and the ripple's depth in each bin.
        self.output = nn.Linear(width, 2 * n_mels + 1)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)
        self.harmonics = Harmonics(n_mels)
        self.pitch_scale = Scale()
        self.texture = Texture(n_mels, sharpening, grain) if sharpening or grain else None
        self.error_names.append("contour")

    def calibrate(self, config: MelConfig, mel: Tensor, log_pitch: Tensor) -> None:
        super().calibrate(config, mel, log_pitch)
        self.harmonics.calibrate(config)
        self.pitch_scale.fit(log_pitch)

    def decode(
        self,
        x: Tensor,
        durations: Tensor,
        mask: Tensor,
        log_pitch: Tensor | None,
        pitch_shift: ControlValue,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        n_frames = mask.shape[1]
        x = repeat_by_duration(x, durations, n_frames)
        x = x + self.progress(_encode_progress(durations, n_frames))
        outputs = self.output(self.decoder(x, mask)).to(self.output.weight.dtype)
        envelope, depth = outputs[..., 1:].chunk(2, dim=-1)
        contour = outputs[..., 0]

        if log_pitch is not None:  # In training, the harmonics follow the recording's pitch.
            contour_error = (contour - self.pitch_scale(log_pitch)).abs()
            return envelope + depth * self.harmonics(log_pitch), {"contour": contour_error}

        mel = envelope + depth * self.harmonics(self.pitch_scale.undo(contour) + pitch_shift)
        if self.texture:
            mel = self.texture(mel * self.mel_scale.std) / self.mel_scale.std
        return mel, {}


def _encode_progress(durations: Tensor, n_frames: int) -> Tensor:
    """Encode each frame's position within its symbol, and that symbol's duration.

    Returns:
        Features of shape (batch, n_frames, _N_PROGRESS_COSINES + 1).
    """
    device = durations.device
    spans = torch.stack([durations.cumsum(dim=1), durations.clamp(min=1)], dim=-1)
    end, length = repeat_by_duration(spans, durations, n_frames).unbind(dim=-1)
    remaining = (end - torch.arange(n_frames, device=device) - 0.5) / length
    frequencies = math.pi * torch.arange(1, _N_PROGRESS_COSINES + 1, device=device)
    cosines = torch.cos(remaining[..., None] * frequencies)
    return torch.cat([cosines, length.log()[..., None] - 1.5], dim=-1)


class Harmonics(nn.Module):
    """Looks up the ripple that the harmonics of a pitch add to a flat log-mel spectrum.

    It maps a log pitch of any shape to ripples of shape (..., n_mels).

    Args:
        n_mels: The number of mel bins.
    """

    table: Tensor

    def __init__(self, n_mels: int) -> None:
        super().__init__()
        self.register_buffer("table", torch.zeros(_N_PITCHES, n_mels))

    def calibrate(self, config: MelConfig) -> None:
        """Fill the table by analyzing one frame of a pulse train at each pitch."""
        transform = MelTransform(config)
        times = torch.arange(config.n_fft, dtype=torch.float64) / config.sample_rate
        pulse_trains = []
        for pitch in torch.linspace(_MIN_LOG_PITCH, _MAX_LOG_PITCH, _N_PITCHES).exp().tolist():
            harmonics = torch.arange(pitch, config.sample_rate / 2, pitch)[:, None]
            pulse_trains.append(pitch * torch.cos(2 * math.pi * harmonics * times).sum(dim=0))
        log_mel = transform.without_padding(torch.stack(pulse_trains))[..., 0]
        magnitudes = (log_mel * config.nats).exp() / transform.filters.sum(dim=1)
        mean_level = magnitudes.mean(dim=1, keepdim=True)
        self.table.copy_((magnitudes / mean_level + _VALLEY_FLOOR).log())

    def forward(self, log_pitch: Tensor) -> Tensor:
        fraction = (log_pitch.nan_to_num() - _MIN_LOG_PITCH) / (_MAX_LOG_PITCH - _MIN_LOG_PITCH)
        rows = (fraction * (_N_PITCHES - 1)).round().long().clamp(0, _N_PITCHES - 1)
        return self.table[rows]


class Texture(nn.Module):
    """A post-filter that restores the spectral contrast and the noise lost to over-smoothing.

    It has no weights. Its input and output are mean-subtracted log-mels of shape
    (batch, frames, n_mels).

    Args:
        n_mels: The number of mel bins.
        sharpening: The fraction by which detail along the frequency axis is amplified.
        grain: The standard deviation of the noise added to the highest bin. It falls linearly to 0
            at the lowest bin.
    """

    sharpen: Tensor
    grain: Tensor

    def __init__(self, n_mels: int, sharpening: float, grain: float) -> None:
        super().__init__()
        require_number("sharpening", sharpening)
        require_number("grain", grain)
        indices = torch.arange(n_mels)
        basis = functional.normalize(cosine_basis(n_mels, n_mels), dim=0)
        gains = sharpening * (indices / n_mels / _SHARPENING_RAMP).clamp(max=1)
        # The noise is fixed, so synthesis needs no seed and the ONNX graph is deterministic.
        noise = torch.randn(_GRAIN_FRAMES, n_mels, generator=torch.Generator().manual_seed(0))
        self.register_buffer("sharpen", basis * gains @ basis.T, persistent=False)
        self.register_buffer("grain", grain * noise * indices / n_mels, persistent=False)

    def forward(self, mel: Tensor) -> Tensor:
        rows = torch.arange(mel.shape[1], device=mel.device) % _GRAIN_FRAMES
        return mel + mel @ self.sharpen + self.grain[rows]
