"""Tests of MelGAN's sizes, shapes and initialization."""

import math

import pytest
import torch

from lt_tts.models.melgan import MelGANDiscriminator, MelGANGenerator


def count_parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_default_sizes_match_the_paper():
    assert count_parameters(MelGANGenerator()) == 4_266_050
    assert count_parameters(MelGANDiscriminator()) == 16_924_086


@pytest.mark.parametrize("factors", [(8, 8, 2, 2), (5, 5, 4, 3), (2, 3)])
@pytest.mark.parametrize("frames", [1, 4, 11])
def test_generator_gives_one_hop_of_audio_per_frame(factors, frames):
    audio = MelGANGenerator(10, 32, factors)(100 * torch.randn(2, 10, frames))
    assert audio.shape == (2, frames * math.prod(factors))
    assert audio.abs().max() <= 1


def test_discriminator_gives_six_feature_maps_and_scores_at_three_scales():
    outputs = MelGANDiscriminator(max_channels=64)(torch.randn(2, 8192))
    assert [len(scale) for scale in outputs] == [7, 7, 7]
    assert [scale[-1].shape for scale in outputs] == [(2, 1, 32), (2, 1, 16), (2, 1, 8)]


def test_identity_shortcuts_return_their_input():
    generator = MelGANGenerator(10, 32, identity_shortcuts=True)
    hidden = torch.randn(2, 16, 9)
    for block in generator.stages[0].blocks:
        torch.testing.assert_close(block.shortcut(hidden), hidden)
