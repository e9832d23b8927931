import tracemalloc

import numpy as np
from scipy import sparse

from graphrec.learning.concatenation import concatenate_batches


def test_dense_and_sparse_fields_are_concatenated_in_order_with_empty_batches():
    matrix = np.array([[0, 1.5, 0], [0, 0, 0], [2, 0, 3], [0, 4, 0]], np.float32)
    flags = np.array([True, False, False, True])
    spans = [slice(0, 1), slice(1, 1), slice(1, 4)]

    dense, csr, mask, no_columns = concatenate_batches(
        (np.asfortranarray(matrix[span]), sparse.csr_array(matrix[span]), flags[span], matrix[span, :0])
        for span in spans
    )

    np.testing.assert_array_equal(dense, matrix, strict=True)
    np.testing.assert_array_equal(csr.toarray(), matrix, strict=True)
    np.testing.assert_array_equal(mask, flags, strict=True)
    assert no_columns.shape == (4, 0)


def test_the_batches_are_not_held_beside_the_result():
    tracemalloc.start()
    try:
        [result] = concatenate_batches([np.ones(10_000)] for _ in range(100))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1.3 * result.nbytes
