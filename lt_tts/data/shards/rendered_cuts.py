"""Loading the cuts that are more than a span of a file, such as resampled or mixed ones."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lt_tts.audio.decoders import UnusableAudio, check_finite
from lt_tts.errors import first_sentence, import_extra

#: Lhotse does not validate a cut as it reads it, so using a malformed one can raise any of these.
MALFORMED_CUT_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    AssertionError,
    ArithmeticError,
)

_LABEL_KEYS = ("supervisions", "features", "custom")


def parse_cut(description: dict[str, Any]) -> Any:
    """Return the Lhotse cut that a line of a manifest describes. This consumes `description`."""
    cuts = import_extra("lhotse.cut.set", "shards", "Reading Lhotse cuts")
    return cuts.deserialize_cut(description)


def strip_labels(value: Any) -> Any:
    """Return a copy of a cut's description with only what its audio depends on."""
    if isinstance(value, dict):
        return {key: strip_labels(item) for key, item in value.items() if key not in _LABEL_KEYS}
    return list(map(strip_labels, value)) if isinstance(value, list) else value


def find_sources(value: Any) -> Iterator[dict[str, Any]]:
    """Yield every audio source in a cut's description, including those of its transforms."""
    if isinstance(value, dict):
        yield from value.get("sources", ())
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from find_sources(item)


def render_cut(description: dict[str, Any], start: int, frames: int) -> np.ndarray:
    """Load frames of a cut through Lhotse, as float32 of shape (frames, channels)."""
    name = Path(str(description["id"]))
    if any(source["type"] != "file" for source in find_sources(description)):
        raise UnusableAudio(name, "does not come from files, and commands are never run.")
    audio = import_extra("lhotse.audio", "shards", "Reading Lhotse cuts")
    cut = parse_cut(description)
    if (start, frames) != (0, cut.num_samples):
        cut = cut.truncate(offset=start / cut.sampling_rate, duration=frames / cut.sampling_rate)
    errors = (audio.AudioLoadingError, audio.DurationMismatchError, RuntimeError)
    try:
        block = cut.load_audio().T.astype(np.float32, copy=False)
    except errors + MALFORMED_CUT_ERRORS as error:
        reason = f"cannot be loaded by Lhotse ({first_sentence(error)}). Fix or remove the cut."
        raise UnusableAudio(name, reason) from error
    return check_finite(name, block)
