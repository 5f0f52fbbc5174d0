"""Rewriting words in capitals as ordinary words, which espeak-ng would otherwise spell out.

espeak-ng spells "IT" and "US" anywhere, and most words of two or three capitals in lowercase text.
"""

import re
from itertools import groupby

from lt_tts.text.english import tables
from lt_tts.text.english.rules import ROMAN, Match, after, before, last_words, next_word
from lt_tts.text.english.tables import parse_words

# Any other word of two or three capitals is taken for an initialism.
_SHORT_WORDS = parse_words(
    "ace act add age ago ah aha aid ail aim air ale all am amy an and ann ant any ape apt arc are "
    "ark arm art as ash ask ass at ate awe axe aye bad bag ban bar bat bay be bed bee beg ben bet "
    "bid big bin bit boa bob bog boo bow box boy bud bug bum bun bus but buy by bye cab can cap "
    "car cat cod cog con cop cot cow coy cry cub cue cup cut dad dam dan day den dew did die dig "
    "dim din dip do doe dog don dot dry dub due dug duo dye ear eat ebb eel egg ego eh elf elk elm "
    "end era ere err eve ewe eye fad fan far fat fax fed fee few fig fin fir fit fix flu fly foe "
    "fog for fox fry fun fur gag gap gas gay gel gem get gig gin go god got gum gun gut guy gym ha "
    "had hag ham has hat hay he hem hen her hey hi hid him hip his hit hoe hog hop hot how hub hue "
    "hug huh hum hut ian ice icy if ill imp in ink inn ion ire is it its ivy jab jam jar jaw jay "
    "jet jew jig jim job joe jog jot joy jug keg ken key kid kim kin kit lab lad lag lap law lax "
    "lay led lee leg leo let lid lie lip lit lo log lot low mad man map mat max may me men met mid "
    "min mix mob mom mop mow mud mug mum my nag nap nay ned net new nil nip no nod non nor not now "
    "nun nut oak oar oat odd ode of off oh oil old on one ooh opt or orb ore our out ow owe owl "
    "own ox pad pal pan par pat paw pay pea peg pen per pet pew pie pig pin pit ply pod pop pot "
    "pro pry pub pun pup put rag ram ran rap rat raw ray red rib rid rig rim rip rob rod rot row "
    "roy rub rue rug rum run rut rye sad sag sam san sap sat saw say sea see set sew sex she shy "
    "sin sip sir sit six ski sky sly so sob sod son sow soy spa spy sub sue sum sun tab tag tan "
    "tap tar tax tea ted ten the thy tie tim tin tip to toe tom ton too top tow toy try tub tug "
    "two ugh uh um up urn us use van vat vet vex via vow wag war was wax way we web wed wee wet "
    "who why wig win wit woe won woo wow wry ye yea yes yet yew you zen zip zoo"
)
# Among lowercase words, only these are more often emphasized words than initialisms.
_EMPHASIZED = parse_words(
    "all and any bad big but can day end far few for get got had has her him his hot how "
    "if its let low may men new not now off old one our out own ran run saw say see she the to too "
    "try two was way why won yes yet you"
)
_ACRONYMS = parse_words(
    "AIDS ASAP ASCII COVID FEMA FIFA HDMI HVAC IEEE JSON NAACP NAFTA NASA NASDAQ NATO NCAA NOAA "
    "OECD OPEC OSHA UCLA UEFA UNESCO UNICEF USAF USDA USPS USSR YMCA"
)
# Other rules recognize these only with one capital letter.
_NAMES = tables.RULER_NAMES | {*tables.MONTHS, *tables.WEEKDAYS.values()} - {"May", "March"}
_TITLES = {*tables.TITLES, *tables.NAME_AFFIXES}
_ABBREVIATIONS = {*_TITLES, *tables.ABBREVIATIONS, *(month[:3] for month in tables.MONTHS)}

_TAKES_AN_OBJECT = parse_words(
    "let lets tell tells told give gives gave show help helps join save make makes made bring send "
    "leave left take took see saw hear heard call follow love loves hate do did does get got stop "
    "want wants need needs keep teach forgive"
)
_AFTER_INITIALISM = {
    "IT": "department desk support team staff services? systems? managers? industry security jobs?"
    " sector company firm infrastructure consultant guy",
    "US": "army navy air government president congress senate military economy dollars? embassy "
    "supreme federal states? border elections? trade officials? troops forces citizens? stocks "
    "markets? marines marshals? soldiers? waters soil law history patents? postal tariffs",
    "LED": "lights? lamps? bulbs? strips? displays? screens? panels? indicators? is will",
    "AM": "radio stations? band",
}
_BEFORE_LETTER = tables.NUMBERED | parse_words("plan vitamin exhibit option row gate group model")
_OPENING = r" (?:was|is (?:a|not|said)|had|seem|happen|began|must|would)"
_WORD = re.compile(r"(?<![\w'])'?+([^\W\d_]++(?:'[^\W\d_]+)*+)(?!\w|&\w)")


def lower_capitals(text: str) -> str:
    """Rewrite shouted and emphasized words in their usual case, and keep initialisms."""
    if not re.search("[A-Z]'?[A-Z]", text):
        return text
    pieces = []
    position = 0
    for is_upper, group in groupby(_WORD.finditer(text), key=lambda word: word[1].isupper()):
        if not is_upper:
            continue
        run = list(group)
        is_shouted = _is_shouted(run)
        for word in run:
            rewritten = _rewrite_shouted(word) if is_shouted else _rewrite_emphasized(word)
            if re.search(r"(?:^|[.!?][\"')]* )[\"'(]*$", before(word, 6)):
                rewritten = rewritten[0].upper() + rewritten[1:]
            pieces += [text[position : word.start(1)], rewritten]
            position = word.end()
    return "".join(pieces) + text[position:]


def _is_word(written: str) -> bool:
    """Return whether capitals could be an ordinary word."""
    stem = written.partition("'")[0]
    if len(stem) <= 3:
        return stem.lower() in _SHORT_WORDS or ("'" in written and stem in ("I", "O", "AIN", "ISN"))
    is_pronounceable = not stem.isascii() or re.search("[AEIOUY]", stem)
    return bool(is_pronounceable) and stem not in _ACRONYMS and not _is_numeral(stem)


def _is_numeral(written: str) -> bool:
    return bool(re.fullmatch(ROMAN, written)) and written[0] in "IVXL"


def _is_shouted(run: list[Match]) -> bool:
    """Return whether consecutive words in capitals are a passage, and not a few initialisms."""
    words = {word[1] for word in run if before(word, 1) not in ("-", "/")}
    ordinary = set(filter(_is_word, words))
    numerals = {word for word in words if len(word) > 1 and _is_numeral(word)}
    others = numerals | (words & {"A", "I", "MR", "MRS", "DR", "ST"})
    return bool(ordinary - {"US", "IT"}) and len(ordinary | others) > 1


def _rewrite_emphasized(word: Match) -> str:
    """Rewrite a short word in capitals that stands among lowercase words: "It was TOO big"."""
    written = word[1]
    previous = last_words(word)[0]
    if written == "WHO" and previous == "the":
        return "W-H-O"
    if written == "IT" and not before(word, 3).strip('"') and re.match(_OPENING, after(word)):
        return "it"  # Books set the first word of a chapter in capitals.
    if written in ("IT", "US"):
        takes_pronoun = previous in _TAKES_AN_OBJECT or previous in ("is", "was", "that's")
        if written == "US":
            takes_pronoun = takes_pronoun or previous in ("for", "with", "about", "between", "just")
        is_last = not re.match(r"[ -]?[\w$]", after(word, 2))
        is_pronoun = takes_pronoun and (is_last or next_word(word) in ("now", "again", "go"))
        return written.lower() if is_pronoun else written
    is_verb = previous in ("i", "we", "you", "he", "she", "they")
    if len(written) <= 3 or "'" in written:
        is_in_code = re.search(r"[-./+(]$", before(word, 1)) or re.match(r"[-./]\w", after(word, 2))
        is_usual = written.lower() in _EMPHASIZED or is_verb or "'" in written
        if is_usual and _is_word(written) and not is_in_code:
            return written.lower()
    return written


def _rewrite_shouted(word: Match) -> str:
    """Rewrite one word of a passage in capitals."""
    written = word[1]
    title = written.capitalize()
    preceding = before(word, 12)
    following = after(word, 12)
    if title in ("Mr", "Mrs") or (title in _ABBREVIATIONS and following.startswith(".")):
        return written.lower() if title == "May" else title
    if written == "A":
        is_letter = last_words(word)[0] in _BEFORE_LETTER or re.search(r"\d ?$|\w[-.]$", preceding)
        return "a" if re.match(r" [\w\"'$£€]", following) and not is_letter else written
    if written == "WHO" and last_words(word) == ["the"]:
        return "W-H-O"
    if not _is_word(written) or _is_initialism(word):
        return written

    follows_title = re.search(r"\b([A-Z]{2,5})\. $|\b(MRS?) $", preceding)
    is_name = (
        title in _NAMES
        or written.startswith("I'")
        or (follows_title and (follows_title[1] or follows_title[2]).title() in _TITLES)
        or re.match(r" (?:[IVX]{2,}\b|(?:ST|AVE|RD|BLVD)\.)", following)
        or (title in tables.MONTHS and re.match(r" \d", following))
    )
    is_function_word = written.lower() in tables.FUNCTION_WORDS - {"may"}
    return title if is_name and not is_function_word else written.lower()


def _is_initialism(word: Match) -> bool:
    """Return whether a word such as "US" is an initialism in a passage of capitals."""
    written = word[1]
    if written in tables.STATES and re.match(r",? \d{5}\b", after(word, 8)):
        return True
    if written == "US" and re.match(r"[-$]| ?\d+\b(?! [A-Z])", after(word, 8)):
        return True
    if written not in _AFTER_INITIALISM:
        return False
    previous = last_words(word)[0]
    if written == "AM" and previous[-1:].isdecimal():
        return True
    if previous in ("the", "a", "an", "our", "your", "their", "my"):
        return True
    if previous in _TAKES_AN_OBJECT:
        return False
    following = next_word(word).lower()
    if written == "US" and following and previous in ("", "and"):
        is_subject = not previous and following in ("is", "has", "will", "may")
        return is_subject or following not in tables.FUNCTION_WORDS | {"two", "alike"}
    return bool(re.fullmatch(_AFTER_INITIALISM[written].replace(" ", "|"), following))
