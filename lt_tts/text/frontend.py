"""Everything a voice needs to turn new text into symbols, as its checkpoint stores it."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import torch

from lt_tts.errors import UserError, abridged
from lt_tts.models.vits.tokenizer import PiperTable, PiperTokenizer
from lt_tts.text.lexicon_matching import overridden
from lt_tts.text.markdown import markdown_paragraphs
from lt_tts.text.prose import SENTENCE_PAUSE, Paragraph, plain_paragraphs, verbatim_paragraphs
from lt_tts.text.sentences import sentences
from lt_tts.text.symbols import Encoded, SymbolTable, describe_unknown
from lt_tts.text.tokenizer import Tokenizer
from lt_tts.text.unreadable import is_unreadable, script_of

# Pieces are kept to the lengths a voice trained on, within these bounds, in characters.
_PIECE_BOUNDS = 40, 300

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sentence:
    text: str
    encoded: Encoded
    pause: float  # seconds before it
    progress: float  # the share of the text that has been read after it

    def batch(self, speaker: int) -> dict[str, torch.Tensor]:
        """A voice network's inputs, as a batch of one."""
        values = {"symbols": self.encoded.ids, "timing": self.encoded.symbol_types}
        return {name: torch.tensor([row]) for name, row in (values | {"speaker": speaker}).items()}


@dataclass(frozen=True)
class TextFrontend:
    tokenizer: Tokenizer
    table: SymbolTable
    scripts: Sequence[str]  # of the training text, such as LATIN; empty if that is not known
    longest: int  # the characters in the longest training text
    locale: str | None = None  # such as en_GB, where the tokenizer's language may be only `en`

    @classmethod
    def from_header(cls, entry: Mapping[str, Any], locale: str | None = None) -> "TextFrontend":
        kind, table = Tokenizer, SymbolTable(entry["symbols"])
        if "id_map" in entry:
            kind, table = PiperTokenizer, PiperTable(entry["id_map"], len(entry["symbols"]))
        settings = {each.name: entry[each.name] for each in fields(kind) if each.name in entry}
        tokenizer = kind(**settings)
        return cls(tokenizer, table, entry["scripts"], entry["longest"], locale)

    def to_header(self) -> dict[str, Any]:
        rest = {"scripts": self.scripts, "longest": self.longest}
        reading = {
            key: value
            for key, value in asdict(self.tokenizer).items()
            if value or key in ("language", "phonemes")
        }
        return reading | self.table.to_header() | rest

    def with_lexicon(self, entries: Mapping[str, str]) -> "TextFrontend":
        """Its entries come before any that the voice was trained with."""
        if entries and self.tokenizer.as_written:
            raise UserError(
                "This voice takes phonemes as they are written, so it cannot use a lexicon. "
                "Leave the lexicon out."
            )
        lexicon = overridden(self.tokenizer.lexicon, entries)
        return replace(self, tokenizer=replace(self.tokenizer, lexicon=lexicon))

    def read(self, text: str, markdown: bool = False) -> Iterator[Sentence]:
        """Warns once of each unknown symbol, and fails if it ends with nothing to say."""
        if not isinstance(text, str):
            raise UserError(f"The text must be a string, not {type(text).__name__}.")
        text = re.sub("[\ud800-\udfff]", "\ufffd", text)  # bytes that were no text
        longest = min(max(self.longest, _PIECE_BOUNDS[0]), _PIECE_BOUNDS[1])
        unknown: dict[str, str] = {}
        reported = 0
        spoke = False
        blocks, pause, done = self._paragraphs(text, markdown), 0.0, 0
        total = sum(len(block.text) for block in blocks)
        self._require_readable_numbers(blocks)
        for block in blocks:
            normalized = self.tokenizer.normalize(block.text, self.locale)
            pieces = list(sentences(normalized, longest, self.tokenizer.language))
            pause = max(pause, block.pause)
            for number, piece in enumerate(pieces, start=1):
                foreign = self._foreign(piece)
                own = piece.translate({ord(symbol): " " for symbol in foreign})
                encoded = self.table.encode(self.tokenizer.tokenize(own))
                unknown |= foreign | encoded.unknown
                if encoded.has_sound:
                    progress = (done + len(block.text) * number / len(pieces)) / total
                    reported = _report(unknown, reported)
                    yield Sentence(
                        self.tokenizer.words.shown(own), encoded, pause * spoke, progress
                    )
                    pause, spoke = SENTENCE_PAUSE, True
            done += len(block.text)
        if not spoke:
            why = f" The voice never saw {describe_unknown(unknown)}." if unknown else ""
            raise UserError(f"There is nothing to say in {text[:60]!r}.{why} Give it some words.")
        _report(unknown, reported)

    def _paragraphs(self, text: str, markdown: bool) -> list[Paragraph]:
        if self.tokenizer.as_written:
            return verbatim_paragraphs(text)
        return markdown_paragraphs(text) if markdown else plain_paragraphs(text)

    def _require_readable_numbers(self, blocks: Sequence[Paragraph]) -> None:
        """Fail before any audio is made, since a digit that is left out changes what is said."""
        tokenizer = self.tokenizer
        if tokenizer.phonemes or tokenizer.is_english or tokenizer.as_written:
            return
        unreadable = {
            number: None
            for block in blocks
            for number in re.findall(r"\d+(?:[.,]\d+)*", tokenizer.normalize(block.text))
            if not set(filter(str.isdigit, number)) <= self.table.known
        }
        if unreadable:
            raise UserError(
                f"This voice reads characters, and never saw the digits of: "
                f"{abridged(number[:30] for number in unreadable)}. Write these numbers as words, "
                "in the text or in a lexicon."
            )

    def _foreign(self, text: str) -> dict[str, str]:
        """espeak would describe these aloud, as in "Chinese letter", or drop them unannounced."""
        tokenizer, language = self.tokenizer, str(self.tokenizer.language)
        if not tokenizer.phonemes:
            return {}
        return {
            symbol: ""
            for symbol in text
            if not tokenizer.words.is_mark(symbol)
            if is_unreadable(symbol, language)
            or (self.scripts and script_of(symbol) not in ("", *self.scripts) and symbol != "°")
        }


def scripts_in(texts: Iterable[str]) -> list[str]:
    return sorted({script_of(symbol) for symbol in set().union(*texts)} - {""})


def _report(unknown: dict[str, str], reported: int) -> int:
    if new := dict(list(unknown.items())[reported:]):
        log.warning("The voice never saw %s.", describe_unknown(new))
    return len(unknown)
