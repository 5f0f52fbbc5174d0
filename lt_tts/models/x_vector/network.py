"""One label for a recording, from dilated convolutions and their statistics over time."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import require_number, require_odd, require_whole
from lt_tts.networks.recognition import RecognitionNetwork
from lt_tts.nn.cpu.layers import convolve_by_shifts
from lt_tts.nn.cpu.processor import is_compiled_training
from lt_tts.nn.frames import length_mask


@register_network("x_vector")
class XVector(RecognitionNetwork):
    """After Snyder and others (2018), with shortcuts, and with layer norm in place of batch norm,
    so that neither padding nor the rest of a batch changes a result."""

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
        for name, value in (("width", width), ("pooled_width", pooled_width)):
            require_whole(name, value)
        for dilation in dilations:
            require_whole("a dilation", dilation)
        require_odd("kernel", kernel)
        require_number("dropout", dropout, most=0.9)
        self.input = nn.Linear(n_mels, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in dilations)
        self.convolutions = nn.ModuleList(
            _Convolution(width, width, kernel, padding=d * (kernel // 2), dilation=d)
            for d in dilations
        )
        self.widen = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, pooled_width), nn.ReLU())
        self.embed = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(2 * pooled_width, width), nn.LayerNorm(width), nn.ReLU()
        )
        self.classes = nn.Linear(width, n_classes)

    def forward(self, mel: Tensor, frames: Tensor) -> Tensor:
        """Logits (batch, classes)."""
        heard = length_mask(frames, mel.shape[1])[..., None]
        values = self.input(self.mel_scale(mel))
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            values = values + convolution(norm(values) * heard).relu()
        values = self.widen(values).to(mel.dtype) * heard
        mean = values.sum(dim=1) / frames[:, None]
        variance = ((values - mean[:, None]) * heard).square().sum(dim=1) / frames[:, None]
        return self.classes(self.embed(torch.cat([mean, (variance + 1e-5).sqrt()], dim=1)))


class _Convolution(nn.Conv1d):
    """Over (batch, frames, channels)."""

    def forward(self, frames: Tensor) -> Tensor:
        if is_compiled_training():
            return convolve_by_shifts(frames, self.weight, self.bias, self.dilation[0])
        return super().forward(frames.mT).mT
