"""The measurements of one clip."""

from dataclasses import dataclass, field, fields

import numpy as np

from lt_tts.audio.files import Sound
from lt_tts.audio.levels import loudness
from lt_tts.quality.clipping import estimate_clipping
from lt_tts.quality.echo import estimate_echo
from lt_tts.quality.encoder import embed_speaker
from lt_tts.quality.music import estimate_notes
from lt_tts.quality.noise import estimate_snr
from lt_tts.quality.spectra import RATE
from lt_tts.quality.timbre import summarize_timbre

#: A shorter clip may be one unbroken sound, which shows nothing of the room behind it.
MIN_SECONDS = 1.5
#: Only the start of a longer recording is measured.
MAX_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Measurements:
    """What `Meter.measure` finds in a clip. A value is None if the clip is too short to show it.

    Args:
        seconds: The duration that was measured.
        loudness: The integrated loudness in LUFS.
        clipped: The fraction of the samples that are clipped.
        snr_db: How far the noise is below the speech, in decibels.
        echo_seconds: The time in which sound would die away by 60 dB. It is also None if noise
            hides the echo.
        notes: The mean number of steady musical notes that sound at a time.
        timbre: The result of `summarize_timbre`, by which speakers are compared.
        embedding: The result of `embed_speaker`, which takes its place if the `speakers` extra is
            installed.
    """

    seconds: float
    loudness: float
    clipped: float
    snr_db: float | None = None
    echo_seconds: float | None = None
    notes: float | None = None
    timbre: bytes | None = field(default=None, repr=False)
    embedding: bytes | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, float | None]:
        """Return the measurements that are numbers, by name."""
        return {item.name: getattr(self, item.name) for item in fields(self) if item.repr}

    def describe(self) -> str:
        """Return the main measurements as one short line."""
        parts = []
        if self.snr_db is not None:
            parts.append(f"noise {self.snr_db:.0f} dB below the speech")
        if self.echo_seconds is not None:
            parts.append(f"echo {self.echo_seconds:.1f} s")
        parts.append(f"{self.loudness:.0f} LUFS")
        return ", ".join(parts)


def measure(sound: Sound, use_encoder: bool) -> Measurements:
    """Measure a clip, which has at least one sample."""
    level = loudness([sound.samples], sound.rate)
    # Digital silence at the ends is padding, which would hide the noise.
    samples = Sound(np.trim_zeros(sound.samples), sound.rate).at_rate(RATE)
    is_sentence = len(samples) >= MIN_SECONDS * RATE
    clipped = estimate_clipping(sound.samples, is_sentence)
    if not is_sentence:
        return Measurements(sound.seconds, level, clipped)
    # No other measurement may depend on the level, or on a constant offset.
    samples = (samples - samples.mean()) / (samples.std() + 1e-10)
    return Measurements(
        sound.seconds,
        level,
        clipped,
        snr_db=estimate_snr(samples),
        echo_seconds=estimate_echo(samples),
        notes=estimate_notes(samples),
        timbre=summarize_timbre(samples),
        embedding=embed_speaker(samples) if use_encoder else None,
    )
