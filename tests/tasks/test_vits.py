"""Tests of training and fine-tuning VITS, and of speaking with the result."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from lt_tts import load
from lt_tts.artifacts.checkpoint import HEADER
from lt_tts.artifacts.models import find_model
from lt_tts.models.vits.constants import TRAINING_ONLY_PREFIXES
from tests.cli.commands import TRAIN, command, load_weights, metric, run
from tests.cli.test_configs import compose_config, plan_config
from tests.vits import tiny_vits, train_vits
from tests.voices import tone_corpus

# A weight that every published voice has, and that the warm start must therefore not change.
PRETRAINED_WEIGHT = "generator.encoder.prior.bias"


def test_resumed_run_equals_uninterrupted_run(vits, tones):
    for steps in (3, 6):
        train_vits(f"data.path={tones}", "run_dir=parts", f"trainer.max_steps={steps}")
    torch.testing.assert_close(load_weights("parts"), load_weights(vits), rtol=0, atol=0)


def test_samples_include_audio_and_plots(vits):
    kinds = {path.stem.rpartition("_")[2] for path in (vits / "samples").rglob("*.*")}
    assert kinds == {"real", "generated", "spectrogram", "alignment"}


@pytest.mark.slow
def test_two_ranks_with_accumulation_resume_exactly(tones):
    common = [f"data.path={tones}", "trainer.devices=2", "trainer.accumulate_grad_batches=2"]
    for folder, steps in (("whole", 4), ("parts", 2), ("parts", 4)):
        run([*TRAIN, *tiny_vits(*common, f"run_dir={folder}", f"trainer.max_steps={steps}")])
    torch.testing.assert_close(load_weights("parts"), load_weights("whole"), rtol=0, atol=0)


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_mixed_precision_is_close_to_full_precision(precision, vits, tones):
    settings = [f"trainer.precision={precision}", "trainer.max_steps=6", "samples.count=1"]
    train_vits(f"data.path={tones}", "run_dir=mixed", *settings)
    assert metric("mixed", "optim/generator_skipped") == {6: 0}
    for name in ("val/mel", "val/kl"):
        assert metric("mixed", name)[6] == pytest.approx(metric(vits, name)[6], rel=0.1)


@pytest.mark.slow
def test_training_reduces_every_loss(tones):
    settings = ["model.generator_optimizer.lr=0.004", "trainer.log_every_n_steps=20"]
    train_vits(f"data.path={tones}", "run_dir=run", "trainer.max_steps=140", *settings)
    for name in ("mel", "kl", "duration"):
        losses = metric("run", f"train/{name}")
        assert losses[140] < 0.95 * losses[20], name


@pytest.mark.parametrize(
    ("model", "sample_rate", "decoder_millions"),
    [("vits_low", 16_000, 1.66), ("vits_high", 22_050, 14.34)],
)
def test_recipes_match_piper_sizes(model, sample_rate, decoder_millions):
    config, _ = compose_config(f"model={model}")
    setup = plan_config(config).setup
    decoder = setup.module.generator.decoder
    n_parameters = sum(parameter.numel() for parameter in decoder.parameters())
    assert setup.info.mel.sample_rate == sample_rate
    assert n_parameters / 1e6 == pytest.approx(decoder_millions, abs=0.01)


def test_seed_decides_the_audio_in_any_thread(vits):
    voice = load(vits)

    def speak(seed):
        return voice.speak("bad cab", speaker="low", seed=seed)

    sequential = [speak(seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert all(map(np.array_equal, pool.map(speak, range(8)), sequential))
    assert not np.array_equal(sequential[0], sequential[1])


def test_controls_work_in_python_and_as_flags(vits):
    voice = load(vits)

    def speak_without_noise(**options):
        return voice.speak("bad cab", speaker="low", noise=0, duration_noise=0, **options)

    assert np.array_equal(speak_without_noise(seed=1), speak_without_noise(seed=2))
    assert len(speak_without_noise(speed=0.25)) > 2 * len(speak_without_noise())

    flags = ["--speaker", "low", "--noise", "0", "--duration-noise", "0", "--loudness", "off"]
    command("speak", vits, "BAD CAB", *flags, "-o", "a.wav")
    np.testing.assert_allclose(soundfile.read("a.wav")[0], speak_without_noise(), atol=1e-4)
    result = command("speak", vits, "a", "--pitch", "2", "-o", "b.wav", status=2)
    assert "no pitch control" in result.err


def test_fine_tuning_inherits_sizes_and_freezes_the_base_during_warm_start(vits):
    tone_corpus(Path("other"), 6, ("new",))
    # Replacing a letter gives the corpus a symbol that the base voice does not have.
    metadata = Path("other/metadata.csv")
    header, rows = metadata.read_text().split("\n", 1)
    metadata.write_text(f"{header}\n{rows.replace('e', 'z')}")
    overrides = [
        "model=vits_finetune",
        f"init_from={vits}",
        "data.path=other",
        "run_dir=new",
        "model.generator.width=32",
        "model.warm_start_steps=2",
        "model.generator_optimizer.weight_decay=0",
        "scores.names=[]",
    ]
    result = train_vits(*overrides)
    assert "New: 'z'" in result.out
    assert "ends at step 2, but model.warm_start_steps is 2" in result.err
    base_ids = find_model(vits).info.text["id_map"]
    assert find_model("new").info.text["id_map"].items() > base_ids.items()

    base_weights = load_weights(vits)
    weights = load_weights("new")
    changed = []
    for name, tensor in base_weights.items():
        is_resized = "speaker" in name or "symbols" in name
        if not name.startswith("generator.") or is_resized:
            continue
        if not torch.equal(tensor, weights[name]):
            changed.append(name.removeprefix("generator."))
    assert changed
    assert all(name.startswith(TRAINING_ONLY_PREFIXES) for name in changed)

    assert "but model.warm_start_steps" not in train_vits(*overrides, "trainer.max_steps=3").err
    assert not torch.equal(load_weights("new")[PRETRAINED_WEIGHT], base_weights[PRETRAINED_WEIGHT])


def test_base_without_posterior_encoder_gets_a_warm_start_by_default(vits, tones):
    checkpoint = torch.load(find_model(vits).path, weights_only=False)
    checkpoint[HEADER]["networks"]["generator"]["posterior_layers"] = 0
    torch.save(checkpoint, "published.ckpt")
    overrides = [
        "init_from=published.ckpt",
        f"data.path={tones}",
        "run_dir=new",
        "model.generator_optimizer.weight_decay=0",
    ]
    expected = load_weights(vits)[PRETRAINED_WEIGHT]
    for steps in (1, 2):  # The second command resumes, and no longer reads init_from.
        result = train_vits(*overrides, f"trainer.max_steps={steps}")
        assert f"ends at step {steps}, but model.warm_start_steps is 2000" in result.err
        assert torch.equal(load_weights("new")[PRETRAINED_WEIGHT], expected)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.mel.hop_length=32", "Set data.mel.hop_length=64"),
        ("data.segment_length=1000", "multiple of the hop"),
        ("model.generator.speaker_width=0", "2 speakers need"),
        ("model.generator.posterior_layers=0", "posterior_layers above 0"),
        ("model.warm_start_steps=-1", "model.warm_start_steps must be a whole number, at least 0"),
        ("model.sample_rate=22.05", "model.sample_rate must be a whole number"),
        ("model.needs_base=maybe", "model.needs_base must be true or false"),
        ("scores.names=[qualty]", "Did you mean quality?"),
        ("init_from={trained}", "is not a voice"),
        ("init_from=piper:en_US-john-medium", "Check the network"),
    ],
)
def test_bad_settings_stop_the_run_before_it_starts(override, message, tones, trained, offline):
    result = train_vits(f"data.path={tones}", override.format(trained=trained), status=2)
    assert message in result.err
