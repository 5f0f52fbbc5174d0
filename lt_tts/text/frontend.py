"""The text frontend, which turns new text into the sentences and symbol ids that a voice speaks."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, ClassVar, Self

import torch

from lt_tts.errors import UserError, format_list
from lt_tts.text.lexicon import merge_lexicons
from lt_tts.text.markdown import markdown_paragraphs
from lt_tts.text.phonemes import is_unreadable, script_name
from lt_tts.text.prose import (
    SENTENCE_PAUSE,
    Paragraph,
    plain_paragraphs,
    split_sentences,
    verbatim_paragraphs,
)
from lt_tts.text.symbols import Encoded, SymbolTable, describe_unknown
from lt_tts.text.tokenizer import Tokenizer

# Sentences are split at the length of the longest training text, clamped to these bounds.
_MIN_SPLIT_CHARACTERS = 40
_MAX_SPLIT_CHARACTERS = 300

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sentence:
    """A piece of text that is synthesized in one pass.

    Args:
        text: The normalized text.
        encoded: Its symbol ids and their types.
        pause: The seconds of silence that precede it.
        progress: The fraction of the whole text that has been read at its end.
    """

    text: str
    encoded: Encoded
    pause: float
    progress: float

    def batch(self, speaker: int) -> dict[str, torch.Tensor]:
        """Return the inputs of a voice network, as a batch of one."""
        return {
            "symbols": torch.tensor([self.encoded.ids]),
            "timing": torch.tensor([self.encoded.symbol_types]),
            "speaker": torch.tensor([speaker]),
        }


@dataclass(frozen=True)
class TextFrontend:
    """Everything that a voice needs to read new text. Checkpoints and exports store its state.

    A network that tokenizes differently names a subclass in its `frontend_class`. The subclass sets
    `tokenizer_class`, and overrides `build_table` and `load_table` to number symbols its own way.
    If the network limits the length of its input, the subclass also sets `max_tokens`.

    Args:
        tokenizer: Normalizes text, and converts it to characters or phonemes.
        table: Maps those tokens to ids.
        scripts: The Unicode scripts of the training text, such as LATIN, or none if not known.
        longest: The number of characters in the longest training text.
        locale: The voice's locale, such as en_GB. The tokenizer's language may be only `en`.
    """

    tokenizer_class: ClassVar[type[Tokenizer]] = Tokenizer
    max_tokens: ClassVar[int | None] = None

    tokenizer: Tokenizer
    table: SymbolTable
    scripts: Sequence[str]
    longest: int
    locale: str | None = None

    @classmethod
    def build_table(
        cls, tokenizer: Tokenizer, symbols: set[str], base_table: SymbolTable | None
    ) -> SymbolTable:
        """Build the symbol table of a new run.

        Args:
            tokenizer: The tokenizer that produced `symbols`.
            symbols: The tokens that occur in the training split.
            base_table: The table of the model that is being fine-tuned, if any. Its symbols are
                kept, because a small corpus may lack some that the model can already say.
        """
        if base_table:
            symbols = symbols | {symbol for symbol in base_table.known if len(symbol) == 1}
        return SymbolTable.from_tokens(symbols)

    @classmethod
    def load_table(cls, entry: Mapping[str, Any]) -> SymbolTable:
        """Restore the symbol table from the `text` entry of a checkpoint or an export."""
        return SymbolTable(entry["symbols"])

    @classmethod
    def from_header(cls, entry: Mapping[str, Any], locale: str | None = None) -> Self:
        """Restore a frontend from the `text` entry of a checkpoint or an export."""
        names = [field.name for field in fields(cls.tokenizer_class)]
        tokenizer = cls.tokenizer_class(**{name: entry[name] for name in names if name in entry})
        return cls(tokenizer, cls.load_table(entry), entry["scripts"], entry["longest"], locale)

    def to_header(self) -> dict[str, Any]:
        """Return the `text` entry of a checkpoint. Optional settings are omitted when unused."""
        settings = asdict(self.tokenizer)
        for name in ("as_written", "lexicon"):
            if not settings[name]:
                del settings[name]
        return {
            **settings,
            **self.table.to_header(),
            "scripts": self.scripts,
            "longest": self.longest,
        }

    def with_lexicon(self, entries: Mapping[str, str]) -> Self:
        """Return a copy in which `entries` take priority over the lexicon used in training."""
        if entries and self.tokenizer.as_written:
            raise UserError(
                "This voice takes phonemes as they are written, so it cannot use a lexicon. "
                "Leave the lexicon out."
            )
        lexicon = merge_lexicons(self.tokenizer.lexicon, entries)
        return replace(self, tokenizer=replace(self.tokenizer, lexicon=lexicon))

    def read(self, text: str, markdown: bool = False) -> Iterator[Sentence]:
        """Split `text` into sentences and encode them lazily.

        Each symbol that the voice does not know is skipped, with one warning.

        Raises:
            UserError: If the text has nothing that the voice can say.
        """
        if not isinstance(text, str):
            raise UserError(f"The text must be a string, not {type(text).__name__}.")
        # Undecodable bytes on a command line arrive as lone surrogates.
        text = re.sub("[\ud800-\udfff]", "\ufffd", text)
        paragraphs = self._split_paragraphs(text, markdown)
        self._check_numbers_are_readable(paragraphs)

        max_characters = min(max(self.longest, _MIN_SPLIT_CHARACTERS), _MAX_SPLIT_CHARACTERS)
        total_characters = sum(len(paragraph.text) for paragraph in paragraphs)
        characters_read = 0
        unknown: dict[str, str] = {}
        reported_count = 0
        has_spoken = False
        pause = 0.0
        for paragraph in paragraphs:
            normalized = self.tokenizer.normalize(paragraph.text, self.locale)
            pieces = list(self._split_sentences(normalized, max_characters))
            pause = max(pause, paragraph.pause)
            for number, piece in enumerate(pieces, start=1):
                foreign = self._find_foreign_symbols(piece)
                readable = piece.translate({ord(symbol): " " for symbol in foreign})
                encoded = self.table.encode(self.tokenizer.tokenize(readable))
                unknown |= foreign | encoded.unknown
                if not encoded.has_sound:
                    continue
                reported_count = _warn_about_unknown(unknown, reported_count)
                position = characters_read + len(paragraph.text) * number / len(pieces)
                yield Sentence(
                    text=self.tokenizer.lexicon_matcher.display(readable),
                    encoded=encoded,
                    pause=pause if has_spoken else 0.0,
                    progress=position / total_characters,
                )
                pause = SENTENCE_PAUSE
                has_spoken = True
            characters_read += len(paragraph.text)

        if not has_spoken:
            reason = f" The voice never saw {describe_unknown(unknown)}." if unknown else ""
            raise UserError(
                f"There is nothing to say in {text[:60]!r}.{reason} Give it some words."
            )
        _warn_about_unknown(unknown, reported_count)

    def _split_paragraphs(self, text: str, markdown: bool) -> list[Paragraph]:
        if self.tokenizer.as_written:
            return verbatim_paragraphs(text)
        if markdown:
            return markdown_paragraphs(text)
        return plain_paragraphs(text)

    def _split_sentences(self, normalized: str, max_characters: int) -> Iterator[str]:
        """Split text into sentences, and split again any that has more than `max_tokens` tokens."""
        for piece in split_sentences(normalized, max_characters, self.tokenizer.language):
            if self.max_tokens is None or len(self.tokenizer.tokenize(piece)) <= self.max_tokens:
                yield piece
            elif len(piece) > 1:
                yield from self._split_sentences(piece, 2 * len(piece) // 3)
            else:
                raise UserError(
                    f"A lexicon entry has more than the {self.max_tokens} phonemes that this voice "
                    f"can say at once: {self.tokenizer.tokenize(piece)[:40]}... Shorten it."
                )

    def _check_numbers_are_readable(self, paragraphs: Sequence[Paragraph]) -> None:
        """Fail before any audio is generated, because a skipped digit changes the meaning."""
        tokenizer = self.tokenizer
        if tokenizer.phonemes or tokenizer.is_english or tokenizer.as_written:
            return
        unreadable = []
        for paragraph in paragraphs:
            for number in re.findall(r"\d+(?:[.,]\d+)*", tokenizer.normalize(paragraph.text)):
                if not set(filter(str.isdigit, number)) <= self.table.known:
                    unreadable.append(number[:30])
        if unreadable:
            raise UserError(
                f"This voice reads characters, and never saw the digits of: "
                f"{format_list(dict.fromkeys(unreadable))}. Write these numbers as words, "
                "in the text or in a lexicon."
            )

    def _find_foreign_symbols(self, text: str) -> dict[str, str]:
        """Find the symbols that espeak-ng would describe ("Chinese letter") or silently drop.

        The result has the form of `Encoded.unknown`, with no replacement for any symbol.
        """
        if not self.tokenizer.phonemes:
            return {}
        foreign = {}
        for symbol in text:
            if self.tokenizer.lexicon_matcher.is_placeholder(symbol):
                continue
            if is_unreadable(symbol, str(self.tokenizer.language)) or self._has_new_script(symbol):
                foreign[symbol] = ""
        return foreign

    def _has_new_script(self, symbol: str) -> bool:
        if not self.scripts or symbol == "°":
            return False
        return script_name(symbol) not in ("", *self.scripts)


def scripts_in(texts: Iterable[str]) -> list[str]:
    """Return the names of the Unicode scripts that occur in `texts`."""
    return sorted({script_name(symbol) for symbol in set().union(*texts)} - {""})


def _warn_about_unknown(unknown: dict[str, str], reported_count: int) -> int:
    """Warn about the symbols after the first `reported_count`, and return the new count."""
    unreported = dict(list(unknown.items())[reported_count:])
    if unreported:
        log.warning("The voice never saw %s.", describe_unknown(unreported))
    return len(unknown)
