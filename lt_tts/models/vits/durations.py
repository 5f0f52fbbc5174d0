"""The stochastic duration predictor of VITS.

It is a normalizing flow over two channels per symbol: the log duration, and an auxiliary variable
that gives the coupling layers something to condition on (variational data augmentation).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.models.vits.constants import N_BINS
from lt_tts.models.vits.layers import FrameConv, SeparableConvStack, build_speaker_projection
from lt_tts.models.vits.spline import N_PARAMETERS, apply_spline, invert_spline

_N_COUPLINGS = 4
_DROPOUT = 0.5


class _ProjectedConvStack(nn.Module):
    """Separable convolutions between two projections: a condition encoder, or a coupling layer."""

    def __init__(
        self, in_channels: int, width: int, out_channels: int, is_coupling: bool = False
    ) -> None:
        super().__init__()
        self.input = FrameConv(in_channels, width)
        self.layers = SeparableConvStack(width, 0.0 if is_coupling else _DROPOUT)
        self.output = FrameConv(width, out_channels, zero_init=is_coupling)

    def forward(self, x: Tensor, mask: Tensor, condition: Tensor | float = 0.0) -> Tensor:
        return self.output(self.layers(self.input(x) + condition, mask)) * mask


class _SplineFlow(nn.Module):
    """An elementwise affine layer and spline coupling layers, over (batch, symbols, 2).

    Args:
        width: The number of channels in the coupling layers and in their condition.
        first_coupling: 1 leaves out the first coupling layer, which sampling does not use and
            published voices lack. The layers are stored by number, so the others keep their names.
    """

    def __init__(self, width: int, first_coupling: int = 0) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(2))
        self.log_scale = nn.Parameter(torch.zeros(2))
        self.couplings = nn.ModuleDict()
        for index in range(first_coupling, _N_COUPLINGS):
            coupling = _ProjectedConvStack(1, width, N_PARAMETERS, is_coupling=True)
            self.couplings[str(index)] = coupling
        self._width = width

    def forward(self, z: Tensor, mask: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        """Return the transformed `z` and the log determinant, of shape (batch, symbols, 1)."""
        first, second = (self.shift + self.log_scale.exp() * z).chunk(2, dim=-1)
        log_determinant = self.log_scale.sum()
        for index in range(_N_COUPLINGS):
            parameters = self._predict_spline(index, first, mask, condition)
            second, log_derivative = apply_spline(second, parameters)
            log_determinant = log_determinant + log_derivative
            first, second = second, first
        return torch.cat([first, second], dim=-1), log_determinant

    def invert_first_channel(self, z: Tensor, mask: Tensor, condition: Tensor) -> Tensor:
        """Return the first channel of the inverse flow, with shape (batch, symbols, 1).

        The first coupling layer changes only the second channel, so it is skipped.
        """
        first, second = z.chunk(2, dim=-1)
        for index in range(_N_COUPLINGS - 1, 0, -1):
            first, second = second, first
            second = invert_spline(second, self._predict_spline(index, first, mask, condition))
        # The swap after the first coupling layer has not been undone, so `second` is the result.
        return (second - self.shift[0]) * (-self.log_scale[0]).exp()

    def _predict_spline(self, index: int, x: Tensor, mask: Tensor, condition: Tensor) -> Tensor:
        parameters = self.couplings[str(index)](x, mask, condition)
        bin_sizes = parameters[..., : 2 * N_BINS] * self._width**-0.5
        derivatives = parameters[..., 2 * N_BINS :]
        return torch.cat([bin_sizes, derivatives], dim=-1)


class StochasticDurationPredictor(nn.Module):
    """Models the distribution of each symbol's duration. Call it with autocast disabled.

    Its methods take `encoded`, the text encoder's output of shape (batch, symbols, width). No
    gradient flows back into it, or into the speaker embedding.

    Args:
        width: The number of channels.
        speaker_width: The size of the speaker embedding, or 0 for none.
        trainable: Whether to include the layers that only `forward` needs, and `sample` does not.
    """

    def __init__(self, width: int, speaker_width: int, trainable: bool) -> None:
        super().__init__()
        self.text = _ProjectedConvStack(width, width, width)
        self.speaker = build_speaker_projection(speaker_width, width)
        self.flow = _SplineFlow(width, first_coupling=0 if trainable else 1)
        if trainable:
            self.posterior = _ProjectedConvStack(1, width, width)
            self.posterior_flow = _SplineFlow(width)

    def forward(
        self, encoded: Tensor, mask: Tensor, speaker: Tensor | None, durations: Tensor
    ) -> Tensor:
        """Compute the negative variational lower bound on the log-likelihood of `durations`.

        Both `durations` and the result have the shape (batch, symbols).
        """
        condition = self._encode_condition(encoded, mask, speaker)
        frames = durations[..., None].to(mask.dtype)

        # Variational dequantization makes the integer durations continuous, by subtracting a
        # fraction that is sampled from the posterior.
        noise = torch.randn(*durations.shape, 2, device=mask.device, dtype=mask.dtype)
        posterior_condition = condition + self.posterior(frames, mask)
        sample, log_det_q = self.posterior_flow(noise, mask, posterior_condition)
        logit, auxiliary = sample.chunk(2, dim=-1)
        log_det_q = log_det_q + functional.logsigmoid(logit) + functional.logsigmoid(-logit)
        log_frames = (frames - logit.sigmoid()).clamp(min=1e-5).log()

        z, log_det_p = self.flow(torch.cat([log_frames, auxiliary], dim=-1), mask, condition)
        squares = (z.square() - noise.square()).sum(dim=-1, keepdim=True)
        loss = squares / 2 - log_det_p + log_frames - log_det_q
        return (loss * mask)[..., 0]

    def sample(
        self, encoded: Tensor, mask: Tensor, speaker: Tensor | None, noise: Tensor
    ) -> Tensor:
        """Convert `noise`, of shape (batch, symbols, 2), to unrounded durations in frames."""
        condition = self._encode_condition(encoded, mask, speaker)
        return self.flow.invert_first_channel(noise, mask, condition)[..., 0].exp()

    @torch.no_grad()
    def stretch(self, factor: float) -> None:
        """Change the weights so that every sampled duration is `factor` times as long."""
        self.flow.shift[0] -= math.log(factor) * self.flow.log_scale[0].exp()

    def _encode_condition(self, encoded: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        speaker_bias: Tensor | float = 0.0
        if self.speaker and speaker is not None:
            speaker_bias = self.speaker(speaker.detach())
        return self.text(encoded.detach().to(mask.dtype), mask, speaker_bias)
