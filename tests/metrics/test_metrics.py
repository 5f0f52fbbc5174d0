"""Tests that compare the vocoder metrics with independent implementations."""

import math
import os
import sys
from unittest.mock import Mock

import librosa
import numpy as np
import pesq
import pystoi
import pytest
import scipy.fft
import soxr
import torch

from lt_tts import UserError, metrics
from lt_tts.audio import MelConfig
from lt_tts.metrics import vocoder_scores
from tests.speech import speech, tone

MEL = MelConfig(centered=True)
# The wav2vec distances need a pretrained model, and the use of codebooks takes codes, not audio.
TESTED_ELSEWHERE = {"Wav2VecDistances", "CodebookUse"}
METRIC_CLASSES = [
    getattr(metrics, name) for name in metrics.__all__ if name not in TESTED_ELSEWHERE
]


def make_pairs(count=3):
    """Return noisy utterances and their originals. They differ in length and in noise level."""
    rng = np.random.default_rng(0)
    fakes = []
    reals = []
    for index in range(count):
        real = speech(index)[: 30_000 + 5000 * index]
        noise = rng.normal(0, 0.01 * (index + 1), len(real)).astype("f4")
        fakes.append(real + noise)
        reals.append(real)
    return fakes, reals


def compute_metric(metric_class, fakes, reals, mel=MEL):
    metric = metric_class(mel)
    metric.update(list(map(torch.tensor, fakes)), list(map(torch.tensor, reals)))
    return float(metric.compute())


def log_mel(audio):
    mel = librosa.feature.melspectrogram(
        y=audio, n_fft=1024, hop_length=256, n_mels=80, fmax=8000, power=1, pad_mode="reflect"
    )
    return np.log(mel.clip(1e-5))


def mel_l1(fake, real):
    return np.abs(log_mel(fake) - log_mel(real)).mean()


def cepstral_distortion(fake, real):
    """Compute the RMS difference in decibels between spectra smoothed to 13 cepstra."""
    cepstra = scipy.fft.dct(log_mel(fake) - log_mel(real), axis=0)
    cepstra[0] = cepstra[14:] = 0
    decibels = 20 / np.log(10) * scipy.fft.idct(cepstra, axis=0)
    return np.sqrt((decibels**2).mean(axis=0)).mean()


def stft_distance(fake, real):
    total = 0
    for n_fft, hop, window in ((1024, 120, 600), (2048, 240, 1200), (512, 50, 240)):
        settings = {"n_fft": n_fft, "hop_length": hop, "win_length": window, "pad_mode": "reflect"}
        predicted = abs(librosa.stft(fake, **settings)).clip(1e-7**0.5)
        target = abs(librosa.stft(real, **settings)).clip(1e-7**0.5)
        convergence = np.linalg.norm(predicted - target) / np.linalg.norm(target)
        total += convergence + abs(np.log(predicted / target)).mean()
    return total / 3


def wide_band_pesq(fake, real):
    return pesq.pesq(
        16_000, soxr.resample(real, 22_050, 16_000), soxr.resample(fake, 22_050, 16_000)
    )


@pytest.mark.parametrize(
    ("metric_class", "reference"),
    [
        (metrics.MelDistance, mel_l1),
        (metrics.MelCepstralDistortion, cepstral_distortion),
        (metrics.STFTDistance, stft_distance),
        (metrics.STOI, lambda fake, real: pystoi.stoi(real, fake, 22_050)),
        (metrics.PESQ, wide_band_pesq),
    ],
)
def test_metric_matches_reference_implementation(metric_class, reference):
    expected = np.mean(list(map(reference, *make_pairs())))
    assert compute_metric(metric_class, *make_pairs()) == pytest.approx(expected, rel=1e-3)


def test_pitch_is_tracked_once_for_both_metrics(monkeypatch):
    track_pitch = Mock(wraps=vocoder_scores.track_pitch)
    monkeypatch.setattr(vocoder_scores, "track_pitch", track_pitch)
    fake = [tone(211, 1, 22_050)]
    real = [tone(223, 1, 22_050)]
    for metric_class in (metrics.PitchError, metrics.VoicingF1):
        compute_metric(metric_class, fake, real)
    assert track_pitch.call_count == 2


def test_pitch_and_voicing_of_known_tones():
    def make_melody(*hertz):
        return [np.concatenate([tone(hz, 1, 22_050) for hz in hertz])]

    real = make_melody(200, 200, 200, 0)
    fake = make_melody(200 * 2 ** (1 / 12), 200, 0, 0)
    assert compute_metric(metrics.PitchError, fake, real) == pytest.approx(50, abs=2)
    assert compute_metric(metrics.VoicingF1, fake, real) == pytest.approx(2 * 2 / (2 + 3), abs=0.01)


@pytest.mark.parametrize("metric_class", [metrics.STOI, metrics.PESQ])
def test_unscorable_recordings_are_not_counted(metric_class):
    fakes, reals = make_pairs(1)
    unscorable = [reals[0][:2000], np.zeros(30_000, "f4")]  # One is too short, and one is silent.
    if metric_class is metrics.STOI:
        unscorable.append(np.pad(reals[0][9000:10_000], 20_000))  # This has too little speech.
    assert compute_metric(metric_class, fakes + unscorable, reals + unscorable) == compute_metric(
        metric_class, fakes, reals
    )
    assert compute_metric(metric_class, [0 * reals[0]], reals) == pytest.approx(
        0 if metric_class is metrics.STOI else 1
    )


def test_pesq_handles_long_and_narrow_band_audio():
    audio = [np.resize(soxr.resample(speech(), 22_050, 8000), 8000 * 100)]
    assert compute_metric(metrics.PESQ, audio, audio, MEL.at_rate(8000)) > 4.4


@pytest.mark.filterwarnings("ignore:.*before the ``update``")
@pytest.mark.parametrize("metric_class", METRIC_CLASSES)
def test_short_non_finite_and_mismatched_input(metric_class):
    very_short = [np.full(3, 0.1, "f4")]
    value = compute_metric(metric_class, very_short, very_short)
    assert math.isnan(value) or value == 0
    assert math.isnan(
        compute_metric(metric_class, [np.full(30_000, np.nan, "f4")], [speech()[:30_000]])
    )
    with pytest.raises(UserError, match="with the same length"):
        compute_metric(metric_class, [speech()[:-1]], [speech()])


def test_missing_extra_is_reported(monkeypatch):
    monkeypatch.setitem(sys.modules, "pystoi", None)
    with pytest.raises(UserError, match=r"\[metrics\]"):
        metrics.STOI(MEL)


def score_on_rank():
    rank = int(os.environ["LOCAL_RANK"])
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("gloo", rank=rank, world_size=2)
    fakes, reals = make_pairs()
    return [
        compute_metric(metric_class, fakes[rank::2], reals[rank::2])
        for metric_class in METRIC_CLASSES
    ]


def test_uneven_split_over_two_ranks_matches_one_process(two_ranks):
    expected = [compute_metric(metric_class, *make_pairs()) for metric_class in METRIC_CLASSES]
    assert two_ranks.run(score_on_rank) == [pytest.approx(expected, rel=1e-5)] * 2
