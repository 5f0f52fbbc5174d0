"""The graphs from a sample of the prior to audio: the flow, and the stages of the decoder.

Each is a step of its own, which runs over windows of its input. Run together, they would all have
to repeat the flow's wide context, and the late stages are where most of the work is.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lt_tts.inference.graph_builder import CompiledGraph, GraphBuilder, Value, count_threads
from lt_tts.inference.windows import compute_in_parallel
from lt_tts.models.vits.runtime.layers import Weights, convolve, convolve_tiles, split_columns

# These are the slopes of `HiFiGANGenerator`.
_SLOPE = 0.1
_OUTPUT_SLOPE = 0.01
# With fewer channels, the transforms cost more than the multiplications that they save.
_MIN_WINOGRAD_CHANNELS = 64


@dataclass(frozen=True)
class Step:
    """A graph from `rows` of shape (time, channels) to another such matrix.

    Args:
        graph: The graph. The flow's also takes `speaker`, if the voice has a speaker embedding.
        context: The number of rows on either side that a row's output depends on.
        factor: The number of output rows for each input row.
        splits_rows: Whether the graph is single-threaded, and each thread gets a part of the rows.
    """

    graph: CompiledGraph
    context: int
    factor: int = 1
    splits_rows: bool = False

    def run(self, rows: np.ndarray, **inputs: np.ndarray) -> np.ndarray:
        """Return the graph's output."""
        threads = count_threads() if self.splits_rows else 1
        return compute_in_parallel(
            lambda part: self.graph(rows=part, **inputs)[0], rows, self.context, threads
        )


def build_flow(weights: Weights) -> Step:
    """Build the inverse flow, followed by the decoder's input layer."""
    graph = GraphBuilder()
    _, width, kernel = weights["decoder.input.weight"].shape
    z = graph.add_input("rows", ["time", width])
    speaker = None
    if "speakers" in weights:
        speaker = graph.add_input("speaker", [1, weights["speakers.weight"].shape[1]])

    context = kernel // 2
    for coupling in reversed((weights / "flow.couplings").children()):
        fixed, shifted = split_columns(z.slice(1, -1, -width - 1, -1), width // 2)
        hidden = _apply_wavenet(convolve(fixed, coupling / "input"), speaker, coupling / "wavenet")
        z = fixed.apply("Concat", shifted - convolve(hidden, coupling / "output"), axis=1)
        gates = (coupling / "wavenet.gates").children()
        context += sum(gate["weight"].shape[2] // 2 for gate in gates)
    hidden = convolve_tiles(z, weights / "decoder.input")
    if speaker is not None:
        hidden = hidden + convolve(speaker, weights / "decoder_speaker")
    return Step(graph.compile(hidden), context)


def _apply_wavenet(x: Value, speaker: Value | None, wavenet: Weights) -> Value:
    gates = (wavenet / "gates").children()
    width = len(gates[0]["bias"]) // 2
    conditions = None if speaker is None else convolve(speaker, wavenet / "speaker")
    skips = []
    for index, layer in enumerate(gates):
        hidden = convolve_tiles(x, layer)
        if conditions is not None:
            hidden = hidden + conditions.slice(1, 2 * width * index, 2 * width * (index + 1))
        value, gate = split_columns(hidden, width)
        skip = convolve(value.apply("Tanh") * gate.apply("Sigmoid"), wavenet / "mixes" / index)
        if index < len(gates) - 1:
            residual, skip = split_columns(skip, width)
            x = x + residual
        skips.append(skip)
    return sum(skips[1:], skips[0])


def build_stages(decoder: Weights, settings: Mapping[str, Any]) -> list[Step]:
    """Build the decoder's upsampling stages. The last ends with the output layer."""
    stages = (decoder / "stages").children()
    factors = settings["upsample_factors"]
    kernels = settings.get("upsample_kernels") or [2 * factor for factor in factors]
    if list(kernels) != [stage["upsample.weight"].shape[2] for stage in stages]:
        raise ValueError("the upsampling kernels have other sizes")
    steps = []
    for stage, factor in zip(stages, factors, strict=True):
        output_layer = decoder / "output" if stage is stages[-1] else None
        graph, output, context = _build_stage(stage, factor, settings["dilations"], output_layer)
        # ONNX Runtime divides a convolution among threads by its channels and never by time, and
        # the later stages have many rows of few channels.
        splits_rows = stage is not stages[0]
        compiled = graph.compile(output, single_threaded=splits_rows)
        steps.append(Step(compiled, context, factor, splits_rows))
    return steps


def _build_stage(
    stage: Weights, factor: int, dilations: Sequence[Sequence[int]], output_layer: Weights | None
) -> tuple[GraphBuilder, Value, int]:
    """Return a stage's graph, its output, and its context in input rows."""
    graph = GraphBuilder()
    in_channels, channels, kernel = stage["upsample.weight"].shape
    x = graph.add_input("rows", ["time", in_channels])
    x = _upsample(_activate(x), stage / "upsample", factor)

    stacks = list(zip((stage / "stacks").children(), dilations, strict=True))
    if channels >= _MIN_WINOGRAD_CHANNELS:
        x = _sum_stacks(x, stacks, convolve_tiles)
    else:
        x = _to_rows(_sum_stacks(_to_image(x, channels), stacks, _convolve_image), channels)
    x = x / float(len(stacks))
    reach = max(_count_reach(stack, stack_dilations) for stack, stack_dilations in stacks)

    if output_layer is not None:
        [weight] = output_layer["weight"]
        x = _convolve_to_one_channel(_activate(x, _OUTPUT_SLOPE), weight).apply("Tanh")
        reach += weight.shape[1] // 2
    return graph, x, math.ceil((kernel + reach) / factor)


def _convolve_to_one_channel(x: Value, weight: np.ndarray) -> Value:
    """Apply a kernel of shape (channels, taps), several times as fast as `Conv` does."""
    taps = weight.shape[1]
    products = x.graph.add_node("Gemm", [weight.T, x], {"transB": 1})
    padded = products.apply("Pad", [0, taps // 2, 0, taps // 2])
    first, *others = (
        padded.slice(0, tap, tap + 1).slice(1, tap, tap + 1 - taps or None) for tap in range(taps)
    )
    return first.apply("Sum", *others).apply("Reshape", [-1, 1])


def _sum_stacks(
    x: Value,
    stacks: Sequence[tuple[Weights, Sequence[int]]],
    convolution: Callable[[Value, Weights, int], Value],
) -> Value:
    """Apply each stack of residual blocks, with its dilations, and add the results."""
    outputs = []
    for stack, dilations in stacks:
        hidden = x
        for block, dilation in zip(stack.children(), dilations, strict=True):
            residual = hidden
            for layer in (block / "layers").children():
                residual = convolution(_activate(residual), layer, dilation)
                dilation = 1
            hidden = residual + hidden
        outputs.append(hidden)
    return sum(outputs[1:], outputs[0])


def _count_reach(stack: Weights, dilations: Sequence[int]) -> int:
    """Return the number of rows on either side that a stack's output depends on."""
    layers = (stack / "0.layers").children()
    undilated_layers = len(dilations) * (len(layers) - 1)
    return layers[0]["weight"].shape[2] // 2 * (sum(dilations) + undilated_layers)


def _upsample(x: Value, layer: Weights, factor: int) -> Value:
    """Apply a transposed convolution, as an ordinary one with a set of channels for each phase."""
    in_channels, channels, kernel = layer["weight"].shape
    taps = math.ceil(kernel / factor)
    weight = np.pad(layer["weight"], [(0, 0), (0, 0), (0, taps * factor - kernel)])
    weight = weight.reshape(in_channels, channels, taps, factor)[:, :, ::-1].transpose(3, 1, 0, 2)
    phases = _to_image(x, in_channels).apply(
        "Conv",
        weight.reshape(factor * channels, in_channels, 1, taps),
        np.tile(layer["bias"], factor),
        pads=[0, taps - 1, 0, taps - 1],
    )
    start = math.ceil((kernel - factor) / 2)
    return _to_rows(phases, channels).slice(0, start, start - (taps - 1) * factor or None)


def _to_image(rows: Value, channels: int) -> Value:
    """Convert (time, channels) to (1, channels, 1, time).

    ONNX Runtime has its fastest kernels, with channels in blocks, only for two dimensions.
    """
    return rows.apply("Reshape", [1, 1, -1, channels]).apply("Transpose", perm=[0, 3, 1, 2])


def _to_rows(image: Value, channels: int) -> Value:
    return image.apply("Transpose", perm=[0, 2, 3, 1]).apply("Reshape", [-1, channels])


def _convolve_image(x: Value, layer: Weights, dilation: int) -> Value:
    weight = layer["weight"][:, :, None]
    padding = dilation * (weight.shape[3] // 2)
    return x.apply(
        "Conv", weight, layer["bias"], dilations=[1, dilation], pads=[0, padding, 0, padding]
    )


def _activate(x: Value, slope: float = _SLOPE) -> Value:
    return x.apply("LeakyRelu", alpha=slope)
