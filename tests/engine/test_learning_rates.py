"""Tests for the learning rates of layers: `lr_factors` and `layer_decay`."""

from functools import partial

import pytest
import torch
from lightning.pytorch import Callback
from torch import nn

from lt_tts import UserError
from lt_tts.engine import Schedule, UpdateConfig
from tests.engine.toys import Regression, assert_close, assert_identical, examples, fit, weights

ADAMW = partial(torch.optim.AdamW, lr=0.02, eps=0.1, weight_decay=0.1)
SETTINGS = {
    "layer_decay": 0.5,
    "layers": ["stem", "blocks"],
    "lr_factors": {"*.bias": 2, "head": 3},
    "no_weight_decay": "*.bias",
    "schedule": Schedule(kind="exponential", gamma=0.9),
}


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 4)
        # With more than ten, sorting their numbers as text would give the wrong order.
        self.blocks = nn.Sequential(*(nn.Linear(3, 3) for _ in range(11)))
        self.stem = nn.Linear(3, 3)

    def forward(self, x):
        return self.head(self.blocks(self.stem(x)))


class UnfreezeBlocks(Callback):
    def on_train_batch_start(self, trainer, module, *_):
        if trainer.global_step == 2:
            module.network.blocks.requires_grad_(True)


def build(optimizer=ADAMW, **settings):
    torch.manual_seed(0)
    return Regression(Stack(), optimizer, update=UpdateConfig(**settings), seed=0).double()


def expected_groups(network):
    """Return the parameter groups that `SETTINGS` describes, written out."""
    groups = [
        {"params": [network.head.weight], "lr": 0.06},
        {"params": [network.head.bias], "lr": 0.06, "weight_decay": 0},
    ]
    for depth, layer in enumerate([*reversed(network.blocks), network.stem], start=1):
        groups.append({"params": [layer.weight], "lr": 0.02 / 2**depth})
        groups.append({"params": [layer.bias], "lr": 0.04 / 2**depth, "weight_decay": 0})
    return groups


@pytest.mark.parametrize("starts_frozen", [False, True])
def test_weights_match_a_plain_loop(starts_frozen):
    module = build(**SETTINGS)
    module.network.blocks.requires_grad_(not starts_frozen)
    fit(module, examples(4), max_steps=5, callbacks=[UnfreezeBlocks()])

    plain = build()
    optimizer = ADAMW(expected_groups(plain.network))
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    for step in range(5):
        plain.network.blocks.requires_grad_(step >= 2 or not starts_frozen)
        optimizer.zero_grad()
        losses = plain.losses(torch.utils.data.default_collate(examples(4)))
        (losses["l1"] + losses["l2"]).mean().backward()
        optimizer.step()
        scheduler.step()
    assert_close(weights(module), weights(plain))


def train_with_unfreezing(steps, resume=None, optimizer=ADAMW, **changes):
    module = build(optimizer, **SETTINGS | changes)
    module.network.blocks.requires_grad_(False)
    callbacks = [UnfreezeBlocks()]
    return module, fit(module, examples(8), max_steps=steps, resume=resume, callbacks=callbacks)


def test_resume_is_exact_and_a_new_rate_reaches_every_group():
    train_with_unfreezing(3)[1].save_checkpoint("three.ckpt")
    whole, trainer = train_with_unfreezing(6)
    assert_identical(weights(train_with_unfreezing(6, "three.ckpt")[0]), weights(whole))

    _, doubled = train_with_unfreezing(6, "three.ckpt", partial(ADAMW, lr=0.04))
    rates = [2 * group["lr"] for group in trainer.optimizers[0].param_groups]
    assert [group["lr"] for group in doubled.optimizers[0].param_groups] == pytest.approx(rates)

    with pytest.raises(UserError, match="cannot change the network's lr_factors"):
        train_with_unfreezing(6, "three.ckpt", layer_decay=0.9)


def test_learning_rate_attribute_replaces_the_rate_before_the_factors():
    module = build(lr_factors={"*": 0.5})
    module.learning_rate = 0.1
    assert module.configure_optimizers()[0].param_groups[0]["lr"] == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lr_factors": {"encoder": 0.1}}, "lr_factors pattern 'encoder' matches no parameter"),
        ({"layer_decay": 0.5, "layers": ["stem", "block"]}, "layers pattern 'block' matches no"),
        ({"layer_decay": 0.5, "layers": ["blocks", "blocks.3"]}, "List each layer once"),
        ({"layer_decay": 0.5}, "layer_decay needs `layers`"),
        ({"lr_factors": {"stem": 0}}, "use train_only"),
        ({"lr_factors": ["stem"]}, "must map patterns to numbers"),
    ],
)
def test_bad_setting_raises(settings, message):
    with pytest.raises(UserError, match=message):
        fit(build(**settings), examples(4), max_steps=1)


def test_own_optimizer_cannot_ignore_the_factors():
    module = build(lr_factors={"stem": 0.1})
    module.configure_optimizers = lambda: ADAMW(module.parameters())
    with pytest.raises(UserError, match="lr_factors has no effect"):
        fit(module, examples(4), max_steps=1)
