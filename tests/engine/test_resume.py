"""Tests that a run that is stopped and resumed ends with bit-identical weights."""

import itertools
from functools import partial

import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader

from lt_tts.artifacts.checkpoint import list_checkpoints
from lt_tts.engine import Checkpoints, Schedule, UpdateConfig
from tests.engine.toys import (
    ORDERS,
    IdRecorder,
    JitteredDataset,
    Recorder,
    assert_identical,
    build,
    examples,
    fit,
    make_trainer,
    weights,
)
from tests.ranks import Ranks


def add_noise(values):
    return values + 0.05 * torch.randn_like(values)


def build_stochastic(kind, order):
    """Build a module with dropout, augmentation, a schedule and a weight average."""
    schedule = Schedule(kind="exponential", unit="epoch", gamma=0.8, warmup_steps=3)
    averaged = UpdateConfig(schedule=schedule, average_decay=0.8)
    shared = {"dtype": torch.float32, "middle": nn.Dropout(0.2)}
    if kind == "tokens":
        return build(kind, update=averaged, **shared)
    updates = {
        "generator_update": averaged,
        "discriminator_update": UpdateConfig(schedule=schedule),
    }
    options = {"update_order": order, "discriminator_start_step": 5, "augment": add_noise}
    return build(kind, **updates, **options, **shared)


def find_newest_checkpoint(folder):
    saved = list_checkpoints(folder)
    return saved[-1][1] if saved else None


def train_in_stages(folder, stages, kind, order, count=15, **options):
    """Train a new module for each stage, resuming from the previous stage's checkpoint."""
    for stage in stages:
        module = build_stochastic(kind, order)
        # A new process would start with a different random state.
        torch.manual_seed(hash(str(stage)) % 1000)
        trainer = fit(
            module,
            JitteredDataset(count),
            resume=find_newest_checkpoint(folder),
            callbacks=[Checkpoints(folder)],
            **stage,
            **options,
        )
        trainer.strategy.barrier()
    return trainer.global_step, weights(module)


def stop_at_steps(*limits):
    """Return the Trainer arguments of stages that end at each of `limits`."""
    return [{"max_steps": limit} for limit in limits]


TASKS = [("tokens", None), *itertools.product(("gan", "melgan"), ORDERS)]


@pytest.mark.parametrize(("kind", "order"), TASKS)
def test_resume_with_workers(tmp_path, kind, order):
    uninterrupted = train_in_stages(tmp_path / "uninterrupted", stop_at_steps(10), kind, order)
    assert_identical(
        train_in_stages(tmp_path / "resumed", stop_at_steps(3, 7, 10), kind, order, num_workers=2),
        uninterrupted,
    )


@pytest.mark.parametrize(("kind", "order"), TASKS)
def test_resume_on_two_ranks_with_workers_and_accumulation(two_ranks, tmp_path, kind, order):
    options = {"batch_size": 1, "accumulate_grad_batches": 2}
    uninterrupted = two_ranks.run(
        train_in_stages, tmp_path / "uninterrupted", stop_at_steps(10), kind, order, **options
    )
    resumed = two_ranks.run(
        train_in_stages_with_forked_worker,
        tmp_path / "resumed",
        stop_at_steps(3, 7, 10),
        kind,
        order,
        **options,
    )
    assert_identical(resumed, uninterrupted)
    assert_identical(resumed[0], resumed[1])


def train_in_stages_with_forked_worker(*arguments, **options):
    # Spawned workers would be slow, since each would import torch again.
    torch.multiprocessing.set_start_method("fork", force=True)
    return train_in_stages(*arguments, num_workers=1, **options)


@pytest.mark.slow
def test_resume_on_three_ranks(tmp_path):
    """With three ranks, the result of an all-reduce depends on DDP's bucket layout."""
    with Ranks(3) as ranks:
        run = partial(ranks.run, train_in_stages, kind="melgan", order="simultaneous", batch_size=1)
        assert_identical(
            run(tmp_path / "resumed", stop_at_steps(3, 7, 10)),
            run(tmp_path / "uninterrupted", stop_at_steps(10)),
        )


@pytest.mark.parametrize("count", [3, 15])
@pytest.mark.parametrize(
    "stages",
    [
        stop_at_steps(*range(1, 13)),
        [{"max_epochs": 1}, {"max_epochs": 1}, {"max_steps": 9}],
        [{"max_steps": 2}, {"max_epochs": 2}],
    ],
)
def test_resume_at_any_step_preserves_epoch_count(tmp_path, stages, count):
    epochs = {3: 12, 15: 3}[count]
    run = partial(train_in_stages, kind="gan", order="generator_first", count=count)
    uninterrupted = run(tmp_path / "uninterrupted", [{"max_epochs": epochs}])
    assert uninterrupted[0] == 12
    assert_identical(run(tmp_path / "resumed", [*stages, {"max_epochs": epochs}]), uninterrupted)


@pytest.mark.filterwarnings("ignore:Using ModelCheckpoint with manual")
@pytest.mark.parametrize("step", [4, 6])
@pytest.mark.parametrize(
    "trigger", [{"every_n_train_steps": 2}, {"save_on_train_epoch_end": False}]
)
def test_resume_from_lightning_model_checkpoint(tmp_path, trigger, step):
    def run(**options):
        module = build_stochastic("gan", "simultaneous")
        logger = Recorder()
        validation = DataLoader(examples(4, torch.float32), batch_size=2)
        fit(
            module,
            JitteredDataset(15),
            validation=validation,
            val_check_interval=2,
            max_steps=10,
            logger=logger,
            **options,
        )
        return weights(module), logger.series("val/l2")

    uninterrupted, scores = run(
        callbacks=[ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **trigger)]
    )
    resumed, later_scores = run(resume=tmp_path / f"step={step}.ckpt")
    assert_identical(resumed, uninterrupted)
    assert later_scores == {key: score for key, score in scores.items() if key > step}


def test_changed_optimizer_settings_override_checkpoint(tmp_path):
    def run(limit, **settings):
        module = build("regression", optimizer=partial(torch.optim.AdamW, **settings))
        fit(
            module,
            examples(8),
            max_steps=limit,
            callbacks=[Checkpoints(tmp_path)],
            resume=find_newest_checkpoint(tmp_path),
        )
        return module

    before = weights(run(2, lr=0.1))
    module = run(4, lr=0.0, betas=(0.1, 0.2))
    assert_identical(weights(module), before)
    assert module.trainer.optimizers[0].param_groups[0]["betas"] == (0.1, 0.2)


def test_resume_with_new_batch_size_continues_at_same_example(tmp_path):
    uninterrupted = IdRecorder()
    resumed = IdRecorder()
    fit(build("tokens"), examples(16), max_epochs=2, callbacks=[uninterrupted])
    fit(build("tokens"), examples(16), max_steps=2, callbacks=[resumed, Checkpoints(tmp_path)])
    trainer = fit(
        build("tokens"),
        examples(16),
        batch_size=2,
        max_epochs=2,
        callbacks=[resumed],
        resume=find_newest_checkpoint(tmp_path),
    )
    assert resumed.seen == uninterrupted.seen
    assert trainer.global_step == 2 + 4 + 8


def test_max_time_restarts_on_resume(tmp_path):
    fit(
        build("tokens"),
        examples(8),
        max_steps=2,
        max_time="00:01:00:00",
        callbacks=[Checkpoints(tmp_path)],
    )
    checkpoint = torch.load(find_newest_checkpoint(tmp_path))
    checkpoint["callbacks"]["Timer"]["time_elapsed"]["train"] = 7200.0
    torch.save(checkpoint, find_newest_checkpoint(tmp_path))
    trainer = fit(
        build("tokens"),
        examples(8),
        max_steps=6,
        max_time="00:01:00:00",
        resume=find_newest_checkpoint(tmp_path),
    )
    assert trainer.global_step == 6


def test_resume_with_plain_dataloader(tmp_path):
    def run(folder, limit):
        module = build("gan")
        trainer = make_trainer(
            max_epochs=limit, accumulate_grad_batches=2, callbacks=[Checkpoints(folder)]
        )
        trainer.fit(
            module, DataLoader(examples(10), batch_size=2), ckpt_path=find_newest_checkpoint(folder)
        )
        return trainer.global_step, weights(module)

    run(tmp_path / "resumed", 1)
    assert_identical(run(tmp_path / "resumed", 3), run(tmp_path / "uninterrupted", 3))
