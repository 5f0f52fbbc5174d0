"""Removing and counting footnotes: marks in brackets, and the bodies of Markdown footnotes.

Raised marks such as ² are left to `lt_tts.text.superscripts`, since they depend on the language.
"""

import re

from lt_tts.text.english.rules import Match, after, before
from lt_tts.text.english.tables import FUNCTION_WORDS, NUMBERED, parse_words
from lt_tts.text.formulas import CODE
from lt_tts.text.superscripts import count_raised_marks, raise_sup_elements

_LABEL = r"\[\^([\w-]{1,60})\]"
# A body goes on through indented lines, and through any other line that continues its sentence.
_BODY = (
    rf"(?m)^ {{0,3}}{_LABEL}:.*"
    r"(?:\n(?:[ \t]*+\n)*+(?: {4}|\t).*|\n {2}.*|(?<![.!?\n])\n(?=[^\W\d]).*)*"
)
_INLINE_NOTE = r"(?<=[^\s(\"'`/])\^\[(?=[^\[\]]* )[^\[\]\n]{1,1000}\]"

_NUMBERS = r"\d{1,3}(?:[,\u2013-] ?\d{1,3}){0,20}"
# These are marks wherever they stand. The last are the tags that Wikipedia's editors leave.
_NAMED = (
    r"(?:[Nn]ote|[Ff]ootnote|nb|fn|[Nn]) \d{1,3}|\^\d{1,3}"
    r"|(?:citation|clarification|page|better source|full citation|verification) needed"
    r"|(?:who|when|where|which|why|by whom|according to whom)\?|dead link|failed verification"
)
_TARGET = r"\((?:https?://|#)[^\s()]{0,500}\)"
# These raised marks cannot be exponents in any language.
_RAISED = r"⁽[⁰¹²³⁴-⁹]{1,3}⁾(?![(=])|(?<=\w[.,!?])[ᵃᵇᶜᵈᵉ]|(?<=\w[.!?] )[⁰¹²³⁴-⁹]{1,3}(?= [A-Z]|$)"
_MARK = (
    rf"<sup>\[{{1,2}}\w{{1,3}}\]{{1,2}}(?:{_TARGET})?</sup>|\[\\?\[\d{{1,3}}\\?\]\]{_TARGET}"
    rf"|【\d[\d:]{{0,9}}†[^【】\n]{{0,80}}】|\\?\[(?:{_NUMBERS}|[a-z]|[ivx]{{2,4}}|{_NAMED})\\?\]"
    rf"(?:{_TARGET})?|{_RAISED}"
)
_MARKS = rf"{CODE}|( ?)((?:{_MARK})+)(:[ \u200a]?\d+(?:[\u2013-]\d+)?(?=\s|$))?"
_CERTAIN = rf"^[^\[]|\[\\?\[|\[(?:{_NAMED})\\?\]"

_ARRAYS = parse_words(
    "arr args argv array buf buffer col cols data dict item items list lst matrix nums row rows "
    "str string tuple val vals values var vec vector"
)
_ABOUT_CODE = re.compile(
    r"\b(?:arrays?|index|indices|elements?|variables?|vectors?|interval|returns?|prints?|outputs?"
    r"|python|tuple|shape)\b|[={]",
    re.I,
)
# After these words, a number in brackets is part of the sentence.
_BEFORE_NUMBER = parse_words(
    "about and are as at be becomes button by cf choose enter equals equation for from get gets "
    "gives in into is item key like line list not of on option or per press range ref reference "
    "references refs see select set step than the to type use versus via was were with"
)


def count_footnotes(text: str, markdown: bool = False, is_english: bool = True) -> int:
    """Count the footnotes that are left out when `text` is spoken.

    Each mark counts once, and a Markdown footnote's body is counted with its marks.
    """
    text, count = remove_footnotes(re.sub(r"\r\n?", "\n", text), markdown)
    if markdown:
        text = raise_sup_elements(re.sub(CODE, " ", text))
    return count + count_raised_marks(re.sub("[*_]", "", text), is_english)


def remove_footnotes(text: str, markdown: bool) -> tuple[str, int]:
    """Return the text without its footnotes, and their number. Lines keep their numbers."""
    if not re.search("[\\[【⁽ᵃᵇᶜᵈᵉ]| [⁰¹²³⁴-⁹]", text):
        return text, 0
    count = 0
    if markdown:
        text, count = _remove_markdown_footnotes(text)

    def remove_marks(marks: Match) -> str:
        nonlocal count
        if not marks[2] or not _is_footnote(marks):
            return marks[0]
        count += len(re.findall(_MARK, marks[2])) or 1
        # Wikipedia writes a page number after a colon, which elsewhere belongs to the sentence.
        ending = "" if before(marks, 1) in ".,;!?" else marks[3] or ""
        return ending + (" " if after(marks, 1).isalnum() else "")

    return re.sub(_MARKS, remove_marks, text), count


def _remove_markdown_footnotes(text: str) -> tuple[str, int]:
    """Remove each `[^label]` with its body, and each `^[inline note]`."""
    labels = set()
    inline_count = 0

    def remove_body(body: Match) -> str:
        labels.add(body[1])
        return "\n" * body[0].count("\n")

    def remove_mark(mark: Match) -> str:
        nonlocal inline_count
        if mark[0].startswith("^"):
            inline_count += 1
        elif mark[1] and (mark[1].isdecimal() or mark[1] in labels):
            labels.add(mark[1])
        else:
            return mark[0]
        return ""

    text = re.sub(_BODY, remove_body, text)
    text = re.sub(f"{CODE}|{_LABEL}|{_INLINE_NOTE}", remove_mark, text)
    return text, len(labels) + inline_count


def _is_footnote(marks: Match) -> bool:
    """Return whether brackets are footnote marks, and not an index, a list or a correction."""
    is_spaced = bool(marks[1])
    written = marks[2].replace("\\", "")
    preceding = before(marks, 80).rpartition("\n")[2].rstrip("*_")
    following = after(marks, 3)
    if not any(map(str.isalnum, preceding)):
        return False
    if re.search(_CERTAIN, written):
        return True
    if re.search(r"[\[ ,]0", written) or re.match(r" ?=|\[|[a-z]", following):
        return False
    if re.match(r"\[[a-z]+\]", written) and (is_spaced or following[:1].isalnum()):
        return False
    if re.search(r"""(?:[^\s(\[][.!?]|\S[.!?]["'\u2019\u201d)])$""", preceding):
        return not is_spaced or not re.search(r"\b(?:[Rr]efs?|cf|e\.g|[Ee]q)\.$", preceding)
    if not is_spaced and re.search(r"""[^\s(\[][,;:%"'\u2019\u201d»]$""", preceding):
        return True

    sentence = re.split(r"[.!?] ", preceding)[-1]
    word = re.search(r"[\w\\]*\)?$", sentence)
    if not word or not word[0] or _ABOUT_CODE.search(sentence):
        return False
    name = word[0].lower()
    if is_spaced:
        is_needed = name in _BEFORE_NUMBER or name in NUMBERED
        is_list = written.startswith(("[1, 2, 3", "[1,2,3"))
        return not (is_needed or is_list or marks[3]) and following[:1] in ("", *".,;\n")
    if re.match(r"\[[d-z]+\]", written):  # As in "the rule[s]".
        return False
    is_short = len(name) < 3 and name.isalpha() and not (len(name) == 2 and word[0].isupper())
    is_identifier = name in _ARRAYS or re.search(r"[_\\]|^[a-z]+[A-Z\d]", word[0])
    return not is_identifier and (not is_short or (len(name) == 2 and name in FUNCTION_WORDS))
