"""The rule lists that English normalization is built from, and helpers for a match's context."""

import re
from collections.abc import Callable, Iterable
from functools import cache, partial

from lt_tts.text.english.tables import FUNCTION_WORDS, IRREGULAR_PLURALS

Match = re.Match[str]
# A rule returns the words to say, or None to leave the match to later rules.
Rule = Callable[[Match], str | None]

WHOLE = r"(?:\d{1,3}(?:,\d{3}){1,7}(?!\d)|\d+)"
NUMBER = rf"(?:{WHOLE}(?:\.\d+){{0,7}}|(?<![\w.])\.\d+)"
YEAR = r"(?:1[1-9]|20)\d\d"
ROMAN = r"(?=[IVXLCDM])M{0,3}(?:C[MD]|D?C{0,3})(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3})"
# These private-use characters stand for SSML's tags, and for words that have their own phonemes.
PLACEHOLDERS = "\U000f0000-\U0010ffff"
DASH = r"[-\u2013]"
# This anchors a pattern at the start of a number, so that a long number is tried only once.
START = r"(?<![\d.,])"

_ENDS_SENTENCE = re.compile(r"""["')]*(\s*$|\s+["'(]*[A-Z])""")
_NEXT_WORDS = re.compile(r"[ -]([A-Za-z]+)(?: ([A-Za-z]+))?")

_compile = cache(re.compile)


class Rules:
    """A list of rewriting rules, which apply in the order that they are defined.

    Decorate a function with `@rules(pattern)` to add it. It is called with each match.

    Compiling every pattern takes longer than speaking a short sentence. A pattern is therefore
    compiled only once a text contains what it `needs`: a short pattern that is in all its matches.

    Args:
        needs: What a text must contain for any of the rules to apply.
    """

    def __init__(self, needs: str = "") -> None:
        self._needs = needs
        self._rules: list[tuple[str, str, Rule]] = []

    def __call__(self, pattern: str, needs: str = "") -> Callable[[Rule], Rule]:
        """Return a decorator that adds a rule for `pattern`, in texts that contain `needs`."""

        def add(rule: Rule) -> Rule:
            self._rules.append((pattern, needs, rule))
            return rule

        return add

    def apply(self, text: str) -> str:
        """Apply each rule in turn to the whole text."""
        if not _compile(self._needs).search(text):
            return text
        for pattern, needs, rule in self._rules:
            if _compile(needs).search(text):
                text = _compile(pattern).sub(partial(_apply_rule, rule), text)
        return text


def _apply_rule(rule: Rule, match: Match) -> str:
    """Return a rule's replacement, with spaces to separate it from adjoining words."""
    spoken = rule(match)
    if spoken is None:
        return match[0]
    # Sentence splitting relies on a capital letter after the end of a sentence.
    if re.fullmatch(r"[.!?] ", before(match, 2)) and not match[0][0].islower():
        spoken = spoken[:1].upper() + spoken[1:]
    if before(match, 1).isalnum() and not spoken.startswith((",", " ", "/")):
        spoken = f" {spoken}"
    if after(match, 1).isalnum():
        spoken = f"{spoken} "
    return spoken


def any_of(choices: Iterable[str], capture: bool = True) -> str:
    """Return a regular expression that matches any of `choices`, trying the longest first."""
    alternatives = "|".join(map(re.escape, sorted(choices, key=len, reverse=True)))
    return f"({alternatives})" if capture else f"(?:{alternatives})"


def before(match: Match, size: int = 40) -> str:
    """Return up to `size` characters before a match."""
    return match.string[max(0, match.start() - size) : match.start()]


def after(match: Match, size: int = 40) -> str:
    """Return up to `size` characters after a match."""
    return match.string[match.end() : match.end() + size]


def last_words(match: Match, count: int = 1) -> list[str]:
    """Return the last `count` words before a match and within its clause, in lowercase.

    If there are fewer, the list is padded at the front with empty strings.
    """
    clause = re.split(r"[.,;:!?()\"]", before(match, 60))[-1]
    padded = [""] * count + clause.lower().split()
    return padded[-count:]


def next_word(match: Match) -> str:
    """Return the word directly after a match, or "" if there is none."""
    following = _NEXT_WORDS.match(after(match))
    return following[1] if following else ""


def precedes_plural(match: Match) -> bool:
    """Return whether a plural follows, perhaps after an adjective: "1105 more passengers"."""
    following = _NEXT_WORDS.match(after(match))
    if not following:
        return False
    for word in following.groups(""):
        if word.lower() in FUNCTION_WORDS:
            return False
        if word in IRREGULAR_PLURALS or re.fullmatch("[a-z]+[^su']s", word):
            return True
    return False


def sentence_period(match: Match) -> str:
    """Return "." if a match ends with a period that also ends the sentence, and "" otherwise."""
    if match[0].endswith(".") and _ENDS_SENTENCE.match(after(match)):
        return "."
    return ""
