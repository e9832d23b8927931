"""The compiled SGD step of MIMLfast and its variants. The arrays are described in `scoring`.

For a bag and a positive label j, sample among its n negative labels until one, k, violates the margin: f_k > f_j - 1.
If that takes v draws, the WARP rank weight is S = 1 + 1/2 + ... + 1/floor(n / v). After t updates the step size is
g = S g0 / (1 + mu g0 t). With each label's key instance x and key sub-concept w, and the old values on the right:

    w_j += g W0^T x_j      w_k -= g W0^T x_k      W0 += g (x_j w_j^T - x_k w_k^T)
"""

from typing import Any, NamedTuple

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.jit import compile_fastmath_loop_kernel
from graphrec.learning.sparse_products import CsrArrays
from graphrec.props.miml.scoring import PackedBags, can_exceed_threshold, compute_squared_radius, embed_bag, score_label

_MIN_NEGATIVES_FOR_BOUND = 16
"""With this many negative labels, most are far from the margin, and an upper bound is cheaper than their score."""


class StepSizes(NamedTuple):
    """The hyperparameters of an SGD step."""

    learning_rate: float
    """g0"""
    learning_rate_decay: float
    """mu"""
    max_norm: float
    """C: updated rows of w and W0 are clipped to this norm."""
    soft_threshold: float
    harmonic_numbers: Floats
    """[labels + 1]: 0, 1, 1 + 1/2 and so on."""


class SvrgSnapshot(NamedTuple):
    """The state of Sp-MIML's proximal SVRG step. Arrays with no rows select the plain step."""

    embedding: Floats
    """W0 at the snapshot."""
    mean_descent: Floats
    """[concepts, m]: minus the mean gradient of a positive label's sub-concept at the snapshot."""
    pruning_mask: Floats
    """[concepts, m]: zero for a pruned weight, else one."""


class StepBuffers(NamedTuple):
    """Preallocated working arrays of `run_sgd_steps`."""

    points: Floats
    embedding_deltas: Floats
    """[3, m]: g w_j, -g w_k, and their sum, which applies to the shared features."""
    last_sampled_steps: Ints
    """[labels + 1]: the step that last sampled each label, or -1."""


@compile_fastmath_loop_kernel
def run_sgd_steps(
    bags: PackedBags,
    labels: CsrArrays,
    steps: Ints,
    weights: tuple[Floats, Floats],
    update_count: int,
    step_sizes: StepSizes,
    snapshot: SvrgSnapshot,
    descent_sums: Floats,
    rng: np.random.Generator,
    buffers: StepBuffers,
) -> int:
    """Update `weights`, (W0, w), in place, and return the new `update_count`.

    `steps` is [n, 2]: a bag, and one of its positive labels or the dummy. If `descent_sums`, [concepts, m + 1], has
    rows, the weights do not change: minus each positive label's gradient is added to it, with a count in column m.
    """
    embedding, concepts = weights
    points, embedding_deltas, last_sampled_steps = buffers
    dummy_label = len(step_sizes.harmonic_numbers) - 1
    dimensions = embedding.shape[1]
    concepts_per_label = len(concepts) // (dummy_label + 1)
    label_starts = labels[0]
    for step in range(len(steps)):
        bag, label = steps[step, 0], steps[step, 1]
        bag_size = embed_bag(bags, bag, embedding, points)
        positive_score, positive_concept, positive_key = score_label(
            concepts, label, concepts_per_label, points, bag_size
        )
        negative_count = dummy_label - (label_starts[bag + 1] - label_starts[bag]) + (label != dummy_label)
        use_bound = negative_count >= _MIN_NEGATIVES_FOR_BOUND
        squared_radius = compute_squared_radius(points, bag_size) if use_bound else 0.0
        rank_weight = 0.0
        negative_concept, negative_key = positive_concept, positive_key
        for draw_count in range(1, negative_count + 1):
            negative = _get_negative_label(labels, bag, int(rng.random() * negative_count))
            is_repeat = last_sampled_steps[negative] == step
            last_sampled_steps[negative] = step
            if is_repeat:
                continue
            if use_bound and not can_exceed_threshold(
                positive_score - 1, concepts, negative, concepts_per_label, points, bag_size, squared_radius
            ):
                continue
            negative_score, negative_concept, negative_key = score_label(
                concepts, negative, concepts_per_label, points, bag_size
            )
            if negative_score > positive_score - 1:
                rank_weight = step_sizes.harmonic_numbers[negative_count // draw_count]
                break
        if rank_weight and len(descent_sums):
            for i in range(dimensions):
                descent_sums[positive_concept, i] += rank_weight * points[positive_key, i]
            descent_sums[positive_concept, dimensions] += 1
        elif rank_weight:
            update_count += 1
            initial_rate = step_sizes.learning_rate
            rate = np.float32(initial_rate / (1 + step_sizes.learning_rate_decay * initial_rate * update_count))
            step_size = np.float32(rank_weight) * rate
            concept_pair = positive_concept, negative_concept
            key_pair = positive_key, negative_key
            _update_concepts(concepts, concept_pair, points, key_pair, step_size, embedding_deltas)
            if len(snapshot.pruning_mask):
                embed_bag(bags, bag, snapshot.embedding, points)
                if label == dummy_label:  # With the SVRG correction, the dummy's score would fall below every label's.
                    step_size = rate = np.float32(0)
                _apply_svrg_correction(
                    concepts, concept_pair, points[positive_key], step_size, rate, snapshot, step_sizes.soft_threshold
                )
            _clip_row_norm(concepts, positive_concept, step_sizes.max_norm)
            _clip_row_norm(concepts, negative_concept, step_sizes.max_norm)
            _update_embedding(bags, bag, key_pair, embedding_deltas, embedding, step_sizes.max_norm)
    return update_count


@compile_fastmath_loop_kernel
def _get_negative_label(labels: CsrArrays, bag: int, index: int) -> int:
    """Return the label at `index` among those that `bag` does not have. The bag's labels must be sorted."""
    starts, columns, _ = labels
    for entry in range(starts[bag], starts[bag + 1]):
        index += columns[entry] <= index
    return index


@compile_fastmath_loop_kernel
def _update_concepts(
    concepts: Floats,
    concept_pair: tuple[int, int],
    points: Floats,
    key_pair: tuple[int, int],
    step_size: Any,
    embedding_deltas: Floats,
) -> None:
    """Update the positive and the negative sub-concept, and fill `embedding_deltas` from their old values."""
    for side in range(2):
        concept, key = concept_pair[side], key_pair[side]
        signed_step = -step_size if side else step_size
        for i in range(points.shape[1]):
            embedding_deltas[side, i] = signed_step * concepts[concept, i]
            concepts[concept, i] += signed_step * points[key, i]
    for i in range(points.shape[1]):
        embedding_deltas[2, i] = embedding_deltas[0, i] + embedding_deltas[1, i]


@compile_fastmath_loop_kernel
def _apply_svrg_correction(
    concepts: Floats,
    concept_pair: tuple[int, int],
    snapshot_point: Floats,
    step_size: Any,
    rate: Any,
    snapshot: SvrgSnapshot,
    soft_threshold: float,
) -> None:
    """Turn the plain step that the positive sub-concept has just taken into a proximal SVRG step."""
    positive, negative = concept_pair
    threshold = np.float32(soft_threshold)
    for i in range(len(snapshot_point)):
        weight = concepts[positive, i] - step_size * snapshot_point[i] + rate * snapshot.mean_descent[positive, i]
        concepts[positive, i] = (weight - min(max(weight, -threshold), threshold)) * snapshot.pruning_mask[positive, i]
        concepts[negative, i] *= snapshot.pruning_mask[negative, i]


@compile_fastmath_loop_kernel
def _update_embedding(
    bags: PackedBags, bag: int, key_pair: tuple[int, int], deltas: Floats, embedding: Floats, max_norm: float
) -> None:
    """Apply the three `deltas` to W0, and then clip the updated rows if any has exceeded `max_norm`."""
    instances, shared, starts = bags
    positive_row = starts[bag] + key_pair[0]
    negative_row = starts[bag] + key_pair[1]
    max_squared_norm = max(
        _add_outer_product(instances, positive_row, deltas[0], embedding),
        _add_outer_product(instances, negative_row, deltas[1], embedding),
        _add_outer_product(shared, bag, deltas[2], embedding),
    )
    if max_squared_norm > max_norm * max_norm:
        for rows, row in ((instances, positive_row), (instances, negative_row), (shared, bag)):
            row_starts, columns, _ = rows
            for entry in range(row_starts[row], row_starts[row + 1]):
                _clip_row_norm(embedding, np.int64(columns[entry]), max_norm)


@compile_fastmath_loop_kernel
def _add_outer_product(rows: CsrArrays, row: int, delta: Floats, embedding: Floats) -> Any:
    """Compute `embedding += outer(rows[row], delta)`, and return the maximum squared norm of the updated rows."""
    starts, columns, values = rows
    max_squared_norm = np.float32(0)
    for entry in range(starts[row], starts[row + 1]):
        feature, value = columns[entry], values[entry]
        squared_norm = np.float32(0)
        for i in range(len(delta)):
            updated = embedding[feature, i] + value * delta[i]
            embedding[feature, i] = updated
            squared_norm += updated * updated
        max_squared_norm = max(max_squared_norm, squared_norm)
    return max_squared_norm


@compile_fastmath_loop_kernel
def _clip_row_norm(table: Floats, row: Any, max_norm: float) -> None:
    squared_norm = np.float32(0)
    for i in range(table.shape[1]):
        squared_norm += table[row, i] * table[row, i]
    if squared_norm > max_norm * max_norm:
        scale = np.float32(max_norm / np.sqrt(squared_norm))
        for i in range(table.shape[1]):
            table[row, i] *= scale
