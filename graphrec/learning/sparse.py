"""Operations on the stored entries of a CSR matrix. An array of shape [entries] is in the order of `matrix.data`."""

from collections.abc import Iterator, Sequence

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix


def count_row_entries(matrix: Sparse) -> Ints:
    """Return the number of stored entries in each row, [rows]."""
    return np.asarray(matrix.indptr[1:] - matrix.indptr[:-1])


def count_column_entries(matrix: Sparse) -> Ints:
    """Return the number of stored entries in each column, [columns]."""
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def compute_idf(matrix: Sparse) -> Floats:
    """Return each column's inverse document frequency, `log(1 + rows / rows with that column)`."""
    return np.asarray(np.log1p(matrix.shape[0] / np.maximum(count_column_entries(matrix), 1)))


def get_entry_rows(matrix: Sparse) -> Ints:
    """Return the row index of each stored entry, [entries]."""
    offsets = matrix.indptr
    return np.arange(len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])


def get_value(matrix: Sparse, row: int, column: int) -> float:
    """Return the value at (`row`, `column`), or zero. This scans the row, and is faster than SciPy's indexing."""
    entries = slice(*matrix.indptr[row : row + 2].tolist())
    return float(matrix.data[entries][matrix.indices[entries] == column].sum())


def replace_values(matrix: Sparse, values: Floats) -> Sparse:
    """Return a matrix with the sparsity pattern of `matrix` that holds `values`, [entries]."""
    return build_csr_matrix(values, matrix.indices, matrix.indptr, matrix.shape[1])


def binarize_matrix(matrix: Sparse) -> Sparse:
    """Return a matrix with a one at each stored entry of `matrix`, stored zeros included."""
    return replace_values(matrix, np.ones(matrix.nnz))


def filter_entries(matrix: Sparse, mask: Mask) -> Sparse:
    """Return a matrix with only the entries at which `mask`, [entries], is True."""
    indptr = np.concatenate([[0], np.cumsum(mask)])[matrix.indptr]
    return build_csr_matrix(matrix.data[mask], matrix.indices[mask], indptr, matrix.shape[1])


def join_rows(matrices: Sequence[Sparse]) -> Sparse:
    """Return a matrix whose rows hold the entries of that row of each of `matrices` in turn. They have one shape."""
    rows = np.concatenate([get_entry_rows(matrix) for matrix in matrices])
    order = rows.argsort(kind="stable")
    values = np.concatenate([matrix.data for matrix in matrices])
    columns = np.concatenate([matrix.indices for matrix in matrices], dtype=np.int32)
    offsets = np.add.reduce([matrix.indptr for matrix in matrices])
    return build_csr_matrix(values[order], columns[order], offsets, matrices[0].shape[1])


def gather_values(matrix: Sparse, mask: Sparse) -> Floats:
    """Return the value of `matrix` at each stored entry of `mask`, [entries of `mask`]."""
    return np.asarray(matrix[get_entry_rows(mask), mask.indices]) if mask.nnz else np.zeros(0, np.float32)


def compute_column_means(matrix: Sparse, prior: float, prior_weight: float) -> Floats:
    """Return the mean of each column's stored values and `prior_weight` copies of `prior`, [columns].

    An empty column has the mean `prior`, even with a weight of zero.
    """
    deviation_sums = np.bincount(matrix.indices, matrix.data - prior, matrix.shape[1])
    return np.asarray(prior + deviation_sums / np.maximum(count_column_entries(matrix) + prior_weight, 1))


def compute_entry_mean(matrix: Sparse) -> float:
    """Return the mean of the stored values, or zero if there are none."""
    return float(matrix.data.sum(dtype=np.float64) / max(matrix.nnz, 1))


def iter_row_batches(row_count: int, column_count: int, max_entries: int) -> Iterator[Ints]:
    """Yield all row indices in batches whose dense [batch, `column_count`] array has at most `max_entries` entries.

    A batch has at least one row.
    """
    batch_size = max(max_entries // max(column_count, 1), 1)
    return (np.arange(start, min(start + batch_size, row_count)) for start in range(0, row_count, batch_size))


def sample_rows(matrix: Sparse, entry_count: int, seed: int) -> Ints:
    """Return the sorted indices of random rows that hold about `entry_count` entries, or of all if it has fewer."""
    return np.flatnonzero(np.random.default_rng(seed).random(matrix.shape[0]) * matrix.nnz < entry_count)
