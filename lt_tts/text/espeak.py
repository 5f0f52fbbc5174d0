"""Text to IPA as Piper makes it: espeak-ng reads whole clauses, and each keeps its last mark."""

import ctypes
import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import zip_longest

from lt_tts.errors import UserError, import_extra

_SYNCHRONOUS, _DO_NOT_EXIT, _UTF8 = 2, 0x8000, 1
_NAMES, _IPA, _SEPARATOR = 0, 2, "\t"
_LANGUAGE_SWITCH = re.compile(r"\([^)]+\)")
_MARKS = {mark: mark for mark in ".?!,:;"} | dict.fromkeys("\u2013\u2014؛", ";")
_MARKS |= dict.fromkeys("。।॥۔։።", ".") | dict.fromkeys("、،", ",") | {"؟": "?"}  # noqa: RUF001
# Release 1.52.0 reads the verb as the noun "has-been", and Piper's does not.
_HAS_BEEN = re.compile("hˈ[aæ]zb(?:iː|ɪ)n")  # noqa: RUF001
_LOCK = threading.Lock()  # it keeps its state in globals


def piper_phonemes(text: str, voice: str) -> str:
    encoded, pieces = text.encode(errors="replace").replace(b"\0", b" "), []
    with _LOCK:
        _choose(voice)
        in_ipa, by_name = (list(_clauses(encoded, mode)) for mode in (_IPA, _NAMES))
    for (ipa, mark), (names, _) in zip(in_ipa, by_name, strict=True):
        words = zip_longest(ipa.split(" "), names.split(" "), fillvalue="")
        phonemes = " ".join(_with_glides(*pair) for pair in words)
        phonemes = _HAS_BEEN.sub("hɐzbɪn", phonemes)  # noqa: RUF001
        pieces.append(_LANGUAGE_SWITCH.sub("", phonemes) + mark + (" " if mark else ""))
    return unicodedata.normalize("NFD", re.sub(r"(?<=[.?!]) $", "", "".join(pieces)))


def raw_phonemes(text: str, voice: str) -> str:
    """With each change of language in brackets."""
    with _LOCK:
        _choose(voice)
        clauses = list(_clauses(text.encode(errors="replace"), _IPA))
    return " ".join(phonemes for phonemes, _ in clauses).replace(_SEPARATOR, "")


def require_voice(voice: str) -> None:
    with _LOCK:
        _choose(voice)


def voice_name(language: str) -> str:
    """The name of the voice that reads `language`, such as `en` for `en-gb`.

    Piper selects a voice only by its name, and not by the language codes that it serves.
    """
    with _LOCK:
        _choose(language)
        return _current_voice_file().rpartition("/")[2].lower()


def is_name_of(name: str, language: str) -> bool:
    """Whether `espeak_SetVoiceByName(name)` selects the voice that reads `language`."""
    with _LOCK:
        _choose(language)
        expected = _current_voice_file()
        _choose.cache_clear()
        failed = _library().espeak_SetVoiceByName(name.encode())
        return not failed and _current_voice_file() == expected


def _current_voice_file() -> str:
    """The `identifier` of the current `espeak_VOICE`, such as `gmw/en-US`."""
    get_voice = _library().espeak_GetCurrentVoice
    get_voice.restype = ctypes.POINTER(ctypes.c_char_p * 3)
    _, _, identifier = get_voice().contents
    return identifier.decode().replace("\\", "/")


def _with_glides(ipa: str, names: str) -> str:
    """Piper's espeak-ng writes the glide between two vowels, and release 1.52.0 leaves it empty."""
    phonemes, named = ipa.split(_SEPARATOR), names.split(_SEPARATOR)
    if len(phonemes) == len(named):
        phonemes = [p or "\u02b2" * (name == ";") for p, name in zip(phonemes, named, strict=True)]
    return "".join(phonemes)


def _clauses(encoded: bytes, mode: int) -> Iterator[tuple[str, str]]:
    buffer, mode = ctypes.create_string_buffer(encoded), mode | ord(_SEPARATOR) << 8
    cursor, start = ctypes.c_void_p(ctypes.addressof(buffer)), 0
    while cursor.value:
        phonemes = _library().espeak_TextToPhonemes(ctypes.byref(cursor), _UTF8, mode) or b""
        end = cursor.value - ctypes.addressof(buffer) if cursor.value else len(encoded)
        # Unless the text has ended, it has read one character of the next clause.
        read = encoded[start:end].decode(errors="replace")
        yield phonemes.decode(errors="replace"), _closing_mark(read[:-1] if cursor.value else read)
        start = end


def _closing_mark(clause: str) -> str:
    tail = re.split(r"\w", clause)[-1]
    if "..." in tail:
        return ""
    return next((_MARKS[mark] for mark in tail if mark in _MARKS), "")


@lru_cache(maxsize=1)  # choosing a voice reads its files
def _choose(voice: str) -> None:
    library, name = _library(), {"zh": "cmn", "no": "nb"}.get(voice, voice).encode()
    wanted = (ctypes.c_char_p * 6)(None, name)  # an espeak_VOICE with only its language set
    if library.espeak_SetVoiceByName(name) and library.espeak_SetVoiceByProperties(wanted):
        _choose.cache_clear()
        raise UserError(f"espeak-ng has no language {voice!r}. Give a code such as en-us or de.")


@cache
def _library() -> ctypes.CDLL:
    loader = import_extra("espeakng_loader", "phonemes", "A voice that reads phonemes")
    library = ctypes.CDLL(str(loader.get_library_path()))
    library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    library.espeak_Initialize(_SYNCHRONOUS, 0, str(loader.get_data_path()).encode(), _DO_NOT_EXIT)
    return library
