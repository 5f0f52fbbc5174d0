"""The engine against training loops written out by hand."""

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
    before = weights(module)
    make_trainer(max_epochs=1, **options).fit(module, DataLoader(DATA, batch_size=batch_size))
    assert all(
        not torch.equal(before[name], p)
        for name, p in module.named_parameters()
        if "original1" in name
    )
    return weights(module)


def descend(optimizer, loss, clip=None):
    optimizer.zero_grad()
    loss.backward()
    if clip:
        clip([p for group in optimizer.param_groups for p in group["params"]])
    optimizer.step()


def regression_loss(network, batch):
    output = network(batch["x"])
    return 0.5 * functional.l1_loss(output, batch["y"]) + 2 * functional.mse_loss(
        output, batch["y"]
    )


BY_NORM = partial(torch.nn.utils.clip_grad_norm_, max_norm=0.3)
BY_VALUE = partial(torch.nn.utils.clip_grad_value_, clip_value=0.05)


@pytest.mark.parametrize(
    ("update", "trainer", "clip"),
    [
        ({}, {}, None),
        ({}, {"gradient_clip_val": 0.3}, BY_NORM),
        ({}, {"gradient_clip_val": 0.05, "gradient_clip_algorithm": "value"}, BY_VALUE),
        ({"clip_value": 0.05}, {"gradient_clip_val": 0.3}, BY_VALUE),
        ({"clip_norm": 0.3}, {"accumulate_grad_batches": 2, "batch_size": 2}, BY_NORM),
    ],
)
def test_seq2seq(update, trainer, clip):
    plain = build("regression")
    optimizer = ADAM(plain.parameters())
    for batch in BATCHES:
        descend(optimizer, regression_loss(plain.network, batch), clip)
    assert_close(
        train(build("regression", update=UpdateConfig(**update)), **trainer), weights(plain)
    )


def test_seq2seq_with_a_schedule_and_undecayed_biases():
    plain = build("regression")
    named = list(plain.named_parameters())
    groups = [
        {"params": [p for name, p in named if not name.endswith("bias")]},
        {"params": [p for name, p in named if name.endswith("bias")], "weight_decay": 0},
    ]
    adamw = partial(torch.optim.AdamW, lr=0.05, weight_decay=0.3)
    optimizer = adamw(groups)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.7)
    for batch in BATCHES:
        descend(optimizer, regression_loss(plain.network, batch))
        scheduler.step()
    update = UpdateConfig(
        schedule=Schedule(kind="exponential", gamma=0.7), no_weight_decay="*.bias"
    )
    assert_close(train(build("regression", optimizer=adamw, update=update)), weights(plain))


def test_logged_losses_are_the_means_of_their_interval():
    plain, seen = build("regression"), []
    optimizer = ADAM(plain.parameters())
    for batch in BATCHES:
        seen.append((loss := regression_loss(plain.network, batch)).item())
        descend(optimizer, loss)
    train(build("regression"), logger=(log := Recorder()), log_every_n_steps=4)
    assert log.series("train/loss") == pytest.approx({4: sum(seen[:4]) / 4, 6: sum(seen[4:]) / 2})


class PlainGAN:
    """The textbook losses, on batch means."""

    def __init__(self, kind, adversarial, relativistic):
        self.kind, self.adversarial, self.relativistic = kind, adversarial, relativistic
        self.module = build(kind)
        self.generator, self.discriminator = self.module.generator, self.module.discriminator

    def fake_and_real(self, batch):
        if self.kind == "gan":
            return self.generator(batch["x"]), batch["y"]
        return self.generator(self.module.mel.without_padding(batch["context"])), batch["audio"]

    def judge(self, batch, *signals):
        condition = [batch["x"]] if self.kind == "gan" else []
        return zip(*(self.discriminator(s, *condition) for s in signals), strict=True)

    def towards(self, target, scores):
        if self.adversarial == "least_squares":
            return functional.mse_loss(scores, torch.full_like(scores, target))
        if self.adversarial == "hinge":
            return functional.relu(1 - (2 * target - 1) * scores).mean()
        return functional.binary_cross_entropy_with_logits(scores, torch.full_like(scores, target))

    def generator_loss(self, batch, judged):
        fake, real = self.fake_and_real(batch)
        if self.kind == "gan":
            loss = (fake - real)[batch["mask"].bool()].square().mean()
        else:
            loss = sum(v.mean() for v in self.module.spectral_losses[0](fake, real).values())
        for on_fake, on_real in self.judge(batch, fake, real) if judged else ():
            scores = on_fake[-1] - self.relativistic * on_real[-1]
            loss += 0.7 * (
                -scores.mean() if self.adversarial == "hinge" else self.towards(1, scores)
            )
            loss += 3 * sum(map(functional.l1_loss, on_fake[:-1], on_real[:-1]))
        return loss

    def discriminator_loss(self, batch):
        fake, real = self.fake_and_real(batch)
        return sum(
            self.towards(1, on_real[-1] - self.relativistic * on_fake[-1])
            + self.towards(0, on_fake[-1] - self.relativistic * on_real[-1])
            for on_fake, on_real in self.judge(batch, fake.detach(), real)
        )

    def train(self, order, start=0, clip=None):
        generator = ADAM(self.generator.parameters())
        discriminator = ADAM(self.discriminator.parameters())
        for step, batch in enumerate(BATCHES):
            if step < start:
                descend(generator, self.generator_loss(batch, judged=False), clip)
            elif order == "discriminator_first":
                descend(discriminator, self.discriminator_loss(batch), clip)
                descend(generator, self.generator_loss(batch, judged=True), clip)
            else:
                before = copy.deepcopy(self.generator)
                descend(generator, self.generator_loss(batch, judged=True), clip)
                updated = self.generator
                self.generator = before if order == "simultaneous" else updated
                descend(discriminator, self.discriminator_loss(batch), clip)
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
def test_gan(kind, order, adversarial, relativistic):
    module = build(kind, update_order=order, adversarial=adversarial, relativistic=relativistic)
    assert_close(train(module), PlainGAN(kind, adversarial, relativistic).train(order))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("kind", ["gan", "melgan"])
def test_gan_with_a_late_discriminator_clipping_and_accumulation(kind, order):
    module = build(kind, update_order=order, discriminator_start_step=2)
    ours = train(module, batch_size=2, accumulate_grad_batches=2, gradient_clip_val=0.3)
    assert_close(ours, PlainGAN(kind, "least_squares", False).train(order, start=2, clip=BY_NORM))


def test_the_orders_differ():
    results = [train(build("gan", update_order=order)) for order in ORDERS]
    scores = {result["discriminator.score.weight"].sum().item() for result in results}
    assert len(scores) == 3
