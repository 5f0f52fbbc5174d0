"""How a recognizer that takes a window at a time divides long audio."""

from pathlib import Path

import numpy as np
import pytest
import torch

from lt_tts import UserError
from lt_tts.inference.recognizer import WindowRecognizer
from lt_tts.networks import EncoderDecoderNetwork

RATE = 1000


class BurstReader(EncoderDecoderNetwork):
    """Writes the length of each burst of sound, so a burst that is cut in two shows."""

    sample_rate = RATE
    window_seconds = 30

    def transcribe(self, audio, language, beam):
        assert len(audio) <= 30 * RATE and audio.any()
        edges = np.flatnonzero(np.diff(audio > 0.1, prepend=False, append=False))
        return " ".join(map(str, np.diff(edges)[::2])), "en"


@pytest.fixture
def recognizer():
    return WindowRecognizer(BurstReader(), None, torch.device("cpu"), Path())


@pytest.mark.parametrize("chunks", [1, 7, 500])
def test_long_audio_is_cut_only_at_pauses(recognizer, chunks):
    lengths = np.random.default_rng(0).integers(500, 9000, 40)
    parts = [np.concatenate([np.full(length, 0.5), np.full(400, 0.01)]) for length in lengths]
    parts.insert(20, np.zeros(70 * RATE))
    transcripts = list(recognizer.transcribe_stream(np.array_split(np.hstack(parts), chunks), RATE))
    assert transcripts[-1] == " ".join(map(str, lengths))
    assert all(transcripts[-1].startswith(partial) for partial in transcripts)


def test_audio_that_fits_is_not_cut(recognizer):
    assert recognizer.transcribe(np.full(30 * RATE, 0.5), RATE) == "30000"
    with pytest.raises(UserError, match="empty"):
        recognizer.transcribe(np.zeros(0), RATE)
