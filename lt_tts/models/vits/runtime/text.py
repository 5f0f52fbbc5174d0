"""The graph from symbols to their priors and durations: the text encoder and duration predictor."""

import math

import numpy as np

from lt_tts.inference.graph_builder import CompiledGraph, GraphBuilder, Value
from lt_tts.models.vits.constants import BOUND, MIN_BIN_SIZE, MIN_DERIVATIVE, N_BINS
from lt_tts.models.vits.runtime.layers import (
    Weights,
    convolve,
    gelu,
    list_shifts,
    normalize,
    split_columns,
)
from lt_tts.models.vits.runtime.prosody import adapt_prosody


def build_text_graph(weights: Weights) -> CompiledGraph:
    """Build the graph that encodes one sentence.

    Its inputs are `symbols` (symbols,), `noise` (symbols, 2) and, if the voice has a speaker
    embedding, `speaker` (1, speaker_width). Its outputs are the prior (symbols, 2 * width) and the
    unrounded durations (symbols, 1).
    """
    graph = GraphBuilder()
    symbols = graph.add_input("symbols", ["symbols"], "int64")
    noise = graph.add_input("noise", ["symbols", 2])

    encoder = weights / "encoder"
    embeddings = encoder["symbols.weight"]
    x = graph.add_node("Gather", [embeddings, symbols], {}) * embeddings.shape[1] ** 0.5
    positions = graph.add_node("Range", [0, symbols.apply("Size"), 1], {})
    for block in (encoder / "blocks").children():
        x = normalize(x + _attend(x, positions, block / "attention"), block / "first_norm")
        hidden = convolve(x, block / "widen").apply("Relu")
        x = normalize(x + convolve(hidden, block / "narrow"), block / "second_norm")

    durations = weights / "durations"
    speaker_bias = None
    if "speakers" in weights:
        speaker = graph.add_input("speaker", [1, weights["speakers.weight"].shape[1]])
        speaker_bias = convolve(speaker, durations / "speaker")
    condition = _apply_conv_stack(x, speaker_bias, durations / "text")
    lengths = _sample_lengths(noise, condition, durations / "flow")
    prior = convolve(x, encoder / "prior")
    if "prosody" in weights:
        lengths, prior = adapt_prosody(x, positions, lengths, prior, weights / "prosody")
    return graph.compile(prior, lengths)


def _attend(x: Value, positions: Value, layer: Weights) -> Value:
    """Apply self-attention with relative positions."""
    _, n_offsets, head_width = layer["relative_keys"].shape
    heads = len(layer["query.bias"]) // head_width
    window = n_offsets // 2

    def project(name: str) -> Value:
        split = convolve(x, layer / name).apply("Reshape", [0, heads, head_width])
        return split.apply("Transpose", perm=[1, 0, 2])

    def gather_or_zero(source: Value, columns: Value) -> Value:
        """Each row of `source` gets a zero at both ends, which stands for all that is beyond."""
        padded = source.apply("Pad", [0, 0, 1, 0, 0, 1])
        last = padded.apply("Shape", start=2) - 1
        index = (columns + 1).apply("Max", 0).apply("Min", last).apply("Expand", [heads, 1, 1])
        return padded.apply("GatherElements", index, axis=2)

    rows = positions.apply("Unsqueeze", [1])
    queries = project("query") * head_width**-0.5
    scores = queries @ project("key").apply("Transpose", perm=[0, 2, 1])
    relative_scores = queries @ layer["relative_keys"][0].T
    scores = scores + gather_or_zero(relative_scores, positions - rows + window)
    attention = scores.apply("Softmax")

    near = gather_or_zero(attention, rows + np.arange(-window, window + 1))
    attended = attention @ project("value") + near @ layer["relative_values"][0]
    merged = attended.apply("Transpose", perm=[1, 0, 2]).apply("Reshape", [0, heads * head_width])
    return convolve(merged, layer / "output")


def _apply_conv_stack(x: Value, condition: Value | None, stack: Weights) -> Value:
    """Apply separable convolutions between two projections."""
    x = convolve(x, stack / "input")
    if condition is not None:
        x = x + condition
    layers = stack / "layers"
    for index, depthwise in enumerate((layers / "depthwise").children()):
        taps = depthwise["weight"][:, 0].T
        shifts = list_shifts(x, len(taps), dilation=len(taps) ** index)
        first, *others = (shift * tap for shift, tap in zip(shifts, taps, strict=True))
        hidden = first.apply("Sum", *others) + depthwise["bias"]
        hidden = gelu(normalize(hidden, layers / "first_norms" / index))
        hidden = convolve(hidden, layers / "pointwise" / index)
        x = x + gelu(normalize(hidden, layers / "second_norms" / index))
    return convolve(x, stack / "output")


def _sample_lengths(noise: Value, condition: Value, flow: Weights) -> Value:
    """Invert the duration flow. Its first coupling layer does not affect the result."""
    first, second = split_columns(noise, 1)
    for index in (3, 2, 1):
        coupling = flow / "couplings" / index
        first, second = second, first
        parameters = _apply_conv_stack(first, condition, coupling)
        second = _invert_spline(second, parameters, len(coupling["input.bias"]) ** -0.5)
    return ((second - flow["shift"][0]) * np.exp(-flow["log_scale"][0])).apply("Exp")


def _invert_spline(y: Value, parameters: Value, size_scale: float) -> Value:
    sizes, raw_derivatives = split_columns(parameters, 2 * N_BINS)
    x_knots, y_knots = map(_compute_knots, split_columns(sizes * size_scale, N_BINS))
    raw_one = math.log(math.expm1(1 - MIN_DERIVATIVE))
    derivatives = raw_derivatives.apply("Pad", [0, 1, 0, 1], raw_one).apply("Softplus")
    derivatives = derivatives + MIN_DERIVATIVE

    clamped = y.apply("Clip", -BOUND, BOUND)
    is_past_knot = clamped.apply("GreaterOrEqual", y_knots.slice(1, 1, -1))
    index = is_past_knot.apply("CastLike", 0).apply("ReduceSum", [1])

    def select_ends(values: Value) -> list[Value]:
        return [values.apply("GatherElements", end, axis=1) for end in (index, index + 1)]

    left, right = select_ends(x_knots)
    bottom, top = select_ends(y_knots)
    left_derivative, right_derivative = select_ends(derivatives)
    width = right - left
    height = top - bottom
    slope = height / width
    rise = clamped - bottom
    curvature = rise * (left_derivative + right_derivative - slope * 2.0)

    # The position within the bin is a root of a * xi^2 + b * xi - c.
    a = curvature + height * (slope - left_derivative)
    b = height * left_derivative - curvature
    c = slope * rise
    xi = c * 2.0 / (b + (b * b + a * c * 4.0).apply("Relu").apply("Sqrt"))
    return clamped.apply("Equal", y).apply("Where", left + xi * width, y)


def _compute_knots(raw_sizes: Value) -> Value:
    sizes = raw_sizes.apply("Softmax") * (1 - MIN_BIN_SIZE * N_BINS) + MIN_BIN_SIZE
    inner_knots = sizes.apply("CumSum", 1).slice(1, 0, -1)
    knots = inner_knots.apply("Pad", [0, 1, 0, 0]).apply("Pad", [0, 0, 0, 1], 1.0)
    return (knots * 2.0 - 1.0) * BOUND
