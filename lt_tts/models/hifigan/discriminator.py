"""HiFi-GAN's multi-scale discriminator (Kong, Kim and Bae, 2020)."""

import math

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm, weight_norm

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_whole
from lt_tts.nn.cpu.discriminator_layers import DiscriminatorConv1d
from lt_tts.nn.discriminators.layers import SubDiscriminator, add_scores_to_features

_SLOPE = 0.1

# Each layer's output channels as a multiple of the first layer's, kernel size, stride and groups.
_LAYERS = (
    (1, 15, 1, 1),
    (1, 41, 2, 4),
    (2, 41, 2, 16),
    (4, 41, 4, 16),
    (8, 41, 4, 16),
    (8, 41, 1, 16),
    (8, 5, 1, 1),
)


@register_network("hifigan_multiscale")
class HiFiGANScaleDiscriminator(nn.Module):
    """Scores audio at its full sample rate, at half that rate, and so on.

    The full-rate sub-discriminator has spectral normalization, and the others weight normalization.

    Args:
        scales: The number of sample rates. Each has its own sub-discriminator.
        channels: The number of output channels of the first layer. The last has 8 times as many.
    """

    def __init__(self, scales: int = 3, channels: int = 128) -> None:
        super().__init__()
        require_whole("scales", scales)
        require_whole("channels", channels)
        # Checkpoints store the sub-discriminators under this name.
        self.judges = nn.ModuleList(
            _build_sub_discriminator(channels, use_spectral_norm=scale == 0)
            for scale in range(scales)
        )

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        """Return `[*feature_maps, scores]` for each scale, from audio (batch, samples)."""
        signals = [audio[:, None]]
        while len(signals) < len(self.judges):
            signals.append(functional.avg_pool1d(signals[-1], 4, stride=2, padding=2))
        return [
            add_scores_to_features(discriminator(signal))
            for discriminator, signal in zip(self.judges, signals, strict=True)
        ]


def _build_sub_discriminator(channels: int, use_spectral_norm: bool) -> SubDiscriminator:
    layers = []
    in_channels = 1
    for multiple, kernel_size, stride, max_groups in _LAYERS:
        out_channels = multiple * channels
        groups = math.gcd(max_groups, in_channels)
        layer = DiscriminatorConv1d(
            in_channels, out_channels, kernel_size, stride, kernel_size // 2, groups=groups
        )
        layers.append(layer)
        in_channels = out_channels
    output = DiscriminatorConv1d(in_channels, 1, 3, padding=1)
    norm = spectral_norm if use_spectral_norm else weight_norm
    return SubDiscriminator(layers, output, _SLOPE, norm)
