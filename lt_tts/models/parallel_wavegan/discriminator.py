"""Parallel WaveGAN's discriminator (Yamamoto, Song and Kim, 2020)."""

from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_whole
from lt_tts.nn.convolutions import build_conv
from lt_tts.nn.discriminators.layers import SubDiscriminator


@register_network("dilated")
class DilatedDiscriminator(nn.Module):
    """Scores every sample of the audio with convolutions whose dilation grows linearly.

    Args:
        layers: The number of convolutions, including the input and output layers.
        channels: The number of channels in the hidden layers.
        kernel: The kernel size of every convolution.
    """

    def __init__(self, layers: int = 10, channels: int = 64, kernel: int = 3) -> None:
        super().__init__()
        require_whole("layers", layers, 2)
        hidden_layers = [build_conv(1, channels, kernel)]
        for dilation in range(1, layers - 1):
            hidden_layers.append(build_conv(channels, channels, kernel, dilation))
        output = build_conv(channels, 1, kernel)
        for layer in [*hidden_layers, output]:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.get_parameter("bias"))
        # Checkpoints store the network under this name.
        self.judge = SubDiscriminator(hidden_layers, output, slope=0.2)

    def forward(self, audio: Tensor) -> list[list[Tensor]]:
        """Return `[[*feature_maps, scores]]` for audio of shape (batch, samples)."""
        return [self.judge(audio[:, None])]
