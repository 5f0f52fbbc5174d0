"""The scale discriminator of VITS."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_whole
from lt_tts.nn.cpu.discriminator_layers import DiscriminatorConv1d
from lt_tts.nn.discriminators.layers import SubDiscriminator, add_scores_to_features

_LEAKY_RELU_SLOPE = 0.1


@register_network("vits_scale")
class VitsScaleDiscriminator(nn.Module):
    """A single scale discriminator at the full sample rate, used beside the period discriminators.

    Args:
        channels: The number of channels after the first convolution, and after each of the grouped
            convolutions that follow it. Each of those downsamples by 4.
    """

    def __init__(self, channels: Sequence[int] = (16, 64, 256, 1024, 1024)) -> None:
        super().__init__()
        require_whole("the number of channels", len(channels))
        layers = [DiscriminatorConv1d(1, channels[0], 15, padding=7)]
        for in_channels, out_channels in pairwise(channels):
            groups = math.gcd(max(1, in_channels // 4), in_channels, out_channels)
            layers.append(DiscriminatorConv1d(in_channels, out_channels, 41, 4, 20, groups=groups))
        layers.append(DiscriminatorConv1d(channels[-1], channels[-1], 5, padding=2))
        output_layer = DiscriminatorConv1d(channels[-1], 1, 3, padding=1)
        # This attribute's name is part of the keys in saved checkpoints.
        self.judge = SubDiscriminator(layers, output_layer, _LEAKY_RELU_SLOPE)

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        """Return one list of feature maps, ending with the scores, for audio (batch, samples)."""
        return [add_scores_to_features(self.judge(audio[:, None]))]
