"""Parse the name of a Kokoro model: `kokoro:VOICE[:WEIGHT][+VOICE...][@LANGUAGE][@FILE]`.

Neither a shell nor Hydra gives a meaning to these separators, so a name needs no quotes.
"""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path

from lt_tts.errors import UserError

SCHEME = "kokoro:"

_WEIGHTS_SUFFIXES = (".onnx", ".pth")
_LANGUAGE = re.compile(r"[\w-]+")
_SYNTAX = (
    "Write a voice as kokoro:af_heart, a blend as kokoro:af_heart:3+af_bella:1, another language "
    "as kokoro:af_heart@es, and local weights as kokoro:af_heart@path/to/model.onnx."
)


@dataclass(frozen=True)
class KokoroName:
    """The parts of a model's name.

    Args:
        voices: Each voice's published name or path, and its share of the blend. These sum to 1.
        language: The language that was asked for, if any.
        weights: A local file with the network's weights, if any.
    """

    voices: list[tuple[str, float]]
    language: str | None
    weights: Path | None


def parse_name(model: str) -> KokoroName:
    """Split a name that starts with `SCHEME` into its parts."""
    blend, *options = _split_outside_paths(model.removeprefix(SCHEME), "@")
    languages = [option for option in options if _LANGUAGE.fullmatch(option)]
    files = [option for option in options if option not in languages]
    if len(languages) > 1 or len(files) > 1:
        raise UserError(f"{model} has more than one language or file of weights. {_SYNTAX}")
    if files and not files[0].lower().endswith(_WEIGHTS_SUFFIXES):
        raise UserError(
            f"In {model}, {files[0]!r} is neither a language nor an .onnx or .pth file. {_SYNTAX}"
        )

    terms = [_parse_term(term, model) for term in _split_outside_paths(blend, "+")]
    total = sum(weight for _, weight in terms)
    return KokoroName(
        voices=[(voice, weight / total) for voice, weight in terms],
        language=languages[0] if languages else None,
        weights=Path(files[0]).expanduser() if files else None,
    )


def _split_outside_paths(text: str, separator: str) -> list[str]:
    """Split `text`, except at a separator that is in the name of an existing file or folder."""
    parts = []
    start = 0
    for match in re.finditer(re.escape(separator), text):
        if not _is_inside_path(text, match.start()):
            parts.append(text[start : match.start()])
            start = match.end()
    return [*parts, text[start:]]


def _is_inside_path(text: str, position: int) -> bool:
    starts = [0, *(match.end() for match in re.finditer("[+@]", text[:position]))]
    # A path has a folder or a suffix. Without one, `a+b` is a blend even beside a folder `a+b`.
    ends = [match.start() for match in re.finditer("[+@:/]|$", text) if match.start() > position]
    for start in starts:
        for end in ends:
            is_path = re.search("[./]", text[start : end + 1])
            # Path's methods would raise an error for a name that is no valid path.
            if is_path and os.path.exists(os.path.expanduser(text[start:end])):  # noqa: PTH110, PTH111
                return True
    return False


def _parse_term(term: str, model: str) -> tuple[str, float]:
    """Return one voice of a blend, and its weight."""
    voice, colon, number = term.rpartition(":")
    if not colon or re.search(r"[/\\]|\.[a-z]", number):
        voice = term
        number = "1"
    if not voice:
        raise UserError(f"{model} lacks the name of a voice. {_SYNTAX}")
    try:
        weight = float(number)
    except ValueError:
        weight = math.nan
    if not 0 < weight < math.inf:
        raise UserError(
            f"In {model}, the weight of {voice} must be a number above 0; it is {number!r}. "
            f"{_SYNTAX}"
        )
    return voice, weight
