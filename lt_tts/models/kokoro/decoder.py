"""Kokoro's decoder, which turns aligned phonemes, pitch and energy into acoustic features."""

import torch
from torch import Tensor, nn

from lt_tts.models.kokoro.layers import Conv, StyledBlock

_HIDDEN_BLOCKS = 3


class Decoder(nn.Module):
    """Computes the features from which the generator makes a waveform.

    Args:
        width: The width of the input and of the output.
        hidden_width: The width of the blocks in between.
        style_width: The width of the style vector.
    """

    def __init__(self, width: int, hidden_width: int, style_width: int) -> None:
        super().__init__()
        skip_width = width // 8
        self.pitch = Conv(1, 1, 3, stride=2, padding=1)
        self.energy = Conv(1, 1, 3, stride=2, padding=1)
        self.skip = Conv(width, skip_width, 1)
        self.input = StyledBlock(width + 2, hidden_width, style_width)
        joined_width = hidden_width + skip_width + 2
        self.blocks = nn.ModuleList(
            StyledBlock(joined_width, hidden_width, style_width) for _ in range(_HIDDEN_BLOCKS)
        )
        self.blocks.append(StyledBlock(joined_width, width, style_width, upsample=True))

    def forward(self, units: Tensor, pitch: Tensor, energy: Tensor, style: Tensor) -> Tensor:
        """Return features of shape (batch, frames, width), with two frames for each unit.

        Args:
            units: The encoded phonemes, each repeated for its duration: (batch, units, width).
            pitch: In hertz, of shape (batch, frames).
            energy: Shape (batch, frames).
            style: Shape (batch, style_width).
        """
        contours = [self.pitch(pitch[..., None]), self.energy(energy[..., None])]
        x = self.input(torch.cat([units, *contours], dim=2), style)
        skip = self.skip(units)
        for block in self.blocks:
            x = block(torch.cat([x, skip, *contours], dim=2), style)
        return x
