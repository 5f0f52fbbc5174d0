"""MelGAN's simultaneous update on lt_tts's networks, without the engine, a loader or logging."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from benchmarks.speed.rounds import read_settings, serve
from benchmarks.speed.runners.inputs import load_crops
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.models.melgan import MelGANDiscriminator, MelGANGenerator
from lt_tts.runtime import keep_freed_memory


def build_gan_step(networks: nn.ModuleList) -> Callable[[Tensor, Tensor], None]:
    """Return a function that takes one step with MelGAN's losses on mels and their audio.

    `networks` holds the generator, and then the discriminators.
    """
    generator, *discriminators = networks
    discriminator_parameters = list(networks[1:].parameters())
    optimizer = torch.optim.Adam(networks.parameters(), 1e-4, (0.5, 0.9), fused=True)

    def step(mel: Tensor, audio: Tensor) -> None:
        predicted = generator(mel)
        fake_outputs = []
        real_outputs = []
        with parametrize.cached():
            for discriminator in discriminators:
                fake_outputs.extend(discriminator(predicted))
                real_outputs.extend(discriminator(audio))
        generator_loss = mel.new_zeros(())
        discriminator_loss = mel.new_zeros(())
        for fake, real in zip(fake_outputs, real_outputs, strict=True):
            generator_loss = generator_loss - fake[-1].mean()
            for fake_map, real_map in zip(fake[:-1], real[:-1], strict=True):
                matching = functional.l1_loss(fake_map, real_map.detach())
                generator_loss = generator_loss + 10 * matching
            hinge = (1 - real[-1]).relu().mean() + (1 + fake[-1]).relu().mean()
            discriminator_loss = discriminator_loss + hinge
        generator_loss.backward(inputs=list(generator.parameters()), retain_graph=True)
        discriminator_loss.backward(inputs=discriminator_parameters)
        optimizer.step()
        optimizer.zero_grad()

    return step


def main() -> None:
    """Serve rounds of training steps."""
    keep_freed_memory()
    settings = read_settings()
    audio = load_crops(settings, 16, 8192)[1][:, 0].to(settings.device)
    transform = MelTransform(MelConfig()).to(settings.device)
    networks = nn.ModuleList([MelGANGenerator(), MelGANDiscriminator()]).to(settings.device)
    step = build_gan_step(networks)

    def work() -> float:
        for _ in range(settings.steps):
            step(transform(audio), audio)  # The vocoder task also computes its mels in each step.
        return settings.steps

    serve(work, networks.parameters())


if __name__ == "__main__":
    main()
