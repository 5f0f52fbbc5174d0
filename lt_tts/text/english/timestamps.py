"""Rules that read timestamps, such as `2031-04-09T17:20:00Z`. Later rules read their dates."""

import re

from lt_tts.text.english.number_words import cardinal, decimal, two_digits
from lt_tts.text.english.rules import YEAR, Match, Rules, before, last_words, sentence_period

rules = Rules(needs=r"\d[:T]\d|PT\d")

_HOUR = r"(?:[01]\d|2[0-3])"
_ZONES = r"(?:UTC|GMT|[ECMP][SD]?T|[CEW]ES?T|BST|IST|JST|AE[SD]T)\b"
_OFFSET = r"[-+](?:[01]\d:?[0-5]\d|[01]\d)(?![\d:])"
_END_OF_DATE = r"(?:\d[-/.]\d\d?[-/.]\d+|(?:\d \w{3,9}|[A-Z]\w{2,8}\.? \d\d?,?) \d{4})$"
_ABOUT_A_CLOCK = re.compile(r"\b(?:alarm|clock|(?:the|current|local) time is)\b[^.!?]*$", re.I)


@rules(rf"\b({YEAR})(0[1-9]|1[0-2])([0-3]\d)T({_HOUR})([0-5]\d)([0-5]\d)(?!\d)", needs=r"\dT\d{6}")
def _compact_timestamp(match: Match) -> str:
    """Give `20310409T172000` its separators."""
    return match.expand(r"\1-\2-\3T\4:\5:\6")


@rules(
    rf"(?P<joint>(?<=\d{{4}}[-/]\d\d[-/]\d\d)(?:[Tt]|,? )|(?<=[ /.-]{YEAR}),? |(?<![\w:.+-]))"
    rf"(?P<hour>{_HOUR}|\d):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d{{1,9}})?))?"
    rf"(?: ?(?P<half>[AaPp])(?:\.[Mm]\b\.?|[Mm]\b))?"
    rf"(?: ?(?P<utc>[Zz]\b)|(?P<offset>{_OFFSET}| [-+][01]\d[0-5]\d\b)| (?P<zone>{_ZONES}))?"
    r"(?!:?\d)"
)
def _time_of_day(match: Match) -> str | None:
    """Read a time that follows a numeric date, or that has seconds and is not a duration."""
    if not _is_time_of_day(match):
        return None
    hour = int(match["hour"])
    zone = match["zone"] or ""
    if match["utc"] or match["offset"]:
        zone = _read_offset(match["offset"] or "+00")

    if match["half"]:
        half = f"{match['half'].upper()}-M"
    elif hour >= 12:
        half = "P-M"
    else:
        # A time with a zone is understood to be on the 24-hour clock.
        half = "A-M" if hour == 0 or (match["joint"] and not zone) else ""
    words = [cardinal(str(hour % 12 or 12))]
    if match["minute"] != "00":
        words.append(two_digits(match["minute"]))
    elif not half:
        words.append("o'clock")
    words.append(half)
    if seconds := float(match["second"] or 0):
        amount = f"{seconds:.9f}".rstrip("0").rstrip(".")
        words.append(f"and {decimal(amount)} {'second' if seconds == 1 else 'seconds'}")
    spoken = " ".join(filter(None, [*words, zone])) + sentence_period(match)
    return f", {spoken}" if match["joint"] else spoken


def _is_time_of_day(match: Match) -> bool:
    if match["joint"] in ("T", "t") or match["utc"]:
        return True
    follows_date = match["joint"] and re.search(_END_OF_DATE, before(match, 20))
    if not match["second"]:
        # What looks like an offset is the end of a range, as in 09:00-10:00.
        return bool(follows_date and len(match["hour"]) == 2 and not match["offset"])
    if match["half"] or match["zone"]:
        return True
    if len(match["hour"]) == 1:
        return False
    follows_preposition = last_words(match)[0] in ("at", "since", "until", "till")
    is_introduced = follows_preposition or _ABOUT_A_CLOCK.search(before(match))
    return bool(follows_date or (is_introduced and match["hour"] != "00"))


def _read_offset(offset: str) -> str:
    """Read an offset from UTC, such as +05:30."""
    digits = re.sub(r"\D", "", offset)
    if not int(digits):
        return "UTC"
    words = ["UTC", "minus" if "-" in offset else "plus", cardinal(str(int(digits[:2])))]
    if int(digits[2:] or 0):
        words.append(two_digits(digits[2:]))
    return " ".join(words)


@rules(rf"\b(UTC|GMT) ?({_OFFSET})", needs="UTC|GMT")
def _zone(match: Match) -> str:
    """Read a time zone such as UTC+05:30."""
    return _read_offset(match[2]).replace("UTC", match[1])


@rules(r"\bPT(?=\d+[HMS])(?:(\d{1,4})H)?(?:(\d{1,4})M)?(?:(\d{1,4})S)?\b", needs=r"PT\d")
def _duration(match: Match) -> str:
    """Read an ISO 8601 duration, such as PT1H30M."""
    parts = zip(match.groups(), ("h", "min", "sec"), strict=True)
    return " ".join(f"{count} {unit}" for count, unit in parts if count)
