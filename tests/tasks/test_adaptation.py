"""Tests of adapting a VITS to a new speaker."""

from pathlib import Path

import librosa
import numpy as np
import pytest
import soundfile
import torch

from lt_tts import load
from lt_tts.audio import MelConfig
from lt_tts.data.utterance import Utterance
from lt_tts.models.vits.adaptation.calibration import measure_bandwidth
from lt_tts.models.vits.adaptation.pairs import match_frames
from tests.cli.commands import command, load_weights, metric
from tests.vits import adapt
from tests.voices import tone_corpus


def test_frames_are_matched_to_their_repetitions():
    envelopes = 10 * torch.randn(30, 20, generator=torch.Generator().manual_seed(0))
    repeats = torch.tensor([1, 3, 5] * 10)
    indices = match_frames(envelopes, envelopes.repeat_interleave(repeats, dim=0))
    assert torch.equal(indices, repeats.cumsum(0) - 1 - repeats // 2)


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ([(8000, 8000), (22_050, 22_050), (22_050, 22_050)], 8000),
        ([(22_050, 22_050), (8000, 8000), (8000, 8000)], 3600),
        ([(8000, 22_050)], 3600),
    ],
)
def test_bandwidth_is_that_of_most_recordings(rates, expected):
    utterances = []
    for number, (recorded_rate, saved_rate) in enumerate(rates):
        noise = np.random.default_rng(number).normal(0, 0.1, recorded_rate)
        samples = librosa.resample(noise, orig_sr=recorded_rate, target_sr=saved_rate)
        soundfile.write(f"{number}.wav", samples, saved_rate)
        utterances.append(Utterance(str(number), f"{number}.wav", ""))
    assert measure_bandwidth(utterances, MelConfig()) == expected


def test_adaptation_learns_resumes_exactly_and_exports(vits):
    tone_corpus(Path("me"), 10, ("me",))
    common = [
        "data.path=me",
        f"init_from={vits}",
        "trainer.val_check_interval=10",
        "model.update.schedule.length=980",
    ]
    adapt(*common, "run_dir=whole", "trainer.max_steps=40", "samples.count=1")
    for steps in (10, 40):
        adapt(*common, "run_dir=parts", f"trainer.max_steps={steps}")
    torch.testing.assert_close(load_weights("parts"), load_weights("whole"), rtol=0, atol=0)
    assert metric("whole", "val/loss")[40] < metric("whole", "val/loss")[10]

    command("export", "whole", "-o", "exported")
    assert np.array_equal(load("exported").speak("bad"), load("whole").speak("bad"))
    assert "timbre filter is left out" in adapt("data.path=me", "init_from=exported").out


def test_unsupported_requests_are_refused(vits, tones, voices):
    tone_corpus(Path("me"), 4, ("me",))
    valid = ["data.path=me", f"init_from={vits}"]
    for overrides, message in [
        ([f"data.path={tones}", f"init_from={vits}"], "Give it one speaker's recordings"),
        ([*valid, "data.mel.n_mels=20"], "Leave data.mel out"),
        (["data.path=me", f"init_from={voices('conv_voice')}"], "is not a VITS"),
        (
            [*valid, "data.text={phonemes:true,language:en-us}"],
            "reads characters, and adaptation cannot change that",
        ),
        (["data.path=me"], "Set data.text.language"),
        ([*valid, "model.timbre.limit=0"], "model.timbre.limit must be a number, at least 0.01"),
        ([*valid, "model.timbre.kernel=4"], "kernel must be odd"),
        ([*valid, "+model.timbre.cepstrum=8"], "Did you mean cepstra?"),
    ]:
        assert message in adapt(*overrides, status=2).err
