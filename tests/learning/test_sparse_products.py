import numpy as np
import pytest
from scipy import sparse

from graphrec.learning.knn import find_cosine_neighbors, find_pearson_neighbors
from graphrec.learning.sparse_products import (
    ScoreContributions,
    add_short_rows,
    compute_dense_product,
    compute_dot_products,
    compute_masked_product,
    compute_row_ranks,
    compute_top_k_product,
    fill_transposed_product,
    gather_entries,
)


def make_random_matrix(rows, columns, seed):
    """Return a sparse matrix of small integers, so that ties are common."""
    rng = np.random.default_rng(seed)
    return sparse.csr_array(rng.integers(1, 4, (rows, columns)) * (rng.random((rows, columns)) < 0.3))


@pytest.mark.parametrize("top_k", [1, 4, 50])
def test_the_top_k_product_keeps_the_largest_allowed_values(top_k):
    left, right = make_random_matrix(5000, 12, 0), make_random_matrix(12, 20, 1)
    allowed = np.random.default_rng(2).random((5000, 20)) < 0.8
    full_product = (left @ right).toarray() * allowed
    pruned = compute_top_k_product(left, right, top_k, allowed).toarray()
    assert (pruned == full_product)[pruned > 0].all()
    np.testing.assert_array_equal(np.sort(pruned)[:, -top_k:], np.sort(full_product)[:, -top_k:])
    assert (pruned > 0).sum(axis=1).max() <= top_k


def compute_transposed_product(left, right, mask):
    result = ScoreContributions.create_empty(mask.nnz)
    fill_transposed_product(left, right.T.tocsr(), mask, result)
    return result


@pytest.mark.parametrize("compute_product", [compute_masked_product, compute_transposed_product])
@pytest.mark.parametrize(("row_count", "column_count"), [(3000, 20), (3, 4000)])
def test_the_masked_product_gives_the_sum_and_its_largest_term(compute_product, row_count, column_count):
    left, right = make_random_matrix(row_count, 12, 0), make_random_matrix(12, column_count, 1)
    mask = make_random_matrix(row_count, column_count, 2)
    rows, columns = mask.nonzero()
    terms = left.toarray()[rows] * right.toarray().T[columns]
    result = compute_product(left, right, mask)
    np.testing.assert_array_equal(result.total, terms.sum(axis=1))
    np.testing.assert_array_equal(result.max_term, terms.max(axis=1))
    np.testing.assert_array_equal(result.max_term_index, np.where(terms.any(axis=1), terms.argmax(axis=1), -1))


def test_a_tie_in_a_rows_ranks_goes_to_the_earlier_entry():
    scores = sparse.csr_array([[2.0, 5, 2, 0], [0, 0, 0, 0], [0, -1, 0, 3]])
    assert compute_row_ranks(scores).tolist() == [1, 0, 2, 1, 0]


def test_a_dot_product_with_an_absent_column_is_zero():
    left, right = np.array([[1.0, 2], [3, 4]]), np.array([[5.0, 6], [7, 8]])
    assert compute_dot_products(left, right, np.array([1, 0, 1]), np.array([0, 1, -1])).tolist() == [39, 23, 0]


def test_cosine_neighbours_exclude_the_row_itself():
    rows = sparse.csr_array([[3.0, 4, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]])
    np.testing.assert_allclose(find_cosine_neighbors(rows, None, 2).toarray()[:2, :2], [[0, 0.8], [0.8, 0]])


def test_pearson_matches_numpy_where_rows_share_every_column():
    values = np.random.default_rng(0).random((8, 15)) + 1
    expected = np.maximum(np.corrcoef(values) - np.eye(8), 0)
    np.testing.assert_allclose(find_pearson_neighbors(sparse.csr_array(values), None, 8).toarray(), expected, atol=1e-5)


def test_row_sums_and_column_lookups_match_scipy():
    left, right = (sparse.random_array((30, 20), density=0.2, format="csr", rng=seed) for seed in (0, 1))
    rows = np.array([29, 0, 7, 7])

    np.testing.assert_allclose(add_short_rows(left, right).toarray(), (left + right).toarray(), rtol=1e-6)
    assert add_short_rows(left, right).nnz == (left + right).nnz
    for column in range(20):
        values = gather_entries(left, rows, np.full(len(rows), column))
        np.testing.assert_allclose(values, left.toarray()[rows, column], rtol=1e-6)


def test_the_dense_product_is_that_of_the_dense_matrices():
    left, right = (sparse.random_array(shape, density=0.2, rng=0, format="csr") for shape in ((9, 30), (30, 40)))
    np.testing.assert_allclose(compute_dense_product(left, right), left.toarray() @ right.toarray(), rtol=1e-5)
