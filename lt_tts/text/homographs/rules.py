"""Rules for the contexts that Wikipedia has few examples of, such as commands and dialogue.

The rules and their notation are in rules.txt.
"""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from lt_tts.text.homographs.classes import classify
from lt_tts.text.homographs.readings import Homograph


def apply_rules(
    before: Sequence[str], word: str, after: Sequence[str], homograph: Homograph
) -> int | None:
    """Return the index of the reading that the first matching rule gives, or None.

    The arguments are those of `extract_features`.
    """
    case = "_Capital" if word.istitle() else "_lower" if word.islower() else "_upper"
    context = f" {_describe(before[::-1])}{case} {_describe(after)}"
    for targets, reading, pattern in load_rules():
        applies = word.lower() in targets or homograph.kind.upper() in targets
        if applies and _compile(pattern).search(context):
            return reading
    return None


@cache
def load_rules() -> list[tuple[list[str], int, str]]:
    """Return the targets, the index of the reading and the pattern of each rule."""
    text = Path(__file__).with_name("rules.txt").read_text("utf-8")
    rules = []
    targets: list[str] = []
    for line in text.replace("|\n    ", "|").splitlines():
        if line.startswith("["):
            targets = line.strip("[]").split("|")
        elif line and not line.startswith("#"):
            reading, pattern = line.split(maxsplit=1)
            rules.append((targets, int(reading) - 1, pattern))
    return rules


def _describe(tokens: Sequence[str]) -> str:
    return "".join(f"{token.lower()}/{classify(token)} " for token in tokens)


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    """Translate a rule's pattern into a regular expression over the result of `_describe`."""
    return re.compile(" " + "".join(map(_translate, pattern.split())))


def _translate(element: str) -> str:
    if element == "...":
        return r"(?:(?!\S+/EDGE )\S+ )*"
    if element == "_":
        return r"_[A-Za-z]+ "
    if element.startswith("_"):
        return f"{element} "
    if element.endswith(("?", "*")):
        return f"(?:{_translate(element[:-1])}){element[-1]}"
    if element.startswith("!"):
        return rf"(?!{_translate(element[1:])})\S+ "
    choices = [
        rf"\S+/{choice}" if choice.isupper() else rf"{re.escape(choice)}/\S+"
        for choice in element.split("|")
    ]
    return f"(?:{'|'.join(choices)}) "
