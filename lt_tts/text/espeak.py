"""Direct calls to the espeak-ng library, which give the same phonemes as Piper.

As in Piper, espeak-ng reads whole clauses, and each clause keeps its final punctuation mark.
"""

import atexit
import ctypes
import os
import re
import shutil
import tempfile
import threading
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import zip_longest
from pathlib import Path

from lt_tts.errors import UserError, import_extra
from lt_tts.text.homographs.readings import expand_marks, has_marks

# These constants come from espeak-ng's speak_lib.h.
_AUDIO_OUTPUT_SYNCHRONOUS = 2
_INITIALIZE_DONT_EXIT = 0x8000
_CHARS_UTF8 = 1
_ACCEPT_PHONEMES = 0x100
_POSITION_IN_CHARACTERS = 1
_PHONEMES_AS_NAMES = 0
_PHONEMES_AS_IPA = 2
# espeak-ng cuts off a longer path to its data, and then finds no voice.
_MAX_DATA_PATH_BYTES = 159

_SEPARATOR = "\t"
_GLIDE = "\u02b2"
_LANGUAGE_ALIASES = {"zh": "cmn", "no": "nb"}
_LANGUAGE_SWITCH = re.compile(r"\([^)]+\)")
_GIVEN_PHONEMES = re.compile(r"\[\[.*?]]")
# Each mark that can end a clause, and the mark that Piper writes for it.
_CLAUSE_MARKS = {
    **{mark: mark for mark in ".?!,:;"},
    **dict.fromkeys("\u2013\u2014\u061b", ";"),
    **dict.fromkeys("\u3002\u0964\u0965\u06d4\u0589\u1362", "."),
    **dict.fromkeys("\u3001\u060c", ","),
    "\u061f": "?",
}
# espeak-ng 1.52.0 reads the verb "has been" as the noun "has-been", and Piper's version does not.
_HAS_BEEN = re.compile("hˈ[aæ]zb(?:iː|ɪ)n")  # noqa: RUF001
# espeak-ng keeps its state in global variables.
_LOCK = threading.Lock()


def piper_phonemes(text: str, voice: str) -> str:
    """Convert text to IPA phonemes and punctuation as Piper does, in Unicode NFD."""
    with _LOCK:
        _select_voice(voice)
        text = _prepare(text)
        ipa_clauses = list(_phonemize_clauses(text, _PHONEMES_AS_IPA))
        name_clauses = list(_phonemize_clauses(text, _PHONEMES_AS_NAMES))
    pieces = []
    for (ipa, mark), (names, _) in zip(ipa_clauses, name_clauses, strict=True):
        words = zip_longest(ipa.split(" "), names.split(" "), fillvalue="")
        phonemes = " ".join(_restore_glides(word_ipa, word_names) for word_ipa, word_names in words)
        phonemes = _HAS_BEEN.sub("hɐzbɪn", phonemes)  # noqa: RUF001
        pieces.append(_LANGUAGE_SWITCH.sub("", phonemes))
        if mark:
            pieces.append(f"{mark} ")
    return unicodedata.normalize("NFD", re.sub(r"(?<=[.?!]) $", "", "".join(pieces)))


def raw_phonemes(text: str, voice: str) -> str:
    """Return espeak-ng's unedited IPA, in which a change of language appears in parentheses."""
    with _LOCK:
        _select_voice(voice)
        return _to_ipa(_prepare(text))


def word_phonemes(text: str, voice: str, as_names: bool = False) -> list[list[str]]:
    """Return the phonemes of each word. A stress mark is part of the vowel that it precedes.

    Args:
        text: Text whose punctuation is not needed.
        voice: The name or the language of an espeak-ng voice.
        as_names: Whether to return espeak-ng's own ASCII names of the phonemes instead of IPA.
    """
    mode = _PHONEMES_AS_NAMES if as_names else _PHONEMES_AS_IPA
    with _LOCK:
        _select_voice(voice)
        clauses = [phonemes for phonemes, _ in _phonemize_clauses(_prepare(text), mode)]
    words = _LANGUAGE_SWITCH.sub("", " ".join(clauses)).split(" ")
    return [word.split() for word in words if word.strip()]


def require_voice(voice: str) -> None:
    """Raise a `UserError` unless espeak-ng has a voice with this name or language."""
    with _LOCK:
        _select_voice(voice)


def voice_name(language: str) -> str:
    """Return the name of the voice that reads `language`, such as `en` for `en-gb`.

    Piper selects a voice only by its name, and not by the language codes that it serves.
    """
    with _LOCK:
        _select_voice(language)
        return _current_voice_file().rpartition("/")[2].lower()


def is_name_of(name: str, language: str) -> bool:
    """Return whether `espeak_SetVoiceByName(name)` selects the voice that reads `language`."""
    with _LOCK:
        _select_voice(language)
        expected = _current_voice_file()
        _select_voice.cache_clear()
        failed = _load_library().espeak_SetVoiceByName(name.encode())
        return not failed and _current_voice_file() == expected


def _current_voice_file() -> str:
    """Return the `identifier` of the current `espeak_VOICE`, such as `gmw/en-US`."""
    get_voice = _load_library().espeak_GetCurrentVoice
    get_voice.restype = ctypes.POINTER(ctypes.c_char_p * 3)
    _, _, identifier = get_voice().contents
    return identifier.decode().replace("\\", "/")


def _prepare(text: str) -> str:
    """Return the input for the current voice, with each marked homograph as its phonemes."""
    # Double brackets in the text itself must not be taken for phonemes.
    text = re.sub(r"\[(?=\[)", "[ ", text.replace("\0", " "))
    if has_marks(text):
        is_american = "en-us" in _current_voice_file().lower()
        text = expand_marks(text, is_american, _to_ipa)
    return text


def _to_ipa(text: str) -> str:
    """Return the current voice's IPA for text that has no marks."""
    clauses = _phonemize_clauses(text, _PHONEMES_AS_IPA)
    return " ".join(phonemes for phonemes, _ in clauses).replace(_SEPARATOR, "")


def _restore_glides(ipa: str, names: str) -> str:
    """Join a word's phonemes, with the glides between vowels that Piper's espeak-ng writes.

    espeak-ng 1.52.0 gives the glide an empty IPA string, so it is found by its name, `;`.
    """
    phonemes = ipa.split(_SEPARATOR)
    phoneme_names = names.split(_SEPARATOR)
    if len(phonemes) == len(phoneme_names):
        for index, name in enumerate(phoneme_names):
            if name == ";" and not phonemes[index]:
                phonemes[index] = _GLIDE
    return "".join(phonemes)


def _phonemize_clauses(text: str, mode: int) -> Iterator[tuple[str, str]]:
    """Yield the phonemes and the final punctuation mark of each clause."""
    encoded = text.encode(errors="replace")
    mode |= ord(_SEPARATOR) << 8
    buffer = ctypes.create_string_buffer(encoded)
    # espeak-ng advances this pointer by one clause per call, and sets it to null at the end.
    cursor = ctypes.c_void_p(ctypes.addressof(buffer))
    start = 0
    while cursor.value:
        phonemes = (
            _load_library().espeak_TextToPhonemes(ctypes.byref(cursor), _CHARS_UTF8, mode) or b""
        )
        end = cursor.value - ctypes.addressof(buffer) if cursor.value else len(encoded)
        clause = encoded[start:end].decode(errors="replace")
        if cursor.value:
            clause = clause[:-1]  # espeak-ng has read one character of the next clause.
        yield phonemes.decode(errors="replace"), _find_final_mark(clause)
        start = end


def _find_final_mark(clause: str) -> str:
    """Return the mark that Piper writes after a clause. An ellipsis gets none."""
    tail = re.split(r"\w", _GIVEN_PHONEMES.sub("word", clause))[-1]
    if "..." in tail:
        return ""
    return next((_CLAUSE_MARKS[mark] for mark in tail if mark in _CLAUSE_MARKS), "")


@lru_cache(maxsize=1)  # Selecting a voice reads its files, so a repeated call is skipped.
def _select_voice(voice: str) -> None:
    """Select a voice by its name or, failing that, by its language."""
    library = _load_library()
    name = _LANGUAGE_ALIASES.get(voice, voice).encode()
    # This is an espeak_VOICE with only its language set. Both calls return 0 on success.
    properties = (ctypes.c_char_p * 6)(None, name)
    if library.espeak_SetVoiceByName(name) and library.espeak_SetVoiceByProperties(properties):
        _select_voice.cache_clear()
        raise UserError(f"espeak-ng has no language {voice!r}. Give a code such as en-us or de.")


@cache
def find_data_path() -> Path:
    """Return the folder of espeak-ng's data, or a temporary copy if its path is too long."""
    loader = import_extra("espeakng_loader", "phonemes", "A voice that reads phonemes")
    path = Path(loader.get_data_path()).resolve()
    if len(os.fsencode(path)) <= _MAX_DATA_PATH_BYTES:
        return path

    folder = Path(tempfile.mkdtemp(prefix="lt_tts-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    copy = folder / path.name
    if len(os.fsencode(copy)) > _MAX_DATA_PATH_BYTES:
        raise UserError(
            f"espeak-ng cannot read its data from {path}, because that path is longer than "
            f"{_MAX_DATA_PATH_BYTES} bytes. Set TMPDIR to a folder with a short path, or install "
            "lt_tts in one."
        )
    shutil.copytree(path, copy)  # A link would not do, because phonemizer resolves it.
    return copy


@cache
def _load_library() -> ctypes.CDLL:
    loader = import_extra("espeakng_loader", "phonemes", "A voice that reads phonemes")
    library = ctypes.CDLL(str(loader.get_library_path()))
    library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    data_path = os.fsencode(find_data_path())
    library.espeak_Initialize(_AUDIO_OUTPUT_SYNCHRONOUS, 0, data_path, _INITIALIZE_DONT_EXIT)
    # Only synthesis can turn on the reading of phonemes in double brackets, which then stays on.
    flags = _CHARS_UTF8 | _ACCEPT_PHONEMES
    library.espeak_SetVoiceByName(b"en")
    library.espeak_Synth(b"", ctypes.c_size_t(1), 0, _POSITION_IN_CHARACTERS, 0, flags, None, None)
    return library
