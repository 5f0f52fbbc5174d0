"""The `lt-tts transcribe` and `lt-tts classify` commands, which print a line per audio file."""

import argparse
import functools
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from lt_tts.audio.decoders import is_truncated
from lt_tts.audio.embedded import AudioSource
from lt_tts.audio.files import (
    RECORDING_SUFFIXES,
    AudioFile,
    UnusableAudio,
    find_files,
    open_audio,
    to_mono,
)
from lt_tts.cli.main import build_parser, user_path
from lt_tts.data.cache.audio import default_cache_folder
from lt_tts.data.shards import ShardIndex, is_sharded, open_index
from lt_tts.errors import UserError, require_path, require_whole
from lt_tts.inference import Classifier, Recognizer
from lt_tts.inference.adoption import adopt_recognizer
from lt_tts.inference.loading import build_model, find_usable_model, require_kind
from lt_tts.terminal import USER_ERROR, print_text

# Takes a model, a file's blocks of samples and their sample rate, and returns the text to print.
_Predict = Callable[[Any, Iterator[np.ndarray], int], str]

log = logging.getLogger(__name__)


def transcribe(arguments: Sequence[str]) -> int:
    """Run `lt-tts transcribe`, and return its exit status."""
    parser = _build_parser("transcribe")
    parser.add_argument("--beam", type=int, default=1, help="the beam width; 1 is greedy")
    parser.add_argument(
        "--language",
        help="the spoken language, for Whisper (default: the one it was trained on, or detected)",
    )
    options = parser.parse_intermixed_args(arguments)
    require_whole("--beam", options.beam)

    def predict(recognizer: Recognizer, blocks: Iterator[np.ndarray], sample_rate: int) -> str:
        transcript = ""
        for partial in recognizer.transcribe_stream(
            blocks, sample_rate, beam=options.beam, language=options.language
        ):
            transcript = partial
        return transcript

    return _print_predictions(options, "recognizer", predict)


def classify(arguments: Sequence[str]) -> int:
    """Run `lt-tts classify`, and return its exit status."""
    options = _build_parser("classify").parse_intermixed_args(arguments)

    def predict(classifier: Classifier, blocks: Iterator[np.ndarray], sample_rate: int) -> str:
        probabilities = classifier.probabilities(np.concatenate(list(blocks)), sample_rate)
        best_class = next(iter(probabilities))
        return f"{best_class}\t{probabilities[best_class]:.3f}"

    return _print_predictions(options, "classifier", predict)


def _build_parser(command: str) -> argparse.ArgumentParser:
    parser = build_parser(command)
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="+",
        type=user_path,
        help="an audio file, a folder, or shards",
    )
    return parser


def _print_predictions(options: argparse.Namespace, kind: str, predict: _Predict) -> int:
    """Print the name and the prediction of each input. A bad file does not stop the others."""
    sharded = list(filter(_has_only_shards, options.inputs))
    names = _name_inputs([path for path in options.inputs if path not in sharded])
    indexes = [open_index(path, default_cache_folder()) for path in sharded]
    # Only the predictions go to stdout, so that they can be piped.
    with redirect_stdout(sys.stderr):
        model_file = adopt_recognizer(find_usable_model(options.model), options.trust)
        require_kind(model_file, kind)
        model = build_model(model_file, options.device, options.trust)
        log.info("Using %s", model.path)
    if kind == "recognizer":
        model._check_language(options.language)

    # A model that computes its own mels cannot be trained at another rate.
    f_max = model.mel_config.f_max if hasattr(model, "mel_config") else 0
    failures = 0
    narrowband_files = 0
    for index in indexes:
        for problem in index.problems:
            log.error("Error: %s", problem)
            failures += 1
    for name, path, find_audio in _list_recordings(names, indexes):
        try:
            with open_audio(find_audio()) as file:
                if file.samplerate / 2 < 0.9 * f_max:
                    narrowband_files += 1
                prediction = predict(model, _read_blocks(file), file.samplerate)
        except UnusableAudio as error:
            log.error("Error: %s %s", path, error.reason)
            failures += 1
        except UserError as error:
            log.error("Error: %s: %s", path, error)
            failures += 1
        else:
            print_text(f"{name}\t{prediction}")
    if narrowband_files:
        log.warning(
            "%d of the files lack frequencies that this model learned from, up to %g Hz. For such "
            "audio, train one at its rate with data.mel.sample_rate.",
            narrowband_files,
            f_max,
        )
    return USER_ERROR if failures else 0


def _has_only_shards(path: Path) -> bool:
    """Return whether an input stands for shards. A folder with audio files stands for those."""
    return is_sharded(path) and not (path.is_dir() and next(find_files(path), None))


def _list_recordings(
    names: Mapping[Path, str], indexes: Sequence[ShardIndex]
) -> Iterator[tuple[str, str, Callable[[], AudioSource]]]:
    """Yield the name to print for each recording, its place, and a function that finds it."""
    for path, name in names.items():
        yield name, str(path), functools.partial(Path, path)
    for index in indexes:
        for row, name in enumerate(index.ids):
            yield " ".join(name.split()), index.where(row), functools.partial(index.open, row)


def _name_inputs(inputs: Sequence[Path]) -> dict[Path, str]:
    """Return each audio file with the name to print for it.

    The name is the path within the given folder, without its suffix. Files that would have the same
    name are shown by their full paths instead.
    """
    short_names: dict[Path, str] = {}
    for input_path in inputs:
        require_path("file or folder", input_path)
        if input_path.is_dir():
            folder = input_path
            paths = list(find_files(folder, RECORDING_SUFFIXES))
        else:
            folder = input_path.parent
            paths = [input_path]
        if not paths:
            raise UserError(f"{input_path} holds no audio files.")
        for path in paths:
            short_names.setdefault(path, path.relative_to(folder).with_suffix("").as_posix())

    counts = Counter(short_names.values())
    separators_to_spaces = str.maketrans("\t\n\r", "   ")
    names = {}
    for path, short_name in short_names.items():
        name = short_name if counts[short_name] == 1 else str(path)
        names[path] = name.translate(separators_to_spaces)
    return names


def _read_blocks(file: AudioFile) -> Iterator[np.ndarray]:
    frames = 0
    for block in file.stream():
        frames += len(block)
        yield to_mono(block)
    if not frames:
        raise UnusableAudio(file.path, "holds no samples. Replace it or remove it.")
    if is_truncated(file, frames):
        log.warning("%s is truncated, so its end is missing.", file.path)
