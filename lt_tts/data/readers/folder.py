"""A folder of audio, at any depth, with any transcripts in files of the same names.

An id is the file's path there, without its suffix.
"""

import unicodedata
from pathlib import Path

from lt_tts.audio.files import find_files
from lt_tts.data.readers.lists import read_lines
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import UserError


def read_folder(folder: Path) -> Corpus:
    corpus = Corpus(folder, "folder of audio")
    transcripts = {path.with_suffix(""): path for path in find_files(folder, (".lab", ".txt"))}
    for path in find_files(folder):
        relative = path.relative_to(folder)
        name = unicodedata.normalize("NFC", relative.with_suffix("").as_posix())
        text = None
        if transcript := transcripts.get(path.with_suffix("")):
            try:
                text = " ".join(line for _, line in read_lines(transcript))
            except UserError as error:  # a vocoder can still use the audio
                message = f"its transcript is passed over: {error}"
                corpus.problems.append(Problem(relative.as_posix(), message, left_out=False))
        corpus.utterances.append(Utterance(name, path, relative.as_posix(), text))
    return corpus
