import numpy as np
from scipy import sparse

from graphrec.learning.grouped_products import compute_pair_products, compute_row_products


def test_grouped_products_equal_the_dense_ones():
    rng = np.random.default_rng(0)
    dense = (rng.random((12, 20)) * (rng.random((12, 20)) < 0.3)).astype(np.float32)
    dense[3] = 0
    groups = rng.integers(3, size=20).astype(np.int8)
    expected = np.einsum("ic,jc,cg->ijg", dense, dense, np.eye(3)[groups])
    vectors = sparse.csr_array(dense)
    pairs = sparse.csr_array(rng.random((12, 12)) < 0.4)

    np.testing.assert_allclose(compute_pair_products(vectors, groups, 3, pairs), expected[pairs.nonzero()], atol=1e-6)
    targets = np.array([7, 3, 0])
    np.testing.assert_allclose(compute_row_products(vectors, groups, 3, 5, targets), expected[5, targets], atol=1e-6)
