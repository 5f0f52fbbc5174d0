"""Parsing espeak-ng language codes into the languages and regions of Piper's catalog."""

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


def language_family(code: str) -> str:
    """Return the language without its accent: `en` for `en-us`, and `zh` for `cmn`."""
    code = _normalize_code(code)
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
    code = _normalize_code(code)
    if code in _NOT_REGIONS:
        return None
    # Private-use subtags follow "-x-", as in en-gb-x-rp.
    subtags = code.partition("-x-")[0].split("-")[1:]
    for subtag in subtags:
        if len(subtag) == 2 or subtag.isdigit():
            return subtag.upper()
    return None


def _normalize_code(code: str) -> str:
    return code.lower().replace("_", "-")
