"""Scores of games that have no players, predicted from their content.

Each game j is paired with the games i with players that are nearest to it by content. On the pairs whose j has players,
boosted trees learn P(j | i) from features that do not depend on j's own players. For a game j without players,

    score[j] = scale * sold_fraction[j] * sqrt(sum over the history's games i of weight[i] * P(j | i) ** 2)

`sold_fraction[j]` is the fraction of j's content neighbors that have players. It is low among games that never sell.
That score reaches few games. Where only games without players are eligible, all of them also get the `content` score,
weighted by the popularity of their proxies: the nearest games with players.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from graphrec.domain.arrays import Floats, Sparse
from graphrec.games.content_similarity import ContentKind, find_main_kinds
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import HistoryWeighting
from graphrec.games.strategies.content import ContentNeighborModel, TagModel, fit_content_model
from graphrec.learning.gbdt import GbdtConfig, fit_classifier
from graphrec.learning.sparse import filter_entries, gather_values, get_entry_rows, replace_values
from graphrec.learning.sparse_products import (
    compute_masked_product,
    compute_reciprocal,
    normalize_row_sums,
    prune_rows,
    scale_matrix,
    to_csr32,
)


@dataclass(frozen=True)
class UnsoldConfig:
    """Hyperparameters of the scores of games without players."""

    scale: float = 0.08
    """Converts the probability of ever having a game to the reranker's scale: the probability of a held-out game."""
    source_count: int = 30
    """The number of games with players that each game is paired with."""
    source_popularity_power: float = 0.15
    """Those are the games with the highest `cosine * popularity ** this`."""
    proxy_count: int = 8
    max_targets_per_source: int = 60
    min_training_pairs: int = 2000
    """With fewer pairs, no trees are fitted, and P(j | i) is the least-squares multiple of the squared cosine."""
    max_training_pairs: int = 300_000
    content_scale: float = 0.4
    proxy_popularity_power: float = 0.3
    """The `content` score is multiplied by `content_scale`, and by the proxies' mean popularity to this power."""


_DEFAULT_CONFIG = UnsoldConfig()
_GBDT_CONFIG = GbdtConfig(60, max_leaves=15, max_depth=5, learning_rate=0.15, min_leaf_rows=100, feature_fraction=0.7)
_SOLD_FRACTION_SHRINKAGE = 0.1
_CONFIDENCE_SHRINKAGE = 2


class UnsoldTrainer:
    """Fits the two models of games without players. Matrices are [targets, sources], and both axes are all games."""

    def __init__(self, dataset: GameDataset, config: UnsoldConfig = _DEFAULT_CONFIG) -> None:
        self._dataset = dataset
        self._config = config
        self._similarity = dataset.item_features.content_similarity
        self._popularity = dataset.popularity
        self._is_unsold = dataset.popularity == 0

    def fit_pair_model(self) -> ContentNeighborModel | None:
        """Return the model whose product is the squared score, or None if no unsold game is like a sold one."""
        if not self._is_unsold.any():
            return None
        factors = self._config.scale * self._compute_sold_fractions() * self._is_unsold
        weights = scale_matrix(replace_values(self._pairs, self._predict_probabilities()), row_factors=factors).power(2)
        weights = prune_rows(to_csr32(weights.T), self._config.max_targets_per_source)
        kinds = find_main_kinds(self._similarity.compute_partial_cosines(weights))
        is_similar = kinds != ContentKind.UNINFORMATIVE
        if not is_similar.any():
            return None
        weighting = HistoryWeighting(self._dataset.decay_rate)
        return ContentNeighborModel(filter_entries(weights, is_similar), weighting, kinds=kinds[is_similar])

    def fit_term_model(self) -> TagModel | None:
        """Return the weighted `content` model of the unsold games, or None if there are none or it has no terms."""
        model = fit_content_model(self._dataset) if self._is_unsold.any() else None
        if model is None:
            return None
        log_popularity = self._proxies @ np.log1p(self._popularity)
        factors = self._config.content_scale * np.exp(self._config.proxy_popularity_power * log_popularity)
        weights = filter_entries(model.weights, self._is_unsold[model.weights.indices])
        return replace(model, weights=scale_matrix(weights, column_factors=factors))

    @cached_property
    def _pairs(self) -> Sparse:
        priors = self._popularity**self._config.source_popularity_power
        return self._similarity.find_neighbors(np.arange(len(priors)), priors, self._config.source_count)

    @cached_property
    def _partial_cosines(self) -> Floats:
        return self._similarity.compute_partial_cosines(self._pairs)

    @cached_property
    def _proxy_weights(self) -> Sparse:
        """Each target's nearest sources, with the values `cosine ** 4`."""
        return prune_rows(replace_values(self._pairs, self._partial_cosines.sum(axis=1) ** 4), self._config.proxy_count)

    @cached_property
    def _proxies(self) -> Sparse:
        """`_proxy_weights` with rows that sum to 1."""
        return normalize_row_sums(self._proxy_weights)

    def _predict_probabilities(self) -> Floats:
        """Return P(target | source) at each entry of `_pairs`."""
        inverse_popularity = 1 / (self._popularity + _CONFIDENCE_SHRINKAGE)
        confidence = scale_matrix(self._dataset.cooccurrence, column_factors=inverse_popularity)
        entries = np.flatnonzero(~self._is_unsold[get_entry_rows(self._pairs)])
        entries = entries[:: 1 + len(entries) // self._config.max_training_pairs]
        labels = np.minimum(gather_values(confidence.sorted_indices(), self._pairs)[entries], 1)
        if len(entries) < self._config.min_training_pairs or not labels.any():
            squares = self._partial_cosines.sum(axis=1) ** 2
            slope = np.linalg.lstsq(squares[entries, None], labels)[0]
            return np.asarray(np.minimum(slope * squares, 1))
        features = self._build_features(self._dataset.prune_weights(confidence))
        weights = np.sqrt(self._popularity[self._pairs.indices[entries]])
        trees = fit_classifier(features[entries], labels, _GBDT_CONFIG, self._dataset.seed, weights)
        return trees.predict_probabilities(features)

    def _build_features(self, confidence: Sparse) -> Floats:
        """Return [entries of `_pairs`, features]. `confidence` holds the observed P(target | source)."""
        targets, sources = get_entry_rows(self._pairs), self._pairs.indices
        cosines = self._partial_cosines.sum(axis=1)
        proxy_sums = self._proxy_weights.sum(axis=1)
        log_popularity = np.log1p(self._popularity)
        proxy_confidence = compute_masked_product(self._proxies, confidence, self._pairs)
        columns = [
            cosines,
            log_popularity[sources],
            (self._proxies @ log_popularity)[targets],
            (self._proxies @ self._popularity)[targets],
            proxy_sums[targets],
            cosines**4 * compute_reciprocal(proxy_sums)[targets],
            proxy_confidence.total,
            proxy_confidence.max_term,
        ]
        return np.column_stack([self._partial_cosines, *columns]).astype(np.float32, copy=False)

    def _compute_sold_fractions(self) -> Floats:
        """Return [games]: the fraction of each one's neighbors that have players, shrunk towards that of all games."""
        weights = self._dataset.item_features.content_neighbors.power(3)
        is_sold = ~self._is_unsold
        sold_weights = weights @ is_sold + _SOLD_FRACTION_SHRINKAGE * is_sold.mean()
        return np.asarray(sold_weights / (weights.sum(axis=1) + _SOLD_FRACTION_SHRINKAGE))
