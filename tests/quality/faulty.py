"""Clips of the demo corpus with known faults."""

import shutil
from pathlib import Path

import numpy as np
import soxr
from scipy.signal import fftconvolve

from lt_tts.data.readers import DEMO_CORPUS
from tests.speech import DEMO_CLIPS, speech, write

RATE = 22_050


def mix(samples, background, snr_db):
    """Add a background whose power is `snr_db` below the clip's."""
    return samples + background * samples.std() / background.std() * 10 ** (-snr_db / 20)


def with_noise(samples, snr_db=10):
    return mix(samples, np.random.default_rng(0).standard_normal(len(samples)), snr_db)


def with_echo(samples, rt60=0.7):
    """Convolve a clip with noise that falls by 60 dB in `rt60` seconds."""
    seconds = np.arange(RATE) / RATE
    response = np.random.default_rng(0).standard_normal(RATE) * 10 ** (-3 * seconds / rt60)
    echoing = fftconvolve(samples, response)[: len(samples)]
    return 0.5 * echoing / np.abs(echoing).max()


def with_music(samples, snr_db=15):
    """Add a major chord that changes twice a second."""
    seconds = np.arange(len(samples)) / RATE
    roots = 440 * 2 ** (np.array([0, 5, -3, 7, 2, -1])[(2 * seconds).astype(int) % 6] / 12)
    chords = sum(np.sin(2 * np.pi * ratio * roots * seconds) for ratio in (1, 1.26, 1.5, 2))
    return mix(samples, chords, snr_db)


def with_clipping(samples, share=0.05):
    return np.clip(samples / np.quantile(np.abs(samples), 1 - share), -1, 1)


def as_larger_speaker(samples):
    """Lower the pitch and the formants."""
    return soxr.resample(samples, RATE, RATE * 1.45)


CHANGES = {
    "noise": with_noise,
    "echo": with_echo,
    "music": with_music,
    "clipping": with_clipping,
    "speaker": as_larger_speaker,
}


def write_corpus(folder, changes, count=12):
    """Write `count` demo clips, the first of them changed by `changes`, and return their ids."""
    folder = Path(folder)
    (folder / "wavs").mkdir(parents=True)
    rows = (DEMO_CORPUS / "metadata.csv").read_text().splitlines()
    ids = [clip.stem for clip in DEMO_CLIPS[:count]]
    rows = [row for row in rows if row.partition("|")[0] in ids]
    (folder / "metadata.csv").write_text("\n".join(rows))
    for clip in DEMO_CLIPS[:count]:
        shutil.copy(clip, folder / "wavs")
    for index, change in enumerate(changes):
        write(folder / "wavs" / DEMO_CLIPS[index].name, change(speech(index)))
    return ids
