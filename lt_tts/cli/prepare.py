"""`lt-tts prepare`."""

import argparse
import logging
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from lt_tts.audio.files import find_files, open_audio
from lt_tts.cli.main import COMMANDS, user_path
from lt_tts.errors import UserError, require_path
from lt_tts.inference.loading import usable_device
from lt_tts.preparing.corpus import WHISPER_ALONE, WHISPER_WITH_TEXT, Clip, Preparation
from lt_tts.preparing.folder import LEFT_OUT, LIST, CorpusFolder
from lt_tts.preparing.transcript import text_beside

_SHOWN = 10

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("lt-tts prepare", description=COMMANDS["prepare"])
    add = parser.add_argument
    add("inputs", metavar="AUDIO", nargs="+", type=user_path, help="recordings, or folders of them")
    add("--text", metavar="FILE", type=user_path, help="of them all; default: one beside each")
    add("-o", "--output", metavar="DIR", type=user_path, required=True)
    defaults = f"{WHISPER_WITH_TEXT} with a text, {WHISPER_ALONE} without"
    add("--whisper", metavar="NAME", help=f"a Hub id or a folder ({defaults})")
    add("--language", help="such as de; default: what Whisper hears")
    add("--device", default="cpu", help="such as cpu (the default) or cuda")
    options = parser.parse_intermixed_args(arguments)

    folder, groups = CorpusFolder(options.output), dict[Path | None, list[Path]]()
    if options.text:
        require_path("text", options.text)
    for file in _recordings(options.inputs, options.output):
        with open_audio(file):  # so that the last of many does not fail after hours
            groups.setdefault(options.text or text_beside(file), []).append(file)
    for text, files in groups.items():
        log.info("%d recording(s): the words come from %s.", len(files), text or "Whisper")
    whisper = options.whisper or (WHISPER_ALONE if None in groups else WHISPER_WITH_TEXT)
    clips = Preparation(folder, whisper, options.language, usable_device(options.device)).run(
        groups
    )
    _summarize(clips, options.output)
    if None in groups:
        log.info("Whisper makes mistakes, so read %s and mend them.", options.output / LIST)
    log.info(
        "To train: lt-tts train experiment=clone %s", shlex.quote(f"data.path={options.output}")
    )
    return 0


def _recordings(inputs: Sequence[Path], output: Path) -> list[Path]:
    files: dict[Path, Path] = {}
    for given in inputs:
        require_path("file or folder", given)
        if given.resolve().is_relative_to(output.resolve()):
            raise UserError(f"{given} is inside {output}. Choose another -o.")
        found = sorted(find_files(given), key=_as_numbered) if given.is_dir() else [given]
        if not (found := [f for f in found if not f.resolve().is_relative_to(output.resolve())]):
            raise UserError(f"{given} holds no audio files.")
        files |= {file.resolve(): file for file in found}
    return list(files.values())


def _as_numbered(path: Path) -> str:
    """So that chapter 10 comes after chapter 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), str(path))


def _summarize(clips: Sequence[Clip], output: Path) -> None:
    if left_out := [clip for clip in clips if clip.fault]:
        lines = [
            f"  {clip.file.name} {_clock(clip.span[0])} to {_clock(clip.span[1])}: {clip.fault}"
            for clip in left_out[:_SHOWN]
        ]
        log.warning(
            "Left out %d clips, which %s lists with what was heard:\n%s",
            *(len(left_out), output / LEFT_OUT, "\n".join(lines)),
        )
    if not (kept := [clip.seconds for clip in clips if not clip.fault]):
        raise UserError("No clip could be used. Check the text and --language, or give no text.")
    share = sum(kept) / sum(clip.seconds for clip in clips)
    log.info(
        "Wrote %d clips to %s: %.1f minutes, which is %.0f%% of the speech.",
        *(len(kept), output, sum(kept) / 60, 100 * share),
    )


def _clock(seconds: float) -> str:
    return f"{int(seconds // 3600)}:{int(seconds // 60 % 60):02d}:{seconds % 60:04.1f}"
