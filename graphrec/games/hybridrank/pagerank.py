"""Personalized PageRank on shared tags: solves `r = damping * F r + (1 - damping) * d` without building F.

F [games, games] holds the total weight of the tags that two games share, with a zero diagonal and columns that sum to
one. Its size would be quadratic in the catalogue's, so the solver works on the game-tag incidence matrix.
"""

from functools import cached_property

import numpy as np

from graphrec.domain.arrays import Floats, Sparse
from graphrec.learning.parallel import map_blocks
from graphrec.learning.sparse import count_column_entries
from graphrec.learning.sparse_products import compute_reciprocal, scale_matrix, to_csr32

_TOLERANCE = 1e-6
_BLOCK_SIZE = 32


class TagPageRank:
    """A solver for one binary `game_tags` [games, tags] matrix, `tag_weights` [tags] and `damping`."""

    def __init__(self, game_tags: Sparse, tag_weights: Floats, damping: float) -> None:
        shared_tags = np.flatnonzero((count_column_entries(game_tags) > 1) & (tag_weights > 0))
        self._game_tags = to_csr32(game_tags[:, shared_tags])
        self._tag_weights = tag_weights[shared_tags]
        self._damping = damping
        self._tag_sizes = count_column_entries(self._game_tags)
        # The diagonal and the column sums of the shared-tag matrix, before its diagonal is removed.
        self._self_weights = self._game_tags @ self._tag_weights
        self._total_weights = self._game_tags @ (self._tag_weights * self._tag_sizes)

    def __call__(self, restarts: Floats) -> Floats:
        """Return r [rows, games] for `restarts` of that shape, with each nonzero row scaled to sum to one."""
        blocks = map_blocks(lambda start, end: self._solve_block(restarts[start:end]), len(restarts), _BLOCK_SIZE)
        ranks = np.concatenate(blocks)
        return np.asarray(ranks * compute_reciprocal(ranks.sum(axis=1, keepdims=True)), dtype=np.float32)

    def _solve_block(self, restarts: Floats) -> Floats:
        """Return r by conjugate gradients. A converged row is not updated further, so none depends on its block."""
        sqrt_degree, diagonal, incidence = self._symmetric_system
        transposed_incidence = incidence.T
        residual = np.ascontiguousarray(restarts.T / sqrt_degree, dtype=np.float32)
        solution = np.zeros_like(residual)
        direction = residual.copy()
        error = _compute_column_dots(residual, residual)
        max_error = _TOLERANCE**2 * error
        while (is_active := error > max_error).any():
            product = diagonal * direction
            product -= incidence @ (transposed_incidence @ direction)
            step_size = is_active * error * compute_reciprocal(_compute_column_dots(direction, product))
            solution += step_size * direction
            residual -= step_size * product
            previous_error = error
            error = _compute_column_dots(residual, residual)
            direction *= is_active * error * compute_reciprocal(previous_error)
            direction += residual
        return np.ascontiguousarray(np.maximum(solution * sqrt_degree, 0).T)

    @cached_property
    def _symmetric_system(self) -> tuple[Floats, Floats, Sparse]:
        """The terms of `(diagonal - incidence incidence^T) x = d / sqrt_degree`, where `r = sqrt_degree * x`."""
        degree = np.where(self._total_weights > 0, self._total_weights - self._self_weights, 1)
        incidence = scale_matrix(
            self._game_tags, row_factors=degree**-0.5, column_factors=np.sqrt(self._damping * self._tag_weights)
        )
        diagonal = 1 + self._damping * self._self_weights / degree
        return np.sqrt(degree, dtype=np.float32)[:, None], diagonal.astype(np.float32)[:, None], incidence


def _compute_column_dots(left: Floats, right: Floats) -> Floats:
    """Each column is summed contiguously, so that its rounding does not depend on the number of columns."""
    return np.asarray(np.multiply(left.T, right.T, order="C").sum(axis=1))
