"""Returning freed memory to the operating system, between the stages of a training."""

import ctypes
import sys

import pyarrow as pa


def release_free_memory() -> None:
    """Release the free pages of Arrow's pool and of glibc's per-thread arenas, which a later stage could not reuse."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim_heap := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim_heap(0)
