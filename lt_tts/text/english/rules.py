"""Lists of rewriting rules, and what they ask about the words round a match."""

import re
from collections.abc import Callable, Iterable
from functools import partial

from lt_tts.text.english.tables import FUNCTION_WORDS, IRREGULAR_PLURALS

Match = re.Match[str]
# It returns the words to say, or None to leave the match to later rules.
Rule = Callable[[Match], str | None]

WHOLE = r"(?:\d{1,3}(?:,\d{3}){1,7}(?!\d)|\d+)"
NUMBER = rf"(?:{WHOLE}(?:\.\d+){{0,7}}|(?<![\w.])\.\d+)"
YEAR = r"(?:1[1-9]|20)\d\d"
DASH = r"[-\u2013]"
START = r"(?<![\d.,])"  # of a number, so that a long one is tried once

_ENDS_SENTENCE = re.compile(r"""["')]*(\s*$|\s+["'(]*[A-Z])""")
_NEXT_WORDS = re.compile(r"[ -]([A-Za-z]+)(?: ([A-Za-z]+))?")


class Rules:
    """A decorator that takes a pattern. The rules apply in the order that they are written."""

    def __init__(self) -> None:
        self._rules: list[tuple[re.Pattern[str], Rule]] = []

    def __call__(self, pattern: str) -> Callable[[Rule], Rule]:
        def add(rule: Rule) -> Rule:
            self._rules.append((re.compile(pattern), rule))
            return rule

        return add

    def apply(self, text: str) -> str:
        for pattern, rule in self._rules:
            text = pattern.sub(partial(_set_apart, rule), text)
        return text


def _set_apart(rule: Rule, match: Match) -> str:
    if (spoken := rule(match)) is None:
        return match[0]
    if re.fullmatch(r"[.!?] ", before(match, 2)) and not match[0][0].islower():
        spoken = spoken[:1].upper() + spoken[1:]  # or it would not be seen to begin a sentence
    runs_into = before(match, 1).isalnum() and not spoken.startswith((",", " "))
    return " " * runs_into + spoken + " " * after(match, 1).isalnum()


def any_of(choices: Iterable[str], capture: bool = True) -> str:
    alternatives = "|".join(map(re.escape, sorted(choices, key=len, reverse=True)))
    return f"({alternatives})" if capture else f"(?:{alternatives})"


def before(match: Match, size: int = 40) -> str:
    return match.string[max(0, match.start() - size) : match.start()]


def after(match: Match, size: int = 40) -> str:
    return match.string[match.end() : match.end() + size]


def last_words(match: Match, count: int = 1) -> list[str]:
    """In small letters, back to any punctuation, and filled up with empty strings in front."""
    words = re.split(r"[.,;:!?()\"]", before(match, 60))[-1].lower().split()
    return [*[""] * count, *words][-count:]


def next_word(match: Match) -> str:
    return found[1] if (found := _NEXT_WORDS.match(after(match))) else ""


def counts_things(match: Match) -> bool:
    """Whether a plural follows, perhaps after an adjective: "1105 more passengers"."""
    for word in found.groups("") if (found := _NEXT_WORDS.match(after(match))) else ():
        if word.lower() in FUNCTION_WORDS:
            return False
        if word in IRREGULAR_PLURALS or re.fullmatch("[a-z]+[^su']s", word):
            return True
    return False


def full_stop(match: Match) -> str:
    """An abbreviation's full stop stays if it ends the sentence too."""
    return "." * bool(match[0].endswith(".") and _ENDS_SENTENCE.match(after(match)))
