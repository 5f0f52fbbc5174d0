"""HiFi-GAN's multi-period and multi-scale discriminators (Kong, Kim and Bae, 2020)."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.audio.stft import reflect
from lt_tts.errors import require_whole
from lt_tts.nn.cpu.discriminator_layers import DiscriminatorConv2d
from lt_tts.nn.discriminators.layers import SubDiscriminator, with_scores_as_features

_SLOPE = 0.1


@register_network("multi_period")
class MultiPeriodDiscriminator(nn.Module):
    """Each network hears every p-th sample, at each of the p offsets."""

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
        self._periods, self._first_matched = list(periods), 0 if match_first_layer else 1
        self.judges = nn.ModuleList(_period_judge(channels) for _ in periods)

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        outputs = []
        for period, judge in zip(self._periods, self.judges, strict=True):
            whole = reflect(audio[:, None], 0, -audio.shape[1] % period)
            maps = judge(whole.unflatten(2, (-1, period)))
            outputs.append(with_scores_as_features(maps[self._first_matched :]))
        return outputs


def _period_judge(channels: Sequence[int]) -> SubDiscriminator:
    strides = [3] * (len(channels) - 1) + [1]
    layers = [
        DiscriminatorConv2d(inputs, outputs, (5, 1), (stride, 1), (2, 0))
        for (inputs, outputs), stride in zip(pairwise([1, *channels]), strides, strict=True)
    ]
    return SubDiscriminator(
        layers, DiscriminatorConv2d(channels[-1], 1, (3, 1), padding=(1, 0)), _SLOPE
    )
