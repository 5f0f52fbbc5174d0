"""Which symbols of a text take time to say."""

import unicodedata
from collections.abc import Sequence
from functools import cache

# A sound lasts a frame or more, a pause may last none, and a mute symbol never has one.
MUTE, SOUND, PAUSE = 0, 1, 2


@cache
def is_sound(symbol: str) -> bool:
    return len(symbol) == 1 and unicodedata.category(symbol) in _SOUNDS


def symbol_types_of(symbols: Sequence[str]) -> list[int]:
    """Marks of stress, length and tone are mute, as is every pause but the first of a run.

    Otherwise a comma and the space after it would share one silence differently each time.
    """
    kinds, last = [], MUTE
    for symbol in symbols:
        kind = SOUND if is_sound(symbol) else PAUSE
        if is_mark(symbol) or kind == last == PAUSE:
            kind = MUTE
        kinds.append(kind)
        last = kind or last
    return kinds


@cache
def is_mark(symbol: str) -> bool:
    return len(symbol) == 1 and unicodedata.category(symbol) in ("Lm", "Mn", "Me", "Sk", "Cf")


_SOUNDS = ("Ll", "Lu", "Lt", "Lo", "Mc", "Nd", "Nl", "No", "Sc", "Sm", "So", "Co")
