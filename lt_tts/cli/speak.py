"""`lt-tts speak`."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from lt_tts.audio.writing import require_replaceable, write_wav
from lt_tts.cli.main import OVERWRITE_HELP, parser_for, user_path
from lt_tts.data.readers.finder import without_audio_suffix
from lt_tts.data.readers.lines import read_lines
from lt_tts.data.readers.listed import read_listing
from lt_tts.data.readers.rows import Row
from lt_tts.errors import UserError
from lt_tts.inference import Voice
from lt_tts.inference.loading import find_usable, from_checkpoint, load_vocoder
from lt_tts.terminal import USER_ERROR

_CONTROLS = ("speed", "pitch", "seed", "noise", "duration_noise")
_LONGEST_NAME_BYTES = 220  # a file system allows 255, and the file is written under a longer name

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    parser = parser_for("speak")
    add = parser.add_argument
    add("text", metavar="TEXT", nargs="?", help="what to say, or - to read it from stdin")
    add(
        "--file", metavar="LIST", type=user_path, help="rows of id|text, each giving <id>.wav in -o"
    )
    add(
        "-o",
        "--output",
        metavar="PATH",
        type=user_path,
        required=True,
        help="a .wav file or a folder",
    )
    add("--vocoder", metavar="MODEL", help="a trained vocoder, in place of Griffin-Lim")
    add("--speaker", help="a name from the corpus")
    add("--speed", type=float, default=1.0, help="a factor: 1.2 is faster")
    add("--pitch", type=float, default=1.0, help="a factor: 1.2 is higher")
    add("--noise", type=float, help="VITS: how much the sound varies; 0 is none")
    add("--duration-noise", type=float, help="VITS: how much the rhythm varies")
    add("--seed", type=int, default=0)
    add("--overwrite", action="store_true", help=OVERWRITE_HELP)
    options = parser.parse_intermixed_args(arguments)

    output = options.output
    if (options.text is None) == (options.file is None):
        raise UserError('Give either the text, in "quotes", or --file LIST.')
    if options.file is None and (output.is_dir() or output.suffix.lower() != ".wav"):
        raise UserError(f"-o must name a .wav file, such as {output.stem or 'speech'}.wav.")
    if options.file is not None and output.is_file():
        raise UserError(f"With --file, -o names a folder, and {output} is a file.")
    rows = _read_list(options.file, output) if options.file else {}
    if not options.overwrite:
        require_replaceable(rows or [output])
    voice = _open(options)
    controls = {key: value for key in _CONTROLS if (value := getattr(options, key)) is not None}
    if options.file:
        return _speak_list(voice, rows, options.speaker, controls, output)
    text = sys.stdin.read() if options.text == "-" else options.text
    audio = voice.speak(text, speaker=options.speaker, **controls)
    write_wav(output, [audio], voice.sample_rate)
    log.info("Wrote %.1f seconds to %s", len(audio) / voice.sample_rate, output)
    return 0


def _open(options: argparse.Namespace) -> Voice:
    settings = options.device, options.trust
    vocoder = None if options.vocoder is None else load_vocoder(options.vocoder, *settings)
    voice = from_checkpoint(find_usable(options.model, "voice"), *settings, vocoder)
    how = f", with {vocoder.path if vocoder else 'Griffin-Lim'}" if voice._render else ""
    log.info("Using %s%s", voice.path, how)
    return voice


def _read_list(path: Path, output: Path) -> dict[Path, Row]:
    """Each file to write, and its row."""
    rows: dict[Path, Row] = {}
    listing, used = read_listing(read_lines(path)), dict[str, Row]()
    for note in listing.notes:
        log.warning("%s", note)
    for row in listing.rows:
        if row.fault:
            raise UserError(f"{row.where}: {row.fault}")
        name = row.id or row.name
        if (target := _inside(output, name)) is None:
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


def _inside(output: Path, name: str) -> Path | None:
    """The file for an id, unless `..`, a root, a drive or a link would lead out of `output`."""
    relative = PurePosixPath(without_audio_suffix(name).replace("\\", "/"))
    parts = [part.encode(errors="replace") for part in relative.parts]
    if not parts or relative.is_absolute() or b".." in parts or b":" in parts[0]:
        return None
    if max(map(len, parts)) > _LONGEST_NAME_BYTES:
        return None
    target = output / os.fsdecode(b"/".join(parts) + b".wav")
    return target if target.parent.resolve().is_relative_to(output.resolve()) else None


def _speak_list(
    voice: Voice, rows: dict[Path, Row], speaker: str | None, controls: dict, output: Path
) -> int:
    """A row's own speaker counts if there is a choice, and --speaker has not made it."""
    named = any(row.speaker for row in rows.values())
    rows_choose = named and speaker is None and len(voice.speakers) > 1
    voice._check(voice.speakers[0] if rows_choose else speaker, **controls)
    failures = 0
    for target, row in rows.items():
        try:
            audio = voice.speak(
                row.text or "", speaker=row.speaker if rows_choose else speaker, **controls
            )
        except UserError as error:  # one bad row should not cost the rest
            log.error("Error: %s: %s", row.where, error)
            failures += 1
        else:
            write_wav(target, [audio], voice.sample_rate)
    log.info("Wrote %d of %d files to %s", len(rows) - failures, len(rows), output)
    return USER_ERROR if failures else 0
