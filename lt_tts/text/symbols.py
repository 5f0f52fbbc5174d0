"""The symbols that a voice knows, and what becomes of those it does not."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lt_tts.text.symbol_types import is_mark, is_sound, symbol_types_of

PADDING, START, END = "<pad>", "<start>", "<end>"

_STAND_INS = {"!": ".", "?": ".", ";": ",", ":": ",", "\u2014": ",", "(": ",", ")": ","}


@dataclass(frozen=True)
class Encoded:
    symbols: list[str]
    ids: list[int]
    symbol_types: list[int]
    unknown: dict[str, str]  # each with what stands in for it, which may be nothing
    has_sound: bool


class SymbolTable:
    def __init__(self, symbols: Sequence[str]) -> None:
        self.symbols = list(symbols)
        self._ids = {symbol: index for index, symbol in enumerate(symbols)}
        self.known = set(symbols)

    @classmethod
    def of(cls, tokens: Iterable[str]) -> "SymbolTable":
        return cls([PADDING, START, END, *sorted({symbol for text in tokens for symbol in text})])

    def encode(self, tokens: str) -> Encoded:
        unknown = {symbol: self._stand_in(symbol) for symbol in tokens if symbol not in self.known}
        known = "".join(unknown.get(symbol, symbol) for symbol in tokens)
        known = " ".join(known.split()) if unknown else known
        return Encoded(*self.sequence(known), unknown, any(map(is_sound, known)))

    def sequence(self, tokens: str) -> tuple[list[str], list[int], list[int]]:
        """What a network is given for known tokens: the symbols, their ids and their types."""
        symbols = [START, *tokens, END]
        return symbols, [self._ids[symbol] for symbol in symbols], symbol_types_of(symbols)

    def to_header(self) -> dict:
        return {"symbols": self.symbols}

    def _stand_in(self, symbol: str) -> str:
        unaccented = "".join(c for c in unicodedata.normalize("NFD", symbol) if not is_mark(c))
        separates = unicodedata.category(symbol) in ("Pd", "Pc") or symbol in "/\u2014"
        for choice in (_STAND_INS.get(symbol, ""), unaccented, " " if separates else ""):
            if choice in self.known:
                return choice
        return ""


def name_of(symbol: str) -> str:
    if len(symbol) > 1:
        return symbol
    return f"{symbol!r} ({unicodedata.name(symbol, f'U+{ord(symbol):04X}')})"


def describe_unknown(unknown: dict[str, str]) -> str:
    return "; ".join(
        f"{name_of(symbol)}, " + (f"read as {stand_in!r}" if stand_in else "left out")
        for symbol, stand_in in unknown.items()
    )
