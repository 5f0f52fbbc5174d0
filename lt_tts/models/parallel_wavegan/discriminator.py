"""Parallel WaveGAN's discriminator (Yamamoto, Song and Kim, 2020), which scores every sample."""

from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_whole
from lt_tts.nn.convolutions import same_length_conv
from lt_tts.nn.discriminators.layers import SubDiscriminator


@register_network("dilated")
class DilatedDiscriminator(nn.Module):
    def __init__(self, layers: int = 10, channels: int = 64, kernel: int = 3) -> None:
        super().__init__()
        require_whole("layers", layers, 2)
        stack = [
            same_length_conv(1, channels, kernel),
            *(same_length_conv(channels, channels, kernel, d) for d in range(1, layers - 1)),
            same_length_conv(channels, 1, kernel),
        ]
        for layer in stack:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.get_parameter("bias"))
        self.judge = SubDiscriminator(stack[:-1], stack[-1], slope=0.2)

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        return [self.judge(audio[:, None])]
