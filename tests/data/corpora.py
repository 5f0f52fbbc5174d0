"""Helpers for testing the corpus readers. They never open audio, so audio files can be empty."""

from pathlib import Path

from lt_tts.data.clips import Clips
from lt_tts.data.parts.utterances import Utterances
from lt_tts.data.readers import read_corpus


def make_folder(folder, *empty_files, **text_files):
    """Create files in a folder. In the name of a keyword argument, `__` stands for a dot."""
    for name in empty_files:
        write_file(Path(folder, name), "")
    for name, text in text_files.items():
        write_file(Path(folder, name.replace("__", ".")), text)
    return Path(folder)


def write_file(path, content):
    """Write bytes or UTF-8 text to a file, creating its folder, and return its path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_rows(*paths, **options):
    """Return the (id, speaker, text) of each utterance, and assert that there are no problems."""
    corpus = read_corpus(*map(Path, paths), **options)
    assert not corpus.problems
    return [(utterance.id, utterance.speaker, utterance.text) for utterance in corpus.utterances]


def read_problems(path, **options):
    """Return the message of each problem in a corpus, by its location."""
    corpus = read_corpus(Path(path), **options)
    return {problem.where: problem.message for problem in corpus.problems}


def make_clips(utterances):
    """Return a clip of one sample for each utterance, for the functions that split a corpus."""
    table = Utterances.from_sequence(list(utterances))
    table.parts[0].lengths[:] = 1
    return Clips.from_utterances(table, rate=1)
