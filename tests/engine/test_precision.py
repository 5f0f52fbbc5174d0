"""Tests for mixed precision on the CPU, fp16 overflows, and losses that are not finite."""

from itertools import chain

import pytest
import torch
from lightning.pytorch.plugins import MixedPrecision
from torch import nn
from torch.amp import GradScaler
from torch.utils.data import DataLoader, default_collate

from lt_tts import UserError
from lt_tts.artifacts.checkpoint import list_checkpoints
from lt_tts.engine import Checkpoints, TrainingStalled, UpdateConfig
from lt_tts.engine.cpu_precision import Float32KernelMode
from tests.engine.toys import (
    ORDERS,
    SGD,
    Recorder,
    assert_close,
    assert_identical,
    build,
    examples,
    fit,
    make_trainer,
    weights,
)

DATA = examples(16, torch.float32)


def make_fp16_plugins(**scaler):
    return [MixedPrecision("16-mixed", "cpu", GradScaler("cpu", **scaler))]


def run(kind, options, **trainer):
    """Train a float32 module, and return its weights and its logger."""
    module = build(kind, dtype=torch.float32, **options)
    logger = Recorder()
    fit(module, DATA, logger=logger, log_every_n_steps=1, **({"max_steps": 4} | trainer))
    return weights(module), logger


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("role", ["generator", "discriminator"])
def test_overflow_repeats_only_the_affected_network(order, role):
    other = "discriminator" if role == "generator" else "generator"
    # The large weight makes the gradient of the network `role` overflow.
    loss_name = "l2" if role == "generator" else "discriminator_real"
    options = {"update_order": order, "loss_weights": {loss_name: 3000.0}}
    clipped = {"gradient_clip_val": 1.0, "accumulate_grad_batches": 2, "batch_size": 2}
    actual, logger = run("gan", options, plugins=make_fp16_plugins(init_scale=1024), **clipped)
    last = logger.rows[-1][1]
    assert last[f"optim/{role}_loss_scale"] == 1024 / 2 ** last[f"optim/{role}_redone"] < 1024
    assert (last[f"optim/{other}_loss_scale"], last[f"optim/{other}_redone"]) == (1024, 0)
    assert last["optim/generator_skipped"] == last["optim/discriminator_skipped"] == 0
    assert_close(actual, run("gan", options, **clipped)[0], tolerance=1e-3)


def test_repeated_update_matches_update_without_overflow():
    def train_with_scale(scale):
        options = {"middle": nn.Sequential(nn.BatchNorm1d(6), nn.Dropout(0.3))}
        return run("regression", options, plugins=make_fp16_plugins(init_scale=scale), max_steps=1)

    redone, logger = train_with_scale(2.0**24)
    assert logger.series("optim/redone")[1] > 0
    assert_identical(redone, train_with_scale(logger.series("optim/loss_scale")[1])[0])


def test_max_redos_and_loss_scale_growth():
    options = {"update": UpdateConfig(max_redos=2)}
    _, logger = run(
        "regression", options, plugins=make_fp16_plugins(init_scale=2.0**40), max_steps=1
    )
    assert (logger.series("optim/redone"), logger.series("optim/skipped")) == ({1: 2}, {1: 1})
    _, logger = run("regression", {}, plugins=make_fp16_plugins(init_scale=8, growth_interval=2))
    assert logger.series("optim/loss_scale") == {1: 8, 2: 16, 3: 16, 4: 32}


def test_resume_restores_loss_scales(tmp_path):
    def stage(folder, limit, resume=None):
        plugins = make_fp16_plugins(init_scale=2.0**20, growth_interval=3)
        return run(
            "gan",
            {},
            plugins=plugins,
            max_steps=limit,
            callbacks=[Checkpoints(folder)],
            resume=resume,
        )

    uninterrupted, logger = stage(tmp_path / "uninterrupted", 8)
    stage(tmp_path / "resumed", 4)
    resumed, resumed_logger = stage(
        tmp_path / "resumed", 8, tmp_path / "resumed/step-00000004.ckpt"
    )
    assert_identical(resumed, uninterrupted)
    name = "optim/generator_loss_scale"
    assert resumed_logger.series(name) == {step: logger.series(name)[step] for step in range(5, 9)}


def test_fused_optimizer_with_clipping():
    def train_with_adam(fused):
        options = {"optimizer": lambda groups: torch.optim.Adam(groups, lr=0.01, fused=fused)}
        return run("regression", options, plugins=make_fp16_plugins(), gradient_clip_val=0.1)[0]

    assert_close(train_with_adam(True), train_with_adam(False), tolerance=1e-4)


@pytest.mark.parametrize("fp32_role", [None, "generator", "discriminator"])
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_full_precision_keeps_one_network_in_float32(half, fp32_role):
    options = {f"{fp32_role}_update": UpdateConfig(full_precision=True)} if fp32_role else {}
    module = build("melgan", dtype=torch.float32, **options)
    seen = set()
    layers = {
        "generator": module.generator.input,
        "discriminator": module.discriminator.scales[0].output,
    }
    for role, layer in layers.items():
        layer.register_forward_hook(lambda _, __, out, role=role: seen.add((role, out.dtype)))
    module.spectral_losses[0].register_forward_hook(
        lambda _, __, out: seen.update(("loss", value.dtype) for value in out.values())
    )
    precision = (
        {"plugins": make_fp16_plugins()} if half == torch.float16 else {"precision": "bf16-mixed"}
    )
    fit(module, DATA, max_steps=2, **precision)
    expected = {(role, torch.float32 if role == fp32_role else half) for role in layers}
    assert seen == expected | {("loss", torch.float32)}
    assert [update.skipped for update in module._updates] == [0, 0]


def train_with_bad_batch(kind, failure, accumulation):
    """Train for three steps, of which the second fails on the last rank only.

    `failure` is "nan" for a NaN input, "none" for a task that returns None, or "omitted" to leave
    the second step out on all ranks.
    """
    options = {"optimizer": SGD} if kind == "tokens" else {"update_order": "simultaneous"}
    module = build(kind, dtype=torch.float32, middle=nn.BatchNorm1d(6), **options)
    logger = Recorder()
    trainer = make_trainer(
        max_epochs=1,
        plugins=make_fp16_plugins(init_scale=64),
        logger=logger,
        accumulate_grad_batches=accumulation,
    )
    data = iter(examples(24, torch.float32)[trainer.global_rank :: 2])
    steps = []
    for _ in range(3):
        steps.append([default_collate([next(data), next(data)]) for _ in range(accumulation)])
    hook = "losses" if kind == "tokens" else "generate"
    original = getattr(module, hook)
    setattr(module, hook, lambda batch: None if "skip" in batch else original(batch))
    if failure == "omitted":
        del steps[1]
    elif trainer.global_rank == trainer.world_size - 1:
        bad_batch = steps[1][-1]
        if failure == "none":
            bad_batch["skip"] = True
        else:
            bad_batch["x"] = bad_batch["x"] * float("nan")
    trainer.fit(module, chain.from_iterable(steps))
    metrics = {name: value for name, value in logger.rows[-1][1].items() if "time/" not in name}
    return weights(module), trainer.global_step, metrics


@pytest.mark.parametrize("accumulation", [1, 2])
@pytest.mark.parametrize("failure", ["nan", "none"])
@pytest.mark.parametrize("kind", ["tokens", "gan"])
def test_bad_loss_on_one_rank_is_skipped_on_all_ranks(two_ranks, kind, failure, accumulation):
    results = two_ranks.run(train_with_bad_batch, kind, failure, accumulation)
    clean_results = two_ranks.run(train_with_bad_batch, kind, "omitted", accumulation)
    for result, clean_result in zip(results, clean_results, strict=True):
        actual_weights, step, metrics = result
        expected_weights, _, expected_metrics = clean_result
        assert_identical(actual_weights, expected_weights)
        assert step == 3
        skip_counts = {name: 1 for name in expected_metrics if name.endswith("skipped")}
        assert metrics == expected_metrics | skip_counts


def test_repeated_nan_stops_training_and_keeps_good_checkpoint(tmp_path):
    module = build("regression", dtype=torch.float32, update=UpdateConfig(max_skips=5))

    def diverge(_role):
        if module.global_step == 5:
            module.network[3].weight.fill_(1e6)  # This overflows in fp16.

    module.after_update = diverge
    checkpoints = Checkpoints(tmp_path, every_n_train_steps=2, keep_last=1)
    with pytest.raises(
        TrainingStalled, match=r"step 10: 5 updates .* 'l1', 'l2' is not finite.* u\d"
    ):
        fit(module, DATA, max_steps=50, plugins=make_fp16_plugins(), callbacks=[checkpoints])
    ((step, path),) = list_checkpoints(tmp_path)
    assert step == 4
    assert torch.load(path)["state_dict"]["network.3.weight"].abs().max() < 10


def test_non_finite_gradient_is_skipped_without_loss_scale(caplog):
    module = build("regression")
    before = weights(module)
    module.network[3].bias.register_hook(lambda gradient: gradient * float("inf"))
    fit(module, examples(8), max_steps=2)
    assert_identical(weights(module), before)
    assert "Step 2: skipped the network's update (2 so far) because the gradient" in caplog.text


def test_update_above_norm_limit_is_skipped():
    def train(data):
        module = build("regression", update=UpdateConfig(skip_above_norm=50))
        make_trainer(max_epochs=1).fit(module, DataLoader(data))
        return weights(module)

    good, outlier, last = examples(3)
    assert_identical(train([good, outlier | {"y": outlier["y"] * 1e4}, last]), train([good, last]))


def test_true_half_precision_is_rejected():
    with pytest.raises(UserError, match="Use bf16-mixed"):
        run("regression", {}, precision="bf16-true")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_float32_kernels_round_and_overflow_like_half_precision(dtype):
    network = torch.nn.Sequential(torch.nn.Conv1d(2, 3, 3), torch.nn.Linear(6, 2))
    values = torch.randint(-4, 5, (2, 2, 8)).float()
    # Every kernel sums small integers exactly.
    for parameter in network.parameters():
        parameter.data = torch.randint_like(parameter, -1, 2)

    def run(scale):
        with torch.autocast("cpu", dtype):
            output = network(values)
        return output, torch.autograd.grad(output.float().sum() * scale, network.parameters())

    expected = run(1)
    with Float32KernelMode(dtype):
        actual = run(1)
        _, large_gradients = run(2**15)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    all_finite = all(gradient.isfinite().all() for gradient in large_gradients)
    assert all_finite == (dtype == torch.bfloat16)
