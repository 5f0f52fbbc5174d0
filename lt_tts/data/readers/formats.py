"""Parsers for JSON manifests, Festival prompts and Kaldi data folders."""

import json
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from lt_tts.data.readers.columns import Roles, roles_by_title
from lt_tts.data.readers.rows import Listing, Row, row_of, span_of
from lt_tts.errors import UserError, abridged
from lt_tts.text.lines import TextFile, read_lines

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


# CMU ARCTIC's and Festival's prompts: rows of `( id "text" )`.

_ROW = re.compile(r'\(\s*([^\s"]+)\s+"(.*)"\s*\)')


def is_prompts(text: TextFile) -> bool:
    return any(_ROW.fullmatch(line.strip()) for line in text.lines[:10])


def read_prompts(text: TextFile) -> Listing:
    return Listing("CMU ARCTIC", [_prompt_row(where, line) for where, line in text.filled()])


def _prompt_row(where: str, line: str) -> Row:
    if found := _ROW.fullmatch(line):
        return Row(where, found[1], found[2].replace('\\"', '"').strip())
    return Row(where, fault='the row is not of the form ( id "text" ).')


# A Kaldi data folder: wav.scp, and any of text, utt2spk and segments.

RECORDINGS = "wav.scp"

Entries = dict[str, tuple[str, str]]  # by key: where it stands, and the rest of its line


def read_kaldi(recordings: Path) -> Listing:
    folder = recordings.parent
    notes: list[str] = []
    repeats: list[Row] = []

    def entries(name: str) -> Entries | None:
        if not (folder / name).is_file():
            return None
        text, found = read_lines(folder / name), Entries()
        notes.extend(text.notes)
        for where, line in text.filled():
            key, *rest = line.split(maxsplit=1)
            if key in found:
                fault = f"the id {key!r} was used at {found[key][0]}. Rename or remove one."
                repeats.append(Row(where, fault=fault))
            else:
                found[key] = where, "".join(rest)
        return found

    files = (entries(name) for name in ("segments", "text", "utt2spk"))
    rows = _kaldi_rows(entries(recordings.name) or {}, *files)
    return Listing("Kaldi", [*rows, *repeats], notes)


def _kaldi_rows(
    recordings: Entries, segments: Entries | None, texts: Entries | None, speakers: Entries | None
) -> Iterator[Row]:
    # Kaldi's way to say that the speakers are unknown is to make each utterance its own.
    if not speakers or all(key == speaker for key, (_, speaker) in speakers.items()):
        speakers = {}
    listed, source = (recordings, RECORDINGS) if segments is None else (segments, "segments")
    for key, (where, rest) in listed.items():
        text = None if texts is None else texts.get(key, ("", ""))[1]
        row = Row(where, rest, text, speakers.get(key, ("", ""))[1] or None, key)
        if segments is not None:
            _find_segment(row, rest.split(), recordings)
        if not row.fault and (row.name.endswith("|") or row.name == "-"):
            row.fault = (
                f"its audio comes from a command, {row.name[:60]!r}, and commands are never run. "
                f"Put the path of an audio file in {RECORDINGS}."
            )
        row.name = row.name.strip('"')
        yield row
    for key, (where, _) in (texts or {}).items():
        if key not in listed:
            yield Row(where, fault=f"{key[:80]!r} is not in {source}. Add it, or remove this line.")


def _find_segment(row: Row, fields: list[str], recordings: Entries) -> None:
    if len(fields) != 3:
        row.fault = "the line is not of the form `utterance recording start end`. Mend it."
    elif fields[0] not in recordings:
        row.fault = f"the recording {fields[0][:80]!r} is not in {RECORDINGS}. Add it."
    else:
        row.name = recordings[fields[0]][1]
        try:
            row.span = span_of(fields[1], None if fields[2] in ("-1", "-1.0") else fields[2])
        except ValueError as error:
            row.fault = str(error)
