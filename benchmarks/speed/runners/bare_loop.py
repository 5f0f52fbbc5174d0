"""MelGAN's simultaneous update on lt_tts's networks, without the engine, a loader or logging."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from benchmarks.speed.rounds import read_settings, serve
from benchmarks.speed.runners.inputs import load_crops
from lt_tts.models.melgan import MelGANDiscriminator, MelGANGenerator
from lt_tts.runtime import keep_freed_memory


def build_melgan_step(mel: Tensor, audio: Tensor) -> tuple[Callable[[], None], nn.Module]:
    """Return a function that takes one training step on this batch, and the two networks."""
    networks = nn.ModuleList([MelGANGenerator(), MelGANDiscriminator()]).to(mel.device)
    generator, discriminator = networks
    optimizer = torch.optim.Adam(networks.parameters(), 1e-4, (0.5, 0.9), fused=True)

    def step() -> None:
        predicted = generator(mel)
        with parametrize.cached():
            fake_outputs = discriminator(predicted)
            real_outputs = discriminator(audio)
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
        discriminator_loss.backward(inputs=list(discriminator.parameters()))
        optimizer.step()
        optimizer.zero_grad()

    return step, networks


def main() -> None:
    """Serve rounds of training steps."""
    keep_freed_memory()
    settings = read_settings()
    mel, audio = load_crops(settings, 16, 8192)
    step, networks = build_melgan_step(mel.to(settings.device), audio[:, 0].to(settings.device))

    def work() -> float:
        for _ in range(settings.steps):
            step()
        return settings.steps

    serve(work, networks.parameters())


if __name__ == "__main__":
    main()
