"""The text frontend, which turns new text into the sentences and symbol ids that a voice speaks."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from lt_tts.errors import UserError, format_list
from lt_tts.text.lexicon import merge_lexicons
from lt_tts.text.locales import language_locale, match_language
from lt_tts.text.markdown import markdown_paragraphs
from lt_tts.text.notation import rewrite_notation
from lt_tts.text.phonemes import is_unreadable, script_name
from lt_tts.text.prose import (
    SENTENCE_PAUSE,
    Paragraph,
    plain_paragraphs,
    split_sentences,
    verbatim_paragraphs,
)
from lt_tts.text.ssml import Passage, split_passages
from lt_tts.text.ssml_tags import MAX_BREAK_SECONDS
from lt_tts.text.symbols import Encoded, SymbolTable, describe_unknown
from lt_tts.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    import torch

# Sentences are split at the length of the longest training text, clamped to these bounds.
_MIN_SPLIT_CHARACTERS = 40
_MAX_SPLIT_CHARACTERS = 300
# Dictionaries write these English sounds differently from espeak-ng.
_ENGLISH_IPA = str.maketrans({"r": "\u0279", "\u025d": "\u025c\u02d0"})

log = logging.getLogger(__name__)


class NothingToSayError(UserError):
    """The text has no words that the voice can say."""


@dataclass(frozen=True)
class Sentence:
    """A piece of text that is synthesized in one pass.

    Args:
        text: The normalized text. It is empty for a break at the end of the whole text.
        encoded: Its symbol ids and their types.
        pause: The seconds of silence that precede it.
        progress: The fraction of the whole text that has been read at its end.
        phonemes: The phonemes that are said, or the characters for a voice that reads those.
        passage: The passage that it is a part of.
        follows_break: Whether `<break>` set the pause, which then does not vary with the speed.
    """

    text: str
    encoded: Encoded
    pause: float
    progress: float
    phonemes: str = ""
    passage: Passage = field(default_factory=Passage)
    follows_break: bool = False

    def arrays(self, speaker: int) -> dict[str, np.ndarray]:
        """Return the inputs of a voice network, as a batch of one in NumPy arrays."""
        return {
            "symbols": np.array([self.encoded.ids], np.int64),
            "timing": np.array([self.encoded.symbol_types], np.int64),
            "speaker": np.array([speaker], np.int64),
        }

    def batch(self, speaker: int) -> dict[str, "torch.Tensor"]:
        """Return the inputs of a voice network, as a batch of one."""
        import torch

        return {name: torch.from_numpy(array) for name, array in self.arrays(speaker).items()}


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
        languages: If the voice was trained on several languages, their codes. The tokenizer's own
            is one of them.
        speaker_languages: In that case, the language that each speaker spoke most in training.
    """

    tokenizer_class: ClassVar[type[Tokenizer]] = Tokenizer
    max_tokens: ClassVar[int | None] = None

    tokenizer: Tokenizer
    table: SymbolTable
    scripts: Sequence[str]
    longest: int
    locale: str | None = None
    languages: Sequence[str] = ()
    speaker_languages: Mapping[str, str] = field(default_factory=dict)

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
        # A voice that was trained without choosing homographs by context still speaks with it.
        names = {setting.name for setting in fields(cls.tokenizer_class)} - {"homographs"}
        tokenizer = cls.tokenizer_class(**{name: entry[name] for name in names if name in entry})
        return cls(
            tokenizer,
            cls.load_table(entry),
            entry["scripts"],
            entry["longest"],
            locale,
            entry.get("languages", ()),
            entry.get("speaker_languages", {}),
        )

    def to_header(self) -> dict[str, Any]:
        """Return the `text` entry of a checkpoint. Optional settings are omitted when unused."""
        settings = asdict(self.tokenizer)
        for name in ("as_written", "lexicon"):
            if not settings[name]:
                del settings[name]
        if self.languages:
            settings["languages"] = list(self.languages)
            settings["speaker_languages"] = dict(self.speaker_languages)
        return {
            **settings,
            **self.table.to_header(),
            "scripts": self.scripts,
            "longest": self.longest,
        }

    def in_language(self, language: str) -> Self:
        """Return a frontend that reads `language` for every speaker.

        Raises:
            UserError: If the voice was not trained on that language.
        """
        if not isinstance(language, str):
            raise UserError(f"The language must be a code such as de, not {language!r}.")
        known = self.languages or list(filter(None, [self.tokenizer.language]))
        code = match_language(language, known)
        if code is None:
            trained = f"was trained on {format_list(known, 20)}" if known else "names no language"
            raise UserError(f"This voice cannot speak {language[:40]!r}. It {trained}.")
        frontend = replace(self, speaker_languages={})
        if code == self.tokenizer.language:
            return frontend
        tokenizer = self.tokenizer.in_language(code)
        return replace(frontend, tokenizer=tokenizer, locale=language_locale(code))

    def for_speaker(self, speaker: str) -> Self:
        """Return a frontend that reads the speaker's own language."""
        language = self.speaker_languages.get(speaker)
        return self.in_language(language) if language else self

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
        """Split `text` into sentences and encode them lazily, all for this voice.

        Each symbol that the voice does not know is skipped, with one warning.

        Raises:
            UserError: If the text has nothing that the voice can say.
        """
        passages = self.split(text, markdown)
        frontends = {passage.voice: self for passage in passages}
        for sentence in read_passages(text, passages, frontends):
            if sentence.text:
                yield sentence

    def split(self, text: str, markdown: bool = False) -> list[Passage]:
        """Split `text` into paragraphs, and those into passages at its SSML tags."""
        if not isinstance(text, str):
            raise UserError(f"The text must be a string, not {type(text).__name__}.")
        # Undecodable bytes on a command line arrive as lone surrogates.
        text = re.sub("[\ud800-\udfff]", "\ufffd", text)
        return split_passages(text, lambda part: self._split_paragraphs(part, markdown), markdown)

    def _with_pronunciations(self, passages: Sequence[Passage]) -> Self:
        """Return a copy whose lexicon has the words that `<phoneme>` marks in `passages`."""
        entries = {}
        for passage in passages:
            for placeholder, word in passage.pronunciations.items():
                if not self.tokenizer.phonemes:
                    raise UserError(
                        f"<phoneme> gives phonemes for {word.written!r}, and this voice does not "
                        'convert words to phonemes. Use <sub alias="...">.'
                    )
                is_english = self.tokenizer.is_english
                phonemes = word.phonemes.translate(_ENGLISH_IPA) if is_english else word.phonemes
                entries[placeholder] = f"/{phonemes}/"
        return self.with_lexicon(entries) if entries else self

    def _encode_passage(
        self, passage: Passage, speed: float, unknown: dict[str, str]
    ) -> Iterator[Sentence]:
        """Yield a passage's sentences, with `progress` within it, and add to `unknown`."""
        # Time and memory grow with the seconds of audio, so slow speech is split sooner.
        limit = min(self.longest, round(_MAX_SPLIT_CHARACTERS * min(speed * passage.rate, 1)))
        normalized = self._normalize(passage)
        pieces = list(self._split_sentences(normalized, max(limit, _MIN_SPLIT_CHARACTERS)))
        for number, piece in enumerate(pieces, start=1):
            foreign = self._find_foreign_symbols(piece)
            readable = piece.translate({ord(symbol): " " for symbol in foreign})
            tokens = self.tokenizer.tokenize(readable)
            encoded = self.table.encode(tokens)
            unknown |= foreign | encoded.unknown
            if encoded.has_sound:
                yield Sentence(
                    text=self.tokenizer.lexicon_matcher.display(readable),
                    encoded=encoded,
                    pause=0.0,
                    progress=number / len(pieces),
                    phonemes="".join(encoded.unknown.get(token, token) for token in tokens),
                    passage=passage,
                )

    def _normalize(self, passage: Passage) -> str:
        text = passage.text
        if not self.tokenizer.as_written:
            text = rewrite_notation(text, self.tokenizer.is_english, "…" in self.table.known)
        return self.tokenizer.normalize(text, self.locale)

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

    def _check_numbers_are_readable(self, passages: Sequence[Passage]) -> None:
        """Fail before any audio is generated, because a skipped digit changes the meaning."""
        tokenizer = self.tokenizer
        if tokenizer.phonemes or tokenizer.is_english or tokenizer.as_written:
            return
        unreadable = []
        for passage in passages:
            for number in re.findall(r"\d+(?:[.,]\d+)*", self._normalize(passage)):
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


def read_passages(
    text: str,
    passages: Sequence[Passage],
    frontends: Mapping[str | None, TextFrontend],
    speed: float = 1.0,
) -> Iterator[Sentence]:
    """Encode the sentences of a text lazily, each with the frontend of the voice that reads it.

    Args:
        text: The whole text, for error messages.
        passages: Its passages, from `TextFrontend.split`.
        frontends: The frontend for each `voice` of the passages.
        speed: The speed at which the text will be spoken.

    Raises:
        NothingToSayError: If the text has neither a break nor anything that a voice can say.
    """
    prepared = {}
    for name, frontend in frontends.items():
        own_passages = [passage for passage in passages if passage.voice == name]
        prepared[name] = frontend._with_pronunciations(own_passages)
        prepared[name]._check_numbers_are_readable(own_passages)

    total_characters = sum(len(passage.text) for passage in passages)
    characters_read = 0
    unknown: dict[str, str] = {}
    reported_count = 0
    has_spoken = False
    pause = 0.0
    break_seconds: float | None = None
    for passage in passages:
        pause = max(pause, passage.pause)
        if passage.break_seconds is not None:
            break_seconds = (break_seconds or 0.0) + passage.break_seconds
            if break_seconds > MAX_BREAK_SECONDS:
                raise UserError(f"Breaks in a row may last {MAX_BREAK_SECONDS} seconds in all.")
        for sentence in prepared[passage.voice]._encode_passage(passage, speed, unknown):
            reported_count = _warn_about_unknown(unknown, reported_count)
            if break_seconds is not None:
                sentence = replace(sentence, pause=break_seconds, follows_break=True)
            elif has_spoken:
                sentence = replace(sentence, pause=pause)
            position = characters_read + len(passage.text) * sentence.progress
            yield replace(sentence, progress=position / total_characters)
            # The next passage may continue this sentence, and has a pause of its own if not.
            pause = SENTENCE_PAUSE if sentence.progress < 1 else 0.0
            break_seconds = None
            has_spoken = True
        characters_read += len(passage.text)

    if not has_spoken and not break_seconds:
        reason = f" The voice never saw {describe_unknown(unknown)}." if unknown else ""
        raise NothingToSayError(
            f"There is nothing to say in {text[:60]!r}.{reason} Give it some words."
        )
    _warn_about_unknown(unknown, reported_count)
    if break_seconds:
        silence = Encoded([], [], [], {}, has_sound=False)
        yield Sentence("", silence, break_seconds, progress=1.0, follows_break=True)


def scripts_in(texts: Iterable[str]) -> list[str]:
    """Return the names of the Unicode scripts that occur in `texts`."""
    return sorted({script_name(symbol) for symbol in set().union(*texts)} - {""})


def _warn_about_unknown(unknown: dict[str, str], reported_count: int) -> int:
    """Warn about the symbols after the first `reported_count`, and return the new count."""
    unreported = dict(list(unknown.items())[reported_count:])
    if unreported:
        log.warning("The voice never saw %s.", describe_unknown(unreported))
    return len(unknown)
