import numpy as np

from graphrec.learning.sparse_products import compute_reciprocal


def test_a_weight_that_has_decayed_to_a_subnormal_number_has_no_reciprocal():
    weights = (0.5 ** np.array([1, 100, 130, 149, 200])).astype(np.float32)
    with np.errstate(over="raise", divide="raise"):
        assert compute_reciprocal(weights).tolist() == [2, 2**100, 0, 0, 0]
