"""Tests of Griffin-Lim reconstruction."""

import librosa
import pytest
import torch

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.griffin_lim import griffin_lim
from tests.speech import speech

CONFIGS = [
    MelConfig(),
    MelConfig.preset("parallel_wavegan"),
    MelConfig.preset("vocos"),
    MelConfig(n_fft=1024, win_length=800, hop_length=200),
]


def mel_distance(transform, audio, mel):
    """Return the mean absolute difference, in nats, between `mel` and the mels of `audio`."""
    frames = mel.shape[1]
    nats = 1 if transform.config.log == "ln" else 2.303
    return nats * float((transform(audio)[:, :frames] - mel).abs()[:, 2:-2].mean())


@pytest.mark.parametrize("config", CONFIGS)
def test_reconstruction_matches_input_mels(config):
    transform = MelTransform(config)
    mel = transform(torch.from_numpy(speech()[:30_000]))
    audio = griffin_lim(mel, transform)
    assert len(audio) == mel.shape[1] * config.hop_length
    assert mel_distance(transform, audio, mel) < 0.15
    assert len(griffin_lim(mel[:, :1], transform)) == config.hop_length


def test_reconstruction_is_at_least_as_close_as_librosa():
    transform = MelTransform(MelConfig(centered=True))
    mel = transform(torch.from_numpy(speech()[:30_000]))
    librosa_audio = librosa.feature.inverse.mel_to_audio(
        mel.exp().numpy(), n_fft=1024, hop_length=256, power=1, fmax=8000, length=30_000
    )
    audio = griffin_lim(mel, transform)
    assert mel_distance(transform, audio, mel) <= mel_distance(
        transform, torch.from_numpy(librosa_audio), mel
    )
