"""HiFi-GAN's multi-scale discriminator (Kong, Kim and Bae, 2020)."""

import math

from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm, weight_norm

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_whole
from lt_tts.nn.cpu.discriminator_layers import DiscriminatorConv1d
from lt_tts.nn.discriminators.layers import SubDiscriminator, with_scores_as_features

_SLOPE = 0.1


# Each layer's width in units of the first's, its kernel, its stride and its groups.
_SCALE_LAYERS = (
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
    """Only the network that hears the full rate has spectral norm."""

    def __init__(self, scales: int = 3, channels: int = 128) -> None:
        super().__init__()
        require_whole("scales", scales)
        require_whole("channels", channels)
        self.judges = nn.ModuleList(_scale_judge(channels, scale == 0) for scale in range(scales))

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        signals = [audio[:, None]]
        while len(signals) < len(self.judges):
            signals.append(nn.functional.avg_pool1d(signals[-1], 4, 2, 2))
        return [with_scores_as_features(j(s)) for j, s in zip(self.judges, signals, strict=True)]


def _scale_judge(channels: int, spectral: bool) -> SubDiscriminator:
    layers, inputs = [], 1
    for multiple, kernel, stride, groups in _SCALE_LAYERS:
        outputs, groups = multiple * channels, math.gcd(groups, inputs)
        layers.append(
            DiscriminatorConv1d(inputs, outputs, kernel, stride, kernel // 2, groups=groups)
        )
        inputs = outputs
    output = DiscriminatorConv1d(inputs, 1, 3, padding=1)
    return SubDiscriminator(layers, output, _SLOPE, spectral_norm if spectral else weight_norm)
