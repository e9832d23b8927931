import numpy as np

from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.embedding_index import EmbeddingIndex, find_embedding_neighbors


def normalize_vectors(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def test_neighbors_are_the_allowed_targets_with_positive_cosines():
    targets = np.array([[1, 0], [0.6, 0.8], [0.8, 0.6], [-1, 0], [0, 0]], np.float32)

    neighbors, cosines = EmbeddingIndex(targets).find_neighbors(targets[[0, 4]], 3, allowed=np.arange(5) > 0)

    assert neighbors.tolist() == [[2, 1, ABSENT], [ABSENT] * 3]
    np.testing.assert_allclose(cosines, [[0.8, 0.6, 0], [0, 0, 0]])


def test_a_large_index_finds_nearly_all_the_neighbors_of_an_exhaustive_search():
    rng = np.random.default_rng(0)
    targets = normalize_vectors(rng.normal(size=(100, 16)).repeat(150, axis=0) + 0.5 * rng.normal(size=(15_000, 16)))
    queries = targets[::75]
    expected = np.argsort(-queries @ targets.T, axis=1)[:, :10]

    found = find_embedding_neighbors(queries, targets, 10).toarray() > 0

    assert found.sum(axis=1).tolist() == [10] * len(queries)
    assert np.take_along_axis(found, expected, axis=1).mean() > 0.95
