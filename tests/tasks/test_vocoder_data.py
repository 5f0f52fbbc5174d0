"""The random crops that a vocoder trains on."""

import random

import pytest
import torch

from lt_tts.audio import MelTransform
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.tasks.vocoder.data import CropDataset
from tests.speech import speech, write


def build_crops(folder, samples, preset, length=2048):
    """Return the crop dataset of a corpus with one clip, and its mel transform."""
    write(folder / "clip.wav", samples, subtype="FLOAT")
    recordings = Recordings.prepare(DataConfig(path=str(folder), mel=preset))
    return CropDataset(recordings, recordings.split.train, length), MelTransform(recordings.mel)


@pytest.mark.parametrize("preset", ["hifigan", "parallel_wavegan"])
@pytest.mark.parametrize("frame", [0, 1, 5, 12])
def test_mels_of_a_crop_equal_those_of_the_whole_recording(tmp_path, monkeypatch, preset, frame):
    whole = torch.from_numpy(speech()[5000 : 5000 + 20 * 256])
    dataset, mel = build_crops(tmp_path, whole, preset)
    monkeypatch.setattr(random, "randint", lambda low, high: frame * 256)
    example = dataset[0]
    assert torch.equal(example["audio"], whole[frame * 256 :][:2048])
    torch.testing.assert_close(
        mel.without_padding(example["context"]), mel(whole)[:, frame : frame + 8]
    )


def test_crops_reach_both_ends(tmp_path):
    dataset, _ = build_crops(tmp_path, torch.arange(2563) / 4096, "hifigan", 2560)
    assert {int(dataset[0]["audio"][0] * 4096) for _ in range(200)} == {0, 1, 2, 3}


def test_short_clip_is_padded_with_silence(tmp_path):
    dataset, _ = build_crops(tmp_path, torch.tensor([0.5, -0.5] * 1200), "hifigan", 4096)
    assert dataset[0]["audio"].tolist() == [0.5, -0.5] * 1200 + [0] * 1696
