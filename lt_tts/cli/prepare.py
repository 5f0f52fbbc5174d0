"""The `lt-tts prepare` command, which cuts long recordings into a corpus of transcribed clips."""

import argparse
import logging
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from lt_tts.audio.files import find_files, open_audio
from lt_tts.cli.main import COMMANDS, add_overwrite_option, user_path
from lt_tts.errors import UserError, require_path
from lt_tts.inference.loading import resolve_device
from lt_tts.preparing.adding import add_recordings, report_on_corpus
from lt_tts.preparing.folder import CorpusFolder
from lt_tts.preparing.pipeline import WHISPER_WITH_TEXT, WHISPER_WITHOUT_TEXT
from lt_tts.preparing.transcript import find_transcript

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    """Create a corpus from recordings, or add them to one, and return the exit status."""
    options = _parse_arguments(arguments)
    folder = CorpusFolder(options.output)
    if options.text:
        require_path("text", options.text)

    groups: dict[Path | None, list[Path]] = {}
    for file in _find_recordings(options.inputs, options.output):
        # Every file is opened now, so that an unreadable one does not fail after hours of work.
        with open_audio(file):
            groups.setdefault(options.text or find_transcript(file), []).append(file)
    for transcript, files in groups.items():
        log.info("%d recording(s): the words come from %s.", len(files), transcript or "Whisper")

    device = resolve_device(options.device)
    add_recordings(folder, groups, device, options.whisper, options.language, options.overwrite)
    report_on_corpus(options.output)
    log.info("To hear and correct the clips: lt-tts studio %s", shlex.quote(str(options.output)))
    corpus = shlex.quote(f"data.path={options.output}")
    log.info("To train: lt-tts train experiment=clone_kokoro %s", corpus)
    log.info("For a faster voice, or a language that Kokoro lacks, use experiment=clone.")
    return 0


def _parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("lt-tts prepare", description=COMMANDS["prepare"])
    parser.add_argument(
        "inputs", metavar="AUDIO", nargs="+", type=user_path, help="recordings, or folders of them"
    )
    parser.add_argument(
        "--text",
        metavar="FILE",
        type=user_path,
        help="the transcript or subtitles of all the recordings (default: a file beside each one)",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="DIR",
        type=user_path,
        required=True,
        help="the corpus folder to create or add to",
    )
    parser.add_argument(
        "--whisper",
        metavar="NAME",
        help="a Whisper model's Hub id or folder, or one that you have fine-tuned (default: "
        f"{WHISPER_WITH_TEXT} with a text, {WHISPER_WITHOUT_TEXT} without)",
    )
    parser.add_argument("--language", help="the spoken language, such as de (default: detected)")
    parser.add_argument(
        "--device", default="cpu", help="the device for Whisper, such as cuda (default: cpu)"
    )
    add_overwrite_option(parser)
    return parser.parse_intermixed_args(arguments)


def _find_recordings(inputs: Sequence[Path], output: Path) -> list[Path]:
    """Return each audio file among the inputs once, except those inside the output folder."""
    output_folder = output.resolve()
    by_real_path: dict[Path, Path] = {}
    for path in inputs:
        require_path("file or folder", path)
        if path.resolve().is_relative_to(output_folder):
            raise UserError(f"{path} is inside {output}. Choose another -o.")
        files = sorted(find_files(path), key=_natural_sort_key) if path.is_dir() else [path]
        files = [file for file in files if not file.resolve().is_relative_to(output_folder)]
        if not files:
            raise UserError(f"{path} holds no audio files.")
        by_real_path |= {file.resolve(): file for file in files}
    return list(by_real_path.values())


def _natural_sort_key(path: Path) -> str:
    """Pad the numbers in a path with zeros, so that chapter 10 sorts after chapter 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), str(path))
