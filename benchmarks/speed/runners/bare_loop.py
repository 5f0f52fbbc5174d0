"""MelGAN's simultaneous update on lt_tts's networks, with no engine, loader or logging."""

import torch
from torch.nn.functional import l1_loss
from torch.nn.utils import parametrize

from benchmarks.speed.rounds import given_settings, serve
from benchmarks.speed.runners.speech import crops
from lt_tts.models.melgan.discriminator import MelGANDiscriminator
from lt_tts.models.melgan.generator import MelGANGenerator
from lt_tts.runtime import keep_freed_memory

keep_freed_memory()
settings = given_settings()
networks = torch.nn.ModuleList([MelGANGenerator(), MelGANDiscriminator()]).to(settings.device)
generator, discriminator = networks
optimizer = torch.optim.Adam(networks.parameters(), 1e-4, (0.5, 0.9), fused=True)
mel, audio = (each.to(settings.device) for each in crops(settings, 16, 8192))


def step() -> None:
    made = generator(mel)
    with parametrize.cached():
        judged = list(zip(discriminator(made), discriminator(audio[:, 0]), strict=True))
    for_generator = for_discriminator = torch.zeros((), device=settings.device)
    for (*fake_maps, fake), (*real_maps, real) in judged:
        matching = sum(l1_loss(f, r.detach()) for f, r in zip(fake_maps, real_maps, strict=True))
        for_generator = for_generator - fake.mean() + 10 * matching
        for_discriminator = for_discriminator + (1 - real).relu().mean() + (1 + fake).relu().mean()
    for_generator.backward(inputs=list(generator.parameters()), retain_graph=True)
    for_discriminator.backward(inputs=list(discriminator.parameters()))
    optimizer.step()
    optimizer.zero_grad()


serve(lambda: len([step() for _ in range(settings.steps)]), networks.parameters())
