"""Running statistics and train mode, against stock modules on the same number of ranks."""

import pytest
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.strategies import DDPStrategy
from torch import nn

from lt_tts.engine import Checkpoints, StepLoader
from tests.engine.conformance.problem import (
    GAN,
    both_modules,
    everywhere,
    loaders,
    on_ranks,
    prepare,
    squared_errors,
    train,
)
from tests.engine.toys import ADAM, ORDERS, SGD, assert_close, assert_identical, make_trainer


class Codebook(nn.Module):
    """Its output depends on a moving average of its inputs, as an EMA codebook's does."""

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
@both_modules
def test_statistics_follow_each_batch_once(tmp_path, kind, case, accumulate):
    expected = train("stock", case, accumulate, tmp_path)[0]
    assert_close(train(kind, case, accumulate, tmp_path)[0], expected)


@pytest.mark.parametrize("case", [stateful, batch_norm])
@both_modules
def test_every_rank_has_the_statistics_that_ddp_gives_the_first(two_ranks, tmp_path, kind, case):
    (expected, *_), _ = two_ranks.run(train, "stock", case, 1, tmp_path)
    for found, *_ in two_ranks.run(train, kind, case, 1, tmp_path):
        assert_close(found, expected)


def unshared(scenario):
    stateful(scenario)
    scenario.trainer["strategy"] = DDPStrategy(broadcast_buffers=False)


def test_broadcast_buffers_can_be_turned_off(two_ranks, tmp_path):
    expected = two_ranks.run(train, "stock", unshared, 1, tmp_path)
    found = two_ranks.run(train, "seq2seq", unshared, 1, tmp_path)
    assert_close([each[0] for each in found], [each[0] for each in expected])
    assert not torch.equal(found[0][0]["1.mean"], found[1][0]["1.mean"])


def adversarial_run(order, accumulate, folder, resume=None, as_parameter=False, **options):
    torch.manual_seed(0)
    generator = nn.Sequential(nn.Linear(3, 6), Codebook(as_parameter), nn.Linear(6, 4))
    module = GAN(generator, loss_weights={}, update_order=order, discriminator_start_step=2)
    module.discriminator = nn.Sequential(nn.Linear(4, 6), Codebook(), nn.Linear(6, 1))
    saving = [Checkpoints(folder, every_n_train_steps=3, keep_last=-1)] if folder else []
    trainer = make_trainer(
        max_steps=7, accumulate_grad_batches=accumulate, callbacks=saving, **options
    )
    training, validation = loaders()
    loader = StepLoader(training.dataset, trainer, batch_size=training.batch_size)
    trainer.fit(module.double(), loader, validation, ckpt_path=resume)
    return module.state_dict()


def three_runs(order, accumulate, folder):
    """One that saves, one that is resumed from it, and one that validates at every step."""
    options = {"as_parameter": True}
    return [
        adversarial_run(order, accumulate, folder, **options),
        adversarial_run(order, accumulate, None, folder / "step-00000003.ckpt", **options),
        adversarial_run(order, accumulate, None, val_check_interval=1, **options),
    ]


@everywhere
@pytest.mark.parametrize("order", ORDERS)
def test_a_stateful_gan_is_the_same_on_all_ranks_and_resumes_exactly(
    request, tmp_path, order, ranks, accumulate
):
    results = on_ranks(request, ranks, three_runs, order, accumulate, tmp_path)
    first = results[0][0]
    assert first["generator.1.updates"] == 7 * accumulate
    assert first["discriminator.1.updates"] == 2 * 5 * accumulate  # the real and the fake
    for runs in results:
        for each in runs:
            assert_identical(each, first)


class StockGAN(LightningModule):
    """A least-squares GAN with manual optimization, as Lightning's documentation lays one out."""

    def __init__(self, generator, discriminator):
        super().__init__()
        self.automatic_optimization = False
        self.generator, self.discriminator = generator, discriminator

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


def gan_weights(is_stock, accumulate):
    torch.manual_seed(0)
    module = GAN(nn.Linear(3, 4), loss_weights={})
    if is_stock:
        module = StockGAN(module.generator, module.discriminator)
    loader, _ = loaders(batch_size=8 // accumulate)
    make_trainer(max_epochs=3, accumulate_grad_batches=accumulate).fit(module.double(), loader)
    return module.state_dict()


@everywhere
def test_both_networks_train_as_in_a_stock_gan(request, ranks, accumulate):
    for found in on_ranks(request, ranks, gan_weights, False, accumulate):
        assert_close(found, gan_weights(True, 1))


def modes_while_training(kind, case, folder):
    _, module, trainer = prepare(kind, case, 1, folder)
    modes = set()
    module.on_train_batch_start = lambda *_: modes.add(tuple(m.training for m in module.model))
    trainer.fit(module, *loaders())
    return modes


def pretrained(scenario):
    """`from_pretrained` returns a whole network in eval mode."""
    scenario.network.eval()[0].requires_grad_(False)


def partly_in_eval_mode(scenario):
    scenario.network[2].eval()


@both_modules
def test_a_pretrained_network_trains_in_train_mode_except_where_frozen(tmp_path, kind):
    assert modes_while_training(kind, pretrained, tmp_path) == {(False, True, True)}


@both_modules
def test_a_part_that_the_user_put_in_eval_mode_stays_so_and_is_named(tmp_path, kind, caplog):
    found = modes_while_training(kind, partly_in_eval_mode, tmp_path)
    assert found == modes_while_training("stock", partly_in_eval_mode, tmp_path)
    assert "trained in eval mode" in caplog.text
