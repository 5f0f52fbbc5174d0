"""ONNX files, checked against PyTorch before they are handed over."""

import inspect
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from lt_tts.artifacts.info import ModelInfo
from lt_tts.errors import UserError, import_extra
from lt_tts.inference.onnx_graphs import Graph, graphs_of

_TRACED_LENGTH, _CHECKED_LENGTHS = 24, (7, 83)
_TOLERANCE = 1e-3  # of the largest value, or of 1
_OPSET = 18

log = logging.getLogger(__name__)


def checked_graphs(network: nn.Module, info: ModelInfo) -> dict[str, bytes]:
    return {
        name: checked(name, graph, "--onnx") for name, graph in graphs_of(network, info).items()
    }


def checked(name: str, graph: Graph, flag: str, ir_version: int | None = None) -> bytes:
    import_extra("onnxscript", "onnx", flag)
    runtime = import_extra("onnxruntime", "onnx", flag)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        try:
            model = _traced(graph.eval())
            model.ir_version = ir_version or model.ir_version
            file = model.SerializeToString()
            session = runtime.InferenceSession(file, providers=["CPUExecutionProvider"])
            gap = max(_gap(graph, session, length) for length in _CHECKED_LENGTHS)
        except UserError as error:
            raise UserError(f"{error} Leave out {flag}.") from error
    lengths = ", at {} and {} {}".format(*_CHECKED_LENGTHS, graph.unit)
    where = lengths if graph.length_axes() else ""
    log.info("ONNX Runtime agrees with PyTorch on %s to %.1e%s.", name, gap, where)
    return file


def _traced(graph: Graph) -> Any:
    inputs, axes = graph.example(_TRACED_LENGTH), graph.length_axes()
    shapes: Any = tuple({axes[n]: graph.unit} if n in axes else None for n in inputs)
    if inspect.getfullargspec(graph.forward).varargs:
        shapes = (shapes,)
    try:
        with _quiet():
            program = torch.onnx.export(
                graph,
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=list(graph.outputs),
                dynamic_shapes=shapes,
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(f"This network has no ONNX form ({reason}).") from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto


def _gap(graph: Graph, session: Any, length: int) -> float:
    inputs = graph.example(length)
    outputs = graph(*inputs.values())
    expected = [each.numpy() for each in (outputs if isinstance(outputs, tuple) else [outputs])]
    refusal = f"Nothing was written: at {length} {graph.unit}, the ONNX graph"
    try:
        results = session.run(None, {name: values.numpy() for name, values in inputs.items()})
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        reason = str(error).splitlines()[0]
        raise UserError(f"{refusal} fails ({reason}).") from error
    gaps = []
    for theirs, ours in zip(results, expected, strict=True):
        gaps.append(float(np.abs(theirs - ours).max()) if theirs.shape == ours.shape else np.inf)
        if not gaps[-1] <= _TOLERANCE * max(1.0, np.abs(ours).max()):
            raise UserError(f"{refusal} differs from PyTorch by {gaps[-1]:.2g}.")
    return max(gaps)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own workings, and on packages that lt_tts does not use."""
    earlier = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(earlier)
