"""CMU ARCTIC's layout: rows of `( id "text" )` in etc/txt.done.data, and audio in wav/."""

import re
from pathlib import Path

from lt_tts.data.readers.lists import ListedCorpus, read_lines
from lt_tts.data.utterance import Corpus

PROMPTS = Path("etc", "txt.done.data")

_ROW = re.compile(r'\(\s*(\S+)\s+"(.*)"\s*\)')


def read_arctic(path: Path) -> Corpus:
    folder = path.absolute().parent
    listed = ListedCorpus(path, folder.parent if folder.name == "etc" else folder, "CMU ARCTIC")
    for where, line in read_lines(path):
        if row := _ROW.fullmatch(line):
            listed.add(where, row[1], row[2].replace('\\"', '"').strip())
        else:
            listed.reject(where, 'the row is not of the form ( id "text" ).')
    return listed.corpus
