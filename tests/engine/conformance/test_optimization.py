"""Tests that optimizers, schedulers and their hooks behave as under automatic optimization."""

from functools import partial

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.tuner import Tuner
from torch import nn
from torch.optim import lr_scheduler
from torch.utils.checkpoint import checkpoint

from lt_tts.engine import Checkpoints, Schedule, StepLoader, UpdateConfig
from tests.engine.conformance.problem import (
    assert_conforms,
    assert_rejected,
    make_loaders,
    prepare,
    run_on_ranks,
    train,
    train_stock,
    with_both_modules,
    with_ranks_and_accumulation,
)
from tests.engine.toys import ADAM, assert_close, assert_identical

HOOKS = (
    "on_before_zero_grad",
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
)


def default(scenario):
    """Leave the scenario unchanged."""
    pass


def unfreezing(scenario):
    def at_epoch_start(trainer, module):
        module.model[0].requires_grad_(trainer.current_epoch >= 1)

    scenario.network[0].requires_grad_(False)
    scenario.callbacks.append(LambdaCallback(on_train_epoch_start=at_epoch_start))


def freezing(scenario):
    def at_epoch_start(trainer, module):
        module.model[0].requires_grad_(trainer.current_epoch != 1)

    scenario.callbacks.append(LambdaCallback(on_train_epoch_start=at_epoch_start))


def parameter_groups(scenario):
    class Hooks:
        def configure_optimizers(self):
            first, _, last = self.model
            groups = [{"params": first.parameters(), "lr": 0.1}, {"params": last.parameters()}]
            return self.wrap_optimizer_config(
                {"optimizer": torch.optim.SGD(groups, 0.02, momentum=0.9)}
            )

    scenario.hooks = Hooks


def rate_set_by_a_callback(scenario):
    def at_epoch_end(trainer, module):
        trainer.optimizers[0].param_groups[0]["lr"] /= 3

    scenario.callbacks.append(LambdaCallback(on_train_epoch_end=at_epoch_end))


def warm_up_in_optimizer_step(scenario):
    class Hooks:
        def optimizer_step(self, epoch, batch_idx, optimizer, optimizer_closure):
            if optimizer.optimizer is self.trainer.optimizers[0]:
                optimizer.param_groups[0]["lr"] = 0.01 * (self.global_step + 1)
            optimizer.step(closure=optimizer_closure)

    scenario.hooks = Hooks


def add_scheduler(scenario, scheduler, **config):
    """Use the scheduler that `scheduler(module, optimizer)` builds, and record each rate."""

    class Hooks:
        def configure_optimizers(self):
            optimizer = ADAM(self.model.parameters())
            section = {"scheduler": scheduler(self, optimizer), **config}
            return self.wrap_optimizer_config({"optimizer": optimizer, "lr_scheduler": section})

        def on_train_batch_start(self, batch, batch_idx):
            scenario.events.append(self.trainer.optimizers[0].param_groups[0]["lr"])

    scenario.hooks = Hooks


def make_halving_scheduler(_module, optimizer):
    return lr_scheduler.ExponentialLR(optimizer, 0.5)


def scheduler_by_epoch(scenario):
    add_scheduler(scenario, make_halving_scheduler)


def scheduler_every_other_batch(scenario):
    add_scheduler(scenario, make_halving_scheduler, interval="step", frequency=2)


def one_cycle(scenario):
    def scheduler(module, optimizer):
        steps = module.trainer.estimated_stepping_batches
        return lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=steps)

    add_scheduler(scenario, scheduler, interval="step")


def plateau(scenario):
    def scheduler(_module, optimizer):
        return lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0, threshold=0.5)

    add_scheduler(scenario, scheduler, monitor="val/mse")
    scenario.trainer["max_epochs"] = 4


def clipping_by_norm(scenario):
    scenario.trainer["gradient_clip_val"] = 0.1


def clipping_by_value(scenario):
    scenario.trainer |= {"gradient_clip_val": 0.02, "gradient_clip_algorithm": "value"}


def custom_clipping(scenario):
    class Hooks:
        def configure_gradient_clipping(
            self, optimizer, gradient_clip_val, gradient_clip_algorithm
        ):
            nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 0.05, norm_type=1)

    scenario.hooks = Hooks


def gradient_before_clipping(scenario):
    def before_step(trainer, module, optimizer):
        if optimizer is trainer.optimizers[0]:
            gradients = [parameter.grad for parameter in module.trainable()]
            scenario.events.append(nn.utils.get_total_norm(gradients).item())

    scenario.callbacks.append(LambdaCallback(on_before_optimizer_step=before_step))
    clipping_by_norm(scenario)


def shorter_epochs(scenario):
    scenario.trainer["limit_train_batches"] = 2


def epoch_ended_by_a_hook(scenario):
    class Hooks:
        def on_train_batch_start(self, batch, batch_idx):
            return -1 if batch_idx == 2 else None

    scenario.hooks = Hooks


def add_activation_checkpointing(scenario, use_reentrant):
    class Hooks:
        def predict(self, batch):
            hidden = self.model[0](batch["x"])
            return checkpoint(self.model[1:], hidden, use_reentrant=use_reentrant)

    scenario.hooks = Hooks


def activation_checkpointing(scenario):
    add_activation_checkpointing(scenario, use_reentrant=False)


def reentrant_checkpointing(scenario):
    add_activation_checkpointing(scenario, use_reentrant=True)


CASES = [
    default,
    unfreezing,
    freezing,
    parameter_groups,
    rate_set_by_a_callback,
    warm_up_in_optimizer_step,
    scheduler_by_epoch,
    scheduler_every_other_batch,
    one_cycle,
    plateau,
    clipping_by_norm,
    clipping_by_value,
    custom_clipping,
    gradient_before_clipping,
    shorter_epochs,
    epoch_ended_by_a_hook,
    activation_checkpointing,
]


@with_ranks_and_accumulation
@with_both_modules
@pytest.mark.parametrize("case", CASES)
def test_training_matches_lightning(request, kind, case, ranks, accumulate):
    assert_conforms(request, kind, case, ranks, accumulate)


# This guards against cases that test nothing. The first and the last case should have no effect.
@pytest.mark.parametrize("case", CASES[1:-1])
def test_each_case_changes_the_result(case):
    with pytest.raises(AssertionError):
        assert_close(train_stock(case, 1)[0], train_stock(default, 1)[0])


def layer_outside_network(scenario):
    class Hooks:
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.head = nn.Linear(4, 4)

        def predict(self, batch):
            return self.head(self.model(batch["x"]))

        def on_train_end(self):
            scenario.events += self.head.bias.tolist()

    scenario.hooks = Hooks


def hook_order(scenario):
    def make_hook(event):
        return lambda *_: scenario.events.append(event)

    scenario.callbacks.append(LambdaCallback(**{name: make_hook(name) for name in HOOKS}))
    scenario.hooks = type("Hooks", (), {name: make_hook(f"module {name}") for name in HOOKS})


def learning_rate_from_the_tuner(scenario):
    class Hooks:
        lr = 0.01

        def configure_optimizers(self):
            return ADAM(self.model.parameters(), lr=self.lr)

    def run(trainer, module, *data):
        finder = Tuner(trainer).lr_find(module, *data, num_training=16, attr_name="lr")
        scenario.events += [*finder.results["lr"], module.lr]
        trainer.fit(module, *data)

    scenario.hooks = Hooks
    scenario.run = run
    scenario.trainer["max_epochs"] = 8


@with_ranks_and_accumulation
@pytest.mark.parametrize("case", [layer_outside_network, hook_order, reentrant_checkpointing])
def test_seq2seq_training_matches_lightning(request, case, ranks, accumulate):
    assert_conforms(request, "seq2seq", case, ranks, accumulate)


def test_tuner_finds_same_learning_rate(request):
    assert_conforms(request, "seq2seq", learning_rate_from_the_tuner, ranks=1, accumulate=1)


def test_tuner_sets_learning_rate_of_default_optimizer(tmp_path):
    _, module, trainer = prepare("seq2seq", default, 1, tmp_path)
    trainer.fit_loop.max_epochs = 5
    suggested = Tuner(trainer).lr_find(module, *make_loaders(), num_training=20).suggestion()
    trainer.fit(module, *make_loaders())
    assert trainer.optimizers[0].param_groups[0]["lr"] == suggested != 0.02
    assert trainer.global_step == 20


@with_ranks_and_accumulation
def test_gan_calls_hooks_for_each_network(request, ranks, accumulate, tmp_path):
    (_, _, events), *_ = run_on_ranks(
        request, ranks, train, "gan", hook_order, accumulate, tmp_path
    )
    assert events == 2 * train_stock(hook_order, accumulate)[2]


def two_optimizers(scenario):
    class Hooks:
        def configure_optimizers(self):
            return [ADAM(self.model[0].parameters()), ADAM(self.model[2].parameters())]

    scenario.hooks = Hooks


def swapped_optimizers(scenario):
    class Hooks:
        def configure_optimizers(self):
            return super().configure_optimizers()[::-1]

    scenario.hooks = Hooks


def scheduler_and_schedule(scenario):
    scheduler_by_epoch(scenario)
    scenario.options["update"] = UpdateConfig(schedule=Schedule(warmup_steps=2))


def lbfgs(scenario):
    class Hooks:
        def configure_optimizers(self):
            return torch.optim.LBFGS(self.model.parameters())

    scenario.hooks = Hooks


def custom_training_step(scenario):
    class Hooks:
        def training_step(self, batch, batch_idx):
            return self.predict(batch).square().mean()

    scenario.hooks = Hooks


@with_ranks_and_accumulation
@pytest.mark.parametrize(
    ("kind", "case", "reason"),
    [
        ("gan", layer_outside_network, "nor the discriminator holds head.weight, head.bias"),
        ("gan", reentrant_checkpointing, "use_reentrant=False"),
        ("gan", swapped_optimizers, "the generator's optimizer, then the discriminator's"),
        ("seq2seq", two_optimizers, "returned 2 optimizers"),
        ("seq2seq", scheduler_and_schedule, "both a scheduler from configure_optimizers and"),
        ("seq2seq", lbfgs, "LBFGS"),
        ("seq2seq", custom_training_step, "must return super().training_step()"),
    ],
)
def test_unsupported_setup_is_rejected_before_first_step(
    request, kind, case, reason, ranks, accumulate
):
    assert_rejected(request, kind, case, ranks, accumulate, reason)


def train_and_resume(kind, case, accumulate, folder):
    """Return the weights of an uninterrupted run, and of runs resumed from two of its steps."""

    def run(checkpoints, path=None):
        def case_with_checkpoints(scenario):
            case(scenario)
            scenario.callbacks += checkpoints

        _, module, trainer = prepare(kind, case_with_checkpoints, accumulate, folder)
        training, validation = make_loaders()
        loader = StepLoader(training.dataset, trainer, batch_size=training.batch_size)
        trainer.fit(module, loader, validation, ckpt_path=path)
        return module.state_dict()

    uninterrupted = run([Checkpoints(folder, every_n_train_steps=1, keep_last=-1)])
    steps = (4 // accumulate + 1, 8 // accumulate)  # The middle and the end of an epoch.
    return uninterrupted, [run([], folder / f"step-{step:08d}.ckpt") for step in steps]


@pytest.mark.parametrize(("kind", "ranks", "accumulate"), [("seq2seq", 1, 1), ("gan", 2, 2)])
@pytest.mark.parametrize(
    "case", [unfreezing, freezing, rate_set_by_a_callback, scheduler_by_epoch, one_cycle, plateau]
)
def test_resume_is_exact(request, tmp_path, kind, case, ranks, accumulate):
    run = partial(train_and_resume, kind, case, accumulate, tmp_path)
    for uninterrupted, resumed in run_on_ranks(request, ranks, run):
        for state in resumed:
            assert_identical(state, uninterrupted)
