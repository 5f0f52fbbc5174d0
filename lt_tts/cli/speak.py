"""`lt-tts speak`."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from lt_tts.audio.writing import FORMATS, is_audio_name, refuse_to_hide, write_audio
from lt_tts.cli.main import LEXICON_HELP, add_overwrite_option, parser_for, user_path
from lt_tts.cli.speak_list import read_list, recordings_at_risk, speak_list
from lt_tts.errors import UserError, require_path
from lt_tts.files.ownership import Owner
from lt_tts.inference import Voice
from lt_tts.inference.loading import load_vocoder, load_voice
from lt_tts.terminal import progress
from lt_tts.text.lines import read_prose
from lt_tts.text.markdown import is_markdown_name

_CONTROLS = ("speed", "pitch", "seed", "noise", "duration_noise", "steps", "temperature")

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    output = options.output or Path()
    rows = read_list(options.file, output, f".{options.format}") if options.file else {}
    text = "" if rows else _text(options)
    if options.dry_run:
        with redirect_stdout(sys.stderr):
            frontend = _open(options)._frontend
        for each in [row.text or "" for row in rows.values()] or [text]:
            for sentence in frontend.read(each, options.markdown):
                print(" ".join(sentence.text.split()))
        return 0
    owner = Owner("speak", options.overwrite)
    owner.claim(rows or [output])
    if rows:
        refuse_to_hide(recordings_at_risk(options.file, rows, output), owner)
    voice = _open(options)
    controls = {key: value for key in _CONTROLS if (value := getattr(options, key)) is not None}
    controls["markdown"] = options.markdown
    if rows:
        return speak_list(voice, rows, options.speaker, controls, output, owner)
    pieces, samples = voice._pieces(text, options.speaker, **controls), 0

    def blocks() -> Iterator[np.ndarray]:
        nonlocal samples
        for audio, sentence in pieces:
            report(sentence.progress)
            samples += len(audio)
            yield audio

    with progress("Speaking") as report:
        write_audio(output, blocks(), voice.sample_rate, owner)
    log.info("Wrote %.1f seconds to %s", samples / voice.sample_rate, output)
    return 0


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = parser_for("speak")
    add = parser.add_argument
    add("text", metavar="TEXT", nargs="?", help="what to say, or - to read it from stdin")
    add("--text-file", metavar="FILE", type=user_path, help="plain text, or a .md file; - is stdin")
    add("--file", metavar="LIST", type=user_path, help="rows of id|text, each giving a file in -o")
    add("-o", "--output", metavar="PATH", type=user_path, help="an audio file, or a folder")
    add("--format", choices=FORMATS, default="wav", help="of the files of --file")
    add("--dry-run", action="store_true", help="print the sentences as they would be read")
    add(
        "--markdown",
        action=argparse.BooleanOptionalAction,
        help="skip link addresses, tags and code; the default only for a .md file",
    )
    add("--lexicon", metavar="FILE", help=LEXICON_HELP)
    add("--vocoder", metavar="MODEL", help="a trained vocoder, in place of Griffin-Lim")
    add("--speaker", help="a name from the corpus")
    add("--speed", type=float, default=1.0, help="a factor: 1.2 is faster")
    add("--pitch", type=float, default=1.0, help="a factor: 1.2 is higher")
    add("--noise", type=float, help="VITS: how much the sound varies; 0 is none")
    add("--duration-noise", type=float, help="VITS: how much the rhythm varies")
    add("--steps", type=int, help="Matcha: how many steps the solver takes")
    add("--temperature", type=float, help="Matcha: how much the sound varies")
    add("--seed", type=int, default=0)
    add_overwrite_option(parser)
    options = parser.parse_intermixed_args(arguments)
    if [options.text, options.text_file, options.file].count(None) != 2:
        raise UserError('Give either the text, in "quotes", or --text-file FILE, or --file LIST.')
    if options.markdown is None:
        options.markdown = bool(options.text_file) and is_markdown_name(options.text_file)
    if options.dry_run:
        return options
    if (output := options.output) is None:
        raise UserError("Give -o, such as -o speech.wav.")
    if options.file is None and not is_audio_name(output):
        raise UserError(
            f"-o must name a .wav file, such as {output.stem or 'speech'}.wav, or one of these: "
            f"{', '.join(FORMATS[1:])}."
        )
    if options.file is not None and output.is_file():
        raise UserError(f"With --file, -o names a folder, and {output} is a file.")
    return options


def _text(options: argparse.Namespace) -> str:
    if "-" in (options.text, str(options.text_file)):
        return read_prose(Path("-"))
    if options.text_file:
        require_path("text file", options.text_file)
        return read_prose(options.text_file)
    if Path(options.text).suffix[1:].isalnum() and os.path.isfile(options.text):  # noqa: PTH113
        raise UserError(f"{options.text} is a file. To read it aloud, put --text-file before it.")
    return options.text


def _open(options: argparse.Namespace) -> Voice:
    settings = options.device, options.trust
    vocoder = None if options.vocoder is None else load_vocoder(options.vocoder, *settings)
    voice = load_voice(options.model, vocoder, *settings, options.lexicon)
    how = f", with {vocoder.path if vocoder else 'Griffin-Lim'}" if voice._render else ""
    log.info("Using %s%s", voice.path, how)
    return voice
