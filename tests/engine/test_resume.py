"""A run that was stopped and continued has the same weights, bit for bit."""

import random
from functools import partial

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader

from lt_tts.artifacts.checkpoint import list_checkpoints
from lt_tts.engine import Checkpoints, Schedule, UpdateConfig
from tests.engine.toys import (
    ORDERS,
    Recorder,
    assert_identical,
    build,
    examples,
    fit,
    make_trainer,
    weights,
)
from tests.ranks import Ranks


class Jittered:
    """Stands in for random crops, and draws from all three global generators."""

    def __init__(self, count):
        self.examples = examples(count, torch.float32)

    def __len__(self):
        return len(self.examples)

    def __getitem__(self, index):
        jitter = 0.02 * (random.random() + np.random.rand() + torch.rand(()))
        example = self.examples[index]
        return example | {name: example[name] + jitter for name in ("x", "context", "audio")}


def add_noise(values):
    return values + 0.05 * torch.randn_like(values)


def stochastic(kind, order):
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


def newest(folder):
    saved = list_checkpoints(folder)
    return saved[-1][1] if saved else None


def in_stages(folder, stages, kind, order, count=15, **options):
    for stage in stages:
        module = stochastic(kind, order)
        torch.manual_seed(hash(str(stage)) % 1000)  # a new process would not share this state
        trainer = fit(
            module,
            Jittered(count),
            resume=newest(folder),
            callbacks=[Checkpoints(folder)],
            **stage,
            **options,
        )
        trainer.strategy.barrier()
    return trainer.global_step, weights(module)


def steps(*limits):
    return [{"max_steps": limit} for limit in limits]


TASKS = [("tokens", None), *((kind, order) for kind in ("gan", "melgan") for order in ORDERS)]


@pytest.mark.parametrize(("kind", "order"), TASKS)
def test_one_process_with_workers(tmp_path, kind, order):
    whole = in_stages(tmp_path / "whole", steps(10), kind, order)
    assert_identical(
        in_stages(tmp_path / "parts", steps(3, 7, 10), kind, order, num_workers=2), whole
    )


@pytest.mark.parametrize(("kind", "order"), TASKS)
def test_two_ranks_with_workers_and_accumulation(two_ranks, tmp_path, kind, order):
    options = {"batch_size": 1, "accumulate_grad_batches": 2}
    whole = two_ranks.run(in_stages, tmp_path / "whole", steps(10), kind, order, **options)
    parts = two_ranks.run(
        in_stages_forking, tmp_path / "parts", steps(3, 7, 10), kind, order, **options
    )
    assert_identical(parts, whole)
    assert_identical(parts[0], parts[1])


def in_stages_forking(*arguments, **options):
    torch.multiprocessing.set_start_method("fork", force=True)  # spawning would import torch anew
    return in_stages(*arguments, num_workers=1, **options)


def test_three_ranks_whose_sums_depend_on_order(tmp_path):
    with Ranks(3) as ranks:
        run = partial(ranks.run, in_stages, kind="melgan", order="simultaneous", batch_size=1)
        assert_identical(
            run(tmp_path / "parts", steps(3, 7, 10)), run(tmp_path / "whole", steps(10))
        )


@pytest.mark.parametrize("count", [3, 15])
@pytest.mark.parametrize(
    "stages",
    [
        steps(*range(1, 13)),
        [{"max_epochs": 1}, {"max_epochs": 1}, {"max_steps": 9}],
        [{"max_steps": 2}, {"max_epochs": 2}],
    ],
)
def test_stopping_anywhere_keeps_the_count_of_epochs(tmp_path, stages, count):
    epochs = {3: 12, 15: 3}[count]
    run = partial(in_stages, kind="gan", order="generator_first", count=count)
    whole = run(tmp_path / "whole", [{"max_epochs": epochs}])
    assert whole[0] == 12
    assert_identical(run(tmp_path / "parts", [*stages, {"max_epochs": epochs}]), whole)


@pytest.mark.filterwarnings("ignore:Using ModelCheckpoint with manual")
@pytest.mark.parametrize("step", [4, 6])
@pytest.mark.parametrize(
    "trigger", [{"every_n_train_steps": 2}, {"save_on_train_epoch_end": False}]
)
def test_from_lightnings_own_checkpoints(tmp_path, trigger, step):
    def run(**options):
        module, log = stochastic("gan", "simultaneous"), Recorder()
        validation = DataLoader(examples(4, torch.float32), batch_size=2)
        fit(
            module,
            Jittered(15),
            validation=validation,
            val_check_interval=2,
            max_steps=10,
            logger=log,
            **options,
        )
        return weights(module), log.series("val/l2")

    whole, scores = run(callbacks=[ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **trigger)])
    resumed, later_scores = run(resume=tmp_path / f"step={step}.ckpt")
    assert_identical(resumed, whole)
    assert later_scores == {at: score for at, score in scores.items() if at > step}


def test_todays_optimizer_settings_outrank_the_checkpoints(tmp_path):
    def run(limit, **settings):
        module = build("regression", optimizer=partial(torch.optim.AdamW, **settings))
        fit(
            module,
            examples(8),
            max_steps=limit,
            callbacks=[Checkpoints(tmp_path)],
            resume=newest(tmp_path),
        )
        return module

    before = weights(run(2, lr=0.1))
    module = run(4, lr=0.0, betas=(0.1, 0.2))
    assert_identical(weights(module), before)
    assert module.trainer.optimizers[0].param_groups[0]["betas"] == (0.1, 0.2)


class Ids(Callback):
    def __init__(self):
        self.seen = []

    def on_train_batch_start(self, trainer, module, batch, index):
        self.seen += batch["id"]


def test_another_batch_size_goes_on_from_the_same_example(tmp_path):
    whole, parts = Ids(), Ids()
    fit(build("tokens"), examples(16), max_epochs=2, callbacks=[whole])
    fit(build("tokens"), examples(16), max_steps=2, callbacks=[parts, Checkpoints(tmp_path)])
    trainer = fit(
        build("tokens"),
        examples(16),
        batch_size=2,
        max_epochs=2,
        callbacks=[parts],
        resume=newest(tmp_path),
    )
    assert parts.seen == whole.seen
    assert trainer.global_step == 2 + 4 + 8


def test_max_time_counts_from_each_start(tmp_path):
    fit(
        build("tokens"),
        examples(8),
        max_steps=2,
        max_time="00:01:00:00",
        callbacks=[Checkpoints(tmp_path)],
    )
    checkpoint = torch.load(newest(tmp_path))
    checkpoint["callbacks"]["Timer"]["time_elapsed"]["train"] = 7200.0
    torch.save(checkpoint, newest(tmp_path))
    trainer = fit(
        build("tokens"), examples(8), max_steps=6, max_time="00:01:00:00", resume=newest(tmp_path)
    )
    assert trainer.global_step == 6


def test_an_ordinary_loader_resumes_at_the_right_step(tmp_path):
    def run(folder, limit):
        module = build("gan")
        trainer = make_trainer(
            max_epochs=limit, accumulate_grad_batches=2, callbacks=[Checkpoints(folder)]
        )
        trainer.fit(module, DataLoader(examples(10), batch_size=2), ckpt_path=newest(folder))
        return trainer.global_step, weights(module)

    run(tmp_path / "parts", 1)
    assert_identical(run(tmp_path / "parts", 3), run(tmp_path / "whole", 3))
