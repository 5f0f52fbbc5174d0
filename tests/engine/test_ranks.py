"""However a batch is divided among ranks and micro-batches, the weights come out the same."""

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

TASKS = [("regression", {}), ("tokens", {}), ("tokens", {"loss_weights": {"l1": 0}})] + [
    (kind, {"update_order": order, "discriminator_start_step": 1})
    for kind in ("gan", "melgan")
    for order in ORDERS
]


def evenly(kind, options, batch_size, accumulation):
    module, log = build(kind, **options), Recorder()
    settings = {"accumulate_grad_batches": accumulation, "gradient_clip_val": 2.0, "logger": log}
    fit(module, examples(20), batch_size=batch_size, max_steps=5, **settings)
    figures = {n: v for n, v in log.rows[-1][1].items() if not n.startswith("time/")}
    return weights(module), figures


def unevenly(kind, options, sizes_by_rank):
    module, data = build(kind, **options), iter(examples(32))
    trainer = make_trainer(max_epochs=1, accumulate_grad_batches=len(sizes_by_rank[0]))
    batches = [
        (rank, default_collate([next(data) for _ in range(size)]))
        for _step in range(4)
        for rank, sizes in enumerate(sizes_by_rank)
        for size in sizes
    ]
    trainer.fit(module, iter([batch for rank, batch in batches if rank == trainer.global_rank]))
    assert trainer.global_step == 4
    return weights(module)


@pytest.mark.parametrize(("kind", "options"), TASKS)
def test_equal_shares(two_ranks, kind, options):
    whole = evenly(kind, options, 8, 1)
    assert_close(evenly(kind, options, 2, 4), whole)
    for batch_size, accumulation in [(4, 1), (2, 2)]:
        first, second = two_ranks.run(evenly, kind, options, batch_size, accumulation)
        assert_close(first, whole)
        assert_identical(first, second)


@pytest.mark.parametrize(("kind", "options"), TASKS)
def test_unequal_shares(two_ranks, kind, options):
    whole = unevenly(kind, options, [[8]])
    assert_close(unevenly(kind, options, [[1, 5, 2]]), whole)
    for sizes in ([[7], [1]], [[1, 3], [2, 2]], [[4, 1], [1, 2]]):
        first, second = two_ranks.run(unevenly, kind, options, sizes)
        assert_close(first, whole)
        assert_identical(first, second)


class SomeExamples(Seq2SeqModule):
    """Both losses look per-example, yet their counts part ways from one batch to the next."""

    def losses(self, batch):
        error = (self.network(batch["x"]) - batch["y"]).square().mean(dim=1)
        return {"all": error, "chosen": error[batch["x"][:, 0] > 0]}


def some_examples(batch_size, accumulation):
    torch.manual_seed(0)
    module = SomeExamples(mlp(3, 4), ADAM).double()
    fit(
        module,
        examples(16),
        batch_size=batch_size,
        accumulate_grad_batches=accumulation,
        max_steps=4,
    )
    return weights(module)


def test_counts_that_cannot_be_guessed(two_ranks):
    assert_close(some_examples(2, 4), some_examples(8, 1))
    assert_close(two_ranks.run(some_examples, 2, 2)[0], some_examples(8, 1))


def count_traffic(order):
    module, sent = build("gan", update_order=order), []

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
def test_each_gradient_crosses_ranks_once_a_step(two_ranks, order):
    sent, parameters = two_ranks.run(count_traffic, order)[0]
    assert sent == 2 * parameters


class Branching(Seq2SeqModule):
    """Calls parts of its network directly, and one of them only for some batches."""

    def losses(self, batch):
        output = self.network["always"](batch["x"])
        if (chosen := batch["x"][:, 0] > 0.5).any():
            output = output + chosen[:, None] * self.network["sometimes"](batch["x"])
        return {"l2": (output - batch["y"]).square().mean(dim=1)}


def branching(batch_size, declared):
    torch.manual_seed(0)
    network = nn.ModuleDict({"always": mlp(3, 4), "sometimes": mlp(3, 4), "never": mlp(3, 4)})
    module = Branching(network, ADAM, update=UpdateConfig(unused_parameters=declared)).double()
    try:
        fit(module, examples(16), batch_size=batch_size, max_steps=6)
    except UserError as error:
        return str(error)
    return weights(module)


def test_unused_parameters(two_ranks, caplog):
    assert_close(two_ranks.run(branching, 2, declared=True)[1], branching(4, declared=True))
    assert "got no gradient" not in caplog.text
    for message in two_ranks.run(branching, 2, declared=False):
        assert "never.0.bias" in message
        assert "unused_parameters" in message
    branching(4, declared=False)
    assert caplog.text.count("got no gradient") == 1


def validation_figures(count, batch_size):
    trainer = make_trainer()
    loader = EvaluationLoader(examples(count), trainer, batch_size=batch_size)
    return trainer.validate(build("tokens"), loader, verbose=False)[0]


@pytest.mark.parametrize("count", [1, 5])
def test_validation_counts_each_example_once(two_ranks, count):
    batch = default_collate(examples(count))
    error = build("tokens").network(batch["x"]) - batch["y"]
    l1, l2 = error.abs().mean().item(), error[batch["mask"].bool()].square().mean().item()
    expected = {"val/l1": l1, "val/l2": l2, "val/loss": 0.5 * l1 + 2 * l2}
    for figures in two_ranks.run(validation_figures, count, batch_size=2):
        assert figures == pytest.approx(expected)


def with_batch_norm_and_ordinary_loaders():
    module = build("gan", middle=nn.BatchNorm1d(6))
    loader = DataLoader(examples(16), batch_size=2, shuffle=True)
    make_trainer(max_epochs=2, accumulate_grad_batches=2, strategy="ddp").fit(
        module, loader, loader
    )
    return module.trainer.global_step, weights(module)


def test_ordinary_loaders_and_shared_statistics(two_ranks):
    first, second = two_ranks.run(with_batch_norm_and_ordinary_loaders)
    assert first[0] == 4
    assert first[1]["generator.1.running_mean"].abs().sum() > 0
    assert_identical(first, second)


def validate_on_the_first_rank_alone():
    module = build("tokens")
    if fit(module, examples(8), max_steps=1).is_global_zero:
        return make_trainer(devices=1).validate(module, DataLoader(examples(2)), verbose=False)[0]
    return None


def test_a_one_device_trainer_after_a_distributed_one(two_ranks):
    assert two_ranks.run(validate_on_the_first_rank_alone)[0]["val/loss"] > 0
