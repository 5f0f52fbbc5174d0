"""Find a lexicon's words in a text, and replace them with their respellings or phonemes."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping

# East Asian text has no spaces. A raised digit, such as a footnote mark, ends a word.
_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff⁰¹²³⁴⁵⁶⁷⁸⁹]+")
# Phonemes pass through normalising as one private character each, which nothing changes.
_FIRST_MARK = 0xF0000
_MARKS = re.compile("([\U000f0000-\U000fffff])")


class Lexicon:
    """A word in small letters matches in any case. Others match as written, or in capitals."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self._by_first_word = defaultdict[str, list[tuple[int, str, str]]](list)
        self.phonemes: list[str] = []
        for word, spoken in sorted(entries.items(), key=lambda entry: (-len(entry[0]), entry[0])):
            if spoken.startswith("/"):
                alone = spoken.strip("/ ").translate(
                    {ord("'"): "\u02c8", ord(":"): "\u02d0", ord("g"): "\u0261"}
                )
                spoken = chr(_FIRST_MARK + len(self.phonemes))
                self.phonemes += [alone, alone + _possessive_ending(alone)]
            if first := _WORD.search(word):
                self._by_first_word[first[0].lower()].append((first.start(), _plain(word), spoken))

    def apply(self, text: str) -> str:
        pieces, done, plain = [], 0, _plain(text)
        for found in _WORD.finditer(text) if self._by_first_word else ():
            for lead, word, spoken in self._by_first_word.get(found[0].lower(), ()):
                start, end = found.start() - lead, found.start() - lead + len(word)
                written = plain[start:end]
                runs_on = len((_WORD.match(text, end - 1) or ("",))[0]) > 1
                if (
                    start < done
                    or runs_on
                    or not (word in (written, written.lower()) or written == word.upper())
                ):
                    continue
                if _MARKS.fullmatch(spoken) and re.match(r"'s\b", plain[end : end + 3]):
                    spoken, end = chr(ord(spoken) + 1), end + 2
                elif written[0].isupper():  # or it would not be seen to begin a sentence
                    spoken = spoken[0].upper() + spoken[1:]
                pieces += [text[done:start], spoken]
                done = end
                break
        return "".join(pieces) + text[done:]

    def phonemize(self, text: str, to_phonemes: Callable[[str], str]) -> str:
        """The lexicon's own phonemes where `apply` marked them, and `to_phonemes` between."""
        if not self.phonemes or len(parts := _MARKS.split(text)) == 1:
            return to_phonemes(text)
        pieces = []
        for place, part in enumerate(parts):
            marks = re.match(r"[.,;:!?]*", part)[0]  # type: ignore[index]
            rest = self._marked(part) if place % 2 else to_phonemes(part[len(marks) :].strip())
            pieces.append(f"{marks} {rest}".rstrip())
        return " ".join("".join(pieces).split())

    def shown(self, text: str) -> str:
        return _MARKS.sub(lambda mark: f"/{self._marked(mark[0])}/", text)

    def is_mark(self, symbol: str) -> bool:
        return 0 <= ord(symbol) - _FIRST_MARK < len(self.phonemes)

    def _marked(self, mark: str) -> str:
        return self.phonemes[ord(mark) - _FIRST_MARK] if self.is_mark(mark) else ""


def overridden(earlier: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    """Merge two lexicons. A later word in small letters also replaces its capitalized forms."""
    kept = {word: spoken for word, spoken in earlier.items() if word.lower() not in later}
    return kept | dict(later)


def _plain(text: str) -> str:
    return text.replace("\u2019", "'")


def _possessive_ending(phonemes: str) -> str:
    if phonemes[-1] in "szʃʒ":
        return "\u026az"
    return "s" if phonemes[-1] in "ptkfθ" else "z"
