"""Text as Piper's voices read it. Every VITS reads this way, so that Piper can run any of them."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lt_tts.text.espeak import piper_phonemes, require_voice
from lt_tts.text.frontend import TextFrontend
from lt_tts.text.symbol_types import SOUND
from lt_tts.text.symbols import SymbolTable
from lt_tts.text.tokenizer import Tokenizer

_BLANK, _START, _END = "_", "^", "$"


class PiperTokenizer(Tokenizer):
    def tokenize(self, normalized: str) -> str:
        if self.phonemes:
            normalized = super().tokenize(normalized)
        return unicodedata.normalize("NFD", normalized)

    def _to_phonemes(self, text: str) -> str:
        return piper_phonemes(text, str(self.language))

    def least_frames(self, tokens: str) -> int:
        return 2 * len(tokens) + 3

    def _require_language(self) -> None:
        require_voice(str(self.language))


class PiperTable(SymbolTable):
    """`id_map` gives each symbol its ids. A blank follows each, and all last a frame or more."""

    def __init__(self, id_map: Mapping[str, Sequence[int]], size: int = 0) -> None:
        self.id_map = {symbol: list(ids) for symbol, ids in id_map.items()}
        names = {index: symbol for symbol, ids in reversed(self.id_map.items()) for index in ids}
        size = max(size, max(names) + 1)
        super().__init__([names.get(index, f"<unused {index}>") for index in range(size)])
        self.known = set(id_map)

    @classmethod
    def empty(cls) -> "PiperTable":
        return cls({_BLANK: [0], _START: [1], _END: [2]})

    def extended(self, symbols: Iterable[str], ignore_case: bool) -> "PiperTable":
        """With the lowest unused ids for those of `symbols` that are new."""
        id_map, taken = dict(self.id_map), {i for ids in self.id_map.values() for i in ids}
        for symbol in sorted({s.lower()[0] if ignore_case else s for s in symbols} - self.known):
            id_map[symbol] = [min(set(range(len(taken) + 1)) - taken)]
            taken.update(id_map[symbol])
        for symbol in symbols if ignore_case else ():
            for form in (symbol, symbol.upper()[0]):
                id_map.setdefault(form, id_map[symbol.lower()[0]])
        return PiperTable(dict(sorted(id_map.items(), key=_small_letters_first)), len(self.symbols))

    def sequence(self, tokens: str) -> tuple[list[str], list[int], list[int]]:
        symbols = [*(each for symbol in _START + tokens for each in (symbol, _BLANK)), _END]
        ids = [index for symbol in symbols for index in self.id_map[symbol]]
        return [self.symbols[index] for index in ids], ids, [SOUND] * len(ids)

    def to_header(self) -> dict:
        return {"symbols": self.symbols, "id_map": self.id_map}


class PiperFrontend(TextFrontend):
    """The text frontend of VITS, which tokenizes and numbers symbols as Piper does."""

    tokenizer_class = PiperTokenizer

    @classmethod
    def load_table(cls, entry: Mapping[str, Any]) -> SymbolTable:
        return PiperTable(entry["id_map"], len(entry["symbols"]))

    @classmethod
    def build_table(
        cls, tokenizer: Tokenizer, symbols: set[str], base_table: SymbolTable | None
    ) -> SymbolTable:
        table = base_table if isinstance(base_table, PiperTable) else PiperTable.empty()
        return table.extended(symbols, ignore_case=not (tokenizer.phonemes or tokenizer.as_written))


def _small_letters_first(entry: tuple[str, list[int]]) -> tuple:
    return entry[1], entry[0].isupper(), entry[0]
