"""A pretend GPU: memory on the CPU that may not be mixed with the rest, under CUDA's autocast."""

import re
import traceback
from collections import Counter
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("cpu", 1)

MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_pack_padded_sequence"}
MAY_MIX |= {"ctc_loss", "lstm", "_pad_packed_sequence", "backward", "grad", "is_set_to"}
ALIASES = {"__matmul__": "matmul", "__pow__": "pow", "square": "pow", "vector_norm": "norm"}
READS = {"item", "tolist", "numpy", "__bool__", "__int__", "__float__", "__index__", "equal"}
SIZED_BY_VALUES = {"nonzero", "masked_select", "unique", "bincount", "ctc_loss"}


def cuda_casts():
    """From torch's header: what CUDA runs in half precision, in full, and in the widest given."""
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()
    lists = dict(re.findall(r"#define AT_FORALL_(\w+)\(_\)((?:.*\\\n)*.*)", header))
    half, full, typed, widest = (
        set(re.findall(r"_\((\w+)", lists[name]))
        for name in ("LOWER_PRECISION_FP", "FP32", "FP32_SET_OPT_DTYPE", "PROMOTE")
    )
    return half, full | typed | {"norm"}, widest


HALF, FULL, WIDEST = cuda_casts()


def is_on_device(tensor):
    return getattr(tensor.untyped_storage(), "is_pretend", False)


def put_there(tensor):
    tensor.untyped_storage().is_pretend = True
    return tensor


def device_of(value):
    if torch.is_tensor(value):
        return DEVICE if is_on_device(value) else torch.device("cpu")
    return torch.device(value) if isinstance(value, str | torch.device) else None


def blocks(name, arguments, options):
    """Whether CUDA makes the host wait in this call, to read a result or to copy from the host."""
    if name in ("tensor", "as_tensor") and not torch.is_tensor(arguments[0]):
        return device_of(options.get("device")) == DEVICE
    if not arguments or not torch.is_tensor(arguments[0]):
        return False
    first, *rest = arguments
    if name == "copy_":
        return is_on_device(first) != is_on_device(rest[0]) and not options.get("non_blocking")
    if not is_on_device(first):
        return False
    if name in ("__getitem__", "__setitem__"):
        parts = rest[0] if isinstance(rest[0], tuple) else [rest[0]]
        tensors = list(filter(torch.is_tensor, parts))
        if any(isinstance(part, list) for part in parts) or not all(map(is_on_device, tensors)):
            return True
        if any(part.dtype == torch.bool or not part.ndim for part in tensors):
            return True
        is_one_value = len(parts) == first.ndim and all(isinstance(part, int) for part in parts)
        return name == "__setitem__" and is_one_value and device_of(rest[1]) != DEVICE
    if name == "repeat_interleave":
        return any(map(torch.is_tensor, rest)) and "output_size" not in options
    return name in READS | SIZED_BY_VALUES | {"new_tensor"}


class SimulatedGpu(TorchFunctionMode):
    """While `waits` is a Counter, it counts the host's waits by the file of lt_tts that asked."""

    waits: Counter | None = None

    def wait(self):
        if self.waits is not None:
            files = [frame.filename for frame in traceback.extract_stack()]
            ours = [file for file in files if "/lt_tts/" in file and "/tests/" not in file]
            self.waits[(ours or ["/lt_tts/"])[-1].rpartition("/lt_tts/")[2]] += 1

    def __torch_function__(self, call, types, arguments=(), options=None):
        name, options = getattr(call, "__name__", ""), options or {}
        if name == "__get__":
            return self.attribute(call, *arguments)
        if name in ("to", "cpu") and torch.is_tensor(arguments[0]):
            return self.moved(call, arguments, options)
        if blocks(name, arguments, options):
            self.wait()
        tensors = [each for each in tree_leaves((arguments, options)) if torch.is_tensor(each)]
        there = any(map(is_on_device, tensors))
        if there and name in ("numpy", "__array__") and not options.get("force"):
            raise TypeError("A tensor on the device cannot become an array.")
        is_indexed = name in ("__getitem__", "__setitem__") and is_on_device(arguments[0])
        is_mixed = there and any(
            each.shape not in ((), (0,)) and not is_on_device(each) for each in tensors
        )
        if is_mixed and name not in MAY_MIX and not is_indexed and not name.startswith("_foreach"):
            raise RuntimeError(f"{name} was given tensors on the device and on the host.")
        if there and torch.is_autocast_enabled("cpu"):
            arguments, options = self.cast(ALIASES.get(name, name), (arguments, options))
            with torch.autocast("cpu", enabled=False):
                result = call(*arguments, **options)
        else:
            result = call(*arguments, **options)
        if options.get("device") is not None:
            there = device_of(options["device"]) == DEVICE
        if not there or name in ("copy_", "__set__"):
            return result
        sources = {id(each.untyped_storage()) for each in tensors if not is_on_device(each)}
        for made in filter(torch.is_tensor, tree_leaves(result)):
            if id(made.untyped_storage()) not in sources and made.layout == torch.strided:
                put_there(made)
        if name == "_pack_padded_sequence":
            result[1].untyped_storage().is_pretend = False  # its batch sizes stay on the host
        return result

    def attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if name in ("device", "is_cpu") and is_on_device(tensor):
            return DEVICE if name == "device" else False
        return put_there(value) if torch.is_tensor(value) and is_on_device(tensor) else value

    def moved(self, call, arguments, options):
        source, result = arguments[0], call(*arguments, **options)
        named = [device_of(each) for each in (*arguments[1:], options.get("device"))]
        target = next(filter(None, named), device_of("cpu" if call.__name__ == "cpu" else source))
        if target != device_of(source):
            result = result.clone()
            if not options.get("non_blocking"):
                self.wait()
        return put_there(result) if target == DEVICE else result

    def cast(self, name, values):
        dtypes = {each.dtype for each in tree_leaves(values) if torch.is_tensor(each)}
        if name not in HALF | FULL and not (name in WIDEST and torch.float32 in dtypes):
            return values
        dtype = torch.get_autocast_dtype("cpu") if name in HALF else torch.float32

        def to_dtype(tensor):
            is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
            return put_there(tensor.to(dtype)) if is_eligible and is_on_device(tensor) else tensor

        return tree_map_only(torch.Tensor, to_dtype, values)
