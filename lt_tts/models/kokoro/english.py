"""English phonemes in the conventions of misaki, the dictionary that Kokoro was trained with.

misaki looks up one word at a time, so words are never joined or linked as in espeak-ng's clauses.
Its capital letters are diphthongs (A as in "day", I "my", W "how", Y "boy", O and Q the American
and British "go") and the flap T. A stress mark stands directly before its vowel.
"""

# ruff: noqa: RUF001

import re
from collections.abc import Mapping
from functools import lru_cache

from lt_tts.text.espeak import word_phonemes

VOWELS = "AIOQWYaiuæɐɑɒɔəɛɜɪʊʌᵻ"

# espeak-ng's plain en-gb has a northern vowel in "class" and "after".
_ESPEAK_VOICES = {"en-us": "en-us", "en-gb": "en-gb-x-rp"}
_WORD = re.compile(r"(?:[^\W\d_]\.){2,}|[^\s-]+")
# espeak-ng tells "to record" from "the record" by this many preceding words.
_CONTEXT_WORDS = 3

_COMMON_PHONEMES = {
    "aɪ": "I",
    "aʊ": "W",
    "eɪ": "A",
    "ɔɪ": "Y",
    "dʒ": "ʤ",
    "tʃ": "ʧ",
    "əl": "ᵊl",
    "l̩": "ᵊl",
    "m̩": "ᵊm",
    "ɐ": "ə",
    "e": "A",
    "r": "ɹ",
    "x": "k",
    "ç": "k",
    "ɬ": "l",
    "ʲ": "",
    "\u0303": "",
}
_AMERICAN_PHONEMES = _COMMON_PHONEMES | {
    "oʊ": "O",
    "oːɹ": "ɔɹ",
    "oː": "ɔ",
    "o": "O",
    "ɜː": "ɜɹ",
    "ɚ": "əɹ",
    "n̩": "n",
    "ɾ": "T",
    "ʔ": "t",
    "ː": "",
}
_BRITISH_PHONEMES = _COMMON_PHONEMES | {
    "əʊ": "Q",
    "o": "ɔ",
    "æ": "a",
    "eə": "ɛː",
    "iə": "ɪə",
    "n̩": "ᵊn",
    "ʔ": "t",
}
_PHONEMES = {"en-us": _AMERICAN_PHONEMES, "en-gb": _BRITISH_PHONEMES}
# Syllable dots and tie bars are not sounds.
_DICTIONARY_FORMS = str.maketrans({".": "", "\u0361": "", "ɝ": "ɜɹ", "ɫ": "l"})

_VOWEL = f"[{VOWELS}]"
_CONSONANT = f"[^{VOWELS}ˈˌːᵊ]"
# Where the two dictionaries differ by habit, these (pattern, replacement) pairs apply in order.
_COMMON_RULES = [
    ("^(ˌ?[ɪʌ])ŋ(?=k.*ˈ)", r"\1n"),  # include
    ("(?<=ɹ)ᵊl", "əl"),  # general
    ("ᵊl(?=i$)", "əl"),  # locally
]
_AMERICAN_RULES = [
    ("^ʌ(?=n.*ˈ)", "ˌʌ"),  # unknown
    *_COMMON_RULES,
    ("^ɛ(?=ks|ɡz|n)(?=.*ˈ)", "ɪ"),  # except
    ("ɹɹ", "ɹ"),  # hurry
    ("æɹ", "ɛɹ"),  # carry
    (f"iəɹ(?=.*{_VOWEL})", "ɪɹ"),  # zero
    (f"(?<![ˈˌ])ɪ(?=[ˈˌ]?{_VOWEL})", "i"),  # audio
    ("(?<=j)ʊ(?!ɹ)", "ə"),  # regular
    ("ᵻ(?![dz]$)", "ə"),  # return
    (f"(?<={_CONSONANT})ɪ(?=[stTdnlmfvbpzɹ]|k.*{_VOWEL})(?![dzv]$)", "ə"),  # notice
    ("(?<=[tdsz])ən(?=[tdsz]*$)", "ᵊn"),  # license
    (f"(ˈ.*{_CONSONANT})(?=[AIWYæɛɑɔʊʌ]{_CONSONANT}+$)", r"\1ˌ"),  # format
]
_BRITISH_RULES = [
    *_COMMON_RULES,
    ("ɪ$", "i"),  # copy
    ("(?<=[ʃʒʤʧtdszvfk])ən(?=[tdsz]*$)", "ᵊn"),  # person
    ("mən(?=ts?$)", "mᵊn"),  # alignment
    (f"(ˈ[^ˌ]*)ˌ(?={_VOWEL}{_CONSONANT}*$)", r"\1"),  # tabulate
    ("uːᵊl", "ʊəl"),  # usual
]
_RULES = {"en-us": _AMERICAN_RULES, "en-gb": _BRITISH_RULES}
# espeak-ng's forms of these common words are reduced or regional.
_EXCEPTIONS = {
    "en-us": {"into": "ˈɪntu", "your": "jʊɹ", "cannot": "kənˈɑt"},
    "en-gb": {"into": "ˈɪntuː", "one": "wˈʌn", "once": "wˈʌns", "none": "nˈʌn"},
}

# Every other word has a primary stress.
_UNSTRESSED = """
    am an and are as at be been by can could could've doth for from get gone got had has hath have
    he he'd he'll he's her hers his if in is it it's its my of or per she she'd she'll she's than
    that thee their there there's these they they'd they'll they're they've thine this those
    through to was we we'd we'll we're we've were will with won't would ye you you'd you'll you're
    you've your
"""
_WEAKLY_STRESSED = """
    aren't but couldn't down go him how i i'd i'll i'm i've made make me might near not on our put
    shall shalt shan't should sir so some them though thy up us weren't what when where which while
    whilst who who'd who's whose why
"""
# These gain stress before a punctuation mark.
_WEAKLY_STRESSED_AT_END = "been had her his"
_STRESSED_AT_END = """
    be by can could could've couldn't doth get gone got has have hers in my that thee there there's
    these thine this those through will won't would ye
"""
_STRESS_MARKS = {
    **dict.fromkeys(_UNSTRESSED.split(), ""),
    **dict.fromkeys(_WEAKLY_STRESSED.split(), "ˌ"),
}
_FINAL_STRESS_MARKS = {
    **dict.fromkeys(_WEAKLY_STRESSED_AT_END.split(), "ˌ"),
    **dict.fromkeys(_STRESSED_AT_END.split(), "ˈ"),
}


def english_phonemes(phrase: str, language: str, given: Mapping[str, str], following: str) -> str:
    """Convert a phrase without punctuation to misaki's phonemes.

    Args:
        phrase: The words.
        language: `en-us` or `en-gb`.
        given: The phonemes of the words that are not to be looked up.
        following: The sound after the phrase, or "" if a pause follows.
    """
    words = _WORD.findall(phrase)
    if phrase.isupper() and sum(len(word) > 1 for word in words) > 2:
        # In a phrase that is all capitals, "IT" and "US" are not abbreviations.
        words = [word.lower() if word.lower() in (*_STRESS_MARKS, "a") else word for word in words]
    spoken: list[str] = []
    # A few words depend on the next sound, so the phrase is read from its end.
    for index, word in reversed(list(enumerate(words))):
        if word in given:
            phonemes = given[word]
        elif word == "A" and _is_letter_name(words, index):
            phonemes = "ˈA"
        elif word == "used" and _is_habitual(words, index):
            phonemes = "jˈuːst" if language == "en-gb" else "jˈust"
        else:
            preceding = words[max(index - _CONTEXT_WORDS, 0) : index]
            context = " ".join(other for other in preceding if other not in given)
            phonemes = _read_word(word, context, following, language)
        if phonemes:
            spoken.append(phonemes)
            following = phonemes.lstrip("ˈˌ")[:1]
    return " ".join(reversed(spoken))


def convert_ipa(ipa: str, language: str) -> str:
    """Convert a dictionary's IPA to misaki's symbols. Those symbols themselves are unchanged."""
    ipa = ipa.translate(_DICTIONARY_FORMS)
    # Many dictionaries write the vowel of "bed" as e.
    ipa = re.sub("e(?![ɪə])", "ɛ", ipa)
    ipa = re.sub("oʊ|əʊ", "Q" if language == "en-gb" else "O", ipa)
    ipa = re.sub("ɜː?[rɹ]", "ɜɹ", ipa)
    # In a dictionary, these sequences are not the single phonemes that espeak-ng means by them.
    table = {old: new for old, new in _PHONEMES[language].items() if old not in ("əl", "iə", "ɐ")}
    return re.sub(f"([ˈˌ])([^{VOWELS} ]+)(?={_VOWEL})", r"\2\1", _substitute(ipa, table))


def _is_letter_name(words: list[str], index: int) -> bool:
    """Tell the letter in "plan A is" and "A I" from the article in "A man" and "Upon A Time"."""
    next_word = "".join(words[index + 1 : index + 2])
    if len(next_word) == 1 and next_word.isalpha():
        return True
    return index > 0 and not next_word[:1].isupper()


def _is_habitual(words: list[str], index: int) -> bool:
    """Tell "she used to sing" from the passive in "it is used to cut"."""
    is_passive = index > 0 and words[index - 1] in ("is", "are", "was", "were", "be", "been")
    return words[index + 1 : index + 2] == ["to"] and not is_passive


def _read_word(word: str, context: str, following: str, language: str) -> str:
    """Return a word's phonemes. `following` is the next sound, or "" at the end of a phrase."""
    lowercase = word.lower()
    if lowercase == "the":
        return "ði" if following and following in VOWELS else "ðə"
    if following and lowercase == "to":
        return "tʊ" if following in VOWELS else "tə"
    if following and lowercase in ("a", "an", "am"):
        return "ɐ" + lowercase[1:]
    # A word in capitals is emphasized, or is an abbreviation such as "US".
    if lowercase not in _STRESS_MARKS or (word.isupper() and len(word) > 1):
        return _look_up(word, context, language)
    mark = _STRESS_MARKS[lowercase]
    if not following:
        mark = _FINAL_STRESS_MARKS.get(lowercase, mark)
    if word[0].isupper() and lowercase != "in":
        mark = mark or "ˌ"
    return _restress(_look_up(lowercase, "", language), mark)


def _restress(phonemes: str, mark: str) -> str:
    """Replace a word's stress marks with `mark` on its first vowel."""
    return re.sub(f"(?=[{VOWELS}])", mark, re.sub("[ˈˌ]", "", phonemes), count=1)


@lru_cache(maxsize=1 << 14)
def _look_up(word: str, context: str, language: str) -> str:
    """Return a word's phonemes as espeak-ng reads it at the end of a clause, after `context`."""
    if word.lower() in _EXCEPTIONS[language]:
        return _EXCEPTIONS[language][word.lower()]
    voice = _ESPEAK_VOICES[language]
    parts = word_phonemes(word, voice)
    if context and len(parts) == 1:
        in_context = word_phonemes(f"{context} {word}", voice)
        # espeak-ng joins set phrases into one word, and then the last word cannot be told apart.
        if len(in_context) == len(word_phonemes(context, voice)) + 1:
            parts = in_context[-1:]
    return " ".join(_convert(part, language) for part in parts)


def _convert(phonemes: list[str], language: str) -> str:
    """Convert the phonemes of one of espeak-ng's words to misaki's."""
    word = "".join(_substitute(phoneme, _PHONEMES[language]) for phoneme in phonemes)
    if "ˈ" not in word:
        word = word.replace("ˌ", "ˈ", 1)
    for pattern, replacement in _RULES[language]:
        word = re.sub(pattern, replacement, word)
    return word


def _substitute(ipa: str, table: Mapping[str, str]) -> str:
    """Replace the keys of `table` in one pass, preferring the longest."""
    pattern = "|".join(sorted(table, key=len, reverse=True))
    return re.sub(pattern, lambda match: table[match[0]], ipa)
