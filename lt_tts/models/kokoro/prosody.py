"""Kokoro's predictor of durations, pitch and energy."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.models.kokoro.layers import BidirectionalLSTM, Conv, StyledBlock, StyleProjection

#: The longest duration that a symbol can have at a speed of 1, in units.
MAX_DURATION = 50

_ENCODER_LAYERS = 3


class ProsodyPredictor(nn.Module):
    """Predicts how long each symbol lasts, and then the pitch and the energy of each frame.

    Args:
        input_width: The width of the phonemes' encoding.
        width: The width of the recurrent layers.
        style_width: The width of the style vector.
    """

    def __init__(self, input_width: int, width: int, style_width: int) -> None:
        super().__init__()
        self.input = nn.Linear(input_width, width)
        self.lstms = nn.ModuleList()
        self.norms = nn.ModuleList()
        for _ in range(_ENCODER_LAYERS):
            self.lstms.append(BidirectionalLSTM(width + style_width, width))
            self.norms.append(StyleProjection(style_width, width))
        self.duration_lstm = BidirectionalLSTM(width + style_width, width)
        self.duration_output = nn.Linear(width, MAX_DURATION)
        self.contour_lstm = BidirectionalLSTM(width + style_width, width)
        self.pitch = _ContourHead(width, style_width)
        self.energy = _ContourHead(width, style_width)

    def encode(self, phonemes: Tensor, style: Tensor) -> Tensor:
        """Combine `phonemes` (batch, symbols, input_width) with `style` (batch, style_width).

        Returns:
            The input of both predictions, of shape (batch, symbols, width + style_width).
        """
        x = self.input(phonemes)
        styles = style[:, None].expand(-1, x.shape[1], -1)
        for lstm, norm in zip(self.lstms, self.norms, strict=True):
            x = lstm(torch.cat([x, styles], dim=2))
            scale, shift = norm(style)
            x = functional.layer_norm(x, x.shape[2:]) * scale + shift
        return torch.cat([x, styles], dim=2)

    def predict_durations(self, encoded: Tensor) -> Tensor:
        """Return the unrounded duration of each symbol in units, of shape (batch, symbols).

        Output `k` of the last layer is the logit that a symbol lasts longer than `k` units.
        """
        return self.duration_output(self.duration_lstm(encoded)).float().sigmoid().sum(dim=2)

    def predict_contours(self, units: Tensor, style: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the pitch in hertz, which is near 0 where unvoiced, and the energy.

        Args:
            units: The result of `encode` with each symbol repeated for its duration.
            style: Shape (batch, style_width).

        Returns:
            Two tensors of shape (batch, frames), with two frames for each unit.
        """
        x = self.contour_lstm(units)
        return self.pitch(x, style), self.energy(x, style)


class _ContourHead(nn.Module):
    def __init__(self, width: int, style_width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            [
                StyledBlock(width, width, style_width),
                StyledBlock(width, width // 2, style_width, upsample=True),
                StyledBlock(width // 2, width // 2, style_width),
            ]
        )
        self.output = Conv(width // 2, 1, 1)

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x, style)
        return self.output(x).squeeze(2).float()
