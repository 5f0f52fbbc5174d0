"""Mixed precision on a CPU that has no half-precision instructions."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

_PRODUCTS = {
    getattr(torch.ops.aten, name).default
    for name in ("convolution", "convolution_backward", "mm", "addmm", "bmm", "baddbmm")
}


class Float32Products(TorchDispatchMode):
    """Runs half-precision convolutions and matrix products with the float32 kernels.

    Their inputs and results stay in half precision, and half-precision hardware also sums in
    float32, so values round and overflow as they do there. torch's own fallback kernels take
    ten to thirty times as long.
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
        if func not in _PRODUCTS or args[0].dtype != self._dtype:
            return func(*args, **(kwargs or {}))
        result = func(*tree_map_only(Tensor, Tensor.float, args), **(kwargs or {}))
        return tree_map_only(Tensor, lambda tensor: tensor.to(self._dtype), result)


def fast_products(device: torch.device, dtype: torch.dtype | None) -> AbstractContextManager:
    """The context for forward and backward passes under autocast to `dtype`."""
    if device.type != "cpu" or dtype is None or _has_instructions_for(dtype):
        return nullcontext()
    return Float32Products(dtype)


@cache
def _has_instructions_for(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    if dtype == torch.float16:
        return torch.ops.mkldnn._is_mkldnn_fp16_supported()
    return torch.ops.mkldnn._is_mkldnn_bf16_supported()
