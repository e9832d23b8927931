"""The training data of game strategies, with cached intermediate results that several of them share."""

import operator
from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Sparse
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.result_cache import ResultCache
from graphrec.games.aggregates import (
    AggregateTotals,
    GramFactors,
    SampledRows,
    compute_max_row_entries,
    compute_popularity,
    compute_pruned_sum,
)
from graphrec.games.content_features import DerivedTags, TagFeatures, build_title_vectors, find_nearest_neighbors
from graphrec.games.content_similarity import ContentSimilarity
from graphrec.games.interactions import Interactions
from graphrec.games.lift import LiftedPairs, sum_weights_by_stratum
from graphrec.learning.content_vectors import ContentVectors
from graphrec.learning.sparse_products import prune_rows
from graphrec.learning.strategy import Aggregate

_MAX_NEIGHBORS = 300


@dataclass(frozen=True)
class ItemFeatures:
    """The catalogue and the other training inputs that do not change when events are held out."""

    items: Items
    keywords: DerivedTags
    picks: tuple[str, ...]
    """The ids of the editor's picks, best first."""
    unsampled_aggregates: AggregateTotals = field(default_factory=dict)
    """The aggregates over the players outside the training sample. Empty if there are none."""

    def restrict_to_sample(self, keywords: DerivedTags) -> Self:
        """Return a copy with `keywords` and no unsampled aggregates. It shares the cached values that still hold."""
        features = replace(self, keywords=keywords, unsampled_aggregates={})
        keyword_dependents = ("tag_features", "tag_similarity", "content_similarity")
        shared_names = ("title_vectors", "title_similarity", "content_vectors")
        for name in shared_names + keyword_dependents * (keywords == self.keywords):
            vars(features)[name] = getattr(self, name)
        return features

    @cached_property
    def tag_features(self) -> TagFeatures:
        """The games' tags, including review keywords."""
        return TagFeatures.from_items(self.items, [self.keywords])

    @cached_property
    def tag_similarity(self) -> Sparse:
        """[games, games]: each game's 20 highest cosines between TF-IDF tag vectors."""
        return find_nearest_neighbors(self.tag_features.vectors, top_k=20)

    @cached_property
    def content_neighbors(self) -> Sparse:
        """[games, games]: each game's 60 highest cosines between content vectors."""
        return self.content_similarity.find_neighbors(np.arange(len(self.items)), np.ones(len(self.items)), top_k=60)

    @cached_property
    def content_vectors(self) -> ContentVectors:
        """The vectors of the games' descriptions and embeddings."""
        return ContentVectors.fit(self.items)

    @cached_property
    def title_vectors(self) -> Sparse:
        """The [games, terms] TF-IDF vectors of the titles."""
        return build_title_vectors(self.items.names)

    @cached_property
    def content_similarity(self) -> ContentSimilarity:
        """The games' joined vectors of tags, titles, descriptions and embeddings."""
        return ContentSimilarity.from_blocks(self.tag_features, self.content_vectors, self.title_vectors)

    @cached_property
    def title_similarity(self) -> Sparse:
        """[games, games]: each game's 30 highest cosines between title vectors."""
        return find_nearest_neighbors(self.title_vectors, top_k=30)


@dataclass
class GameDataset(ResultCache):
    """The input of every game strategy's fit function: item features and the sampled players' interactions."""

    item_features: ItemFeatures
    interactions: Interactions
    seed: int = 0
    decay_rate: float = 0
    """The decay rate per day, as in `Interactions.compute_weights`."""
    has_real_times: bool = False
    """Whether the default is trained by the calendar, so that its generators and features read trends."""

    def replace_decay_rate(self, decay_rate: float) -> Self:
        """Return a copy with `decay_rate`. It shares the cached properties, which do not depend on the rate."""
        dataset = copy(self)
        dataset.decay_rate = decay_rate
        dataset._results = {}
        return dataset

    @property
    def players(self) -> Players:
        """The sampled players."""
        return self.interactions.players

    @cached_property
    def popularity(self) -> Floats:
        """[games]: the squared norm of each column of the weight matrix X; for purchases, the number of owners."""
        return np.asarray(self.sum_aggregate(compute_popularity))

    @cached_property
    def cooccurrence(self) -> Sparse:
        """[games, games]: X^T X without its diagonal; for purchases, the number of players who own both games."""
        return self.sum_gram_aggregate(_get_cooccurrence_factors)

    @cached_property
    def lifted_pairs(self) -> LiftedPairs:
        """The pairs of games in which the first lifts the second well above its popularity."""
        return LiftedPairs.from_counts(self.cooccurrence, self.popularity, self._stratum_sums, self.max_neighbors)

    @property
    def co_owner_counts(self) -> Floats:
        """[games]: the sum of each game's interaction weights over the players who also have another game."""
        return np.asarray(self._stratum_sums[1:, :-1].sum(axis=0), np.float32)

    @property
    def player_count(self) -> int:
        """The number of players who have any interaction, including those outside the sample."""
        return round(float(self._stratum_sums[:, -1].sum()))

    @cached_property
    def _stratum_sums(self) -> Floats:
        return np.asarray(self.sum_aggregate(_sum_stratum_weights))

    def prune_weights(self, weights: Sparse) -> Sparse:
        """Return `weights` with only the `max_neighbors` largest entries of each row."""
        return prune_rows(weights, self.max_neighbors)

    @property
    def max_neighbors(self) -> int:
        """The number of weights that an item-item model stores for each game."""
        return min(_MAX_NEIGHBORS, compute_max_row_entries(self.popularity) // 2 + 1)

    def sum_aggregate(self, aggregate: Callable[..., Any], *arguments: Hashable) -> Any:
        """Return the array or matrix `aggregate(interactions, *arguments)`, summed over all players."""
        return reduce(operator.add, self._collect_terms(aggregate, arguments))

    def sum_gram_aggregate(self, aggregate: Callable[..., GramFactors], *arguments: Hashable) -> Sparse:
        """Return the [games, games] product of an aggregate's factors over all players, pruned by cosine."""
        return compute_pruned_sum(
            self._collect_terms(aggregate, arguments),
            np.sqrt(self.popularity),
            compute_max_row_entries(self.popularity),
        )

    def stack_row_aggregate(self, aggregate: Callable[..., SampledRows]) -> Sparse:
        """Return an aggregate's rows for the sampled players, followed by those for a subset of the other players."""
        return sparse.vstack([term.rows for term in self._collect_terms(aggregate, ())], format="csr")

    def _collect_terms(self, aggregate: Callable[..., Any], arguments: tuple[Hashable, ...]) -> list[Any]:
        terms = [aggregate(self.interactions, *arguments)]
        if self.item_features.unsampled_aggregates:
            terms.append(self.item_features.unsampled_aggregates[aggregate, arguments])
        return terms


def _get_cooccurrence_factors(interactions: Interactions) -> GramFactors:
    return GramFactors(interactions.weight_matrix, interactions.weight_matrix)


def _sum_stratum_weights(interactions: Interactions) -> Floats:
    return sum_weights_by_stratum(interactions.weight_matrix)


AGGREGATES: tuple[Aggregate, ...] = ((_get_cooccurrence_factors, ()), (_sum_stratum_weights, ()))
"""The sums over players that this module reads."""
