"""Rough classes of English words, which stand in for parts of speech."""

import re
from functools import cache

#: The class of the positions before a sentence's first word and after its last.
EDGE = "EDGE"

_WORDS = {
    "ARTICLE": "a an the",
    "POSSESSIVE": "my your his its our their whose thy",
    "HER": "her",
    "THAT": "that",
    "THIS": "this each another one either neither",
    "THESE": "these those both many several few various numerous",
    "QUANTIFIER": "some any no every all such other more most much less enough own same",
    "NUMBER": """two three four five six seven eight nine ten eleven twelve thirteen fourteen
        fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty
        ninety hundred thousand million billion""",
    "WE": "i we they",
    "YOU": "you",
    "HE": "he she nobody somebody everybody anybody someone everyone anyone",
    "IT": "it",
    "OBJECT": """me him us them myself yourself himself herself itself ourselves yourselves
        themselves something anything nothing everything""",
    "WHO": "who which",
    "WH": "what how where why whom whether whatever",
    "TO": "to",
    "MODAL": """can could will would shall should may might must cannot can't couldn't won't
        wouldn't shan't shouldn't mustn't i'll you'll he'll she'll it'll we'll they'll let's please
        gonna wanna gotta""",
    "DO": "do does did don't doesn't didn't",
    "WOULD": "i'd you'd he'd she'd we'd they'd",
    "BE": """am is are was were be been being isn't aren't wasn't weren't i'm you're we're they're
        he's she's it's that's there's here's what's""",
    "LINKING": """seem seems seemed become becomes became remain remains remained stay stays stayed
        feel feels felt look looks looked get gets got getting""",
    "HAVE": "have has had having haven't hasn't hadn't i've you've we've they've",
    "NOT": "not never",
    "ADVERB": """also often always usually sometimes just still then now even ever already only
        again soon later first rarely seldom well here there today tomorrow tonight yesterday once
        twice together forever alone thus further either instead anymore""",
    "DEGREE": "very too so quite pretty rather fairly extremely",
    "OF": "of",
    "PREPOSITION": """in on at by for with from into onto upon about against among between through
        during without within under over across along toward towards near behind beyond despite via
        per like as than after before until since""",
    "PARTICLE": "up down out off away back around round apart aloud",
    "AND": "and or but nor",
    "IF": "if when while because although though unless whenever whereas",
    "PAST": """ran came went took gave made said saw found told began broke brought built caught
        drew drove fell flew grew held kept knew left lost met paid rose sat sent spoke stood
        thought threw won wore wrote blew sang sold shook led""",
    "PLURAL": "people men women children police others",
    "ADJECTIVE": """good bad new old big small large great high low long short little strong cold
        hot heavy light main major full real best better last next second third final early late
        deep sharp fresh wide free poor huge whole daily only likely lovely friendly""",
    "NOUN": "family supply assembly thing king spring string morning evening speed need news",
}
_CLASSES = {word: name for name, words in reversed(_WORDS.items()) for word in words.split()}
# These are tried in order on a word that is not listed.
_ENDINGS = {
    "POSSESSIVE": "'s",
    "ADVERB": "..ly",
    "PAST": "..ed",
    "GERUND": "..ing",
    "ADJECTIVE": "..(?:al|ic|ous|ive|ful|less|[ai]ble|ary|ian|est)",
    "PLURAL": ".[^siu]s",
}


@cache
def _compile_endings() -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{name}>.*{ending})" for name, ending in _ENDINGS.items()))


def classify(token: str) -> str:
    """Return the class of a word or a punctuation mark. Any other word counts as a noun."""
    if token in (".", "!", "?"):
        return EDGE
    if token == "-":
        return "HYPHEN"
    if token in ('"', "'"):
        return "QUOTE"
    if token in (",", ";", ":", "(", ")", "\u2014"):
        return "COMMA"
    word = token.lower()
    if word in _CLASSES:
        return _CLASSES[word]
    ending = _compile_endings().fullmatch(word)
    return str(ending.lastgroup) if ending else "NOUN"
