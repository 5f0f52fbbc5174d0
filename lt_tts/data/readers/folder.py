"""A bare folder of audio, at any depth. An id is the file's path there, without its suffix."""

import unicodedata
from pathlib import Path

from lt_tts.audio.files import find_files
from lt_tts.data.utterance import Corpus, Utterance


def read_folder(folder: Path) -> Corpus:
    corpus = Corpus(folder, "folder of audio")
    for path in find_files(folder):
        relative = path.relative_to(folder)
        name = unicodedata.normalize("NFC", relative.with_suffix("").as_posix())
        corpus.utterances.append(Utterance(name, path, relative.as_posix()))
    return corpus
