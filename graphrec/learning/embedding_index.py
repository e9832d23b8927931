"""Nearest neighbors among dense unit vectors, by an inverted file (Sivic and Zisserman, 2003).

Spherical k-means divides the targets into cells. A query is compared only with the targets of its own cell and of the
cells nearest to that one, so its cost does not grow with the number of targets. Up to 3,600 targets, that is all.
"""

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.metrics import select_top_k
from graphrec.learning.sparse import iter_row_batches
from graphrec.learning.sparse_products import compute_reciprocal, to_csr32

_MEAN_CELL_SIZE = 300
_PROBED_CELL_COUNT = 12
_KMEANS_ITERATIONS = 3
_KMEANS_SAMPLE_STEP = 8
_MAX_BATCH_ENTRIES = 4_000_000


class EmbeddingIndex:
    """An index of `targets`, [targets, dimensions], whose rows have unit norm or are zero."""

    def __init__(self, targets: Floats) -> None:
        self._targets = targets
        indices = np.flatnonzero(targets.any(axis=1))
        self._centroids = _fit_centroids(targets[indices])
        cells = _assign_cells(targets[indices], self._centroids)
        self._members = np.split(
            indices[np.argsort(cells, kind="stable")], np.bincount(cells, minlength=len(self._centroids)).cumsum()[:-1]
        )
        self._probed_cells = np.argsort(-self._centroids @ self._centroids.T, kind="stable")[:, :_PROBED_CELL_COUNT]

    def find_neighbors(self, queries: Floats, top_k: int, allowed: Mask | None = None) -> tuple[Ints, Floats]:
        """Return the indices, padded with `ABSENT`, and the cosines of each query's nearest targets, [queries, top_k].

        Only positive cosines count. `allowed`, [targets], restricts the targets.
        """
        neighbors = np.full((len(queries), top_k), ABSENT)
        cosines = np.zeros(neighbors.shape, np.float32)
        cells = _assign_cells(queries, self._centroids)
        for cell in np.unique(cells):
            targets = np.concatenate([self._members[other] for other in self._probed_cells[cell]])
            targets = targets if allowed is None else targets[allowed[targets]]
            vectors = self._targets.take(targets, axis=0).T
            cell_rows = np.flatnonzero(cells == cell)
            for batch in iter_row_batches(len(cell_rows), len(targets), _MAX_BATCH_ENTRIES):
                values = queries[cell_rows[batch]] @ vectors
                selected = select_top_k(values, values > 0, top_k)
                rows, ranks = np.nonzero(selected != ABSENT)
                neighbors[cell_rows[batch[rows]], ranks] = targets[selected[rows, ranks]]
                cosines[cell_rows[batch[rows]], ranks] = values[rows, selected[rows, ranks]]
        return neighbors, cosines


def find_embedding_neighbors(queries: Floats, targets: Floats, top_k: int) -> Sparse:
    """Return [queries, targets] with each query's `top_k` highest positive cosines. A zero vector has none."""
    neighbors, cosines = EmbeddingIndex(targets).find_neighbors(queries, top_k)
    rows, ranks = np.nonzero(neighbors != ABSENT)
    entries = (cosines[rows, ranks], (rows, neighbors[rows, ranks]))
    return to_csr32(sparse.csr_array(entries, shape=(len(queries), len(targets))))


def _fit_centroids(vectors: Floats) -> Floats:
    """Return [cells, dimensions], fitted on a sample of `vectors`. If all cells would be probed, there is only one."""
    if len(vectors) <= _MEAN_CELL_SIZE * _PROBED_CELL_COUNT:
        return np.zeros((1, vectors.shape[1]), np.float32)
    sample = np.random.default_rng(0).permutation(vectors[::_KMEANS_SAMPLE_STEP])
    centroids = sample[: len(vectors) // _MEAN_CELL_SIZE]
    for _ in range(_KMEANS_ITERATIONS):
        sums = np.zeros_like(centroids)
        np.add.at(sums, _assign_cells(sample, centroids), sample)
        centroids = sums * compute_reciprocal(np.linalg.norm(sums, axis=1, keepdims=True))
    # An empty cell's centroid is zero, which would not be nearest to itself.
    return np.unique(centroids[centroids.any(axis=1)], axis=0)


def _assign_cells(vectors: Floats, centroids: Floats) -> Ints:
    cells = np.zeros(len(vectors), np.int64)
    for rows in iter_row_batches(len(vectors), len(centroids), _MAX_BATCH_ENTRIES):
        cells[rows] = (vectors[rows] @ centroids.T).argmax(axis=1)
    return cells
