"""The stored entries of some rows of a CSR matrix, without the overhead of SciPy's indexing."""

import numpy as np

from graphrec.domain.arrays import Ints, Sparse


def list_row_entries(matrix: Sparse, rows: Ints) -> tuple[Ints, Ints]:
    """Return, for each stored entry of `rows` in turn, its row's index in `rows` and its own index in `matrix.data`."""
    starts = matrix.indptr[rows]
    counts = matrix.indptr[rows + 1] - starts
    indices = np.arange(len(rows)).repeat(counts)
    return indices, np.arange(len(indices)) + (starts - counts.cumsum() + counts)[indices]
