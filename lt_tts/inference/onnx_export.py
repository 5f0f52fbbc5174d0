"""Convert networks to ONNX, and verify each graph against PyTorch before it is written."""

import inspect
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lt_tts.artifacts.info import ModelInfo
from lt_tts.errors import UserError, import_extra
from lt_tts.heartbeat import steady_progress
from lt_tts.inference.onnx_graphs import NoisyAudioGraph, build_graphs
from lt_tts.networks.export import Exporter, OnnxGraph

_TRACED_LENGTH = 24
# A graph is verified at other lengths, to catch a length that tracing has turned into a constant.
_SHORT_LENGTH = 7
_LONG_LENGTH = 83
# The tolerance is relative to the largest output value, or to 1 if that is larger.
_TOLERANCE = 1e-3
# Spectra may differ this many times as much as those of two runs in PyTorch, plus the tolerance.
_NOISE_FACTOR = 2
_SPECTRAL_TOLERANCE = 0.02
_OPSET_VERSION = 18
# The progress that is shown after each of the exporter's two long calls.
_TRACED_FRACTION = 0.7
_OPTIMIZED_FRACTION = 0.9

log = logging.getLogger(__name__)


def build_onnx_files(network: nn.Module, info: ModelInfo, name: str = "") -> dict[str, bytes]:
    """Return a model's verified ONNX graphs by file name. The folder's `name` is not used."""
    graphs = build_graphs(network, info)
    return {file: export_graph(file, graph, "--onnx") for file, graph in graphs.items()}


ONNX_EXPORTER = Exporter("also write and check ONNX graphs", build_onnx_files)


def export_graph(
    file_name: str, graph: OnnxGraph, flag: str, ir_version: int | None = None
) -> bytes:
    """Trace `graph`, check that ONNX Runtime agrees with PyTorch, and return the ONNX file.

    Args:
        file_name: The name of the file, for the log.
        graph: The module to trace.
        flag: The flag of `lt-tts export` that asked for this graph, for error messages.
        ir_version: The ONNX IR version to declare, if not the exporter's own.
    """
    import_extra("onnxscript", "onnx", flag)
    onnxruntime = import_extra("onnxruntime", "onnx", flag)
    log.info("Tracing %s and checking it, which can take a minute or two.", file_name)
    with (
        torch.random.fork_rng(devices=[]),
        torch.no_grad(),
        steady_progress(f"Exporting {file_name}") as report_progress,
    ):
        torch.default_generator.manual_seed(0)
        try:
            model = _trace(graph.eval(), report_progress)
            if ir_version:
                model.ir_version = ir_version
            content = model.SerializeToString()
            session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
            difference = max(
                _compare_outputs(graph, session, _SHORT_LENGTH),
                _compare_outputs(graph, session, _LONG_LENGTH),
            )
        except UserError as error:
            raise UserError(f"{error} Leave out {flag}.") from error
    lengths = ""
    if graph.dynamic_axes():
        lengths = f", at {_SHORT_LENGTH} and {_LONG_LENGTH} {graph.length_unit}"
    closeness = f"to {difference:.1e}"
    if isinstance(graph, NoisyAudioGraph):
        closeness = f"to {difference:.1%} in spectra, which vary with the noise"
    log.info("ONNX Runtime agrees with PyTorch on %s %s%s.", file_name, closeness, lengths)
    return content


def _trace(graph: OnnxGraph, report_progress: Callable[[float], None]) -> Any:
    """Return `graph` as an `onnx.ModelProto`."""
    inputs = graph.example_inputs(_TRACED_LENGTH)
    axes = graph.dynamic_axes()
    dynamic_shapes: Any = tuple(
        {axes[name]: graph.length_unit} if name in axes else None for name in inputs
    )
    if inspect.getfullargspec(graph.forward).varargs:
        # The exporter treats `*inputs` as one argument.
        dynamic_shapes = (dynamic_shapes,)
    try:
        with _silence_exporter():
            program = torch.onnx.export(
                graph,
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=list(graph.output_names),
                dynamic_shapes=dynamic_shapes,
                opset_version=_OPSET_VERSION,
                dynamo=True,
                verbose=False,
                optimize=False,
            )
            assert program is not None
            report_progress(_TRACED_FRACTION)
            program.optimize()
            report_progress(_OPTIMIZED_FRACTION)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(f"This network has no ONNX form ({reason}).") from error
    # The metadata holds stack traces, which would reveal local paths.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    return program.model_proto


def _compare_outputs(graph: OnnxGraph, session: Any, length: int) -> float:
    """Return the largest difference between ONNX Runtime and PyTorch, or fail if too large."""
    inputs = graph.example_inputs(length)
    torch_outputs = _run_in_pytorch(graph, inputs)
    error_prefix = f"Nothing was written: at {length} {graph.length_unit}, the ONNX graph"
    try:
        onnx_outputs = session.run(None, {name: value.numpy() for name, value in inputs.items()})
    except Exception as error:  # ONNX Runtime's errors have no common base class.
        reason = str(error).splitlines()[0]
        raise UserError(f"{error_prefix} fails ({reason}).") from error

    largest_difference = 0.0
    for index, (actual, expected) in enumerate(zip(onnx_outputs, torch_outputs, strict=True)):
        limit = _TOLERANCE * max(1.0, float(expected.abs().max()))
        if actual.shape != expected.shape:
            difference = np.inf
        elif index == 0 and isinstance(graph, NoisyAudioGraph):
            difference = graph.spectral_distance(torch.from_numpy(actual), expected)
            between_runs = graph.spectral_distance(_run_in_pytorch(graph, inputs)[0], expected)
            limit = _NOISE_FACTOR * between_runs + _SPECTRAL_TOLERANCE
        else:
            difference = float(np.abs(actual - expected.numpy()).max())
        # The comparison is negated so that NaN fails it too.
        if not difference <= limit:
            raise UserError(f"{error_prefix} differs from PyTorch by {difference:.2g}.")
        largest_difference = max(largest_difference, difference)
    return largest_difference


def _run_in_pytorch(graph: OnnxGraph, inputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
    outputs = graph(*inputs.values())
    return outputs if isinstance(outputs, tuple) else (outputs,)


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Hide the exporter's messages about its internals and about packages that are not used."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)
