"""Mandarin phonemes as Kokoro learned them: IPA syllables, with an arrow for each tone.

espeak-ng's IPA confuses the first and the fourth tone, so its own phoneme names are read instead.
"""

# ruff: noqa: RUF001

import re

from lt_tts.models.kokoro.english import english_phonemes
from lt_tts.text.espeak import word_phonemes

_HAN = "\u3400-\u9fff"
_INITIALS = {
    **{name: name for name in ("p", "t", "k", "m", "n", "f", "l", "s", "j", "w")},
    "ph": "pʰ",
    "th": "tʰ",
    "kh": "kʰ",
    "ts": "ʦ",
    "tsh": "ʦʰ",
    "ts.": "ꭧ",
    "ts.h": "ꭧʰ",
    "tS;": "ʨ",
    "tS;h": "ʨʰ",
    "s.": "ʂ",
    "z.": "ɻ",
    "S;": "ɕ",
    "X": "x",
    "N": "ŋ",
}
# The tone stands in place of the asterisk.
_VOWELS = {
    **{name: f"{name}*" for name in ("a", "ai", "ei", "i", "ou", "u", "y")},
    "A": "a*",
    "Au": "au*",
    "@": "ɤ*",
    "o-": "ɤ*",
    "@r": "ɚ*",
    "i.": "ɨ*",
    "i[": "ɨ*",
    "iA": "ja*",
    "iE": "je*",
    "io": "jɔ*",
    "iou": "jou*",
    "o": "wo*",
    "ong": "ʊ*ŋ",
    "ua": "wa*",
    "uai": "wai*",
    "uei": "wei*",
    "uo": "wo*",
    "u@": "wə*",
    "yE": "ɥe*",
    "y&": "ɥɛ*",
    "y@": "y*",
    "yi": "y*",
    "N-": "n*",
}
# These vowels differ before a final n or ng.
_CLOSED_VOWELS = {"@": "ə*", "o-": "ə*", "iE": "jɛ*"}
# espeak-ng writes a tone as its pitch levels. Any other contour is the neutral tone.
_TONES = {"55": "→", "35": "↗", "214": "↓", "21": "↓", "51": "↘", "53": "↘"}
_PHONEME_NAME = re.compile(r"[',]?(\D*)(\d*)")
# Kokoro has no glide before the vowel of the same place, nor two in a row.
_REDUNDANT_GLIDE = re.compile("j(?=[ijyɥ])|w(?=[uw])")

#: espeak-ng lacks the final -iong and the suffix -r, and would spell these out in English.
OWN_READINGS = {
    **dict.fromkeys("兄凶兇胸匈汹洶芎", "ɕjʊ→ŋ"),
    **dict.fromkeys("雄熊", "ɕjʊ↗ŋ"),
    **dict.fromkeys("穷窮琼瓊穹茕邛", "ʨʰjʊ↗ŋ"),
    **dict.fromkeys("炯窘迥囧", "ʨjʊ↓ŋ"),
    **dict.fromkeys("儿兒", "ɚ↗"),
}
_RUN = re.compile(
    rf"(?P<own>[{''.join(OWN_READINGS)}])"
    rf"|(?P<chinese>(?:(?![{''.join(OWN_READINGS)}])[{_HAN}\d]|(?<=\d)[.,](?=\d))+)"
    rf"|[^{_HAN}\d]+"
)
_DIGITS = str.maketrans("0123456789", "零一二三四五六七八九")


def mandarin_phonemes(phrase: str) -> str:
    """Convert a phrase without punctuation to phonemes. Latin words are read as English."""
    phrase = re.sub(r"(\d+(?:\.\d+)?) ?%", r"百分之\1", phrase.replace("〇", "零"))
    # A year is read digit by digit.
    phrase = re.sub(
        r"(?<![\d.])(?:1\d|20)\d\d(?=年)", lambda year: year[0].translate(_DIGITS), phrase
    )
    words = []
    for run in _RUN.finditer(phrase):
        if run["own"]:
            words.append(OWN_READINGS[run[0]])
        elif run["chinese"]:
            words += _read_chinese(run[0])
        else:
            words.append(english_phonemes(run[0], "en-us", {}, ""))
    return " ".join(words)


def _read_chinese(text: str) -> list[str]:
    words = word_phonemes(text, "cmn", as_names=True)
    return [_convert_word([name for name in word if not name.startswith("_")]) for word in words]


def _convert_word(names: list[str]) -> str:
    """Convert espeak-ng's phoneme names. A name that is not known stays, and is reported later."""
    parsed = [_PHONEME_NAME.match(name).groups() for name in names]  # type: ignore[union-attr]
    word = ""
    for index, (name, tone) in enumerate(parsed):
        if name not in _VOWELS:
            word += _INITIALS.get(name, name)
            continue
        vowel = _VOWELS[name]
        if _has_final_nasal([later for later, _ in parsed[index + 1 : index + 3]]):
            vowel = _CLOSED_VOWELS.get(name, vowel)
        word += vowel.replace("*", _TONES.get(tone, ""))
    return _REDUNDANT_GLIDE.sub("", word)


def _has_final_nasal(following: list[str]) -> bool:
    """Return whether the next two phonemes start with a nasal that begins no syllable."""
    if following[:1] == ["N"]:
        return True
    return following[:1] == ["n"] and not any(name in _VOWELS for name in following[1:])
