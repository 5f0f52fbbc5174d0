"""Folders of files for the readers, which never open the audio."""

from pathlib import Path

from lt_tts.data.readers import read_corpus


def make(folder, *empty_files, **texts):
    """In a keyword, __ stands for a dot."""
    for name in empty_files:
        put(Path(folder, name), "")
    for name, text in texts.items():
        put(Path(folder, name.replace("__", ".")), text)
    return Path(folder)


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(path)


def said(*paths, **options):
    """(id, speaker, text) of a corpus that has no problems."""
    corpus = read_corpus(*map(Path, paths), **options)
    assert not corpus.problems
    return [(each.id, each.speaker, each.text) for each in corpus.utterances]


def problems(path, **options):
    return {p.where: p.message for p in read_corpus(Path(path), **options).problems}
