"""Rules that expand abbreviations, initials and signs."""

import re
import unicodedata

from lt_tts.text.english import tables
from lt_tts.text.english.rules import (
    Match,
    Rules,
    after,
    any_of,
    before,
    last_words,
    next_word,
    precedes_plural,
    sentence_period,
)

#: These rules apply while numbers are still digits.
labels = Rules()
#: These rules apply last of all.
rules = Rules()

_DIGITS = re.compile(r"[\d,.]*\d")
_SHORT_MONTHS = ("Jan", "Feb", "Mar", "Apr", "Aug", "Sept", "Oct", "Nov", "Dec")
_GREEK = "[\u0370-\u03ff\u1f00-\u1fff]"


@labels(rf"(?<![\w.'])(?i:{any_of(tables.LABELS)})\. ?(?=\d)|#(?=\d)|\b(Apt|Ste|Vol|Fig) (?=\d)")
def _label(match: Match) -> str | None:
    """Expand a label before a number, such as "No. 5", "Fig 2" or "#3"."""
    if match[1] == "P" or (match[0].endswith(". ") and _ends_a_sentence(match)):
        return None
    return f"{tables.LABELS[(match[1] or match[2] or 'no').lower()]} "


def _ends_a_sentence(label: Match) -> bool:
    """Return whether a label is an ordinary word or a name, as in "He said no. 5 people left"."""
    word = last_words(label)[0]
    if label[1] == "Max":
        return bool(word)
    if label[1] not in ("no", "sec", "fig", "figs", "chap"):
        return False
    number = _DIGITS.match(label.string, label.end())
    return word in tables.BEFORE_PLAIN_WORDS or bool(number and precedes_plural(number))


@rules(rf"\b(?i:{any_of(tables.CONNECTIVES)})(?![\w/])\.?")
def _connective(match: Match) -> str | None:
    """Expand a connective, such as "e.g." or "vs"."""
    if match[1] == "CF" or (match[1], next_word(match)) == ("VS", "Code"):
        return None
    return tables.CONNECTIVES[match[1].lower()]


@rules(rf"\b{any_of(tables.WEEKDAYS)}\b(\.?)(-(?={any_of(tables.WEEKDAYS)}\b))?")
def _weekday(match: Match) -> str | None:
    """Expand a weekday, unless it is a word such as "Sun" or starts a name such as "Sun Tzu"."""
    word = next_word(match)
    is_date = word in tables.WEEKDAYS or word[:3] in (month[:3] for month in tables.MONTHS)
    is_name = word.istitle() and not is_date and word.lower() not in tables.FUNCTION_WORDS
    if (is_name and not match[2]) or (match[1] == "Sun" and last_words(match) == ["the"]):
        return None
    follows_date_word = last_words(match)[0] in (
        "on",
        "next",
        "last",
        "every",
        "to",
        "until",
        "by",
        "from",
    )
    is_abbreviated = match[2] and not sentence_period(match)
    if match[1] in ("Sun", "Sat", "Wed", "Mon") and not (
        follows_date_word or is_abbreviated or match[3]
    ):
        return None
    period = "" if next_word(match) in tables.MONTHS else sentence_period(match)
    range_word = " to " if match[3] else ""
    return tables.WEEKDAYS[match[1]] + range_word + period


@rules(rf"\b{any_of(_SHORT_MONTHS)}\.")
def _month(match: Match) -> str | None:
    """Expand the name of a month that has no day or year after it."""
    name = next(month for month in tables.MONTHS if month.startswith(match[1]))
    if match[1] in ("Jan", "Mar") and sentence_period(match):
        return None  # At the end of a sentence, these may be names.
    return name + sentence_period(match)


@rules(r"\b(St|Dr|Co)\b\.?")
def _before_or_after_a_name(match: Match) -> str | None:
    """Expand an abbreviation whose meaning depends on whether it is before or after a name.

    Compare "Visit St. Paul" and "in Co. Cork" with "on Baker St. today" and "Smith & Co."
    """
    abbreviation = match[1]
    as_prefix, as_suffix = tables.NAME_AFFIXES[abbreviation]
    word = next_word(match)
    previous_words = before(match).split()[-2:]
    previous = previous_words[-1] if previous_words else ""
    follows_name = (
        previous[:1].isupper()
        and previous.isalpha()
        and previous.lower() not in tables.FUNCTION_WORDS
        and previous not in tables.BEFORE_SAINTS
    )
    precedes_name = word.istitle() and word.lower() not in tables.FUNCTION_WORDS

    if abbreviation == "Co":
        is_prefix = word in tables.COUNTIES
        if not (is_prefix or follows_name or match[0].endswith(".") or previous in ("&", "and")):
            return None
    elif abbreviation == "St":
        is_prefix = word.istitle() and (not follows_name or word in tables.SAINTS)
    else:
        # The first word of a sentence has a capital letter whether or not it is a name.
        follows_first_word = len(previous_words) < 2 or previous_words[0][-1] in ".!?"
        is_prefix = precedes_name or (word.istitle() and follows_first_word) or not follows_name

    if after(match, 1) in ("-", "'") or not (is_prefix or previous):
        return None
    if is_prefix:
        return as_prefix
    if precedes_name and previous == "Wall":  # As in "Wall St. Journal", the sentence goes on.
        return as_suffix
    return as_suffix + sentence_period(match)


@rules(rf"\b{any_of(tables.TITLES)}(?:\.(?= ?\w)|\b(?= [A-Z][a-z]))|\b(?i:(mrs?|dr))\b\.?")
def _title(match: Match) -> str | None:
    """Expand a title before a name, such as "Prof." or "Mrs"."""
    if match[1] == "Gen" and re.fullmatch("[XYZ]|Zers?|Xers?|Alpha", next_word(match)):
        return None
    if match[0] in ("DR", "MR") and not next_word(match)[:1].isupper():
        return None
    return tables.TITLES[match[1] or match[2].title()]


@rules(rf"\b{any_of(tables.ABBREVIATIONS)}(?:\.|(?![\w'-]))")
def _abbreviation(match: Match) -> str | None:
    """Expand an abbreviation such as "Inc." that may end a sentence.

    Without a period, some count only after a name: "Fifth Ave", but not "sang Ave Maria".
    """
    follows_name = re.search(r"(?:\b[A-Z]\w*,?|th|first|second|third) $", before(match))
    if match[0] in ("Ave", "Ln", "Sr") and not follows_name:
        return None
    return tables.ABBREVIATIONS[match[1]] + sentence_period(match)


@rules(
    r"\b(?:[A-Z]\.){2,9}|\b(?!(?<=[AP]-)M)[A-HJ-Z]\.(?= [A-Z])|\bI\.(?= [A-Z]\. [A-Z][a-z])",
    needs=r"[A-Z]\.",
)
def _initials(match: Match) -> str:
    """Read initials as letters: "U.S." becomes "U-S".

    The last period is kept at the end of the text, and before a word such as "The", which starts a
    sentence and cannot be a name.
    """
    letters = match[0].rstrip(".").replace(".", "-")
    word = next_word(match)
    precedes_initial = re.match(r" [A-Z]\.", after(match, 3))
    precedes_sentence = word.istitle() and word.lower() in tables.FUNCTION_WORDS
    ends_text = not after(match, 3).strip("\"') ")
    if ends_text or (precedes_sentence and not precedes_initial):
        return f"{letters}."
    return letters


@labels(r"\b(?:(?:CO|NO|SO)(?=[2x]\b)|[A-Z]{2}(?=&[A-Z]\b))")
def _letters(match: Match) -> str:
    """Spell the first letters of CO2 or AT&T, which espeak-ng would read as a word."""
    return "-".join(match[0])


@labels(r"(?<=[A-Za-z]{3}) ?/ ?(?=[A-Za-z]{3})")
def _slash(match: Match) -> str:
    """Read a slash between two words."""
    return " slash "


@rules(rf"(?<!{_GREEK})[\u0391-\u03a1\u03a3-\u03a9\u03b1-\u03c9](?!{_GREEK})")
def _greek_letter(match: Match) -> str:
    """Read a Greek letter that stands alone by its name."""
    return unicodedata.name(match[0]).split()[-1].lower().replace("lamda", "lambda")


@rules(rf"(?<=\b[A-G])(#)|(?<!\w)(#)(?=[A-Za-z]+\b(?!#))|{any_of(tables.SIGNS)}|(?<= )([<>])(?= )")
def _sign(match: Match) -> str:
    """Read a sign such as "&". A "#" is "sharp" after a note and "hashtag" before a word."""
    if match[1] or match[2]:
        return "sharp" if match[1] else "hashtag"
    word = tables.SIGNS[match[3]] if match[3] else tables.COMPARISONS[match[4]]
    return f"{word} " if after(match, 1) in tables.SIGNS else word
