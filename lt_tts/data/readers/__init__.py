"""Telling a corpus's layout from what it holds."""

from pathlib import Path

from lt_tts.audio.files import AUDIO_SUFFIXES
from lt_tts.data.readers.arctic import PROMPTS, read_arctic
from lt_tts.data.readers.folder import read_folder
from lt_tts.data.readers.ljspeech import read_ljspeech
from lt_tts.data.utterance import Corpus
from lt_tts.errors import UserError, require_path

DEMO_CORPUS = Path(__file__).parent.parent / "demo"


def read_corpus(path: Path) -> Corpus:
    require_path("corpus", path)
    if path.suffix.lower() in AUDIO_SUFFIXES and path.is_file():
        raise UserError(f"{path} is one recording. Give the folder that holds it.")
    if path.is_file():
        return read_arctic(path) if path.suffix == ".data" else read_ljspeech(path)
    if (path / "metadata.csv").is_file():
        return read_ljspeech(path / "metadata.csv")
    if (path / PROMPTS).is_file():
        return read_arctic(path / PROMPTS)
    return read_folder(path)
