"""The weighted hybrid: `scores = sum_k a[k] * queries[k] @ weights[k]` over several candidate generators k.

It is a generator itself: the members' scaled query matrices are joined horizontally, and their weights vertically.
The member weights `a` are fitted on held-out games.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Sparse, build_csr_matrix
from graphrec.domain.reasons import Reason
from graphrec.games.generator import CandidateGenerator
from graphrec.games.interactions import Interactions
from graphrec.games.two_stage.validation import ValidationFold
from graphrec.learning.batch_reasons import map_by_source
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import count_row_entries, gather_values, get_entry_rows, join_rows, replace_values
from graphrec.learning.sparse_products import (
    compute_masked_product,
    compute_reciprocal,
    compute_top_k_product,
    prune_rows,
    to_csr32,
)

_MAX_GAMES_PER_FEATURE = 1000
"""Without this bound, a global ranking would make the cost of each list proportional to the catalogue's size."""


@dataclass(frozen=True)
class WeightedHybridConfig:
    """Hyperparameters of fitting the member weights."""

    candidates_per_member: int = 30
    iterations: int = 60
    min_score_fraction: float = 0.002
    """Keeps every member's weight positive, for players to whom the other members give no scores."""


_DEFAULT_CONFIG = WeightedHybridConfig()


@register_type("weighted_hybrid")
@dataclass(frozen=True)
class WeightedHybrid(CandidateGenerator):
    """A generator whose features are the concatenated features of its members."""

    weights: Sparse = field(init=False)
    members: dict[str, CandidateGenerator]
    member_weights: dict[str, float]

    def __post_init__(self) -> None:
        weights = sparse.vstack([_prune_long_rows(member.weights) for member in self.members.values()], format="csr")
        object.__setattr__(self, "weights", to_csr32(weights))

    def build_query_matrix(self, interactions: Interactions) -> Sparse:
        """Return the [players, all members' features] query matrix."""
        return self.join_queries(
            {name: member.build_query_matrix(interactions) for name, member in self.members.items()}
        )

    def join_queries(self, queries: dict[str, Sparse]) -> Sparse:
        """Return the members' matrices in `queries`, joined horizontally and multiplied by the member weights."""
        width = len(self._feature_weights)
        parts = [
            build_csr_matrix(part.data, part.indices + offset, part.indptr, width)
            for part, offset in zip(
                map(queries.__getitem__, self.members), self._feature_offsets.tolist(), strict=False
            )
        ]
        joined = join_rows(parts)
        return replace_values(joined, joined.data * self._feature_weights[joined.indices])

    def format_reasons(
        self, interactions: Interactions, rows: Ints, features: Ints, games: Ints
    ) -> list[Reason | None]:
        """Return the reasons of the members to which `features` belong."""
        sources = self._feature_offsets.searchsorted(features, side="right") - 1
        functions = [partial(member.format_reasons, interactions) for member in self.members.values()]
        return map_by_source(functions, sources, rows, features - self._feature_offsets[sources], games)

    @cached_property
    def _feature_offsets(self) -> Ints:
        return np.cumsum([0, *(member.weights.shape[0] for member in self.members.values())])

    @cached_property
    def _feature_weights(self) -> Floats:
        weights = np.array([self.member_weights.get(name, 0) for name in self.members], np.float32)
        return np.repeat(weights, np.diff(self._feature_offsets))


def _prune_long_rows(weights: Sparse) -> Sparse:
    if count_row_entries(weights).max(initial=0) > _MAX_GAMES_PER_FEATURE:
        return prune_rows(weights, _MAX_GAMES_PER_FEATURE)
    return weights


class MemberScores(NamedTuple):
    """Two [hits, members] arrays: each hit's scores, and the sums of scores over that player's pool.

    A pool is the union of the members' top games, and a hit is a held-out game in it.
    """

    hit_scores: Floats
    pool_sums: Floats


def score_members(
    members: dict[str, CandidateGenerator], fold: ValidationFold, config: WeightedHybridConfig = _DEFAULT_CONFIG
) -> MemberScores:
    """Return the scores of the held-out games of `fold`, which must have players, by `members` as fitted on it."""
    parts = [_score_held_out_games(members, batch, config.candidates_per_member) for batch in fold.batches]
    return MemberScores(*map(np.concatenate, zip(*parts, strict=True)))


def fit_member_weights(
    names: Sequence[str], fold_scores: Sequence[MemberScores], config: WeightedHybridConfig = _DEFAULT_CONFIG
) -> tuple[dict[str, float], dict[str, float]]:
    """Return, by name, each member's weight and its fraction of the held-out games' scores.

    The weights maximize the likelihood of the held-out games, if a player chooses among all members' candidates in
    proportion to the weighted sum. Multiplicative updates keep the weights non-negative.
    """
    hit_scores, pool_sums = map(np.concatenate, zip(*fold_scores, strict=True))
    mean_pool_sums = pool_sums.sum(axis=0) / np.maximum(np.count_nonzero(pool_sums, axis=0), 1)
    min_weights = config.min_score_fraction * compute_reciprocal(mean_pool_sums)
    weights = min_weights
    for _ in range(config.iterations):
        numerator = compute_reciprocal(hit_scores @ weights) @ hit_scores
        denominator = compute_reciprocal(pool_sums @ weights) @ pool_sums
        weights = weights * numerator * compute_reciprocal(denominator)
        mean_total = (pool_sums @ weights).sum() / max(len(pool_sums), 1)
        weights = np.maximum(weights * compute_reciprocal(mean_total), min_weights)
    fractions = weights * (compute_reciprocal(hit_scores @ weights) @ hit_scores) / max(len(hit_scores), 1)
    return dict(zip(names, weights.tolist(), strict=True)), dict(zip(names, fractions.tolist(), strict=True))


def _score_held_out_games(members: dict[str, CandidateGenerator], batch: ValidationFold, top_k: int) -> MemberScores:
    eligible = batch.eligible
    operands = [(member.build_query_matrix(batch.interactions), member.weights) for member in members.values()]
    top_scores = (compute_top_k_product(queries, weights, top_k, eligible) for queries, weights in operands)
    pool = to_csr32(sparse.csr_array(sum(top_scores)))
    score_columns = [compute_masked_product(queries, weights, pool).total for queries, weights in operands]
    scores = np.column_stack(score_columns).astype(np.float64).clip(min=0)  # A regression's can be negative.
    rows = get_entry_rows(pool)
    is_hit = gather_values(batch.relevance, pool) > 0
    pool_sums = np.column_stack([np.bincount(rows, column, len(batch)) for column in scores.T])
    return MemberScores(scores[is_hit], pool_sums[rows[is_hit]].astype(np.float64))
