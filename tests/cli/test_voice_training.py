"""`lt-tts train` on tiny text-to-mel voices."""

import shlex
import shutil
from pathlib import Path

import pytest
import torch

from lt_tts import load
from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.models.tacotron2.network import Tacotron2
from tests.cli.commands import TRAIN, command, metric, run
from tests.voices import NETWORKS, tiny_voice, tone_corpus, train_voice

FRAME_LIMIT = "data.batch_frames=330"


def last_weights(folder):
    """Return the state dict of a run's newest checkpoint, which need not be its best."""
    return RunFolder(Path(folder)).newest().checkpoint["state_dict"]


def assert_same_weights(one, other, **tolerance):
    tolerance = tolerance or {"rtol": 0, "atol": 0}
    torch.testing.assert_close(last_weights(one), last_weights(other), **tolerance)


@pytest.mark.parametrize("model", NETWORKS)
def test_resumed_run_equals_an_uninterrupted_one(model, tones):
    common = f"data.path={tones}", FRAME_LIMIT, "model.update.average_decay=0.9"
    train_voice(model, *common, "run_dir=whole", "trainer.max_steps=11")
    for steps in (3, 11):
        train_voice(
            model, *common, "run_dir=parts", f"trainer.max_steps={steps}", "samples.count=1"
        )
    assert metric("whole", "epoch")[11] == 1
    assert_same_weights("whole", "parts")


@pytest.mark.parametrize(
    ("model", "dropouts"),
    [
        ("fastspeech2", ["dropout", "predictor_dropout"]),
        ("tacotron2", ["dropout", "prenet_dropout", "decoder_dropout"]),
    ],
)
@pytest.mark.slow
def test_two_ranks_equal_accumulation_and_resume_exactly(model, dropouts, tones):
    common = [
        f"data.path={tones}",
        "data.batch_frames=170",
        "data.validation_size=3",
        "model.optimizer.lr=1e-3",
        "++model.optimizer.eps=1e-3",
        *(f"model.network.{name}=0" for name in dropouts),
    ]
    steps = "trainer.max_steps=12"
    train_voice(model, *common, steps, "trainer.accumulate_grad_batches=2", "run_dir=one")
    starts = [("two", steps)]
    if model == "fastspeech2":  # One model is enough to test the resume.
        starts += [("parts", "trainer.max_steps=5"), ("parts", steps)]
    for folder, limit in starts:
        run([*TRAIN, *tiny_voice(model, *common, limit, "trainer.devices=2", f"run_dir={folder}")])
    assert metric("two", "epoch")[12] == 1
    assert_same_weights("one", "two", rtol=1e-3, atol=1e-4)
    assert metric("two", "val/mel")[12] == pytest.approx(metric("one", "val/mel")[12], rel=1e-3)
    if model == "fastspeech2":
        assert_same_weights("two", "parts")


@pytest.mark.parametrize("model", ["fastspeech2", "conv_voice", "tacotron2"])
@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_mixed_precision_is_close_to_full_precision(model, precision, tones):
    common = f"data.path={tones}", "data.batch_size=2", "trainer.max_steps=3"
    train_voice(model, *common, "run_dir=full")
    train_voice(
        model, *common, f"trainer.precision={precision}", "samples.count=1", "run_dir=mixed"
    )
    assert metric("mixed", "optim/skipped") == {3: 0}
    assert metric("mixed", "val/mel")[3] == pytest.approx(metric("full", "val/mel")[3], rel=0.05)


def test_resume_may_change_the_batches_but_not_the_text(tones):
    corpus = shutil.copytree(tones, Path("corpus"))
    common = "data.path=corpus", "run_dir=run"
    train_voice("conv_voice", *common, "data.batch_size=2", "trainer.max_steps=18")
    train_voice(
        "conv_voice", *common, FRAME_LIMIT, "model.network.dropout=0.2", "trainer.max_steps=20"
    )
    assert metric("run", "epoch") == {18: 0, 20: 1}
    for change, message in [
        ("model.network.hidden=16", "model.network.hidden: 48 -> 16"),
        ("data.text.language=de", "data.text.language: null -> de"),
        ("model.optimizer._target_=torch.optim.Adam", "AdamW -> torch.optim.Adam"),
    ]:
        assert message in train_voice("conv_voice", *common, change, status=2).err
    rows = corpus / "metadata.csv"
    rows.write_text(rows.read_text().replace("|low|", "|low|a", 5))
    assert "transcripts or speakers" in train_voice("conv_voice", *common, status=2).err


@pytest.mark.parametrize("model", ["fastspeech2", "tacotron2"])
def test_fine_tuning_matches_rows_by_name_and_trains_only_chosen_layers(model):
    tone_corpus(Path("first"), 8, ("bob", "cy", "di"), letters="bcde")
    tone_corpus(Path("second"), 8, ("al", "bob"), letters="abce")
    train_voice(model, "data.path=first", "run_dir=old", "trainer.max_steps=5")
    arguments = "data.path=second", "run_dir=new", "init_from=old", "model.update.train_only=output"
    out = train_voice(model, *arguments).out
    assert "New: 'a' (LATIN SMALL LETTER A)." in out
    assert "Kept 1 speakers by name. New: al. Not in this corpus, and dropped: cy, di." in out
    before = find_model("old").checkpoint["state_dict"]
    after = find_model("new").checkpoint["state_dict"]
    old_symbols = find_model("old").header["text"]["symbols"]
    new_symbols = find_model("new").header["text"]["symbols"]
    assert new_symbols == [*old_symbols[:4], "a", *old_symbols[4:]]
    new_rows = [new_symbols.index(symbol) for symbol in old_symbols]
    for name, weights in before.items():
        if name.endswith("symbols.weight"):
            assert torch.equal(after[name][new_rows], weights)
        elif name.endswith("speakers.weight"):
            assert torch.equal(after[name], torch.stack([weights.mean(dim=0), weights[0]]))
        else:
            assert torch.equal(after[name], weights) != name.startswith("network.output."), name
    assert "Resuming" in train_voice(model, *arguments, "trainer.max_steps=3").out
    assert len(load("new").speak("ad", speaker="al"))


def test_suggested_command_works(tones):
    last_line = train_voice("conv_voice", f"data.path={tones}").out.splitlines()[-1]
    assert not command(*shlex.split(last_line.removeprefix("To use it: lt-tts "))).err
    assert Path("speech.wav").exists()


def test_poor_attention_is_warned_about_from_align_by_step():
    settings = "trainer.max_steps=3", "trainer.val_check_interval=1", "model.align_by_step=2"
    long = tone_corpus(Path("long"), 3, words=6)
    err = train_voice("tacotron2", f"data.path={long}", *settings).err
    warned_steps = [step for step in (1, 2, 3) if f"step {step}: attention is not aligned" in err]
    assert warned_steps == [2, 3]


def test_tacotron_validates_in_one_pass(tones, monkeypatch):
    modes = []
    forward = Tacotron2.forward

    def record_mode(self, batch):
        modes.append(self.training)
        return forward(self, batch)

    monkeypatch.setattr(Tacotron2, "forward", record_mode)
    settings = "data.validation_size=2", "trainer.num_sanity_val_steps=0", "trainer.max_steps=1"
    train_voice("tacotron2", f"data.path={tones}", *settings, "run_dir=run")
    assert modes == [True, False]
    assert 0 < metric("run", "val/alignment")[1] < 1


def test_test_split_is_scored_with_the_recommended_checkpoint(tones):
    Path("test.txt").write_text("u0\nu1\n")
    common = f"data.path={tones}", "data.test_ids=test.txt", "trainer.val_check_interval=2"
    train_voice("conv_voice", *common, "run_dir=short")
    train_voice(
        "conv_voice", *common, "run_dir=long", "checkpoint.mode=max", "trainer.max_steps=12"
    )
    assert find_model("long").step == 2
    assert metric("long", "test/mel")[12] == metric("short", "test/mel")[2]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("samples.texts=[xyz]", "samples.texts: There is nothing to say"),
        ("samples.speaker=hig", "Did you mean high?"),
        ("data.batch_frames=0", "batch_frames must be a whole number"),
        ("data.text.phonemes=yes", "true or false"),
        ("model.network.heads=5", "a multiple of heads"),
        ("model.network.kernels=[4,1]", "must be odd"),
        ("model.update.train_only=decodr", "matches no parameter"),
        ("init_from={trained}", "is not a voice"),
    ],
)
def test_mistake_stops_the_run_before_it_starts(override, message, tones, trained):
    override = override.format(trained=trained)
    assert message in train_voice("fastspeech2", f"data.path={tones}", override, status=2).err
    assert not list(Path().rglob("*.ckpt"))
