"""The prosody adapter of an adapted voice, as graph nodes."""

import numpy as np

from lt_tts.inference.graph_builder import Value
from lt_tts.models.vits.constants import (
    DECAY_LENGTHS,
    MAX_LOG_STRETCH,
    MAX_PITCH_CHANGE,
    SMOOTHING_SYMBOLS,
)
from lt_tts.models.vits.runtime.layers import Weights, list_shifts


def adapt_prosody(
    encoded: Value, positions: Value, lengths: Value, prior: Value, adapter: Weights
) -> tuple[Value, Value]:
    """Return the adapted `lengths` and `prior`, as `ProsodyAdapter` computes them."""
    from_start = positions.apply("CastLike", 0.0).apply("Unsqueeze", [1])
    last = from_start.apply("ReduceMax")
    from_middle = from_start / last.apply("Max", 1.0) - 0.5
    decays = [
        (distance / -np.array(DECAY_LENGTHS)).apply("Exp")
        for distance in (from_start, last - from_start)
    ]
    features = encoded.apply(
        "Concat", from_middle, from_middle * from_middle * 3.0, *decays, axis=1
    )

    def predict(layer: Weights) -> Value:
        return features @ layer["weight"].T + layer["bias"]

    log_stretch = predict(adapter / "duration").apply("Clip", -MAX_LOG_STRETCH, MAX_LOG_STRETCH)
    lengths = (lengths + 0.5).apply("Sqrt") * log_stretch.apply("Exp") - 0.5

    first, *others = list_shifts(predict(adapter / "pitch"), SMOOTHING_SYMBOLS)
    pitch_change = first.apply("Mean", *others).apply("Clip", -MAX_PITCH_CHANGE, MAX_PITCH_CHANGE)
    direction = adapter["pitch_direction"]
    return lengths, prior + pitch_change * np.pad(direction, (0, len(direction)))
