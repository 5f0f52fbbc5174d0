"""Tests that `generator_first` reuses the discriminator's real pass only where that is exact."""

import copy

import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.plugins import MixedPrecision
from torch import nn
from torch.amp import GradScaler
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm, weight_norm
from torch.utils.data import DataLoader, default_collate

from lt_tts import GANModule
from lt_tts.engine import DiscriminatorOutput, Generated
from tests.engine.toys import ADAM, assert_close, build, examples, fit, make_trainer, weights

STEPS = 4
DATA = examples(4 * STEPS)
BATCHES = [default_collate(DATA[start : start + 4]) for start in range(0, len(DATA), 4)]
CLIP = 0.2


class CountingDiscriminator(nn.Module):
    def __init__(self, middle=None, norm=weight_norm):
        super().__init__()
        self.hidden = norm(nn.Linear(7, 5))
        self.middle = middle or nn.Identity()
        self.score = nn.Linear(5, 1)
        self.calls = 0

    def forward(self, values, condition):
        self.calls += 1
        hidden = self.middle(self.hidden(torch.cat([values, condition], dim=1))).tanh()
        return [[hidden, self.score(hidden)]]


class GAN(GANModule):
    def generate(self, batch):
        return Generated(self.generator(batch["x"]), batch["y"], batch["x"])


class CopiedInputs(GAN):
    """Returns new tensors with the same values, as the vocoder task does with its mels."""

    def generate(self, batch):
        return Generated(self.generator(batch["x"]), batch["y"].clone(), batch["x"].clone())


class RealFromGenerator(GAN):
    def generate(self, batch):
        fake = self.generator(batch["x"])
        return Generated(fake, batch["y"] + fake.detach(), batch["x"])


class ConditionFromGenerator(GAN):
    def generate(self, batch):
        fake = self.generator(batch["x"])
        return Generated(fake, batch["y"], fake.detach()[:, :3])


class RealChangedInPlace(GAN):
    def generate(self, batch):
        return Generated(self.generator(batch["x"]), batch["y"].mul_(0.5), batch["x"])


class OptedOut(GAN):
    reuses_real_pass = False


class ClipsInHook(GAN):
    def after_update(self, role):
        clip_weights(self.discriminator)


class ClipsInCallback(Callback):
    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        if optimizer is trainer.optimizers[0]:
            clip_weights(pl_module.discriminator)


def clip_weights(network):
    """Clip through `.data`, which torch's version counters do not notice."""
    for parameter in network.parameters():
        parameter.data.clamp_(-CLIP, CLIP)


def build_gan(module_class=GAN, discriminator=CountingDiscriminator, **options):
    torch.manual_seed(0)
    generator = nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 4))
    options.setdefault("loss_weights", {"feature_matching": 3.0})
    return module_class(generator, discriminator(), ADAM, ADAM, seed=0, **options).double()


def train(module, batch_size=4, **options):
    make_trainer(max_epochs=1, **options).fit(module, DataLoader(DATA, batch_size=batch_size))
    return weights(module)


def train_with_plain_loop(module, relativistic=False, after_generator=None, after_step=None):
    """Train a least-squares GAN, with four discriminator passes per step."""
    generator_optimizer = ADAM(module.generator.parameters())
    discriminator_optimizer = ADAM(module.discriminator.parameters())

    def discriminate(batch):
        generated = module.generate(batch)
        [(fake_features, fake)] = module.discriminator(generated.fake, generated.condition)
        [(real_features, real)] = module.discriminator(generated.real, generated.condition)
        matching = functional.l1_loss(fake_features, real_features.detach())
        if relativistic:
            return real - fake, fake - real, matching
        return real, fake, matching

    for batch in copy.deepcopy(BATCHES):
        _, fake, matching = discriminate(batch)
        generator_optimizer.zero_grad()
        ((1 - fake).square().mean() + 3 * matching).backward()
        generator_optimizer.step()
        if after_generator:
            after_generator(module.discriminator)
        real, fake, _ = discriminate(batch)
        discriminator_optimizer.zero_grad()
        ((1 - real).square().mean() + fake.square().mean()).backward()
        discriminator_optimizer.step()
        if after_step:
            after_step(module.discriminator)
    return weights(module)


@pytest.mark.parametrize("relativistic", [False, True])
@pytest.mark.parametrize(
    ("module_class", "passes"),
    [
        (GAN, 3),
        (CopiedInputs, 3),
        (RealFromGenerator, 4),
        (ConditionFromGenerator, 4),
        (RealChangedInPlace, 4),
        (OptedOut, 4),
    ],
)
def test_weights_match_a_plain_loop(module_class, passes, relativistic):
    module = build_gan(module_class, relativistic=relativistic)
    assert_close(train(module), train_with_plain_loop(build_gan(module_class), relativistic))
    assert module.discriminator.calls == passes * STEPS


def test_no_real_pass_is_added_when_the_generator_needs_none():
    module = build_gan(loss_weights={})
    train(module)
    assert module.discriminator.calls == 3 * STEPS


def test_accumulation_keeps_no_graphs_between_updates():
    module = build_gan()
    actual = train(module, batch_size=2, accumulate_grad_batches=2)
    assert_close(actual, train_with_plain_loop(build_gan()))
    assert module.discriminator.calls == 2 * 4 * STEPS


def test_a_module_hook_may_change_the_discriminator():
    expected = train_with_plain_loop(
        build_gan(), after_generator=clip_weights, after_step=clip_weights
    )
    assert_close(train(build_gan(ClipsInHook)), expected)


def test_a_callback_may_change_the_discriminator():
    expected = train_with_plain_loop(build_gan(), after_generator=clip_weights)
    assert_close(train(build_gan(), callbacks=[ClipsInCallback()]), expected)


def test_spectral_norm_iterates_in_every_pass():
    def build_module(module_class):
        return build_gan(module_class, lambda: CountingDiscriminator(norm=spectral_norm))

    module = build_module(GAN)
    assert_close(train(module), train(build_module(OptedOut)), tolerance=0)
    assert module.discriminator.calls == 4 * STEPS


def test_batch_norm_sees_the_real_data_in_the_discriminators_update():
    module = build_gan(discriminator=lambda: CountingDiscriminator(nn.BatchNorm1d(5)))
    train(module)
    assert module.discriminator.middle.num_batches_tracked == 2 * STEPS


def test_a_layer_that_the_generator_updates_prevents_reuse():
    module = build_gan(discriminator=lambda: CountingDiscriminator(nn.PReLU()))
    module.generator.append(module.discriminator.middle)
    train(module)
    assert module.discriminator.calls == 4 * STEPS


def test_dropout_draws_the_same_masks():
    def build_module(module_class):
        return build_gan(module_class, lambda: CountingDiscriminator(nn.Dropout(0.3)))

    module = build_module(GAN)
    assert_close(train(module), train(build_module(OptedOut)))
    assert module.discriminator.calls == 3 * STEPS


def test_an_augmentation_runs_in_every_pass():
    module = build_gan(augment=lambda values: values + torch.randn_like(values))
    train(module)
    assert module.discriminator.calls == 4 * STEPS


@pytest.mark.parametrize("initial_scale", [2.0**4, 2.0**20])
def test_fp16_with_and_without_repeated_updates(initial_scale):
    """The larger scale overflows, so both networks' updates are repeated."""
    modules = []
    for module_class in (GAN, OptedOut):
        module = build_gan(module_class).float()
        precision = MixedPrecision("16-mixed", "cpu", GradScaler("cpu", init_scale=initial_scale))
        fit(module, examples(16, torch.float32), max_steps=STEPS, plugins=[precision])
        modules.append(module)
    reusing, opted_out = modules
    assert_close(weights(reusing), weights(opted_out), tolerance=1e-5)
    assert reusing.discriminator.calls == opted_out.discriminator.calls - STEPS
    assert (opted_out.discriminator.calls > 4 * STEPS) == (initial_scale > 2**16)


def test_the_vocoder_task_reuses_the_pass():
    module = build("melgan", update_order="generator_first")
    calls = []
    module.discriminator.register_forward_hook(lambda *_: calls.append(None))
    fit(module, DATA, max_steps=2)
    assert len(calls) == 3 * 2


def train_on_this_rank():
    module = build_gan()
    trainer = make_trainer(max_epochs=1)
    halves = []
    for batch in BATCHES:
        halves.append({key: batch[key].chunk(2)[trainer.global_rank] for key in ("x", "y")})
    trainer.fit(module, iter(halves))
    return weights(module), module.discriminator.calls


def test_two_ranks_match_a_plain_loop(two_ranks):
    expected = train_with_plain_loop(build_gan())
    for actual, calls in two_ranks.run(train_on_this_rank):
        assert_close(actual, expected)
        assert calls == 3 * STEPS


def test_joined_outputs_default_to_a_weight_of_one():
    scores = torch.zeros(2, 1)
    parts = [DiscriminatorOutput([scores], [scores]), DiscriminatorOutput.of([[scores, scores]], 3)]
    joined = DiscriminatorOutput.joined(parts)
    assert joined.score_weights == joined.feature_weights == [1, 3]
