"""A Kaldi data folder: wav.scp, and any of text, utt2spk and segments."""

from collections.abc import Iterator
from pathlib import Path

from lt_tts.data.readers.rows import Listing, Row, span_of
from lt_tts.text.lines import read_lines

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
    rows = _rows(entries(recordings.name) or {}, *files)
    return Listing("Kaldi", [*rows, *repeats], notes)


def _rows(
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
