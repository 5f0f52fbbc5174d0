import math
import re
import shlex
from pathlib import Path

import pytest
import torch

import lt_tts
from lt_tts.training.compose import CONFIGS
from tests.cli.commands import metric, weights_in
from tests.cli.test_configs import composed, planned
from tests.speech import speech
from tests.vocoders import DISTINCT, SHRUNK, tiny_vocoder, train_vocoder


def size(network):
    return sum(p.numel() for p in network.parameters())


def test_every_recipe_is_tested_and_says_what_it_is():
    texts = {path.stem: path.read_text() for path in Path(CONFIGS).glob("model/*.yaml")}
    vocoders = {
        name: text for name, text in texts.items() if "generator" in text and "vits" not in name
    }
    assert set(vocoders) == set(SHRUNK)
    for name, text in vocoders.items():
        assert re.search("Departures|no paper|TensorFlowTTS's", text.partition("defaults:")[0]), (
            name
        )


@pytest.mark.parametrize(
    ("model", "preset", "generator", "discriminators"),
    [
        ("multiband_melgan", "hifigan", 2_539_448, {"multiscale": 4_354_998}),
        ("parallel_wavegan", "hifigan", 1_346_042, {"dilated": 99_842}),
        ("hifigan", "hifigan", 13_936_130, {"period": 41_105_770, "scale": 29_618_821}),
        ("hifigan_v2", "hifigan", 928_514, {}),
        ("hifigan_v3", "hifigan", 1_464_322, {}),
        ("vocos", "vocos", 13_531_650, {}),
        ("bigvgan", "bigvgan_24k", 14_025_154, {}),
    ],
)
def test_published_sizes(model, preset, generator, discriminators):
    task = planned(composed(f"model={model}", f"data.mel.preset={preset}")[0]).setup.module
    assert size(task.generator) == generator
    assert {name: size(task.discriminator[name]) for name in discriminators} == discriminators


@pytest.mark.slow
@pytest.mark.parametrize("model", SHRUNK)
def test_it_learns_real_speech(model):
    # With only a tiny discriminator to learn from, these two would need hundreds of steps.
    helped = ["+model.losses.mel={}", "+model.loss_weights.mel=10"] * (
        model in ("melgan", "gan_tts")
    )
    if model == "gan_tts":  # batch norm's statistics, from two short crops, would decide the score
        helped += ["data.batch_size=8", "model.generator_update.average_batches=8"]
    options = ("run_dir=run", "model.generator_optimizer.lr=0.004", "data.max_evaluation_seconds=1")
    for steps in (1, 30):  # the last step of each is validated
        train_vocoder(
            *(model, *options, *helped, f"trainer.max_steps={steps}"),
            "model.generator_update.schedule.warmup_steps=0",
        )
    name = "val/log_magnitude" if model == "refined_vocos" else "val/mel_l1"
    scores = metric("run", name)
    assert scores[30] < 0.95 * scores[1]
    assert metric("run", "optim/generator_skipped")[30] == 0


@pytest.mark.parametrize("model", SHRUNK)
@pytest.mark.slow
def test_it_resumes_exactly(model, vocoders):
    for steps in (2, 4):
        train_vocoder(model, "run_dir=run", f"trainer.max_steps={steps}")
    torch.testing.assert_close(weights_in("run"), weights_in(vocoders(model)), rtol=0, atol=0)


def trained_on_a_rank(config, folder):
    plan = planned(config | {"run_dir": str(folder)})
    before = {
        name: p.clone() for name, p in plan.setup.module.named_parameters() if p.requires_grad
    }
    plan.trainer.fit(plan.setup.module, datamodule=plan.setup.data)
    after = {name: p.detach() for name, p in plan.setup.module.named_parameters() if name in before}
    moved = {name.partition(".")[0] for name in before if not before[name].equal(after[name])}
    return after, moved, {name: float(v) for name, v in plan.trainer.callback_metrics.items()}


@pytest.mark.parametrize("model", SHRUNK)
@pytest.mark.slow
def test_two_ranks_in_bf16_stay_equal(model, two_ranks, tmp_path):
    options = ("trainer.devices=2", "trainer.precision=bf16-mixed", "trainer.max_steps=3")
    config, _ = composed(*tiny_vocoder(model, *options, f"data.cache_dir={tmp_path}"))
    (weights, moved, figures), (others, _, _) = two_ranks.run(trained_on_a_rank, config, tmp_path)
    torch.testing.assert_close(weights, others, rtol=0, atol=0)
    assert moved == {"generator", "discriminator"}
    assert figures["optim/generator_skipped"] == figures["optim/discriminator_skipped"] == 0
    assert all(map(math.isfinite, figures.values()))


@pytest.mark.parametrize("model", DISTINCT)
def test_losses_and_gradients_are_finite_on_silence_and_full_scale(model):
    task = planned(composed(*tiny_vocoder(model))[0]).setup.module
    square = torch.sign(torch.sin(torch.arange(2048 + 768) / 9.0))
    context = torch.stack([torch.zeros_like(square), square, torch.ones_like(square)])
    batch = {"context": context, "audio": context[:, 384:-384]}
    generated = task.generate(batch)
    made = [generated.fake, *(row.expand(3, -1).clone().requires_grad_() for row in batch["audio"])]
    for fake in made:
        task.zero_grad()
        result = type(generated)(fake, generated.real, generated.condition, generated.extras)
        both = task._losses(
            ("generator", "discriminator"), batch, result, 0, use_discriminator=True
        )
        total = sum(values.sum() for losses in both.values() for values in losses.values())
        total.backward(retain_graph=True)
        leaves = [*task.parameters(), *[fake] * fake.is_leaf]
        assert total.isfinite()
        assert all(leaf.grad.isfinite().all() for leaf in leaves if leaf.grad is not None)


@pytest.mark.parametrize("model", DISTINCT)
def test_any_generator_trains_against_all_the_discriminators(model):
    judges = {
        "a": "name:melgan_multiscale,scales:1,channels:4,max_channels:4",
        "b": "name:multi_period,periods:[2],channels:[2]",
        "c": "name:hifigan_multiscale,scales:1,channels:1",
        "d": "name:dilated,layers:2,channels:2",
        "e": "name:multi_resolution,resolutions:[[64,64,64]],channels:1",
        "f": "name:multi_band,fft_sizes:[64],channels:1",
        "g": "name:random_windows,folds:[4],channels:2,max_channels:2",
    }
    added = [f"+model.discriminators.{key}={{{judge}}}" for key, judge in judges.items()]
    train_vocoder(model, "run_dir=run", "++model.loss_weights.feature_matching=1", *added)
    assert metric("run", "train/feature_matching")[2] > 0
    assert metric("run", "optim/discriminator_skipped")[2] == 0


@pytest.mark.parametrize(
    ("model", "rate", "hop"),
    [
        *zip(DISTINCT, [16_000, 24_000, 44_100, 48_000] * 2, [200, 300, 512, 480] * 2, strict=True),
        ("hifigan_v3", 44_100, 441),
    ],
)
def test_other_rates_work_or_the_error_says_what_would(model, rate, hop):
    mel = f"data.mel={{sample_rate:{rate},hop_length:{hop},n_fft:2048}}"
    options = ["run_dir=run", mel, f"data.segment_length={8 * hop}", "trainer.max_steps=1"]
    if "vocos" not in model:
        advice = train_vocoder(model, *options, status=2).err.rpartition("Set ")[2]
        options += shlex.split(advice.rstrip(".\n"))
    train_vocoder(model, *options)
    assert len(lt_tts.load("run").vocode(speech()[:22_050], 22_050)) == rate


@pytest.mark.parametrize(
    ("model", "overrides", "complaint"),
    [
        ("hifigan", ["model.generator.kernels=[3,4]"], "must be odd"),
        ("hifigan", ["model.generator.kernels=[3]"], "one list for each"),
        ("hifigan", ["+model.losses.subband_stft={}"], "makes no sub-bands"),
        ("hifigan", ["model.scores=[stio]"], "Did you mean stoi"),
        ("vocos", ["+model.generator.hop_length=128"], "Set data.mel.hop_length"),
        ("gan_tts", ["data.segment_length=1024"], "Raise data.segment_length"),
        ("gan_tts", ["model.discriminators.windows.folds=[15]"], "[1, 2, 4, 8, 16] do"),
        ("multiband_melgan", ["data.mel.hop_length=250", "data.segment_length=2000"], "4 bands"),
        ("refined_vocos", ["data.mel.standardize=true"], "needs plain mels"),
    ],
)
def test_settings_that_cannot_work(model, overrides, complaint):
    assert complaint in train_vocoder(model, *overrides, status=2).err


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [([], True), (["data.mel.standardize=false"], False), (["data.mel=hifigan"], False)],
)
def test_a_recipes_standardizing_yields_to_the_users_word(overrides, expected):
    task = planned(composed(*tiny_vocoder("parallel_wavegan", *overrides))[0]).setup.module
    assert task.mel.config.standardize == expected
