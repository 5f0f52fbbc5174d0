"""The one mel transform, for training and inference alike."""

import math
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from lt_tts.audio.mel_config import MelConfig
from lt_tts.audio.stft import reflect
from lt_tts.errors import UserError

# {"mean": [...], "std": [...]}, one value for each bin.
MelStatistics = Mapping[str, Sequence[float]]

# Slaney's scale is linear up to 1 kHz, where it reaches 15, and logarithmic above.
_SLANEY_KNEE_HZ, _SLANEY_KNEE = 1000.0, 15.0
_SLANEY_STEP = math.log(6.4) / 27


class MelTransform(nn.Module):
    """Audio (..., samples) to log-mels (..., bins, frames), in at least fp32."""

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
            "filters": _filterbank(config),
            "mean": torch.tensor(statistics["mean"])[:, None],
            "std": torch.tensor(statistics["std"])[:, None],
        }
        for name, values in constants.items():
            self.register_buffer(name, values.float(), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        before, after = self.config.padding
        least = max(before, after, self.config.hop_length) + 1  # or it cannot be reflected
        rows = nn.functional.pad(audio, (0, max(0, least - audio.shape[-1])))
        rows = reflect(rows.reshape(-1, 1, rows.shape[-1]), before, after)
        return self.without_padding(rows.reshape(*audio.shape[:-1], -1))

    def without_padding(self, audio: Tensor) -> Tensor:
        """For audio that already has `config.padding` samples of context at its ends."""
        config, dtype = self.config, torch.promote_types(audio.dtype, torch.float32)
        # In float32, a loud frame's rounding shifts its quietest bins by over 1e-4.
        exact = torch.float32 if audio.device.type == "mps" else torch.float64
        with torch.autocast(audio.device.type, enabled=False):
            spectrum = torch.stft(
                audio.reshape(-1, audio.shape[-1]).to(exact),
                config.n_fft,
                config.hop_length,
                config.win_length,
                self.window.to(exact),
                center=False,
                return_complex=True,
            )
            mel = (self.filters.to(dtype) @ spectrum.abs().to(dtype)).clamp(min=config.floor)
            mel = mel.log() if config.log == "ln" else mel.log10()
        return mel.reshape(*audio.shape[:-1], *mel.shape[1:])

    def covering(self, audio: Tensor) -> Tensor:
        """Log-mels with a frame for every sample, so that a vocoder gives the whole length back."""
        return self(nn.functional.pad(audio, (0, -audio.shape[-1] % self.config.hop_length)))

    def standardized(self, mel: Tensor) -> Tensor:
        """What a network is given."""
        return (mel - self.mean) / self.std if self.config.standardize else mel


def measure_statistics(config: MelConfig, recordings: Iterable[Tensor]) -> MelStatistics:
    transform = MelTransform(config)
    moments = torch.zeros(3, config.n_mels, dtype=torch.float64)
    for recording in recordings:
        mel = transform(recording).double()
        moments += torch.stack([mel**power for power in range(3)]).sum(dim=-1)
    mean, mean_square = moments[1:] / moments[0]
    std = (mean_square - mean**2).clamp(min=1e-6).sqrt()
    return {"mean": mean.tolist(), "std": std.tolist()}


def cosine_basis(n_mels: int, terms: int) -> Tensor:
    """(bins, terms), from log-mels to cepstra. Its columns are not scaled to a length of 1."""
    return (math.pi / n_mels * (torch.arange(n_mels)[:, None] + 0.5) * torch.arange(terms)).cos()


def _filterbank(config: MelConfig) -> Tensor:
    """(bins, n_fft // 2 + 1) triangles, evenly spaced on the mel scale."""
    low, high = (_to_mel(hz, config.scale) for hz in (config.f_min, config.f_max))
    edges = _to_hz(torch.linspace(low, high, config.n_mels + 2, dtype=torch.float64), config.scale)
    hz = torch.fft.rfftfreq(config.n_fft, 1 / config.sample_rate, dtype=torch.float64)
    left, peak, right = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    filters = torch.minimum((hz - left) / (peak - left), (right - hz) / (right - peak)).clamp(min=0)
    if empty := int((filters.sum(dim=1) == 0).sum()):
        raise UserError(
            f"{empty} of the {config.n_mels} mel bins would be empty. Lower n_mels or raise n_fft."
        )
    return filters * 2 / (right - left) if config.equal_area else filters


def _to_mel(hz: float, scale: str) -> float:
    if scale == "htk":
        return 2595 * math.log10(1 + hz / 700)
    if hz < _SLANEY_KNEE_HZ:
        return hz / _SLANEY_KNEE_HZ * _SLANEY_KNEE
    return _SLANEY_KNEE + math.log(hz / _SLANEY_KNEE_HZ) / _SLANEY_STEP


def _to_hz(mel: Tensor, scale: str) -> Tensor:
    if scale == "htk":
        return 700 * (10 ** (mel / 2595) - 1)
    above = torch.exp(_SLANEY_STEP * (mel - _SLANEY_KNEE))
    return _SLANEY_KNEE_HZ * torch.where(mel < _SLANEY_KNEE, mel / _SLANEY_KNEE, above)
