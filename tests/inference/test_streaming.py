"""Streaming a vocoder gives the same audio as a single pass, in bounded memory."""

import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
import torch

import lt_tts
from lt_tts import UserError
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.inference import streaming
from tests.cli.commands import ROOT
from tests.speech import speech
from tests.vocoders import DISTINCT_VOCODERS


def split_randomly(values, max_size):
    """Split `values` along the last axis into chunks of random sizes, some of them empty."""
    cuts = np.cumsum(
        np.random.default_rng(0).integers(0, max_size + 1, 3 * values.shape[-1] // max_size + 9)
    )
    return np.split(values, cuts, axis=-1)


def noise_for(generator, frames, seed=0):
    if not generator.noise_channels:
        return []
    shape = (1, generator.noise_channels)
    if generator.noise_per_frame:
        shape = (1, frames, generator.noise_channels)
    return [torch.tensor(np.random.default_rng(seed).standard_normal(shape, np.float32))]


def one_pass(vocoder, mel, seed=0):
    mel, generator = vocoder._mel.standardized(torch.as_tensor(mel)), vocoder._generator
    return generator(mel[None], *noise_for(generator, mel.shape[1], seed))[0].numpy()


@pytest.mark.parametrize("model", DISTINCT_VOCODERS)
def test_streams_and_long_inputs_equal_one_pass(model, vocoders, monkeypatch):
    monkeypatch.setattr(streaming, "MAX_FRAMES_PER_PASS", 40)
    vocoder, audio = lt_tts.load(vocoders(model)), speech()[:33_333]
    mel = vocoder.mel(audio, 22_050)
    expected = one_pass(vocoder, mel, seed=3)
    assert expected.std() > 1e-3
    np.testing.assert_allclose(vocoder.decode(mel, seed=3), expected, atol=1e-4)
    pieces = list(vocoder.decode_stream(split_randomly(mel, 9), seed=3))
    assert len(pieces) > 10
    np.testing.assert_allclose(np.concatenate(pieces), expected, atol=1e-4)

    resampled = torch.tensor(soxr.resample(audio, 24_000, 22_050))
    expected = one_pass(vocoder, vocoder._mel.covering(resampled))[: len(resampled)]
    pieces = vocoder.vocode_stream(split_randomly(audio, 3000), 24_000)
    np.testing.assert_allclose(np.concatenate(list(pieces)), expected, atol=1e-4)
    assert len(vocoder.vocode(audio[:5], 22_050)) == 5


@pytest.mark.parametrize("centered", [False, True])
@pytest.mark.parametrize(("n_fft", "hop"), [(64, 16), (64, 64), (63, 25)])
def test_streamed_mels_of_every_length(n_fft, hop, centered):
    framing = {"n_fft": n_fft, "win_length": n_fft, "hop_length": hop, "centered": centered}
    transform = MelTransform(MelConfig(n_mels=4, **framing))
    for length in range(1, 200):
        audio = torch.randn(length)
        for size in (7, 1000):
            pieces = list(streaming.stream_mels(audio.split(size), transform))
            torch.testing.assert_close(torch.cat(pieces, dim=1), transform.covering(audio))


def test_audio_comes_before_the_input_ends(vocoders):
    vocoder, requests = lt_tts.load(vocoders("hifigan")), []

    def endless_mels():
        while True:
            requests.append(1)
            yield np.zeros((80, 1))

    assert len(next(vocoder.decode_stream(endless_mels()))) == 256
    assert len(requests) == vocoder._generator.context_frames + 1


def test_an_array_is_not_a_stream(vocoders):
    with pytest.raises(UserError, match=r"Give \[array\]"):
        lt_tts.load(vocoders("hifigan")).vocode_stream(speech(), 22_050)


@pytest.mark.skipif(sys.platform != "linux", reason="the units of ru_maxrss differ")
@pytest.mark.slow
def test_an_hour_takes_no_more_memory_than_a_minute(vocoders):
    peaks, minute = [], np.resize(speech(), 60 * 8000)
    for minutes in (1, 60):
        with soundfile.SoundFile("in.wav", "w", 8000, 1) as file:
            for _ in range(minutes):
                file.write(minute)
        # A small parent measures it, because a process inherits its parent's peak memory.
        script = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        vocode = [
            sys.executable,
            "-m",
            "lt_tts",
            "vocode",
            vocoders("vocos"),
            "in.wav",
            "-o",
            "out",
        ]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        output = subprocess.check_output([sys.executable, "-c", script, *vocode], env=environment)
        peaks.append(int(output.split()[-1]) / 1024)
        assert soundfile.info("out/in.wav").frames == minutes * 60 * 22_050
    assert peaks[1] < peaks[0] + 80  # In MB. The hour's samples alone take 300.


def test_a_whole_recording_takes_one_pass(vocoders):
    vocoder, audio, passes = lt_tts.load(vocoders("melgan")), speech()[:33_333], []
    vocoder._generator.register_forward_hook(
        lambda _, inputs, __: passes.append(inputs[0].shape[2])
    )
    vocoder.vocode(audio, 22_050)
    vocoder.decode(vocoder.mel(audio, 22_050))
    assert passes == [131, 130]
