"""The message classes of the ONNX format, without the rest of the `onnx` package."""

from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

from lt_tts.errors import import_extra


@cache
def load_onnx_schema() -> Any:
    """Return the generated module that defines `ModelProto`, `TensorProto` and the others.

    Importing `onnx` registers its data types with NumPy, which can take longer than loading a voice
    and speaking a sentence. The generated module needs only protobuf.
    """
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations)
    if not spec or not spec.loader:
        return import_extra("onnx", "onnx", "Reading an ONNX file")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
