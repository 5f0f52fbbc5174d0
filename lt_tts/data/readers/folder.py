"""Audio that no list names: bare, with transcripts beside it, LibriTTS, LibriSpeech or VCTK."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from lt_tts.audio.files import AUDIO_SUFFIXES
from lt_tts.data.readers.combine import distinguished
from lt_tts.data.readers.finder import as_text, stem_of, without_audio_suffix
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import UserError
from lt_tts.text.lines import read_lines

TRANSCRIPT_SUFFIXES = (".txt", ".lab")

_LIBRITTS_KINDS = (".normalized.txt", ".original.txt")
_LIBRITTS = re.compile(r"(\d+)_\d+_\d+_\d+")
_LIBRISPEECH = re.compile(r"((\d+)-\d+)-\d+")
_VCTK = re.compile(r"(([ps]\d+)_\d{3})(?:_mic([12]))?")
_BARE = "a folder of audio"


def read_folder(root: Path, recordings: Iterable[str], transcripts: Iterable[str]) -> Corpus:
    files = _without_spares(list(recordings))
    reader = _Reader(root, transcripts)
    corpus = reader.corpus
    corpus.utterances = distinguished([reader.utterance(file) for file in files])
    corpus.problems += reader.transcripts_without_audio()
    corpus.layout = " and ".join(sorted(reader.layouts.keys() - {_BARE})) or _BARE
    return corpus


def _without_spares(files: list[str]) -> list[str]:
    """VCTK's second microphone, and originals that were converted to a plainer format."""
    readable = {without_audio_suffix(f) for f in files if f.lower().endswith(AUDIO_SUFFIXES)}

    def is_spare(file: str) -> bool:
        stem = without_audio_suffix(file)
        if stem.endswith("_mic2") and _VCTK.fullmatch(stem_of(file)):
            return f"{stem[:-1]}1" in readable
        return stem in readable and not file.lower().endswith(AUDIO_SUFFIXES)

    return [file for file in files if not is_spare(file)]


class _Reader:
    def __init__(self, root: Path, transcripts: Iterable[str]) -> None:
        self.corpus = Corpus(str(root), _BARE)
        self.layouts: Counter[str] = Counter()
        self._root = root
        self._transcripts = {as_text(file).casefold(): file for file in transcripts}
        self._used: set[str] = set()
        self._chapters: dict[str, dict[str, tuple[int, str]]] = {}  # the lines not yet taken

    def utterance(self, file: str) -> Utterance:
        path, name, where = Path(file), stem_of(file), self._where(file)
        layout, speaker = "audio with transcripts beside it", None
        stem = without_audio_suffix(file)
        libritts = [stem + kind for kind in _LIBRITTS_KINDS]
        places = [*libritts, *(stem + suffix for suffix in TRANSCRIPT_SUFFIXES), f"{file}.txt"]
        places.append(str(path.parent.parent / "txt" / f"{path.stem}.txt"))
        if (found := _LIBRITTS.fullmatch(name)) and self._first(*libritts):
            layout, speaker = "LibriTTS", found[1]
        elif (found := _VCTK.fullmatch(name)) and path.parent.name == found[2]:
            layout, name, speaker = "VCTK", found[1], found[2]
            places.append(str(path.parent.parent.parent / "txt" / speaker / f"{name}.txt"))
        try:
            found = _LIBRISPEECH.fullmatch(name)
            if found and (chapter := self._first(f"{path.parent / found[1]}.trans.txt")):
                layout, speaker = "LibriSpeech", found[2]
                text = self._lines_of(chapter).pop(name, (0, ""))[1]
            elif transcript := self._first(*places):
                text = " ".join(filter(None, map(str.strip, self._read(transcript))))
            else:
                layout, text = layout if speaker else _BARE, None
        except UserError as error:  # a vocoder can still use the audio
            message = f"its transcript is passed over: {error}"
            self.corpus.problems.append(Problem(where, message, left_out=False))
            text = ""
        self.layouts[layout] += 1
        return Utterance(name, file, where, text, speaker and sys.intern(speaker))

    def transcripts_without_audio(self) -> Iterator[Problem]:
        """A numbered one among those in use; a README is none."""
        message = "the audio file of this transcript is missing. Add it, or remove the transcript."
        for chapter, lines in self._chapters.items():
            yield from (Problem(f"{self._where(chapter)}:{n}", message) for n, _ in lines.values())
        folders = {file.rpartition(os.sep)[0] for file in self._used}
        unused = {
            name.partition(".")[0] if name.endswith(_LIBRITTS_KINDS) else name: file
            for name, file in ((f.rpartition(os.sep)[2], f) for f in self._transcripts.values())
            if file not in self._used and file.rpartition(os.sep)[0] in folders
        }
        for name, file in unused.items():
            if re.search(r"\d", name):
                yield Problem(self._where(file), message)

    def _where(self, file: str) -> str:
        return as_text(Path(file).relative_to(self._root).as_posix())

    def _first(self, *places: str) -> str | None:
        found = [self._transcripts.get(as_text(place).casefold()) for place in places]
        self._used.update(filter(None, found))
        return next(filter(None, found), None)

    def _read(self, transcript: str) -> list[str]:
        text = read_lines(Path(transcript))
        self.corpus.notes += text.notes
        return text.lines

    def _lines_of(self, chapter: str) -> dict[str, tuple[int, str]]:
        if chapter not in self._chapters:
            rows = enumerate((line.strip().split(maxsplit=1) for line in self._read(chapter)), 1)
            self._chapters[chapter] = {row[0]: (n, "".join(row[1:])) for n, row in rows if row}
        return self._chapters[chapter]
