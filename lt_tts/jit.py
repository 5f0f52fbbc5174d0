"""Decorators for numba and torch.compile, which import neither until it is needed."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    @cache
    def machine_code() -> Any:
        import numba

        try:
            return numba.njit(cache=True, nogil=True)(function)
        except RuntimeError:  # there is no writable folder for its cache
            return numba.njit(nogil=True)(function)

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        return machine_code()(*arguments, **options)

    return call


def left_out_of_graphs(function: Callable[P, T]) -> Callable[P, T]:
    """`torch.compiler.disable`, without the seconds that it takes to import the compiler."""
    import torch

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        chosen = torch.compiler.disable(function) if torch.compiler.is_compiling() else function
        return chosen(*arguments, **options)

    return call
