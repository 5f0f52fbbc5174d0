"""Mixed precision on CPUs that have no half-precision instructions."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

_MATMUL_AND_CONV_OPS = {
    getattr(torch.ops.aten, name).default
    for name in ("convolution", "convolution_backward", "mm", "addmm", "bmm", "baddbmm")
}


class Float32KernelMode(TorchDispatchMode):
    """Runs half-precision convolutions and matrix multiplications with the float32 kernels.

    The inputs and outputs stay in half precision. Half-precision hardware also accumulates in
    float32, so values round and overflow as they do there. torch's own fallback kernels take 10 to
    30 times as long.

    Args:
        dtype: The half-precision dtype whose operations are redirected.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype

    def __torch_dispatch__(
        self,
        func: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func not in _MATMUL_AND_CONV_OPS or args[0].dtype != self._dtype:
            return func(*args, **kwargs)
        result = func(*tree_map_only(Tensor, Tensor.float, args), **kwargs)
        return tree_map_only(Tensor, lambda tensor: tensor.to(self._dtype), result)


def cpu_precision_context(
    device: torch.device, dtype: torch.dtype | None
) -> AbstractContextManager:
    """Return the context for forward and backward passes under autocast to `dtype`.

    It is a `Float32KernelMode` on a CPU without instructions for `dtype`, and otherwise a no-op.
    """
    if device.type != "cpu" or dtype is None or _has_instructions_for(dtype):
        return nullcontext()
    return Float32KernelMode(dtype)


@cache
def _has_instructions_for(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    if dtype == torch.float16:
        return torch.ops.mkldnn._is_mkldnn_fp16_supported()
    return torch.ops.mkldnn._is_mkldnn_bf16_supported()
