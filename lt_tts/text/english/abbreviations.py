"""Abbreviations, initials and signs."""

import re
import unicodedata

from lt_tts.text.english import tables
from lt_tts.text.english.rules import (
    Match,
    Rules,
    after,
    any_of,
    before,
    counts_things,
    full_stop,
    last_words,
    next_word,
)

#: These apply while numbers are still digits.
labels = Rules()
rules = Rules()

_DIGITS = re.compile(r"[\d,.]*\d")
_GREEK = "[\u0370-\u03ff\u1f00-\u1fff]"


@labels(rf"(?<![\w.'])(?i:{any_of(tables.LABELS)})\. ?(?=\d)|#(?=\d)|\b(Apt|Ste|Vol|Fig) (?=\d)")
def _label(match: Match) -> str | None:
    if match[1] == "P" or (match[0].endswith(". ") and _ends_a_sentence(match)):
        return None
    return f"{tables.LABELS[(match[1] or match[2] or 'no').lower()]} "


def _ends_a_sentence(label: Match) -> bool:
    """Whether a label is an ordinary word or a name here, as in "He said no. 5 people left"."""
    word = last_words(label)[0]
    if label[1] == "Max":
        return bool(word)
    if label[1] not in ("no", "sec", "fig", "figs", "chap"):
        return False
    number = _DIGITS.match(label.string, label.end())
    return word in tables.BEFORE_PLAIN_WORDS or bool(number and counts_things(number))


@rules(rf"\b(?i:{any_of(tables.CONNECTIVES)})(?![\w/])\.?")
def _connective(match: Match) -> str | None:
    if match[1] == "CF" or (match[1], next_word(match)) == ("VS", "Code"):
        return None
    return tables.CONNECTIVES[match[1].lower()]


@rules(rf"\b{any_of(tables.WEEKDAYS)}\b(\.?)(-(?={any_of(tables.WEEKDAYS)}\b))?")
def _weekday(match: Match) -> str | None:
    """Sun, Sat and Wed are words too, and each may begin a name, such as Sun Tzu."""
    word = next_word(match)
    is_date = word in tables.WEEKDAYS or word[:3] in (month[:3] for month in tables.MONTHS)
    is_name = word.istitle() and not is_date and word.lower() not in tables.FUNCTION_WORDS
    if (is_name and not match[2]) or (match[1] == "Sun" and last_words(match) == ["the"]):
        return None
    is_dated = last_words(match)[0] in ("on", "next", "last", "every", "to", "until", "by", "from")
    is_short = match[2] and not full_stop(match)
    if match[1] in ("Sun", "Sat", "Wed", "Mon") and not (is_dated or is_short or match[3]):
        return None
    stop = "" if next_word(match) in tables.MONTHS else full_stop(match)
    return tables.WEEKDAYS[match[1]] + " to " * bool(match[3]) + stop


@rules(rf"\b{any_of(m[:3] + 't' * (m == 'September') for m in tables.MONTHS if len(m) > 4)}\.")
def _month(match: Match) -> str | None:
    name = next(month for month in tables.MONTHS if month.startswith(match[1]))
    return None if match[1] in ("Jan", "Mar") and full_stop(match) else name + full_stop(match)


@rules(r"\b(St|Dr|Co)\b\.?")
def _before_or_after_a_name(match: Match) -> str | None:
    """As in "on Baker St. today" and "Smith & Co.", or "Visit St. Paul" and "in Co. Cork"."""
    (first, second), word = tables.TWO_WAYS[match[1]], next_word(match)
    earlier = before(match).split()[-2:]
    last = earlier[-1] if earlier else ""
    is_named = last[:1].isupper() and last.isalpha() and last.lower() not in tables.FUNCTION_WORDS
    is_named &= last not in tables.BEFORE_SAINTS
    begins_sentence = len(earlier) < 2 or earlier[0][-1] in ".!?"
    if match[1] == "Co":
        is_first = word in tables.COUNTIES
        if not (is_first or is_named or match[0].endswith(".") or last in ("&", "and")):
            return None
    elif match[1] == "St":
        is_first = word.istitle() and (not is_named or word in tables.SAINTS)
    else:
        is_first = (
            word.istitle() and (begins_sentence or word.lower() not in tables.FUNCTION_WORDS)
        ) or not is_named
    if after(match, 1) in ("-", "'") or not (is_first or last):
        return None
    is_headline = word.istitle() and word.lower() not in tables.FUNCTION_WORDS and last == "Wall"
    return first if is_first else second + ("" if is_headline else full_stop(match))


@rules(rf"\b{any_of(tables.TITLES)}(?:\.(?= ?\w)|\b(?= [A-Z][a-z]))|\b(?i:(mrs?|dr))\b\.?")
def _title(match: Match) -> str | None:
    if match[1] == "Gen" and re.fullmatch("[XYZ]|Zers?|Xers?|Alpha", next_word(match)):
        return None
    if match[0] in ("DR", "MR") and not next_word(match)[:1].isupper():
        return None
    return tables.TITLES[match[1] or match[2].title()]


@rules(rf"\b{any_of(tables.ABBREVIATIONS)}(?:\.|(?![\w'-]))")
def _abbreviation(match: Match) -> str | None:
    """With no full stop, some count only after a name: "Fifth Ave", but not "sang Ave Maria"."""
    follows_name = re.search(r"(?:\b[A-Z]\w*,?|th|first|second|third) $", before(match))
    if match[0] in ("Ave", "Ln", "Sr") and not follows_name:
        return None
    return tables.ABBREVIATIONS[match[1]] + full_stop(match)


@rules(r"\b(?:[A-Z]\.){2,9}|\b[A-HJ-Z]\.(?= [A-Z])")
def _initials(match: Match) -> str:
    """The stop stays before a word that begins sentences, and is nobody's name."""
    is_initial = re.match(r" [A-Z]\.", after(match, 3))
    begins_sentence = (
        next_word(match).istitle() and next_word(match).lower() in tables.FUNCTION_WORDS
    )
    ends_text = not after(match, 3).strip("\"') ")
    return match[0].rstrip(".").replace(".", "-") + "." * (
        ends_text or (begins_sentence and not is_initial)
    )


@labels(r"(?<=[A-Za-z]{3}) ?/ ?(?=[A-Za-z]{3})")
def _slash(match: Match) -> str:
    return " slash "


@rules(rf"(?<!{_GREEK})[\u0391-\u03a1\u03a3-\u03a9\u03b1-\u03c9](?!{_GREEK})")
def _greek_letter(match: Match) -> str:
    """A letter by itself is a symbol, and is read by its name."""
    return unicodedata.name(match[0]).split()[-1].lower().replace("lamda", "lambda")


@rules(rf"(?<=\b[A-G])(#)|(?<!\w)(#)(?=[A-Za-z]+\b(?!#))|{any_of(tables.SIGNS)}|(?<= )([<>])(?= )")
def _sign(match: Match) -> str:
    if match[1] or match[2]:
        return "sharp" if match[1] else "hashtag"
    word = tables.SIGNS[match[3]] if match[3] else tables.COMPARISONS[match[4]]
    return f"{word} " if after(match, 1) in tables.SIGNS else word
