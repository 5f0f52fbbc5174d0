"""The `lt-tts speak` command, which reads a text, a book or a list of texts aloud.

One sentence has to start quickly, so the modules for books and lists are imported on demand.
"""

import argparse
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lt_tts.audio.leveling import DEFAULT_LOUDNESS, check_loudness
from lt_tts.audio.writing import FORMATS, check_no_shadowed_recordings, is_audio_name, write_audio
from lt_tts.cli.control_flags import add_control_flags, describe_controls
from lt_tts.cli.main import LEXICON_HELP, add_overwrite_option, build_parser, user_path
from lt_tts.cli.speak_voices import load_main_voice
from lt_tts.errors import UserError, require_path
from lt_tts.files.ownership import Owner
from lt_tts.inference.loading import load_voice
from lt_tts.inference.subtitles import Cue, Timeline, write_subtitles, written_sentences
from lt_tts.terminal import print_text, progress
from lt_tts.text.footnotes import count_footnotes
from lt_tts.text.frontend import Sentence
from lt_tts.text.lines import read_prose
from lt_tts.text.markdown import is_markdown_name
from lt_tts.text.ssml import Passage

if TYPE_CHECKING:
    from lt_tts.books.book import Book
    from lt_tts.data.readers.rows import Row

_HELP_FLAGS = ("-h", "--help")
# A longer text file, of over about 20 minutes, is spoken as a book so that it can be resumed.
_MIN_BOOK_CHARACTERS = 20_000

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
    options.is_epub = bool(options.text_file) and options.text_file.suffix.lower() == ".epub"
    options.to_folder = bool(options.text_file and options.output) and _is_folder(options.output)
    _check_options(options)
    if options.markdown is None:
        options.markdown = bool(options.text_file) and is_markdown_name(options.text_file)
    if options.dry_run:
        _print_sentences(options)
        return 0
    owner = Owner("speak", options.overwrite)
    if options.file:
        return _speak_rows(options, owner)
    if not options.to_folder:
        owner.claim([options.output])
    if options.subtitles:
        owner.claim_unsealed(options.subtitles)
    text = "" if options.is_epub else _read_text(options)
    is_book = options.is_epub or options.to_folder or options.output.suffix.lower() == ".m4b"
    if is_book or (options.text_file and len(text) > _MIN_BOOK_CHARACTERS):
        from lt_tts.cli.speak_book import speak_book

        book = _read_epub(options) if options.is_epub else _divide_text(text, options)
        speak_book(book, *load_main_voice(options), options, owner)
    else:
        _speak_text(text, options, owner)
    return 0


def _build_parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    parser = build_parser("speak")
    parser.add_argument(
        "text", metavar="TEXT", nargs="?", help="what to say, or - to read it from stdin"
    )
    parser.add_argument(
        "--text-file",
        metavar="FILE",
        type=user_path,
        help="plain text, a .md file or an .epub; - is stdin",
    )
    parser.add_argument(
        "--file", metavar="LIST", type=user_path, help="rows of id|text; each becomes a file in -o"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        type=user_path,
        help="an audio file, such as a .wav or an .m4b, or a folder for chapters or rows",
    )
    parser.add_argument(
        "--format",
        choices=FORMATS,
        help="for the files in a folder; the default is mp3 for chapters, and wav for --file",
    )
    parser.add_argument(
        "--subtitles", metavar="FILE.srt", type=user_path, help="also write each sentence's times"
    )
    parser.add_argument(
        "--loudness",
        metavar="LUFS",
        type=_parse_loudness,
        default=DEFAULT_LOUDNESS,
        help=f"the level (default: {DEFAULT_LOUDNESS:g}), or off to keep the voice's own",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print the sentences as they would be read"
    )
    parser.add_argument(
        "--phonemes", action="store_true", help="with --dry-run, add a tab and the phonemes"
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
    parser.add_argument(
        "--language", help="for a voice with several, such as de; the default is the speaker's own"
    )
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


def _parse_loudness(text: str) -> float | None:
    if text == "off":
        return None
    try:
        loudness = float(text)
    except ValueError:
        raise UserError(f"--loudness takes a number such as -18, or off, not {text!r}.") from None
    check_loudness(loudness, "--loudness")
    return loudness


def _is_folder(output: Path) -> bool:
    if output.suffix.lower()[1:] in FORMATS or output == Path("-"):
        return False
    # Path.is_dir would raise an error for a name that is too long.
    return os.path.isdir(output) or not output.suffix  # noqa: PTH112


def _check_options(options: argparse.Namespace) -> None:
    sources = [options.text, options.text_file, options.file]
    if sum(source is not None for source in sources) != 1:
        raise UserError('Give either the text, in "quotes", or --text-file FILE, or --file LIST.')
    if options.dry_run:
        return
    if options.phonemes:
        raise UserError("--phonemes prints what would be said. Add --dry-run, or leave it out.")
    output = options.output
    if output is None:
        raise UserError(f"Give -o, such as -o {'book.m4b' if options.is_epub else 'speech.wav'}.")
    if options.file is not None or options.to_folder:
        if output.is_file():
            flag = "With --file" if options.file else "Without a suffix"
            raise UserError(f"{flag}, -o names a folder, and {output} is a file.")
    elif not is_audio_name(output):
        advice = " For one file per chapter, create that folder first." if options.text_file else ""
        raise UserError(
            f"-o must name a .wav file, such as {output.stem or 'speech'}.wav, or one of these: "
            f"{', '.join(FORMATS[1:])}.{advice}"
        )
    if options.subtitles is not None:
        if options.file is not None:
            raise UserError("--subtitles is for one text. Leave it out, or use --text-file.")
        if options.subtitles.suffix.lower() != ".srt" or options.subtitles.is_dir():
            raise UserError(f"--subtitles must name an .srt file, not {options.subtitles}.")


def _print_sentences(options: argparse.Namespace) -> None:
    # Only the sentences go to stdout, so that they can be piped.
    with redirect_stdout(sys.stderr):
        if options.is_epub:
            book = _read_epub(options)
        elif options.file:
            rows = list(_read_rows(options).values())
        else:
            text = _read_text(options)
            _report_footnotes(text, options)
        voice, controls = load_main_voice(options)
    voice.check_options(options.speaker or voice.speakers[0], **controls)

    sentences: Iterator[Sentence]
    if options.is_epub:
        from lt_tts.books.script import read_book

        sentences = read_book(book, voice, options.speaker, controls)
    elif options.file:
        from lt_tts.cli.speak_list import read_row

        sentences = chain.from_iterable(read_row(voice, row, controls, options) for row in rows)
    else:
        sentences = voice.read(text, options.speaker, options.markdown, **controls)
    stdout = sys.stdout
    with redirect_stdout(sys.stderr):
        for sentence in sentences:
            if sentence.text:
                line = " ".join(sentence.text.split())
                if options.phonemes:
                    line += "\t" + " ".join(sentence.phonemes.split())
                print_text(line, stdout)


def _read_rows(options: argparse.Namespace) -> dict[Path, "Row"]:
    from lt_tts.cli.speak_list import read_list

    return read_list(options.file, options.output or Path(), f".{options.format or 'wav'}")


def _speak_rows(options: argparse.Namespace, owner: Owner) -> int:
    from lt_tts.cli.speak_list import recordings_at_risk, speak_list

    rows = _read_rows(options)
    owner.claim(rows)
    check_no_shadowed_recordings(recordings_at_risk(options.file, rows, options.output), owner)
    voice, controls = load_main_voice(options)
    return speak_list(voice, rows, controls, options, owner)


def _speak_text(text: str, options: argparse.Namespace, owner: Owner) -> None:
    _report_footnotes(text, options)
    voice, controls = load_main_voice(options)
    sentences = voice.stream_sentences(
        text, options.speaker, options.seed, options.markdown, controls, options.loudness
    )
    timeline = Timeline(voice.sample_rate)
    spoken: list[tuple[Passage, str]] = []

    def audio_blocks() -> Iterator[np.ndarray]:
        for audio, sentence in sentences:
            report_progress(sentence.progress)
            timeline.add(audio, sentence)
            spoken.append((sentence.passage, sentence.text))
            yield audio

    with progress("Speaking") as report_progress:
        write_audio(options.output, audio_blocks(), voice.sample_rate, owner)
    if options.subtitles:
        cues = map(Cue, written_sentences(spoken), timeline.spans)
        write_subtitles(options.subtitles, cues, voice.sample_rate, owner)
    log.info("Wrote %.1f seconds to %s", timeline.samples / voice.sample_rate, options.output)


def _read_epub(options: argparse.Namespace) -> "Book":
    from lt_tts.books.epub import read_epub

    require_path("book", options.text_file)
    book = read_epub(options.text_file)
    if book.left_out:
        log.info("Left out: %s.", "; ".join(book.left_out))
    return book


def _divide_text(text: str, options: argparse.Namespace) -> "Book":
    from lt_tts.books.manuscript import read_manuscript

    _report_footnotes(text, options)
    is_named = options.text_file not in (None, Path("-"))
    name = (options.text_file if is_named else options.output.absolute()).stem
    return read_manuscript(text, name, options.markdown)


def _report_footnotes(text: str, options: argparse.Namespace) -> None:
    if count := count_footnotes(text, options.markdown):
        log.info("Left out: %d footnote%s.", count, "" if count == 1 else "s")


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
