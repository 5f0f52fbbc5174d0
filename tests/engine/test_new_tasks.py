"""Tests for custom tasks that use only the engine's public interface."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from lt_tts import GANModule, Seq2SeqModule, UserError
from lt_tts.engine import Generated, UpdateConfig
from tests.engine.toys import ORDERS, Recorder, ToyGAN, build, examples, fit, make_trainer, mlp


class SliceGAN(GANModule):
    """A GAN whose generator chooses the slice of the real signal to imitate, as in VITS."""

    generator_loss_names = ("l1", "latent")

    def generate(self, batch):
        (signal,) = batch
        starts = torch.randint(0, signal.shape[1] - 3, (len(signal), 1))
        real = signal.gather(1, starts + torch.arange(4))
        latent = self.generator["encoder"](real)
        fake = self.generator["decoder"](latent)
        return Generated(fake, real, extras={"latent": latent})

    def generator_losses(self, batch, generated):
        return {
            "l1": (generated.fake - generated.real).abs().mean(dim=1),
            "latent": generated.extras["latent"].square().mean(dim=1),
        }


def train_slices(order):
    """Train a `SliceGAN`, and return its logged L1 losses."""
    torch.manual_seed(0)
    signals = torch.sin(torch.arange(32) * 0.6 + 6 * torch.rand(64, 1))
    module = SliceGAN(
        nn.ModuleDict({"encoder": nn.Linear(4, 2), "decoder": nn.Linear(2, 4)}),
        mlp(4, 1),
        partial(torch.optim.Adam, lr=0.02),
        loss_weights={"l1": 10, "latent": 0.01},
        update_order=order,
    )
    loader = DataLoader(TensorDataset(signals), batch_size=8, shuffle=True)
    logger = Recorder()
    trainer = make_trainer(
        max_steps=120, logger=logger, log_every_n_steps=10, accumulate_grad_batches=2
    )
    trainer.fit(module, loader)
    return list(logger.series("train/l1").values())


@pytest.mark.parametrize("order", ORDERS)
def test_gan_that_chooses_its_real_slice_learns(two_ranks, order):
    for curve in (train_slices(order), two_ranks.run(train_slices, order)[0]):
        assert curve[-1] < curve[0] / 5


class FlowMatching(Seq2SeqModule):
    """A task that learns a velocity field, and samples by integrating it from noise."""

    def velocity(self, points, time):
        return self.network(torch.cat([points, time.expand(len(points), 1)], dim=1))

    def losses(self, batch):
        (target,) = batch
        noise = torch.randn_like(target)
        time = torch.rand(len(target), 1)
        velocity = self.velocity(torch.lerp(noise, target, time), time)
        return {"flow": (velocity - (target - noise)).square().mean(dim=1)}

    def sample(self, batch):
        points = torch.randn_like(batch[0])
        for time in torch.linspace(0, 0.95, 20):
            points = points + 0.05 * self.velocity(points, time)
        return {"points": points}


def test_flow_matching_learns_and_samples_deterministically():
    torch.manual_seed(0)
    data = TensorDataset(torch.tensor([3.0, -2.0]) + 0.3 * torch.randn(512, 2))
    network = nn.Sequential(
        nn.Linear(3, 48), nn.SiLU(), nn.Linear(48, 48), nn.SiLU(), nn.Linear(48, 2)
    )
    module = FlowMatching(
        network, partial(torch.optim.Adam, lr=0.01), update=UpdateConfig(average_decay=0.95)
    )
    trainer = make_trainer(max_steps=400)
    full_batch_loader = DataLoader(data, batch_size=512)
    trainer.fit(module, DataLoader(data, batch_size=128, shuffle=True))
    first, second = (trainer.predict(module, full_batch_loader)[0]["points"] for _ in range(2))
    assert torch.equal(first, second)
    assert first.mean(dim=0).tolist() == pytest.approx([3, -2], abs=0.15)
    assert first.std(dim=0).tolist() == pytest.approx([0.3, 0.3], abs=0.1)
    metrics = trainer.validate(module, full_batch_loader, verbose=False)
    assert trainer.validate(module, full_batch_loader, verbose=False) == metrics


class GradientPenaltyGAN(GANModule):
    """A GAN with custom discriminator losses, one of which is a gradient penalty."""

    discriminator_loss_names = ("critic", "penalty")

    def generate(self, batch):
        return Generated(self.generator(batch["x"]), batch["y"])

    @torch.enable_grad()
    def discriminator_losses(self, batch, generated, real, fake):
        points = generated.real.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(
            self.discriminator(points).sum(), points, create_graph=True
        )
        return {
            "critic": (fake.scores[0] - real.scores[0])[:, 0],
            "penalty": gradient.square().sum(dim=1),
        }


def test_custom_discriminator_losses():
    torch.manual_seed(0)
    module = GradientPenaltyGAN(
        mlp(3, 4),
        mlp(4, 1),
        discriminator_optimizer=partial(torch.optim.Adam, lr=0.02),
        loss_weights={"penalty": 100},
    ).double()
    validation = DataLoader(examples(4), batch_size=2)
    logger = Recorder()
    fit(module, examples(8), max_steps=40, logger=logger, validation=validation)
    penalties = list(logger.series("val/penalty").values())
    assert penalties[-1] < penalties[0] / 5


class RandomWindowDiscriminator(nn.Module):
    """A discriminator that scores a random window of its input, and records its random draws."""

    def __init__(self):
        super().__init__()
        self.score = nn.Linear(2, 1)
        self.draws = []

    def forward(self, values, _condition):
        self.draws.append(torch.rand(()).item())
        start = int(3 * self.draws[-1])
        return self.score(values[:, start : start + 2])


@pytest.mark.parametrize("order", ORDERS)
def test_real_and_fake_share_augmentation_and_windows(order):
    gains = []

    def augment(values):
        gains.append(torch.rand(()).item())
        return values * gains[-1]

    module = ToyGAN(
        mlp(3, 4),
        RandomWindowDiscriminator(),
        augment=augment,
        update_order=order,
        relativistic=True,
    ).double()
    fit(module, examples(8), max_steps=3)
    for draws in (gains, module.discriminator.draws):
        assert draws[::2] == draws[1::2]
        assert len(set(draws)) == 3


def test_after_update_is_called_for_each_update():
    module = build("gan", update_order="discriminator_first", discriminator_start_step=1)
    calls = []
    module.after_update = calls.append
    fit(module, examples(8), max_steps=2)
    assert calls == ["generator", "discriminator", "generator"]


def test_sparse_gradients():
    class Lookup(Seq2SeqModule):
        def losses(self, batch):
            return {"l2": (self.network(batch[0]) - 1).square().mean(dim=1)}

    module = Lookup(nn.Embedding(6, 2, sparse=True), partial(torch.optim.SparseAdam, lr=0.1))
    before = module.network.weight.detach().clone()
    fit(module, TensorDataset(torch.tensor([0, 0, 1, 2])), max_steps=100, gradient_clip_val=1.0)
    assert module.network.weight[:3].flatten().tolist() == pytest.approx([1] * 6, abs=0.05)
    assert torch.equal(module.network.weight[3:], before[3:])


@pytest.mark.parametrize(
    ("make_losses", "message"),
    [
        (
            lambda error: {"l1": error.mean(), "l2": error.mean(dim=1)},
            "'l1' must be one value per example",
        ),
        (lambda error: error.mean(dim=1), "as a dict by name"),
        (
            lambda error: {"l1": error.mean(dim=1), "l3": error.mean(dim=1)},
            "loss_weights names 'l2'",
        ),
        (
            lambda error: dict.fromkeys(["l1", "l2"], error.detach().mean(dim=1)),
            "No loss has a gradient",
        ),
    ],
)
def test_invalid_losses_raise(make_losses, message):
    module = build("regression")
    module.losses = lambda batch: make_losses(module.network(batch["x"]) - batch["y"])
    with pytest.raises(UserError, match=message):
        fit(module, examples(8), max_steps=1)


def test_loss_names_and_weights_are_validated():
    with pytest.raises(UserError, match="Did you mean adversarial"):
        build("gan", loss_weights={"adversarail": 1})
    with pytest.raises(UserError, match="would learn nothing before"):
        build("gan", loss_weights={"l2": 0}, discriminator_start_step=5)
    module = build("gan")
    module.generator_losses = lambda batch, generated: {}
    with pytest.raises(UserError, match=r"but declares .*'l2'"):
        fit(module, examples(8), max_steps=1)


def test_loss_with_zero_weight_is_only_logged():
    def train(transform_l2):
        module = build("regression", loss_weights={"l2": 0})
        logger = Recorder()
        original = module.losses

        def transformed_losses(batch):
            losses = original(batch)
            return losses | {"l2": transform_l2(losses["l2"])}

        module.losses = transformed_losses
        fit(module, examples(8), max_steps=3, logger=logger)
        assert logger.series("train/loss") == logger.series("train/l1")
        return module.network[3].weight, logger.series("train/l2")[3]

    plain, logged = train(lambda values: values)
    assert logged > 0
    assert torch.equal(train(lambda values: values * float("nan"))[0], plain)
