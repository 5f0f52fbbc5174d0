"""Small tasks, data and helpers for the engine's tests. They use float64 by default."""

import os
import random
from functools import partial

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer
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
# Adam normalizes the gradient, which would hide errors in its scale. A large eps prevents that.
ADAM = partial(torch.optim.Adam, lr=0.02, eps=0.1)
SGD = partial(torch.optim.SGD, lr=0.05)
MEL = MelConfig(sample_rate=8000, n_fft=64, win_length=64, hop_length=16, n_mels=8, f_max=4000)
STFT_RESOLUTIONS = ((64, 16, 48), (32, 8, 32))


def mlp(inputs, outputs, middle=None):
    """Build a two-layer network, optionally with the layer `middle` between the two."""
    layers = [weight_norm(nn.Linear(inputs, 6)), middle or nn.Identity(), nn.Tanh()]
    return nn.Sequential(*layers, nn.Linear(6, outputs))


class Regression(Seq2SeqModule):
    """A task with two losses that both have one value per example."""

    def losses(self, batch):
        error = self.network(batch["x"]) - batch["y"]
        return {"l1": error.abs().mean(dim=1), "l2": error.square().mean(dim=1)}


class Tokens(Seq2SeqModule):
    """A task with one loss per example, and one per token. The number of tokens varies."""

    def losses(self, batch):
        error = self.network(batch["x"]) - batch["y"]
        mask = batch["mask"]
        return {"l1": error.abs().mean(dim=1), "l2": ((error.square() * mask).sum(), mask.sum())}


class ToyDiscriminator(nn.Module):
    """A conditional discriminator that returns one feature map and its scores."""

    def __init__(self):
        super().__init__()
        self.hidden = weight_norm(nn.Linear(7, 5))
        self.score = nn.Linear(5, 1)

    def forward(self, values, condition):
        hidden = self.hidden(torch.cat([values, condition], dim=1)).tanh()
        return [[hidden, self.score(hidden)]]


class ToyGAN(GANModule):
    """A conditional GAN with a per-token reconstruction loss."""

    generator_loss_names = ("l2",)

    def generate(self, batch):
        return Generated(self.generator(batch["x"]), batch["y"], condition=batch["x"])

    def generator_losses(self, batch, generated):
        squares = (generated.fake - generated.real).square()
        return {"l2": ((squares * batch["mask"]).sum(), batch["mask"].sum())}


class UnconditionalDiscriminator(MelGANDiscriminator):
    """A MelGAN discriminator that ignores the mel spectrogram that the vocoder task passes."""

    def forward(self, audio, _mel=None):
        return super().forward(audio)


def build(kind, *, middle=None, dtype=torch.float64, **options):
    """Build a module, with the same initial weights every time.

    Args:
        kind: "regression", "tokens", "gan" or "melgan".
        middle: A layer to insert in the middle of the main network.
        dtype: The dtype of the weights.
        **options: Arguments for the module.
    """
    torch.manual_seed(0)
    options.setdefault("seed", 0)
    if kind in ("regression", "tokens"):
        defaults = {"optimizer": ADAM, "loss_weights": {"l1": 0.5, "l2": 2.0}}
        task_class = Regression if kind == "regression" else Tokens
        return task_class(mlp(3, 4, middle), **(defaults | options)).to(dtype)

    defaults = {
        "generator_optimizer": ADAM,
        "discriminator_optimizer": ADAM,
        "loss_weights": {"feature_matching": 3.0, "adversarial": 0.7},
    }
    options = defaults | options
    if kind == "gan":
        return ToyGAN(mlp(3, 4, middle), ToyDiscriminator(), **options).to(dtype)
    generator = MelGANGenerator(n_mels=8, channels=16, upsample_factors=(4, 4), dilations=(1, 3))
    discriminator = UnconditionalDiscriminator(
        2, channels=4, max_channels=8, downsample_factors=(2, 2)
    )
    losses = [MultiResolutionSTFTLoss(STFT_RESOLUTIONS)]
    task = VocoderTask(generator, discriminator, MelTransform(MEL), losses, {}, None, **options)
    return task.to(dtype)


def examples(count, dtype=torch.float64):
    """Return `count` fixed random examples that have the fields of every kind of task."""
    generator = torch.Generator().manual_seed(1)
    result = []
    for index in range(count):
        x = torch.randn(3, generator=generator).to(dtype)
        y = torch.randn(4, generator=generator).to(dtype)
        context = 0.2 * torch.randn(128 + 48, generator=generator).to(dtype)
        num_tokens = 1 + index * index % 7 % 4
        example = {
            "id": f"u{index}",
            "x": x,
            "y": y,
            "mask": (torch.arange(4) < num_tokens).to(dtype),
            "context": context,
            "audio": context[24:-24].clone(),
        }
        result.append(example)
    return result


def make_trainer(**options):
    """Build a quiet CPU Trainer. Inside `Ranks.run`, it uses all ranks."""
    defaults = {
        "accelerator": "cpu",
        "devices": int(os.environ.get("TEST_RANKS", 1)),
        "logger": False,
        "enable_checkpointing": any(map(_is_checkpoint_callback, options.get("callbacks", ()))),
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
    }
    return Trainer(**(defaults | options))


def _is_checkpoint_callback(callback):
    return type(callback).__name__ in ("Checkpoints", "ModelCheckpoint")


def fit(module, data, *, batch_size=4, num_workers=0, validation=None, resume=None, **options):
    """Train `module` on `data` with a `StepLoader`, and return the Trainer."""
    trainer = make_trainer(**options)
    loader = StepLoader(data, trainer, batch_size=batch_size, num_workers=num_workers)
    trainer.fit(module, loader, validation, ckpt_path=resume)
    return trainer


def weights(module):
    """Return a copy of the module's state dict."""
    return {name: value.clone() for name, value in module.state_dict().items()}


def assert_close(actual, expected, tolerance=1e-8):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def assert_identical(actual, expected):
    assert_close(actual, expected, tolerance=0)


class JitteredDataset:
    """A dataset that adds noise from all three global generators, as random cropping would."""

    def __init__(self, count):
        self.examples = examples(count, torch.float32)

    def __len__(self):
        return len(self.examples)

    def __getitem__(self, index):
        jitter = 0.02 * (random.random() + np.random.rand() + torch.rand(()))
        example = self.examples[index]
        return example | {name: example[name] + jitter for name in ("x", "context", "audio")}


class IdRecorder(Callback):
    """A callback that records the ids of the training examples in `seen`."""

    def __init__(self):
        self.seen = []

    def on_train_batch_start(self, trainer, module, batch, index):
        self.seen += batch["id"]


class Recorder(Logger):
    """A logger that keeps everything in `rows`, as pairs of a step and its metrics."""

    name = "recorder"
    version = 0

    def __init__(self):
        super().__init__()
        self.rows = []

    def log_hyperparams(self, *_, **__):
        pass

    def log_metrics(self, metrics, step=None):
        self.rows.append((step, dict(metrics)))

    def series(self, name):
        """Return the logged values of the metric `name`, by step."""
        return {step: row[name] for step, row in self.rows if name in row}
