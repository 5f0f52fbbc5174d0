"""The fundamental frequency of speech, by autocorrelation and a smooth path (Boersma, 1993)."""

import numpy as np
import torch

from lt_tts.audio.files import resample
from lt_tts.audio.mel_config import MelConfig
from lt_tts.runtime import compiled

LOWEST_HZ, HIGHEST_HZ = 55.0, 700.0

_RATE = 8000
_WINDOW = 400  # nearly three periods of the lowest pitch
_LAG_STEPS = 2  # per sample: a narrow peak that falls between two samples would seem lower
_CANDIDATES = 6
_VOICING_THRESHOLD, _SILENCE_THRESHOLD = 0.45, 0.03
# A signal repeats at every multiple of its period, so shorter periods get a slight advantage.
_OCTAVE_BONUS = 0.02
# For frames 10 ms apart.
_OCTAVE_JUMP_COST, _VOICING_CHANGE_COST = 0.35, 0.14


def track_pitch(samples: np.ndarray, mel: MelConfig, frames: int) -> np.ndarray:
    """Hertz at the middle of each of the first `frames` mel frames, and 0 where it is unvoiced."""
    low_rate = resample(np.asarray(samples, dtype=np.float32), mel.sample_rate, _RATE)
    middles = np.arange(frames) * mel.hop_length + mel.n_fft / 2 - mel.padding[0]
    starts = np.minimum(np.round(middles * _RATE / mel.sample_rate).astype(int), len(low_rate))
    padded = np.pad(low_rate, _WINDOW // 2)
    windows = torch.from_numpy(padded[starts[:, None] + np.arange(_WINDOW)])
    windows = (windows - windows.mean(dim=1, keepdim=True)) * torch.hann_window(_WINDOW)

    hertz, strengths = _candidates(windows)
    peaks = windows.abs().amax(dim=1)
    loudness = peaks / peaks.max().clamp(min=1e-9)
    quietness = 2 - loudness * (1 + _VOICING_THRESHOLD) / _SILENCE_THRESHOLD
    unvoiced = _VOICING_THRESHOLD + quietness.clamp(min=0)
    return _best_path(
        torch.cat([torch.zeros(frames, 1), hertz], dim=1).numpy(),
        torch.cat([unvoiced[:, None], strengths], dim=1).numpy(),
        0.01 * mel.sample_rate / mel.hop_length,
    )


def continuous_log_pitch(hertz: np.ndarray, default_hertz: float) -> np.ndarray:
    """Natural logarithms, with straight lines across unvoiced stretches."""
    voiced = np.flatnonzero(hertz)
    if not len(voiced):
        return np.full(len(hertz), np.log(default_hertz), dtype=np.float32)
    return np.interp(np.arange(len(hertz)), voiced, np.log(hertz[voiced])).astype(np.float32)


def _autocorrelation(windows: torch.Tensor) -> torch.Tensor:
    spectrum = torch.fft.rfft(windows, 640)
    values = torch.fft.irfft(spectrum.real**2 + spectrum.imag**2, 640 * _LAG_STEPS)
    values = values[..., : int(_RATE * _LAG_STEPS / LOWEST_HZ) + 2]
    return values / values[..., :1].clamp(min=1e-20)


def _candidates(windows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each window's likeliest pitches and their strengths, both (frames, candidates)."""
    values = _autocorrelation(windows) / _autocorrelation(torch.hann_window(_WINDOW))
    before, here, after = values[:, :-2], values[:, 1:-1], values[:, 2:]
    shift = ((after - before) / (2 * (2 * here - before - after)).clamp(min=1e-9)).clamp(-0.5, 0.5)
    hertz = _RATE * _LAG_STEPS / (torch.arange(1, values.shape[1] - 1) + shift)
    heights = (here + (after - before) * shift / 4).clamp(max=1)
    strengths = heights - _OCTAVE_BONUS * torch.log2(HIGHEST_HZ / hertz)
    is_peak = (here > before) & (here >= after) & (hertz <= HIGHEST_HZ)
    strengths, best = strengths.masked_fill(~is_peak, -10).topk(_CANDIDATES, dim=1)
    return hertz.gather(1, best), strengths


@compiled
def _best_path(hertz: np.ndarray, strengths: np.ndarray, cost_scale: float) -> np.ndarray:
    """The first candidate of each frame is "unvoiced"."""
    frames, count = hertz.shape
    totals = strengths.astype(np.float64)
    came_from = np.zeros((frames, count), np.int64)
    for frame in range(1, frames):
        for now in range(count):
            best = -np.inf
            for earlier in range(count):
                cost = 0.0 if now == earlier else _VOICING_CHANGE_COST
                if now and earlier:
                    ratio = hertz[frame, now] / hertz[frame - 1, earlier]
                    cost = _OCTAVE_JUMP_COST * abs(np.log2(ratio))
                total = totals[frame - 1, earlier] - cost * cost_scale
                if total > best:
                    best = total
                    came_from[frame, now] = earlier
            totals[frame, now] += best
    path = np.zeros(frames, np.float32)
    choice = int(np.argmax(totals[-1]))
    for frame in range(frames - 1, -1, -1):
        path[frame] = hertz[frame, choice]
        choice = came_from[frame, choice]
    return path
