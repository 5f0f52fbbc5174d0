"""The language and region that an espeak-ng code stands for, written as Piper's catalogue does."""

_FAMILIES = {"cmn": "zh", "nb": "no", "english": "en"}
# The region of a code that names none. English has no such default.
_USUAL_LOCALES = """
    af_ZA bg_BG ca_ES cs_CZ cy_GB da_DK de_DE el_GR es_ES et_EE eu_ES fa_IR fi_FI fr_FR gu_IN he_IL
    hi_IN hu_HU hy_AM id_ID is_IS it_IT ja_JP ka_GE kk_KZ kn_IN ko_KR ku_TR lb_LU lt_LT lv_LV ml_IN
    mr_IN ne_NP nl_NL no_NO pl_PL pt_PT ro_RO ru_RU si_LK sk_SK sl_SI sq_AL sr_RS sv_SE ta_IN te_IN
    th_TH tr_TR uk_UA ur_PK uz_UZ vi_VN zh_CN
"""
_USUAL_REGIONS = dict(locale.split("_") for locale in _USUAL_LOCALES.split())
# These look like regions, but name three dialects of Catalan, and classic Russian.
_NOT_REGIONS = ("ca-ba", "ca-nw", "ca-va", "ru-cl")


def family_of(code: str) -> str:
    """The language without its accent: `en` for `en-us`, and `zh` for `cmn`."""
    code = _normalized(code)
    if code == "zh-yue":
        return "yue"
    first = code.partition("-")[0]
    return _FAMILIES.get(first, first)


def region_of(code: str) -> str | None:
    """`BR` for `pt-br`, `PT` for `pt` and `419` (Latin America) for `es-419`. None if unknown."""
    return named_region(code) or _USUAL_REGIONS.get(family_of(code))


def named_region(code: str) -> str | None:
    """The region that the code itself names: `BR` for `pt-br`, and None for `pt`."""
    code = _normalized(code)
    subtags = [] if code in _NOT_REGIONS else code.partition("-x-")[0].split("-")[1:]
    for subtag in subtags:
        if len(subtag) == 2 or subtag.isdigit():
            return subtag.upper()
    return None


def _normalized(code: str) -> str:
    return code.lower().replace("_", "-")
