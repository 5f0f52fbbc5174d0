"""Bringing speech to a given loudness while it is being synthesized, without clipping it."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lt_tts.audio.levels import gated_loudness, weighted_powers
from lt_tts.errors import require_number

#: In LUFS. Podcasts and assistants lie between -19 and -16.
DEFAULT_LOUDNESS = -18.0
#: -2 dBFS, which leaves room for the overshoot of lossy codecs and of resampling.
PEAK_CEILING = 10 ** (-2 / 20)

_MIN_LOUDNESS = -40
_MAX_LOUDNESS = -14  # Beyond this, the limiter takes back much of the gain.
_MAX_GAIN_DB = 30  # A voice that gives near silence must not become loud noise.
_HISTORY_FRAMES = 600  # The gain follows the last minute of speech.
_RAMP_SECONDS = 0.2
_LIMITER_FRAME_SECONDS = 0.002
_LIMITER_RADIUS = 4  # In frames.
_LIMITER_REACH = 2 * _LIMITER_RADIUS + 2  # A peak changes the gain this many frames away.


def check_loudness(loudness: float, name: str = "loudness") -> None:
    """Raise a `UserError` that mentions `name` unless `loudness` is a valid target, in LUFS."""
    require_number(name, loudness, _MIN_LOUDNESS, _MAX_LOUDNESS)


class Leveler:
    """Brings one speaker's consecutive sentences to a loudness.

    The gain comes from all the recent speech, so that one sentence stays softer or louder than the
    next, as the voice said them. A look-ahead limiter keeps the peaks under `PEAK_CEILING`.

    Args:
        loudness: The target, in LUFS.
        rate: The sample rate in Hz.
    """

    def __init__(self, loudness: float, rate: int) -> None:
        check_loudness(loudness)
        self._loudness = loudness
        self._rate = rate
        self._frame_size = max(1, round(_LIMITER_FRAME_SECONDS * rate))
        self._powers = np.zeros(0)

    def level(self, pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield one sentence at the target loudness, given its consecutive pieces."""
        return _limit_pieces(self._amplify(pieces), self._frame_size)

    def _amplify(self, pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        last_gain = None
        for piece in pieces:
            if not len(piece):
                continue
            gain = self._update_gain(piece)
            amplified = piece * np.float32(gain)
            if last_gain is not None:
                # A step in the gain would click in the middle of a sentence.
                length = min(len(piece), round(_RAMP_SECONDS * self._rate))
                amplified[:length] = piece[:length] * np.linspace(last_gain, gain, length)
            last_gain = gain
            yield amplified

    def _update_gain(self, piece: np.ndarray) -> float:
        """Add a piece to the recent speech, and return the gain that this speech now needs."""
        history = self._powers[-_HISTORY_FRAMES:]
        self._powers = np.concatenate([history, weighted_powers([piece], self._rate)])
        gain = self._gain()
        if gain * np.abs(piece).max() > PEAK_CEILING:
            # The piece counts as it will be after limiting, which makes up for most of that loss.
            limited = _limit(piece * gain, self._frame_size) / gain
            self._powers = np.concatenate([history, weighted_powers([limited], self._rate)])
        return self._gain()

    def _gain(self) -> float:
        return 10 ** (min(self._loudness - gated_loudness(self._powers), _MAX_GAIN_DB) / 20)


def _limit_pieces(pieces: Iterable[np.ndarray], frame_size: int) -> Iterator[np.ndarray]:
    """Limit consecutive pieces as if they were one. The end of each waits for the next."""
    reach = _LIMITER_REACH * frame_size
    buffer = np.zeros(0, np.float32)
    done = 0  # The samples at the start of the buffer that were yielded, and remain as context.
    for piece in pieces:
        buffer = np.concatenate([buffer, piece])
        ready = len(buffer) // frame_size * frame_size - reach
        if ready > done:
            yield _limit(buffer, frame_size)[done:ready]
            done = min(ready, reach)
            buffer = buffer[ready - done :]
    if len(buffer):
        yield _limit(buffer, frame_size)[done:]


def _limit(samples: np.ndarray, frame_size: int) -> np.ndarray:
    """Lower the gain smoothly around each peak that is above the ceiling."""
    peaks = np.maximum.reduceat(np.abs(samples), np.arange(0, len(samples), frame_size))
    if peaks.max() <= PEAK_CEILING:
        return samples
    gains = PEAK_CEILING / np.maximum(peaks, PEAK_CEILING)
    # The minimum spans one frame more than the mean, so the interpolated gain is never too high.
    for radius, reduce in ((_LIMITER_RADIUS + 1, np.min), (_LIMITER_RADIUS, np.mean)):
        windows = sliding_window_view(np.pad(gains, radius, mode="edge"), 2 * radius + 1)
        gains = reduce(windows, axis=1)
    centers = (np.arange(len(gains)) + 0.5) * frame_size
    return samples * np.interp(np.arange(len(samples)), centers, gains).astype(np.float32)
