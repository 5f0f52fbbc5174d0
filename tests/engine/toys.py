"""Small tasks and data that the engine's tests share. All are float64 unless asked otherwise."""

import os
from functools import partial

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import Logger
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

from lt_tts import GANModule, Seq2SeqModule
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.engine import Generated, StepLoader
from lt_tts.losses.spectral import MultiResolutionSTFTLoss
from lt_tts.models.melgan import MelGANDiscriminator, MelGANGenerator
from lt_tts.tasks.vocoder.module import VocoderTask

ORDERS = ["generator_first", "discriminator_first", "simultaneous"]
# Adam alone would hide a gradient of the wrong size; a large eps lets the size through.
ADAM = partial(torch.optim.Adam, lr=0.02, eps=0.1)
SGD = partial(torch.optim.SGD, lr=0.05)
MEL = MelConfig(sample_rate=8000, n_fft=64, win_length=64, hop_length=16, n_mels=8, f_max=4000)
STFT = ((64, 16, 48), (32, 8, 32))


def mlp(inputs, outputs, middle=None):
    layers = [weight_norm(nn.Linear(inputs, 6)), middle or nn.Identity(), nn.Tanh()]
    return nn.Sequential(*layers, nn.Linear(6, outputs))


class Regression(Seq2SeqModule):
    def losses(self, batch):
        error = self.network(batch["x"]) - batch["y"]
        return {"l1": error.abs().mean(dim=1), "l2": error.square().mean(dim=1)}


class Tokens(Seq2SeqModule):
    """One loss per example, and one per token over a number of tokens that varies."""

    def losses(self, batch):
        error = self.network(batch["x"]) - batch["y"]
        mask = batch["mask"]
        return {"l1": error.abs().mean(dim=1), "l2": ((error.square() * mask).sum(), mask.sum())}


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.score = weight_norm(nn.Linear(7, 5)), nn.Linear(5, 1)

    def forward(self, values, condition):
        hidden = self.hidden(torch.cat([values, condition], dim=1)).tanh()
        return [[hidden, self.score(hidden)]]


class ToyGAN(GANModule):
    generator_loss_names = ("l2",)

    def generate(self, batch):
        return Generated(self.generator(batch["x"]), batch["y"], condition=batch["x"])

    def generator_losses(self, batch, generated):
        squares = (generated.fake - generated.real).square()
        return {"l2": ((squares * batch["mask"]).sum(), batch["mask"].sum())}


class DeafToMels(MelGANDiscriminator):
    """The vocoder task offers its discriminator the mels."""

    def forward(self, audio, _mel=None):
        return super().forward(audio)


def build(kind, *, middle=None, dtype=torch.float64, **options):
    """The same weights every time."""
    torch.manual_seed(0)
    options.setdefault("seed", 0)
    if kind in ("regression", "tokens"):
        options = {"optimizer": ADAM, "loss_weights": {"l1": 0.5, "l2": 2.0}} | options
        task = {"regression": Regression, "tokens": Tokens}[kind]
        return task(mlp(3, 4, middle), **options).to(dtype)
    weights = {"feature_matching": 3.0, "adversarial": 0.7}
    optimizers = {"generator_optimizer": ADAM, "discriminator_optimizer": ADAM}
    options = optimizers | {"loss_weights": weights} | options
    if kind == "gan":
        return ToyGAN(mlp(3, 4, middle), Critic(), **options).to(dtype)
    generator = MelGANGenerator(n_mels=8, channels=16, upsample_factors=(4, 4), dilations=(1, 3))
    discriminator = DeafToMels(2, channels=4, max_channels=8, downsample_factors=(2, 2))
    losses = [MultiResolutionSTFTLoss(STFT)]
    return VocoderTask(generator, discriminator, MelTransform(MEL), losses, {}, None, **options).to(
        dtype
    )


def examples(count, dtype=torch.float64):
    """Each has what every kind of task needs."""
    random = torch.Generator().manual_seed(1)
    made = []
    for index in range(count):
        x, y, context = (torch.randn(n, generator=random).to(dtype) for n in (3, 4, 128 + 48))
        mask = (torch.arange(4) < 1 + index * index % 7 % 4).to(dtype)
        audio = {"context": 0.2 * context, "audio": 0.2 * context[24:-24]}
        made.append({"id": f"u{index}", "x": x, "y": y, "mask": mask} | audio)
    return made


def make_trainer(**options):
    defaults = {
        "accelerator": "cpu",
        "devices": int(os.environ.get("TEST_RANKS", 1)),
        "logger": False,
        "enable_checkpointing": "callbacks" in options and any(map(_saves, options["callbacks"])),
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
    }
    return Trainer(**(defaults | options))


def _saves(callback):
    return type(callback).__name__ in ("Checkpoints", "ModelCheckpoint")


def fit(module, data, *, batch_size=4, num_workers=0, validation=None, resume=None, **options):
    trainer = make_trainer(**options)
    loader = StepLoader(data, trainer, batch_size=batch_size, num_workers=num_workers)
    trainer.fit(module, loader, validation, ckpt_path=resume)
    return trainer


def weights(module):
    return {name: value.clone() for name, value in module.state_dict().items()}


def assert_close(ours, theirs, tolerance=1e-8):
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


def assert_identical(ours, theirs):
    assert_close(ours, theirs, tolerance=0)


class Recorder(Logger):
    name, version = "recorder", 0

    def __init__(self):
        super().__init__()
        self.rows = []

    def log_hyperparams(self, *_, **__):
        pass

    def log_metrics(self, metrics, step=None):
        self.rows.append((step, dict(metrics)))

    def series(self, name):
        return {step: row[name] for step, row in self.rows if name in row}
