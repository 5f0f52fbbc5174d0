"""Reading arrows, and distinguishing a menu path such as `File > Print` from a comparison."""

import re

from lt_tts.text.english.rules import Match, after, before

_ARROWS = "→⇒⇨➔➜➝➞➡⟶⟹"
_POINTERS = "\u203a»▸▶►\u276f"
_SEPARATOR = re.compile(rf" ?((?<![<=-])(?:--?|==?)>|[{_ARROWS}{_POINTERS}]\ufe0f?|>>?(?!=)) ?")
_QUOTES = "\"'\u201c\u201d\u2018\u2019"

_MENU_VERBS = re.compile(
    r"\b(?:choos\w+|chose|select\w*|click\w*|tap\w*|press\w*|pick|open\w*|navigat\w+|brows\w+|visit"
    r"|(?:go|goes|going|went|head)(?: \w+)? (?:in)?to|under|via|menus?|enable|toggle|found in)\b",
    re.I,
)
_MENU_NAMES = re.compile(
    r"\b(?:File|Edit|View|Insert|Format|Tools|Window|Help|Home|Start|Menu|Settings|Preferences"
    r"|Options|System|General|Advanced|Accounts?|Profile|Privacy|Security|Network|Display|Devices"
    r"|Apps|Applications|Configuration|Dashboard|Admin|Control Panel|Properties|Notifications)\b"
)
_CONDITION = re.compile(r"\b(?:if|when|whenever|where|whether|while|unless|until)\b[^,]*$", re.I)
# After these words, an arrow is the name of a key or a button.
_BEFORE_KEY = re.compile(r"(?:\b(?:the|an?|press|hit|tap|click|use|or|and)|[+←])$", re.I)


def rewrite_arrows(text: str, is_english: bool) -> str:
    """Replace the separators of a menu path with commas, and other arrows with a comma or "to"."""
    return _SEPARATOR.sub(lambda separator: _read_separator(separator, is_english), text)


def _read_separator(separator: Match, is_english: bool) -> str:
    sign = separator[1]
    left = re.split(r"(?<!\.)[.!?] ", before(separator, 120))[-1].strip()
    right = re.split(r"(?<!\.)[.!?] ", after(separator, 60))[0]
    if sign[0] == ">":
        is_tag = "<" in left
        joins_titles = re.search(r"\b[A-Z][a-z]+$", left) and re.match("[A-Z][a-z]", right)
        is_path = _is_menu_path(left, right) or (joins_titles and not _CONDITION.search(left))
        return ", " if is_path and not is_tag else separator[0]
    if sign[0] in _POINTERS:
        is_spaced = separator[0] == f" {sign} "
        is_quote = re.search("[«\u2039]", left + right)
        is_path = _is_menu_path(left, right) or (is_spaced and right[:1].isupper())
        return ", " if is_path and is_spaced and not is_quote else separator[0]

    if len(sign) == 1 and _BEFORE_KEY.search(left) and not left.endswith("A"):
        return separator[0]
    if not left or not right or left[-1] in ".,;:!?" or right[0] in ".,;:!?":
        return " "
    if _is_menu_path(left, right):
        return ", "
    if re.match(r"[-+\u2212$£€]?\d", right) and re.search(r"\d\S*(?: \S+)?$", left):
        return " to " if is_english else separator[0]
    joins_names = left.split()[-1][0].isupper() and right[0].isupper()
    joins_letters = re.search(r"(?<!\S)\w$", left) and re.match(r"\w\b", right)
    is_change = joins_names or joins_letters or re.search(r"\bfrom(?: \S+){1,3}$", left)
    is_implication = sign[0] in "=⇒⟹"
    return " to " if is_english and is_change and not is_implication else ", "


def _is_menu_path(left: str, right: str) -> bool:
    """Return whether the text on the two sides of a separator names items of a menu."""
    left = left.rstrip(f"{_QUOTES}.…)")
    right = right.lstrip(_QUOTES)
    # A number or a single letter is a term of a comparison.
    is_term = re.search(r"(?:^|(?<!\w)[^\W\d]|(?<![a-z] )(?<!\S)[\d.,]+%?)$", left[-30:])
    if is_term or not re.match(r"(?:\d-?)?[^\W\d]\S", right):
        return False
    is_chain = bool(_SEPARATOR.search(left[-40:]) or _SEPARATOR.search(right[:40]))
    is_capitalized = any(map(str.isupper, right[:3]))
    if condition := _CONDITION.search(left):
        left = condition[0]
    has_verb = bool(_MENU_VERBS.search(left))
    has_name = bool(_MENU_NAMES.search(f"{left[-30:]} {right[:20]}"))
    if condition and not (has_verb or has_name):
        return False
    if is_capitalized:
        return has_verb or has_name or is_chain or bool(re.search(r"\b[Ii]n [A-Z]\w+$", left))
    return has_verb and (is_chain or bool(_MENU_NAMES.search(left[-30:].title())))
