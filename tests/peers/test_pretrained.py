"""Tests that need transformers and a model from the Hugging Face Hub."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lt_tts import Seq2SeqModule, UserError
from lt_tts.metrics import Wav2VecDistances
from tests.cli.commands import ROOT, TRAIN, command, load_weights, metric, run, tiny
from tests.voices import train_voice

pytestmark = [pytest.mark.peers, pytest.mark.usefixtures("online")]

DEMO = ROOT / "lt_tts/data/demo"


def test_whisper_understands_recordings_but_not_untrained_voice():
    train_voice("conv_voice", "run_dir=run", "data.validation_size=2")
    out = command(
        "evaluate", "run", "--whisper", "openai/whisper-tiny", "--scores", "wer", "--json"
    ).out
    report = json.loads(out)
    assert report["recordings"]["scores"]["wer"] < 0.3
    assert report["models"][0]["scores"]["wer"] > 0.8
    assert Path("evaluation.html").read_text().count("<audio") == 4
    wrong_model = "facebook/wav2vec2-base-960h"
    error = command("evaluate", "run", "--scores", "wer", "--whisper", wrong_model, status=2).err
    assert "Give a whisper one" in error


def test_wav2vec_distances_grow_with_noise():
    clips = [soundfile.read(path, dtype="float32") for path in sorted(DEMO.glob("wavs/*"))[:6]]
    rate = clips[0][1]
    real = [torch.tensor(audio[rate // 2 : 3 * rate // 2]) for audio, _ in clips]
    distances = Wav2VecDistances(rate)
    frechet = []
    kernel = []
    for level in (0, 0.01, 0.2):
        distances.reset()
        distances.update([audio + level * torch.randn_like(audio) for audio in real], real)
        frechet.append(float(distances.compute()["frechet_w2v"]))
        kernel.append(float(distances.compute()["kernel_w2v"]))
    assert frechet[0] == pytest.approx(0, abs=1e-3)
    assert frechet == sorted(set(frechet))
    assert kernel == sorted(set(kernel))
    with pytest.raises(UserError, match="Cannot load"):
        Wav2VecDistances(rate, model=str(Path.cwd()))


def test_validation_on_two_ranks_matches_evaluate():
    options = ["model.scores=[mel_l1,frechet_w2v,kernel_w2v]", "data.validation_size=3"]
    run([*TRAIN, *tiny(*options, "run_dir=run", "trainer.devices=2")])
    assert all(name.startswith(("generator.", "discriminator.")) for name in load_weights("run"))
    arguments = ["--scores", "frechet_w2v,kernel_w2v", "--max-seconds", 0.5, "--json"]
    [model] = json.loads(command("evaluate", "run", *arguments).out)["models"]
    for name in ("frechet_w2v", "kernel_w2v"):
        assert model["scores"][name] == pytest.approx(metric("run", f"val/{name}")[4], rel=0.01)


@pytest.mark.parametrize("level", ["sentences", "tokens"])
def test_distilbert_example_learns_and_saves(level):
    import transformers

    out = run([sys.executable, ROOT / "examples/distilbert.py", level, "--steps", "20", "-o", "."])
    assert "precision" in out
    assert list(Path(level).glob("logs/*/test/confusion.png"))
    if level == "sentences":
        [answer] = transformers.pipeline("text-classification", level)("will it rain in rome")
        assert answer["label"] == "weather"
    else:
        answers = transformers.pipeline("token-classification", level)("call susan on friday")
        assert [answer["entity"] for answer in answers] == ["other", "PERSON", "other", "DAY"]


def test_image_gan_example_learns_and_logs_samples():
    options = ["--steps", "300", "--sample-mode", "train", "-o", "out"]
    out = run([sys.executable, ROOT / "examples/digits_gan.py", *options])
    first, best = map(float, re.search(r"from ([\d.]+) to ([\d.]+)\.", out).groups())
    assert best < first / 4
    board = EventAccumulator("out/version_0", {"scalars": 0}).Reload()
    assert board.Tags()["images"] == ["samples/digits"]
    assert board.Tags()["histograms"] == ["samples/pixels"]
    assert np.isclose(board.Scalars("val/frechet_best")[-1].value, best, atol=0.01)
    assert len(list(Path("out/version_0/samples/predictions").glob("*/digits.png"))) == 2


class Transcriber(Seq2SeqModule):
    def losses(self, batch):
        assert self.network.model.decoder.training
        return {"tokens": self.network(**batch).loss.expand(len(batch["labels"]))}


def two_clips():
    return [{"input_features": torch.zeros(80, 3000), "labels": torch.tensor([5, 6])}] * 2


def test_pretrained_model_as_network_trains_in_train_mode():
    whisper = "transformers.WhisperForConditionalGeneration.from_pretrained"
    for group, text in {
        "model": f"_target_: {__name__}.Transcriber\nupdate: {{train_only: [model.decoder]}}\n"
        f"network: {{_target_: {whisper}, pretrained_model_name_or_path: openai/whisper-tiny}}",
        "data": f"train: {{_target_: {__name__}.two_clips}}\nbatch_size: 1",
    }.items():
        Path("conf", group).mkdir(parents=True)
        Path("conf", group, "mine.yaml").write_text(text)
    settings = ["run_dir=run", "logger=none", "trainer.max_steps=3", "trainer.log_every_n_steps=1"]
    command("train", "--config-dir", "conf", "model=mine", "data=mine", *settings)
    losses = metric("run", "train/tokens")
    assert losses[3] < losses[1]
