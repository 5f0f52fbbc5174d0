"""Tests that a codec, and above all its codebooks, train as in a plain loop."""

import copy
import random
import re
from collections import Counter
from pathlib import Path

import pytest
import torch
from lightning import Callback

import lt_tts
from lt_tts.engine import DiscriminatorOutput
from lt_tts.models.codec.setup import draw_codebooks
from lt_tts.models.codec.task import CodecTask
from tests.cli.commands import ROOT, load_weights, metric
from tests.codec.recipes import TINY_CODECS, tiny_codec, train_codec
from tests.engine.toys import ORDERS, assert_close, assert_identical, make_trainer, weights

STEPS = 3


class BatchRecorder(Callback):
    def __init__(self):
        self.batches = []

    def on_train_batch_start(self, trainer, module, batch, index):
        self.batches.append(batch)


def build(model, *overrides):
    return lt_tts.build(*tiny_codec(model, "data.validation_size=3", *overrides))


def get_codebooks(state):
    return {name: value for name, value in state.items() if name.endswith("codebook.weight")}


def train_in_parts(model, batch_size, accumulation, *overrides):
    """Train in float64 on every rank. Return the weights and the validation's codebook metrics."""
    setup = build(model, f"data.batch_size={batch_size}", *overrides)
    trainer = make_trainer(
        max_steps=STEPS, accumulate_grad_batches=accumulation, precision="64-true"
    )
    trainer.fit(setup.module, datamodule=setup.data)
    usage = [trainer.callback_metrics[f"val/{name}"] for name in ("codebook_use", "perplexity")]
    return weights(setup.module), usage


def run_plain_loop(task, batches, order):
    """Train the networks of `task` with the settings of conf/model/codec.yaml, and no engine."""
    generator = task.generator
    discriminator = task.discriminator
    networks = (generator, discriminator)
    optimizers = {
        network: torch.optim.AdamW(network.parameters(), 1e-4, (0.8, 0.99)) for network in networks
    }

    def compute_gradient(network, batch):
        real = batch["audio"].double()
        fake, losses = generator(real, batch["codebooks"])
        on_real = DiscriminatorOutput.of(discriminator(real))
        on_fake = DiscriminatorOutput.of(discriminator(fake))
        if network is discriminator:
            loss = sum((1 - scores).square().mean() for scores in on_real.scores)
            loss += sum(scores.square().mean() for scores in on_fake.scores)
        else:
            mel = task.spectral_losses[0](fake, real)["multi_scale_mel"]
            loss = (15 * mel + 0.25 * losses["commitment"] + losses["codebook"]).mean()
            loss += sum((1 - scores).square().mean() for scores in on_fake.scores)
            for first, second in zip(on_real.features, on_fake.features, strict=True):
                loss += 2 * (first - second).abs().mean()
        network.zero_grad()
        loss.backward(inputs=list(network.parameters()))
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1000 if network is generator else 10)

    phases = {
        "generator_first": [[generator], [discriminator]],
        "discriminator_first": [[discriminator], [generator]],
        "simultaneous": [networks],
    }
    for step, batch in enumerate(batches):
        for phase in phases[order]:
            for network in phase:
                compute_gradient(network, batch)
            for network in phase:
                optimizers[network].param_groups[0]["lr"] = 1e-4 * 0.999996**step
                optimizers[network].step()


@pytest.mark.slow
@pytest.mark.parametrize("order", ORDERS)
def test_training_matches_a_plain_loop(order):
    setup = build("codec", f"model.update_order={order}", "data.batch_size=4")
    reference = copy.deepcopy(setup.module).double()
    initial = get_codebooks(weights(reference))
    recorder = BatchRecorder()
    # Validating after every step would show if validation moved anything.
    trainer = make_trainer(
        max_steps=STEPS, precision="64-true", callbacks=[recorder], val_check_interval=1
    )
    trainer.fit(setup.module, datamodule=setup.data)
    assert len(torch.cat([batch["codebooks"] for batch in recorder.batches]).unique()) == 3

    run_plain_loop(reference, recorder.batches, order)
    assert_close(weights(setup.module), weights(reference))
    for name, codebook in get_codebooks(weights(setup.module)).items():
        assert (codebook - initial[name]).abs().max() > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("model", TINY_CODECS)
def test_accumulation_and_two_ranks_match_one_batch(model, two_ranks):
    expected = train_in_parts(model, 4, 1)
    assert_close(train_in_parts(model, 2, 2), expected)
    first, second = two_ranks.run(train_in_parts, model, 2, 1)
    assert_identical(first, second)
    assert_close(first, expected)


def test_skipped_step_leaves_the_codebooks():
    setup = build("spectral_codec")
    initial = weights(setup.module.generator)
    batch = {"audio": torch.randn(2, 1280)}
    batch["audio"][1, 600] = torch.nan
    make_trainer(max_steps=1).fit(setup.module, iter([batch]))
    assert_identical(weights(setup.module.generator), initial)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "precision"), [("codec", "32-true"), ("spectral_codec", "bf16-mixed")]
)
def test_resuming_is_exact(model, precision):
    settings = (f"trainer.precision={precision}", "trainer.accumulate_grad_batches=2")
    train_codec(model, *settings, "run_dir=whole", "trainer.max_steps=3")
    for steps in (1, 3):
        train_codec(model, *settings, "run_dir=parts", f"trainer.max_steps={steps}")
    assert_identical(load_weights("parts"), load_weights("whole"))
    dtypes = [codebook.dtype for codebook in get_codebooks(load_weights("parts")).values()]
    assert dtypes == [torch.float32] * 3


@pytest.mark.slow
def test_small_recipe_learns():
    settings = (
        "trainer.max_steps=60",
        "model.discriminator_start_step=58",
        "validate_at_start=true",
    )
    train_codec("spectral_codec", "run_dir=run", "model.generator_optimizer.lr=0.02", *settings)
    distances = metric("run", "val/mel_l1")
    assert distances[60] < 0.7 * distances[0]


def test_small_recipe_resamples_the_corpus_to_its_own_rate():
    assert lt_tts.build("experiment=cpu_codec").info.mel.sample_rate == 16_000
    overridden = lt_tts.build("experiment=cpu_codec", "data.mel.sample_rate=24000")
    assert overridden.info.mel.sample_rate == 24_000


def test_dropout_draws_each_count_as_often_as_documented():
    random.seed(0)
    counts = Counter(int(draw_codebooks(4, 0.5)["codebooks"]) for _ in range(4000))
    assert counts == pytest.approx({1: 500, 2: 500, 3: 500, 4: 2500}, rel=0.1)


def test_validation_logs_codebook_use_and_samples(codec_run):
    assert 0 < metric(codec_run, "val/codebook_use")[2] <= 1
    assert 1 <= metric(codec_run, "val/perplexity")[2] <= 16
    names = " ".join(str(path) for path in (codec_run / "samples").rglob("*.*"))
    for name in ("real.wav", "codebooks_1.wav", "codebooks_3.wav", "spectrogram.png"):
        assert name in names


def test_task_loads_from_its_checkpoint(codec_run):
    [path] = (codec_run / "checkpoints").glob("*.ckpt")
    assert_identical(weights(CodecTask.load_from_checkpoint(path)), load_weights(codec_run))


@pytest.mark.slow
def test_init_from_loads_the_codebooks_and_refuses_other_settings(codec_run):
    setup = build("codec", f"init_from={codec_run}")
    assert_identical(weights(setup.module), load_weights(codec_run))
    with pytest.raises(lt_tts.UserError, match="codebooks is 3 there and 4 here"):
        build("codec", f"init_from={codec_run}", "model.generator.codebooks=4")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.segment_length=1000", "multiple of the codec's frame, 320 samples. Try 960"),
        ("model.discriminators.bands.fft_sizes=[4096]", "too short for a loss or a discriminator"),
        ("model.quantizer_dropout=2", "quantizer_dropout"),
        ("model.generator={_target_:torch.nn.Identity}", "CodecNetwork"),
    ],
)
def test_bad_settings_are_refused_before_training(override, message):
    assert message in train_codec("codec", override, status=2).err


@pytest.mark.slow
def test_copy_of_the_folder_outside_the_package_trains_the_same_codec(codec_run, monkeypatch):
    Path("my_codec").mkdir()
    for path in (ROOT / "lt_tts/models/codec").glob("*.py"):
        source = path.read_text("utf-8").replace("lt_tts.models.codec", "my_codec")
        source = re.sub(r"(?m)^@?register_\w+\(.*$", "", source)
        Path("my_codec", path.name).write_text(source, "utf-8")
    monkeypatch.syspath_prepend(Path.cwd())
    outside = ("model.task=my_codec.setup.set_up", "model.generator._target_=my_codec.DAC")
    train_codec("codec", "run_dir=run", *outside)
    assert_identical(load_weights("run"), load_weights(codec_run))
    assert lt_tts.load("run", trust=True).encode(torch.zeros(640), 16_000).shape == (3, 2)
