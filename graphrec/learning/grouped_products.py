"""Dot products of sparse rows, split by the group of each column, such as tags, title words and description words."""

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Sparse
from graphrec.jit import compile_kernel
from graphrec.learning.parallel import map_blocks
from graphrec.learning.sparse_products import CsrArrays, get_csr_arrays


def compute_row_products(vectors: Sparse, groups: Ints, group_count: int, source: int, targets: Ints) -> Floats:
    """Return [targets, groups]: the dot products of the row `source` of `vectors` with its rows `targets`.

    `vectors` has sorted column indices, and `groups` is the group of each column, from 0 to `group_count - 1`.
    """
    products = np.zeros((len(targets), group_count), np.float32)
    _add_row_products(get_csr_arrays(vectors), groups, source, targets.astype(np.int64), products)
    return products


def compute_pair_products(vectors: Sparse, groups: Ints, group_count: int, pairs: Sparse) -> Floats:
    """Return [entries, groups]: `compute_row_products` for each stored entry of `pairs`, [rows, rows]."""
    products = np.zeros((pairs.nnz, group_count), np.float32)
    operands = get_csr_arrays(vectors), groups, pairs.indptr.astype(np.int64), pairs.indices.astype(np.int64)
    map_blocks(lambda start, end: _add_pair_products(*operands, start, end, products), pairs.shape[0])
    return products


@compile_kernel
def _add_row_products(vectors: CsrArrays, groups: Ints, source: int, targets: Ints, products: Floats) -> None:
    offsets, columns, values = vectors
    source_end = offsets[source + 1]
    for row, target in enumerate(targets):
        entry = offsets[source]
        for target_entry in range(offsets[target], offsets[target + 1]):
            column = columns[target_entry]
            while entry < source_end and columns[entry] < column:
                entry += 1
            if entry < source_end and columns[entry] == column:
                products[row, groups[column]] += values[entry] * values[target_entry]


@compile_kernel
def _add_pair_products(
    vectors: CsrArrays, groups: Ints, pair_offsets: Ints, targets: Ints, start: int, end: int, products: Floats
) -> None:
    for source in range(start, end):
        first, last = pair_offsets[source], pair_offsets[source + 1]
        _add_row_products(vectors, groups, source, targets[first:last], products[first:last])
