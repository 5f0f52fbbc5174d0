"""The log-mel transform that both training and inference use."""

import math
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from lt_tts.audio.mel_config import MelConfig
from lt_tts.audio.stft import reflect_pad
from lt_tts.errors import UserError

# The keys are "mean" and "std", and each has one value per mel bin.
MelStatistics = Mapping[str, Sequence[float]]

# Slaney's scale is linear up to 1 kHz, where it reaches 15, and logarithmic above.
_SLANEY_KNEE_HZ = 1000.0
_SLANEY_KNEE = 15.0
_SLANEY_STEP = math.log(6.4) / 27


class MelTransform(nn.Module):
    """Compute log-mel spectrograms, in at least float32 even under autocast.

    Args:
        config: The settings of the spectrogram.
        statistics: The mean and standard deviation of each bin, which `standardized` uses.
    """

    window: Tensor
    filters: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, config: MelConfig, statistics: MelStatistics | None = None) -> None:
        super().__init__()
        self.config = config
        statistics = statistics or {"mean": [0.0], "std": [1.0]}
        constants = {
            "window": torch.hann_window(config.win_length, dtype=torch.float64),
            "filters": _build_filterbank(config),
            "mean": torch.tensor(statistics["mean"])[:, None],
            "std": torch.tensor(statistics["std"])[:, None],
        }
        for name, values in constants.items():
            self.register_buffer(name, values.float(), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        """Convert audio of shape (..., samples) to log-mels of shape (..., bins, frames)."""
        before, after = self.config.padding
        # Reflection needs a signal that is longer than the padding.
        min_length = max(before, after, self.config.hop_length) + 1
        rows = nn.functional.pad(audio, (0, max(0, min_length - audio.shape[-1])))
        rows = reflect_pad(rows.reshape(-1, 1, rows.shape[-1]), before, after)
        return self.without_padding(rows.reshape(*audio.shape[:-1], -1))

    def without_padding(self, audio: Tensor) -> Tensor:
        """Compute log-mels of audio that already has `config.padding` samples of context."""
        config = self.config
        dtype = torch.promote_types(audio.dtype, torch.float32)
        # In float32, rounding in a loud frame shifts its quietest bins by over 1e-4. MPS has no
        # float64.
        stft_dtype = torch.float32 if audio.device.type == "mps" else torch.float64
        with torch.autocast(audio.device.type, enabled=False):
            spectrum = torch.stft(
                audio.reshape(-1, audio.shape[-1]).to(stft_dtype),
                config.n_fft,
                config.hop_length,
                config.win_length,
                self.window.to(stft_dtype),
                center=False,
                return_complex=True,
            )
            mel = (self.filters.to(dtype) @ spectrum.abs().to(dtype)).clamp(min=config.floor)
            mel = mel.log() if config.log == "ln" else mel.log10()
        return mel.reshape(*audio.shape[:-1], *mel.shape[1:])

    def covering(self, audio: Tensor) -> Tensor:
        """Compute log-mels of audio padded to whole hops, so that a vocoder loses no samples."""
        return self(nn.functional.pad(audio, (0, -audio.shape[-1] % self.config.hop_length)))

    def standardized(self, mel: Tensor) -> Tensor:
        """Return a network's input: `mel`, standardized per bin if the config asks for it."""
        return (mel - self.mean) / self.std if self.config.standardize else mel


def measure_statistics(config: MelConfig, recordings: Iterable[Tensor]) -> MelStatistics:
    """Compute each mel bin's mean and standard deviation over all frames of `recordings`."""
    transform = MelTransform(config)
    moments = torch.zeros(3, config.n_mels, dtype=torch.float64)
    for recording in recordings:
        mel = transform(recording).double()
        moments += torch.stack([mel**power for power in range(3)]).sum(dim=-1)
    mean, mean_square = moments[1:] / moments[0]
    std = (mean_square - mean**2).clamp(min=1e-6).sqrt()
    return {"mean": mean.tolist(), "std": std.tolist()}


def cosine_basis(n_mels: int, terms: int) -> Tensor:
    """Return the unnormalized DCT-II matrix, of shape (bins, terms), from log-mels to cepstra."""
    angles = math.pi / n_mels * (torch.arange(n_mels)[:, None] + 0.5) * torch.arange(terms)
    return angles.cos()


def _build_filterbank(config: MelConfig) -> Tensor:
    """Build triangular filters evenly spaced on the mel scale, of shape (bins, n_fft // 2 + 1)."""
    low = _hz_to_mel(config.f_min, config.scale)
    high = _hz_to_mel(config.f_max, config.scale)
    edges = _mel_to_hz(
        torch.linspace(low, high, config.n_mels + 2, dtype=torch.float64), config.scale
    )
    hz = torch.fft.rfftfreq(config.n_fft, 1 / config.sample_rate, dtype=torch.float64)
    left = edges[:-2, None]
    peak = edges[1:-1, None]
    right = edges[2:, None]
    filters = torch.minimum((hz - left) / (peak - left), (right - hz) / (right - peak)).clamp(min=0)
    empty = int((filters.sum(dim=1) == 0).sum())
    if empty:
        raise UserError(
            f"{empty} of the {config.n_mels} mel bins would be empty. Lower n_mels or raise n_fft."
        )
    return filters * 2 / (right - left) if config.equal_area else filters


def _hz_to_mel(hz: float, scale: str) -> float:
    if scale == "htk":
        return 2595 * math.log10(1 + hz / 700)
    if hz < _SLANEY_KNEE_HZ:
        return hz / _SLANEY_KNEE_HZ * _SLANEY_KNEE
    return _SLANEY_KNEE + math.log(hz / _SLANEY_KNEE_HZ) / _SLANEY_STEP


def _mel_to_hz(mel: Tensor, scale: str) -> Tensor:
    if scale == "htk":
        return 700 * (10 ** (mel / 2595) - 1)
    above = torch.exp(_SLANEY_STEP * (mel - _SLANEY_KNEE))
    return _SLANEY_KNEE_HZ * torch.where(mel < _SLANEY_KNEE, mel / _SLANEY_KNEE, above)
