"""Numba decorators for hot loops: compiled code is cached on disk, releases the GIL, and keeps its types for mypy."""

from collections.abc import Callable
from typing import Any, cast

import numba

_FASTMATH_OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}}
_LOOP_OPTIONS = {"error_model": "numpy", "_nrt": False}


def compile_kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Return `function` compiled by Numba with `options`, by default with strict floating-point semantics."""
    return cast(Function, numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, **options)(function))


def compile_fastmath_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` compiled by Numba, which may reorder sums to use SIMD. NaN and infinity keep their meaning."""
    return compile_kernel(function, **_FASTMATH_OPTIONS)


def compile_loop_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `compile_kernel(function)` for a function that neither allocates nor returns an array.

    It counts no references, so it compiles faster and a call to it costs less. Division by zero follows NumPy.
    """
    return compile_kernel(function, **_LOOP_OPTIONS)


def compile_fastmath_loop_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `compile_loop_kernel(function)` with the floating-point semantics of `compile_fastmath_kernel`."""
    return compile_kernel(function, **_FASTMATH_OPTIONS, **_LOOP_OPTIONS)
