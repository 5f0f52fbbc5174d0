"""Counting the floating-point operations of a workload, and measuring the machine's peak rate."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class OperationCounter(TorchDispatchMode):
    """Adds up in `total` the operations of the convolutions and matrix products run inside it.

    torch's own counter misses LSTMs and attention on a CPU, and miscounts grouped convolutions.
    """

    total = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # In inference mode, composite operators arrive without having been decomposed.
        if torch.is_inference_mode_enabled():
            with self:
                result = op.decompose(*args, **kwargs)
            if result is not NotImplemented:
                return result
        result = op(*args, **kwargs)
        self.total += 2 * _count_multiplications(op.__name__.partition(".")[0], args, result)
        return result


def _count_multiplications(name: str, args: Any, result: Any) -> int:
    if name in ("mm", "bmm", "addmm", "baddbmm", "addmm_", "baddbmm_"):
        return result.numel() * args[-1].shape[-2]
    if name == "convolution":
        x, weight = args[:2]
        is_transposed = args[6]
        return (x if is_transposed else result).numel() * math.prod(weight.shape[1:])
    if name == "convolution_backward":
        grad_output, x, weight = args[:3]
        is_transposed = args[7]
        gradients = sum(args[-1][:2])  # whether the input's and the weight's are computed
        per_gradient = (x if is_transposed else grad_output).numel() * math.prod(weight.shape[1:])
        return gradients * per_gradient
    passes = 2 if name.endswith("backward") else 1
    if name.startswith("mkldnn_rnn_layer"):
        x, input_weight, hidden_weight = args[:3]
        return passes * math.prod(x.shape[:2]) * (input_weight.numel() + hidden_weight.numel())
    if name.startswith("_scaled_dot_product"):
        queries, keys = args[1:3] if name.endswith("backward") else args[:2]
        return passes * 2 * queries.numel() * keys.shape[-2]
    return 0


def measure_matmul_rate(device: str, dtype: torch.dtype) -> float:
    """Return the operations per second of a large matrix product.

    Convolutions use a different library, so the product is also run as one, and the faster counts.
    """
    size = 2048 if device == "cpu" else 8192
    left, right = torch.randn(2, size, size, device=device, dtype=dtype)
    image = left[None, :, None].permute(0, 3, 1, 2)
    kernel = right[..., None, None]

    def measure_seconds(product: Callable[[], torch.Tensor]) -> float:
        start = time.perf_counter()
        product().flatten(0, 1)[0].sum().item()  # reading a value waits for the device
        return time.perf_counter() - start

    products = [lambda: left @ right, lambda: torch.conv2d(image, kernel)]
    return 2 * size**3 / min(measure_seconds(product) for product in products * 8)
