"""Top-k selection, and the metrics of ranked lists.

`lists` is [rows, k] item indices, as `select_top_k` returns them. `truth` is [rows, items], and is nonzero at the
relevant items. A row with no relevant item has a precision, recall and NDCG of zero.
"""

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.vocabulary import ABSENT
from graphrec.jit import compile_kernel, compile_loop_kernel


@compile_loop_kernel
def _sift_down(values: Floats, heap: Ints, index: int, size: int) -> None:
    """Move the column at `index` of `heap[:size]` down, until it ranks after its children by `values`."""
    column = heap[index]
    while 2 * index + 1 < size:
        child = 2 * index + 1
        if child + 1 < size:
            left, right = heap[child], heap[child + 1]
            child += (values[right] < values[left]) | ((values[right] == values[left]) & (right > left))
        last = heap[child]
        if values[last] > values[column] or (values[last] == values[column] and last < column):
            break
        heap[index], index = last, child
    heap[index] = column


@compile_kernel
def select_top_k(scores: Floats, allowed: Mask, k: int) -> Ints:
    """Return each row's highest-scoring allowed columns, [rows, k], in descending order and padded with `ABSENT`.

    `scores` and `allowed` are [rows, columns]. A tie goes to the lower column. Minus infinity and NaN are never
    selected.
    """
    lists = np.full((len(scores), k), ABSENT, dtype=np.int64)
    for row in range(len(scores) if k else 0):
        values, heap = scores[row], lists[row]  # The root of the heap is the selected column that ranks last.
        count = column = 0
        while count < k and column < len(values):
            heap[count] = column
            count += (values[column] > -np.inf) & allowed[row, column]
            column += 1
        heap[count:] = ABSENT
        for index in range(count // 2 - 1, -1, -1):
            _sift_down(values, heap, index, count)
        threshold = values[heap[0]] if count else np.inf
        for later_column in range(column, len(values)):
            if values[later_column] > threshold and allowed[row, later_column]:
                heap[0] = later_column
                _sift_down(values, heap, 0, k)
                threshold = values[heap[0]]
        for end in range(count - 1, 0, -1):
            heap[0], heap[end] = heap[end], heap[0]
            _sift_down(values, heap, 0, end)
    return lists


def _find_hits(lists: Ints, truth: Sparse) -> Mask:
    """Return which entries of `lists` are relevant, [rows, k]."""
    rows, ranks = np.nonzero(lists != ABSENT)
    is_hit = np.zeros(lists.shape, dtype=bool)
    if len(rows):
        is_hit[rows, ranks] = truth[rows, lists[rows, ranks]] != 0
    return is_hit


def compute_precision(lists: Ints, truth: Sparse) -> Floats:
    """Return precision@k, [rows]: hits / k."""
    values: Floats = _find_hits(lists, truth).mean(axis=1)
    return values


def compute_recall(lists: Ints, truth: Sparse) -> Floats:
    """Return recall@k, [rows]: hits / relevant items."""
    values: Floats = _find_hits(lists, truth).sum(axis=1) / np.maximum(truth.count_nonzero(axis=1), 1)
    return values


def compute_ndcg(lists: Ints, truth: Sparse) -> Floats:
    """Return NDCG@k with binary relevance, [rows] (Järvelin and Kekäläinen, 2002).

    That is the sum over hits of 1 / log2(rank + 1), with ranks from 1, divided by the same sum for an ideal list.
    """
    discount = 1 / np.log2(np.arange(lists.shape[1]) + 2)
    ideal_hit_count = np.clip(truth.count_nonzero(axis=1), 1, len(discount))
    ideal_gain = np.cumsum(discount)[ideal_hit_count - 1]
    values: Floats = _find_hits(lists, truth) @ discount / ideal_gain
    return values


def compute_multilabel_metrics(relevant: Mask, predicted: Mask, label_counts: Ints) -> dict[str, Floats]:
    """Return the five multi-label metrics of Schapire and Singer (2000) by name, each [rows].

    Each row ranks its own number of labels, `label_counts`, at least one of which is relevant. Both masks are
    [rows, ranks], in ranked order, and False beyond the row's label count.
    """
    rows, ranks = np.nonzero(relevant)
    relevant_counts = np.bincount(rows, minlength=len(relevant))
    row_ends = np.cumsum(relevant_counts)
    relevant_above = np.arange(len(rows)) - (row_ends - relevant_counts)[rows]
    pair_counts = relevant_counts * (label_counts - relevant_counts)
    return {
        "Hamming loss": (relevant != predicted).sum(axis=1) / label_counts,
        "one-error": 1.0 - relevant[:, 0],
        "coverage": ranks[row_ends - 1].astype(np.float64),
        "ranking loss": np.bincount(rows, ranks - relevant_above) / np.maximum(pair_counts, 1),
        "average precision": np.bincount(rows, (relevant_above + 1) / (ranks + 1)) / relevant_counts,
    }
