"""Long recordings made from the demo's sentences, and fast fakes of the models that read them."""

from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from rapidfuzz.distance import Levenshtein

from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from lt_tts.metrics.whisper import Whisper
from lt_tts.text.alphabet import plain_words
from tests.speech import write

RATE = 22_050
UTTERANCES = read_corpus(DEMO_CORPUS).utterances
SENTENCES = [utterance.text for utterance in UTTERANCES]


@cache
def load_samples(number):
    return soundfile.read(UTTERANCES[number].audio, dtype="float32")[0]


def record(name, *numbers, text=True):
    """Write a recording of these sentences, with long pauses, and its text beside it."""
    path = write(
        Path(name), np.concatenate([np.pad(load_samples(n), 14_000) for n in numbers]), RATE
    )
    if text:
        path.with_suffix(".txt").write_text("\n".join(SENTENCES[n] for n in numbers))
    return path


def find_speech(path, _report):
    """Replace Silero VAD. The pauses that `record` writes are digital silence."""
    samples, rate = soundfile.read(path)
    nonzero = np.flatnonzero(samples)
    runs = np.split(nonzero, np.flatnonzero(np.diff(nonzero) > rate) + 1)
    return [(run[0] / rate, run[-1] / rate) for run in runs if len(run)]


def transcribe(_whisper, sound, *_):
    """Replace Whisper. Identify a sentence by its samples, and return its text in lowercase."""
    peak = np.abs(sound.samples).argmax()
    excerpt = sound.samples[peak : peak + 16].tobytes()
    known = (text for n, text in enumerate(SENTENCES) if excerpt in load_samples(n).tobytes())
    return next(known, "").lower()


def time_tokens(_whisper, sound, _language, text):
    """Replace Whisper's timing. Spread the words evenly over the clip."""
    words = text.split()
    return list(zip(words, np.linspace(0, sound.seconds, len(words) + 2)[1:-1], strict=True))


def score(whisper, sound, _language, texts, _context):
    """Replace Whisper's scores. The closer a text is to the sentence, the more likely it is."""
    return score_against(transcribe(whisper, sound), texts)


def score_against(spoken, texts):
    return [-3.0 * Levenshtein.distance(plain_words(spoken), plain_words(text)) for text in texts]


def replace_whisper(monkeypatch):
    """Replace Whisper with a fake that needs no download."""
    monkeypatch.setattr(Whisper, "__init__", lambda *_, **__: None)
    monkeypatch.setattr(Whisper, "get_language_code", lambda *_: "en")
    monkeypatch.setattr(Whisper, "detect_language", lambda *_: "en")
    monkeypatch.setattr(Whisper, "transcribe", transcribe)
    monkeypatch.setattr(Whisper, "time_tokens", time_tokens)
    monkeypatch.setattr(Whisper, "score", score)


def replace_models(monkeypatch):
    """Replace both Whisper and Silero VAD with fakes."""
    replace_whisper(monkeypatch)
    monkeypatch.setattr("lt_tts.preparing.pipeline.find_speech", find_speech)
