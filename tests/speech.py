"""Corpora for tests, made from the embedded one."""

import shutil

import numpy as np
import soundfile

from lt_tts.data.readers import DEMO_CORPUS

DEMO_CLIPS = sorted((DEMO_CORPUS / "wavs").glob("*.flac"))


def speech(index=0):
    return soundfile.read(DEMO_CLIPS[index], dtype="float32")[0]


def tone(hz, seconds, rate):
    return (0.5 * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)).astype(
        "float32"
    )


def write(path, samples, rate=22_050, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def folder_of_speech(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for clip in DEMO_CLIPS[:count]:
        shutil.copy(clip, folder)
    return folder


def strongest_hz(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)
