"""Reads and raises the sparse scores of a few items, such as launches, for all players of a batch."""

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix, compute_row_offsets
from graphrec.learning.sparse import get_entry_rows
from graphrec.learning.sparse_products import add_short_rows


def find_columns(columns: Ints, items: Ints) -> tuple[Ints, Mask]:
    """Return the index of each of `items` in the ascending `columns`, and whether it is there. If not, it is any."""
    indices = np.minimum(columns.searchsorted(items), len(columns) - 1)
    return indices, columns[indices] == items


def gather_columns(matrix: Sparse, columns: Ints) -> Floats:
    """Return the dense [rows, columns] values of `matrix` at the ascending `columns`."""
    indices, is_found = find_columns(columns, matrix.indices)
    values = np.zeros((matrix.shape[0], len(columns)), matrix.data.dtype)
    values[get_entry_rows(matrix)[is_found], indices[is_found]] = matrix.data[is_found]
    return values


def raise_columns(matrix: Sparse, columns: Ints, raises: Floats) -> Sparse:
    """Return `matrix` plus the positive values of `raises`, [rows, columns], at `columns`."""
    rows, indices = (raises > 0).nonzero()
    row_starts = compute_row_offsets(rows, len(raises))
    return add_short_rows(
        matrix, build_csr_matrix(raises[rows, indices], columns[indices], row_starts, matrix.shape[1])
    )
