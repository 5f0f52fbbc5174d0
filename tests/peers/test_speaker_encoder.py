"""The speaker encoder of the `speakers` extra, compared with Resemblyzer's own code."""

import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import soxr
import torch

from lt_tts.quality.encoder import _load_model, embed_speaker
from tests.cli.commands import command
from tests.quality.faulty import RATE, write_corpus
from tests.quality.test_corpora import check_faults
from tests.speech import speech

pytestmark = pytest.mark.peers


def test_embedding_matches_resemblyzer(monkeypatch):
    monkeypatch.setitem(sys.modules, "webrtcvad", ModuleType("webrtcvad"))
    from resemblyzer import VoiceEncoder, wav_to_mel_spectrogram

    # This is one segment, without a pause.
    samples = soxr.resample(speech(), RATE, 16_000)[2000:][: 400 + 159 * 160]
    samples /= samples.std()
    _load_model.cache_clear()
    random_state = torch.get_rng_state()
    embedding = np.frombuffer(embed_speaker(samples), np.float16).astype(np.float32)
    assert torch.equal(torch.get_rng_state(), random_state)

    # librosa centers its frames, so after this padding its third frame is the first of lt_tts.
    mels = wav_to_mel_spectrogram(np.pad(0.05 * samples, (120, 0)))[2:162]
    with torch.no_grad():
        expected = VoiceEncoder("cpu", verbose=False)(torch.from_numpy(mels)[None])[0]
    assert embedding @ expected.numpy() > 0.999


def test_check_uses_the_encoder():
    def as_other_speaker(samples):
        return soxr.resample(samples, RATE, RATE * 1.3)

    ids = write_corpus(Path("me"), [as_other_speaker] * 3)
    assert check_faults("me") == {name: ["speaker"] for name in ids[:3]}
    assert "Not checked" not in command("check", "me").out
