"""`lt-tts speak --file`, which writes an audio file for each row of a list."""

import argparse
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from lt_tts.audio.writing import find_in_other_formats, write_audio
from lt_tts.data.readers import read_corpus
from lt_tts.data.readers.finder import AUDIO_FOLDERS, AudioFinder, strip_audio_suffix
from lt_tts.data.readers.lists import read_listing
from lt_tts.data.readers.rows import Listing, Row
from lt_tts.data.shards import is_sharded
from lt_tts.errors import UserError
from lt_tts.files.ownership import Owner
from lt_tts.inference import Voice
from lt_tts.terminal import USER_ERROR, progress
from lt_tts.text.frontend import Sentence
from lt_tts.text.lines import read_lines

# File systems allow 255 bytes. The rest is left for suffixes and for the temporary file's name.
_MAX_NAME_BYTES = 220

log = logging.getLogger(__name__)


def read_list(path: Path, output: Path, suffix: str) -> dict[Path, Row]:
    """Read the list at `path`, and return each row by the file in `output` that it will become."""
    listing = _list_samples(path) if is_sharded(path) else read_listing(read_lines(path))
    for note in listing.notes:
        log.warning("%s", note)
    rows: dict[Path, Row] = {}
    # On macOS and Windows, names that differ only in letter case are the same file.
    rows_by_folded_name: dict[str, Row] = {}
    for row in listing.rows:
        if row.error:
            raise UserError(f"{row.where}: {row.error}")
        name = row.id or row.name
        target = _output_path(output, name, suffix)
        if target is None:
            raise UserError(
                f"{row.where}: the id {name[:80]!r} is no name inside {output}. Change it."
            )
        first_row = rows_by_folded_name.setdefault(str(target).casefold(), row)
        if first_row is not row:
            raise UserError(
                f"{row.where}: the id {name!r} was used at {first_row.where}. Change one."
            )
        rows[target] = row
    if not rows:
        raise UserError(f"{path} has no rows. Write each as id|text.")
    return rows


def _list_samples(path: Path) -> Listing:
    """Return a row for each sample of a sharded corpus that has a text."""
    corpus = read_corpus(path)
    rows = [
        Row(item.where, item.id, item.text, item.speaker, language=item.language)
        for item in corpus.utterances
        if item.text
    ]
    return Listing(corpus.layout, rows)


def recordings_at_risk(path: Path, rows: dict[Path, Row], output: Path) -> list[Path]:
    """Return the audio that the new files could be mistaken for, if `path` is a corpus's list."""
    files = find_in_other_formats(rows)
    is_next_to_list = output.parent.resolve() == path.parent.resolve()
    if is_next_to_list and output.name.lower() in AUDIO_FOLDERS:
        finder = AudioFinder(path.parent)
        for row in rows.values():
            recording = finder.find_nearby(row.name)
            if recording:
                files.append(Path(recording))
    return list({file.resolve(): file for file in files}.values())


def speak_list(
    voice: Voice,
    rows: dict[Path, Row],
    controls: Mapping[str, Any],
    options: argparse.Namespace,
    owner: Owner,
) -> int:
    """Write the audio of each row, and return the exit status. A bad row does not stop the others.

    A row's own speaker is used if the voice has several and `--speaker` is not given, and
    likewise its own language.
    """
    rows_name_speakers = any(row.speaker for row in rows.values())
    use_row_speakers = rows_name_speakers and options.speaker is None and len(voice.speakers) > 1
    # An option that is wrong for every row is reported once, before any row is spoken.
    any_speaker = voice.speakers[0] if use_row_speakers else options.speaker
    voice.check_options(any_speaker, options.seed, **controls)

    failures = 0
    with progress("Speaking") as report_progress:
        for index, (target, row) in enumerate(rows.items()):
            report_progress(index / len(rows))
            try:
                audio = voice.speak(
                    row.text or "",
                    speaker=row.speaker if use_row_speakers else options.speaker,
                    language=_choose_language(voice, row, options),
                    seed=options.seed,
                    markdown=options.markdown,
                    loudness=options.loudness,
                    **controls,
                )
            except UserError as error:
                log.error("Error: %s: %s", row.where, error)
                failures += 1
            else:
                write_audio(target, [audio], voice.sample_rate, owner)
    log.info("Wrote %d of %d files to %s", len(rows) - failures, len(rows), options.output)
    return USER_ERROR if failures else 0


def read_row(
    voice: Voice, row: Row, controls: Mapping[str, Any], options: argparse.Namespace
) -> Iterator[Sentence]:
    """Yield the sentences that `speak_list` would say for a row, without speaking."""
    speaker = options.speaker or (row.speaker if row.speaker in voice.speakers else None)
    voice = voice.in_language(_choose_language(voice, row, options))
    return voice.read(row.text or "", speaker, options.markdown, **controls)


def _choose_language(voice: Voice, row: Row, options: argparse.Namespace) -> str | None:
    return row.language if options.language is None and len(voice.languages) > 1 else None


def _output_path(output: Path, name: str, suffix: str) -> Path | None:
    """Return the file for an id, or None if `..`, a root, a drive or a link leaves `output`."""
    relative = PurePosixPath(strip_audio_suffix(name).replace("\\", "/"))
    parts = [part.encode(errors="replace") for part in relative.parts]
    if not parts or relative.is_absolute() or b".." in parts or b":" in parts[0]:
        return None
    if max(map(len, parts)) > _MAX_NAME_BYTES:
        return None
    target = output / os.fsdecode(b"/".join(parts) + suffix.encode())
    if not target.parent.resolve().is_relative_to(output.resolve()):
        return None
    return target
