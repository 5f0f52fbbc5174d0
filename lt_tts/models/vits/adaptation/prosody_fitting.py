"""Fit a voice's `ProsodyAdapter` to the speaker's durations and pitch, by ridge regressions.

The penalties are fixed, so a few recordings change little more than the overall pace, and more
recordings change more.
"""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.models.vits.adaptation.alignment import SymbolAlignment
from lt_tts.models.vits.network import VitsOutput
from lt_tts.models.vits.prosody import (
    N_POSITION_FEATURES,
    ProsodyAdapter,
    build_features,
    compress_lengths,
    smooth_over_symbols,
)

# The penalties apply to the text encoder's output at unit variance. The position is multiplied by
# its scale first, so that it is penalized less.
_DURATION_PENALTY = 500.0
_DURATION_POSITION_SCALE = 2.0
_PITCH_PENALTY = 300.0
_PITCH_POSITION_SCALE = 10.0
_N_NEWTON_STEPS = 5

# The voice can pause only in this many symbols, starting with a punctuation mark.
_PAUSE_SYMBOLS = 5
# Elsewhere, what exceeds this multiple of the voice's duration plus so many frames is a hesitation.
_MAX_STRETCH = 2
_MAX_EXTRA_FRAMES = 6
# The voice makes up for hesitations by speaking slower, but by no more than this factor.
_MAX_SLOWDOWN = 1.1

_MIN_VOICED_SYMBOLS = 50
# The predicted contour is widened toward the speaker's pitch range by at most this factor.
_MAX_RANGE_EXPANSION = 1.5
# A pitch this far from the median is taken to be an octave error of the pitch tracker.
_MAX_PITCH_DEVIATION = 0.45


@dataclass(frozen=True)
class ProsodyExample:
    """One text, with the voice's and the speaker's prosody.

    Args:
        features: The result of `build_features`, of shape (symbols, features).
        lengths: The voice's unrounded durations, of shape (symbols,).
        target_frames: The speaker's durations without hesitations, of shape (symbols,).
        alignment: What was measured in the recording.
    """

    features: Tensor
    lengths: Tensor
    target_frames: Tensor
    alignment: SymbolAlignment


def build_prosody_example(
    output: VitsOutput, symbols: Sequence[str], alignment: SymbolAlignment
) -> ProsodyExample:
    """Combine the `output` of a voice without an adapter for `symbols` with their `alignment`."""
    may_pause = torch.zeros(len(symbols), dtype=torch.bool)
    for index, symbol in enumerate(symbols):
        # Connectors, whose category is Pc, are left out because the blank is an underscore.
        category = unicodedata.category(symbol[0])
        if category.startswith("P") and category != "Pc":
            may_pause[index : index + _PAUSE_SYMBOLS] = True
    limits = _MAX_STRETCH * output.durations[0] + _MAX_EXTRA_FRAMES
    recorded = alignment.recorded_frames
    target_frames = torch.where(may_pause, recorded, recorded.minimum(limits))
    features = build_features(output.encoded, torch.ones_like(output.encoded[..., :1]))
    return ProsodyExample(features[0], output.lengths[0], target_frames, alignment)


def fit_durations(adapter: ProsodyAdapter, examples: Sequence[ProsodyExample]) -> None:
    """Fit the adapter's durations by a Poisson regression, which predicts mean durations.

    The warping is not accurate to a single symbol, so the loss compares moving averages.
    """
    inputs = _Standardizer(examples, _DURATION_POSITION_SCALE)
    lengths = compress_lengths(torch.cat([example.lengths for example in examples])).double()
    target = torch.cat([example.target_frames for example in examples]).double()
    smoothed_target = _smooth(target[:, None])[:, 0]

    penalty = inputs.build_penalty(_DURATION_PENALTY)
    weights = torch.zeros_like(penalty)
    weights[-1] = (target.sum() / lengths.sum()).log()
    for _ in range(_N_NEWTON_STEPS):
        predicted = lengths * (inputs.matrix @ weights).exp()
        jacobian = _smooth(inputs.matrix * predicted[:, None])
        smoothed = jacobian[:, -1]  # The last input is 1, so this is the smoothed prediction.
        gradient = jacobian.T @ (smoothed_target / smoothed - 1) - penalty * weights
        information = jacobian.T @ (jacobian / smoothed[:, None]) + penalty.diag()
        step = torch.linalg.solve(information, gradient)
        # A full step can overshoot by far where a pause is much longer than predicted.
        weights += step / (inputs.matrix @ step).abs().max().clamp(min=1)

    # Rounding and hesitations both change the total, so it is matched separately.
    recorded_total = sum(float(example.alignment.recorded_frames.sum()) for example in examples)
    total = min(recorded_total, _MAX_SLOWDOWN * float(target.sum()))
    for _ in range(_N_NEWTON_STEPS):
        frames = (lengths * (inputs.matrix @ weights).exp()).round().clamp(min=1)
        weights[-1] += math.log(total / frames.sum())
    inputs.copy_weights(weights, adapter.duration)


def fit_intonation(adapter: ProsodyAdapter, examples: Sequence[ProsodyExample]) -> None:
    """Fit the adapter's pitch to replace the voice's predictable contour with the speaker's.

    The mean pitch stays as it is, and so does the contour if few symbols are voiced.
    """
    contours = []
    for example in examples:
        pitch = torch.stack([example.alignment.recorded_pitch, example.alignment.synthesized_pitch])
        contours.append(pitch - pitch.nanmedian(dim=1, keepdim=True).values)
    recorded, synthesized = torch.cat(contours, dim=1).double()
    is_usable = is_plausible_pitch(recorded) & is_plausible_pitch(synthesized)
    if is_usable.sum() < _MIN_VOICED_SYMBOLS:
        return
    recorded = recorded[is_usable]
    synthesized = synthesized[is_usable]

    inputs = _Standardizer(examples, _PITCH_POSITION_SCALE)
    matrix = _smooth(inputs.matrix)[is_usable]
    gram = matrix.T @ matrix + inputs.build_penalty(_PITCH_PENALTY).diag()
    speaker_weights = torch.linalg.solve(gram, matrix.T @ (recorded - recorded.mean()))
    voice_weights = torch.linalg.solve(gram, matrix.T @ (synthesized - synthesized.mean()))

    # A regression's predictions vary less than its targets, which would sound monotonous.
    missing_variance = recorded.var() - (synthesized - matrix @ voice_weights).var()
    variance_ratio = missing_variance / (matrix @ speaker_weights).var().clamp(min=1e-12)
    expansion = variance_ratio.clamp(1, _MAX_RANGE_EXPANSION**2).sqrt()
    inputs.copy_weights(expansion * speaker_weights - voice_weights, adapter.pitch)


def is_plausible_pitch(pitch: Tensor) -> Tensor:
    """Return which of the log pitches, of shape (n,), are neither NaN nor octave errors."""
    return (pitch - pitch.nanmedian()).abs() < _MAX_PITCH_DEVIATION


class _Standardizer:
    """The centered and scaled features of all symbols, as the inputs of a regression.

    Args:
        examples: The texts, whose symbols are concatenated.
        position_scale: The factor for the features that describe a symbol's position.
    """

    def __init__(self, examples: Sequence[ProsodyExample], position_scale: float) -> None:
        features = torch.cat([example.features for example in examples]).double()
        self._mean = features.mean(dim=0)
        centered = features - self._mean
        # The encoder's channels share one scale, so that those that barely vary count for little.
        encoder_std = centered[:, :-N_POSITION_FEATURES].std().clamp(min=1e-6)
        self._scale = torch.full_like(self._mean, position_scale)
        self._scale[:-N_POSITION_FEATURES] = 1 / encoder_std
        #: The inputs, of shape (symbols, features + 1). The last one is 1, for the intercept.
        self.matrix = functional.pad(centered * self._scale, (0, 1), value=1)

    def build_penalty(self, strength: float) -> Tensor:
        """Return the ridge penalty of each input's weight, which is 0 for the intercept."""
        return functional.pad(torch.full_like(self._mean, strength), (0, 1))

    @torch.no_grad()
    def copy_weights(self, weights: Tensor, layer: nn.Linear) -> None:
        """Make `layer` compute from raw features what `weights` computes from `matrix`."""
        slopes = weights[:-1] * self._scale
        layer.weight.copy_(slopes)
        layer.bias.copy_(weights[-1] - slopes @ self._mean)


def _smooth(x: Tensor) -> Tensor:
    """Smooth concatenated texts. They mix only at their start and end symbols and one blank."""
    return smooth_over_symbols(x[None])[0]
