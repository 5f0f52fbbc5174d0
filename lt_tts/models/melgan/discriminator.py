"""MelGAN's multi-scale discriminator (Kumar et al., 2019)."""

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
    """Scores audio at its full sample rate, at half that rate, and so on.

    Args:
        scales: The number of sample rates. Each has its own sub-discriminator.
        channels: The number of output channels of the first layer.
        max_channels: The limit on the number of channels, which grows with each stride.
        downsample_factors: The stride of each grouped convolution.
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
            _build_sub_discriminator(channels, max_channels, downsample_factors)
            for _ in range(scales)
        )
        self.downsample = nn.AvgPool1d(4, stride=2, padding=1, count_include_pad=False)

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        """Return `[*feature_maps, scores]` for each scale, from audio (batch, samples)."""
        audio = audio[:, None]
        outputs = []
        for index, discriminator in enumerate(self.scales):
            if index > 0:
                audio = self.downsample(audio)
            outputs.append(discriminator(audio))
        return outputs


def _build_sub_discriminator(
    channels: int, max_channels: int, factors: Sequence[int]
) -> SubDiscriminator:
    layers: list[nn.Module] = [Conv1d(1, channels, 15, padding=7, padding_mode="reflect")]
    for factor in factors:
        require_whole("a downsampling factor", factor)
        out_channels = min(channels * factor, max_channels)
        # Each group has four input channels, if the channel counts allow it.
        groups = math.gcd(max(1, channels // 4), channels, out_channels)
        layer = DiscriminatorConv1d(
            channels, out_channels, 10 * factor + 1, factor, padding=5 * factor, groups=groups
        )
        layers.append(layer)
        channels = out_channels
    out_channels = min(2 * channels, max_channels)
    layers.append(DiscriminatorConv1d(channels, out_channels, 5, padding=2))
    output = DiscriminatorConv1d(out_channels, 1, 3, padding=1)
    return SubDiscriminator(layers, output, slope=0.2)
