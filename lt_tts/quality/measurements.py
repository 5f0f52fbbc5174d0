"""The measurements of one clip."""

from dataclasses import dataclass

import numpy as np

from lt_tts.audio.files import Sound
from lt_tts.audio.levels import loudness
from lt_tts.quality.clipping import estimate_clipping
from lt_tts.quality.echo import estimate_echo
from lt_tts.quality.noise import estimate_snr
from lt_tts.quality.spectra import RATE

#: A shorter clip may be one unbroken sound, which shows nothing of the room behind it.
MIN_SECONDS = 1.5


@dataclass(frozen=True, slots=True)
class Measurements:
    """What `Meter.measure` finds in a clip. A value is None if the clip is too short to show it.

    Args:
        seconds: The duration.
        loudness: The integrated loudness in LUFS.
        clipped: The fraction of the samples that are clipped.
        snr_db: How far the noise is below the speech, in decibels.
        echo_seconds: The time in which sound would die away by 60 dB. It is also None if noise
            hides the echo.
    """

    seconds: float
    loudness: float
    clipped: float
    snr_db: float | None = None
    echo_seconds: float | None = None

    def describe(self) -> str:
        """Return the main measurements as one short line."""
        parts = []
        if self.snr_db is not None:
            parts.append(f"noise {self.snr_db:.0f} dB below the speech")
        if self.echo_seconds is not None:
            parts.append(f"echo {self.echo_seconds:.1f} s")
        parts.append(f"{self.loudness:.0f} LUFS")
        return ", ".join(parts)


def measure(sound: Sound) -> Measurements:
    """Measure a clip, which has at least one sample."""
    level = loudness([sound.samples], sound.rate)
    clipped = estimate_clipping(sound.samples)
    # Digital silence at the ends is padding, which would hide the noise.
    samples = Sound(np.trim_zeros(sound.samples), sound.rate).at_rate(RATE)
    if len(samples) < MIN_SECONDS * RATE:
        return Measurements(sound.seconds, level, clipped)
    return Measurements(
        sound.seconds, level, clipped, estimate_snr(samples), estimate_echo(samples)
    )
