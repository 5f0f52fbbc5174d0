"""Mel cepstra that do not depend on a recording's level or on a fixed equalizer."""

from functools import lru_cache

import numpy as np
import torch

from lt_tts.audio.mel import MelTransform, cosine_basis
from lt_tts.audio.mel_config import MelConfig

#: The sample rate at which speech is analyzed.
RATE = 16_000
#: The number of samples from one frame to the next, which is 10 ms.
HOP_LENGTH = 160

_N_MELS = 80
_N_CEPSTRA = 30
_MIN_RECORDING_RATE = 8000
# The share of the sample rate that is analyzed. It leaves room for `frequency_scale`.
_BANDWIDTH = 0.4
# Each band is measured against this percentile of its own power, which undoes an equalizer.
_BAND_PERCENTILE = 90
# These two are powers, relative to that percentile.
_FLOOR = 10**-4.5
_SPEECH_THRESHOLD = 10**-2


def build_mel_config(recording_rate: int, frequency_scale: float = 1.0) -> MelConfig:
    """Return the settings with which to analyze audio at `RATE`.

    Args:
        recording_rate: The sample rate of the recordings, whose band is all that can be compared.
        frequency_scale: A factor by which every frequency appears to be multiplied.
    """
    usable_rate = min(max(recording_rate, _MIN_RECORDING_RATE), RATE)
    return MelConfig(
        sample_rate=round(RATE * frequency_scale),
        n_fft=1024,
        hop_length=HOP_LENGTH,
        win_length=400,
        n_mels=_N_MELS,
        f_min=50,
        f_max=_BANDWIDTH * usable_rate,
        scale="htk",
        floor=1e-10,
        centered=True,
    )


def compute_cepstra(samples: np.ndarray, config: MelConfig) -> tuple[np.ndarray, np.ndarray]:
    """Compute the shape of each frame's spectrum, relative to the mean shape in the utterance.

    Args:
        samples: A finite waveform at `RATE`, of shape (samples,).
        config: Settings from `build_mel_config`.

    Returns:
        The cepstra without the first, which is the level, of shape (frames, cepstra), and whether
        each frame is loud enough to be speech, of shape (frames,).
    """
    log_mel = _build_transform(config)(torch.tensor(samples, dtype=torch.float32))
    power = np.exp(2 * log_mel.double().numpy().T)
    power /= np.percentile(power, _BAND_PERCENTILE, axis=0)
    is_speech = power.mean(axis=1) > _SPEECH_THRESHOLD
    basis = cosine_basis(_N_MELS, _N_CEPSTRA).numpy()
    cepstra = (np.log(power + _FLOOR) @ basis)[:, 1:]
    return (cepstra - cepstra[is_speech].mean(axis=0)).astype(np.float32), is_speech


@lru_cache(maxsize=16)
def _build_transform(config: MelConfig) -> MelTransform:
    return MelTransform(config)
