"""The locale of a voice, such as `en_US`, written as in Piper's catalogue."""

import re

from lt_tts.artifacts.info import ModelInfo
from lt_tts.text.locales import family_of, named_region, region_of

#: ISO 639's code for a language that is not known.
UNDETERMINED = "und"

_LOCALE = re.compile(r"(?<![A-Za-z])[a-z]{2,3}_[A-Z]{2}(?![A-Za-z])")


def locale_of(info: ModelInfo) -> str:
    """The locale that a voice speaks.

    Its espeak-ng code alone does not tell: `en_US-john` and `en_GB-cori` both read `en`. So where
    the code names no country, the published voice that the weights came from decides.
    """
    language = info.text["language"]
    published = _LOCALE.findall(info.imported_from or "")
    base = published[-1] if published else None
    if language is None:
        # English transcripts always get a language, so these were in another one than the base's.
        return base if base and family_of(base) != "en" else UNDETERMINED
    family, region = family_of(language), region_of(language)
    names_country = (named_region(language) or "").isalpha()
    if base and family_of(base) == family and not names_country:
        return base
    return f"{family}_{region}" if region else family


def with_locale(source: str, locale: str | None) -> str:
    """A value for `imported_from` in which `locale_of` finds the locale."""
    if not locale or not _LOCALE.fullmatch(locale) or locale in _LOCALE.findall(source):
        return source
    return f"{source} ({locale})"
