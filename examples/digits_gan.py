"""Train an image GAN on scikit-learn's 8 x 8 handwritten digits.

pip install scikit-learn tensorboard
python examples/digits_gan.py
tensorboard --logdir runs/digits_gan
"""

import argparse
from functools import partial
from pathlib import Path

import torch
from lightning import Trainer, seed_everything
from lightning.pytorch.loggers import TensorBoardLogger
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchmetrics.image.fid import FrechetInceptionDistance

from lt_tts import GANModule
from lt_tts.engine import Checkpoints, Generated, Histogram, Image, Samples, UpdateConfig

NOISE_CHANNELS = 16
WIDTH = 32


class PixelFeatures(nn.Flatten):
    """Use the pixels as features for the Fréchet distance: Inception needs larger images."""

    num_features = 64


class DigitsGAN(GANModule):
    """A small DCGAN. A batch is a tensor of shape (batch, 1, 8, 8), with values in [-1, 1]."""

    def __init__(self) -> None:
        generator = nn.Sequential(
            nn.ConvTranspose2d(NOISE_CHANNELS, 2 * WIDTH, 4),
            nn.BatchNorm2d(2 * WIDTH),
            nn.ReLU(),
            nn.ConvTranspose2d(2 * WIDTH, WIDTH, 4, stride=2, padding=1),
            nn.BatchNorm2d(WIDTH),
            nn.ReLU(),
            nn.Conv2d(WIDTH, 1, 3, padding=1),
            nn.Tanh(),
        )
        discriminator = nn.Sequential(
            nn.Conv2d(1, WIDTH, 3, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(WIDTH, 2 * WIDTH, 4, stride=2, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * WIDTH, 1, 4),
        )
        adam = partial(torch.optim.Adam, lr=1e-3, betas=(0.5, 0.99))
        super().__init__(
            generator,
            discriminator,
            generator_optimizer=adam,
            discriminator_optimizer=adam,
            generator_update=UpdateConfig(average_decay=0.99, average_warmup=True),
            adversarial="non_saturating",
            relativistic=True,
            augment=jitter,
        )
        self.score_metrics["frechet"] = FrechetInceptionDistance(PixelFeatures())

    def generate(self, batch: Tensor) -> Generated:
        """Generate one image from noise for each real image in the batch."""
        noise = torch.randn(len(batch), NOISE_CHANNELS, 1, 1, device=batch.device)
        return Generated(self.generator(noise), batch.to(memory_format=torch.channels_last))

    def scores(self, batch: Tensor) -> None:
        """Update the Fréchet distance, which is logged at the end of each validation."""
        self.score_metrics["frechet"].update(batch, real=True)
        self.score_metrics["frechet"].update(self.sample(batch).float(), real=False)

    def sample(self, batch: Tensor) -> Tensor:
        """Return generated images with the shape of the batch."""
        return self.generate(batch).fake

    def postprocess(self, sample: Tensor) -> dict[str, Image | Histogram]:
        """Convert generated images to the media that are logged."""
        return {"digits": Image((sample + 1) / 2), "pixels": Histogram(sample)}


def jitter(images: Tensor) -> Tensor:
    """Randomly change each image's contrast and brightness.

    The engine uses the same random numbers for a generated image and for its real counterpart.
    """
    gain, shift = torch.rand(2, len(images), 1, 1, 1, device=images.device) - 0.5
    return images * (1 + 0.4 * gain) + 0.4 * shift


def main() -> None:
    """Train the GAN, save samples, and print how much the Fréchet distance improved."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--sample-mode", choices=("eval", "train"), default="eval")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/digits_gan"))
    options = parser.parse_args()
    seed_everything(0)

    # The pixel values run from 0 to 16.
    images = torch.tensor(load_digits().images, dtype=torch.float32)[:, None] / 8 - 1
    validation, train = images[torch.randperm(len(images))].tensor_split([500])
    task = DigitsGAN().to(memory_format=torch.channels_last)
    task.sample_in_train_mode = options.sample_mode == "train"
    logger = TensorBoardLogger(options.output, name="")
    folder = Path(logger.log_dir)
    checkpoints = Checkpoints(folder / "checkpoints", monitor="val/frechet", mode="min")
    trainer = Trainer(
        devices=1,
        max_steps=options.steps,
        val_check_interval=max(1, options.steps // 10),
        check_val_every_n_epoch=None,
        logger=logger,
        callbacks=[checkpoints, Samples(folder / "samples", validation[:64])],
    )
    train_loader = DataLoader(train, batch_size=64, shuffle=True, drop_last=True)
    validation_loader = DataLoader(validation, batch_size=250)

    [untrained_metrics] = trainer.validate(task, validation_loader, verbose=False)
    trainer.fit(task, train_loader, validation_loader)
    trainer.predict(task, DataLoader(validation[:200], batch_size=100))

    initial = untrained_metrics["val/frechet"]
    best = checkpoints.best_score
    print(f"The Fréchet distance fell from {initial:.2f} to {best:.2f}. See {folder}/samples.")


if __name__ == "__main__":
    main()
