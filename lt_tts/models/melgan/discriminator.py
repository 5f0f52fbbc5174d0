"""MelGAN's multi-scale discriminator (Kumar and others, 2019)."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_whole
from lt_tts.nn.cpu.discriminator_layers import DiscriminatorConv1d
from lt_tts.nn.cpu.layers import Conv1d
from lt_tts.nn.discriminators.layers import SubDiscriminator


@register_network("melgan_multiscale")
class MelGANDiscriminator(nn.Module):
    """Scores (batch, samples) at its full rate, at half of it, and so on.

    Args:
        scales: How many rates, each with a network of its own.
        downsample_factors: The stride of each layer.
    """

    def __init__(
        self,
        scales: int = 3,
        channels: int = 16,
        max_channels: int = 1024,
        downsample_factors: Sequence[int] = (4, 4, 4, 4),
    ) -> None:
        super().__init__()
        require_whole("scales", scales)
        require_whole("channels", channels)
        require_whole("max_channels", max_channels, channels)
        self.scales = nn.ModuleList(
            _scale(channels, max_channels, downsample_factors) for _ in range(scales)
        )
        self.halve = nn.AvgPool1d(4, stride=2, padding=1, count_include_pad=False)

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        """(batch, samples) to one `[*feature_maps, scores]` for each scale."""
        audio = audio[:, None]
        outputs: list[list[Tensor]] = []
        for scale in self.scales:
            if outputs:
                audio = self.halve(audio)
            outputs.append(scale(audio))
        return outputs


def _scale(channels: int, max_channels: int, factors: Sequence[int]) -> SubDiscriminator:
    layers: list[nn.Module] = [Conv1d(1, channels, 15, padding=7, padding_mode="reflect")]
    for factor in factors:
        require_whole("a downsampling factor", factor)
        wider = min(channels * factor, max_channels)
        groups = math.gcd(max(1, channels // 4), channels, wider)  # four inputs to a group
        layers.append(
            DiscriminatorConv1d(channels, wider, 10 * factor + 1, factor, 5 * factor, groups=groups)
        )
        channels = wider
    wider = min(2 * channels, max_channels)
    layers.append(DiscriminatorConv1d(channels, wider, 5, padding=2))
    return SubDiscriminator(layers, DiscriminatorConv1d(wider, 1, 3, padding=1), slope=0.2)
