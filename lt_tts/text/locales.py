"""Converting between language tags, espeak-ng's codes, and the locales of Piper's catalog."""

import re
from collections.abc import Sequence

#: The ISO 639 code for a language that is not known.
UNDETERMINED = "und"

_FAMILIES = {"cmn": "zh", "nb": "no", "english": "en"}
# These give the region of a code that has none. English has no default region.
_DEFAULT_LOCALES = """
    af_ZA bg_BG ca_ES cs_CZ cy_GB da_DK de_DE el_GR es_ES et_EE eu_ES fa_IR fi_FI fr_FR gu_IN he_IL
    hi_IN hu_HU hy_AM id_ID is_IS it_IT ja_JP ka_GE kk_KZ kn_IN ko_KR ku_TR lb_LU lt_LT lv_LV ml_IN
    mr_IN ne_NP nl_NL no_NO pl_PL pt_PT ro_RO ru_RU si_LK sk_SK sl_SI sq_AL sr_RS sv_SE ta_IN te_IN
    th_TH tr_TR uk_UA ur_PK uz_UZ vi_VN zh_CN
"""
_DEFAULT_REGIONS = dict(locale.split("_") for locale in _DEFAULT_LOCALES.split())
# These look like regions, but name three dialects of Catalan, and classic Russian.
_NOT_REGIONS = ("ca-ba", "ca-nw", "ca-va", "ru-cl")

# Corpora also state a language by its English name, or by a code of three letters.
_OTHER_NAMES = """
    ar:arabic:ara bn:bengali:ben ca:catalan:cat cs:czech:ces da:danish:dan de:german:deu:ger
    el:greek:ell en:english:eng es:spanish:spa fa:persian:fas fi:finnish:fin fr:french:fra:fre
    he:hebrew:heb hi:hindi:hin hu:hungarian:hun id:indonesian:ind it:italian:ita ja:japanese:jpn
    ko:korean:kor nb:norwegian:nor:no nl:dutch:nld pl:polish:pol pt:portuguese:por ro:romanian:ron
    ru:russian:rus sv:swedish:swe sw:swahili:swa ta:tamil:tam th:thai:tha tr:turkish:tur
    uk:ukrainian:ukr ur:urdu:urd vi:vietnamese:vie cmn:chinese:mandarin:zho:zh yue:cantonese
    und:unknown:none:null:nan:n/a
"""
_CODES_BY_NAME = {
    name: entry.partition(":")[0] for entry in _OTHER_NAMES.split() for name in entry.split(":")
}
# espeak-ng has few regional accents. Any other region is read with the language's default.
_ACCENTS = {
    **dict.fromkeys(["en-gb", "en-uk", "en-au", "en-ie", "en-in", "en-nz", "en-za"], "en-gb"),
    **{code: code for code in ("pt-br", "fr-be", "fr-ch")},
    "cmn-hk": "yue",
}
_DEFAULT_ACCENTS = {"en": "en-us", "fr": "fr-fr"}
# A language, an optional script, and an optional country.
_TAG = re.compile(r"(?P<language>[a-z]+)(?:-(?:han[st]|latn|cyrl))?(?:-(?P<region>[a-z]{2}))?")


def espeak_code(tag: str) -> str:
    """Return the espeak-ng code for a language as a corpus states it, such as `sv-SE` or `German`.

    Anything else, such as one of espeak-ng's own longer codes, is only lowercased.
    """
    tag = normalize_code(tag.strip())
    match = _TAG.fullmatch(tag)
    if not match or tag in _NOT_REGIONS:
        return _CODES_BY_NAME.get(tag, tag)
    language = _CODES_BY_NAME.get(match["language"], match["language"])
    if language == "es" and match["region"] not in (None, "es"):
        return "es-419"
    default = _DEFAULT_ACCENTS.get(language, language)
    return _ACCENTS.get(f"{language}-{match['region']}", default)


def match_language(tag: str, codes: Sequence[str]) -> str | None:
    """Return the one of `codes` that is `tag`, or else the first in the same language, or None."""
    code = espeak_code(tag)
    for exact in (normalize_code(tag), code):
        if exact in codes:
            return exact
    return next((other for other in codes if language_family(other) == language_family(code)), None)


def language_locale(code: str) -> str:
    """Return the locale of an espeak-ng code, such as `de_DE`, or its language if it has none."""
    family = language_family(code)
    region = language_region(code)
    return f"{family}_{region}" if region else family


def language_family(code: str) -> str:
    """Return the language without its accent: `en` for `en-us`, and `zh` for `cmn`."""
    code = normalize_code(code)
    if code == "zh-yue":
        return "yue"
    first = code.partition("-")[0]
    return _FAMILIES.get(first, first)


def language_region(code: str) -> str | None:
    """Return a code's explicit or default region, or None if it has neither.

    For example, `pt-br` gives `BR`, `pt` gives `PT`, and `es-419` gives `419` (Latin America).
    """
    return explicit_region(code) or _DEFAULT_REGIONS.get(language_family(code))


def explicit_region(code: str) -> str | None:
    """Return the region that the code itself names: `BR` for `pt-br`, and None for `pt`."""
    code = normalize_code(code)
    if code in _NOT_REGIONS:
        return None
    # Private-use subtags follow "-x-", as in en-gb-x-rp.
    subtags = code.partition("-x-")[0].split("-")[1:]
    for subtag in subtags:
        if len(subtag) == 2 or subtag.isdigit():
            return subtag.upper()
    return None


def normalize_code(code: str) -> str:
    """Return a code as espeak-ng writes it: `en-us` for `en_US`."""
    return code.lower().replace("_", "-")
