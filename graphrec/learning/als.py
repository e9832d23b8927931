"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, ICDM 2008).

With confidences c [users, items], user factors x [users, rank] and item factors y [items, rank], it minimizes

    sum over all (u, i) of (1 + c[u, i]) * ((c[u, i] > 0) - x[u] . y[i])^2 + regularization * (|x|^2 + |y|^2)

Each half iteration first whitens the fixed factors. The term that all rows share is then the identity, so a conjugate
gradient step costs only the row's stored entries.
"""

from dataclasses import dataclass

import numpy as np

from graphrec.domain.arrays import Floats, Sparse
from graphrec.jit import compile_fastmath_kernel
from graphrec.learning.parallel import map_blocks
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse_products import CsrArrays, get_csr_arrays

_TRAINING_CG_STEPS = 3
_FOLD_IN_CG_STEPS = 12


@register_type("als_item_factors")
@dataclass(frozen=True)
class ItemFactors:
    """A fitted ALS model. User factors are not stored: they are folded in from each row's confidences."""

    factors: Floats
    """[items, rank], whitened: only their products with user factors and with each other are meaningful."""

    def compute_user_factors(self, confidence: Sparse) -> Floats:
        """Return the user factors, [rows, rank], for `confidence`, [rows, items]. The rows may be new."""
        user_factors = np.zeros((confidence.shape[0], self.factors.shape[1]), np.float32)
        return _solve_factors(confidence, self.factors, user_factors, _FOLD_IN_CG_STEPS)

    def predict(self, confidence: Sparse) -> Floats:
        """Return the predicted preferences, [rows, items]."""
        return self.compute_user_factors(confidence) @ self.factors.T


def fit_als(
    confidence: Sparse, rank: int = 64, regularization: float = 50, iterations: int = 6, seed: int = 0
) -> ItemFactors:
    """Return the item factors fitted to `confidence`, [users, items]. An iteration updates users, then items."""
    user_count, item_count = confidence.shape
    confidence_by_item = confidence.T.tocsr()
    user_factors: Floats = np.zeros((user_count, rank), np.float32)
    item_factors: Floats = np.random.default_rng(seed).standard_normal((item_count, rank), np.float32) / 10
    item_factors[np.diff(confidence_by_item.indptr) == 0] = 0
    for _ in range(iterations):
        _update_factors(confidence, item_factors, user_factors, regularization)
        _update_factors(confidence_by_item, user_factors, item_factors, regularization)
    _, inverse_cholesky = _compute_whitening(item_factors, regularization)
    return ItemFactors(item_factors @ inverse_cholesky.T)


def _compute_whitening(fixed: Floats, regularization: float) -> tuple[Floats, Floats]:
    """Return L and its inverse, both [rank, rank], where L L^T = fixed^T fixed + regularization * I."""
    cholesky = np.linalg.cholesky(fixed.T @ fixed + regularization * np.eye(fixed.shape[1]))
    return cholesky.astype(np.float32), np.linalg.inv(cholesky).astype(np.float32)


def _update_factors(confidence: Sparse, fixed: Floats, current: Floats, regularization: float) -> None:
    """Run a half iteration on `current`, in place, as the factors of a million users take hundreds of MB."""
    cholesky, inverse_cholesky = _compute_whitening(fixed, regularization)
    current @= cholesky
    _solve_factors(confidence, fixed @ inverse_cholesky.T, current, _TRAINING_CG_STEPS)
    current @= inverse_cholesky


def _solve_factors(confidence: Sparse, fixed: Floats, solution: Floats, step_count: int) -> Floats:
    """Refine `solution`, [rows, rank], in place, and return it. `fixed` must be whitened."""
    arrays = get_csr_arrays(confidence)
    map_blocks(
        lambda start, end: _run_conjugate_gradient(arrays, fixed, solution, step_count, start, end), len(solution)
    )
    return solution


@compile_fastmath_kernel
def _run_conjugate_gradient(
    confidence: CsrArrays, fixed: Floats, solution: Floats, step_count: int, start: int, end: int
) -> None:
    """Solve (I + sum of c y y^T) x = sum of (1 + c) y for rows `start` to `end`. Step 0 computes the first residual."""
    indptr, indices, data = confidence
    rank = solution.shape[1]
    residual = np.zeros(rank, np.float32)
    direction = np.zeros(rank, np.float32)
    product = np.zeros(rank, np.float32)  # the system's matrix times `direction`
    for row in range(start, end):
        x = solution[row]
        squared_residual = np.float32(1)
        for k in range(rank):
            direction[k] = x[k]
            residual[k] = 0
        for step in range(step_count + 1):
            for k in range(rank):
                product[k] = direction[k]
            for entry in range(indptr[row], indptr[row + 1]):
                y = fixed[indices[entry]]
                c = data[entry]
                coefficient = c * _compute_dot(y, direction) - (c + np.float32(1)) * np.float32(step == 0)
                for k in range(rank):
                    product[k] += coefficient * y[k]
            step_size = squared_residual / _compute_dot(direction, product) if step else np.float32(1)
            for k in range(rank):
                x[k] += step_size * direction[k] * np.float32(step > 0)
                residual[k] -= step_size * product[k]
            previous_squared = squared_residual
            squared_residual = _compute_dot(residual, residual)
            if squared_residual < 1e-10:
                break
            for k in range(rank):
                direction[k] = residual[k] + squared_residual / previous_squared * direction[k] * np.float32(step > 0)


@compile_fastmath_kernel
def _compute_dot(left: Floats, right: Floats) -> np.float32:
    total = np.float32(0)
    for k in range(len(left)):
        total += left[k] * right[k]
    return total
