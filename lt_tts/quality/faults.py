"""Deciding which measurements are faults, and which of those would harm a voice."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import median
from typing import Literal

from lt_tts.quality.measurements import MIN_SECONDS, Measurements
from lt_tts.quality.speakers import measure_voice_distances

Kind = Literal["noise", "echo", "level", "clipping", "music", "speaker"]
#: The kinds of fault that can be harmful.
HARMFUL_KINDS = ("noise", "echo", "clipping", "music", "speaker")

# docs/quality.md lists these limits, and benchmarks/quality_checks.py measures what they catch.
_HARMFUL_SNR_DB = 15
_MIN_SNR_DB = 18
_HARMFUL_ECHO_SECONDS = 0.48
_MAX_ECHO_SECONDS = 0.43
_HARMFUL_CLIPPED = 0.02
_MAX_CLIPPED = 0.005
_HARMFUL_NOTES = 0.035
_MIN_LOUDNESS = -50
# A single word can be much quieter than a sentence.
_MIN_WORD_LOUDNESS = -55

# A clip also gets a warning if it is this much noisier or quieter than the speaker's usual one,
_UNUSUAL_DB = 15
# unless its noise is still this far below the speech.
_GOOD_SNR_DB = 25
# Music also fills the pauses, so fewer notes prove it in a clip that is this much noisier.
_SUSPECT_NOISE_DB = 10
_SUSPECT_NOTES = 0.01

# These faults change a voice so much that it may seem to be another speaker's.
_DISGUISES = ("noise", "echo", "clipping", "music")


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
    usual_snr = _find_median(clip.snr_db for clip in measurements)
    usual_loudness = _find_median(clip.loudness for clip in measurements)
    faults = [list(_find_own_faults(clip, usual_snr, usual_loudness)) for clip in measurements]

    # Only clips that have the same disguises as most of the others can be compared with them.
    disguises = [_list_disguises(found) for found in faults]
    counts = Counter(chain.from_iterable(disguises))
    usual_disguises = {kind for kind, count in counts.items() if 2 * count > len(faults)}
    distances = measure_voice_distances(measurements)
    for found, own_disguises, distance in zip(faults, disguises, distances, strict=True):
        if distance is not None and distance > 1 and own_disguises == usual_disguises:
            message = (
                "sounds like another speaker, or a very different microphone, than most of the "
                "clips. Listen to it, and remove it if it is someone else."
            )
            found.append(Fault("speaker", message, is_harmful=True))
    return faults


def _list_disguises(faults: Iterable[Fault]) -> set[Kind]:
    return {fault.kind for fault in faults if fault.is_harmful and fault.kind in _DISGUISES}


def _find_median(values: Iterable[float | None]) -> float:
    return median([value for value in values if value is not None] or [0.0])


def _find_own_faults(
    clip: Measurements, usual_snr: float, usual_loudness: float
) -> Iterator[Fault]:
    min_snr = max(_MIN_SNR_DB, min(_GOOD_SNR_DB, usual_snr - _UNUSUAL_DB))
    if clip.snr_db is not None and clip.snr_db < min_snr:
        figure = f"only {clip.snr_db:.0f} dB below" if clip.snr_db >= 1 else "as loud as"
        message = (
            f"is noisy: the noise is {figure} the speech. Turn off fans, or move closer to the "
            "microphone."
        )
        yield Fault("noise", message, is_harmful=clip.snr_db < _HARMFUL_SNR_DB)

    if clip.echo_seconds is not None and clip.echo_seconds > _MAX_ECHO_SECONDS:
        message = (
            f"has an echo of about {clip.echo_seconds:.1f} seconds. Move closer to the microphone, "
            "or record in a room with soft furnishings."
        )
        yield Fault("echo", message, is_harmful=clip.echo_seconds > _HARMFUL_ECHO_SECONDS)

    is_suspect = clip.snr_db is not None and clip.snr_db < usual_snr - _SUSPECT_NOISE_DB
    if clip.notes is not None and clip.notes > (_SUSPECT_NOTES if is_suspect else _HARMFUL_NOTES):
        message = "has music or other tones behind the speech. Turn them off, and record it again."
        yield Fault("music", message, is_harmful=True)

    if clip.clipped > _MAX_CLIPPED:
        message = (
            f"is clipped: {clip.clipped:.1%} of its samples are cut off. Lower the microphone's "
            "gain, and record it again."
        )
        yield Fault("clipping", message, is_harmful=clip.clipped > _HARMFUL_CLIPPED)

    # Both clones adjust each clip's level, so it does no harm beyond the noise that comes with it.
    min_loudness = max(_MIN_LOUDNESS, usual_loudness - _UNUSUAL_DB)
    if clip.loudness < (min_loudness if clip.seconds >= MIN_SECONDS else _MIN_WORD_LOUDNESS):
        message = (
            f"is very quiet, at {clip.loudness:.0f} LUFS. Raise the microphone's gain, or move "
            "closer to it."
        )
        yield Fault("level", message, is_harmful=False)
