"""What the readers of list files share: decoding lines, and finding the audio that a row names."""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from lt_tts.audio.files import AUDIO_SUFFIXES
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import UserError

_AUDIO_FOLDERS = ("wavs", "wav", ".")


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """(where, line) for each line that is not blank, in Unicode NFC."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    # Not splitlines(), which also breaks at characters that can stand inside a transcript.
    for number, line in enumerate(re.split(r"\r\n|\r|\n", _decode(raw, path)), start=1):
        if line := unicodedata.normalize("NFC", line).strip().lstrip("\ufeff"):
            yield f"{path.name}:{number}", line


def _decode(raw: bytes, path: Path) -> str:
    utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line} is not UTF-8 text. Save the file as UTF-8.") from error
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text. Save the file as UTF-8.")
    return text


def without_audio_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and f"{dot}{suffix}".lower() in AUDIO_SUFFIXES else name


class ListedCorpus:
    """Collects a list's rows, each with its audio or with a problem."""

    def __init__(self, path: Path, root: Path, layout: str) -> None:
        self.corpus = Corpus(path, layout)
        self._root = root
        self._audio_in = cache(_audio_by_name)

    def find_audio(self, name: str) -> Path | None:
        named = Path(name)
        for folder in _AUDIO_FOLDERS:
            if found := self._audio_in(self._root / folder / named.parent).get(named.name):
                return found
        return None

    def add(self, where: str, name: str, text: str | None, speaker: str | None = None) -> None:
        if audio := self.find_audio(name):
            utterance = Utterance(without_audio_suffix(name), audio, where, text, speaker)
            self.corpus.utterances.append(utterance)
        else:
            self.reject(
                where, f"no audio file named {name[:80]!r} is in wavs/, wav/ or the corpus folder."
            )

    def reject(self, where: str, message: str) -> None:
        self.corpus.problems.append(Problem(where, message))


def _audio_by_name(folder: Path) -> dict[str, Path]:
    """By file name and by stem. A stem that several files share means the least lossy of them."""
    try:
        files = [path for path in folder.iterdir() if path.suffix.lower() in AUDIO_SUFFIXES]
    except OSError:
        return {}
    files.sort(
        key=lambda path: (AUDIO_SUFFIXES.index(path.suffix.lower()), path.name), reverse=True
    )
    names = ((name, path) for path in files for name in (path.stem, path.name))
    return {unicodedata.normalize("NFC", name): path for name, path in names}
