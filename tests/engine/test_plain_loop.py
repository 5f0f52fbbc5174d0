"""Tests that compare the engine with plain PyTorch training loops."""

import copy
from functools import partial

import pytest
import torch
from torch.nn import functional
from torch.utils.data import DataLoader, default_collate

from lt_tts.engine import Schedule, UpdateConfig
from tests.engine.toys import (
    ADAM,
    ORDERS,
    Recorder,
    assert_close,
    build,
    examples,
    make_trainer,
    weights,
)

DATA = examples(24)
BATCHES = [default_collate(DATA[start : start + 4]) for start in range(0, 24, 4)]


def train(module, batch_size=4, **options):
    """Train `module` for one epoch with the engine, and return its weights."""
    before = weights(module)
    make_trainer(max_epochs=1, **options).fit(module, DataLoader(DATA, batch_size=batch_size))
    for name, parameter in module.named_parameters():
        if "original1" in name:  # Every weight-normalized layer must have been trained.
            assert not torch.equal(before[name], parameter)
    return weights(module)


def take_step(optimizer, loss, clip=None):
    optimizer.zero_grad()
    loss.backward()
    if clip:
        clip([p for group in optimizer.param_groups for p in group["params"]])
    optimizer.step()


def regression_loss(network, batch):
    output = network(batch["x"])
    l1 = functional.l1_loss(output, batch["y"])
    l2 = functional.mse_loss(output, batch["y"])
    return 0.5 * l1 + 2 * l2


CLIP_BY_NORM = partial(torch.nn.utils.clip_grad_norm_, max_norm=0.3)
CLIP_BY_VALUE = partial(torch.nn.utils.clip_grad_value_, clip_value=0.05)


@pytest.mark.parametrize(
    ("update", "trainer", "clip"),
    [
        ({}, {}, None),
        ({}, {"gradient_clip_val": 0.3}, CLIP_BY_NORM),
        ({}, {"gradient_clip_val": 0.05, "gradient_clip_algorithm": "value"}, CLIP_BY_VALUE),
        ({"clip_value": 0.05}, {"gradient_clip_val": 0.3}, CLIP_BY_VALUE),
        ({"clip_norm": 0.3}, {"accumulate_grad_batches": 2, "batch_size": 2}, CLIP_BY_NORM),
    ],
)
def test_seq2seq_matches_plain_loop(update, trainer, clip):
    reference = build("regression")
    optimizer = ADAM(reference.parameters())
    for batch in BATCHES:
        take_step(optimizer, regression_loss(reference.network, batch), clip)
    module = build("regression", update=UpdateConfig(**update))
    assert_close(train(module, **trainer), weights(reference))


def test_seq2seq_with_schedule_and_no_weight_decay_matches_plain_loop():
    reference = build("regression")
    named = list(reference.named_parameters())
    groups = [
        {"params": [p for name, p in named if not name.endswith("bias")]},
        {"params": [p for name, p in named if name.endswith("bias")], "weight_decay": 0},
    ]
    adamw = partial(torch.optim.AdamW, lr=0.05, weight_decay=0.3)
    optimizer = adamw(groups)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.7)
    for batch in BATCHES:
        take_step(optimizer, regression_loss(reference.network, batch))
        scheduler.step()
    update = UpdateConfig(
        schedule=Schedule(kind="exponential", gamma=0.7), no_weight_decay="*.bias"
    )
    assert_close(train(build("regression", optimizer=adamw, update=update)), weights(reference))


def test_logged_losses_are_interval_means():
    reference = build("regression")
    losses = []
    optimizer = ADAM(reference.parameters())
    for batch in BATCHES:
        loss = regression_loss(reference.network, batch)
        losses.append(loss.item())
        take_step(optimizer, loss)
    logger = Recorder()
    train(build("regression"), logger=logger, log_every_n_steps=4)
    assert logger.series("train/loss") == pytest.approx(
        {4: sum(losses[:4]) / 4, 6: sum(losses[4:]) / 2}
    )


class ReferenceGAN:
    """A GAN with a plain training loop and the textbook losses, computed as batch means."""

    def __init__(self, kind, adversarial, relativistic):
        self.kind = kind
        self.adversarial = adversarial
        self.relativistic = relativistic
        self.module = build(kind)
        self.generator = self.module.generator
        self.discriminator = self.module.discriminator

    def fake_and_real(self, batch):
        if self.kind == "gan":
            return self.generator(batch["x"]), batch["y"]
        return self.generator(self.module.mel.without_padding(batch["context"])), batch["audio"]

    def discriminate(self, batch, *signals):
        """Return, for each sub-discriminator, its outputs on all of `signals`."""
        condition = [batch["x"]] if self.kind == "gan" else []
        return zip(*(self.discriminator(s, *condition) for s in signals), strict=True)

    def get_scores(self, output, other_output):
        return output[-1] - other_output[-1] if self.relativistic else output[-1]

    def loss_for_target(self, target, scores):
        """Return the loss that pushes `scores` toward 1 (real) or 0 (fake)."""
        if self.adversarial == "least_squares":
            return functional.mse_loss(scores, torch.full_like(scores, target))
        if self.adversarial == "hinge":
            return functional.relu(1 - (2 * target - 1) * scores).mean()
        return functional.binary_cross_entropy_with_logits(scores, torch.full_like(scores, target))

    def generator_loss(self, batch, use_discriminator):
        fake, real = self.fake_and_real(batch)
        if self.kind == "gan":
            loss = (fake - real)[batch["mask"].bool()].square().mean()
        else:
            loss = sum(v.mean() for v in self.module.spectral_losses[0](fake, real).values())
        if not use_discriminator:
            return loss
        for on_fake, on_real in self.discriminate(batch, fake, real):
            scores = self.get_scores(on_fake, on_real)
            adversarial = (
                -scores.mean() if self.adversarial == "hinge" else self.loss_for_target(1, scores)
            )
            loss += 0.7 * adversarial
            loss += 3 * sum(map(functional.l1_loss, on_fake[:-1], on_real[:-1]))
        return loss

    def discriminator_loss(self, batch):
        fake, real = self.fake_and_real(batch)
        return sum(
            self.loss_for_target(1, self.get_scores(on_real, on_fake))
            + self.loss_for_target(0, self.get_scores(on_fake, on_real))
            for on_fake, on_real in self.discriminate(batch, fake.detach(), real)
        )

    def train(self, order, start=0, clip=None):
        generator_optimizer = ADAM(self.generator.parameters())
        discriminator_optimizer = ADAM(self.discriminator.parameters())
        for step, batch in enumerate(BATCHES):
            if step < start:
                take_step(
                    generator_optimizer, self.generator_loss(batch, use_discriminator=False), clip
                )
            elif order == "discriminator_first":
                take_step(discriminator_optimizer, self.discriminator_loss(batch), clip)
                take_step(
                    generator_optimizer, self.generator_loss(batch, use_discriminator=True), clip
                )
            else:
                before = copy.deepcopy(self.generator)
                take_step(
                    generator_optimizer, self.generator_loss(batch, use_discriminator=True), clip
                )
                updated = self.generator
                self.generator = before if order == "simultaneous" else updated
                take_step(discriminator_optimizer, self.discriminator_loss(batch), clip)
                self.generator = updated
        return weights(self.module)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("kind", ["gan", "melgan"])
@pytest.mark.parametrize(
    ("adversarial", "relativistic"),
    [
        ("least_squares", False),
        ("hinge", False),
        ("non_saturating", False),
        ("non_saturating", True),
    ],
)
def test_gan_matches_plain_loop(kind, order, adversarial, relativistic):
    module = build(kind, update_order=order, adversarial=adversarial, relativistic=relativistic)
    assert_close(train(module), ReferenceGAN(kind, adversarial, relativistic).train(order))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("kind", ["gan", "melgan"])
def test_gan_with_late_start_clipping_and_accumulation_matches_plain_loop(kind, order):
    module = build(kind, update_order=order, discriminator_start_step=2)
    actual = train(module, batch_size=2, accumulate_grad_batches=2, gradient_clip_val=0.3)
    assert_close(
        actual, ReferenceGAN(kind, "least_squares", False).train(order, start=2, clip=CLIP_BY_NORM)
    )


def test_update_orders_give_different_weights():
    results = [train(build("gan", update_order=order)) for order in ORDERS]
    scores = {result["discriminator.score.weight"].sum().item() for result in results}
    assert len(scores) == 3
