"""Whisper's tokenizer, and the special tokens that tell the decoder what to write."""

import tempfile
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from lt_tts.errors import UserError, suggest_choice
from lt_tts.metrics.pretrained import quiet_transformers
from lt_tts.metrics.whisper import FRAME_SECONDS, normalize_transcript, to_whisper_code
from lt_tts.models.whisper.base import TEXT_FILES, read_generation_config


def is_punctuation(character: str) -> bool:
    """Return whether a character is a mark that a plain transcript would leave out."""
    return unicodedata.category(character) == "Po" and character != "'"


class Vocabulary:
    """Converts between text and Whisper's tokens.

    Args:
        files: The content of the tokenizer's files and of generation_config.json, by name.
    """

    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = {"normalizer.json": "{}", **files}
        with tempfile.TemporaryDirectory() as folder, quiet_transformers("Whisper") as transformers:
            self.write_files(Path(folder))
            self.tokenizer = transformers.WhisperTokenizer.from_pretrained(folder)

        config = read_generation_config(files)
        self._start = config["decoder_start_token_id"]
        self._no_timestamps = config["no_timestamps_token_id"]
        self._transcribe = config.get("task_to_id", {}).get("transcribe")
        #: The token that ends a transcript.
        self.end: int = self.tokenizer.eos_token_id
        #: The token of each language, by its code. It is empty if the model knows only English.
        self.language_tokens: dict[str, int] = {}
        if config.get("is_multilingual", True):
            for name, token in config.get("lang_to_id", {}).items():
                self.language_tokens[name.strip("<|>")] = token

    def write_files(self, folder: Path) -> None:
        """Write the files from which transformers loads this tokenizer."""
        for name in TEXT_FILES:
            if name in self._files:
                (folder / name).write_text(self._files[name], "utf-8")

    def get_language_code(self, language: str) -> str:
        """Convert a language name such as "pt-BR" to Whisper's code, if the model knows it."""
        code = to_whisper_code(language)
        known = list(self.language_tokens) or ["en"]
        if code not in known:
            raise UserError(
                f"This Whisper does not know the language {language}. {suggest_choice(code, known)}"
            )
        return code

    def start_tokens(self, code: str, timestamps: bool = False) -> list[int]:
        """Return the tokens after which the decoder writes a transcript in the language `code`."""
        tokens = [self._start]
        if self.language_tokens:
            tokens += [self.language_tokens[code], self._transcribe]
        return tokens if timestamps else [*tokens, self._no_timestamps]

    @cached_property
    def punctuation_tokens(self) -> list[int]:
        """The tokens that consist of punctuation."""
        return [
            token
            for token, text in enumerate(self._token_texts)
            if text.strip() and all(map(is_punctuation, text.strip()))
        ]

    @cached_property
    def capitalized_tokens(self) -> dict[int, int]:
        """For each token that has one, the token with the same text and a capital first letter."""
        tokens = {text: token for token, text in enumerate(self._token_texts)}
        capitalized = {}
        for text, token in tokens.items():
            first = len(text) - len(text.lstrip()) + 1
            variant = text[:first].upper() + text[first:]
            if variant != text and variant in tokens:
                capitalized[token] = tokens[variant]
        return capitalized

    @cached_property
    def _token_texts(self) -> list[str]:
        return self.tokenizer.backend_tokenizer.decode_batch([[token] for token in range(self.end)])

    def timestamp(self, seconds: float) -> int:
        """Return the token for a time within the window."""
        return self._no_timestamps + 1 + round(seconds / FRAME_SECONDS)

    def encode(self, text: str) -> list[int]:
        """Return the tokens of `text`, after the space with which Whisper starts a transcript."""
        encoding = self.tokenizer(f" {text}", add_special_tokens=False, split_special_tokens=True)
        return encoding.input_ids

    def decode(self, tokens: Sequence[int]) -> str:
        """Return the text of `tokens`, without special tokens and timestamps."""
        text_tokens = [token for token in tokens if token < self.end]
        return " ".join(self.tokenizer.decode(text_tokens).split())

    def normalize(self, text: str, code: str) -> str:
        """Return `text` in the form in which word errors are counted."""
        return normalize_transcript(self.tokenizer, text, code)
