"""Determine the locale that a voice speaks, such as `en_US`, from its stored description."""

import re

from lt_tts.artifacts.info import ModelInfo
from lt_tts.text.locales import UNDETERMINED, explicit_region, language_family, language_locale

_LOCALE = re.compile(r"(?<![A-Za-z])[a-z]{2,3}_[A-Z]{2}(?![A-Za-z])")


def voice_locale(info: ModelInfo) -> str:
    """Return the locale that a voice speaks.

    The espeak-ng code is not enough: `en_US-john` and `en_GB-cori` both use `en`. If the code names
    no country, the locale is taken from the published voice that the weights came from.
    """
    language = info.text["language"]
    source_locales = _LOCALE.findall(info.imported_from or "")
    base_locale = source_locales[-1] if source_locales else None
    if language is None:
        # English transcripts always get a language, so an English base says nothing about these.
        if base_locale and language_family(base_locale) != "en":
            return base_locale
        return UNDETERMINED

    family = language_family(language)
    names_country = (explicit_region(language) or "").isalpha()
    if base_locale and language_family(base_locale) == family and not names_country:
        return base_locale
    return language_locale(language)


def append_locale(source: str, locale: str | None) -> str:
    """Return a value for `imported_from` from which `voice_locale` can recover `locale`."""
    if not locale or not _LOCALE.fullmatch(locale) or locale in _LOCALE.findall(source):
        return source
    return f"{source} ({locale})"
