"""The full-rate discriminator of VITS."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_whole
from lt_tts.nn.cpu.discriminator_layers import DiscriminatorConv1d
from lt_tts.nn.discriminators.layers import SubDiscriminator, with_scores_as_features

_SLOPE = 0.1


@register_network("vits_scale")
class VitsScaleDiscriminator(nn.Module):
    """The one network that VITS puts beside the periods, which hears every sample."""

    def __init__(self, channels: Sequence[int] = (16, 64, 256, 1024, 1024)) -> None:
        super().__init__()
        require_whole("the number of channels", len(channels))
        layers = [DiscriminatorConv1d(1, channels[0], 15, padding=7)]
        for inputs, outputs in pairwise(channels):
            groups = math.gcd(max(1, inputs // 4), inputs, outputs)
            layers.append(DiscriminatorConv1d(inputs, outputs, 41, 4, 20, groups=groups))
        layers.append(DiscriminatorConv1d(channels[-1], channels[-1], 5, padding=2))
        self.judge = SubDiscriminator(
            layers, DiscriminatorConv1d(channels[-1], 1, 3, padding=1), _SLOPE
        )

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        return [with_scores_as_features(self.judge(audio[:, None]))]
