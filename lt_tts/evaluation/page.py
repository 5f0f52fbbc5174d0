"""A report as one HTML file that needs nothing else, and runs no script."""

import base64
import io
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import soundfile
import torch
from jinja2 import Environment, PackageLoader

from lt_tts import pictures
from lt_tts.audio import MelTransform
from lt_tts.audio.files import resample
from lt_tts.audio.mel_config import for_recognition
from lt_tts.evaluation.report import RECORDINGS, Report, Score, Scored, Sound
from lt_tts.files.ownership import Owner
from lt_tts.metrics.confusion import COLUMNS, Confusion

_RANGE_NATS = 9.0  # of a spectrogram's colours
_LONGEST_SECONDS = 60  # of a player
_PLAYABLE_RATES = range(8000, 96_001)


def write_page(path: Path, report: Report, owner: Owner) -> None:
    environment = Environment(loader=PackageLoader(__package__, ""), autoescape=True)
    helpers: dict = {"player": _player, "spectrograms": _spectrograms, "matrix": _confusion}
    helpers |= {"word_changes": _word_changes, "Score": Score, "seal": owner.blank_seal}
    page = environment.get_template("page.html", globals=helpers)
    with owner.writing(path) as file:
        for part in page.generate(report=report, RECORDINGS=RECORDINGS, COLUMNS=COLUMNS):
            file.write(part.encode(errors="backslashreplace"))


def _confusion(confusion: Confusion) -> str:
    classes, counts = confusion.matrix()
    return _data("image/png", pictures.encode(pictures.confusion(classes, counts.numpy())))


def _word_changes(expected: list[str], heard: list[str]) -> Iterator[tuple[str, str]]:
    """(HTML tag, words). Wrong words are marked, and dropped ones struck through."""
    changes = SequenceMatcher(None, expected, heard, autojunk=False).get_opcodes()
    for change, start, end, heard_start, heard_end in changes:
        words = expected[start:end] if change == "delete" else heard[heard_start:heard_end]
        yield {"equal": "span", "delete": "del"}.get(change, "mark"), " ".join(words)


def _player(sound: Sound) -> str:
    """FLAC, since a lossy format would add faults of its own."""
    rate = sound.rate if sound.rate in _PLAYABLE_RATES else 48_000
    encoded = io.BytesIO()
    soundfile.write(encoded, _playable(sound, rate).clip(-1, 1), rate, "PCM_16", format="FLAC")
    return _data("audio/flac", encoded.getvalue())


def _spectrograms(scored: Scored) -> dict[str, tuple[str, float]]:
    """By model: a picture, and its share of the width. All have the recording's colour scale."""
    from matplotlib import colormaps

    sounds = {name: each.sound for name, each in scored.results.items() if each.sound}
    longest = min(_LONGEST_SECONDS, max(sound.seconds for sound in sounds.values()))
    rate = min(max(sound.rate for sound in sounds.values()), 24_000)
    mels, drawn = {name: _log_mel(sound, rate) for name, sound in sounds.items()}, {}
    for name, mel in mels.items():
        levels = (1 + (mel[::-1] - mels[RECORDINGS].max()) / _RANGE_NATS).clip(0, 1)
        picture = pictures.encode(colormaps["magma"](levels, bytes=True)[..., :3].copy(), "jpeg")
        drawn[name] = _data("image/jpeg", picture), min(1.0, sounds[name].seconds / longest)
    return drawn


def _log_mel(sound: Sound, rate: int) -> np.ndarray:
    """Over the whole band, and fine enough in frequency to show harmonics."""
    rate = max(rate, _PLAYABLE_RATES.start)
    usual = for_recognition(rate)
    config = replace(
        usual, n_fft=4 * usual.n_fft, win_length=2 * usual.win_length, n_mels=144, f_max=rate // 2
    )
    return MelTransform(config).covering(torch.tensor(_playable(sound, rate))).numpy()


def _playable(sound: Sound, rate: int) -> np.ndarray:
    samples = np.nan_to_num(sound.samples[: _LONGEST_SECONDS * sound.rate], posinf=1, neginf=-1)
    return resample(samples, sound.rate, rate)


def _data(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
