"""The array types that the layers pass to each other."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.signedinteger[Any]]
type Mask = NDArray[np.bool_]
type Sparse = Any
"""A `scipy.sparse.csr_array`."""


def build_csr_matrix(values: Floats | Ints, column_indices: Ints, row_offsets: Ints, width: int) -> Sparse:
    """Return a CSR matrix of `width` columns from its data, indices and indptr, without validating them.

    SciPy's validation would take a tenth of a request's time.
    """
    matrix = object.__new__(sparse.csr_array)
    vars(matrix).update(vars(_get_empty_matrix(len(row_offsets) - 1, width)))
    matrix.data, matrix.indices, matrix.indptr = (
        values,
        column_indices,
        row_offsets.astype(column_indices.dtype, copy=False),
    )
    return matrix


def get_row_indices(matrix: Sparse, row: int) -> Ints:
    """Return the column indices of the entries of `row`, in a fraction of the time of SciPy's indexing."""
    indices: Ints = matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
    return indices


def compute_row_offsets(row_indices: Ints, height: int) -> Ints:
    """Return [height + 1]: the CSR row offsets, given the ascending row index of each entry."""
    return row_indices.searchsorted(np.arange(height + 1))


@lru_cache(maxsize=256)
def _get_empty_matrix(height: int, width: int) -> Sparse:
    return sparse.csr_array((height, width))
