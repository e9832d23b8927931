"""Parts of a sparse matrix product that is too large to compute in full: each row's top k, or selected entries."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix
from graphrec.domain.vocabulary import ABSENT
from graphrec.jit import compile_fastmath_kernel, compile_kernel, compile_loop_kernel
from graphrec.learning.parallel import map_blocks
from graphrec.learning.sparse import get_entry_rows

type CsrArrays = tuple[Ints, Ints, Floats]
"""A CSR matrix as the kernels take it: `indptr`, `indices` and `data`."""

_ALLOW_ALL = np.ones((0, 0), dtype=bool)
_MATCH_BUFFER_SIZE = 512
_MIN_DIVISOR = float(np.finfo(np.float32).tiny / np.finfo(np.float32).eps)


class ScoreContributions(NamedTuple):
    """A summary of the terms `left[row, j] * right[j, column]` of selected entries. Each array is [entries]."""

    total: Floats
    max_term: Floats
    max_term_index: Ints
    """The index j of the largest term, or -1 if no term is positive."""

    @classmethod
    def create_empty(cls, shape: int | tuple[int, int]) -> Self:
        """Return the summary of entries that have no terms."""
        return cls(np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.full(shape, -1, np.int32))


def get_csr_arrays(matrix: Sparse) -> CsrArrays:
    """Return the CSR arrays of `matrix` as int32, int32 and float32, so that each kernel is compiled only once."""
    return (
        matrix.indptr.astype(np.int32, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


def to_csr32(matrix: Sparse) -> Sparse:
    """Return `matrix` as 32-bit CSR, which `get_csr_arrays` need not copy."""
    indptr, indices, data = get_csr_arrays(matrix.tocsr())
    return build_csr_matrix(data, indices, indptr, matrix.shape[1])


def scale_matrix(
    matrix: Sparse, row_factors: Floats | Mask | None = None, column_factors: Floats | None = None
) -> Sparse:
    """Return diag(`row_factors`) @ `matrix` @ diag(`column_factors`) as 32-bit CSR. None stands for all ones."""
    indptr, indices, data = get_csr_arrays(matrix)
    if row_factors is not None:
        data = data * np.repeat(row_factors.astype(np.float32), np.diff(indptr))
    if column_factors is not None:
        data = data * column_factors.astype(np.float32, copy=False)[indices]
    return build_csr_matrix(data, indices, indptr, matrix.shape[1])


def compute_reciprocal(values: Floats) -> Floats:
    """Return 1 / `values` elementwise, with zero where the value is zero or so small that the result could overflow.

    Weights that have decayed over years are that small in float32.
    """
    return np.asarray(1 / np.where(abs(values) < _MIN_DIVISOR, np.inf, values))


def normalize_rows(matrix: Sparse) -> Sparse:
    """Return `matrix` with each nonzero row scaled to unit L2 norm."""
    norms = np.sqrt(np.bincount(get_entry_rows(matrix), matrix.data**2, matrix.shape[0]))
    return scale_matrix(matrix, row_factors=compute_reciprocal(norms))


def normalize_row_sums(matrix: Sparse) -> Sparse:
    """Return `matrix` with each row of a positive sum scaled to a sum of 1."""
    return scale_matrix(matrix, row_factors=compute_reciprocal(matrix.sum(axis=1)))


def compute_dense_product(left: Sparse, right: Sparse) -> Floats:
    """Return `left @ right` as a dense array. SciPy would build it as a sparse matrix first, in two passes."""
    product = np.zeros((left.shape[0], right.shape[1]), np.float32)
    _multiply_dense(get_csr_arrays(left.tocsr()), get_csr_arrays(right.tocsr()), product)
    return product


def compute_top_k_product(
    left: Sparse, right: Sparse, top_k: int, allowed: Mask = _ALLOW_ALL, include_diagonal: bool = True
) -> Sparse:
    """Return the `top_k` largest positive values in each row of `left @ right`, with unsorted column indices.

    Only entries that `allowed`, [rows, columns], permits are considered; by default, all.
    """
    left_arrays = get_csr_arrays(left)
    right_arrays = get_csr_arrays(right)
    column_count = right.shape[1]
    allowed = np.require(allowed, requirements=("C", "W"))
    top_k = min(top_k, column_count)

    def multiply_block(start: int, end: int) -> CsrArrays:
        counts = np.zeros(end - start, np.int32)
        columns = np.empty((end - start) * top_k, np.int32)
        values = np.empty(len(columns), np.float32)
        entry_count = _multiply_top_k(
            left_arrays, right_arrays, column_count, top_k, allowed, include_diagonal, start, (counts, columns, values)
        )
        return counts, columns[:entry_count].copy(), values[:entry_count].copy()

    blocks = map_blocks(multiply_block, left.shape[0])
    counts, columns, values = blocks[0] if len(blocks) == 1 else map(np.concatenate, zip(*blocks, strict=True))
    row_offsets = np.zeros(len(counts) + 1, np.int32)
    counts.cumsum(out=row_offsets[1:])
    return build_csr_matrix(values, columns, row_offsets, column_count)


def prune_rows(matrix: Sparse, top_k: int) -> Sparse:
    """Return `matrix` with only the `top_k` largest positive values in each row."""
    return compute_top_k_product(sparse.eye_array(matrix.shape[0], format="csr"), matrix.tocsr(), top_k)


def compute_masked_product(
    left: Sparse, right: Sparse, mask: Sparse, output: ScoreContributions | None = None
) -> ScoreContributions:
    """Return the value and the largest term of `left @ right` at each stored entry of `mask`, in storage order.

    The result is written to `output` if that is given, which must be empty.
    """
    result = output or ScoreContributions.create_empty(len(mask.data))
    if len(left.data):
        matrices = get_csr_arrays(left), get_csr_arrays(right), get_csr_arrays(mask)
        map_blocks(partial(_multiply_masked, *matrices, right.shape[1], *result), left.shape[0])
    return result


def fill_transposed_product(left: Sparse, right_transposed: Sparse, mask: Sparse, output: ScoreContributions) -> None:
    """Write `compute_masked_product` to the empty `output`, in a time that depends on the right's column lengths."""
    matrices = get_csr_arrays(left), get_csr_arrays(right_transposed), get_csr_arrays(mask)
    map_blocks(partial(_multiply_transposed, *matrices, left.shape[1], *output), left.shape[0])


def compute_dot_products(left: Floats, right: Floats, rows: Ints, columns: Ints) -> Floats:
    """Return [pairs]: the dot products of `left[rows]` and `right[columns]`, or 0 where the column is `ABSENT`."""
    products = np.zeros(len(rows), np.float32)
    left, right = np.ascontiguousarray(left, np.float32), np.ascontiguousarray(right, np.float32)
    _multiply_pairs(left, right, rows.astype(np.int64, copy=False), columns.astype(np.int32, copy=False), products)
    return products


def add_short_rows(left: Sparse, right: Sparse) -> Sparse:
    """Return `left + right` for rows of at most a few hundred entries, without the cost of SciPy's validation."""
    offsets, columns, values = _add_rows(get_csr_arrays(left), get_csr_arrays(right))
    return build_csr_matrix(values, columns, offsets, left.shape[1])


def compute_row_ranks(scores: Sparse) -> Ints:
    """Return each stored entry's rank within its short row, from 0 for the highest. A tie goes to the earlier entry."""
    ranks = np.empty(len(scores.data), np.int64)
    _rank_rows(scores.indptr.astype(np.int64), scores.data.astype(np.float64), ranks)
    return ranks


def find_entries(matrix: Sparse, rows: Ints, columns: Ints) -> Ints:
    """Return the index of the stored entry at each pair of `rows` and `columns`, or `ABSENT`. This scans each row."""
    entries = np.empty(len(rows), np.int64)
    offsets, indices = matrix.indptr.astype(np.int32, copy=False), matrix.indices.astype(np.int32, copy=False)
    _find_entries(offsets, indices, rows.astype(np.int64), columns.astype(np.int64), entries)
    return entries


def gather_entries(matrix: Sparse, rows: Ints, columns: Ints) -> Floats:
    """Return `matrix[rows, columns]` for short rows, without the cost of SciPy's validation."""
    if not len(matrix.data):
        return np.zeros(len(rows), matrix.data.dtype)
    entries = find_entries(matrix, rows, columns)
    return np.where(entries == ABSENT, 0, matrix.data[entries])


@compile_kernel
def _add_rows(left: CsrArrays, right: CsrArrays) -> CsrArrays:
    left_offsets, left_columns, left_values = left
    right_offsets, right_columns, right_values = right
    offsets = np.zeros_like(left_offsets)
    columns = np.empty(len(left_columns) + len(right_columns), np.int32)
    values = np.empty(len(columns), np.float32)
    for row in range(len(offsets) - 1):
        end = offsets[row]
        for entry in range(left_offsets[row], left_offsets[row + 1]):
            columns[end], values[end] = left_columns[entry], left_values[entry]
            end += 1
        for entry in range(right_offsets[row], right_offsets[row + 1]):
            target = offsets[row]
            while target < end and columns[target] != right_columns[entry]:
                target += 1
            if target == end:
                columns[end], values[end] = right_columns[entry], 0
                end += 1
            values[target] += right_values[entry]
        offsets[row + 1] = end
    return offsets, columns[: offsets[-1]], values[: offsets[-1]]


@compile_loop_kernel
def _rank_rows(offsets: Ints, values: Floats, ranks: Ints) -> None:
    """Counting is quadratic in a row's length, but with SIMD it is faster than sorting up to about a thousand."""
    for row in range(len(offsets) - 1):
        row_values = values[offsets[row] : offsets[row + 1]]
        for entry in range(len(row_values)):
            rank, value = 0, row_values[entry]
            for other in range(len(row_values)):
                rank += (row_values[other] > value) | ((row_values[other] == value) & (other < entry))
            ranks[offsets[row] + entry] = rank


@compile_loop_kernel
def _find_entries(offsets: Ints, indices: Ints, rows: Ints, columns: Ints, entries: Ints) -> None:
    for pair in range(len(rows)):
        entries[pair] = ABSENT
        for entry in range(np.uint32(offsets[rows[pair]]), np.uint32(offsets[rows[pair] + 1])):
            if indices[np.uint32(entry)] == columns[pair]:
                entries[pair] = entry
                break


@compile_kernel
def _multiply_top_k(
    left: CsrArrays,
    right: CsrArrays,
    column_count: int,
    top_k: int,
    allowed: Mask,
    has_diagonal: bool,
    start: int,
    output: CsrArrays,
) -> int:
    """Fill `output` with the entry counts, columns and values of the rows from `start`. Return the number of entries.

    This is Gustavson's row-by-row product (1978) with a dense accumulator.
    """
    left_indptr, left_indices, left_data = left
    right_indptr, right_indices, right_data = right
    counts, columns, values = output
    sums = np.zeros(column_count, np.float32)
    last_visit = np.zeros(column_count, np.int32)  # one more than the last row that reached each column
    visited = np.zeros(column_count + 1, np.int32)
    candidate_values = np.zeros(column_count, np.float32)
    entry_count = 0
    for row in range(start, start + len(counts)):
        visited_count = 0
        for left_entry in range(left_indptr[row], left_indptr[row + 1]):
            inner = left_indices[left_entry]
            weight = left_data[left_entry]
            for right_entry in range(np.uint32(right_indptr[inner]), np.uint32(right_indptr[inner + 1])):
                column = np.uint32(right_indices[right_entry])
                sums[column] += weight * right_data[right_entry]
                visited[visited_count] = column
                visited_count += last_visit[column] != row + 1
                last_visit[column] = row + 1
        candidate_count = 0
        for column in visited[:visited_count]:
            if sums[column] > 0 and (has_diagonal or column != row) and (not len(allowed) or allowed[row, column]):
                visited[candidate_count] = column
                candidate_values[candidate_count] = sums[column]
                candidate_count += 1
            else:
                sums[column] = 0
        threshold, remaining_ties = _find_threshold(candidate_values[:candidate_count], top_k)
        for column in visited[:candidate_count]:
            remaining_ties -= sums[column] == threshold
            if sums[column] > threshold or (sums[column] == threshold and remaining_ties >= 0):
                columns[entry_count] = column
                values[entry_count] = sums[column]
                entry_count += 1
                counts[row - start] += 1
            sums[column] = 0
    return entry_count


@compile_loop_kernel
def _find_threshold(values: Floats, top_k: int) -> tuple[float, int]:
    """Return the smallest of the `top_k` largest values, and how many of those equal it; (0, 0) if all are kept.

    This is Hoare's quickselect, which reorders `values`.
    """
    if len(values) <= top_k:
        return 0.0, 0
    low, high = 0, len(values) - 1
    while low < high:
        pivot = values[top_k - 1]
        left, right = low, high
        while left <= right:
            while values[left] > pivot:
                left += 1
            while values[right] < pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left += 1
                right -= 1
        low = left if right < top_k - 1 else low
        high = right if left > top_k - 1 else high
    tie_count = 0
    for value in values[:top_k]:
        tie_count += value == values[top_k - 1]
    return values[top_k - 1], tie_count


@compile_kernel
def _multiply_masked(
    left: CsrArrays,
    right: CsrArrays,
    mask: CsrArrays,
    column_count: int,
    totals: Floats,
    max_terms: Floats,
    max_term_indices: Ints,
    start: int,
    end: int,
) -> None:
    """Fill the three output arrays, each [entries of `mask`], for the rows from `start` to `end`.

    Whether an entry of `right` is in the mask is unpredictable, so those that are get collected without a branch.
    """
    left_indptr, left_indices, left_data = left
    right_indptr, right_indices, right_data = right
    mask_indptr, mask_indices, _ = mask
    is_masked = np.zeros(column_count, np.uint8)
    entry_by_column = np.empty(column_count, np.uint32)
    matches = np.empty(_MATCH_BUFFER_SIZE, np.uint32)
    for row in range(start, end):
        first_entry, end_entry = mask_indptr[row], mask_indptr[row + 1]
        if first_entry == end_entry:
            continue
        for entry in range(first_entry, end_entry):
            is_masked[mask_indices[entry]], entry_by_column[mask_indices[entry]] = 1, entry
        for left_entry in range(left_indptr[row], left_indptr[row + 1]):
            inner, weight = left_indices[left_entry], left_data[left_entry]
            for block_start in range(right_indptr[inner], right_indptr[inner + 1], _MATCH_BUFFER_SIZE):
                match_count = np.uint64(0)
                block_end = min(block_start + _MATCH_BUFFER_SIZE, right_indptr[inner + 1])
                for right_entry in range(block_start, block_end):
                    matches[match_count] = right_entry
                    match_count += is_masked[np.uint32(right_indices[np.uint64(right_entry)])]
                for match in range(match_count):
                    matched = matches[match]
                    target = entry_by_column[np.uint32(right_indices[matched])]
                    term = weight * right_data[matched]
                    totals[target] += term
                    if term > max_terms[target]:
                        max_terms[target], max_term_indices[target] = term, inner
        for entry in range(first_entry, end_entry):
            is_masked[mask_indices[entry]] = 0


@compile_kernel
def _multiply_transposed(
    left: CsrArrays,
    right_transposed: CsrArrays,
    mask: CsrArrays,
    inner_count: int,
    totals: Floats,
    max_terms: Floats,
    max_term_indices: Ints,
    start: int,
    end: int,
) -> None:
    """Fill the three output arrays, each [entries of `mask`], for the rows from `start` to `end`."""
    left_indptr, left_indices, left_data = left
    right_indptr, right_indices, right_data = right_transposed
    mask_indptr, mask_indices, _ = mask
    left_row = np.zeros(inner_count, np.float32)
    for row in range(start, end):
        for left_entry in range(left_indptr[row], left_indptr[row + 1]):
            left_row[left_indices[left_entry]] = left_data[left_entry]
        for entry in range(mask_indptr[row], mask_indptr[row + 1]):
            column = mask_indices[entry]
            for right_entry in range(right_indptr[column], right_indptr[column + 1]):
                term = left_row[right_indices[right_entry]] * right_data[right_entry]
                totals[entry] += term
                if term > max_terms[entry]:
                    max_terms[entry], max_term_indices[entry] = term, right_indices[right_entry]
        for left_entry in range(left_indptr[row], left_indptr[row + 1]):
            left_row[left_indices[left_entry]] = 0


@compile_fastmath_kernel
def _multiply_pairs(left: Floats, right: Floats, rows: Ints, columns: Ints, products: Floats) -> None:
    for pair in range(len(rows)):
        row, column = rows[pair], columns[pair]
        if column != ABSENT:
            total = np.float32(0)
            for inner in range(left.shape[1]):
                total += left[row, inner] * right[column, inner]
            products[pair] = total


@compile_loop_kernel
def _multiply_dense(left: CsrArrays, right: CsrArrays, product: Floats) -> None:
    (left_starts, inner_indices, left_values), (right_starts, columns, right_values) = left, right
    for row in range(len(product)):
        for left_entry in range(left_starts[row], left_starts[row + 1]):
            inner, value = inner_indices[left_entry], left_values[left_entry]
            for entry in range(np.uint32(right_starts[inner]), np.uint32(right_starts[inner + 1])):
                product[row, np.uint32(columns[entry])] += value * right_values[entry]
