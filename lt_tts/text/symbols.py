"""A voice's symbol table, and the types that say which symbols take time to pronounce."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

PADDING = "<pad>"
START = "<start>"
END = "<end>"

# The types of symbol, for alignment.
MUTE = 0  # It never has a frame.
SOUND = 1  # It has at least one frame.
PAUSE = 2  # It has any number of frames, including none.

# These are Unicode general categories.
_SOUND_CATEGORIES = ("Ll", "Lu", "Lt", "Lo", "Mc", "Nd", "Nl", "No", "Sc", "Sm", "So", "Co")
_MARK_CATEGORIES = ("Lm", "Mn", "Me", "Sk", "Cf")

_SUBSTITUTES = {"!": ".", "?": ".", ";": ",", ":": ",", "\u2014": ",", "(": ",", ")": ","}


@dataclass(frozen=True)
class Encoded:
    """A text as the input of a voice's network.

    Args:
        symbols: The symbols in order, including special ones such as the start and the end.
        ids: The id of each symbol.
        symbol_types: The type of each symbol: `MUTE`, `SOUND` or `PAUSE`.
        unknown: The substitute for each token that the table lacks, or "" if it was dropped.
        has_sound: Whether there is anything to pronounce.
    """

    symbols: list[str]
    ids: list[int]
    symbol_types: list[int]
    unknown: dict[str, str]
    has_sound: bool


class SymbolTable:
    """The mapping from a voice's symbols to their ids.

    Args:
        symbols: The symbols, in the order of their ids.
    """

    def __init__(self, symbols: Sequence[str]) -> None:
        self.symbols = list(symbols)
        self.known = set(symbols)
        self._ids = {symbol: index for index, symbol in enumerate(symbols)}

    @classmethod
    def from_tokens(cls, tokens: Iterable[str]) -> "SymbolTable":
        """Build a table of the special symbols and every symbol in some tokenized texts."""
        symbols: set[str] = set()
        for text in tokens:
            symbols.update(text)
        return cls([PADDING, START, END, *sorted(symbols)])

    def encode(self, tokens: str) -> Encoded:
        """Encode a tokenized text. Unknown tokens are replaced with similar ones, or dropped."""
        unknown = {
            token: self._find_substitute(token) for token in tokens if token not in self.known
        }
        known = "".join(unknown.get(token, token) for token in tokens)
        if unknown:
            known = " ".join(known.split())
        symbols, ids, symbol_types = self.sequence(known)
        return Encoded(symbols, ids, symbol_types, unknown, has_sound=any(map(is_sound, known)))

    def sequence(self, tokens: str) -> tuple[list[str], list[int], list[int]]:
        """Return the network's symbols, their ids and their types, for tokens in the table."""
        symbols = [START, *tokens, END]
        return symbols, [self._ids[symbol] for symbol in symbols], classify_symbols(symbols)

    def to_header(self) -> dict:
        """Return the entries that store this table in a checkpoint."""
        return {"symbols": self.symbols}

    def _find_substitute(self, symbol: str) -> str:
        """Return similar punctuation, an unaccented letter or a space, if the table has it."""
        decomposed = unicodedata.normalize("NFD", symbol)
        unaccented = "".join(character for character in decomposed if not is_mark(character))
        candidates = [_SUBSTITUTES.get(symbol, ""), unaccented]
        if unicodedata.category(symbol) in ("Pd", "Pc") or symbol in "/\u2014":
            candidates.append(" ")
        for candidate in candidates:
            if candidate in self.known:
                return candidate
        return ""


@cache
def is_sound(symbol: str) -> bool:
    """Return whether a symbol is pronounced, as a letter, a digit or a phoneme is."""
    return len(symbol) == 1 and unicodedata.category(symbol) in _SOUND_CATEGORIES


@cache
def is_mark(symbol: str) -> bool:
    """Return whether a symbol modifies another, as a mark of stress, length or tone does."""
    return len(symbol) == 1 and unicodedata.category(symbol) in _MARK_CATEGORIES


def classify_symbols(symbols: Sequence[str]) -> list[int]:
    """Return the type of each symbol: `MUTE`, `SOUND` or `PAUSE`.

    Marks are mute, and so is every pause after the first in a run. Otherwise a comma and the space
    after it would divide one silence between them differently each time.
    """
    types = []
    last_audible = MUTE
    for symbol in symbols:
        symbol_type = SOUND if is_sound(symbol) else PAUSE
        if is_mark(symbol) or symbol_type == last_audible == PAUSE:
            types.append(MUTE)
        else:
            types.append(symbol_type)
            last_audible = symbol_type
    return types


def describe_symbol(symbol: str) -> str:
    """Format a symbol for a message, with its Unicode name."""
    if len(symbol) > 1:
        return symbol
    name = unicodedata.name(symbol, f"U+{ord(symbol):04X}")
    return f"{symbol!r} ({name})"


def describe_unknown(unknown: dict[str, str]) -> str:
    """Format `Encoded.unknown` for a message, saying what happened to each symbol."""
    descriptions = []
    for symbol, substitute in unknown.items():
        outcome = f"read as {substitute!r}" if substitute else "left out"
        descriptions.append(f"{describe_symbol(symbol)}, {outcome}")
    return "; ".join(descriptions)
