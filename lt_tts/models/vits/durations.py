"""The stochastic duration predictor: a flow over each symbol's log duration and a spare channel."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.models.vits.layers import FrameConv, SeparableStack, speaker_projection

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


# A monotonic rational-quadratic spline (Durkan and others, 2019), the identity beyond its ends.

BINS = 10
PARAMETERS = 3 * BINS - 1  # widths, heights, and the slopes at the inner knots
_BOUND, _LEAST = 5.0, 1e-3


def spline(x: Tensor, parameters: Tensor) -> tuple[Tensor, Tensor]:
    """`x` (..., 1) through the splines of `parameters` (..., PARAMETERS), and the log slopes."""
    inner = x.clamp(-_BOUND, _BOUND)
    left, width, bottom, height, first, last = _bin_of(inner, parameters, by_height=False)
    slope, along = height / width, (inner - left) / width
    both = along * (1 - along)
    divisor = slope + (first + last - 2 * slope) * both
    y = bottom + height * (slope * along**2 + first * both) / divisor
    steepness = last * along**2 + 2 * slope * both + first * (1 - along) ** 2
    log_slope = steepness.log() + 2 * (slope / divisor).log()
    return torch.where(inner == x, y, x), log_slope * (inner == x)


def inverse_spline(y: Tensor, parameters: Tensor) -> Tensor:
    inner = y.clamp(-_BOUND, _BOUND)
    left, width, bottom, height, first, last = _bin_of(inner, parameters, by_height=True)
    slope, rise = height / width, inner - bottom
    bend = rise * (first + last - 2 * slope)
    a, b, c = bend + height * (slope - first), height * first - bend, -slope * rise
    along = 2 * c / (-b - (b**2 - 4 * a * c).clamp(min=0.0).sqrt())
    return torch.where(inner == y, left + along * width, y)


def _bin_of(value: Tensor, parameters: Tensor, by_height: bool) -> tuple[Tensor, ...]:
    """The left edge, width, bottom, height and two end slopes of the bin that holds `value`."""
    widths, heights, slopes = parameters.split([BINS, BINS, BINS - 1], dim=-1)
    xs, ys = _knots(widths), _knots(heights)
    unit_slope = math.log(math.expm1(1 - _LEAST))
    slopes = _LEAST + functional.softplus(functional.pad(slopes, (1, 1), value=unit_slope))
    index = (value >= (ys if by_height else xs)[..., 1:-1]).sum(dim=-1, keepdim=True)
    (left, right), (bottom, top), (first, last) = (
        (knots.gather(-1, index), knots.gather(-1, index + 1)) for knots in (xs, ys, slopes)
    )
    return left, right - left, bottom, top - bottom, first, last


def _knots(sizes: Tensor) -> Tensor:
    ends = (_LEAST + (1 - _LEAST * BINS) * sizes.softmax(dim=-1)).cumsum(dim=-1)[..., :-1]
    return _BOUND * (2 * functional.pad(functional.pad(ends, (1, 0)), (0, 1), value=1.0) - 1)
