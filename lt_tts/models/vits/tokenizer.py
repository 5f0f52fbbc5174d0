"""The text frontend of VITS. It follows Piper's conventions, so that Piper can run every VITS."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from lt_tts.text.espeak import piper_phonemes, require_voice
from lt_tts.text.frontend import TextFrontend
from lt_tts.text.symbols import SOUND, SymbolTable
from lt_tts.text.tokenizer import Tokenizer

_BLANK = "_"
_START = "^"
_END = "$"


class PiperTokenizer(Tokenizer):
    """A tokenizer that produces Piper's phonemes or characters, in decomposed (NFD) form."""

    def tokenize(self, normalized: str) -> str:
        if self.phonemes:
            normalized = super().tokenize(normalized)
        return unicodedata.normalize("NFD", normalized)

    def min_frames(self, tokens: str) -> int:
        # Every id of `PiperTable.sequence` needs a frame, including the blanks, start and end.
        return 2 * len(tokens) + 3

    def _to_phonemes(self, text: str) -> str:
        return piper_phonemes(text, str(self.language))

    def _require_language(self) -> None:
        require_voice(str(self.language))


class PiperTable(SymbolTable):
    """A symbol table that puts a blank after every symbol. Each id lasts at least one frame.

    Args:
        id_map: The ids of each symbol, as in the `phoneme_id_map` of a Piper voice. Several
            symbols may share an id.
        size: The minimum number of ids, for an embedding that has unused rows.
    """

    def __init__(self, id_map: Mapping[str, Sequence[int]], size: int = 0) -> None:
        self.id_map = {symbol: list(ids) for symbol, ids in id_map.items()}
        # A shared id is named after the first symbol that has it.
        names: dict[int, str] = {}
        for symbol, ids in self.id_map.items():
            for index in ids:
                names.setdefault(index, symbol)
        size = max(size, max(names) + 1)
        super().__init__([names.get(index, f"<unused {index}>") for index in range(size)])
        self.known = set(id_map)

    @classmethod
    def empty(cls) -> "PiperTable":
        """Return a table that has only the blank, start and end symbols."""
        return cls({_BLANK: [0], _START: [1], _END: [2]})

    def with_symbols(self, symbols: Iterable[str], ignore_case: bool) -> "PiperTable":
        """Return a copy in which the new ones among `symbols` have the lowest unused ids.

        With `ignore_case`, the upper and lower case of a new letter share one id.
        """
        symbols = set(symbols)
        needing_ids = {symbol.lower()[0] for symbol in symbols} if ignore_case else symbols
        id_map = dict(self.id_map)
        used_ids = set[int]().union(*id_map.values())
        unused_ids = (index for index in count() if index not in used_ids)
        for symbol in sorted(needing_ids - self.known):
            id_map[symbol] = [next(unused_ids)]

        if ignore_case:
            for symbol in symbols:
                ids = id_map[symbol.lower()[0]]
                id_map.setdefault(symbol, ids)
                id_map.setdefault(symbol.upper()[0], ids)

        # Lower case is sorted first, so that a shared id is named after it.
        ordered = sorted(id_map, key=lambda symbol: (id_map[symbol], symbol.isupper(), symbol))
        return PiperTable({symbol: id_map[symbol] for symbol in ordered}, len(self.symbols))

    def sequence(self, tokens: str) -> tuple[list[str], list[int], list[int]]:
        ids = []
        for symbol in _START + tokens:
            ids += self.id_map[symbol]
            ids += self.id_map[_BLANK]
        ids += self.id_map[_END]
        return [self.symbols[index] for index in ids], ids, [SOUND] * len(ids)

    def to_header(self) -> dict:
        return {"symbols": self.symbols, "id_map": self.id_map}


def fold_phoneme_map(
    id_map: Mapping[str, Sequence[int]], phoneme_map: Mapping[str, Sequence[str]]
) -> dict[str, list[int]]:
    """Return `id_map` with each phoneme of Piper's `phoneme_map` given its replacement's ids.

    The replacement then needs no code to apply it, so it also holds in an exported voice.
    """
    folded = {symbol: list(ids) for symbol, ids in id_map.items() if symbol not in phoneme_map}
    for symbol, replacements in phoneme_map.items():
        for replacement in replacements:
            if symbol in folded:
                folded[symbol] += id_map[_BLANK]
            folded.setdefault(symbol, []).extend(id_map[replacement])
    return folded


class PiperFrontend(TextFrontend):
    """The text frontend of VITS, which tokenizes and numbers symbols as Piper does."""

    tokenizer_class = PiperTokenizer
    # Attention costs the square of the length, and espeak-ng may say a character as ten phonemes.
    # The longest sentences of ordinary English have about 350.
    max_tokens = 500

    @classmethod
    def load_table(cls, entry: Mapping[str, Any]) -> SymbolTable:
        return PiperTable(entry["id_map"], len(entry["symbols"]))

    @classmethod
    def build_table(
        cls, tokenizer: Tokenizer, symbols: set[str], base_table: SymbolTable | None
    ) -> SymbolTable:
        table = base_table if isinstance(base_table, PiperTable) else PiperTable.empty()
        uses_phonemes = tokenizer.phonemes or tokenizer.as_written
        return table.with_symbols(symbols, ignore_case=not uses_phonemes)
