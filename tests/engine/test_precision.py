"""Real fp16 on the CPU, overflows, and losses that are not numbers."""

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


def fp16(**scaler):
    return [MixedPrecision("16-mixed", "cpu", GradScaler("cpu", **scaler))]


def run(kind, options, **trainer):
    module, log = build(kind, dtype=torch.float32, **options), Recorder()
    fit(module, DATA, logger=log, log_every_n_steps=1, **({"max_steps": 4} | trainer))
    return weights(module), log


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("loud", ["generator", "discriminator"])
def test_an_overflow_is_redone_for_that_network_alone(order, loud):
    quiet = {"generator": "discriminator", "discriminator": "generator"}[loud]
    options = {
        "update_order": order,
        "loss_weights": {{"generator": "l2", "discriminator": "discriminator_real"}[loud]: 3000.0},
    }
    clipped = {"gradient_clip_val": 1.0, "accumulate_grad_batches": 2, "batch_size": 2}
    ours, log = run("gan", options, plugins=fp16(init_scale=1024), **clipped)
    last = log.rows[-1][1]
    assert last[f"optim/{loud}_loss_scale"] == 1024 / 2 ** last[f"optim/{loud}_redone"] < 1024
    assert (last[f"optim/{quiet}_loss_scale"], last[f"optim/{quiet}_redone"]) == (1024, 0)
    assert last["optim/generator_skipped"] == last["optim/discriminator_skipped"] == 0
    assert_close(ours, run("gan", options, **clipped)[0], tolerance=1e-3)


def test_a_redo_leaves_no_trace():
    def with_scale(scale):
        options = {"middle": nn.Sequential(nn.BatchNorm1d(6), nn.Dropout(0.3))}
        return run("regression", options, plugins=fp16(init_scale=scale), max_steps=1)

    redone, log = with_scale(2.0**24)
    assert log.series("optim/redone")[1] > 0
    assert_identical(redone, with_scale(log.series("optim/loss_scale")[1])[0])


def test_redos_are_bounded_and_the_scale_grows_again():
    options = {"update": UpdateConfig(max_redos=2)}
    _, log = run("regression", options, plugins=fp16(init_scale=2.0**40), max_steps=1)
    assert (log.series("optim/redone"), log.series("optim/skipped")) == ({1: 2}, {1: 1})
    _, log = run("regression", {}, plugins=fp16(init_scale=8, growth_interval=2))
    assert log.series("optim/loss_scale") == {1: 8, 2: 16, 3: 16, 4: 32}


def test_scales_are_resumed(tmp_path):
    def stage(folder, limit, resume=None):
        plugins = fp16(init_scale=2.0**20, growth_interval=3)
        return run(
            "gan",
            {},
            plugins=plugins,
            max_steps=limit,
            callbacks=[Checkpoints(folder)],
            resume=resume,
        )

    whole, log = stage(tmp_path / "whole", 8)
    stage(tmp_path / "parts", 4)
    resumed, later = stage(tmp_path / "parts", 8, tmp_path / "parts/step-00000004.ckpt")
    assert_identical(resumed, whole)
    name = "optim/generator_loss_scale"
    assert later.series(name) == {step: log.series(name)[step] for step in range(5, 9)}


def test_a_fused_optimizer_with_clipping():
    def with_fusing(fused):
        options = {"optimizer": lambda groups: torch.optim.Adam(groups, lr=0.01, fused=fused)}
        return run("regression", options, plugins=fp16(), gradient_clip_val=0.1)[0]

    assert_close(with_fusing(True), with_fusing(False), tolerance=1e-4)


@pytest.mark.parametrize("kept", [None, "generator", "discriminator"])
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_either_network_can_stay_in_fp32(half, kept):
    options = {f"{kept}_update": UpdateConfig(full_precision=True)} if kept else {}
    module, seen = build("melgan", dtype=torch.float32, **options), set()
    layers = {
        "generator": module.generator.input,
        "discriminator": module.discriminator.scales[0].output,
    }
    for role, layer in layers.items():
        layer.register_forward_hook(lambda _, __, out, role=role: seen.add((role, out.dtype)))
    module.spectral_losses[0].register_forward_hook(
        lambda _, __, out: seen.update(("loss", value.dtype) for value in out.values())
    )
    precision = {"plugins": fp16()} if half == torch.float16 else {"precision": "bf16-mixed"}
    fit(module, DATA, max_steps=2, **precision)
    expected = {(role, torch.float32 if role == kept else half) for role in layers}
    assert seen == expected | {("loss", torch.float32)}
    assert [update.skipped for update in module._updates] == [0, 0]


def with_a_bad_batch(kind, fault, accumulation):
    """Of three steps, the second goes wrong on the last rank alone, or is left out."""
    options = {"optimizer": SGD} if kind == "tokens" else {"update_order": "simultaneous"}
    module, log = build(kind, dtype=torch.float32, middle=nn.BatchNorm1d(6), **options), Recorder()
    trainer = make_trainer(
        max_epochs=1, plugins=fp16(init_scale=64), logger=log, accumulate_grad_batches=accumulation
    )
    data = iter(examples(24, torch.float32)[trainer.global_rank :: 2])
    steps = [
        [default_collate([next(data), next(data)]) for _ in range(accumulation)] for _ in range(3)
    ]
    hook = "losses" if kind == "tokens" else "generate"
    original = getattr(module, hook)
    setattr(module, hook, lambda batch: None if "decline" in batch else original(batch))
    if fault == "left out":
        del steps[1]
    elif trainer.global_rank == trainer.world_size - 1:
        bad = steps[1][-1]
        bad.update({"decline": True} if fault == "none" else {"x": bad["x"] * float("nan")})
    trainer.fit(module, iter([batch for step in steps for batch in step]))
    figures = log.rows[-1][1]
    return (
        weights(module),
        trainer.global_step,
        {n: v for n, v in figures.items() if "time/" not in n},
    )


@pytest.mark.parametrize("accumulation", [1, 2])
@pytest.mark.parametrize("fault", ["nan", "none"])
@pytest.mark.parametrize("kind", ["tokens", "gan"])
def test_a_bad_loss_on_one_rank_is_skipped_on_all(two_ranks, kind, fault, accumulation):
    faulty = two_ranks.run(with_a_bad_batch, kind, fault, accumulation)
    clean = two_ranks.run(with_a_bad_batch, kind, "left out", accumulation)
    for (ours, step, figures), (theirs, _, expected) in zip(faulty, clean, strict=True):
        assert_identical(ours, theirs)
        assert step == 3
        assert figures == {n: 1 if n.endswith("skipped") else v for n, v in expected.items()}


def test_endless_nan_stops_the_run_and_spares_the_checkpoints(tmp_path):
    module = build("regression", dtype=torch.float32, update=UpdateConfig(max_skips=5))

    def diverge(_role):
        if module.global_step == 5:
            module.network[3].weight.fill_(1e6)  # finite, but not in fp16

    module.after_update = diverge
    saving = Checkpoints(tmp_path, every_n_train_steps=2, keep_last=1)
    with pytest.raises(
        TrainingStalled, match=r"step 10: 5 updates .* 'l1', 'l2' is not finite.* u\d"
    ):
        fit(module, DATA, max_steps=50, plugins=fp16(), callbacks=[saving])
    ((step, path),) = list_checkpoints(tmp_path)
    assert step == 4
    assert torch.load(path)["state_dict"]["network.3.weight"].abs().max() < 10


def test_without_a_scaler_a_bad_gradient_is_skipped(caplog):
    module = build("regression")
    before = weights(module)
    module.network[3].bias.register_hook(lambda gradient: gradient * float("inf"))
    fit(module, examples(8), max_steps=2)
    assert_identical(weights(module), before)
    assert "Step 2: skipped the network's update (2 so far) because the gradient" in caplog.text


def test_an_update_above_the_norm_limit_is_skipped():
    def train(data):
        module = build("regression", update=UpdateConfig(skip_above_norm=50))
        make_trainer(max_epochs=1).fit(module, DataLoader(data))
        return weights(module)

    good, outlier, last = examples(3)
    assert_identical(train([good, outlier | {"y": outlier["y"] * 1e4}, last]), train([good, last]))


def test_half_precision_weights_are_refused():
    with pytest.raises(UserError, match="Use bf16-mixed"):
        run("regression", {}, precision="bf16-true")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_float32_products_round_and_overflow_as_half_precision_does(dtype):
    network = torch.nn.Sequential(torch.nn.Conv1d(2, 3, 3), torch.nn.Linear(6, 2))
    values = torch.randint(-4, 5, (2, 2, 8)).float()
    for parameter in network.parameters():  # small whole numbers, which every kernel sums exactly
        parameter.data = torch.randint_like(parameter, -1, 2)

    def run(scale):
        with torch.autocast("cpu", dtype):
            output = network(values)
        return output, torch.autograd.grad(output.float().sum() * scale, network.parameters())

    expected = run(1)
    with Float32KernelMode(dtype):
        found, (_, large) = run(1), run(2**15)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert all(each.isfinite().all() for each in large) == (dtype == torch.bfloat16)
