"""Tests that running statistics and train mode behave as in a plain LightningModule."""

import pytest
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.strategies import DDPStrategy
from torch import nn

from lt_tts.engine import Checkpoints, StepLoader
from tests.engine.conformance.problem import (
    GAN,
    make_loaders,
    prepare,
    run_on_ranks,
    squared_errors,
    train,
    with_both_modules,
    with_ranks_and_accumulation,
)
from tests.engine.toys import ADAM, ORDERS, SGD, assert_close, assert_identical, make_trainer


class Codebook(nn.Module):
    """A layer whose output depends on a moving average of its inputs, like an EMA codebook."""

    def __init__(self, as_parameter=False):
        super().__init__()
        self.register_buffer("updates", torch.zeros((), dtype=torch.long))
        if as_parameter:
            self.mean = nn.Parameter(torch.zeros(6), requires_grad=False)
        else:
            self.register_buffer("mean", torch.zeros(6))

    def forward(self, values):
        output = values - self.mean.clone()
        if self.training:
            self.updates += 1
            self.mean.data.lerp_(values.detach().mean(dim=0), 0.3)
        return output


def stateful(scenario):
    scenario.network.insert(1, Codebook())


def batch_norm(scenario):
    scenario.network.insert(1, nn.BatchNorm1d(6))


@pytest.mark.parametrize("accumulate", [1, 2])
@pytest.mark.parametrize("case", [stateful, batch_norm])
@with_both_modules
def test_running_statistics_see_each_batch_once(tmp_path, kind, case, accumulate):
    expected = train("stock", case, accumulate, tmp_path)[0]
    assert_close(train(kind, case, accumulate, tmp_path)[0], expected)


@pytest.mark.parametrize("case", [stateful, batch_norm])
@with_both_modules
def test_all_ranks_get_running_statistics_of_rank_zero(two_ranks, tmp_path, kind, case):
    (expected, *_), _ = two_ranks.run(train, "stock", case, 1, tmp_path)
    for actual, *_ in two_ranks.run(train, kind, case, 1, tmp_path):
        assert_close(actual, expected)


def without_buffer_broadcast(scenario):
    stateful(scenario)
    scenario.trainer["strategy"] = DDPStrategy(broadcast_buffers=False)


def test_broadcast_buffers_can_be_disabled(two_ranks, tmp_path):
    expected = two_ranks.run(train, "stock", without_buffer_broadcast, 1, tmp_path)
    actual = two_ranks.run(train, "seq2seq", without_buffer_broadcast, 1, tmp_path)
    assert_close([result[0] for result in actual], [result[0] for result in expected])
    assert not torch.equal(actual[0][0]["1.mean"], actual[1][0]["1.mean"])


def train_stateful_gan(order, accumulate, folder, resume=None, as_parameter=False, **options):
    torch.manual_seed(0)
    generator = nn.Sequential(nn.Linear(3, 6), Codebook(as_parameter), nn.Linear(6, 4))
    module = GAN(generator, loss_weights={}, update_order=order, discriminator_start_step=2)
    module.discriminator = nn.Sequential(nn.Linear(4, 6), Codebook(), nn.Linear(6, 1))
    callbacks = [Checkpoints(folder, every_n_train_steps=3, keep_last=-1)] if folder else []
    trainer = make_trainer(
        max_steps=7, accumulate_grad_batches=accumulate, callbacks=callbacks, **options
    )
    training, validation = make_loaders()
    loader = StepLoader(training.dataset, trainer, batch_size=training.batch_size)
    trainer.fit(module.double(), loader, validation, ckpt_path=resume)
    return module.state_dict()


def train_three_ways(order, accumulate, folder):
    """Return the weights of a normal run, a resumed run, and a run that validates every step."""
    options = {"as_parameter": True}
    return [
        train_stateful_gan(order, accumulate, folder, **options),
        train_stateful_gan(order, accumulate, None, folder / "step-00000003.ckpt", **options),
        train_stateful_gan(order, accumulate, None, val_check_interval=1, **options),
    ]


@with_ranks_and_accumulation
@pytest.mark.parametrize("order", ORDERS)
def test_stateful_gan_is_equal_on_all_ranks_and_resumes_exactly(
    request, tmp_path, order, ranks, accumulate
):
    results = run_on_ranks(request, ranks, train_three_ways, order, accumulate, tmp_path)
    first = results[0][0]
    assert first["generator.1.updates"] == 7 * accumulate
    assert first["discriminator.1.updates"] == 2 * 5 * accumulate  # It sees real and fake.
    for runs in results:
        for state in runs:
            assert_identical(state, first)


class StockGAN(LightningModule):
    """A least-squares GAN with manual optimization, written as in Lightning's documentation."""

    def __init__(self, generator, discriminator):
        super().__init__()
        self.automatic_optimization = False
        self.generator = generator
        self.discriminator = discriminator

    def configure_optimizers(self):
        return ADAM(self.generator.parameters()), SGD(self.discriminator.parameters())

    def training_step(self, batch, batch_idx):
        generator_optimizer, discriminator_optimizer = self.optimizers()
        with self.toggled_optimizer(generator_optimizer):
            fake = self.generator(batch["x"])
            adversarial = (1 - self.discriminator(fake)).square().mean()
            self.update(generator_optimizer, squared_errors(fake, batch).mean() + adversarial)
        with self.toggled_optimizer(discriminator_optimizer):
            on_real = (1 - self.discriminator(batch["y"])).square().mean()
            on_fake = self.discriminator(self.generator(batch["x"])).square().mean()
            self.update(discriminator_optimizer, on_real + on_fake)

    def update(self, optimizer, loss):
        optimizer.zero_grad()
        self.manual_backward(loss)
        optimizer.step()


def train_gan(is_stock, accumulate):
    torch.manual_seed(0)
    module = GAN(nn.Linear(3, 4), loss_weights={})
    if is_stock:
        module = StockGAN(module.generator, module.discriminator)
    loader, _ = make_loaders(batch_size=8 // accumulate)
    make_trainer(max_epochs=3, accumulate_grad_batches=accumulate).fit(module.double(), loader)
    return module.state_dict()


@with_ranks_and_accumulation
def test_gan_matches_manual_lightning_gan(request, ranks, accumulate):
    for actual in run_on_ranks(request, ranks, train_gan, False, accumulate):
        assert_close(actual, train_gan(True, 1))


def record_modes(kind, case, folder):
    """Train, and return the distinct train-mode flags of the layers that were seen."""
    _, module, trainer = prepare(kind, case, 1, folder)
    modes = set()
    module.on_train_batch_start = lambda *_: modes.add(tuple(m.training for m in module.model))
    trainer.fit(module, *make_loaders())
    return modes


def pretrained(scenario):
    """Put the whole network in eval mode, as `from_pretrained` does, and freeze one layer."""
    scenario.network.eval()[0].requires_grad_(False)


def partly_in_eval_mode(scenario):
    scenario.network[2].eval()


@with_both_modules
def test_pretrained_network_switches_to_train_mode_unless_frozen(tmp_path, kind):
    assert record_modes(kind, pretrained, tmp_path) == {(False, True, True)}


@with_both_modules
def test_submodule_in_eval_mode_stays_in_eval_mode_with_warning(tmp_path, kind, caplog):
    actual = record_modes(kind, partly_in_eval_mode, tmp_path)
    assert actual == record_modes("stock", partly_in_eval_mode, tmp_path)
    assert "trained in eval mode" in caplog.text
