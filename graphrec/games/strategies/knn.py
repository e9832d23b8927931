"""User-based and item-based k-nearest-neighbor collaborative filtering on time-decayed implicit scores.

With r the [players, games] scores and s the Pearson correlation with each neighbor:

    user-based: score(u, j) = mean(u) + sum_v s(u, v) (r[v, j] - mean(v)) / sum_v s(u, v), over neighbors v who have j
    item-based: score(u, j) = mean(j) + sum_i s(i, j) (r[u, i] - mean(i)) / sum_i s(i, j), over neighbors i that u has

Nearly constant scores, as with purchases alone, have no correlation. Then s is the cosine, and the score is
`sum_v s(u, v)` or `sum_i s(i, j) r[u, i]`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphrec.domain.arrays import Floats, Mask, Sparse
from graphrec.domain.event_types import OWNED
from graphrec.domain.reasons import Reason, create_reason
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import find_top_features
from graphrec.games.interactions import Interactions
from graphrec.learning.knn import center_rows, compute_row_means, find_cosine_neighbors, find_pearson_neighbors
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import binarize_matrix, replace_values, sample_rows
from graphrec.learning.sparse_products import compute_dense_product, compute_masked_product, to_csr32
from graphrec.learning.strategy import Scores, mask_nonpositive_scores


@dataclass(frozen=True)
class GameKnnConfig:
    """Hyperparameters of the user-based and item-based models."""

    neighbor_count: int = 50
    max_reference_entries: int = 300_000
    """The size of the sample of players' scores that the user-based model stores."""
    category_weight: float = 0.5
    """The fraction of an item-item similarity that is given by sharing a category."""
    min_score_variety: float = 0.05
    """Pearson is used if more than this fraction of the scores differ from the most frequent one."""


_DEFAULT_CONFIG = GameKnnConfig()


@register_type("game_user_knn")
@dataclass(frozen=True)
class GameUserKnn:
    """User-based kNN, which finds a player's neighbors at scoring time."""

    reference_scores: Sparse
    """[sampled players, games] of decayed scores, shuffled and without ids."""
    decay_rate: float
    uses_pearson: bool
    neighbor_count: int

    def __call__(self, interactions: Interactions, eligible: Mask) -> Scores:
        """Return [players, games] scores, which are -inf for games that no neighbor has."""
        scores = _compute_decayed_scores(interactions, self.decay_rate)
        compute_similarity = find_pearson_neighbors if self.uses_pearson else find_cosine_neighbors
        similarity = compute_similarity(scores, self.reference_scores, self.neighbor_count)
        values = mask_nonpositive_scores(compute_dense_product(similarity, binarize_matrix(self.reference_scores)))
        if self.uses_pearson:
            values = _predict_scores(
                compute_row_means(scores)[:, None], similarity @ self._reference_deviations, values
            )
        return Scores(values, lambda *_: [create_reason("similar_taste")])

    @cached_property
    def _reference_deviations(self) -> Sparse:
        return center_rows(self.reference_scores)


@register_type("game_item_knn")
@dataclass(frozen=True)
class GameItemKnn:
    """Item-based kNN with precomputed neighbors."""

    similarity: Sparse
    """[games, games]: column j holds the neighbors of game j."""
    means: Floats | None
    """[games] mean scores, or None if the similarity is the cosine."""
    decay_rate: float

    def __call__(self, interactions: Interactions, eligible: Mask) -> Scores:
        """Return [players, games] scores, which are -inf for games with no neighbor in the player's history."""
        scores = _compute_decayed_scores(interactions, self.decay_rate)
        queries = scores if self.means is None else binarize_matrix(scores)
        values = mask_nonpositive_scores(compute_dense_product(queries, self.similarity))
        if self.means is not None:
            centered_scores = replace_values(scores, scores.data - self.means[scores.indices])
            values = _predict_scores(self.means, centered_scores @ self.similarity, values)

        def explain_score(row: int, game: int) -> list[Reason]:
            _, sources = find_top_features(queries, self.similarity, np.array([row]), np.array([game]))
            return interactions.explain_by_sources(row, sources, game)

        return Scores(values, explain_score)


def fit_user_knn(dataset: GameDataset, config: GameKnnConfig = _DEFAULT_CONFIG) -> GameUserKnn | None:
    """Return the user-based model, or None if no player has two games."""
    scores = _compute_decayed_scores(dataset.interactions, dataset.decay_rate)[dataset.interactions.history_lengths > 1]
    rows = sample_rows(scores, config.max_reference_entries, dataset.seed)
    rows = np.random.default_rng(dataset.seed).permutation(rows)
    if not len(rows):
        return None
    uses_pearson = _has_varied_scores(dataset.interactions, config)
    return GameUserKnn(to_csr32(scores[rows]), dataset.decay_rate, uses_pearson, config.neighbor_count)


def fit_item_knn(dataset: GameDataset, config: GameKnnConfig = _DEFAULT_CONFIG) -> GameItemKnn | None:
    """Return the item-based model, or None if no game has a neighbor.

    If the catalogue has categories, each similarity is blended with an indicator of a shared category.
    """
    game_scores = to_csr32(_compute_decayed_scores(dataset.interactions, dataset.decay_rate).T)
    uses_pearson = _has_varied_scores(dataset.interactions, config)
    compute_similarity = find_pearson_neighbors if uses_pearson else find_cosine_neighbors
    similarity = compute_similarity(game_scores, None, config.neighbor_count)
    tags = dataset.item_features.tag_features
    categories = tags.matrix[:, tags.get_category_indices()]
    if categories.nnz:
        shares_category = compute_masked_product(categories, to_csr32(categories.T), similarity).total > 0
        weight = config.category_weight
        similarity = replace_values(similarity, (1 - weight) * similarity.data + weight * shares_category)
    if not similarity.nnz:
        return None
    return GameItemKnn(
        to_csr32(similarity.T), compute_row_means(game_scores) if uses_pearson else None, dataset.decay_rate
    )


def _compute_decayed_scores(interactions: Interactions, decay_rate: float) -> Sparse:
    return interactions.build_matrix(interactions.compute_weights(decay_rate) * OWNED)


def _has_varied_scores(interactions: Interactions, config: GameKnnConfig) -> bool:
    mode_count = np.bincount(interactions.scores.astype(np.int64)).max(initial=0)
    return bool(mode_count < (1 - config.min_score_variety) * len(interactions.scores))


def _predict_scores(means: Floats, weighted_deviations: Sparse, similarity_sums: Floats) -> Floats:
    return np.where(similarity_sums > 0, means + weighted_deviations.toarray() / similarity_sums, -np.inf)
