"""Deciding which measurements are faults, and which of those would harm a voice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from lt_tts.quality.measurements import Measurements

Kind = Literal["noise", "echo", "level", "clipping", "music", "speaker"]

_HARMFUL_SNR_DB = 14
_HARMFUL_ECHO_SECONDS = 0.47
_MAX_CLIPPED = 0.005
_HARMFUL_CLIPPED = 0.01
_MIN_LOUDNESS = -55


@dataclass(frozen=True, slots=True)
class Fault:
    """Something that is wrong with a clip's sound.

    Args:
        kind: What is wrong.
        message: A phrase that follows the clip's name, with the figure and what to do.
        is_harmful: Whether a clone leaves the clip out. If not, this is only a warning.
    """

    kind: Kind
    message: str
    is_harmful: bool


def find_faults(measurements: Sequence[Measurements]) -> list[list[Fault]]:
    """Return the faults of each clip. All the clips are meant to be of one speaker."""
    return [list(_find_own_faults(clip)) for clip in measurements]


def _find_own_faults(clip: Measurements) -> Iterator[Fault]:
    if clip.snr_db is not None and clip.snr_db < _HARMFUL_SNR_DB:
        message = (
            f"is noisy: the noise is only {clip.snr_db:.0f} dB below the speech. Turn off fans or "
            "move closer to the microphone."
        )
        yield Fault("noise", message, is_harmful=True)
    if clip.echo_seconds is not None and clip.echo_seconds > _HARMFUL_ECHO_SECONDS:
        message = (
            f"has an echo of about {clip.echo_seconds:.1f} seconds. Move closer to the microphone, "
            "or record in a room with soft furnishings."
        )
        yield Fault("echo", message, is_harmful=True)
    if clip.clipped > _MAX_CLIPPED:
        message = (
            f"is clipped: {clip.clipped:.1%} of its samples are cut off. Lower the microphone's "
            "gain, and record it again."
        )
        yield Fault("clipping", message, is_harmful=clip.clipped > _HARMFUL_CLIPPED)
    if clip.loudness < _MIN_LOUDNESS:
        message = (
            f"is very quiet, at {clip.loudness:.0f} LUFS. Raise the microphone's gain, or move "
            "closer to it."
        )
        yield Fault("level", message, is_harmful=False)
