"""HiFi-GAN's multi-period discriminator (Kong, Kim and Bae, 2020)."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.audio.stft import reflect_pad
from lt_tts.errors import require_whole
from lt_tts.nn.cpu.discriminator_layers import DiscriminatorConv2d
from lt_tts.nn.discriminators.layers import SubDiscriminator, add_scores_to_features

_SLOPE = 0.1


@register_network("multi_period")
class MultiPeriodDiscriminator(nn.Module):
    """Scores audio with one sub-discriminator per period.

    The sub-discriminator for period p sees every p-th sample, at each of the p offsets.

    Args:
        periods: The period of each sub-discriminator, in samples.
        channels: The number of output channels of each hidden layer.
        match_first_layer: Whether feature matching includes the first layer's output.
    """

    def __init__(
        self,
        periods: Sequence[int] = (2, 3, 5, 7, 11),
        channels: Sequence[int] = (32, 128, 512, 1024, 1024),
        match_first_layer: bool = True,
    ) -> None:
        super().__init__()
        require_whole("the number of periods", len(periods))
        require_whole("the number of channels", len(channels))
        for period in periods:
            require_whole("a period", period)
        self._periods = list(periods)
        self._first_feature = 0 if match_first_layer else 1
        # Checkpoints store the sub-discriminators under this name.
        self.judges = nn.ModuleList(_build_sub_discriminator(channels) for _ in periods)

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        """Return `[*feature_maps, scores]` for each period, from audio (batch, samples)."""
        outputs = []
        for period, discriminator in zip(self._periods, self.judges, strict=True):
            padded = reflect_pad(audio[:, None], 0, -audio.shape[1] % period)
            features = discriminator(padded.unflatten(2, (-1, period)))
            outputs.append(add_scores_to_features(features[self._first_feature :]))
        return outputs


def _build_sub_discriminator(channels: Sequence[int]) -> SubDiscriminator:
    layers = []
    for index, (in_channels, out_channels) in enumerate(pairwise([1, *channels])):
        stride = 1 if index == len(channels) - 1 else 3
        layers.append(DiscriminatorConv2d(in_channels, out_channels, (5, 1), (stride, 1), (2, 0)))
    output = DiscriminatorConv2d(channels[-1], 1, (3, 1), padding=(1, 0))
    return SubDiscriminator(layers, output, _SLOPE)
