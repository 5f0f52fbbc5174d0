"""Write small ONNX graphs directly from NumPy weights, and run them on the CPU, without torch.

Tracing a network takes a minute or more. Writing its graph takes a fraction of a second, so that
can be done each time a voice is loaded.
"""

import hashlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnxruntime

from lt_tts.artifacts.onnx_schema import load_onnx_schema
from lt_tts.runtime import count_cores

onnx = load_onnx_schema()

_OPSET_VERSION = 17
_IR_VERSION = 8
# Shape inference reads small constants, such as the bounds of a slice, from the graph itself.
_MAX_EMBEDDED_BYTES = 256
_ELEMENT_TYPES = {"float32": onnx.TensorProto.FLOAT, "int64": onnx.TensorProto.INT64}
# A sentence has too little work in each layer for more.
_MAX_DEFAULT_THREADS = 8
_END = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Value:
    """A tensor in a graph that is being built. Arithmetic on it adds nodes to that graph."""

    graph: "GraphBuilder"
    name: str

    # This makes NumPy leave `array * value` to the methods below.
    __array_ufunc__ = None

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> "Value":
        """Return the result of an ONNX operator whose first input is this tensor."""
        return self.graph.add_node(operator, [self, *inputs], attributes)

    def slice(self, axis: int, start: int, stop: int | None = None, step: int = 1) -> "Value":
        """Return the positions from `start` to `stop` along one axis."""
        return self.apply("Slice", [start], [_END if stop is None else stop], [axis], [step])

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.apply("MatMul", other)

    def __rmatmul__(self, other: np.ndarray) -> "Value":
        return self.graph.add_node("MatMul", [other, self], {})


class GraphBuilder:
    """Collects the nodes of one graph. Any input of a node that is no `Value` is a constant."""

    def __init__(self) -> None:
        self._model = onnx.ModelProto(ir_version=_IR_VERSION)
        self._model.opset_import.add(version=_OPSET_VERSION)
        self._graph = self._model.graph
        self._weights: dict[str, np.ndarray] = {}

    def add_input(self, name: str, shape: Sequence[int | str], dtype: str = "float32") -> Value:
        """Declare an input. A string in `shape` names an axis that may have any length."""
        tensor_type = self._graph.input.add(name=name).type.tensor_type
        tensor_type.elem_type = _ELEMENT_TYPES[dtype]
        for size in shape:
            if isinstance(size, str):
                tensor_type.shape.dim.add(dim_param=size)
            else:
                tensor_type.shape.dim.add(dim_value=size)
        return Value(self, name)

    def add_node(self, operator: str, inputs: Sequence[Any], attributes: dict[str, Any]) -> Value:
        """Add an ONNX operator that has one output, and return that output."""
        names = [
            item.name if isinstance(item, Value) else self._add_constant(item) for item in inputs
        ]
        output = f"{operator}_{len(self._graph.node)}"
        node = self._graph.node.add(name=output, op_type=operator, input=names, output=[output])
        for name, value in attributes.items():
            if isinstance(value, list):
                node.attribute.add(name=name, type="INTS", ints=value)
            elif isinstance(value, float):
                node.attribute.add(name=name, type="FLOAT", f=value)
            else:
                node.attribute.add(name=name, type="INT", i=value)
        return Value(self, output)

    def compile(self, *outputs: Value, single_threaded: bool = False) -> "CompiledGraph":
        """Return the graph that computes `outputs`, ready to run."""
        for output in outputs:
            self._graph.output.add(name=output.name)
        return CompiledGraph(self._model.SerializeToString(), self._weights, single_threaded)

    def _add_constant(self, value: Any) -> str:
        dtype = "float32" if np.asarray(value).dtype.kind == "f" else "int64"
        array = np.asarray(value, dtype, order="C")
        name = f"constant_{len(self._graph.initializer)}"
        tensor = self._graph.initializer.add(
            name=name, dims=array.shape, data_type=_ELEMENT_TYPES[dtype]
        )
        if array.nbytes <= _MAX_EMBEDDED_BYTES:
            tensor.raw_data = array.tobytes()
        else:
            # Leaving the values out of the graph saves serializing and parsing them.
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=name)
            self._weights[name] = array
        return name


class CompiledGraph:
    """A graph in ONNX Runtime. Call it with its inputs by name, from any number of threads.

    Args:
        model: The serialized graph.
        weights: The values of the constants that it declares as external.
        single_threaded: Whether a call uses only the calling thread.
    """

    def __init__(self, model: bytes, weights: dict[str, np.ndarray], single_threaded: bool) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if single_threaded else count_threads()
        # Each graph has its own threads, which must not spin while the next graph runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if os.environ.get("OMP_WAIT_POLICY", "").upper() == "PASSIVE":
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # A memory pattern would be kept for every length of input that has been seen.
        options.enable_mem_pattern = False
        # An arena for each graph would keep the sum of their peaks, instead of the largest.
        _register_shared_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
        options.add_external_initializers(list(weights), values)
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

        hasher = hashlib.sha256(model)
        for array in weights.values():
            hasher.update(array.data)
        #: Graphs with the same digest compute the same, so one can stand in for the other.
        self.digest = hasher.hexdigest()

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, inputs)


@cache
def _register_shared_arena() -> None:
    """Register the allocator that all graphs share. Other sessions in the process do not use it."""
    memory = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))


def count_threads() -> int:
    """Return the number of threads to compute with. Where torch is in use, its setting applies."""
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if "torch" in sys.modules:
        return sys.modules["torch"].get_num_threads()
    if requested.isdecimal() and int(requested):
        return int(requested)
    return min(count_cores(), _MAX_DEFAULT_THREADS)
