"""MelGAN's generator (Kumar and others, 2019)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_whole

_SLOPE = 0.2
_KERNEL = 7


@register_network("melgan")
class MelGANGenerator(nn.Module):
    """Each stage upsamples, halves the channels, and widens its view with dilated blocks.

    The paper's random shortcuts shrink the signal in every block. With `identity_shortcuts` they
    start as the identity instead, which makes the first thousands of steps count for more.
    """

    def __init__(
        self,
        n_mels: int = 80,
        channels: int = 512,
        upsample_factors: Sequence[int] = (8, 8, 2, 2),
        dilations: Sequence[int] = (1, 3, 9),
        identity_shortcuts: bool = False,
    ) -> None:
        super().__init__()
        require_whole("the number of upsample_factors", len(upsample_factors))
        require_whole("channels, which each stage halves,", channels, 2 ** len(upsample_factors))
        self.input = _same_length_conv(n_mels, channels, _KERNEL)
        self.stages = nn.Sequential()
        for factor in upsample_factors:
            require_whole("an upsampling factor", factor, 2)
            self.stages.append(_Stage(channels, factor, dilations))
            channels //= 2
        if identity_shortcuts:
            for block in self.stages.modules():
                if isinstance(block, _Block):
                    block.reset_shortcut()
        self.output = _same_length_conv(channels, 1, _KERNEL)
        # Reflection needs more samples than it adds.
        self._least_frames = max(_KERNEL // 2, max(dilations, default=0) // upsample_factors[0]) + 1
        self._hop_length = math.prod(upsample_factors)

    def forward(self, mel: Tensor) -> Tensor:
        """(batch, bins, frames) to (batch, samples)."""
        frames = mel.shape[-1]
        if frames < self._least_frames:
            mel = nn.functional.pad(mel, (0, self._least_frames - frames), "replicate")
        hidden = nn.functional.leaky_relu(self.stages(self.input(mel)), _SLOPE)
        return self.output(hidden).tanh()[:, 0, : frames * self._hop_length]


class _Stage(nn.Module):
    def __init__(self, channels: int, factor: int, dilations: Sequence[int]) -> None:
        super().__init__()
        odd = factor % 2
        self.upsample = weight_norm(
            nn.ConvTranspose1d(channels, channels // 2, 2 * factor, factor, factor // 2 + odd, odd)
        )
        self.blocks = nn.Sequential(*(_Block(channels // 2, dilation) for dilation in dilations))

    def forward(self, hidden: Tensor) -> Tensor:
        return self.blocks(self.upsample(nn.functional.leaky_relu(hidden, _SLOPE)))


class _Block(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.dilated = _same_length_conv(channels, channels, 3, dilation)
        self.mix = weight_norm(nn.Conv1d(channels, channels, 1))
        self.shortcut = weight_norm(nn.Conv1d(channels, channels, 1))

    def reset_shortcut(self) -> None:
        # Assigning sets both the gain and the direction of a weight-normed layer.
        self.shortcut.weight = torch.eye(len(self.shortcut.bias))[..., None]
        nn.init.zeros_(self.shortcut.bias)

    def forward(self, hidden: Tensor) -> Tensor:
        wide = self.dilated(nn.functional.leaky_relu(hidden, _SLOPE))
        return self.shortcut(hidden) + self.mix(nn.functional.leaky_relu(wide, _SLOPE))


def _same_length_conv(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Module:
    padding = dilation * (kernel // 2)
    return weight_norm(
        nn.Conv1d(inputs, outputs, kernel, 1, padding, dilation, padding_mode="reflect")
    )
