"""JSON Lines, as NeMo and Hugging Face write them; or one JSON array of the same objects."""

import json
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from lt_tts.data.readers.columns import Roles, roles_by_title
from lt_tts.data.readers.rows import Listing, Row, row_of
from lt_tts.errors import UserError, abridged
from lt_tts.text.lines import TextFile

_BEGINNING = re.compile(r'\[?\s*\{\s*"|\[?\s*\{$|\[$')
_BETWEEN_OBJECTS = re.compile(r"(?:[\s,\[\]]|(?://|#|```).*)*+")
_DECODER = json.JSONDecoder(strict=False, parse_int=str, parse_float=str, parse_constant=str)


def is_manifest(text: TextFile) -> bool:
    lines = (line.strip() for line in text.lines)
    first = next((line for line in lines if line and not line.startswith(("//", "#", "```"))), "")
    return bool(_BEGINNING.match(first))


def read_manifest(text: TextFile) -> Listing:
    top = "".join(text.lines[:50])
    return Listing("a JSON manifest", _rows(text), spans_are_in_doubt='"offset"' not in top)


def _rows(text: TextFile) -> Iterator[Row]:
    starts_whole = sum(line.lstrip().startswith('{"') for line in text.lines[:50])
    if starts_whole:  # one damaged line then costs no other
        for index, line in enumerate(text.lines):
            try:
                yield from [_row(text.where(index), value) for _, value in _objects(line)]
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", "It is nested too deeply")
                yield Row(text.where(index), fault=f"the line is not JSON ({reason}). Mend it.")
        return
    try:
        for index, value in _objects("\n".join(text.lines)):
            yield _row(text.where(index), value)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{text.name} is not JSON: {error}. Mend it.") from error


def _objects(source: str) -> Iterator[tuple[int, object]]:
    """Each value, with the index of the line on which it begins."""
    end = counted = line = 0
    while (gap := _BETWEEN_OBJECTS.match(source, end)) and gap.end() < len(source):
        line, counted = line + source.count("\n", counted, gap.end()), gap.end()
        value, end = _DECODER.raw_decode(source, gap.end())
        yield line, value


def _row(where: str, entry: object) -> Row:
    roles = _roles(tuple(entry)) if isinstance(entry, dict) else {}
    if not isinstance(entry, dict) or not {"id", "audio"} & set(roles):
        keys = f" Its keys are {abridged(entry)}." if isinstance(entry, dict) and entry else ""
        return Row(where, fault=f'the entry needs "audio_filepath" or "file_name".{keys}')
    values, by_role = list(entry.values()), {}
    for role, column in roles.items():
        value = values[column]
        if role == "audio" and isinstance(value, dict):  # Hugging Face's Audio feature
            value = value.get("path")
        if not isinstance(value, str | None):
            return Row(where, fault=f"its {role} is not a string or a number. Mend it.")
        value = re.sub(r" *[\r\n]\s*", " ", (value or "").replace("\0", "").strip())
        by_role[role] = unicodedata.normalize("NFC", value)
    return row_of(where, by_role)


@lru_cache(maxsize=64)
def _roles(keys: tuple[str, ...]) -> Roles:
    return roles_by_title(keys)
