"""Writing a report as one self-contained HTML file, with embedded audio and no scripts."""

import base64
import io
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from jinja2 import Environment, PackageLoader

from lt_tts import pictures
from lt_tts.audio import MelTransform
from lt_tts.audio.files import Sound, resample
from lt_tts.audio.mel_config import recognition_mel_config
from lt_tts.evaluation.report import RECORDINGS, Report, ScoredUtterance, format_metric
from lt_tts.files.ownership import Owner
from lt_tts.metrics.confusion import COLUMNS, Confusion

# The range of a spectrogram's color scale, as a difference of natural logarithms.
_DYNAMIC_RANGE = 9.0
# Longer audio is truncated on the page.
_MAX_SECONDS = 60
# The sample rates that browsers can play.
_PLAYABLE_RATES = range(8000, 96_001)


def write_page(path: Path, report: Report, owner: Owner) -> None:
    """Render `report` to `path`. `owner` marks the file as one that a later run may replace."""
    environment = Environment(loader=PackageLoader(__package__, ""), autoescape=True)
    template_globals: dict[str, Any] = {
        "encode_audio": _encode_audio,
        "draw_spectrograms": _draw_spectrograms,
        "draw_confusion_matrix": _draw_confusion_matrix,
        "diff_words": _diff_words,
        "format_metric": format_metric,
        "seal": owner.blank_seal,
    }
    template = environment.get_template("page.html", globals=template_globals)
    with owner.writing(path) as file:
        for chunk in template.generate(report=report, RECORDINGS=RECORDINGS, COLUMNS=COLUMNS):
            file.write(chunk.encode(errors="backslashreplace"))


def _diff_words(reference: list[str], hypothesis: list[str]) -> Iterator[tuple[str, str]]:
    """Yield pairs of an HTML tag and words. Wrong words get `mark`, and missing ones `del`."""
    opcodes = SequenceMatcher(None, reference, hypothesis, autojunk=False).get_opcodes()
    for operation, reference_start, reference_end, hypothesis_start, hypothesis_end in opcodes:
        if operation == "delete":
            yield "del", " ".join(reference[reference_start:reference_end])
        else:
            tag = "span" if operation == "equal" else "mark"
            yield tag, " ".join(hypothesis[hypothesis_start:hypothesis_end])


def _encode_audio(sound: Sound) -> str:
    """Return `sound` as a data URL. It uses FLAC, as a lossy codec would add its own artifacts."""
    rate = sound.rate if sound.rate in _PLAYABLE_RATES else 48_000
    samples = _prepare_samples(sound, rate).clip(-1, 1)
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, "PCM_16", format="FLAC")
    return _to_data_url("audio/flac", buffer.getvalue())


def _draw_confusion_matrix(confusion: Confusion) -> str:
    classes, counts = confusion.matrix()
    image = pictures.confusion(classes, counts.numpy())
    return _to_data_url("image/png", pictures.encode(image))


def _draw_spectrograms(item: ScoredUtterance) -> dict[str, tuple[str, float]]:
    """Return each model's spectrogram as a data URL, with its width relative to the longest.

    All of them use the color scale of the recording.
    """
    from matplotlib import colormaps

    sounds = {name: result.sound for name, result in item.results.items() if result.sound}
    max_seconds = min(_MAX_SECONDS, max(sound.seconds for sound in sounds.values()))
    rate = min(max(sound.rate for sound in sounds.values()), 24_000)
    mels = {name: _compute_log_mel(sound, rate) for name, sound in sounds.items()}
    peak = mels[RECORDINGS].max()

    spectrograms = {}
    for name, mel in mels.items():
        levels = (1 + (mel[::-1] - peak) / _DYNAMIC_RANGE).clip(0, 1)
        image = colormaps["magma"](levels, bytes=True)[..., :3].copy()
        url = _to_data_url("image/jpeg", pictures.encode(image, "jpeg"))
        spectrograms[name] = (url, min(1.0, sounds[name].seconds / max_seconds))
    return spectrograms


def _compute_log_mel(sound: Sound, rate: int) -> np.ndarray:
    """Compute a full-band log-mel spectrogram with enough resolution to show the harmonics."""
    rate = max(rate, _PLAYABLE_RATES.start)
    base = recognition_mel_config(rate)
    config = replace(
        base, n_fft=4 * base.n_fft, win_length=2 * base.win_length, n_mels=144, f_max=rate // 2
    )
    return MelTransform(config).covering(torch.tensor(_prepare_samples(sound, rate))).numpy()


def _prepare_samples(sound: Sound, rate: int) -> np.ndarray:
    """Truncate `sound`, replace its values that are not finite, and resample it to `rate`."""
    samples = np.nan_to_num(sound.samples[: _MAX_SECONDS * sound.rate], posinf=1, neginf=-1)
    return resample(samples, sound.rate, rate)


def _to_data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
