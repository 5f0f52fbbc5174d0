"""`lt-tts prepare`."""

import argparse
import logging
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from lt_tts.audio.files import find_files, open_audio
from lt_tts.cli.main import COMMANDS, add_overwrite_option, user_path
from lt_tts.errors import UserError, abridged, require_path
from lt_tts.inference.loading import usable_device
from lt_tts.preparing.folder import LEFT_OUT, LIST, CorpusFolder
from lt_tts.preparing.merging import Clip, Merger, Outcome
from lt_tts.preparing.pipeline import WHISPER_ALONE, WHISPER_WITH_TEXT, Preparation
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
    add_overwrite_option(parser)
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
    device = usable_device(options.device)
    found = Preparation(folder.notes, whisper, options.language, device).run(groups)
    clips = [clip for each in found.values() for clip in each]
    _require_usable(clips)
    with folder.changing() as (contents, transaction):
        merger = Merger(contents, transaction, options.overwrite)
        for file, clips_of_file in found.items():
            merger.merge(file, clips_of_file)
    _summarize(clips, merger.outcome, options.output)
    if None in groups:
        log.info("Whisper makes mistakes, so read %s and fix them.", options.output / LIST)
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


def _require_usable(clips: Sequence[Clip]) -> None:
    if not clips:
        raise UserError("No speech was found. Check that these are the right recordings.")
    if all(clip.fault for clip in clips):
        raise UserError(
            f"No clip could be used, so nothing was changed:\n{_listed(clips)}\n"
            "Check the text and --language, or give no text."
        )


def _summarize(clips: Sequence[Clip], outcome: Outcome, output: Path) -> None:
    if outcome.left_out:
        log.warning(
            "Left out %d clips, which %s lists:\n%s",
            *(len(outcome.left_out), output / LEFT_OUT, _listed(outcome.left_out)),
        )
    usable = [clip.seconds for clip in clips if not clip.fault]
    share = sum(usable) / sum(clip.seconds for clip in clips)
    log.info(
        "Found %d usable clips: %.1f minutes, which is %.0f%% of the speech.",
        *(len(usable), sum(usable) / 60, 100 * share),
    )
    log.info("Wrote %d clips to %s.", len(outcome.added), output)
    if outcome.reworded:
        log.info("Updated the text of %s.", abridged(outcome.reworded))
    if outcome.removed:
        log.warning("Removed %s, which can no longer be used.", abridged(outcome.removed))
    if outcome.protected:
        log.info(
            "Kept what was edited or deleted by hand (%s). --overwrite would undo that.",
            abridged(outcome.protected),
        )


def _listed(clips: Sequence[Clip]) -> str:
    lines = []
    for clip in clips[:_SHOWN]:
        line = f"  {clip.file.name} {_clock(clip.span[0])} to {_clock(clip.span[1])}: {clip.fault}"
        lines.append(f"{line}; heard {clip.heard!r}" if clip.heard else line)
    return "\n".join(lines)


def _clock(seconds: float) -> str:
    return f"{int(seconds // 3600)}:{int(seconds // 60 % 60):02d}:{seconds % 60:04.1f}"
