"""The graphs from a sample of the prior to audio: the flow, and the stages of the decoder.

Each is a step of its own, which runs over windows of its input. Run together, they would all have
to repeat the flow's wide context, and the late stages are where most of the work is.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lt_tts.inference.graph_builder import CompiledGraph, GraphBuilder, Value
from lt_tts.models.vits.runtime.layers import Weights, convolve, split_columns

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
    """

    graph: CompiledGraph
    context: int
    factor: int = 1

    def run(self, rows: np.ndarray, **inputs: np.ndarray) -> np.ndarray:
        """Return the graph's output."""
        return self.graph(rows=rows, **inputs)[0]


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
    hidden = convolve(z, weights / "decoder.input")
    if speaker is not None:
        hidden = hidden + convolve(speaker, weights / "decoder_speaker")
    return Step(graph.compile(hidden), context)


def _apply_wavenet(x: Value, speaker: Value | None, wavenet: Weights) -> Value:
    gates = (wavenet / "gates").children()
    width = len(gates[0]["bias"]) // 2
    conditions = None if speaker is None else convolve(speaker, wavenet / "speaker")
    skips = []
    for index, layer in enumerate(gates):
        hidden = convolve(x, layer)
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
        steps.append(_build_stage(stage, factor, settings["dilations"], output_layer))
    return steps


def _build_stage(
    stage: Weights, factor: int, dilations: Sequence[Sequence[int]], output_layer: Weights | None
) -> Step:
    graph = GraphBuilder()
    in_channels, channels, kernel = stage["upsample.weight"].shape
    x = graph.add_input("rows", ["time", in_channels])
    x = _upsample(_activate(x), stage / "upsample", factor)

    stacks = list(zip((stage / "stacks").children(), dilations, strict=True))
    if channels >= _MIN_WINOGRAD_CHANNELS:
        x = _sum_stacks(x, stacks, convolve)
    else:
        x = _to_rows(_sum_stacks(_to_image(x, channels), stacks, _convolve_image), channels)
    x = x / float(len(stacks))
    reach = max(_count_reach(stack, stack_dilations) for stack, stack_dilations in stacks)

    if output_layer is not None:
        weight = output_layer["weight"]
        padding = weight.shape[2] // 2
        x = _to_image(_activate(x, _OUTPUT_SLOPE), channels)
        x = x.apply("Conv", weight[:, :, None], pads=[0, padding, 0, padding])
        x = _to_rows(x, 1).apply("Tanh")
        reach += padding
    return Step(graph.compile(x), math.ceil((kernel + reach) / factor), factor)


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
