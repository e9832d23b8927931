"""Concatenation of a stream of batches in the memory of the result, where `np.concatenate` needs twice that."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphrec.domain.arrays import Sparse, build_csr_matrix
from graphrec.learning.sparse_products import get_csr_arrays


def concatenate_batches(batches: Iterable[Sequence[NDArray[Any] | Sparse]]) -> list[Any]:
    """Return each field of `batches`, concatenated along its first axis. No batch is kept once it is copied.

    A dense field gets the dtype of its first batch, and a CSR field becomes float32.
    """
    buffers: list[_DenseBuffer | _SparseBuffer] = []
    for batch in batches:
        buffers = buffers or [_SparseBuffer(rows) if sparse.issparse(rows) else _DenseBuffer(rows) for rows in batch]
        for buffer, rows in zip(buffers, batch, strict=True):
            buffer.append_rows(rows)
    return [buffer.get_rows() for buffer in buffers]


class _DenseBuffer:
    """A large `bytearray` grows by remapping its pages, without a copy."""

    def __init__(self, template: NDArray[Any]) -> None:
        self._bytes = bytearray()
        self._dtype, self._row_shape = template.dtype, template.shape[1:]
        self._row_count = 0

    def append_rows(self, rows: NDArray[Any]) -> None:
        self._bytes += rows.astype(self._dtype, copy=False).tobytes()
        self._row_count += len(rows)

    def get_rows(self) -> NDArray[Any]:
        return np.frombuffer(self._bytes, self._dtype).reshape(self._row_count, *self._row_shape)


class _SparseBuffer:
    def __init__(self, template: Sparse) -> None:
        self._width = template.shape[1]
        self._buffers = [_DenseBuffer(array) for array in get_csr_arrays(template)]

    def append_rows(self, rows: Sparse) -> None:
        offsets, columns, values = get_csr_arrays(rows)
        for buffer, array in zip(self._buffers, (np.diff(offsets), columns, values), strict=True):
            buffer.append_rows(array)

    def get_rows(self) -> Sparse:
        lengths, columns, values = (buffer.get_rows() for buffer in self._buffers)
        return build_csr_matrix(values, columns, np.cumulative_sum(lengths, include_initial=True), self._width)
