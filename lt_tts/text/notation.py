"""Rewriting the notation of written prose: formulas, menu paths, ellipses and numbered headings.

Only text that is to be spoken takes this step, before it is normalized. Transcripts do not, so that
a voice learns the punctuation that its corpus has.
"""

import re

from lt_tts.text.english.headings import read_heading_numbers
from lt_tts.text.english.rules import Match, after, before
from lt_tts.text.english.tables import FUNCTION_WORDS
from lt_tts.text.formulas import read_formulas
from lt_tts.text.menus import rewrite_arrows

_DOTS = r"(?:\.?…[.…]*|\.(?: ?\.){2,}|(?<=[^\W\d])\.\.(?![\w/\\]))"
_ELLIPSIS = re.compile(rf" ?(?:\[ ?{_DOTS} ?\]|\( ?{_DOTS} ?\)|{_DOTS}(?: {_DOTS})*) ?")
_ALREADY_PAUSED = re.compile(r"""(?:^|[.,;:!?(\[\u2014\u201c\u2018«]|(?:^|\s)["'])$""")
_CLOSING_MARKS = "\"')]\u201d\u2019»"


def rewrite_notation(paragraph: str, is_english: bool, keep_ellipses: bool = False) -> str:
    """Rewrite what a reader would not say as it is written.

    Args:
        paragraph: The text of one `Paragraph`. Private-use characters stay in place.
        is_english: Whether English words may be added. Otherwise, only signs are changed.
        keep_ellipses: Whether to leave ellipses to a voice that has a symbol for them.
    """
    text = rewrite_arrows(read_formulas(paragraph, is_english), is_english)
    if not keep_ellipses:
        text = _ELLIPSIS.sub(lambda ellipsis: _read_ellipsis(ellipsis, is_english), text)
    return read_heading_numbers(text.strip()) if is_english else text.strip()


def _read_ellipsis(ellipsis: Match, is_english: bool) -> str:
    """Replace an ellipsis with a comma or a period, since espeak-ng makes no pause for it."""
    preceding = before(ellipsis, 3)
    following = after(ellipsis)
    space = " " if ellipsis[0].endswith(" ") or following[:1].isalnum() else ""
    if is_english and preceding.endswith(",") and following.startswith(","):
        return " and so on"
    if following.startswith(tuple(",;:!?")):
        return ""
    if _ALREADY_PAUSED.search(preceding):
        return space if preceding.endswith(tuple(".,;:!?")) else ""

    if not space:
        following = following.lstrip(_CLOSING_MARKS)
    if not following or following.startswith(" "):
        return "," if following[1:2].islower() else "."
    word = re.split(r"\W", following.lstrip("\"'\u201c\u2018"))[0]
    has_period = ellipsis[0].replace("…", "...").count(".") == 4
    # Any other capitalized word may be a name, with which the sentence goes on.
    starts_sentence = word.istitle() and word != "I" and word.lower() in FUNCTION_WORDS
    return ". " if starts_sentence or (has_period and word[:1].isupper()) else ", "
