from pathlib import Path

import librosa
import numpy as np
import pytest
import soundfile
import torch

from lt_tts import load
from lt_tts.audio import MelConfig
from lt_tts.data.utterance import Utterance
from lt_tts.models.vits.adaptation.calibration import recorded_band
from lt_tts.models.vits.adaptation.data import _warp
from tests.cli.commands import command, metric, weights_in
from tests.vits import adapt
from tests.voices import tone_corpus


def test_the_warping_path_is_librosas():
    distances = np.random.default_rng(0).random((23, 31), np.float32)
    totals, path = librosa.sequence.dtw(C=distances)
    places, cost = _warp(distances)
    assert abs(cost - totals[-1, -1] / 31) < 1e-5
    assert list(places) == [int(path[path[:, 0] == row, 1].mean() + 0.5) for row in range(23)]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([(8000, 8000), (22_050, 22_050), (22_050, 22_050)], 8000),
        ([(22_050, 22_050), (8000, 8000), (8000, 8000)], 3600),
        ([(8000, 22_050)], 3600),
    ],
)
def test_the_band_is_that_of_most_recordings(files, expected):
    utterances = []
    for number, (recorded_at, saved_at) in enumerate(files):
        noise = np.random.default_rng(number).normal(0, 0.1, recorded_at)
        samples = librosa.resample(noise, orig_sr=recorded_at, target_sr=saved_at)
        soundfile.write(f"{number}.wav", samples, saved_at)
        utterances.append(Utterance(str(number), f"{number}.wav", ""))
    assert recorded_band(utterances, MelConfig()) == expected


def test_it_learns_resumes_exactly_and_exports(vits):
    tone_corpus(Path("me"), 10, ("me",))
    common = "data.path=me", f"init_from={vits}", "trainer.val_check_interval=10"
    common += ("model.update.schedule.length=980",)
    adapt(*common, "run_dir=whole", "trainer.max_steps=40", "samples.count=1")
    for steps in (10, 40):
        adapt(*common, "run_dir=parts", f"trainer.max_steps={steps}")
    torch.testing.assert_close(weights_in("parts"), weights_in("whole"), rtol=0, atol=0)
    assert metric("whole", "val/envelope")[40] < metric("whole", "val/envelope")[10]
    command("export", "whole", "-o", "exported")
    assert np.array_equal(load("exported").speak("bad"), load("whole").speak("bad"))
    assert "timbre filter is left out" in adapt("data.path=me", "init_from=exported").out


def test_what_it_cannot_do_is_refused(vits, tones, voices):
    tone_corpus(Path("me"), 4, ("me",))
    for overrides, message in [
        ((f"data.path={tones}", f"init_from={vits}"), "Give it one speaker's recordings"),
        (("data.path=me", f"init_from={vits}", "data.mel.n_mels=20"), "Leave data.mel out"),
        (("data.path=me", f"init_from={voices('conv_voice')}"), "is not a VITS"),
        (
            ("data.path=me", f"init_from={vits}", "data.text={phonemes:true,language:en-us}"),
            "reads characters, and adaptation cannot change that",
        ),
        (("data.path=me",), "Set data.text.language"),
    ]:
        assert message in adapt(*overrides, status=2).err
