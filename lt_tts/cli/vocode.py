"""The `lt-tts vocode` command, which runs a vocoder or a codec on audio files or on saved mels."""

import argparse
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from lt_tts.audio.decoders import is_truncated
from lt_tts.audio.files import (
    RECORDING_SUFFIXES,
    AudioFile,
    UnusableAudio,
    find_files,
    open_audio,
    to_mono,
)
from lt_tts.audio.writing import (
    FORMATS,
    check_no_shadowed_recordings,
    find_in_other_formats,
    is_audio_name,
    write_audio,
)
from lt_tts.cli.main import add_overwrite_option, build_parser, user_path
from lt_tts.errors import UserError, require_path, require_whole
from lt_tts.files.ownership import Owner
from lt_tts.inference import Codec, Vocoder
from lt_tts.inference.loading import build_model, find_usable_model, require_kind
from lt_tts.inference.streaming import MAX_FRAMES_PER_PASS
from lt_tts.terminal import USER_ERROR

log = logging.getLogger(__name__)


class _InputError(UserError):
    """An error in one input file. Unlike a full disk, it does not stop the other files."""


def run(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    options = _parse_arguments(arguments)
    jobs = _plan_outputs(options.inputs, options.output, options.format)
    owner = Owner("vocode", options.overwrite)
    owner.claim(jobs)
    if not is_audio_name(options.output):
        check_no_shadowed_recordings(find_in_other_formats(jobs), owner)
    vocoder = _load_model(options)
    log.info("Using %s", vocoder.path)

    bin_axes = _find_bin_axes(jobs.values(), vocoder.mel_config.n_mels)
    failures = 0
    for target, source in jobs.items():
        try:
            audio = _vocode_file(vocoder, source, options, bin_axes)
            write_audio(target, audio, vocoder.sample_rate, owner)
        except _InputError as error:
            log.error("Error: %s", error)
            failures += 1
    log.info("Wrote %d of %d files to %s", len(jobs) - failures, len(jobs), options.output)
    return USER_ERROR if failures else 0


def _parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    parser = build_parser("vocode")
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
    parser.add_argument(
        "--format", choices=FORMATS, default="wav", help="the audio format if -o is a folder"
    )
    parser.add_argument("--seed", type=int, default=0, help="for a generator that takes noise")
    parser.add_argument(
        "--bitrate",
        metavar="KBITS",
        type=float,
        help="for a codec, in kbit/s (default: its highest)",
    )
    add_overwrite_option(parser)
    options = parser.parse_args(arguments)
    require_whole("--seed", options.seed, 0)
    return options


def _load_model(options: argparse.Namespace) -> Vocoder | Codec:
    model_file = find_usable_model(options.model)
    if model_file.info.kind == "codec":
        codec = build_model(model_file, options.device, options.trust)
        bitrate = codec.bitrates[codec.count_codebooks(options.bitrate) - 1]
        log.info("The bitrate is %.3g kbit/s.", bitrate)
        return codec
    require_kind(model_file, "vocoder")
    if options.bitrate is not None:
        raise UserError(
            f"--bitrate is for a codec, and {options.model} is a vocoder. Leave it out."
        )
    return build_model(model_file, options.device, options.trust)


def _plan_outputs(inputs: Sequence[Path], output: Path, audio_format: str) -> dict[Path, Path]:
    """Return the source of each output file. The subfolders of an input folder are mirrored."""
    is_single_file = is_audio_name(output)
    if is_single_file and (len(inputs) > 1 or inputs[0].is_dir()):
        raise UserError(f"{output} names one file. For several inputs, give -o a folder.")
    if not is_single_file and output.is_file():
        raise UserError(f"{output} is a file. Give -o a folder, or a name that ends in .wav.")

    jobs: dict[Path, Path] = {}
    for input_path in inputs:
        folder = input_path if input_path.is_dir() else input_path.parent
        for source in _list_sources(input_path, output):
            target = output
            if not is_single_file:
                target = output / source.relative_to(folder).with_suffix(f".{audio_format}")
            first_source = jobs.setdefault(target, source)
            if not first_source.samefile(source):
                raise UserError(
                    f"{first_source} and {source} would both become {target}. Vocode them to "
                    "different folders."
                )

    sources = {source.resolve() for source in jobs.values()}
    for target in jobs:
        if target.resolve() in sources:
            raise UserError(f"{target} is an input, and would be overwritten. Choose another -o.")
    return jobs


def _list_sources(input_path: Path, output: Path) -> list[Path]:
    if not input_path.is_dir():
        require_path("file or folder", input_path)
        return [input_path]
    sources = list(find_files(input_path, (*RECORDING_SUFFIXES, ".npy")))
    output = output.resolve()
    if input_path.resolve() in output.parents:
        # The output folder is inside the input folder, so skip the results of earlier calls.
        sources = [path for path in sources if not path.resolve().is_relative_to(output)]
    if not sources:
        raise UserError(f"{input_path} holds no audio or .npy files.")
    return sources


def _vocode_file(
    vocoder: Vocoder | Codec, source: Path, options: argparse.Namespace, bin_axes: set[int]
) -> Iterator[np.ndarray]:
    settings = (
        {"bitrate": options.bitrate} if isinstance(vocoder, Codec) else {"seed": options.seed}
    )
    try:
        if _is_mel_file(source):
            if isinstance(vocoder, Codec):
                raise UserError("A codec takes audio, not mels. Decode saved codes in Python.")
            n_mels = vocoder.mel_config.n_mels
            chunks = _split_mel(_read_mel(source, n_mels, bin_axes), n_mels)
            yield from _require_output(vocoder.decode_stream(chunks, **settings))
        else:
            with open_audio(source) as file:
                pieces = vocoder.vocode_stream(_read_blocks(file), file.samplerate, **settings)
                yield from _require_output(pieces)
    except UnusableAudio as error:
        raise _InputError(error) from error
    except UserError as error:
        raise _InputError(f"{source}: {error}") from error


def _read_blocks(file: AudioFile) -> Iterator[np.ndarray]:
    frames = 0
    for block in file.stream():
        frames += len(block)
        yield to_mono(block)
    if is_truncated(file, frames):
        raise UnusableAudio(file.path, "is truncated: its end is missing. Copy or export it again.")


def _require_output(pieces: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    first_piece = next(pieces, None)
    if first_piece is None:
        raise UserError("It holds no samples. Replace it or remove it.")
    yield first_piece
    yield from pieces


def _is_mel_file(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _split_mel(mel: np.ndarray, n_mels: int) -> list[np.ndarray]:
    """Split a memory-mapped mel into views, so that it is read from the disk one at a time."""
    if mel.ndim != 2 or len(mel) != n_mels:
        return [mel]  # The vocoder reports the wrong shape.
    starts = range(0, mel.shape[1], MAX_FRAMES_PER_PASS)
    return [mel[:, start : start + MAX_FRAMES_PER_PASS] for start in starts]


def _open_mel(path: Path) -> np.ndarray:
    """Memory-map a saved array, and remove the batch axis that other tools may have saved."""
    try:
        mel = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, OSError, EOFError) as error:
        raise UserError("This is not an array of numbers saved by numpy.save.") from error
    if not isinstance(mel, np.ndarray):
        raise UserError("This is an archive from numpy.savez. Save one array with numpy.save.")
    return mel[0] if mel.ndim == 3 and len(mel) == 1 else mel


def _find_bin_axes(sources: Iterable[Path], n_mels: int) -> set[int]:
    """Return the axes on which the .npy files have their bins, as far as their shapes show it."""
    axes = set()
    for path in filter(_is_mel_file, sources):
        try:
            shape = _open_mel(path).shape
        except UserError:
            continue  # The error is reported when this file is vocoded.
        if len(shape) == 2 and shape.count(n_mels) == 1:
            axes.add(shape.index(n_mels))
    return axes


def _read_mel(path: Path, n_mels: int, bin_axes: set[int]) -> np.ndarray:
    """Return (bins, frames). A square array is assumed to be laid out like the other inputs."""
    mel = _open_mel(path)
    if mel.shape == (n_mels, n_mels):
        if len(bin_axes) != 1:
            log.warning("%s is square; reading it as (bins, frames).", path)
        is_transposed = bin_axes == {1}
    else:
        is_transposed = mel.ndim == 2 and mel.shape[1] == n_mels
    return mel.T if is_transposed else mel
