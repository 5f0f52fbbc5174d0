"""The units that are also letters or words, such as the A of "9 A", and compound units."""

import re

from lt_tts.text.english import tables
from lt_tts.text.english.rules import Match, Rules, after, before, last_words, next_word

#: These rules rewrite compound units in the forms that the rules for amounts expect.
rules = Rules(needs=r"\d")

# With one of these words in its sentence, a letter is a unit even where it could be a label.
_TOPICS = {
    "A": r"current|draw\w*|drew|pull\w*|fuses?|breakers?|circuits?|charg\w+|sockets?|outlets?"
    r"|suppl\w+|rated|load|volt\w*|\d ?V|amp\w*|uses|using",
    "K": r"temperature|kelvin|bulbs?|lights?|lamps?|white|warm|cool\w*|heat\w*|boil\w*|melt\w*",
    "N": r"forces?|thrust|weigh\w*|tension|load|friction|push\w*|pull\w*",
    "C": r"temperature|degrees|oven|thermostat|bake|preheat|heat\w*|outside|highs?|lows?|fever",
    "in": r"rain\w*|snow\w*|precipitation|depth|length|width|height|diameter|measur\w+|distance",
    "s": r"took|takes?|lasts?|lasted|wait\w*|delay|timeout|timer|duration|uptime",
    "st": r"weigh\w*|lb",
    "B": r"size|files?|bytes?|memory|packets?|payload|disk|data",
}
_TOPICS["F"] = _TOPICS["C"]
# Without a topic, these are more often something else.
_NEED_A_TOPIC = ("B", "C", "F", "N")
_LABELS = tables.NUMBERED | tables.parse_words(
    "row seat gate room apartment apt flat platform suite unit block bus route line exit floor "
    "form group number no page question item exhibit plan model size wing ward terminal track"
)
_AFTER_AMOUNTS = tables.parse_words("right more total max maximum peak currently continuous")
_BEFORE_SECONDS = tables.parse_words("took takes take every after within wait lasts lasted timeout")
_AFTER_SECONDS = tables.parse_words("left remaining ago later timeout delay")
_ABOUT_THOUSANDS = re.compile(r"\b(?:earn|mak|made|salar|pa[iy]|cost|worth|ran\b|run|race|view)")
_AFTER_INCHES = re.compile(
    r"\.? (?:of [a-z]|(?:long|wide|tall|high|thick|deep|apart|across|in)\b|(?:by|[x\u00d7]) ?\d"
    r"|\(\d[\d.,]* ?[cm]?m\))"
)


def is_unit(match: Match, amount: str, unit: str, is_joined: bool) -> bool:
    """Return whether one of `tables.AMBIGUOUS_UNITS` is a unit in its sentence.

    Args:
        match: The number with the unit.
        amount: The number.
        unit: The letters after it.
        is_joined: Whether there is no space between them.
    """
    word = next_word(match)
    following = after(match)
    is_decimal = "." in amount
    if last_words(match)[0] in _LABELS or re.match(r"\.\w|[&/+]| ?\d{4}", following):
        return False
    if before(match, 1).isalpha() or (word[:1].isupper() and word not in ("AC", "DC")):
        return False
    ends_phrase = not word or word in tables.FUNCTION_WORDS or word in _AFTER_AMOUNTS
    sentence = re.split(r"[.!?] ", before(match, 80))[-1] + " " + re.split(r"[.!?] ", following)[0]
    topic = _TOPICS.get(unit)
    has_topic = bool(topic and re.search(rf"\b(?:{topic})\b", sentence, re.I))

    if unit == "in":
        is_conversion = following.startswith(")") and re.search(r"m \($", before(match))
        if _AFTER_INCHES.match(following) or is_conversion or match[0].endswith("."):
            return True
        is_last = not re.match(r" ?[\w$£€(\"']", following) or word in ("today", "so", "and")
        is_value = last_words(match)[0] in ("is", "was", "by", "of") and not word
        return is_last and (has_topic or is_decimal or is_joined or is_value)
    if is_joined:
        if unit == "K":  # A small number of thousands is more common: "a 5K run".
            return has_topic and len(amount) > 2
        if unit == "s":
            return is_decimal or is_in_seconds(match) or (has_topic and amount[-1] != "0")
        return unit in ("A", "C", "F", "N", "VA") and (has_topic or (is_decimal and unit != "N"))
    if unit == "st":
        return has_topic or is_decimal or (not amount.endswith("1") and not word)
    if unit in _NEED_A_TOPIC:
        return has_topic or (is_decimal and unit != "B")
    if unit == "K" and _ABOUT_THOUSANDS.search(sentence):
        return has_topic
    if re.fullmatch(r"(?:19|20)\d\d", amount) and unit == "A":
        return has_topic
    return has_topic or is_decimal or ends_phrase


def is_in_seconds(match: Match) -> bool:
    """Return whether a number such as "30s" is a duration, and not a decade."""
    is_timed = last_words(match)[0] in _BEFORE_SECONDS or next_word(match) in _AFTER_SECONDS
    return is_timed and last_words(match)[0] not in tables.DETERMINERS and len(match[0]) < 5


@rules(r"(?<=\d) ?° ([CF])\b", needs="° ")
def _spaced_degrees(match: Match) -> str:
    """Rewrite `20 ° C`."""
    return f"°{match[1]}"


@rules(r"(?<=\d) ?° ?([NESW])\b(?!\.?[-\w])(?:\.(?= [a-z]|[,;]))?", needs="°")
def _bearing(match: Match) -> str:
    """Read the direction in `51° N`."""
    return f"° {tables.COMPASS[match[1]].lower()}"


@rules(r"(?<=\d)( ?)(?:([kMG]?W|m?A)[·⋅](h)|(N)[·⋅ -](m))\b", needs="[·⋅]|N.m")
def _product(match: Match) -> str:
    """Rewrite `kW·h` as `kWh`."""
    return "".join(match.groups(""))


@rules(r"/\((\w{1,3}(?:\^[23])?)[·⋅ ](\w{1,3}(?:\^[23])?)\)", needs=r"/\(")
def _divided_by_product(match: Match) -> str | None:
    """Rewrite `W/(m·K)` as `W/m/K`."""
    units = [factor.partition("^")[0] for factor in match.groups()]
    if not all(unit in tables.UNITS or unit in tables.PERIODS for unit in units):
        return None
    return f"/{match[1]}/{match[2]}"


@rules(r"(?<=[A-Za-z])/(?=100 ?(?:km|mi|g|m[lL])\b)", needs="/100")
def _per_hundred(match: Match) -> str:
    """Read the slash in `L/100 km`."""
    return " per "
