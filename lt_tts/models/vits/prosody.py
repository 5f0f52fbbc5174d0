"""A linear correction that gives a VITS another speaker's rhythm and intonation."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.models.vits.constants import (
    DECAY_LENGTHS,
    MAX_LOG_STRETCH,
    MAX_PITCH_CHANGE,
    SMOOTHING_SYMBOLS,
)

#: The number of features that describe a symbol's position in its sentence.
N_POSITION_FEATURES = 8


class ProsodyAdapter(nn.Module):
    """Changes each symbol's duration and pitch, by linear functions of `build_features`.

    Its weights are fitted by calibration, and not by gradient descent.

    Args:
        width: The number of channels in the text encoder's output, and in the prior's mean.
    """

    #: The change of the prior's mean that raises the log pitch by 1, of shape (width,).
    pitch_direction: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.duration = nn.Linear(width + N_POSITION_FEATURES, 1)
        self.pitch = nn.Linear(width + N_POSITION_FEATURES, 1)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        self.register_buffer("pitch_direction", torch.zeros(width))

    def forward(
        self, encoded: Tensor, mask: Tensor, lengths: Tensor, prior: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the adapted `lengths` and `prior`. Call it with autocast disabled.

        Args:
            encoded: The text encoder's output, of shape (batch, symbols, width).
            mask: The symbols that are not padding, of shape (batch, symbols, 1).
            lengths: The base voice's durations before rounding up, of shape (batch, symbols).
            prior: The means and log standard deviations, of shape (batch, symbols, 2 * width).
        """
        features = build_features(encoded, mask)
        log_stretch = self.duration(features)[..., 0].clamp(-MAX_LOG_STRETCH, MAX_LOG_STRETCH)
        # The caller rounds up, which adds half a frame on average.
        lengths = compress_lengths(lengths) * log_stretch.exp() - 0.5

        pitch_change = smooth_over_symbols(self.pitch(features) * mask)
        pitch_change = pitch_change.clamp(-MAX_PITCH_CHANGE, MAX_PITCH_CHANGE)
        mean, log_std = prior.chunk(2, dim=-1)
        return lengths, torch.cat([mean + pitch_change * self.pitch_direction, log_std], dim=-1)


def build_features(encoded: Tensor, mask: Tensor) -> Tensor:
    """Append each symbol's position in its sentence to the text encoder's output.

    Args:
        encoded: The text encoder's output, of shape (batch, symbols, width).
        mask: The symbols that are not padding, of shape (batch, symbols, 1).

    Returns:
        A tensor of shape (batch, symbols, width + N_POSITION_FEATURES).
    """
    from_start = mask.cumsum(dim=1) - 1
    last = mask.sum(dim=1, keepdim=True) - 1
    from_middle = from_start / last.clamp(min=1) - 0.5
    features = [encoded.to(mask.dtype), from_middle, 3 * from_middle.square()]
    for distance in (from_start, last - from_start):
        features += [(-distance / length).exp() for length in DECAY_LENGTHS]
    return torch.cat(features, dim=-1)


def compress_lengths(lengths: Tensor) -> Tensor:
    """Return the part of the base voice's unrounded durations that an adapted voice keeps.

    On a log scale it is half. More of the base's rhythm, or less, predicts other speakers worse.
    """
    return (lengths + 0.5).sqrt()


def smooth_over_symbols(x: Tensor) -> Tensor:
    """Return the moving average of `x`, of shape (batch, symbols, channels), padded with zeros."""
    return functional.avg_pool1d(x.mT, SMOOTHING_SYMBOLS, 1, SMOOTHING_SYMBOLS // 2).mT
