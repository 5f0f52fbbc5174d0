"""Intonation and pace: how a sentence is delivered, against the speaker's own reading of it."""

import math

import numpy as np
import torch

from lt_tts.audio.files import Sound
from lt_tts.audio.pitch import track_pitch
from lt_tts.audio.warping import warp_path
from lt_tts.metrics.cepstra import HOP_LENGTH, RATE, build_mel_config, compute_cepstra

# A frame is silent if it is this many decibels below the loudest. In a noisy recording, the
# threshold rises to stay above the noise, but not so far that it would cut off speech.
_SILENCE_DB = 30
_NOISY_SILENCE_DB = 18
_NOISE_MARGIN_DB = 6
_NOISE_PERCENTILE = 5
# A shorter sound than this many frames is a click, and does not start or end the speech.
_MIN_SOUND_FRAMES = 5

# Higher cepstra say more about the speaker than about which sound is spoken.
_ALIGNMENT_CEPSTRA = 12
# Longer audio is aligned at a coarser step, because the memory is quadratic.
_MAX_ALIGNED_FRAMES = 3000
# A pitch that is this far from the median, as a natural logarithm, is taken for an octave error.
_MAX_PITCH_DEVIATION = 0.6
_MIN_VOICED_FRAMES = 10
# A log pitch with a lower standard deviation is a monotone. This is a tenth of a semitone.
_MIN_PITCH_VARIATION = 0.006


def measure_pace(sound: Sound, recording: Sound) -> float:
    """Return the length of `sound` over that of `recording`, without the silence at their ends.

    Pauses within the utterance count. A value above 1 means that `sound` is slower.
    """
    return len(_trim_silence(sound)) / len(_trim_silence(recording))


def measure_intonation(sound: Sound, recording: Sound) -> float | None:
    """Return the correlation of log pitch between two readings of a text, after aligning them.

    It does not depend on how high either voice is, or on how wide its range is.

    Returns:
        A value from -1 to 1, which is 0 if `sound` is whispered, silent or a monotone. If
        `recording` is one of those, there is nothing to follow, and the result is None.
    """
    target_cepstra, target_pitch = _analyze(recording, recording.rate)
    if not _has_melody(target_pitch):
        return None
    cepstra, pitch = _analyze(sound, recording.rate)

    step = math.ceil(max(len(cepstra), len(target_cepstra)) / _MAX_ALIGNED_FRAMES)
    distances = torch.cdist(torch.tensor(cepstra[::step]), torch.tensor(target_cepstra[::step]))
    frames, target_frames = warp_path(distances.numpy())
    pairs = np.stack([pitch[step * frames], target_pitch[step * target_frames]])
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if not (_has_melody(pairs[0]) and _has_melody(pairs[1])):
        return 0.0
    # Rounding makes a perfect match exactly 1.
    return round(float(np.corrcoef(pairs)[0, 1]), 6)


def _trim_silence(sound: Sound) -> np.ndarray:
    """Return the samples at `RATE` from the start of the speech to its end, in whole frames."""
    samples = sound.at_rate(RATE)
    num_frames = max(1, math.ceil(len(samples) / HOP_LENGTH))
    frames = np.pad(samples, (0, num_frames * HOP_LENGTH - len(samples))).reshape(num_frames, -1)
    # A frame is shorter than a low voice's period, so its neighbors are included.
    powers = _sum_neighbors(frames.var(axis=1, dtype=np.float64), 3)
    levels = 10 * np.log10(powers + 1e-20)

    above_noise = np.percentile(levels, _NOISE_PERCENTILE) + _NOISE_MARGIN_DB
    threshold = np.clip(above_noise, levels.max() - _SILENCE_DB, levels.max() - _NOISY_SILENCE_DB)
    loud_counts = _sum_neighbors(levels >= threshold, _MIN_SOUND_FRAMES)
    centers = np.flatnonzero(loud_counts == _MIN_SOUND_FRAMES)
    if len(centers):
        reach = _MIN_SOUND_FRAMES // 2
        frames = frames[centers[0] - reach : centers[-1] + reach + 1]
    return frames.reshape(-1)


def _sum_neighbors(values: np.ndarray, width: int) -> np.ndarray:
    """Return the sum of the `width` values that are centered on each one."""
    return np.convolve(np.pad(values, width // 2), np.ones(width), mode="valid")


def _analyze(sound: Sound, recording_rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cepstra, (frames, cepstra), and the log pitch, (frames,), NaN where unvoiced."""
    samples = _trim_silence(sound)
    config = build_mel_config(recording_rate)
    cepstra, _ = compute_cepstra(samples, config)
    hertz = track_pitch(samples, config, len(cepstra))
    log_pitch = np.log(np.where(hertz > 0, hertz, np.nan))
    if hertz.any():
        log_pitch[np.abs(log_pitch - np.nanmedian(log_pitch)) > _MAX_PITCH_DEVIATION] = np.nan
    return cepstra[:, :_ALIGNMENT_CEPSTRA], log_pitch


def _has_melody(log_pitch: np.ndarray) -> bool:
    voiced = log_pitch[np.isfinite(log_pitch)]
    return len(voiced) >= _MIN_VOICED_FRAMES and voiced.std() >= _MIN_PITCH_VARIATION
