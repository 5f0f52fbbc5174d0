"""The filterbank of a mel spectrogram, in NumPy."""

import math

import numpy as np

from lt_tts.audio.mel_config import MelConfig
from lt_tts.errors import UserError

# Slaney's scale is linear up to 1 kHz, where it reaches 15, and logarithmic above.
_SLANEY_KNEE_HZ = 1000.0
_SLANEY_KNEE = 15.0
_SLANEY_STEP = math.log(6.4) / 27


def build_filterbank(config: MelConfig) -> np.ndarray:
    """Build triangular filters evenly spaced on the mel scale, of shape (bins, n_fft // 2 + 1)."""
    low = _hz_to_mel(config.f_min, config.scale)
    high = _hz_to_mel(config.f_max, config.scale)
    edges = _mel_to_hz(np.linspace(low, high, config.n_mels + 2), config.scale)
    hz = np.fft.rfftfreq(config.n_fft, 1 / config.sample_rate)
    left = edges[:-2, None]
    peak = edges[1:-1, None]
    right = edges[2:, None]
    filters = np.minimum((hz - left) / (peak - left), (right - hz) / (right - peak)).clip(min=0)
    empty = int((filters.sum(axis=1) == 0).sum())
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


def _mel_to_hz(mel: np.ndarray, scale: str) -> np.ndarray:
    if scale == "htk":
        return 700 * (10 ** (mel / 2595) - 1)
    above = np.exp(_SLANEY_STEP * (mel - _SLANEY_KNEE))
    return _SLANEY_KNEE_HZ * np.where(mel < _SLANEY_KNEE, mel / _SLANEY_KNEE, above)
