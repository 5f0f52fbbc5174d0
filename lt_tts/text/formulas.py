"""Finding the LaTeX formulas in prose, such as `$x^2$`, and writing them as plain text."""

import re
from collections.abc import Callable

from lt_tts.text.english.rules import PLACEHOLDERS, after

#: This matches a fenced block or a span of code, in which brackets and dollar signs are not prose.
CODE = r"```(?s:.*?)```|`[^`\n]{1,300}`"

# A price has a digit after its dollar sign, so that sign cannot close a formula.
_FORMULA = (
    r"(?<![\\$])\$\$(?P<display>[^$]{1,2000}+)\$\$(?!\$)"
    r"|(?<![\\$\w])\$(?P<inline>(?:[^$\\\n]|\\.){1,500}+)\$(?![$\d])"
    r"|\\\((?P<round>(?:[^\\]|\\[^()]){1,500}+)\\\)"
    r"|\\\[(?P<square>(?:[^\\]|\\[^\[\]]|(?<=\\\\)\[){1,2000}+)\\\]"
)
_TEXT_OR_COMMAND = r"\\(?:text|math|operator|begin|end)[a-z]*\{[^{}]*\}|\\[A-Za-z]+"
_END_OF_FORMULA = "\uffff"  # Unicode reserves this character for a program's internal use.
_WORD = r"[^\W\d_]{4}|\b(?:an|and|are|at|but|for|in|is|of|on|or|per|the|to|was|vs)\b"


def replace_formulas(
    text: str, replace: Callable[[re.Match[str]], str], rewrite_prose: Callable[[str], str] = str
) -> str:
    """Replace each formula outside code, and rewrite the text between the formulas."""
    if text.count("$") < 2 and "\\" not in text:
        return rewrite_prose(text)
    pattern = re.compile(f"{CODE}|{_FORMULA}")
    pieces = []
    copied = 0
    position = 0
    while match := pattern.search(text, position):
        position = match.end()
        if not match.lastgroup:
            continue
        if _is_formula(match):
            pieces += [rewrite_prose(text[copied : match.start()]), replace(match)]
            copied = match.end()
        else:
            position = match.start() + 1  # Its last dollar sign may open a formula.
    return "".join(pieces) + rewrite_prose(text[copied:])


def read_formulas(text: str, is_english: bool) -> str:
    """Write each formula in English words, or with plain signs in another language."""

    def read(formula: re.Match[str]) -> str:
        from lt_tts.text.english.latex import latex_to_signs, latex_to_words

        latex = formula[str(formula.lastgroup)]
        spoken = latex_to_words(latex) if is_english else latex_to_signs(latex)
        return spoken + _END_OF_FORMULA

    text = replace_formulas(text, read)
    if _END_OF_FORMULA not in text:
        return text
    # espeak-ng takes a lone A for the article, unless a hyphen joins it to the next word.
    text = re.sub(rf"\bA{_END_OF_FORMULA} (?=[a-z])", "A-", text)
    text = re.sub(rf"{_END_OF_FORMULA}-?(th|s)\b", r"\1", text)
    return re.sub(rf"{_END_OF_FORMULA}(?=\w)", " ", text).replace(_END_OF_FORMULA, "")


def _is_formula(match: re.Match[str]) -> bool:
    """Return whether delimiters enclose a formula, and not the text between two prices."""
    latex = match[str(match.lastgroup)]
    if not latex.strip() or "\n\n" in latex or re.search(f"[{PLACEHOLDERS}]", latex):
        return False
    has_notation = bool(re.search(r"\\[A-Za-z]|[=^{]", latex))
    if match.lastgroup == "inline":
        is_padded = latex[0] == " " == latex[-1]
        if latex != latex.strip() and not (is_padded and (has_notation or latex[1].isalpha())):
            return False
        is_name = re.match(r"(?!th|s\b)[^\W\d]", after(match, 2))
        is_price = latex[-1] in "-/(,\u2013" or re.match(r"\d.*(?:\. |[^\W\d]{3})", latex)
        if is_name or (is_price and not has_notation):
            return False
    if match.lastgroup == "square" and not has_notation:
        return bool(re.search("[-+<>]", latex))  # Markdown also escapes plain brackets this way.
    if not re.search(r"[\w\\]", latex):
        return False
    return has_notation or not re.search(_WORD, re.sub(_TEXT_OR_COMMAND, "", latex))
