"""Tests that results do not depend on how a batch is split into ranks and micro-batches."""

from itertools import product

import pytest
import torch
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.utils.data import DataLoader, default_collate

from lt_tts import Seq2SeqModule, UserError
from lt_tts.engine import EvaluationLoader, UpdateConfig
from tests.engine.toys import (
    ADAM,
    ORDERS,
    Recorder,
    assert_close,
    assert_identical,
    build,
    examples,
    fit,
    make_trainer,
    mlp,
    weights,
)

SEQ2SEQ_TASKS = [("regression", {}), ("tokens", {}), ("tokens", {"loss_weights": {"l1": 0}})]
GAN_TASKS = [
    (kind, {"update_order": order, "discriminator_start_step": 1})
    for kind, order in product(("gan", "melgan"), ORDERS)
]
TASKS = SEQ2SEQ_TASKS + GAN_TASKS


def train_with_equal_batches(kind, options, batch_size, accumulation):
    """Train for five steps, and return the weights and the last logged metrics."""
    module = build(kind, **options)
    logger = Recorder()
    settings = {"accumulate_grad_batches": accumulation, "gradient_clip_val": 2.0, "logger": logger}
    fit(module, examples(20), batch_size=batch_size, max_steps=5, **settings)
    last_row = logger.rows[-1][1]
    metrics = {name: value for name, value in last_row.items() if not name.startswith("time/")}
    return weights(module), metrics


def train_with_unequal_batches(kind, options, sizes_by_rank):
    """Train for four steps, in which each rank has micro-batches of the given sizes."""
    module = build(kind, **options)
    data = iter(examples(32))
    trainer = make_trainer(max_epochs=1, accumulate_grad_batches=len(sizes_by_rank[0]))
    batches = []
    for _step in range(4):
        for rank, sizes in enumerate(sizes_by_rank):
            for size in sizes:
                batch = default_collate([next(data) for _ in range(size)])
                if rank == trainer.global_rank:
                    batches.append(batch)
    trainer.fit(module, iter(batches))
    assert trainer.global_step == 4
    return weights(module)


@pytest.mark.parametrize(("kind", "options"), TASKS)
def test_equal_batches_match_one_large_batch(two_ranks, kind, options):
    expected = train_with_equal_batches(kind, options, 8, 1)
    assert_close(train_with_equal_batches(kind, options, 2, 4), expected)
    for batch_size, accumulation in [(4, 1), (2, 2)]:
        first, second = two_ranks.run(
            train_with_equal_batches, kind, options, batch_size, accumulation
        )
        assert_close(first, expected)
        assert_identical(first, second)


@pytest.mark.parametrize(("kind", "options"), TASKS)
def test_unequal_batches_match_one_large_batch(two_ranks, kind, options):
    expected = train_with_unequal_batches(kind, options, [[8]])
    assert_close(train_with_unequal_batches(kind, options, [[1, 5, 2]]), expected)
    for sizes in ([[7], [1]], [[1, 3], [2, 2]], [[4, 1], [1, 2]]):
        first, second = two_ranks.run(train_with_unequal_batches, kind, options, sizes)
        assert_close(first, expected)
        assert_identical(first, second)


class VaryingCounts(Seq2SeqModule):
    """A task whose losses both have shape (n,), but with a different n in each batch."""

    def losses(self, batch):
        error = (self.network(batch["x"]) - batch["y"]).square().mean(dim=1)
        return {"all": error, "chosen": error[batch["x"][:, 0] > 0]}


def train_with_varying_counts(batch_size, accumulation):
    torch.manual_seed(0)
    module = VaryingCounts(mlp(3, 4), ADAM).double()
    fit(
        module,
        examples(16),
        batch_size=batch_size,
        accumulate_grad_batches=accumulation,
        max_steps=4,
    )
    return weights(module)


def test_varying_loss_counts_match_one_large_batch(two_ranks):
    assert_close(train_with_varying_counts(2, 4), train_with_varying_counts(8, 1))
    assert_close(two_ranks.run(train_with_varying_counts, 2, 2)[0], train_with_varying_counts(8, 1))


def count_reduced_elements(order):
    """Return the number of gradient elements all-reduced in two steps, and the parameter count."""
    module = build("gan", update_order=order)
    sent = []

    def hook(group, bucket):
        sent.append(bucket.buffer().numel())
        return allreduce_hook(group, bucket)

    def on_train_start():
        for update in module._updates:
            update.sync.ddp.register_comm_hook(None, hook)

    module.on_train_start = on_train_start
    fit(module, examples(12), batch_size=1, accumulate_grad_batches=3, max_steps=2)
    return sum(sent), sum(p.numel() for p in module.parameters())


@pytest.mark.parametrize("order", ORDERS)
def test_each_gradient_is_all_reduced_once_per_step(two_ranks, order):
    sent, parameters = two_ranks.run(count_reduced_elements, order)[0]
    assert sent == 2 * parameters


class Branching(Seq2SeqModule):
    """A task that calls parts of its network directly, one of them only for some batches."""

    def losses(self, batch):
        output = self.network["always"](batch["x"])
        chosen = batch["x"][:, 0] > 0.5
        if chosen.any():
            output = output + chosen[:, None] * self.network["sometimes"](batch["x"])
        return {"l2": (output - batch["y"]).square().mean(dim=1)}


def train_branching(batch_size, allow_unused):
    """Train a `Branching` task, and return its weights or the error message."""
    torch.manual_seed(0)
    network = nn.ModuleDict({"always": mlp(3, 4), "sometimes": mlp(3, 4), "never": mlp(3, 4)})
    module = Branching(network, ADAM, update=UpdateConfig(unused_parameters=allow_unused)).double()
    try:
        fit(module, examples(16), batch_size=batch_size, max_steps=6)
    except UserError as error:
        return str(error)
    return weights(module)


def test_unused_parameters(two_ranks, caplog):
    assert_close(
        two_ranks.run(train_branching, 2, allow_unused=True)[1],
        train_branching(4, allow_unused=True),
    )
    assert "got no gradient" not in caplog.text
    for message in two_ranks.run(train_branching, 2, allow_unused=False):
        assert "never.0.bias" in message
        assert "unused_parameters" in message
    train_branching(4, allow_unused=False)
    assert caplog.text.count("got no gradient") == 1


def validate(count, batch_size):
    trainer = make_trainer()
    loader = EvaluationLoader(examples(count), trainer, batch_size=batch_size)
    return trainer.validate(build("tokens"), loader, verbose=False)[0]


@pytest.mark.parametrize("count", [1, 5])
def test_validation_counts_each_example_once(two_ranks, count):
    batch = default_collate(examples(count))
    error = build("tokens").network(batch["x"]) - batch["y"]
    l1 = error.abs().mean().item()
    l2 = error[batch["mask"].bool()].square().mean().item()
    expected = {"val/l1": l1, "val/l2": l2, "val/loss": 0.5 * l1 + 2 * l2}
    for metrics in two_ranks.run(validate, count, batch_size=2):
        assert metrics == pytest.approx(expected)


def train_with_batch_norm():
    module = build("gan", middle=nn.BatchNorm1d(6))
    loader = DataLoader(examples(16), batch_size=2, shuffle=True)
    make_trainer(max_epochs=2, accumulate_grad_batches=2, strategy="ddp").fit(
        module, loader, loader
    )
    return module.trainer.global_step, weights(module)


def test_batch_norm_statistics_are_synchronized(two_ranks):
    first, second = two_ranks.run(train_with_batch_norm)
    assert first[0] == 4
    assert first[1]["generator.1.running_mean"].abs().sum() > 0
    assert_identical(first, second)


def validate_on_the_first_rank_alone():
    module = build("tokens")
    if fit(module, examples(8), max_steps=1).is_global_zero:
        return make_trainer(devices=1).validate(module, DataLoader(examples(2)), verbose=False)[0]
    return None


def test_single_device_trainer_after_distributed_trainer(two_ranks):
    assert two_ranks.run(validate_on_the_first_rank_alone)[0]["val/loss"] > 0
