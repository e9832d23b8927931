"""Candidate generators: linear models with `scores = queries @ weights`, the form of most game strategies.

`queries` is [players, features] and `weights` is [features, games]. A feature is something known about a player, such
as a game in their history, a search term or a segment.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Literal, Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix
from graphrec.domain.reasons import Reason, create_reason
from graphrec.domain.row_entries import list_row_entries
from graphrec.games.interactions import Interactions
from graphrec.learning.batch_reasons import BatchReasons
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import count_row_entries, get_value
from graphrec.learning.sparse_products import (
    ScoreContributions,
    compute_dense_product,
    compute_masked_product,
    compute_reciprocal,
    gather_entries,
    to_csr32,
)
from graphrec.learning.strategy import Scores, mask_nonpositive_scores

_MAX_REASON_FEATURES = 10
_MIN_TERM_RATIO = 0.2


@dataclass(frozen=True)
class CandidateGenerator(ABC):
    """A model with `scores = queries @ weights`. A score is explained by its largest term that makes a reason."""

    weights: Sparse
    """[features, games]"""

    @abstractmethod
    def build_query_matrix(self, interactions: Interactions) -> Sparse:
        """Return the [players, features] query matrix."""

    @abstractmethod
    def format_reasons(
        self, interactions: Interactions, rows: Ints, features: Ints, games: Ints, /
    ) -> list[Reason | None]:
        """Return, for each of `rows`, the reason that says that its game is recommended because of its feature.

        All three are [pairs]. A reason is None if the feature says too little about the game to be named.
        """

    def get_reason_key(self) -> Hashable:
        """Return a value that is equal for generators whose `format_reasons` are the same function."""
        return id(self)

    def bind_reasons(self, interactions: Interactions, queries: Sparse) -> BatchReasons:
        """Return the function that explains a score by its largest term that makes a reason, if any does."""

        def explain_scores(rows: Ints, games: Ints) -> list[list[Reason]]:
            pairs, features = find_top_features(queries, self.weights, rows, games)
            reasons: list[list[Reason]] = [[] for _ in range(len(rows))]

            def try_terms(terms: Ints) -> None:
                term_pairs = pairs[terms]
                term_reasons = self.format_reasons(interactions, rows[term_pairs], features[terms], games[term_pairs])
                for pair, reason in zip(term_pairs.tolist(), term_reasons, strict=True):
                    if reason and not reasons[pair]:
                        reasons[pair] = [reason]

            is_largest = pairs.searchsorted(pairs) == np.arange(len(pairs))
            try_terms(np.flatnonzero(is_largest))  # These usually make a reason.
            is_pending = ~is_largest & np.array([not pair_reasons for pair_reasons in reasons])[pairs]
            if is_pending.any():
                try_terms(np.flatnonzero(is_pending))
            return reasons

        return BatchReasons(explain_scores)

    def fill_contributions(self, queries: Sparse, candidates: Sparse, output: ScoreContributions) -> None:
        """Write to an empty `output` the score, largest term and its feature of each entry of `candidates`."""
        compute_masked_product(queries, self.weights, candidates, output)

    def __call__(self, interactions: Interactions, eligible: Mask) -> Scores:
        """Return [players, games] scores, which are -inf where the product is not positive."""
        queries = self.build_query_matrix(interactions)
        values = mask_nonpositive_scores(compute_dense_product(queries, self.weights))
        return Scores(values, self.bind_reasons(interactions, queries))

    def has_high_weight(self, feature: int, game: int) -> bool:
        """Return True if the weight of `game` is at least the mean of the row `feature`."""
        return bool(get_value(self.weights, feature, game) >= self._min_high_weights[feature])

    @cached_property
    def _min_high_weights(self) -> Floats:
        """[features]: the mean of each row's stored weights, lowered so that rounding excludes no equal weights."""
        sums = self.weights.sum(axis=1, dtype=np.float64)
        return np.asarray(sums / np.maximum(count_row_entries(self.weights), 1) * (1 - 1e-4))


def vectorize_reason[Generator](
    format_reason: Callable[[Generator, Interactions, int, int, int], Reason | None],
) -> Callable[[Generator, Interactions, Ints, Ints, Ints], list[Reason | None]]:
    """Return `format_reasons`, given a method that takes one row, one feature and one game."""

    @wraps(format_reason)
    def format_reasons(
        generator: Generator, interactions: Interactions, rows: Ints, features: Ints, games: Ints
    ) -> list[Reason | None]:
        pairs = zip(rows.tolist(), features.tolist(), games.tolist(), strict=True)
        return [format_reason(generator, interactions, *pair) for pair in pairs]

    return format_reasons


def find_top_features(queries: Sparse, weights: Sparse, rows: Ints, games: Ints) -> tuple[Ints, Ints]:
    """Return the terms of `(queries @ weights)[rows, games]` that `select_top_terms` selects, ordered by pair.

    The first array has each term's index into `rows` and `games`, and the second its feature.
    """
    pairs, entries = list_row_entries(queries, rows)
    features = queries.indices[entries]
    top_terms = _order_top_terms(pairs, queries.data[entries] * gather_entries(weights, features, games[pairs]))
    return pairs[top_terms], features[top_terms]


def select_top_terms(features: Ints, terms: Floats) -> Ints:
    """Return the `features` of at most ten positive `terms`, largest first, down to a fifth of the largest."""
    return features[_order_top_terms(np.zeros(len(terms), np.int64), terms)]


def _order_top_terms(groups: Ints, terms: Floats) -> Ints:
    """Return the indices of the top `terms` of each of the ascending `groups`."""
    order = np.flatnonzero(terms > 0)
    order = order[np.lexsort((-terms[order], groups[order]))]
    starts = groups[order].searchsorted(groups[order])
    is_top = (np.arange(len(order)) - starts < _MAX_REASON_FEATURES) & (
        terms[order] > _MIN_TERM_RATIO * terms[order[starts]]
    )
    return order[is_top]


@register_type("history_weighting")
@dataclass(frozen=True)
class HistoryWeighting:
    """Converts histories to a [players, games] query matrix by weighting each of a player's games."""

    decay_rate: float = 0
    """The decay rate per day, as in `Interactions.compute_weights`."""
    position_decay: float = 1
    """A weight is multiplied by this once for each later game. With 0, only the latest games count."""
    normalization_power: float = 0
    """A row is divided by its sum to this power: 0 sums the games' contributions, and 1 averages them."""
    subset: Literal["all", "played", "unplayed", "rejected"] = "all"
    """Which games count. "rejected" selects the unweighted negative feedback."""

    def __call__(self, interactions: Interactions) -> Sparse:
        """Return the [players, games] query matrix."""
        if self.subset == "rejected":
            return interactions.negative_feedback
        weights = interactions.compute_weights(self.decay_rate)
        if self.position_decay != 1:
            weights = weights * self.position_decay**interactions.recency_ranks
        if self.subset != "all":
            weights = weights * ((interactions.hours > 0) == (self.subset == "played"))
        if self.normalization_power:
            row_factors = compute_reciprocal(interactions.sum_by_player(weights) ** self.normalization_power)
            weights = weights * row_factors[interactions.player_indices]
        return interactions.build_matrix(weights)


@register_type("item_item")
@dataclass(frozen=True)
class ItemItemModel(CandidateGenerator):
    """A generator whose features are the games in the player's history, so its weights are [games, games]."""

    history_weighting: HistoryWeighting = HistoryWeighting()
    reason_code: str = "history"

    def build_query_matrix(self, interactions: Interactions) -> Sparse:
        """Return the weighted histories, [players, games], which models with an equal weighting share."""
        return interactions.compute_once(self.history_weighting)

    def format_reasons(
        self, interactions: Interactions, rows: Ints, features: Ints, games: Ints
    ) -> list[Reason | None]:
        """Return the reason `reason_code` for each player's interaction with a game, where that lifts the other."""
        codes = [
            self.reason_code if is_lifted else None for is_lifted in interactions.find_lifted(features, games).tolist()
        ]
        return interactions.create_history_reasons(rows, features, codes)

    def get_reason_key(self) -> Hashable:
        """Return `reason_code`, as the reasons do not depend on the weights."""
        return self.reason_code


@register_type("global_ranking")
@dataclass(frozen=True)
class GlobalRanking(CandidateGenerator):
    """The same scores for every player: one constant feature, and weights of shape [1, games]."""

    reason_code: str

    @classmethod
    def from_scores(cls, values: Floats | Ints, reason_code: str) -> Self | None:
        """Return the ranking by `values` [games] divided by their maximum, or None if no value is positive."""
        if not (values > 0).any():
            return None
        return cls(to_csr32(sparse.csr_array(np.maximum(values, 0)[None] / values.max())), reason_code)

    def build_query_matrix(self, interactions: Interactions) -> Sparse:
        """Return a [players, 1] matrix of ones."""
        player_count = len(interactions)
        return build_csr_matrix(
            np.ones(player_count, np.float32), np.zeros(player_count, np.int32), np.arange(player_count + 1), 1
        )

    def format_reasons(
        self, interactions: Interactions, rows: Ints, features: Ints, games: Ints
    ) -> list[Reason | None]:
        """Return the reason `reason_code` for any pick, and for a ranking by demand only above its mean."""
        min_score = 0 if self.reason_code == "editors_pick" else self._min_high_weights[0]
        reason = create_reason(self.reason_code)
        return [reason if is_high else None for is_high in (self._dense_scores[games] >= min_score).tolist()]

    def fill_contributions(self, queries: Sparse, candidates: Sparse, output: ScoreContributions) -> None:
        """Look the candidates' scores up, since a sparse product would scan the whole catalogue."""
        output.total[:] = output.max_term[:] = self._dense_scores[candidates.indices]
        output.max_term_index[output.total > 0] = 0

    @cached_property
    def _dense_scores(self) -> Floats:
        return np.asarray(self.weights.toarray()[0])
