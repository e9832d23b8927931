"""Gradient-boosted decision trees: fitted by LightGBM (Ke et al., NeurIPS 2017), and evaluated without it.

    score(x) = sum over trees of the value of the leaf that x reaches

Features are a [rows, features] array. NaN means unknown, and compares as lower than any number.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from graphrec.domain.arrays import Floats, Ints, Mask, build_csr_matrix
from graphrec.jit import compile_loop_kernel
from graphrec.learning.parallel import map_blocks
from graphrec.learning.serialization import register_type

_MISSING_VALUE = -1e30
_ROWS_PER_THREAD = 49_152
"""A batch of requests has fewer, and so starts no threads."""
_ROWS_PER_BLOCK = 768
_ROWS_PER_SIMD_STEP = 128
"""A block is padded to a multiple of this, so that its loops have no scalar remainder."""


class _BinnedSplits(NamedTuple):
    """The inner nodes of all trees, as tests of a feature's bin: the number of its thresholds that it exceeds.

    Indices are unsigned, so that the kernel skips the check for negative ones.
    """

    threshold_features: Any
    thresholds: Floats
    """These two are the distinct pairs of a feature and a threshold."""
    tree_starts: Any
    """[trees + 1]: each tree's first split."""
    features: Any
    """[splits]"""
    tests: Any
    """[splits, 3], in the smallest type that fits: the node and its left child within the tree, and the highest bin
    that goes left."""


@dataclass(frozen=True)
class GbdtConfig:
    """LightGBM's hyperparameters. Fitting costs about rows x features x trees, and scoring rows x trees x leaves."""

    tree_count: int = 200
    max_leaves: int = 31
    max_depth: int = 7
    learning_rate: float = 0.07
    min_leaf_rows: int = 40
    feature_fraction: float = 0.5
    """The fraction of the features that each tree may split on."""
    l2_regularization: float = 10.0
    """The L2 penalty on leaf values."""


@register_type("boosted_trees")
@dataclass(frozen=True)
class BoostedTrees:
    """The nodes of all trees, concatenated. A row moves to `left`, or to `left + 1` if it exceeds `threshold`.

    A leaf is its own child, and a node precedes its children. `roots` and `depths` are [trees], and the other arrays
    are [nodes].
    """

    roots: Ints
    depths: Ints
    feature: Ints
    threshold: Floats
    left: Ints
    value: Floats
    """A leaf's score; for an inner node, the mean score of the training rows that passed through it."""

    def predict_scores(self, features: Floats) -> Floats:
        """Return the raw scores, [rows]. For trees from `fit_classifier`, they are log-odds."""
        totals = np.zeros(len(features), np.float32)

        def score_rows(start: int, end: int) -> None:
            for block, leaves in self._iter_leaves(features[start:end]):
                _add_leaf_values(leaves, self.roots.view(np.uint32), self.value, totals[start:end][block])

        map_blocks(score_rows, len(features), _ROWS_PER_THREAD)
        return totals

    def predict_probabilities(self, features: Floats) -> Floats:
        """Return the logistic function of the raw scores, [rows]."""
        return np.asarray(expit(self.predict_scores(features)))

    def build_explainer(self, feature_groups: Ints) -> Callable[[Floats], Floats]:
        """Return a function that maps [..., features] to each feature group's contribution to a score, [..., groups].

        A split contributes the change in mean score along the row's path (Saabas, 2014). `feature_groups`, [features],
        numbers the groups from zero.
        """
        contributions = np.zeros((len(self.value), feature_groups.max() + 1), np.float32)
        inner_nodes = self._select_inner_nodes(self.roots)
        while len(inner_nodes):
            parents = np.tile(inner_nodes, 2)
            children = np.append(self.left[inner_nodes], self.left[inner_nodes] + 1)
            contributions[children] = contributions[parents]
            contributions[children, feature_groups[self.feature[parents]]] += self.value[children] - self.value[parents]
            inner_nodes = self._select_inner_nodes(children)

        def compute_contributions(features: Floats) -> Floats:
            rows = np.atleast_2d(features)
            nodes = np.empty((len(rows), len(self.roots)), np.int32)
            for block, leaves in self._iter_leaves(rows):
                np.add(leaves[:, : len(nodes[block])].T, self.roots, out=nodes[block])
            offsets = np.arange(len(rows) + 1) * len(self.roots)
            totals = (
                build_csr_matrix(np.ones(nodes.size, np.float32), nodes.ravel(), offsets, len(self.value))
                @ contributions
            )
            return np.asarray(totals.reshape(*features.shape[:-1], contributions.shape[1]))

        return compute_contributions

    def _iter_leaves(self, features: Floats) -> Iterator[tuple[slice, Ints]]:
        """Yield each block of the rows of `features`, with [trees, padded rows]: each one's leaf within the tree."""
        splits = self._binned_splits
        for start in range(0, len(features), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            row_count = len(features[block])
            columns = np.zeros((features.shape[1], row_count + -row_count % _ROWS_PER_SIMD_STEP), np.float32)
            columns[:, :row_count] = features[block].T
            leaves = np.zeros((len(self.roots), columns.shape[1]), splits.tests.dtype)
            _find_leaves(columns, splits, np.zeros(columns.shape, leaves.dtype), leaves)
            yield block, leaves

    def _select_inner_nodes(self, nodes: Ints) -> Ints:
        return np.asarray(nodes[self.left[nodes] != nodes])

    @cached_property
    def _binned_splits(self) -> _BinnedSplits:
        nodes = self._select_inner_nodes(np.arange(len(self.left)))
        features = self.feature[nodes]
        pairs, pair_indices = np.unique(np.column_stack([features, self.threshold[nodes]]), axis=0, return_inverse=True)
        roots = self.roots[self.roots.searchsorted(nodes, side="right") - 1]
        tests = np.column_stack(
            [nodes - roots, self.left[nodes] - roots, pair_indices - pairs[:, 0].searchsorted(features)]
        )
        return _BinnedSplits(
            threshold_features=pairs[:, 0].astype(np.uint32),
            thresholds=pairs[:, 1].astype(np.float32),
            tree_starts=nodes.searchsorted(np.append(self.roots, len(self.left))).astype(np.uint32),
            features=features.astype(np.uint32),
            tests=tests.astype(np.min_scalar_type(tests.max(initial=0) + 1)),
        )


def fit_classifier(
    features: Floats,
    labels: Mask | Floats,
    config: GbdtConfig,
    seed: int,
    weights: Floats | None = None,
    base_scores: Floats | None = None,
) -> BoostedTrees:
    """Return trees fitted by logistic loss, whose probabilities are calibrated. `labels`, [rows], are in [0, 1].

    With `base_scores`, [rows] of log-odds, the trees are a correction, to which the caller adds the base score.
    """
    # OpenMP reads this as it loads. Its default, to spin at each barrier, is many times slower if a core is busy.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    import lightgbm

    parameters = {
        "objective": "cross_entropy",
        "num_leaves": config.max_leaves,
        "max_depth": config.max_depth,
        "learning_rate": config.learning_rate,
        "min_data_in_leaf": config.min_leaf_rows,
        "feature_fraction": config.feature_fraction,
        "lambda_l2": config.l2_regularization,
        "max_bin": 63,
        "bin_construct_sample_cnt": 50_000,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    imputed_features = np.fmax(features, _MISSING_VALUE, dtype=np.float32)
    dataset = lightgbm.Dataset(
        imputed_features, np.asarray(labels, dtype=np.float32), weight=weights, init_score=base_scores
    )
    booster = lightgbm.train(parameters, dataset, num_boost_round=config.tree_count)
    return _flatten_trees([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]])


def _flatten_trees(trees: list[dict[str, Any]]) -> BoostedTrees:
    """Return LightGBM's nested trees as arrays in breadth-first order, in which siblings are adjacent."""
    roots, depths = [], []
    nodes: list[tuple[int, float, int, float]] = []
    for tree in trees:
        roots.append(len(nodes))
        queue = deque([(tree, 0)])
        while queue:
            node, depth = queue.popleft()
            if "leaf_value" in node:
                nodes.append((0, np.inf, len(nodes), node["leaf_value"]))
            else:
                left_child = len(nodes) + len(queue) + 1
                nodes.append((node["split_feature"], node["threshold"], left_child, node["internal_value"]))
                queue += [(node["left_child"], depth + 1), (node["right_child"], depth + 1)]
        depths.append(depth)
    features, thresholds, left_children, values = zip(*nodes, strict=True)
    return BoostedTrees(
        roots=np.array(roots, np.int32),
        depths=np.array(depths, np.int32),
        feature=np.array(features, np.int32),
        threshold=_round_down_to_float32(np.array(thresholds)),
        left=np.array(left_children, np.int32),
        value=np.array(values, np.float32),
    )


def _round_down_to_float32(thresholds: Floats) -> Floats:
    """Return the 32-bit thresholds that split 32-bit features exactly as the 64-bit `thresholds` do."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


@compile_loop_kernel
def _find_leaves(columns: Floats, splits: _BinnedSplits, bins: Any, leaves: Any) -> None:
    """Fill the zeroed `leaves`, [trees, rows]. `columns` and the zeroed buffer `bins` are [features, rows].

    Every split is applied to every row, and moves those that are at its node. That is more work than following each
    row's path, but on bytes SIMD does it for 32 rows at a time.
    """
    narrow, row_count = leaves.dtype.type, leaves.shape[1]
    for index in range(len(splits.thresholds)):
        feature, threshold = splits.threshold_features[index], splits.thresholds[index]
        for row in range(row_count):
            bins[feature, row] += narrow(columns[feature, row] > threshold)
    for tree in range(len(leaves)):
        for split in range(splits.tree_starts[tree], splits.tree_starts[tree + 1]):
            node, left, max_left_bin = splits.tests[split, 0], splits.tests[split, 1], splits.tests[split, 2]
            feature = splits.features[split]
            for row in range(row_count):
                current, child = leaves[tree, row], narrow(left + narrow(bins[feature, row] > max_left_bin))
                leaves[tree, row] = child if current == node else current


@compile_loop_kernel
def _add_leaf_values(leaves: Any, roots: Any, values: Floats, totals: Floats) -> None:
    """Add to `totals`, [rows], the `values` of `leaves`, [trees, padded rows], in the order of the trees."""
    for tree in range(len(roots)):
        root = roots[tree]
        for row in range(len(totals)):
            totals[row] += values[root + leaves[tree, row]]
