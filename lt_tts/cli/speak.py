"""The `lt-tts speak` command, which reads a text or a list of texts aloud."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from lt_tts.audio.writing import FORMATS, check_no_shadowed_recordings, is_audio_name, write_audio
from lt_tts.cli.control_flags import add_control_flags, convert_controls, describe_controls
from lt_tts.cli.main import LEXICON_HELP, add_overwrite_option, build_parser, user_path
from lt_tts.cli.speak_list import read_list, recordings_at_risk, speak_list
from lt_tts.errors import UserError, require_path
from lt_tts.files.ownership import Owner
from lt_tts.inference import Voice
from lt_tts.inference.loading import load_vocoder, load_voice
from lt_tts.terminal import progress
from lt_tts.text.lines import read_prose
from lt_tts.text.markdown import is_markdown_name

_HELP_FLAGS = ("-h", "--help")

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    parser = _build_parser(arguments)
    if _asks_for_help_on_model(arguments):
        options = parser.parse_intermixed_args([a for a in arguments if a not in _HELP_FLAGS])
        parser.print_help()
        voice = load_voice(options.model, None, "cpu", options.trust, None)
        print(f"\n{describe_controls(voice)}")
        return 0

    options = parser.parse_intermixed_args(arguments)
    _check_options(options)
    if options.markdown is None:
        options.markdown = bool(options.text_file) and is_markdown_name(options.text_file)
    if options.dry_run:
        _print_sentences(options)
        return 0
    owner = Owner("speak", options.overwrite)
    if options.file:
        return _speak_rows(options, owner)
    _speak_text(options, owner)
    return 0


def _build_parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    parser = build_parser("speak")
    parser.add_argument(
        "text", metavar="TEXT", nargs="?", help="what to say, or - to read it from stdin"
    )
    parser.add_argument(
        "--text-file", metavar="FILE", type=user_path, help="plain text, or a .md file; - is stdin"
    )
    parser.add_argument(
        "--file", metavar="LIST", type=user_path, help="rows of id|text; each becomes a file in -o"
    )
    parser.add_argument(
        "-o", "--output", metavar="PATH", type=user_path, help="an audio file, or a folder"
    )
    parser.add_argument(
        "--format", choices=FORMATS, default="wav", help="the audio format for --file"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print the sentences as they would be read"
    )
    parser.add_argument(
        "--markdown",
        action=argparse.BooleanOptionalAction,
        help="skip link addresses, tags and code; the default only for a .md file",
    )
    parser.add_argument("--lexicon", metavar="FILE", help=LEXICON_HELP)
    parser.add_argument(
        "--vocoder", metavar="MODEL", help="a trained vocoder, instead of Griffin-Lim"
    )
    parser.add_argument("--speaker", help="a name from the corpus")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same audio")
    add_overwrite_option(parser)
    add_control_flags(parser, arguments)
    return parser


def _asks_for_help_on_model(arguments: Sequence[str]) -> bool:
    """Return whether the command has the form `speak MODEL ... --help`."""
    if "--" in arguments:
        arguments = arguments[: arguments.index("--")]
    asks_for_help = any(argument in _HELP_FLAGS for argument in arguments)
    return asks_for_help and not arguments[0].startswith("-")


def _check_options(options: argparse.Namespace) -> None:
    sources = [options.text, options.text_file, options.file]
    if sum(source is not None for source in sources) != 1:
        raise UserError('Give either the text, in "quotes", or --text-file FILE, or --file LIST.')
    if options.dry_run:
        return
    output = options.output
    if output is None:
        raise UserError("Give -o, such as -o speech.wav.")
    if options.file is None and not is_audio_name(output):
        raise UserError(
            f"-o must name a .wav file, such as {output.stem or 'speech'}.wav, or one of these: "
            f"{', '.join(FORMATS[1:])}."
        )
    if options.file is not None and output.is_file():
        raise UserError(f"With --file, -o names a folder, and {output} is a file.")


def _print_sentences(options: argparse.Namespace) -> None:
    if options.file:
        rows = read_list(options.file, options.output or Path(), f".{options.format}")
        texts = [row.text or "" for row in rows.values()]
    else:
        texts = [_read_text(options)]
    # Only the sentences go to stdout, so that they can be piped.
    with redirect_stdout(sys.stderr):
        voice, controls = _load_voice(options)
    voice.check_options(voice.speakers[0], **controls)
    for text in texts:
        for sentence in voice.frontend.read(text, options.markdown):
            print(" ".join(sentence.text.split()))


def _speak_rows(options: argparse.Namespace, owner: Owner) -> int:
    rows = read_list(options.file, options.output, f".{options.format}")
    owner.claim(rows)
    check_no_shadowed_recordings(recordings_at_risk(options.file, rows, options.output), owner)
    voice, controls = _load_voice(options)
    return speak_list(voice, rows, controls, options, owner)


def _speak_text(options: argparse.Namespace, owner: Owner) -> None:
    text = _read_text(options)
    owner.claim([options.output])
    voice, controls = _load_voice(options)
    sentences = voice.stream_sentences(
        text, options.speaker, options.seed, options.markdown, controls
    )
    total_samples = 0

    def audio_blocks() -> Iterator[np.ndarray]:
        nonlocal total_samples
        for audio, sentence in sentences:
            report_progress(sentence.progress)
            total_samples += len(audio)
            yield audio

    with progress("Speaking") as report_progress:
        write_audio(options.output, audio_blocks(), voice.sample_rate, owner)
    log.info("Wrote %.1f seconds to %s", total_samples / voice.sample_rate, options.output)


def _read_text(options: argparse.Namespace) -> str:
    if options.text == "-" or options.text_file == Path("-"):
        return read_prose(Path("-"))
    if options.text_file:
        require_path("text file", options.text_file)
        return read_prose(options.text_file)
    has_file_suffix = Path(options.text).suffix[1:].isalnum()
    # Path.is_file would raise an error for a text that is too long to be a file name.
    if has_file_suffix and os.path.isfile(options.text):  # noqa: PTH113
        raise UserError(f"{options.text} is a file. To read it aloud, put --text-file before it.")
    return options.text


def _load_voice(options: argparse.Namespace) -> tuple[Voice, dict[str, Any]]:
    """Return the voice, and the values that the command line gives to its controls."""
    vocoder = None
    if options.vocoder is not None:
        vocoder = load_vocoder(options.vocoder, options.device, options.trust)
    voice = load_voice(options.model, vocoder, options.device, options.trust, options.lexicon)
    if voice.gives_audio:
        log.info("Using %s", voice.path)
    else:
        log.info("Using %s, with %s", voice.path, vocoder.path if vocoder else "Griffin-Lim")
    return voice, convert_controls(voice, options.controls)
