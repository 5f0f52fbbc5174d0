"""Read the weights and the decoder settings from Piper's ONNX files and training checkpoints."""

import ast
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from lt_tts.artifacts.onnx_schema import load_onnx_schema
from lt_tts.errors import UserError, import_extra

#: The weights under Piper's names, and the decoder settings that their shapes do not reveal.
PiperContents = tuple[dict[str, np.ndarray], dict[str, Any]]

# The attributes of each convolution in an ONNX graph, such as its strides, by the layer's name.
_LayerAttributes = dict[str, dict[str, list[int]]]


def not_vits_error(path: Path) -> UserError:
    """Return the error for a readable file that holds another network than Piper's."""
    return UserError(
        f"{path} is not a VITS voice as Piper writes them. Give one of Piper's voices."
    )


def _damaged_error(path: Path) -> UserError:
    return UserError(
        f"{path} is cut short, damaged, or another kind of file. Download or copy it again; in a "
        "git clone, run `git lfs pull`."
    )


def read_onnx(path: Path) -> PiperContents:
    """Recover the weights from a voice's ONNX graph, in which some have lost their names."""
    onnx = load_onnx_schema()
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.ModelProto.FromString(path.read_bytes()).graph
        has_external_data = any(tensor.data_location for tensor in graph.initializer)
        if has_external_data:
            raise not_vits_error(path)
        constants = {tensor.name: _to_array(tensor) for tensor in graph.initializer}
    except (DecodeError, ValueError, TypeError) as error:
        raise _damaged_error(path) from error
    if not constants:
        raise _damaged_error(path)

    recovered = {}
    layers: _LayerAttributes = {}
    for node in graph.node:
        inputs = [constants.get(name) for name in node.input]
        if node.op_type == "Identity" and inputs[0] is not None:
            # The exporter stores equal weights only once.
            constants[node.output[0]] = inputs[0]
        elif node.op_type in ("Conv", "ConvTranspose") and node.input[-1].endswith(".bias"):
            # A weight loses its name when weight norm is folded, but the layer's bias keeps its.
            layer = node.input[-1].removesuffix(".bias")
            recovered[f"{layer}.weight"] = inputs[1]
            layers[layer] = {attribute.name: list(attribute.ints) for attribute in node.attribute}
        elif node.op_type == "Exp" and inputs[0] is not None:
            # The graph holds the inverse of the duration flow, so this constant is negated.
            recovered["dp.flows.0.logs"] = -inputs[0]
        elif node.op_type == "Gather" and inputs[0] is not None and node.input[1] == "input":
            recovered["enc_p.emb.weight"] = inputs[0]
    weights = {
        f"model_g.{name}": value
        for name, value in (constants | recovered).items()
        if value is not None
    }
    return weights, _decoder_settings(layers, path)


def _to_array(tensor: Any) -> np.ndarray:
    """Convert an `onnx.TensorProto`. Only an unusual one needs the slow import of `onnx`."""
    if tensor.data_type == tensor.FLOAT and tensor.raw_data:
        return np.frombuffer(tensor.raw_data, "<f4").reshape(tensor.dims)
    if tensor.data_type == tensor.INT64 and tensor.raw_data:
        return np.frombuffer(tensor.raw_data, "<i8").reshape(tensor.dims)
    return import_extra("onnx", "onnx", "Reading a Piper voice").numpy_helper.to_array(tensor)


def _decoder_settings(layers: _LayerAttributes, path: Path) -> dict[str, Any]:
    def collect(pattern: str, attribute: str) -> list[int]:
        return [layer[attribute][0] for name, layer in layers.items() if re.match(pattern, name)]

    factors = collect(r"dec\.ups\.", "strides")
    if not factors:
        raise not_vits_error(path)
    stack_ids = {name.split(".")[2] for name in layers if name.startswith("dec.resblocks.")}
    stacks_per_stage = len(stack_ids) // len(factors)
    dilations = [
        collect(rf"dec\.resblocks\.{stack}\.convs1?\.", "dilations")
        for stack in range(stacks_per_stage)
    ]
    return {"upsample_factors": factors, "dilations": dilations}


def is_training_checkpoint(path: Path) -> bool:
    """Return whether `path` is one of Piper's Lightning checkpoints, without unpickling it."""
    try:
        with zipfile.ZipFile(path) as archive:
            pickle_name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            with archive.open(pickle_name) as file:
                return b"model_g.enc_p." in file.read(1 << 20)
    except (OSError, zipfile.BadZipFile, StopIteration):
        return False


class _Placeholder:
    """Replaces each class that a checkpoint names, such as `Path`, so that none of them is run."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def read_training_checkpoint(path: Path) -> PiperContents:
    """Read a training checkpoint, and fold its weight norm."""
    import torch

    try:
        class_names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(_Placeholder, name) for name in class_names]):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        weights = dict(checkpoint["state_dict"])
        hyperparameters = checkpoint["hyper_parameters"]
        # These are stored as tuples or, if they were given on the command line, as strings.
        factors = ast.literal_eval(str(hyperparameters["upsample_rates"]))
        dilations = ast.literal_eval(str(hyperparameters["resblock_dilation_sizes"]))
    except (RuntimeError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
        raise _damaged_error(path) from error
    except (KeyError, TypeError, ValueError, SyntaxError) as error:
        raise not_vits_error(path) from error

    layers = [name.removesuffix(".weight_v") for name in weights if name.endswith(".weight_v")]
    for layer in layers:
        gain = weights.pop(f"{layer}.weight_g")
        direction = weights.pop(f"{layer}.weight_v")
        weights[f"{layer}.weight"] = torch._weight_norm(direction, gain, 0)
    settings = {"upsample_factors": list(factors), "dilations": [list(row) for row in dilations]}
    return {name: value.detach().float().numpy() for name, value in weights.items()}, settings
