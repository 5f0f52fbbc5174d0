"""`lt-tts speak --file`: an audio file for each row of a list."""

import logging
import os
from pathlib import Path, PurePosixPath

from lt_tts.audio.writing import in_other_formats, write_audio
from lt_tts.data.readers.finder import AUDIO_FOLDERS, AudioFinder, without_audio_suffix
from lt_tts.data.readers.listed import read_listing
from lt_tts.data.readers.rows import Row
from lt_tts.errors import UserError
from lt_tts.files.ownership import Owner
from lt_tts.inference import Voice
from lt_tts.terminal import USER_ERROR, progress
from lt_tts.text.lines import read_lines

_LONGEST_NAME_BYTES = 220  # a file system allows 255

log = logging.getLogger(__name__)


def read_list(path: Path, output: Path, suffix: str) -> dict[Path, Row]:
    """Each file to write, and its row."""
    rows: dict[Path, Row] = {}
    listing, used = read_listing(read_lines(path)), dict[str, Row]()
    for note in listing.notes:
        log.warning("%s", note)
    for row in listing.rows:
        if row.fault:
            raise UserError(f"{row.where}: {row.fault}")
        name = row.id or row.name
        if (target := _inside(output, name, suffix)) is None:
            raise UserError(
                f"{row.where}: the id {name[:80]!r} is no name inside {output}. Change it."
            )
        # On macOS and Windows, names that differ only in letter case are one file.
        if (earlier := used.setdefault(str(target).casefold(), row)) is not row:
            raise UserError(
                f"{row.where}: the id {name!r} was used at {earlier.where}. Change one."
            )
        rows[target] = row
    if not rows:
        raise UserError(f"{path} has no rows. Write each as id|text.")
    return rows


def recordings_at_risk(path: Path, rows: dict[Path, Row], output: Path) -> list[Path]:
    """Return the audio that the new files could be mistaken for, if `path` is a corpus's list."""
    files = in_other_formats(rows)
    if output.name.lower() in AUDIO_FOLDERS and output.parent.resolve() == path.parent.resolve():
        finder = AudioFinder(path.parent)
        files += [Path(file) for row in rows.values() if (file := finder.nearby(row.name))]
    return list({file.resolve(): file for file in files}.values())


def _inside(output: Path, name: str, suffix: str) -> Path | None:
    """The file for an id, unless `..`, a root, a drive or a link would lead out of `output`."""
    relative = PurePosixPath(without_audio_suffix(name).replace("\\", "/"))
    parts = [part.encode(errors="replace") for part in relative.parts]
    if not parts or relative.is_absolute() or b".." in parts or b":" in parts[0]:
        return None
    if max(map(len, parts)) > _LONGEST_NAME_BYTES:
        return None
    target = output / os.fsdecode(b"/".join(parts) + suffix.encode())
    return target if target.parent.resolve().is_relative_to(output.resolve()) else None


def speak_list(
    voice: Voice,
    rows: dict[Path, Row],
    speaker: str | None,
    controls: dict,
    output: Path,
    owner: Owner,
) -> int:
    """A row's own speaker counts if there is a choice, and --speaker has not made it."""
    named = any(row.speaker for row in rows.values())
    rows_choose = named and speaker is None and len(voice.speakers) > 1
    numeric = {name: value for name, value in controls.items() if name != "markdown"}
    voice._check(voice.speakers[0] if rows_choose else speaker, **numeric)
    failures = 0
    with progress("Speaking") as report:
        for done, (target, row) in enumerate(rows.items()):
            report(done / len(rows))
            try:
                chosen = row.speaker if rows_choose else speaker
                audio = voice.speak(row.text or "", speaker=chosen, **controls)
            except UserError as error:  # one bad row should not cost the rest
                log.error("Error: %s: %s", row.where, error)
                failures += 1
            else:
                write_audio(target, [audio], voice.sample_rate, owner)
    log.info("Wrote %d of %d files to %s", len(rows) - failures, len(rows), output)
    return USER_ERROR if failures else 0
