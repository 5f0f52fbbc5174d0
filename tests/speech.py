"""Audio for tests: clips of the demo corpus, and synthetic tones."""

import shutil

import numpy as np
import soundfile

from lt_tts.data.readers import DEMO_CORPUS

DEMO_CLIPS = sorted((DEMO_CORPUS / "wavs").glob("*.flac"))


def speech(index=0):
    """Return the samples of a demo clip, at 22,050 Hz."""
    return soundfile.read(DEMO_CLIPS[index], dtype="float32")[0]


def tone(hz, seconds, rate):
    """Return a sine wave with an amplitude of 0.5."""
    phases = 2 * np.pi * hz * np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(phases)).astype("float32")


def write(path, samples, rate=22_050, **options):
    """Write an audio file with soundfile, creating its folder, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def folder_of_speech(folder, count):
    """Copy the first `count` demo clips into `folder`, and return the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for clip in DEMO_CLIPS[:count]:
        shutil.copy(clip, folder)
    return folder


def strongest_hz(samples, rate):
    """Return the frequency of the highest peak in the spectrum."""
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)
