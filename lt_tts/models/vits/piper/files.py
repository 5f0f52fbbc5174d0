"""Piper's two kinds of file, as weights under Piper's names and the settings of the decoder."""

import ast
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lt_tts.errors import UserError, import_extra

Contents = tuple[dict[str, Tensor], dict[str, Any]]


def not_vits(path: Path) -> UserError:
    return UserError(
        f"{path} is not a VITS voice as Piper writes them. Give one of Piper's voices."
    )


def _damaged(path: Path) -> UserError:
    return UserError(
        f"{path} is cut short, damaged, or another kind of file. Download or copy it again; in a "
        "git clone, run `git lfs pull`."
    )


def read_onnx(path: Path) -> Contents:
    onnx = import_extra("onnx", "onnx", "Reading a Piper voice")
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load_model_from_string(path.read_bytes()).graph
        if any(each.data_location for each in graph.initializer):  # they are in other files
            raise not_vits(path)
        stored = {t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in graph.initializer}
    except (DecodeError, ValueError, TypeError) as error:
        raise _damaged(path) from error
    if not stored:
        raise _damaged(path)
    weights, settings = {}, {}
    for node in graph.node:
        inputs = [stored.get(name) for name in node.input]
        if node.op_type == "Identity" and inputs[0] is not None:  # equal weights are stored once
            stored[node.output[0]] = inputs[0]
        elif node.op_type in ("Conv", "ConvTranspose") and node.input[-1].endswith(".bias"):
            # Folding weight norm takes a weight's name away, and leaves its bias's.
            layer = node.input[-1].removesuffix(".bias")
            weights[f"{layer}.weight"] = inputs[1]
            settings[layer] = {each.name: list(each.ints) for each in node.attribute}
        elif node.op_type == "Exp" and inputs[0] is not None:
            weights["dp.flows.0.logs"] = -inputs[0]
        elif node.op_type == "Gather" and inputs[0] is not None and node.input[1] == "input":
            weights["enc_p.emb.weight"] = inputs[0]
    found = {f"model_g.{n}": w for n, w in (stored | weights).items() if w is not None}
    return found, _decoder_settings(settings, path)


def _decoder_settings(layers: dict[str, dict[str, list[int]]], path: Path) -> dict[str, Any]:
    def values(pattern: str, attribute: str) -> list[int]:
        return [each[attribute][0] for name, each in layers.items() if re.match(pattern, name)]

    if not (factors := values(r"dec\.ups\.", "strides")):
        raise not_vits(path)
    stacks = len({name.split(".")[2] for name in layers if name.startswith("dec.resblocks.")})
    rows = range(stacks // len(factors))
    dilations = [values(rf"dec\.resblocks\.{row}\.convs1?\.", "dilations") for row in rows]
    return {"upsample_factors": factors, "dilations": dilations}


def is_training_checkpoint(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            index = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            with archive.open(index) as file:
                return b"model_g.enc_p." in file.read(1 << 20)
    except (OSError, zipfile.BadZipFile, StopIteration):
        return False


class _Inert:
    """Stands in for each class that a checkpoint names, such as a path, so that none is run."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def read_training_checkpoint(path: Path) -> Contents:
    try:
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(_Inert, name) for name in named]):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        weights, settings = dict(checkpoint["state_dict"]), checkpoint["hyper_parameters"]
        factors, dilations = (
            ast.literal_eval(str(settings[key]))
            for key in ("upsample_rates", "resblock_dilation_sizes")
        )
    except (RuntimeError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
        raise _damaged(path) from error
    except (KeyError, TypeError, ValueError, SyntaxError) as error:
        raise not_vits(path) from error
    for name in [name for name in weights if name.endswith(".weight_v")]:
        gain = weights.pop(f"{name[:-1]}g")
        weights[name[:-2]] = torch._weight_norm(weights.pop(name), gain, 0)
    return weights, {"upsample_factors": list(factors), "dilations": list(map(list, dilations))}
