"""The text frontend of Kokoro, with its fixed vocabulary."""

# ruff: noqa: RUF001

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from lt_tts.errors import UserError, format_list
from lt_tts.models.kokoro.mandarin import OWN_READINGS
from lt_tts.models.kokoro.phonemes import kokoro_phonemes, resolve_language
from lt_tts.text.espeak import require_voice
from lt_tts.text.frontend import TextFrontend
from lt_tts.text.symbols import SOUND, SymbolTable, describe_symbol
from lt_tts.text.tokenizer import Tokenizer

# The text encoder has 512 positions, of which two hold the boundaries.
MAX_PHONEMES = 510
#: In place of a language, this says that the text is already Kokoro's phonemes.
AS_WRITTEN = "phonemes"

_BOUNDARY = "<boundary>"
# The symbols of ids 1 to 177. An underscore stands for an id that Kokoro does not use.
_VOCABULARY = (
    ';:,.!?__—…"()“” \u0303ʣʥʦʨᵝꭧAI_____O_Q_ST__W_Yᵊabcdef_hijklmnopqrstuvwxyzɑɐɒæ__βɔɕç_ɖðʤə_ɚɛɜ__'
    "ɟ_ɡ______ɥ_ɨɪʝ______ɯɰŋɳɲɴø_ɸθœ__ɹ_ɾɻ_ʁɽʂʃʈʧ_ʊʋ_ʌɣɤ_χʎ___ʒʔ_______ˈˌː___ʰ_ʲ____↓_→↗↘___ᵻ"
)
_LONGEST_TEXT = 300
_OTHER_SCRIPTS = {"hi": ["DEVANAGARI"], "cmn": ["CJK"]}


@dataclass(frozen=True, kw_only=True)
class KokoroTokenizer(Tokenizer):
    """A tokenizer that produces Kokoro's phonemes, or takes them as written."""

    language: str | None = "en-us"
    phonemes: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.phonemes and not self.as_written:
            raise UserError("Kokoro reads phonemes, not characters. Set data.text.phonemes=true.")

    def min_frames(self, tokens: str) -> int:
        # Every id of `KokoroTable.sequence` needs a frame, including the boundaries.
        return len(tokens) + 2

    def tokenize(self, normalized: str) -> str:
        if self.as_written:
            return normalized
        # A word with its own phonemes stays in its phrase, because its neighbors depend on it.
        lexicon = self.lexicon_matcher
        given = {sign: lexicon.look_up(sign) for sign in normalized if lexicon.is_placeholder(sign)}
        marked = self._mark_homographs(normalized)
        return kokoro_phonemes(marked, resolve_language(str(self.language)), given)

    def _require_language(self) -> None:
        require_voice(resolve_language(str(self.language)))


class KokoroTable(SymbolTable):
    """Kokoro's 178 ids. Id 0 stands at both ends of a sentence, and every id takes time."""

    def __init__(self) -> None:
        symbols = [_BOUNDARY]
        for index, symbol in enumerate(_VOCABULARY, start=1):
            symbols.append(f"<unused {index}>" if symbol == "_" else symbol)
        super().__init__(symbols)

    def sequence(self, tokens: str) -> tuple[list[str], list[int], list[int]]:
        symbols = [_BOUNDARY, *tokens, _BOUNDARY]
        return symbols, [self._ids[symbol] for symbol in symbols], [SOUND] * len(symbols)


class KokoroFrontend(TextFrontend):
    """The text frontend of Kokoro."""

    tokenizer_class = KokoroTokenizer
    max_tokens = MAX_PHONEMES

    @classmethod
    def for_language(cls, language: str) -> Self:
        """Return the frontend of a published voice that reads `language`, or `AS_WRITTEN`."""
        if language == AS_WRITTEN:
            tokenizer = KokoroTokenizer(language=None, phonemes=False, as_written=True)
            return cls(tokenizer, KokoroTable(), [], MAX_PHONEMES)
        language = resolve_language(language)
        scripts = [*_OTHER_SCRIPTS.get(language, ()), "LATIN"]
        return cls(KokoroTokenizer(language=language), KokoroTable(), scripts, _LONGEST_TEXT)

    @classmethod
    def load_table(cls, entry: Mapping[str, Any]) -> SymbolTable:
        return KokoroTable()

    @classmethod
    def build_table(
        cls, tokenizer: Tokenizer, symbols: set[str], base_table: SymbolTable | None
    ) -> SymbolTable:
        table = KokoroTable()
        unknown = sorted(symbols - table.known)
        if unknown:
            raise UserError(
                f"The transcripts need symbols that Kokoro does not have: "
                f"{format_list(map(describe_symbol, unknown))}. Remove them, or respell their "
                "words in data.text.lexicon."
            )
        return table

    def _find_foreign_symbols(self, text: str) -> dict[str, str]:
        if self.tokenizer.language == "cmn":
            text = text.translate(dict.fromkeys(map(ord, OWN_READINGS)))
        return super()._find_foreign_symbols(text)
