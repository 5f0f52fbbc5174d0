"""Pitch (F0) tracking by autocorrelation and a Viterbi search (Boersma, 1993)."""

import numpy as np
import torch

from lt_tts.audio.files import resample
from lt_tts.audio.mel_config import MelConfig
from lt_tts.runtime import numba_jit

_MIN_HZ = 55.0
_MAX_HZ = 700.0
_RATE = 8000
_WINDOW = 400  # This is nearly three periods of the lowest pitch.
_N_FFT = 640
# The autocorrelation is oversampled, because a narrow peak between two samples would seem lower.
_LAG_STEPS = 2
_CANDIDATES = 6
_VOICING_THRESHOLD = 0.45
_SILENCE_THRESHOLD = 0.03
# A signal repeats at every multiple of its period, so shorter periods get a slight advantage.
_OCTAVE_BONUS = 0.02
# These transition costs are for frames that are 10 ms apart.
_OCTAVE_JUMP_COST = 0.35
_VOICING_CHANGE_COST = 0.14


def track_pitch(samples: np.ndarray, mel: MelConfig, frames: int) -> np.ndarray:
    """Estimate the pitch at the center of each mel frame.

    Args:
        samples: A waveform of shape (samples,), at the sample rate of `mel`.
        mel: The settings that define the frames.
        frames: The number of frames to estimate.

    Returns:
        The pitch in Hz, of shape (frames,). It is 0 in unvoiced frames.
    """
    downsampled = resample(np.asarray(samples, dtype=np.float32), mel.sample_rate, _RATE)
    centers = np.arange(frames) * mel.hop_length + mel.n_fft / 2 - mel.padding[0]
    starts = np.minimum(np.round(centers * _RATE / mel.sample_rate).astype(int), len(downsampled))
    padded = np.pad(downsampled, _WINDOW // 2)
    windows = torch.from_numpy(padded[starts[:, None] + np.arange(_WINDOW)])
    windows = (windows - windows.mean(dim=1, keepdim=True)) * torch.hann_window(_WINDOW)

    hertz, strengths = _find_candidates(windows)
    peaks = windows.abs().amax(dim=1)
    loudness = peaks / peaks.max().clamp(min=1e-9)
    quietness = 2 - loudness * (1 + _VOICING_THRESHOLD) / _SILENCE_THRESHOLD
    unvoiced = _VOICING_THRESHOLD + quietness.clamp(min=0)
    return _viterbi(
        torch.cat([torch.zeros(frames, 1), hertz], dim=1).numpy(),
        torch.cat([unvoiced[:, None], strengths], dim=1).numpy(),
        0.01 * mel.sample_rate / mel.hop_length,
    )


def continuous_log_pitch(hertz: np.ndarray, default_hertz: float) -> np.ndarray:
    """Return the natural log of the pitch, interpolated linearly across unvoiced frames.

    If no frame is voiced, every frame gets the log of `default_hertz`.
    """
    voiced = np.flatnonzero(hertz)
    if not len(voiced):
        return np.full(len(hertz), np.log(default_hertz), dtype=np.float32)
    return np.interp(np.arange(len(hertz)), voiced, np.log(hertz[voiced])).astype(np.float32)


def _autocorrelation(windows: torch.Tensor) -> torch.Tensor:
    """Compute the autocorrelation of each window, normalized to 1 at a lag of zero."""
    spectrum = torch.fft.rfft(windows, _N_FFT)
    values = torch.fft.irfft(spectrum.real**2 + spectrum.imag**2, _N_FFT * _LAG_STEPS)
    values = values[..., : int(_RATE * _LAG_STEPS / _MIN_HZ) + 2]
    return values / values[..., :1].clamp(min=1e-20)


def _find_candidates(windows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the most likely pitches and their strengths, both of shape (frames, candidates)."""
    values = _autocorrelation(windows) / _autocorrelation(torch.hann_window(_WINDOW))
    before = values[:, :-2]
    middle = values[:, 1:-1]
    after = values[:, 2:]
    # A parabola through three neighboring lags locates a peak between them.
    curvature = (2 * (2 * middle - before - after)).clamp(min=1e-9)
    shift = ((after - before) / curvature).clamp(-0.5, 0.5)
    hertz = _RATE * _LAG_STEPS / (torch.arange(1, values.shape[1] - 1) + shift)
    heights = (middle + (after - before) * shift / 4).clamp(max=1)
    strengths = heights - _OCTAVE_BONUS * torch.log2(_MAX_HZ / hertz)
    is_peak = (middle > before) & (middle >= after) & (hertz <= _MAX_HZ)
    strengths, best = strengths.masked_fill(~is_peak, -10).topk(_CANDIDATES, dim=1)
    return hertz.gather(1, best), strengths


@numba_jit
def _viterbi(hertz: np.ndarray, strengths: np.ndarray, cost_scale: float) -> np.ndarray:
    """Return the pitches on the best path through the candidates. Candidate 0 is "unvoiced"."""
    frames, count = hertz.shape
    totals = strengths.astype(np.float64)
    backpointers = np.zeros((frames, count), np.int64)
    for frame in range(1, frames):
        for current in range(count):
            best = -np.inf
            for previous in range(count):
                cost = 0.0 if current == previous else _VOICING_CHANGE_COST
                if current and previous:
                    ratio = hertz[frame, current] / hertz[frame - 1, previous]
                    cost = _OCTAVE_JUMP_COST * abs(np.log2(ratio))
                total = totals[frame - 1, previous] - cost * cost_scale
                if total > best:
                    best = total
                    backpointers[frame, current] = previous
            totals[frame, current] += best
    path = np.zeros(frames, np.float32)
    choice = int(np.argmax(totals[-1]))
    for frame in range(frames - 1, -1, -1):
        path[frame] = hertz[frame, choice]
        choice = backpointers[frame, choice]
    return path
