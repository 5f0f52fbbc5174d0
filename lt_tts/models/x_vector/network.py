"""An x-vector network (Snyder et al., 2018), which gives one label to a whole recording."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_number, require_odd, require_whole
from lt_tts.networks.recognition import RecognitionNetwork
from lt_tts.nn.frames import length_mask
from lt_tts.nn.shift_convolution import convolve_by_shifts, is_compiled_training


class _ChannelsLastConv1d(nn.Conv1d):
    """A convolution whose input and output have the shape (batch, frames, channels)."""

    def forward(self, x: Tensor) -> Tensor:
        if is_compiled_training():
            return convolve_by_shifts(x, self.weight, self.bias, self.dilation[0])
        return super().forward(x.mT).mT


@register_network("x_vector")
class XVector(RecognitionNetwork):
    """A time-delay neural network, followed by statistics pooling and a classifier.

    Unlike the paper's, it has residual connections, and layer norm instead of batch norm. A result
    therefore depends neither on padding nor on the other recordings in the batch.

    Args:
        n_mels: The number of mel bins.
        n_classes: The number of classes.
        width: The number of channels in the convolutions, and the size of the embedding.
        kernel: The kernel size of the convolutions, which must be odd.
        dilations: The dilation of each convolution.
        pooled_width: The number of channels whose mean and standard deviation are pooled.
        dropout: The dropout probability of the pooled statistics.
    """

    def __init__(
        self,
        n_mels: int,
        n_classes: int,
        width: int = 128,
        kernel: int = 3,
        dilations: Sequence[int] = (1, 2, 3, 4),
        pooled_width: int = 256,
        dropout: float = 0.1,
    ) -> None:
        super().__init__(n_mels)
        require_whole("width", width)
        require_whole("pooled_width", pooled_width)
        for dilation in dilations:
            require_whole("a dilation", dilation)
        require_odd("kernel", kernel)
        require_number("dropout", dropout, maximum=0.9)

        self.input = nn.Linear(n_mels, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in dilations)
        self.convolutions = nn.ModuleList()
        for dilation in dilations:
            padding = dilation * (kernel // 2)
            self.convolutions.append(
                _ChannelsLastConv1d(width, width, kernel, padding=padding, dilation=dilation)
            )
        self.widen = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, pooled_width), nn.ReLU())
        self.embed = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(2 * pooled_width, width), nn.LayerNorm(width), nn.ReLU()
        )
        self.classes = nn.Linear(width, n_classes)

    def forward(self, mel: Tensor, frames: Tensor) -> Tensor:
        """Return logits of shape (batch, n_classes).

        Args:
            mel: Log-mels of shape (batch, frames, n_mels).
            frames: The length of each recording, of shape (batch,).
        """
        mask = length_mask(frames, mel.shape[1])[..., None]
        x = self.input(self.mel_scale(mel))
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            x = x + convolution(norm(x) * mask).relu()
        x = self.widen(x).to(mel.dtype) * mask

        mean = x.sum(dim=1) / frames[:, None]
        variance = ((x - mean[:, None]) * mask).square().sum(dim=1) / frames[:, None]
        statistics = torch.cat([mean, (variance + 1e-5).sqrt()], dim=1)
        return self.classes(self.embed(statistics))
