"""The stochastic duration predictor: a flow over each symbol's log duration and a spare channel."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.networks.vits.layers import FrameConv, SeparableStack, speaker_projection
from lt_tts.networks.vits.spline import BINS, PARAMETERS, inverse_spline, spline

_COUPLINGS, _DROPOUT = 4, 0.5


class _Stack(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int, is_coupling: bool) -> None:
        super().__init__()
        self.input = FrameConv(inputs, width)
        self.layers = SeparableStack(width, 0.0 if is_coupling else _DROPOUT)
        self.output = FrameConv(width, outputs, zero=is_coupling)

    def forward(self, x: Tensor, mask: Tensor, condition: Tensor | float = 0.0) -> Tensor:
        return self.output(self.layers(self.input(x) + condition, mask)) * mask


class _SplineFlow(nn.Module):
    """Over two channels. `couplings` are by position, since a published voice lacks the first."""

    def __init__(self, width: int, first: int = 0) -> None:
        super().__init__()
        self.shift, self.log_scale = (nn.Parameter(torch.zeros(2)) for _ in range(2))
        self.couplings = nn.ModuleDict(
            {str(at): _Stack(1, width, PARAMETERS, True) for at in range(first, _COUPLINGS)}
        )
        self._width = width

    def forward(self, z: Tensor, mask: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        """The result, and the log determinant for each symbol."""
        kept, moved = (self.shift + self.log_scale.exp() * z).chunk(2, dim=-1)
        log_determinant = self.log_scale.sum()
        for at in range(_COUPLINGS):
            moved, log_slope = spline(moved, self._spline(at, kept, mask, condition))
            kept, moved, log_determinant = moved, kept, log_determinant + log_slope
        return torch.cat([kept, moved], dim=-1), log_determinant

    def first_input(self, z: Tensor, mask: Tensor, condition: Tensor) -> Tensor:
        """The first channel of the inverse, which the first coupling does not change."""
        moved, kept = z.chunk(2, dim=-1)
        for at in range(_COUPLINGS - 1, 0, -1):
            moved, kept = kept, inverse_spline(moved, self._spline(at, kept, mask, condition))
        return (kept - self.shift[0]) * (-self.log_scale[0]).exp()

    def _spline(self, at: int, kept: Tensor, mask: Tensor, condition: Tensor) -> Tensor:
        values = self.couplings[str(at)](kept, mask, condition)
        return torch.cat([values[..., : 2 * BINS] * self._width**-0.5, values[..., 2 * BINS :]], -1)


class DurationPredictor(nn.Module):
    """Call it outside autocast. Without `can_train`, it has only what `sample` needs."""

    def __init__(self, width: int, speaker_width: int, can_train: bool) -> None:
        super().__init__()
        self.text = _Stack(width, width, width, False)
        self.speaker = speaker_projection(speaker_width, width)
        self.flow = _SplineFlow(width, first=0 if can_train else 1)
        if can_train:
            self.posterior, self.posterior_flow = _Stack(1, width, width, False), _SplineFlow(width)

    def forward(
        self, encoded: Tensor, mask: Tensor, speaker: Tensor | None, durations: Tensor
    ) -> Tensor:
        """A bound on the negative log-likelihood of `durations`, both (batch, symbols)."""
        text, frames = self._text(encoded, mask, speaker), durations[..., None].to(mask.dtype)
        noise = torch.randn(*durations.shape, 2, device=mask.device, dtype=mask.dtype)
        drawn, log_q = self.posterior_flow(noise, mask, text + self.posterior(frames, mask))
        # Whole numbers become continuous by taking away a fraction, which the posterior draws.
        fraction, spare = drawn.chunk(2, dim=-1)
        log_q = log_q + functional.logsigmoid(fraction) + functional.logsigmoid(-fraction)
        log_frames = (frames - fraction.sigmoid()).clamp(min=1e-5).log()
        z, log_p = self.flow(torch.cat([log_frames, spare], dim=-1), mask, text)
        squares = (z.square() - noise.square()).sum(dim=-1, keepdim=True)
        return ((squares / 2 - log_p + log_frames - log_q) * mask)[..., 0]

    def sample(
        self, encoded: Tensor, mask: Tensor, speaker: Tensor | None, noise: Tensor
    ) -> Tensor:
        """Lengths in frames (batch, symbols), not yet whole, from noise (batch, symbols, 2)."""
        return self.flow.first_input(noise, mask, self._text(encoded, mask, speaker))[..., 0].exp()

    @torch.no_grad()
    def stretch(self, factor: float) -> None:
        """Change the weights so that every sampled length is `factor` times as long."""
        self.flow.shift[0] -= math.log(factor) * self.flow.log_scale[0].exp()

    def _text(self, encoded: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        offset = self.speaker(speaker.detach()) if self.speaker and speaker is not None else 0.0
        return self.text(encoded.detach().to(mask.dtype), mask, offset)
