"""The compiled MIMLfast score of label j for bag X:

    f_j(X) = max over instances x of X and sub-concepts k of  w[j, k] . (W0^T x)

The instance and the sub-concept that attain the maximum are the label's key instance and key sub-concept.
`embedding` is W0, [features, m]. `concepts` is w, flattened to [(labels + 1) * K, m]; the last label is the dummy.
`points` is a buffer for one bag: its embedded instances, followed by its embedded shared features.
"""

from typing import Any

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.jit import compile_fastmath_loop_kernel
from graphrec.learning.sparse_products import CsrArrays, get_csr_arrays
from graphrec.props.embedding import add_embedding
from graphrec.props.miml.bags import Bags

type PackedBags = tuple[CsrArrays, CsrArrays, Ints]


def pack_bags(bags: Bags) -> PackedBags:
    """Return the fields of `bags` as the plain arrays that compiled functions accept."""
    return get_csr_arrays(bags.instances), get_csr_arrays(bags.shared), bags.starts.astype(np.int64, copy=False)


def allocate_points(bags: Bags, dimensions: int) -> Floats:
    """Return an uninitialized `points` buffer of shape [max bag size + 1, dimensions]."""
    return np.empty((np.diff(bags.starts).max(initial=0) + 1, dimensions), np.float32)


@compile_fastmath_loop_kernel
def embed_bag(bags: PackedBags, bag: int, embedding: Floats, points: Floats) -> int:
    """Fill `points` for the bag at index `bag`, and return its number of instances."""
    instances, shared, starts = bags
    bag_size: int = starts[bag + 1] - starts[bag]
    for i in range(points.shape[1]):
        points[bag_size, i] = 0
    add_embedding(shared, bag, embedding, points, bag_size)
    for instance in range(bag_size):
        for i in range(points.shape[1]):
            points[instance, i] = points[bag_size, i]
        add_embedding(instances, starts[bag] + instance, embedding, points, instance)
    return bag_size


@compile_fastmath_loop_kernel
def score_label(
    concepts: Floats, label: int, concepts_per_label: int, points: Floats, bag_size: int
) -> tuple[Any, int, int]:
    """Return the label's score, its key sub-concept's row in `concepts`, and its key instance."""
    first_concept = label * concepts_per_label
    best_score = np.float32(-np.inf)
    key_concept = first_concept
    key_instance = 0
    for concept in range(first_concept, first_concept + concepts_per_label):
        # Unrolled, so that four instances share each pass over the sub-concept's weights.
        for row0 in range(0, bag_size, 4):
            row1, row2, row3 = min(row0 + 1, bag_size - 1), min(row0 + 2, bag_size - 1), min(row0 + 3, bag_size - 1)
            score0 = score1 = score2 = score3 = np.float32(0)
            for i in range(points.shape[1]):
                weight = concepts[concept, i]
                score0 += weight * points[row0, i]
                score1 += weight * points[row1, i]
                score2 += weight * points[row2, i]
                score3 += weight * points[row3, i]
            score = max(max(score0, score1), max(score2, score3))
            if score > best_score:
                best_score = score
                key_concept = concept
                key_instance = (
                    row0 if score0 == score else row1 if score1 == score else row2 if score2 == score else row3
                )
    return best_score, key_concept, key_instance


@compile_fastmath_loop_kernel
def compute_squared_radius(points: Floats, bag_size: int) -> Any:
    """Return the maximum squared distance between an embedded instance and the embedded shared features."""
    squared_radius = np.float32(0)
    for instance in range(bag_size):
        squared_distance = np.float32(0)
        for i in range(points.shape[1]):
            squared_distance += (points[instance, i] - points[bag_size, i]) ** 2
        squared_radius = max(squared_radius, squared_distance)
    return squared_radius


@compile_fastmath_loop_kernel
def can_exceed_threshold(
    threshold: float,
    concepts: Floats,
    label: int,
    concepts_per_label: int,
    points: Floats,
    bag_size: int,
    squared_radius: float,
) -> bool:
    """Return False if the label's Cauchy-Schwarz bound, shared score + |w| * radius, is at most `threshold`."""
    first_concept = label * concepts_per_label
    for concept in range(first_concept, first_concept + concepts_per_label):
        shared_score = squared_norm = np.float32(0)
        for i in range(points.shape[1]):
            shared_score += concepts[concept, i] * points[bag_size, i]
            squared_norm += concepts[concept, i] * concepts[concept, i]
        if shared_score + np.sqrt(squared_norm * squared_radius) > threshold:
            return True
    return False


@compile_fastmath_loop_kernel
def compute_label_scores(
    bags: PackedBags,
    rows: Ints,
    embedding: Floats,
    concepts: Floats,
    concepts_per_label: int,
    points: Floats,
    scores: Floats,
    key_instances: Ints,
) -> None:
    """Fill `scores` and `key_instances`, each [rows, labels + 1], for the bags at the indices `rows`."""
    for index in range(len(rows)):
        bag_size = embed_bag(bags, rows[index], embedding, points)
        for label in range(scores.shape[1]):
            score, _, key_instance = score_label(concepts, label, concepts_per_label, points, bag_size)
            scores[index, label] = score
            key_instances[index, label] = key_instance


@compile_fastmath_loop_kernel
def add_pair_margins(
    bags: PackedBags,
    rows: Ints,
    labels: Ints,
    embedding: Floats,
    concepts: Floats,
    concepts_per_label: int,
    points: Floats,
    margins: Floats,
) -> None:
    """Add to `margins` the score of each pair of `rows` and `labels`, less the dummy label's. `rows` is grouped."""
    bag_size, dummy_score = len(points), np.float32(0)
    for pair in range(len(rows)):
        if pair == 0 or rows[pair] != rows[pair - 1]:
            bag_size = embed_bag(bags, rows[pair], embedding, points)
            dummy = len(concepts) // concepts_per_label - 1
            dummy_score = score_label(concepts, dummy, concepts_per_label, points, bag_size)[0]
        margins[pair] += score_label(concepts, labels[pair], concepts_per_label, points, bag_size)[0] - dummy_score
