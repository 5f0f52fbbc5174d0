"""Long recordings made of the demo's sentences, and a stand-in for Whisper that knows them."""

from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from lt_tts.metrics.whisper import Whisper
from tests.speech import write

RATE = 22_050
UTTERANCES = read_corpus(DEMO_CORPUS).utterances
SENTENCES = [utterance.text for utterance in UTTERANCES]


@cache
def samples_of(number):
    return soundfile.read(UTTERANCES[number].audio, dtype="float32")[0]


def record(name, *numbers, text=True):
    """Write a recording of these sentences, with long pauses, and its text beside it."""
    path = write(Path(name), np.concatenate([np.pad(samples_of(n), 14_000) for n in numbers]), RATE)
    if text:
        path.with_suffix(".txt").write_text("\n".join(SENTENCES[n] for n in numbers))
    return path


def find_speech(path, _report):
    """Like Silero VAD, but quick: the pauses of `record` are digital silence."""
    samples, rate = soundfile.read(path)
    sounding = np.flatnonzero(samples)
    runs = np.split(sounding, np.flatnonzero(np.diff(sounding) > rate) + 1)
    return [(run[0] / rate, run[-1] / rate) for run in runs if len(run)]


def transcribe(_whisper, sound, *_):
    """Recognise a sentence by its samples. The result is in lower case, unlike its text."""
    peak = np.abs(sound.samples).argmax()
    excerpt = sound.samples[peak : peak + 16].tobytes()
    known = (text for n, text in enumerate(SENTENCES) if excerpt in samples_of(n).tobytes())
    return next(known, "").lower()


def replace_whisper(monkeypatch):
    monkeypatch.setattr(Whisper, "__init__", lambda *_, **__: None)
    monkeypatch.setattr(Whisper, "code_of", lambda *_: "en")
    monkeypatch.setattr(Whisper, "language_of", lambda *_: "en")
    monkeypatch.setattr(Whisper, "transcribe", transcribe)


def replace_models(monkeypatch):
    replace_whisper(monkeypatch)
    monkeypatch.setattr("lt_tts.preparing.pipeline.find_speech", find_speech)
