"""A simulated GPU, for testing device handling on a machine that has none.

Its tensors are ordinary CPU tensors whose storage is marked. As on a real GPU, they cannot be
combined with unmarked tensors, and autocast applies CUDA's rules to them. The simulation also
counts the operations that would make the host wait for the device.
"""

import re
import traceback
from collections import Counter
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("cpu", 1)

# These operations accept tensors from different devices.
MIXED_DEVICE_OPS = {
    "__set__",
    "_has_compatible_shallow_copy_type",
    "_pack_padded_sequence",
    "_pad_packed_sequence",
    "backward",
    "copy_",
    "ctc_loss",
    "grad",
    "is_set_to",
    "lstm",
}
# These operations copy a value to the host.
READ_OPS = {"item", "tolist", "numpy", "__bool__", "__int__", "__float__", "__index__", "equal"}
# The host must read tensor values to find the sizes that these operations work with.
DATA_DEPENDENT_OPS = {"nonzero", "masked_select", "unique", "bincount", "ctc_loss"}
# The names under which some operations appear in torch's autocast lists.
AUTOCAST_NAMES = {"__matmul__": "matmul", "__pow__": "pow", "square": "pow", "vector_norm": "norm"}


def read_cuda_autocast_lists():
    """Return the operations that CUDA runs in half precision, in float32, and in the widest dtype.

    They are parsed from torch's C++ header.
    """
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()
    macros = dict(re.findall(r"#define AT_FORALL_(\w+)\(_\)((?:.*\\\n)*.*)", header))

    def read_list(name):
        return set(re.findall(r"_\((\w+)", macros[name]))

    float32_ops = read_list("FP32") | read_list("FP32_SET_OPT_DTYPE") | {"norm"}
    return read_list("LOWER_PRECISION_FP"), float32_ops, read_list("PROMOTE")


HALF_OPS, FLOAT32_OPS, PROMOTE_OPS = read_cuda_autocast_lists()


def is_on_device(tensor):
    """Return whether `tensor` is on the simulated GPU."""
    return getattr(tensor.untyped_storage(), "is_simulated", False)


def mark_on_device(tensor):
    """Mark the storage of `tensor` as memory of the simulated GPU, and return the tensor."""
    tensor.untyped_storage().is_simulated = True
    return tensor


def get_device(value):
    """Return the device that a tensor is on or that an argument names, or None for other values."""
    if torch.is_tensor(value):
        return DEVICE if is_on_device(value) else torch.device("cpu")
    return torch.device(value) if isinstance(value, str | torch.device) else None


def is_blocking(name, args, kwargs):
    """Return whether CUDA makes the host wait in this call, to read a result or to copy to it."""
    if name in ("tensor", "as_tensor") and not torch.is_tensor(args[0]):
        return get_device(kwargs.get("device")) == DEVICE
    if not args or not torch.is_tensor(args[0]):
        return False
    tensor, *other_args = args
    if name == "copy_":
        crosses_devices = is_on_device(tensor) != is_on_device(other_args[0])
        return crosses_devices and not kwargs.get("non_blocking")
    if not is_on_device(tensor):
        return False
    if name in ("__getitem__", "__setitem__"):
        return is_blocking_index(tensor, *other_args)
    if name == "repeat_interleave":
        return any(map(torch.is_tensor, other_args)) and "output_size" not in kwargs
    return name in READ_OPS or name in DATA_DEPENDENT_OPS or name == "new_tensor"


def is_blocking_index(tensor, index, value=None):
    """Return whether `tensor[index]`, or assigning `value` to it, makes the host wait."""
    parts = index if isinstance(index, tuple) else [index]
    index_tensors = [part for part in parts if torch.is_tensor(part)]
    if any(isinstance(part, list) for part in parts) or not all(map(is_on_device, index_tensors)):
        return True  # The index is copied from the host.
    if any(part.dtype == torch.bool or not part.ndim for part in index_tensors):
        return True  # The index is read from the device.
    is_one_element = len(parts) == tensor.ndim and all(isinstance(part, int) for part in parts)
    return value is not None and is_one_element and get_device(value) != DEVICE


class SimulatedGpu(TorchFunctionMode):
    """A context manager inside which `DEVICE` behaves like a GPU."""

    #: If this is set, it counts the host's waits by the file of lt_tts that caused them.
    waits: Counter | None = None

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = getattr(func, "__name__", "")
        kwargs = kwargs or {}
        if name == "__get__":
            return self._get_attribute(func, *args)
        if name in ("to", "cpu") and torch.is_tensor(args[0]):
            return self._move(func, args, kwargs)
        if is_blocking(name, args, kwargs):
            self._record_wait()

        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        on_device = any(map(is_on_device, inputs))
        if on_device:
            self._check_allowed(name, args, kwargs, inputs)
        if on_device and torch.is_autocast_enabled("cpu"):
            args, kwargs = self._autocast(AUTOCAST_NAMES.get(name, name), (args, kwargs))
            with torch.autocast("cpu", enabled=False):
                result = func(*args, **kwargs)
        else:
            result = func(*args, **kwargs)

        if kwargs.get("device") is not None:
            on_device = get_device(kwargs["device"]) == DEVICE
        if on_device and name not in ("copy_", "__set__"):
            self._mark_outputs(name, inputs, result)
        return result

    def _record_wait(self):
        if self.waits is None:
            return
        caller = ""
        for frame in traceback.extract_stack():  # The innermost frame comes last.
            if "/lt_tts/" in frame.filename and "/tests/" not in frame.filename:
                caller = frame.filename.rpartition("/lt_tts/")[2]
        self.waits[caller] += 1

    def _check_allowed(self, name, args, kwargs, inputs):
        """Raise the errors that CUDA would, for a call that has an input on the device."""
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("A tensor on the device cannot be converted to an array.")
        indexes_device_tensor = name in ("__getitem__", "__setitem__") and is_on_device(args[0])
        if name in MIXED_DEVICE_OPS or name.startswith("_foreach") or indexes_device_tensor:
            return
        for tensor in inputs:
            # Scalars and empty vectors may stay on the host.
            if tensor.shape not in ((), (0,)) and not is_on_device(tensor):
                raise RuntimeError(f"{name} was given tensors on the device and on the host.")

    def _mark_outputs(self, name, inputs, result):
        """Put the outputs on the device, unless they are views of inputs on the host."""
        host_storages = {
            id(tensor.untyped_storage()) for tensor in inputs if not is_on_device(tensor)
        }
        for output in filter(torch.is_tensor, tree_leaves(result)):
            if id(output.untyped_storage()) not in host_storages and output.layout == torch.strided:
                mark_on_device(output)
        if name == "_pack_padded_sequence":
            result[1].untyped_storage().is_simulated = False  # The batch sizes stay on the host.

    def _get_attribute(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        value = getter(tensor)
        if name in ("device", "is_cpu") and is_on_device(tensor):
            return DEVICE if name == "device" else False
        if torch.is_tensor(value) and is_on_device(tensor):
            mark_on_device(value)
        return value

    def _move(self, func, args, kwargs):
        """Simulate `Tensor.to` or `Tensor.cpu`."""
        source_device = get_device(args[0])
        result = func(*args, **kwargs)
        named_devices = [get_device(value) for value in (*args[1:], kwargs.get("device"))]
        default_device = torch.device("cpu") if func.__name__ == "cpu" else source_device
        target_device = next(filter(None, named_devices), default_device)
        if target_device != source_device:
            result = result.clone()
            if not kwargs.get("non_blocking"):
                self._record_wait()
        return mark_on_device(result) if target_device == DEVICE else result

    def _autocast(self, name, values):
        """Cast the tensors in `values` as CUDA's autocast would for the operation `name`."""
        dtypes = {leaf.dtype for leaf in tree_leaves(values) if torch.is_tensor(leaf)}
        if name in HALF_OPS:
            dtype = torch.get_autocast_dtype("cpu")
        elif name in FLOAT32_OPS or (name in PROMOTE_OPS and torch.float32 in dtypes):
            dtype = torch.float32
        else:
            return values

        def cast(tensor):
            is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
            if is_eligible and is_on_device(tensor):
                return mark_on_device(tensor.to(dtype))
            return tensor

        return tree_map_only(torch.Tensor, cast, values)
