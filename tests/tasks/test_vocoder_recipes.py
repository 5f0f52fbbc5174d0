"""Tests that every vocoder recipe learns, resumes, runs on two ranks and checks its settings."""

import math
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import lt_tts
from lt_tts.training.compose import CONFIGS
from tests.cli.commands import load_weights, metric
from tests.cli.test_configs import compose_config, plan_config
from tests.codec.recipes import TINY_CODECS
from tests.speech import speech
from tests.vocoders import DISTINCT_VOCODERS, TINY_VOCODERS, tiny_vocoder, train_vocoder

# MelGAN and GAN-TTS have no reconstruction loss. With only a tiny discriminator to learn from, they
# would need hundreds of steps, so their learning tests add this one.
MEL_LOSS = ["+model.losses.mel={}", "+model.loss_weights.mel=10"]


def count_parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


def build_task(*overrides):
    """Return the module that these arguments of train.py would train."""
    config, _ = compose_config(*overrides)
    return plan_config(config).setup.module


def test_every_recipe_is_tested_and_describes_its_source():
    recipes = {}
    for path in Path(CONFIGS).glob("model/*.yaml"):
        text = path.read_text()
        if "generator" in text and not path.stem.startswith(("vits", "kokoro")):
            recipes[path.stem] = text
    assert set(recipes) == {*TINY_VOCODERS, *TINY_CODECS}
    for name, text in recipes.items():
        header = text.partition("defaults:")[0]
        assert re.search("Departures|no paper|TensorFlowTTS's", header), name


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
def test_parameter_counts_match_published_models(model, preset, generator, discriminators):
    task = build_task(f"model={model}", f"data.mel.preset={preset}")
    assert count_parameters(task.generator) == generator
    for name, expected in discriminators.items():
        assert count_parameters(task.discriminator[name]) == expected, name


def train_and_validate(model, run, *overrides):
    """Train for 30 steps at a high learning rate, and validate after steps 1 and 30."""
    for steps in (1, 30):  # A run always validates after its last step.
        train_vocoder(
            model,
            f"run_dir={run}",
            f"trainer.max_steps={steps}",
            "model.generator_optimizer.lr=0.004",
            "model.generator_update.schedule.warmup_steps=0",
            "data.max_evaluation_seconds=1",
            *overrides,
        )
    assert metric(run, "optim/generator_skipped")[30] == 0


def assert_improved(run, name):
    scores = metric(run, name)
    assert scores[30] < 0.95 * scores[1]


@pytest.mark.slow
@pytest.mark.parametrize("model", [name for name in TINY_VOCODERS if name != "melgan"])
def test_vocoder_learns_real_speech(model):
    overrides = []
    if model == "gan_tts":
        overrides += MEL_LOSS
        # Batch norm statistics from only two short crops would decide the score.
        overrides += ["data.batch_size=8", "model.generator_update.average_batches=8"]
    train_and_validate(model, "run", *overrides)
    assert_improved("run", "val/log_magnitude" if model == "refined_vocos" else "val/mel_l1")


@pytest.mark.slow
def test_melgan_learns_real_speech_and_to_fool_its_discriminator():
    train_and_validate("melgan", "run", *MEL_LOSS, "model.discriminator_optimizer.lr=0.01")
    assert_improved("run", "val/mel_l1")

    # The mel loss alone would pass the check above. So freeze the trained discriminator, and
    # continue with the adversarial loss as the only one that can move the generator.
    train_and_validate(
        "melgan",
        "adversarial",
        "init_from=run",
        "model.discriminator_optimizer.lr=0",
        "model.loss_weights.feature_matching=0",
    )
    loss_on_real = metric("adversarial", "val/discriminator_real")
    assert loss_on_real[30] == loss_on_real[1]
    # Check the discriminator's loss. The generator's own would fall even with the wrong sign.
    loss_on_fake = metric("adversarial", "val/discriminator_fake")
    assert loss_on_fake[30] > 1.01 * loss_on_fake[1]


@pytest.mark.slow
@pytest.mark.parametrize("model", TINY_VOCODERS)
def test_resume_is_exact(model, vocoders):
    for steps in (2, 4):
        train_vocoder(model, "run_dir=run", f"trainer.max_steps={steps}")
    torch.testing.assert_close(load_weights("run"), load_weights(vocoders(model)), rtol=0, atol=0)


def train_on_rank(config, folder):
    """Return this rank's trained weights, the names of the updated networks, and its metrics."""
    plan = plan_config(config | {"run_dir": str(folder)})
    module = plan.setup.module
    initial = {}
    for name, parameter in module.named_parameters():
        if parameter.requires_grad:
            initial[name] = parameter.clone()

    plan.trainer.fit(module, datamodule=plan.setup.data)

    weights = {name: module.get_parameter(name).detach() for name in initial}
    updated = {name.partition(".")[0] for name in initial if not initial[name].equal(weights[name])}
    metrics = {name: float(value) for name, value in plan.trainer.callback_metrics.items()}
    return weights, updated, metrics


@pytest.mark.slow
@pytest.mark.parametrize("model", TINY_VOCODERS)
def test_two_ranks_in_bf16_stay_equal(model, two_ranks, tmp_path):
    options = ("trainer.devices=2", "trainer.precision=bf16-mixed", "trainer.max_steps=3")
    config, _ = compose_config(*tiny_vocoder(model, *options, f"data.cache_dir={tmp_path}"))
    first_rank, second_rank = two_ranks.run(train_on_rank, config, tmp_path)
    weights, updated, metrics = first_rank
    torch.testing.assert_close(weights, second_rank[0], rtol=0, atol=0)
    assert updated == {"generator", "discriminator"}
    assert metrics["optim/generator_skipped"] == metrics["optim/discriminator_skipped"] == 0
    assert all(math.isfinite(value) for value in metrics.values())


@pytest.mark.parametrize("model", DISTINCT_VOCODERS)
def test_losses_and_gradients_are_finite_on_silence_and_full_scale(model):
    task = build_task(*tiny_vocoder(model))
    square_wave = torch.sign(torch.sin(torch.arange(2048 + 768) / 9.0))
    context = torch.stack(
        [torch.zeros_like(square_wave), square_wave, torch.ones_like(square_wave)]
    )
    batch = {"context": context, "audio": context[:, 384:-384]}
    generated = task.generate(batch)

    # Besides the generator's output, try each extreme signal as the prediction for all three.
    predictions = [generated.fake]
    for signal in batch["audio"]:
        predictions.append(signal.expand(3, -1).clone().requires_grad_())

    for predicted in predictions:
        task.zero_grad()
        output = replace(generated, fake=predicted)
        losses = task._losses(
            ("generator", "discriminator"), batch, output, 0, use_discriminator=True
        )
        total = 0
        for network_losses in losses.values():
            total += sum(values.sum() for values in network_losses.values())
        total.backward(retain_graph=True)

        leaves = list(task.parameters())
        if predicted.is_leaf:
            leaves.append(predicted)
        assert total.isfinite()
        assert all(leaf.grad.isfinite().all() for leaf in leaves if leaf.grad is not None)


@pytest.mark.parametrize("model", DISTINCT_VOCODERS)
def test_any_generator_trains_against_all_discriminators(model):
    discriminators = {
        "models.melgan.MelGANDiscriminator": "scales:1,channels:4,max_channels:4",
        "nn.discriminators.MultiPeriodDiscriminator": "periods:[2],channels:[2]",
        "models.hifigan.HiFiGANScaleDiscriminator": "scales:1,channels:1",
        "models.parallel_wavegan.DilatedDiscriminator": "layers:2,channels:2",
        "nn.discriminators.MultiResolutionDiscriminator": "resolutions:[[64,64,64]],channels:1",
        "nn.discriminators.MultiBandDiscriminator": "fft_sizes:[64],channels:1",
        "models.gan_tts.RandomWindowDiscriminator": "folds:[4],channels:2,max_channels:2",
    }
    overrides = []
    for index, (path, arguments) in enumerate(discriminators.items()):
        section = f"{{_target_:lt_tts.{path},{arguments}}}"
        overrides.append(f"+model.discriminators.extra_{index}={section}")
    train_vocoder(model, "run_dir=run", "++model.loss_weights.feature_matching=1", *overrides)
    assert metric("run", "train/feature_matching")[2] > 0
    assert metric("run", "optim/discriminator_skipped")[2] == 0


@pytest.mark.parametrize(
    ("model", "rate", "hop"),
    [
        *zip(
            DISTINCT_VOCODERS,
            [16_000, 24_000, 44_100, 48_000] * 2,
            [200, 300, 512, 480] * 2,
            strict=True,
        ),
        ("hifigan_v3", 44_100, 441),
    ],
)
def test_other_sample_rate_works_or_error_suggests_settings(model, rate, hop):
    mel = f"data.mel={{sample_rate:{rate},hop_length:{hop},n_fft:2048}}"
    options = ["run_dir=run", mel, f"data.segment_length={8 * hop}", "trainer.max_steps=1"]
    if "vocos" not in model:  # The other generators need upsampling factors that fit the hop.
        suggestion = train_vocoder(model, *options, status=2).err.rpartition("Set ")[2]
        options += shlex.split(suggestion.rstrip(".\n"))
    train_vocoder(model, *options)
    assert len(lt_tts.load("run").vocode(speech()[:22_050], 22_050)) == rate


@pytest.mark.parametrize(
    ("model", "overrides", "message"),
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
def test_invalid_settings_are_rejected(model, overrides, message):
    assert message in train_vocoder(model, *overrides, status=2).err


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [([], True), (["data.mel.standardize=false"], False), (["data.mel=hifigan"], False)],
)
def test_user_settings_override_recipe_standardization(overrides, expected):
    task = build_task(*tiny_vocoder("parallel_wavegan", *overrides))
    assert task.mel.config.standardize == expected
