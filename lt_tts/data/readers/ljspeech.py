"""LJSpeech's layout: rows of `id|text` or `id|text|normalised text`, and audio in wavs/."""

import re
from pathlib import Path

from lt_tts.data.readers.lists import ListedCorpus, read_lines
from lt_tts.data.utterance import Corpus

_SPREADSHEET_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def read_ljspeech(path: Path) -> Corpus:
    listed = ListedCorpus(path, path.parent, "LJSpeech")
    speaker_column = None
    for row, (where, line) in enumerate(read_lines(path)):
        # Not the csv module: LJSpeech's quotes are text, and often unbalanced.
        fields = [_unquoted(field.strip()) for field in line.split("|")]
        titles = [field.lower() for field in fields]
        if not any(fields):
            continue
        if row == 0 and titles[0] == "id" and not listed.find_audio(fields[0]):
            speaker_column = titles.index("speaker") if "speaker" in titles else None
        elif len(fields) == 1 and not listed.find_audio(line):
            listed.reject(where, "the row has no |. Write each row as id|text.")
        elif any(fields[3:]):
            listed.reject(where, "the row has over three fields. Take any | out of its text.")
        else:
            has_speaker = speaker_column is not None and speaker_column < len(fields)
            speaker = fields.pop(speaker_column) if speaker_column and has_speaker else None
            text = next((field for field in reversed(fields[1:]) if field), "")
            listed.add(where, fields[0], text, speaker)
    return listed.corpus


def _unquoted(field: str) -> str:
    """Doubled quotes inside show that a spreadsheet added the outer pair, and not the author."""
    quoted = _SPREADSHEET_QUOTED.fullmatch(field)
    return quoted[1].replace('""', '"') if quoted and '""' in quoted[1] else field
