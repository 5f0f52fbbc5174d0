"""HiFi-GAN's multi-period and multi-scale discriminators (Kong, Kim and Bae, 2020)."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm, weight_norm

from lt_tts.artifacts.registry import register_network
from lt_tts.audio.padding import reflect
from lt_tts.errors import require_whole
from lt_tts.networks.discriminators.cpu_layers import JudgingConv1d, JudgingConv2d
from lt_tts.networks.discriminators.layers import Judge, scores_matched_too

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
            outputs.append(scores_matched_too(maps[self._first_matched :]))
        return outputs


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
        return [scores_matched_too(j(s)) for j, s in zip(self.judges, signals, strict=True)]


@register_network("vits_scale")
class VitsScaleDiscriminator(nn.Module):
    """The one network that VITS puts beside the periods, which hears every sample."""

    def __init__(self, channels: Sequence[int] = (16, 64, 256, 1024, 1024)) -> None:
        super().__init__()
        require_whole("the number of channels", len(channels))
        layers = [JudgingConv1d(1, channels[0], 15, padding=7)]
        for inputs, outputs in pairwise(channels):
            groups = math.gcd(max(1, inputs // 4), inputs, outputs)
            layers.append(JudgingConv1d(inputs, outputs, 41, 4, 20, groups=groups))
        layers.append(JudgingConv1d(channels[-1], channels[-1], 5, padding=2))
        self.judge = Judge(layers, JudgingConv1d(channels[-1], 1, 3, padding=1), _SLOPE)

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        return [scores_matched_too(self.judge(audio[:, None]))]


def _period_judge(channels: Sequence[int]) -> Judge:
    strides = [3] * (len(channels) - 1) + [1]
    layers = [
        JudgingConv2d(inputs, outputs, (5, 1), (stride, 1), (2, 0))
        for (inputs, outputs), stride in zip(pairwise([1, *channels]), strides, strict=True)
    ]
    return Judge(layers, JudgingConv2d(channels[-1], 1, (3, 1), padding=(1, 0)), _SLOPE)


def _scale_judge(channels: int, spectral: bool) -> Judge:
    layers, inputs = [], 1
    for multiple, kernel, stride, groups in _SCALE_LAYERS:
        outputs, groups = multiple * channels, math.gcd(groups, inputs)
        layers.append(JudgingConv1d(inputs, outputs, kernel, stride, kernel // 2, groups=groups))
        inputs = outputs
    output = JudgingConv1d(inputs, 1, 3, padding=1)
    return Judge(layers, output, _SLOPE, spectral_norm if spectral else weight_norm)
