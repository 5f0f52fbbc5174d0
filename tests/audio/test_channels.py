"""Stereo recordings, whose channels are averaged unless they would cancel."""

from pathlib import Path

import av
import numpy as np
import pytest

from lt_tts.audio.files import describe_decoding, read_audio, resample
from lt_tts.audio.scanning import read_span
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from tests.speech import speech, write

RATE = 22_050


def write_stereo(name, left, right):
    return write(Path(name), np.stack([left, right], axis=1), subtype="FLOAT")


def noise(seconds, seed):
    return np.random.default_rng(seed).normal(0, 1e-3, seconds * RATE).astype(np.float32)


@pytest.mark.parametrize(("left_gain", "right_gain"), [(1, -1), (1, -0.97), (-0.6, 1)])
def test_louder_of_two_opposite_channels_is_used_throughout(left_gain, right_gain):
    # The hiss is the same in both channels or independent, and it fills whole blocks.
    left = np.concatenate([noise(15, 0), left_gain * speech(), noise(15, 1)])
    right = np.concatenate([noise(15, 0), right_gain * speech(), noise(15, 2) / 2])
    path = write_stereo("a.wav", left, right)
    louder = left if left_gain == 1 else right
    assert np.array_equal(read_audio(path)[0], louder)
    assert np.array_equal(read_span(path, (30, 33)).samples, louder[30 * RATE : 33 * RATE])
    assert describe_decoding(path)


@pytest.mark.parametrize(
    "kind", ["same", "panned", "one side", "delayed", "two speakers", "offset"]
)
def test_ordinary_stereo_is_averaged_exactly(kind):
    left = speech()
    right = {
        "same": left,
        "panned": left / 3,
        "one side": np.zeros_like(left),
        "delayed": np.roll(left, 20),
        "two speakers": np.resize(speech(1), len(left)),
        "offset": left - 0.4,
    }[kind]
    left = left + 0.4 if kind == "offset" else left
    path = write_stereo("a.wav", left, right)
    assert np.array_equal(read_audio(path)[0], (left + right) / 2)
    assert not describe_decoding(path)


def test_opposite_channels_are_found_after_lossy_compression():
    samples = resample(speech(), RATE, 48_000)
    with av.open("a.m4a", "w") as container:
        track = container.add_stream("aac", 48_000, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.stack([samples, -0.97 * samples]), "fltp", "stereo")
        frame.sample_rate = 48_000
        frame.pts = 0
        container.mux(track.encode(frame) + track.encode())
    decoded, _ = read_audio(Path("a.m4a"))
    assert np.std(decoded[: len(samples)] - samples) < samples.std() / 4


def test_audio_that_was_cached_as_an_average_is_decoded_again(monkeypatch):
    for number in range(2):
        write_stereo(f"me/{number}.wav", speech(number), -0.97 * speech(number))
    config = DataConfig(path="me")
    with monkeypatch.context() as patch:
        patch.setattr("lt_tts.data.cache.audio._VERSION", 2)
        patch.setattr("lt_tts.audio.decoders._choose_channel", lambda *_: None)
        patch.setattr("lt_tts.audio.scanning._Statistics.find_defect", lambda _: None)
        before = Recordings.prepare(config)
    after = Recordings.prepare(config)
    (clip,) = after.split.train
    assert np.array_equal(after.audio[clip], speech(int(clip.utterance.id)))
    assert after.identity() == before.identity()
