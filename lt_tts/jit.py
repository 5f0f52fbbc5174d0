"""Loops compiled by numba, which is imported only once one of them runs."""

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
