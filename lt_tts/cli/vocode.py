"""`lt-tts vocode`."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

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
from lt_tts.audio.writing import (
    FORMATS,
    in_other_formats,
    is_audio_name,
    refuse_to_hide,
    write_audio,
)
from lt_tts.cli.main import add_overwrite_option, parser_for, user_path
from lt_tts.errors import UserError, require_path, require_whole
from lt_tts.files.ownership import Owner
from lt_tts.inference import Vocoder
from lt_tts.inference.loading import load_vocoder
from lt_tts.inference.streaming import MOST_FRAMES
from lt_tts.terminal import USER_ERROR

log = logging.getLogger(__name__)


class _BadInput(UserError):
    """Unlike a full disk, this leaves the other files worth trying."""


def run(arguments: Sequence[str]) -> int:
    parser = parser_for("vocode")
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="+", type=user_path, help="audio, .npy or a folder"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        type=user_path,
        required=True,
        help="a folder, or one audio file",
    )
    parser.add_argument("--format", choices=FORMATS, default="wav", help="of a folder's files")
    parser.add_argument("--seed", type=int, default=0, help="for a generator that takes noise")
    add_overwrite_option(parser)
    options = parser.parse_args(arguments)

    require_whole("--seed", options.seed, 0)
    jobs = _plan(options.inputs, options.output, options.format)
    owner = Owner("vocode", options.overwrite)
    owner.claim(jobs)
    if not is_audio_name(options.output):
        refuse_to_hide(in_other_formats(jobs), owner)
    vocoder = load_vocoder(options.model, options.device, options.trust)
    log.info("Using %s", vocoder.path)
    bins_axes = _bins_axes(jobs.values(), vocoder.mel_config.n_mels)
    failures = 0
    for target, source in jobs.items():
        try:
            audio = _vocode(vocoder, source, options.seed, bins_axes)
            write_audio(target, audio, vocoder.sample_rate, owner)
        except _BadInput as error:
            log.error("Error: %s", error)
            failures += 1
    log.info("Wrote %d of %d files to %s", len(jobs) - failures, len(jobs), options.output)
    return USER_ERROR if failures else 0


def _plan(inputs: Sequence[Path], output: Path, form: str) -> dict[Path, Path]:
    """Each output file and its source. A folder's subfolders are mirrored."""
    jobs: dict[Path, Path] = {}
    if is_one_file := is_audio_name(output):
        if len(inputs) > 1 or inputs[0].is_dir():
            raise UserError(f"{output} names one file. For several inputs, give -o a folder.")
    elif output.is_file():
        raise UserError(f"{output} is a file. Give -o a folder, or a name that ends in .wav.")
    for given in inputs:
        if given.is_dir():
            found = find_files(given, (*RECORDING_SUFFIXES, ".npy"))
            # Results of an earlier call may lie inside the folder.
            nested = (
                output.resolve().is_relative_to(given.resolve())
                and output.resolve() != given.resolve()
            )
            sources = [
                p for p in found if not (nested and p.resolve().is_relative_to(output.resolve()))
            ]
            if not sources:
                raise UserError(f"{given} holds no audio or .npy files.")
        else:
            require_path("file or folder", given)
            sources = [given]
        for source in sources:
            name = source.relative_to(given) if given.is_dir() else Path(source.name)
            target = output if is_one_file else output / name.with_suffix(f".{form}")
            if not jobs.setdefault(target, source).samefile(source):
                raise UserError(
                    f"{jobs[target]} and {source} would both become {target}. Vocode them to "
                    "different folders."
                )
    originals = {source.resolve() for source in jobs.values()}
    for target in jobs:
        if target.resolve() in originals:
            raise UserError(f"{target} is an input, and would be overwritten. Choose another -o.")
    return jobs


def _vocode(vocoder: Vocoder, source: Path, seed: int, bins_axes: set[int]) -> Iterator[np.ndarray]:
    try:
        if source.suffix.lower() == ".npy":
            bins = vocoder.mel_config.n_mels
            chunks = _chunks(_read_mel(source, bins, bins_axes), bins)
            yield from _at_least_one(vocoder.decode_stream(chunks, seed=seed))
        else:
            with open_audio(source) as file:
                blocks = _mono_blocks(file)
                yield from _at_least_one(vocoder.vocode_stream(blocks, file.samplerate, seed=seed))
    except UserError as error:
        raise _BadInput(
            error if isinstance(error, UnusableAudio) else f"{source}: {error}"
        ) from error


def _mono_blocks(file: AudioFile) -> Iterator[np.ndarray]:
    frames = 0
    for block in file.stream():
        frames += len(block)
        yield to_mono(block)
    if is_truncated(file, frames):
        raise UnusableAudio(file.path, "is truncated: its end is missing. Copy or export it again.")


def _at_least_one(pieces: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    if (first := next(pieces, None)) is None:
        raise UserError("It holds no samples. Replace it or remove it.")
    return chain([first], pieces)


def _chunks(mel: np.ndarray, bins: int) -> list[np.ndarray]:
    """Views, which are read from the disk in turn. A wrong shape stays whole, to be reported."""
    if mel.ndim != 2 or len(mel) != bins:
        return [mel]
    return [mel[:, start : start + MOST_FRAMES] for start in range(0, mel.shape[1], MOST_FRAMES)]


def _open_mel(path: Path) -> np.ndarray:
    """Map a saved array into memory. Other tools may save a batch of one."""
    try:
        mel = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, OSError, EOFError) as error:
        raise UserError("This is not an array of numbers saved by numpy.save.") from error
    if not isinstance(mel, np.ndarray):
        raise UserError("This is an archive from numpy.savez. Save one array with numpy.save.")
    return mel[0] if mel.ndim == 3 and len(mel) == 1 else mel


def _bins_axes(sources: Iterable[Path], bins: int) -> set[int]:
    """Return the axes on which the .npy files have their bins, where the shape shows it."""
    axes = set()
    for path in sources:
        if path.suffix.lower() == ".npy":
            with suppress(UserError):  # it is reported when its turn comes
                shape = _open_mel(path).shape
                if len(shape) == 2 and shape.count(bins) == 1:
                    axes.add(shape.index(bins))
    return axes


def _read_mel(path: Path, bins: int, bins_axes: set[int]) -> np.ndarray:
    """Return (bins, frames). A square array is taken to be laid out like the other inputs."""
    mel = _open_mel(path)
    if mel.shape != (bins, bins):
        return mel.T if mel.ndim == 2 and mel.shape[1] == bins else mel
    if len(bins_axes) != 1:
        log.warning("%s is square; reading it as (bins, frames).", path)
    return mel.T if bins_axes == {1} else mel
