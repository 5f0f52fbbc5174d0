"""The operations in convolutions and matrix products, and how fast the machine does them."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class OperationCount(TorchDispatchMode):
    """torch's counter misses a CPU's LSTMs and attention, and miscounts grouped convolutions."""

    total = 0

    def __torch_dispatch__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.is_inference_mode_enabled():  # where a layer's call arrives whole
            with self:
                if (result := call.decompose(*args, **kwargs or {})) is not NotImplemented:
                    return result
        result = call(*args, **kwargs or {})
        self.total += 2 * _products(call.__name__.partition(".")[0], args, result)
        return result


def _products(name: str, args: Any, result: Any) -> int:
    if name in ("mm", "bmm", "addmm", "baddbmm", "addmm_", "baddbmm_"):
        return result.numel() * args[-1].shape[-2]
    if name == "convolution":
        return (args[0] if args[6] else result).numel() * math.prod(args[1].shape[1:])
    if name == "convolution_backward":
        once = (args[1] if args[7] else args[0]).numel() * math.prod(args[2].shape[1:])
        return once * sum(args[-1][:2])
    passes = 2 if name.endswith("backward") else 1
    if name.startswith("mkldnn_rnn_layer"):
        return passes * math.prod(args[0].shape[:2]) * (args[1].numel() + args[2].numel())
    if name.startswith("_scaled_dot_product"):
        queries, keys = args[passes - 1 : passes + 1]
        return passes * 2 * queries.numel() * keys.shape[-2]
    return 0


def multiply_rate(device: str, dtype: torch.dtype) -> float:
    """Operations a second, by the faster of torch's two libraries: a convolution has its own."""
    size = 2048 if device == "cpu" else 8192
    one, other = torch.randn(2, size, size, device=device, dtype=dtype)
    image, kernel = one[None, :, None].permute(0, 3, 1, 2), other[..., None, None]

    def seconds(product: Callable[[], torch.Tensor]) -> float:
        start = time.perf_counter()
        product().flatten(0, 1)[0].sum().item()
        return time.perf_counter() - start

    products = [lambda: one @ other, lambda: torch.conv2d(image, kernel)]
    return 2 * size**3 / min(map(seconds, products * 8))
