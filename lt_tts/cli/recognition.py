"""What `transcribe` and `classify` share: a line on stdout for each audio file."""

import argparse
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from lt_tts.audio.files import (
    RECORDING_SUFFIXES,
    AudioFile,
    UnusableAudio,
    find_files,
    open_audio,
    to_mono,
)
from lt_tts.audio.truncation import is_truncated
from lt_tts.cli.main import parser_for, user_path
from lt_tts.errors import UserError, require_path
from lt_tts.inference.loading import find_usable, from_checkpoint
from lt_tts.terminal import USER_ERROR

# Takes a model, a file's blocks of samples and their rate.
Hear = Callable[[Any, Iterator[np.ndarray], int], str]

log = logging.getLogger(__name__)


def parser_with_inputs(command: str) -> argparse.ArgumentParser:
    parser = parser_for(command)
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="+", type=user_path, help="audio, or a folder"
    )
    return parser


def print_each(options: argparse.Namespace, kind: str, hear: Hear) -> int:
    files = _named_files(options.inputs)
    with redirect_stdout(sys.stderr):
        model = from_checkpoint(find_usable(options.model, kind), options.device, options.trust)
        log.info("Using %s", model.path)
    failures, narrow = 0, 0
    for path, name in files.items():
        try:
            with open_audio(path) as file:
                narrow += file.samplerate / 2 < 0.9 * model.mel_config.f_max
                result = hear(model, _blocks(file), file.samplerate)
        except UserError as error:
            log.error(
                "Error: %s", error if isinstance(error, UnusableAudio) else f"{path}: {error}"
            )
            failures += 1
        else:
            print(f"{name}\t{result}", flush=True)
    if narrow:
        log.warning(
            "%d of the files lack frequencies that this model learned from, up to %g Hz. For such "
            "audio, train one at its rate with data.mel.sample_rate.",
            *(narrow, model.mel_config.f_max),
        )
    return USER_ERROR if failures else 0


def _named_files(inputs: Sequence[Path]) -> dict[Path, str]:
    """A name has no suffix, and starts inside the folder given. Two alike give way to paths."""
    names: dict[Path, str] = {}
    for given in inputs:
        require_path("file or folder", given)
        found = list(find_files(given, RECORDING_SUFFIXES)) if given.is_dir() else [given]
        if not found:
            raise UserError(f"{given} holds no audio files.")
        for path in found:
            name = path.relative_to(given if given.is_dir() else given.parent)
            names.setdefault(path, name.with_suffix("").as_posix())
    uses = Counter(names.values())
    spaced = str.maketrans("\t\n\r", "   ")
    return {p: (str(p) if uses[n] > 1 else n).translate(spaced) for p, n in names.items()}


def _blocks(file: AudioFile) -> Iterator[np.ndarray]:
    frames = 0
    for block in file.stream():
        frames += len(block)
        yield to_mono(block)
    if not frames:
        raise UnusableAudio(file.path, "holds no samples. Replace it or remove it.")
    if is_truncated(file, frames):
        log.warning("%s is truncated, so its end is not heard.", file.path)
