"""Parsers for the lists that are not tables: JSON manifests, Festival prompts and Kaldi folders."""

import json
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lt_tts.data.readers.columns import Roles, has_audio_role, match_titles
from lt_tts.data.readers.rows import Listing, Row, build_row, parse_span
from lt_tts.errors import UserError, format_list
from lt_tts.text.lines import TextFile, read_lines

#: The file that lists the recordings of a Kaldi data folder.
WAV_SCP = "wav.scp"

_JSON_START = re.compile(r'\[?\s*\{\s*"|\[?\s*\{$|\[$')
# Spaces, commas, the brackets of an outer array, comments and code fences.
_BETWEEN_JSON_OBJECTS = re.compile(r"(?:[\s,\[\]]|(?://|#|```).*)*+")
# Numbers stay strings, so that an id or a speaker such as 1.50 keeps its digits.
_JSON_DECODER = json.JSONDecoder(strict=False, parse_int=str, parse_float=str, parse_constant=str)

_PROMPT = re.compile(r'\(\s*(?P<id>[^\s"]+)\s+"(?P<text>.*)"\s*\)')


def is_manifest(text: TextFile) -> bool:
    """Return whether the first line that is not blank or a comment looks like JSON."""
    for line in map(str.strip, text.lines):
        if line and not line.startswith(("//", "#", "```")):
            return bool(_JSON_START.match(line))
    return False


def read_manifest(text: TextFile) -> Listing:
    """Parse JSON Lines, as NeMo and Hugging Face write them, or a JSON array of such objects."""
    first_lines = text.lines[:50]
    if any(line.lstrip().startswith('{"') for line in first_lines):
        rows = _parse_json_lines(text)
    else:
        rows = _parse_json_document(text)
    has_offsets = '"offset"' in "".join(first_lines)
    return Listing("a JSON manifest", rows, has_ambiguous_spans=not has_offsets)


def _parse_json_lines(text: TextFile) -> Iterator[Row]:
    """Parse each line separately, so that a damaged line does not affect the others."""
    for index, line in enumerate(text.lines):
        where = text.where(index)
        try:
            rows = [_build_manifest_row(where, value) for _, value in _decode_json_values(line)]
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "It is nested too deeply")
            rows = [Row(where, error=f"the line is not JSON ({reason}). Fix or remove it.")]
        yield from rows


def _parse_json_document(text: TextFile) -> Iterator[Row]:
    try:
        for index, value in _decode_json_values("\n".join(text.lines)):
            yield _build_manifest_row(text.where(index), value)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{text.name} is not JSON: {error}. Fix its syntax.") from error


def _decode_json_values(source: str) -> Iterator[tuple[int, object]]:
    """Yield each value of a sequence or an array, with the index of the line where it starts."""
    line_index = 0
    previous_start = 0
    end = 0
    while True:
        gap = _BETWEEN_JSON_OBJECTS.match(source, end)
        if gap is None or gap.end() == len(source):
            return
        start = gap.end()
        line_index += source.count("\n", previous_start, start)
        previous_start = start
        value, end = _JSON_DECODER.raw_decode(source, start)
        yield line_index, value


def _build_manifest_row(where: str, entry: object) -> Row:
    no_audio_message = 'the entry needs "audio_filepath" or "file_name".'
    if not isinstance(entry, dict) or not entry:
        return Row(where, error=no_audio_message)
    roles = _match_keys(tuple(entry))
    if not has_audio_role(roles):
        return Row(where, error=f"{no_audio_message} Its keys are {format_list(entry)}.")

    values = list(entry.values())
    by_role = {}
    for role, column in roles.items():
        value = values[column]
        # Hugging Face's Audio feature is an object with a path.
        if role == "audio" and isinstance(value, dict):
            value = value.get("path")
        if not isinstance(value, str | None):
            return Row(where, error=f"its {role} is not a string or a number. Change it to one.")
        value = (value or "").replace("\0", "").strip()
        value = re.sub(r" *[\r\n]\s*", " ", value)
        by_role[role] = unicodedata.normalize("NFC", value)
    return build_row(where, by_role)


@lru_cache(maxsize=64)
def _match_keys(keys: tuple[str, ...]) -> Roles:
    """Cache `match_titles`, since most entries of a manifest have the same keys."""
    return match_titles(keys)


def is_prompts(text: TextFile) -> bool:
    """Return whether one of the first lines has the form `( id "text" )`."""
    return any(_PROMPT.fullmatch(line.strip()) for line in text.lines[:10])


def read_prompts(text: TextFile) -> Listing:
    """Parse Festival prompts, which CMU ARCTIC uses. Each row has the form `( id "text" )`."""
    rows = []
    for where, line in text.nonblank_lines():
        match = _PROMPT.fullmatch(line)
        if match:
            rows.append(Row(where, match["id"], match["text"].replace('\\"', '"').strip()))
        else:
            rows.append(Row(where, error='the row is not of the form ( id "text" ).'))
    return Listing("CMU ARCTIC", rows)


class _KaldiEntry(NamedTuple):
    """The location of a line in a Kaldi file, and the text after its key."""

    where: str
    value: str


_KaldiTable = dict[str, _KaldiEntry]


def read_kaldi(wav_scp: Path) -> Listing:
    """Parse a Kaldi data folder: `wav.scp`, and any of `text`, `utt2spk` and `segments`."""
    duplicates: list[Row] = []
    recordings = _read_kaldi_table(wav_scp, duplicates) or {}
    segments = _read_kaldi_table(wav_scp.with_name("segments"), duplicates)
    texts = _read_kaldi_table(wav_scp.with_name("text"), duplicates)
    speakers = _read_kaldi_table(wav_scp.with_name("utt2spk"), duplicates) or {}
    # When the speakers are unknown, Kaldi's convention is to make each utterance its own speaker.
    if all(key == entry.value for key, entry in speakers.items()):
        speakers = {}

    rows = []
    utterances = recordings if segments is None else segments
    for key, entry in utterances.items():
        row = Row(entry.where, entry.value, id=key)
        if texts is not None:
            row.text = texts[key].value if key in texts else ""
        if key in speakers:
            row.speaker = speakers[key].value or None
        if segments is not None:
            _resolve_segment(row, entry.value.split(), recordings)
        if not row.error and (row.name.endswith("|") or row.name == "-"):
            row.error = (
                f"its audio comes from a command, {row.name[:60]!r}, and commands are never run. "
                f"Put the path of an audio file in {WAV_SCP}."
            )
        row.name = row.name.strip('"')
        rows.append(row)

    source = WAV_SCP if segments is None else "segments"
    for key, entry in (texts or {}).items():
        if key not in utterances:
            message = f"{key[:80]!r} is not in {source}. Add it, or remove this line."
            rows.append(Row(entry.where, error=message))
    return Listing("Kaldi", rows + duplicates)


def _read_kaldi_table(path: Path, duplicates: list[Row]) -> _KaldiTable | None:
    """Read `key value` lines, if the file exists. Add an error to `duplicates` for each repeat."""
    if not path.is_file():
        return None
    table: _KaldiTable = {}
    for where, line in read_lines(path).nonblank_lines():
        key, *rest = line.split(maxsplit=1)
        if key in table:
            message = f"the id {key!r} was used at {table[key].where}. Rename or remove one."
            duplicates.append(Row(where, error=message))
        else:
            table[key] = _KaldiEntry(where, "".join(rest))
    return table


def _resolve_segment(row: Row, fields: list[str], recordings: _KaldiTable) -> None:
    """Set a row's audio file and span, or its error, from the fields of a line of `segments`."""
    if len(fields) != 3:
        row.error = "the line is not of the form `utterance recording start end`. Fix or remove it."
        return
    recording, start, end = fields
    if recording not in recordings:
        row.error = f"the recording {recording[:80]!r} is not in {WAV_SCP}. Add it."
        return
    row.name = recordings[recording].value
    try:
        # Kaldi writes -1 for the end of the recording.
        row.span = parse_span(start, None if end in ("-1", "-1.0") else end)
    except ValueError as error:
        row.error = str(error)
