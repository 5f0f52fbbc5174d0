"""Text to IPA, through the optional phonemizer and espeak-ng."""

import logging
import re
import threading
from functools import cache
from typing import Any

from lt_tts.errors import UserError, suggestion

# espeak drops punctuation, so it is given what lies between. Marks inside a word or number stay.
_PUNCTUATION = re.compile(
    r"((?:\s|[,.;:!?](?!\w)|(?<=[^\x00-\u2e7f])[,.;:!?]"  # East Asian text has no spaces
    r"""|["()\u2014¡¿、。،؛؟।॥]|(?<!\w)'|'(?!\w)|(?<!\w)-(?!\w))+)"""
)
_ESPEAK = threading.Lock()  # it keeps its state in globals


def to_phonemes(text: str, language: str) -> str:
    backend, pieces, phrase = espeak_for(language), [], ""
    for index, part in enumerate([*_PUNCTUATION.split(text), None]):
        if part is not None and (index % 2 == 0 or part.isspace()):
            phrase += part
            continue
        if phrase.strip():
            with _ESPEAK:
                pieces += backend.phonemize([phrase], strip=True)
        pieces.append(part or "")
        phrase = ""
    return "".join(pieces)


@cache
def espeak_for(language: str) -> Any:
    try:
        import espeakng_loader
        from phonemizer.backend import EspeakBackend
        from phonemizer.backend.espeak.wrapper import EspeakWrapper
    except ImportError as error:
        raise UserError(
            'Phonemes need espeak-ng. In a clone of lt_tts, run: pip install ".[phonemes]". '
            "A new voice can learn from characters instead, with data.text.phonemes=false."
        ) from error
    EspeakWrapper.set_library(espeakng_loader.get_library_path())
    EspeakWrapper.set_data_path(espeakng_loader.get_data_path())
    known = EspeakBackend.supported_languages()
    language = {"en": "en-us", "fr": "fr-fr", "zh": "cmn", "no": "nb"}.get(language, language)
    if language not in known:
        raise UserError(f"espeak-ng has no language {language!r}. {suggestion(language, known)}")
    silent = logging.Logger("phonemizer", logging.ERROR)  # it remarks on every joined word
    return EspeakBackend(language, with_stress=True, language_switch="remove-flags", logger=silent)
