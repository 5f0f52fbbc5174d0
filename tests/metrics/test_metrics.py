import math
import os
import sys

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
from tests.speech import speech, tone

MEL = MelConfig(centered=True)
# The wav2vec distances need a model, so tests/peers has them.
EVERY = [getattr(metrics, name) for name in metrics.__all__ if name != "Wav2VecDistances"]


def pairs(count=3):
    """Of different lengths and different amounts of noise."""
    reals = [speech(index)[: 30_000 + 5000 * index] for index in range(count)]
    hiss = np.random.default_rng(0)
    return [
        r + hiss.normal(0, 0.01 * (n + 1), len(r)).astype("f4") for n, r in enumerate(reals)
    ], reals


def score(kind, fakes, reals, mel=MEL):
    metric = kind(mel)
    metric.update([*map(torch.tensor, fakes)], [*map(torch.tensor, reals)])
    return float(metric.compute())


def log_mel(audio):
    mel = librosa.feature.melspectrogram(
        y=audio, n_fft=1024, hop_length=256, n_mels=80, fmax=8000, power=1, pad_mode="reflect"
    )
    return np.log(mel.clip(1e-5))


def mel_l1(fake, real):
    return np.abs(log_mel(fake) - log_mel(real)).mean()


def cepstral_distortion(fake, real):
    """The root mean square, in decibels, between spectra smoothed to 13 cepstra."""
    cepstra = scipy.fft.dct(log_mel(fake) - log_mel(real), axis=0)
    cepstra[0] = cepstra[14:] = 0
    decibels = 20 / np.log(10) * scipy.fft.idct(cepstra, axis=0)
    return np.sqrt((decibels**2).mean(axis=0)).mean()


def stft_distance(fake, real):
    total = 0
    for n_fft, hop, window in ((1024, 120, 600), (2048, 240, 1200), (512, 50, 240)):
        settings = {"n_fft": n_fft, "hop_length": hop, "win_length": window, "pad_mode": "reflect"}
        made, true = (abs(librosa.stft(a, **settings)).clip(1e-7**0.5) for a in (fake, real))
        total += (
            np.linalg.norm(made - true) / np.linalg.norm(true) + abs(np.log(made / true)).mean()
        )
    return total / 3


def wide_band_pesq(fake, real):
    return pesq.pesq(16_000, *(soxr.resample(a, 22_050, 16_000) for a in (real, fake)))


@pytest.mark.parametrize(
    ("kind", "oracle"),
    [
        (metrics.MelDistance, mel_l1),
        (metrics.MelCepstralDistortion, cepstral_distortion),
        (metrics.STFTDistance, stft_distance),
        (metrics.STOI, lambda fake, real: pystoi.stoi(real, fake, 22_050)),
        (metrics.PESQ, wide_band_pesq),
    ],
)
def test_the_mean_over_utterances(kind, oracle):
    expected = np.mean(list(map(oracle, *pairs())))
    assert score(kind, *pairs()) == pytest.approx(expected, rel=1e-3)


def test_pitch_is_tracked_once_for_both_of_its_scores(monkeypatch):
    tracked, track = [], metrics.vocoder_scores.track_pitch
    monkeypatch.setattr(
        metrics.vocoder_scores, "track_pitch", lambda *a: tracked.append(a) or track(*a)
    )
    fake, real = [tone(211, 1, 22_050)], [tone(223, 1, 22_050)]
    for kind in (metrics.PitchError, metrics.VoicingF1):
        score(kind, fake, real)
    assert len(tracked) == 2


def test_pitch_and_voicing_of_known_tones():
    def sung(*hertz):
        return [np.concatenate([tone(hz, 1, 22_050) for hz in hertz])]

    real, fake = sung(200, 200, 200, 0), sung(200 * 2 ** (1 / 12), 200, 0, 0)
    assert score(metrics.PitchError, fake, real) == pytest.approx(50, abs=2)
    assert score(metrics.VoicingF1, fake, real) == pytest.approx(2 * 2 / (2 + 3), abs=0.01)


@pytest.mark.parametrize("kind", [metrics.STOI, metrics.PESQ])
def test_what_a_listener_cannot_judge_is_not_counted(kind):
    fakes, reals = pairs(1)
    unjudged = [reals[0][:2000], np.zeros(30_000, "f4"), np.pad(reals[0][9000:10_000], 20_000)]
    unjudged = unjudged[: 3 if kind is metrics.STOI else 2]
    assert score(kind, fakes + unjudged, reals + unjudged) == score(kind, fakes, reals)
    assert score(kind, [0 * reals[0]], reals) == pytest.approx(0 if kind is metrics.STOI else 1)


def test_pesq_takes_long_and_narrow_band_audio():
    audio = [np.resize(soxr.resample(speech(), 22_050, 8000), 8000 * 100)]
    assert score(metrics.PESQ, audio, audio, MEL.at_rate(8000)) > 4.4


@pytest.mark.filterwarnings("ignore:.*before the ``update``")
@pytest.mark.parametrize("kind", EVERY)
def test_odd_input(kind):
    blip = [np.full(3, 0.1, "f4")]
    assert math.isnan(value := score(kind, blip, blip)) or value == 0
    assert math.isnan(score(kind, [np.full(30_000, np.nan, "f4")], [speech()[:30_000]]))
    with pytest.raises(UserError, match="of one length"):
        score(kind, [speech()[:-1]], [speech()])


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pystoi", None)
    with pytest.raises(UserError, match=r"\[metrics\]"):
        metrics.STOI(MEL)


def scored_on_a_rank():
    rank = int(os.environ["LOCAL_RANK"])
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("gloo", rank=rank, world_size=2)
    return [score(kind, *(side[rank::2] for side in pairs())) for kind in EVERY]


def test_uneven_shares_on_two_ranks_give_the_score_of_the_whole(two_ranks):
    expected = [score(kind, *pairs()) for kind in EVERY]
    assert two_ranks.run(scored_on_a_rank) == [pytest.approx(expected, rel=1e-5)] * 2
