from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from lt_tts import load
from lt_tts.artifacts.checkpoint import HEADER
from lt_tts.artifacts.models import find_model
from lt_tts.models.vits.task import TRAINING_ONLY
from tests.cli.commands import TRAIN, command, metric, run, weights_in
from tests.cli.test_configs import composed, planned
from tests.vits import tiny_vits, train_vits
from tests.voices import tone_corpus


def test_a_resumed_run_equals_an_unbroken_one(vits, tones):
    for steps in (3, 6):
        train_vits(f"data.path={tones}", "run_dir=parts", f"trainer.max_steps={steps}")
    torch.testing.assert_close(weights_in("parts"), weights_in(vits), rtol=0, atol=0)
    kinds = {path.stem.rpartition("_")[2] for path in (vits / "samples").rglob("*.*")}
    assert kinds == {"real", "generated", "spectrogram", "alignment"}


@pytest.mark.slow
def test_two_ranks_with_accumulation_resume_exactly(tones):
    common = f"data.path={tones}", "trainer.devices=2", "trainer.accumulate_grad_batches=2"
    for folder, steps in (("whole", 4), ("parts", 2), ("parts", 4)):
        run([*TRAIN, *tiny_vits(*common, f"run_dir={folder}", f"trainer.max_steps={steps}")])
    torch.testing.assert_close(weights_in("parts"), weights_in("whole"), rtol=0, atol=0)


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_mixed_precision_follows_full_precision(precision, vits, tones):
    settings = f"trainer.precision={precision}", "trainer.max_steps=6", "samples.count=1"
    train_vits(f"data.path={tones}", "run_dir=mixed", *settings)
    assert metric("mixed", "optim/generator_skipped") == {6: 0}
    for name in ("val/mel", "val/kl"):
        assert metric("mixed", name)[6] == pytest.approx(metric(vits, name)[6], rel=0.1)


@pytest.mark.slow
def test_each_of_its_losses_falls(tones):
    settings = "model.generator_optimizer.lr=0.004", "trainer.log_every_n_steps=20"
    train_vits(f"data.path={tones}", "run_dir=run", "trainer.max_steps=140", *settings)
    for name in ("mel", "kl", "duration"):
        losses = metric("run", f"train/{name}")
        assert losses[140] < 0.95 * losses[20], name


@pytest.mark.parametrize(
    ("model", "rate", "decoder"), [("vits_low", 16_000, 1.66), ("vits_high", 22_050, 14.34)]
)
def test_pipers_sizes(model, rate, decoder):
    setup = planned(composed(f"model={model}")[0]).setup
    size = sum(p.numel() for p in setup.module.generator.decoder.parameters())
    assert (setup.info.mel.sample_rate, size / 1e6) == (rate, pytest.approx(decoder, abs=0.01))


def test_the_controls_and_threads(vits):
    voice = load(vits)

    def speak(seed=0, **controls):
        return voice.speak("bad cab", speaker="low", seed=seed, **controls)

    alone = [speak(seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert all(map(np.array_equal, pool.map(speak, range(8)), alone))
    assert not np.array_equal(*alone[:2])
    quiet = {"noise": 0, "duration_noise": 0}
    assert np.array_equal(speak(1, **quiet), speak(2, **quiet))
    assert len(speak(speed=0.25, **quiet)) > 2 * len(speak(**quiet))
    flags = "--speaker", "low", "--noise", "0", "--duration-noise", "0"
    command("speak", vits, "BAD CAB", *flags, "-o", "a.wav")
    np.testing.assert_allclose(soundfile.read("a.wav")[0], speak(**quiet), atol=1e-4)
    assert (
        "no pitch control"
        in command("speak", vits, "a", "--pitch", "2", "-o", "b.wav", status=2).err
    )


def test_fine_tuning_takes_the_bases_sizes_and_holds_it_still_at_first(vits):
    tone_corpus(Path("other"), 6, ("new",))
    rows = Path("other/metadata.csv")
    rows.write_text(
        rows.read_text().replace("e", "z").replace("id|spzakzr|tzxt", "id|speaker|text")
    )
    arguments = "model=vits_finetune", f"init_from={vits}", "data.path=other", "run_dir=new"
    more = "model.generator.width=32", "model.warm_start_steps=2", "scores.names=[]"
    more += ("model.generator_optimizer.weight_decay=0",)
    assert "New: 'z'" in train_vits(*arguments, *more).out
    old, new = weights_in(vits), weights_in("new")
    assert (
        find_model("new").info.text["id_map"].items() > find_model(vits).info.text["id_map"].items()
    )
    changed = {
        name.removeprefix("generator.")
        for name, values in old.items()
        if name.startswith("generator.") and "speaker" not in name and "symbols" not in name
        if not torch.equal(values, new[name])
    }
    assert changed and all(name.startswith(TRAINING_ONLY) for name in changed)
    train_vits(*arguments, *more, "trainer.max_steps=3")
    name = "generator.encoder.prior.bias"
    assert not torch.equal(weights_in("new")[name], old[name])


def test_a_base_without_a_posterior_encoder_is_held_still_by_default(vits, tones):
    checkpoint = torch.load(find_model(vits).path, weights_only=False)
    checkpoint[HEADER]["networks"]["generator"]["posterior_layers"] = 0
    torch.save(checkpoint, "published.ckpt")
    arguments = "init_from=published.ckpt", f"data.path={tones}", "run_dir=new"
    name = "generator.encoder.prior.bias"
    for steps in (1, 2):  # The second command resumes, and no longer reads init_from.
        train_vits(
            *arguments, "model.generator_optimizer.weight_decay=0", f"trainer.max_steps={steps}"
        )
        assert torch.equal(weights_in("new")[name], weights_in(vits)[name])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.mel.hop_length=32", "Set data.mel.hop_length=64"),
        ("data.segment_length=1000", "multiple of the hop"),
        ("model.generator.speaker_width=0", "2 speakers need"),
        ("model.generator.posterior_layers=0", "posterior_layers above 0"),
        ("scores.names=[qualty]", "Did you mean quality?"),
        ("init_from={trained}", "is not a voice"),
        ("init_from=piper:en_US-john-medium", "Check the network"),
    ],
)
def test_mistakes_stop_the_run_before_it_starts(override, message, tones, trained, offline):
    assert (
        message in train_vits(f"data.path={tones}", override.format(trained=trained), status=2).err
    )
