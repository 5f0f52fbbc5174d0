"""LJSpeech's layout: rows of `id|text` or `id|text|normalised text`, and audio in wavs/."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lt_tts.data.readers.lists import ListedCorpus, read_lines
from lt_tts.data.utterance import Corpus

_SPREADSHEET_QUOTED = re.compile(r'"((?:[^"]|"")*)"')

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Row:
    where: str
    name: str = ""
    text: str = ""
    speaker: str | None = None
    fault: str | None = None


def read_ljspeech(path: Path) -> Corpus:
    listed = ListedCorpus(path, path.parent, "LJSpeech")
    for row in read_rows(path, listed.find_audio):
        if row.fault:
            listed.reject(row.where, row.fault)
        else:
            listed.add(row.where, row.name, row.text, row.speaker)
    return listed.corpus


def read_rows(path: Path, has_audio: Callable[[str], object] = lambda name: False) -> list[Row]:
    # Not the csv module: LJSpeech's quotes are text, and often unbalanced.
    table = [(w, [_unquoted(f.strip()) for f in line.split("|")]) for w, line in read_lines(path)]
    table = [(where, fields) for where, fields in table if any(fields)]
    titles = [field.lower() for field in table[0][1]] if table else [""]
    if titles[0] == "id" and not has_audio(table[0][1][0]):
        speaker_column = titles.index("speaker") if "speaker" in titles else None
        del table[0]
    elif speaker_column := _speaker_column([fields for _, fields in table]):
        log.warning(
            "Column %d of %s is read as the speaker. If it is not, name the columns in a first "
            "row, such as id|text|speaker or id|text|normalised.",
            *(speaker_column + 1, path.name),
        )
    rows = []
    for where, fields in table:
        if len(fields) == 1 and not has_audio(fields[0]):
            rows.append(Row(where, fault="the row has no |. Write each row as id|text."))
        elif any(fields[3:]):
            fault = "the row has over three fields. Take any | out of its text."
            rows.append(Row(where, fault=fault))
        else:
            has_speaker = speaker_column is not None and speaker_column < len(fields)
            speaker = fields.pop(speaker_column) if speaker_column and has_speaker else None
            text = next((field for field in reversed(fields[1:]) if field), "")
            rows.append(Row(where, fields[0], text, speaker))
    return rows


def _speaker_column(table: Sequence[Sequence[str]]) -> int | None:
    """A text has one normalised form, but a speaker says many things."""
    full = [(fields[1], fields[2]) for fields in table if len(fields) > 2 and all(fields[1:3])]
    if 2 * len(full) <= len(table):
        return None
    for column in (1, 2):
        values = {pair[column - 1] for pair in full}
        # Two ways of writing one text may share a normalised form, so the last column needs more.
        least = len(values) + 1 if column == 1 else 2 * len(values)
        if len(set(full)) >= least and all(len(v.split()) <= 3 for v in values):
            return column
    return None


def _unquoted(field: str) -> str:
    """Doubled quotes inside show that a spreadsheet added the outer pair, and not the author."""
    quoted = _SPREADSHEET_QUOTED.fullmatch(field)
    return quoted[1].replace('""', '"') if quoted and '""' in quoted[1] else field
