"""The syntax of one SSML tag, and the values of its attributes."""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from lt_tts.errors import UserError, format_list

MAX_BREAK_SECONDS = 60

# A word processor turns straight quotes into curly ones, and people leave quotes out.
_VALUE = (
    r"""["\u201c\u201d\u201e][^"\u201c\u201d<]*+["\u201c\u201d]"""
    r"""|['\u2018\u2019][^'\u2018\u2019<]*+['\u2018\u2019]"""
    r"""|(?:[^\s"'\u2018\u2019\u201c\u201d<>/]|/(?!>))++"""
)
_QUOTES = "\"'\u2018\u2019\u201c\u201d\u201e"
_ATTRIBUTE = re.compile(rf"([\w:.-]++)\s*+=\s*+({_VALUE})")
TAG = re.compile(
    rf"<(?P<closing>/?)(?P<name>[A-Za-z][\w:.-]*+)"
    rf"(?P<attributes>(?:\s++[\w:.-]++\s*+=\s*+(?:{_VALUE}))*+)\s*+(?P<empty>/?)\s*+>"
)

_SUPPORTED_ATTRIBUTES = {
    "break": ("time", "strength"),
    "voice": ("name",),
    "prosody": ("rate",),
    "phoneme": ("ph", "alphabet"),
    "sub": ("alias",),
}
_SECONDS_BY_STRENGTH = {
    "none": 0.0,
    "x-weak": 0.1,
    "weak": 0.2,
    "medium": 0.4,
    "strong": 0.7,
    "x-strong": 1.2,
}
_NAMED_RATES = {"x-slow": 0.6, "slow": 0.8, "medium": 1, "default": 1, "fast": 1.25, "x-fast": 1.6}
_NUMBER = r"\d{1,9}(?:\.\d{0,9})?|\.\d{1,9}"
_TIME = re.compile(rf"({_NUMBER}) ?(m?s)")
_RATE = re.compile(rf"([+-]?)({_NUMBER}) ?(%?)")

_VOWELS = (
    "aeiouyAIOQWY\u00e6\u00f8\u0153\u0250-\u0252\u0254\u0258-\u025e\u0264\u0268\u026a\u026f"
    "\u0275\u0276\u0289\u028a\u028c\u028f\u1d4a\u1d7b"
)
_STRESS_MARKS = "\u02c8\u02cc'"
_STRESS_BEFORE_ONSET = re.compile(
    rf"([{_STRESS_MARKS}])([^\s{_STRESS_MARKS}{_VOWELS}]++)(?=[{_VOWELS}])"
)
# No voice has symbols for syllable boundaries and tie bars, and a period would be a pause.
_UNUSED_IPA_MARKS = re.compile("[./\\[\\]\u0361\u035c]")


@dataclass(frozen=True)
class Tag:
    """An opening, closing or empty tag.

    Args:
        written: The tag as it stands in the text.
        name: Its name, in lowercase.
        attributes: Its attributes, with lowercase names.
        is_closing: Whether it has the form `</name>`.
        is_empty: Whether it has the form `<name/>`.
        content: The word inside a `<phoneme>` or `<sub>`, or None if the element is not closed.
        line: The line on which it first occurs.
    """

    written: str
    name: str
    attributes: Mapping[str, str]
    is_closing: bool
    is_empty: bool
    content: str | None = None
    line: int = 1

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        """Build a tag from a match of `TAG`."""
        attributes = {}
        for name, value in _ATTRIBUTE.findall(match["attributes"]):
            unquoted = value[1:-1] if value[0] in _QUOTES else value
            attributes[name.lower()] = " ".join(html.unescape(unquoted).split())
        name = match["name"].lower()
        return cls(match[0], name, attributes, bool(match["closing"]), bool(match["empty"]))

    @property
    def place(self) -> str:
        """The tag and its line, for a message."""
        return f"{' '.join(self.written[:100].split())} on line {self.line}"

    @property
    def has_quoted_value(self) -> bool:
        """Whether an attribute is in quotes, which tells a tag from text such as `a<b or c=d>e`."""
        return any(value[0] in _QUOTES for _, value in _ATTRIBUTE.findall(self.written))

    def error(self, problem: str) -> UserError:
        """Return an error about this tag."""
        return UserError(f"{self.place}: {problem}")

    def unsupported_attributes(self) -> list[str]:
        """Return the names of the attributes that have no effect."""
        return [name for name in self.attributes if name not in _SUPPORTED_ATTRIBUTES[self.name]]

    def required(self, attribute: str) -> str:
        """Return the value of an attribute that the tag must have."""
        if not self.attributes.get(attribute):
            raise self.error(f'It needs a value for {attribute}. Add {attribute}="...".')
        return self.attributes[attribute]

    def word(self) -> str:
        """Return the written word inside a `<phoneme>` or `<sub>`."""
        if self.content is None:
            raise self.error(f"Put </{self.name}> after its word, with no other tag between them.")
        return html.unescape(self.content)

    def seconds(self) -> float:
        """Return the length of a `<break>`."""
        if "time" in self.attributes:
            time = _TIME.fullmatch(self.attributes["time"].lower())
            if time is None:
                raise self.error('Give the time with its unit, such as "1.5s" or "500ms".')
            return float(time[1]) / (1000 if time[2] == "ms" else 1)
        strength = self.attributes.get("strength", "medium").lower()
        if strength not in _SECONDS_BY_STRENGTH:
            raise self.error(f"Choose a strength from: {format_list(_SECONDS_BY_STRENGTH, 10)}.")
        return _SECONDS_BY_STRENGTH[strength]

    def rate(self) -> float:
        """Return the factor by which a `<prosody>` changes the speed."""
        value = self.attributes.get("rate", "default").lower()
        if value in _NAMED_RATES:
            return _NAMED_RATES[value]
        if match := _RATE.fullmatch(value):
            sign, number, percent = match.groups()
            factor = float(number) / 100 if percent else float(number)
            if sign:
                factor = 1 + factor if sign == "+" else 1 - factor
            if factor > 0 and (percent or not sign):
                return factor
        raise self.error(
            'Give a rate such as "80%", "+20%" or "1.2", or one of: '
            f"{format_list(_NAMED_RATES, 10)}."
        )

    def phonemes(self) -> str:
        """Return the IPA of a `<phoneme>` in the notation that voices are trained on.

        Dictionaries put a stress mark before its syllable, and espeak-ng puts it before the vowel.
        """
        if self.attributes.get("alphabet", "ipa").lower() != "ipa":
            raise self.error('Only IPA is supported. Write the word in IPA, with alphabet="ipa".')
        phonemes = _UNUSED_IPA_MARKS.sub("", self.required("ph")).strip()
        if not phonemes:
            raise self.error("Its ph has no phonemes. Write the word in IPA.")
        return _STRESS_BEFORE_ONSET.sub(r"\2\1", phonemes)
