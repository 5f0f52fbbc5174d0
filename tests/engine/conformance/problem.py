"""One small problem, implemented as a plain LightningModule and as each of the engine's modules.

A *case* is a function that adds hooks, callbacks and Trainer arguments to a `Scenario`. The plain
module, called "stock", is the reference. It uses automatic optimization on one rank, on the same
examples that the engine's module splits over its ranks. The GAN's adversarial loss has weight 0, so
its generator must match the reference network while its discriminator also trains.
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

BATCH_SIZE = 4  # This is the total over all ranks.

with_ranks_and_accumulation = pytest.mark.parametrize(
    ("ranks", "accumulate"),
    [(1, 1), (1, 2), (2, 1), (2, 2)],
    ids=["one rank", "one rank, accumulating", "two ranks", "two ranks, accumulating"],
)
with_both_modules = pytest.mark.parametrize("kind", ["seq2seq", "gan"])


class Problem:
    """A mixin for all three modules. Their `model` property is the network or the generator."""

    def predict(self, batch):
        return self.model(batch["x"])

    def trainable(self):
        return [parameter for parameter in self.model.parameters() if parameter.requires_grad]

    def wrap_optimizer_config(self, config):
        """Return the result of `configure_optimizers`, given the optimizer dict for `model`."""
        return config


def squared_errors(predicted, batch):
    return (predicted - batch["y"]).square().mean(dim=1)


class Stock(Problem, LightningModule):
    def __init__(self, network):
        super().__init__()
        self.network = network

    @property
    def model(self):
        return self.network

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

    @property
    def model(self):
        return self.network

    def losses(self, batch):
        return {"mse": squared_errors(self.predict(batch), batch)}

    def sample(self, batch):
        return self.predict(batch)


class GAN(Problem, GANModule):
    generator_loss_names = ("mse",)

    def __init__(self, network, **options):
        options = {"loss_weights": {"adversarial": 0}} | options
        super().__init__(network, nn.Linear(4, 1), ADAM, SGD, seed=0, **options)

    @property
    def model(self):
        return self.generator

    def generate(self, batch):
        return Generated(self.predict(batch), batch["y"])

    def generator_losses(self, batch, generated):
        return {"mse": squared_errors(generated.fake, batch)}

    def sample(self, batch):
        return self.predict(batch)

    def wrap_optimizer_config(self, config):
        return config, {"optimizer": SGD(self.discriminator.parameters())}


MODULES = {"stock": Stock, "seq2seq": Seq2Seq, "gan": GAN}


class NoHooks:
    pass


@dataclass
class Scenario:
    """The setup of a test run, which a case modifies. An epoch has four batches."""

    folder: Path
    network: nn.Module
    hooks: type = NoHooks
    callbacks: list = field(default_factory=list)
    trainer: dict = field(default_factory=lambda: {"max_epochs": 3})
    #: Arguments for the engine's modules. The stock module does not receive them.
    options: dict = field(default_factory=dict)
    #: Values that the case records. Like the weights, they must match the stock module's.
    events: list = field(default_factory=list)
    logger: Recorder = field(default_factory=Recorder)
    #: The function that runs the case. It receives the Trainer, the module and the loaders.
    run: object = Trainer.fit


def get_world_size():
    return int(os.environ.get("TEST_RANKS", 1))


def prepare(kind, case, accumulate, folder):
    """Apply `case` to a new scenario, and return the scenario, the module and the Trainer."""
    torch.manual_seed(0)
    scenario = Scenario(Path(folder), nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 4)))
    case(scenario)
    options = {} if kind == "stock" else scenario.options
    task_class = type("Task", (scenario.hooks, MODULES[kind]), {})
    module = task_class(scenario.network, **options).double()
    saves = any(isinstance(callback, callbacks.Checkpoint) for callback in scenario.callbacks)
    settings = {
        "logger": scenario.logger,
        "log_every_n_steps": 1,
        "enable_checkpointing": saves,
        "callbacks": scenario.callbacks,
        "default_root_dir": folder,
    }
    trainer = make_trainer(accumulate_grad_batches=accumulate, **(settings | scenario.trainer))
    return scenario, module, trainer


def make_loaders(batch_size=BATCH_SIZE):
    """Return this rank's training and validation loaders."""
    data = examples(24)
    size = batch_size // get_world_size()
    # The sampler is explicit, because the one that Lightning adds on two ranks would shuffle.
    rank = int(os.environ.get("LOCAL_RANK", 0))
    sampler = DistributedSampler(data[:16], get_world_size(), rank, shuffle=False)
    return DataLoader(data[:16], size, sampler=sampler), DataLoader(data[16:], size)


def train(kind, case, accumulate, folder):
    """Run a case, and return the weights, the number of steps and the events."""
    scenario, module, trainer = prepare(kind, case, accumulate, folder)
    scenario.run(trainer, module, *make_loaders())
    return weights(module.model), trainer.global_step, scenario.events


@cache
def train_stock(case, accumulate):
    """Run a case with the stock module. The result is cached."""
    with tempfile.TemporaryDirectory() as folder:
        return train("stock", case, accumulate, folder)


def run_on_ranks(request, ranks, function, *arguments):
    """Call `function` on one or two ranks, and return each rank's result."""
    if ranks == 1:
        return [function(*arguments)]
    return request.getfixturevalue("two_ranks").run(function, *arguments)


def assert_conforms(request, kind, case, ranks, accumulate):
    """Assert that all ranks end with the stock module's weights, and rank 0 with its events."""
    expected_weights, expected_steps, expected_events = train_stock(case, accumulate)
    results = run_on_ranks(request, ranks, train, kind, case, accumulate, Path.cwd())
    for actual_weights, steps, _ in results:
        assert steps == expected_steps
        assert_close(actual_weights, expected_weights)
    assert results[0][2] == _approximately(expected_events)


def _approximately(value):
    """Wrap every float in a nested list or tuple in `pytest.approx`."""
    if isinstance(value, list | tuple):
        return type(value)(map(_approximately, value))
    return pytest.approx(value, rel=1e-6) if isinstance(value, float) else value


def capture_error(kind, case, accumulate, folder):
    """Run a case that must fail before any weight changes, and return the error message."""
    scenario, module, trainer = prepare(kind, case, accumulate, folder)
    before = weights(module.model)
    with pytest.raises(Exception) as raised:
        scenario.run(trainer, module, *make_loaders())
    assert trainer.global_step == 0
    assert_close(weights(module.model), before, tolerance=0)
    return str(raised.value)


def assert_rejected(request, kind, case, ranks, accumulate, reason):
    """Assert that a case fails on all ranks before step 1, with `reason` in the message."""
    for message in run_on_ranks(request, ranks, capture_error, kind, case, accumulate, Path.cwd()):
        assert reason in message
