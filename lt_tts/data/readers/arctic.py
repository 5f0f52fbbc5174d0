"""CMU ARCTIC's and Festival's prompts: rows of `( id "text" )`."""

import re

from lt_tts.data.readers.rows import Listing, Row
from lt_tts.text.lines import TextFile

_ROW = re.compile(r'\(\s*([^\s"]+)\s+"(.*)"\s*\)')


def is_prompts(text: TextFile) -> bool:
    return any(_ROW.fullmatch(line.strip()) for line in text.lines[:10])


def read_prompts(text: TextFile) -> Listing:
    return Listing("CMU ARCTIC", [_row(where, line) for where, line in text.filled()])


def _row(where: str, line: str) -> Row:
    if found := _ROW.fullmatch(line):
        return Row(where, found[1], found[2].replace('\\"', '"').strip())
    return Row(where, fault='the row is not of the form ( id "text" ).')
