"""One small problem, written as a stock LightningModule and as each of our modules.

A case is a function that adds hooks, callbacks and Trainer arguments to a `Scenario`. The stock
module always runs on one rank, with automatic optimization, on the examples that our module splits
over its ranks. The GAN's adversarial loss has weight 0, so its generator must follow the stock
network while its discriminator trains beside it.
"""

import os
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pytest
import torch
from lightning.pytorch import LightningModule, Trainer, callbacks
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

from lt_tts import GANModule, Seq2SeqModule
from lt_tts.engine import Generated
from tests.engine.toys import ADAM, SGD, Recorder, assert_close, examples, make_trainer, weights

BATCH_SIZE = 4  # over all ranks

everywhere = pytest.mark.parametrize(
    ("ranks", "accumulate"),
    [(1, 1), (1, 2), (2, 1), (2, 2)],
    ids=["one rank", "one rank, accumulating", "two ranks", "two ranks, accumulating"],
)
both_modules = pytest.mark.parametrize("kind", ["seq2seq", "gan"])


class Problem:
    """What the three modules share. `model` is the network or the generator."""

    def predict(self, batch):
        return self.model(batch["x"])

    def trainable(self):
        return [parameter for parameter in self.model.parameters() if parameter.requires_grad]

    def as_configured(self, config):
        """What `configure_optimizers` returns, given the dict for `model`."""
        return config


def squared_errors(predicted, batch):
    return (predicted - batch["y"]).square().mean(dim=1)


class Stock(Problem, LightningModule):
    def __init__(self, network):
        super().__init__()
        self.network = network

    model = property(lambda self: self.network)

    def training_step(self, batch, batch_idx):
        return squared_errors(self.predict(batch), batch).mean()

    def validation_step(self, batch, batch_idx):
        error = squared_errors(self.predict(batch), batch).mean()
        self.log("val/mse", error, batch_size=len(batch["x"]), sync_dist=True)

    def predict_step(self, batch, batch_idx):
        return self.predict(batch)

    def configure_optimizers(self):
        return ADAM(self.parameters())


class Seq2Seq(Problem, Seq2SeqModule):
    loss_names = ("mse",)

    def __init__(self, network, **options):
        super().__init__(network, ADAM, seed=0, **options)

    model = property(lambda self: self.network)

    def losses(self, batch):
        return {"mse": squared_errors(self.predict(batch), batch)}

    def sample(self, batch):
        return self.predict(batch)


class GAN(Problem, GANModule):
    generator_loss_names = ("mse",)

    def __init__(self, network, **options):
        options = {"loss_weights": {"adversarial": 0}} | options
        super().__init__(network, nn.Linear(4, 1), ADAM, SGD, seed=0, **options)

    model = property(lambda self: self.generator)

    def generate(self, batch):
        return Generated(self.predict(batch), batch["y"])

    def generator_losses(self, batch, generated):
        return {"mse": squared_errors(generated.fake, batch)}

    def sample(self, batch):
        return self.predict(batch)

    def as_configured(self, config):
        return config, {"optimizer": SGD(self.discriminator.parameters())}


MODULES = {"stock": Stock, "seq2seq": Seq2Seq, "gan": GAN}


class NoHooks:
    pass


@dataclass
class Scenario:
    """What a case fills in. An epoch has four batches."""

    folder: Path
    network: nn.Module
    hooks: type = NoHooks
    callbacks: list = field(default_factory=list)
    trainer: dict = field(default_factory=lambda: {"max_epochs": 3})
    #: Arguments of our modules.
    options: dict = field(default_factory=dict)
    #: What must equal the stock module's, besides the weights.
    events: list = field(default_factory=list)
    log: Recorder = field(default_factory=Recorder)
    #: Called with the Trainer, the module and the loaders.
    run: object = Trainer.fit


def rank_count():
    return int(os.environ.get("TEST_RANKS", 1))


def prepare(kind, case, accumulate, folder):
    torch.manual_seed(0)
    scenario = Scenario(Path(folder), nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 4)))
    case(scenario)
    options = {} if kind == "stock" else scenario.options
    module = type("Task", (scenario.hooks, MODULES[kind]), {})(scenario.network, **options).double()
    saves = any(isinstance(each, callbacks.Checkpoint) for each in scenario.callbacks)
    settings = {"logger": scenario.log, "log_every_n_steps": 1, "enable_checkpointing": saves}
    settings |= {"callbacks": scenario.callbacks, "default_root_dir": folder}
    trainer = make_trainer(accumulate_grad_batches=accumulate, **(settings | scenario.trainer))
    return scenario, module, trainer


def loaders(batch_size=BATCH_SIZE):
    data, size = examples(24), batch_size // rank_count()
    # The sampler that Lightning adds on two ranks would shuffle.
    rank = int(os.environ.get("LOCAL_RANK", 0))
    order = DistributedSampler(data[:16], rank_count(), rank, shuffle=False)
    return DataLoader(data[:16], size, sampler=order), DataLoader(data[16:], size)


def train(kind, case, accumulate, folder):
    """Returns the weights, the number of steps and the events."""
    scenario, module, trainer = prepare(kind, case, accumulate, folder)
    scenario.run(trainer, module, *loaders())
    return weights(module.model), trainer.global_step, scenario.events


@cache
def stock_result(case, accumulate):
    with tempfile.TemporaryDirectory() as folder:
        return train("stock", case, accumulate, folder)


def on_ranks(request, ranks, function, *arguments):
    """Each rank's result."""
    if ranks == 1:
        return [function(*arguments)]
    return request.getfixturevalue("two_ranks").run(function, *arguments)


def assert_conforms(request, kind, case, ranks, accumulate):
    """All ranks end with the stock module's weights, and the first has seen its events."""
    expected_weights, expected_steps, expected_events = stock_result(case, accumulate)
    results = on_ranks(request, ranks, train, kind, case, accumulate, Path.cwd())
    for found_weights, steps, _ in results:
        assert steps == expected_steps
        assert_close(found_weights, expected_weights)
    assert results[0][2] == _approximately(expected_events)


def _approximately(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_approximately, value))
    return pytest.approx(value, rel=1e-6) if isinstance(value, float) else value


def refusal(kind, case, accumulate, folder):
    """The error's text. No weight may have changed before it."""
    scenario, module, trainer = prepare(kind, case, accumulate, folder)
    before = weights(module.model)
    with pytest.raises(Exception) as raised:
        scenario.run(trainer, module, *loaders())
    assert trainer.global_step == 0
    assert_close(weights(module.model), before, tolerance=0)
    return str(raised.value)


def assert_refused(request, kind, case, ranks, accumulate, reason):
    for message in on_ranks(request, ranks, refusal, kind, case, accumulate, Path.cwd()):
        assert reason in message
