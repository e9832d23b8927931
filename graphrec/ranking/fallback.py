"""The scorers that fill the ranks which a strategy leaves empty: by friends, tags and popularity, then any item."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix, compute_row_offsets
from graphrec.domain.event_types import INTEREST_TYPES
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.reasons import Reason, create_item_reason, create_reason
from graphrec.games.content_features import compute_tf_idf, find_informative_tags
from graphrec.learning.baselines import CATALOGUE_REASON, PopularityModel
from graphrec.learning.friends import FRIENDS_STRATEGY, score_friend_items
from graphrec.learning.sparse import binarize_matrix, get_value
from graphrec.learning.sparse_products import compute_dense_product, to_csr32
from graphrec.learning.sparse_scores import SparseScores
from graphrec.learning.strategy import ReasonFunction, Scorer, Scores, mask_nonpositive_scores
from graphrec.ranking.top_n import Tier

_MAX_SELECTED_FRACTION = 0.02
"""If at most this fraction of the items is eligible, as in a reranking, only those are scored by tags."""
_CHOICE_TYPES = INTEREST_TYPES - {"view", "click"}
_OWN_ITEM_WEIGHT = 1e-6
"""Scales an item's similarity to itself, so that a reason names another item whenever one is similar."""


@dataclass(frozen=True)
class TagSimilarityScorer:
    """The mean cosine between an item's TF-IDF tag vector and those of the items that a player showed interest in."""

    item_vectors: Sparse
    """[items, tags]. Each row has unit norm."""
    transposed_vectors: Sparse
    """[tags, items]."""
    is_informative: Mask
    """[tags]: True for the tags for which a reason may name an item that shares them."""

    @classmethod
    def from_items(cls, items: Items) -> TagSimilarityScorer:
        """Return the scorer for the tags of `items`."""
        tags = items.feature_tags
        item_vectors = compute_tf_idf(tags.matrix)
        return cls(item_vectors, item_vectors.T.tocsr(), find_informative_tags(items, tags.matrix, tags.group))

    def __call__(self, players: Players, eligible: Mask) -> Scores:
        """Return [players, items] scores, -inf where no tag is shared. Only an informative tag gives a reason."""
        liked = to_csr32(binarize_matrix(players.count_events(INTEREST_TYPES)))
        liked_counts = np.maximum(np.diff(liked.indptr), 1)

        @lru_cache(maxsize=1)
        def get_liked_vectors(row: int) -> tuple[Ints, Sparse]:
            liked_items = liked.indices[liked.indptr[row] : liked.indptr[row + 1]]
            return liked_items, self.item_vectors[liked_items]

        count_choices = cache(lambda: players.count_events(_CHOICE_TYPES))

        def describe_own_item(row: int, item: int) -> Reason:
            return create_reason("chosen_before" if get_value(count_choices(), row, item) else "viewed_before")

        def get_reasons(row: int, item: int) -> list[Reason]:
            liked_items, liked_vectors = get_liked_vectors(row)
            similarities = liked_vectors @ (self._get_dense_vector(item) * self.is_informative)
            if not similarities.any():
                return [describe_own_item(row, item)] if item in liked_items else []
            weights = np.where(liked_items == item, _OWN_ITEM_WEIGHT, 1)
            closest_item = liked_items[np.argmax(similarities * weights)]
            if closest_item == item:
                return [describe_own_item(row, item)]
            return [create_item_reason("tags_in_common", players.items, closest_item)]

        return self._score_mean_cosines(liked @ self.item_vectors, liked_counts, eligible, get_reasons)

    def _get_dense_vector(self, item: int) -> Floats:
        """Return [tags], in a fraction of the time of SciPy's indexing."""
        vectors = self.item_vectors
        entries = slice(vectors.indptr[item], vectors.indptr[item + 1])
        vector = np.zeros(vectors.shape[1], vectors.dtype)
        vector[vectors.indices[entries]] = vectors.data[entries]
        return vector

    def _score_mean_cosines(
        self, tag_sums: Sparse, liked_counts: Ints, eligible: Mask, reasons: ReasonFunction
    ) -> Scores:
        """Return the [players, items] scores for `tag_sums`, [players, tags]. Ineligible items may be left at -inf."""
        tag_sums.sort_indices()  # Both products then add in one order, so that a row does not depend on its batch.
        columns = np.flatnonzero(eligible.any(axis=0))
        if len(columns) > _MAX_SELECTED_FRACTION * eligible.shape[1]:
            values = compute_dense_product(tag_sums, self.transposed_vectors)
            values /= liked_counts[:, None]
            return Scores(mask_nonpositive_scores(values), reasons)
        values = (self.item_vectors[columns] @ tag_sums.toarray().T).T / liked_counts[:, None]
        rows, indices = np.nonzero(values > 0)
        offsets = compute_row_offsets(rows, len(eligible))
        return SparseScores(
            build_csr_matrix(values[rows, indices].astype(np.float32), columns[indices], offsets, eligible.shape[1]),
            reasons,
        )


def assign_zero_scores(players: Players, eligible: Mask) -> Scores:
    """Return a score of zero for every one of [players, items]."""
    return Scores(np.broadcast_to(np.float32(0), eligible.shape), lambda *_: [CATALOGUE_REASON])


def build_fallback_tiers(tag_scorer: Scorer, popularity_scorer: Scorer, is_popular_first: bool = False) -> list[Tier]:
    """Return the fallback tiers in order. `is_popular_first` is for requests that ask for the strategy `popular`."""

    def score_by_tags(players: Players, eligible: Mask) -> Scores:
        scores = tag_scorer(players, eligible)
        get_popularity = cache(lambda: popularity_scorer(players, eligible))

        def get_reasons(row: int, item: int) -> list[Reason]:
            return scores.reasons(row, item) or get_popularity().reasons(row, item)

        return scores.replace_reasons(get_reasons)

    tags = Tier("tags", score_by_tags)
    popular = Tier("popular", popularity_scorer)
    catalogue = Tier("catalogue", assign_zero_scores)
    friends = Tier(FRIENDS_STRATEGY, score_friend_items)
    return [popular, tags, catalogue] if is_popular_first else [friends, tags, popular, catalogue]


class EvaluationFallbacks:
    """The fallback tiers of an offline evaluation, with popularity counted among `training_players`."""

    def __init__(self, training_players: Players) -> None:
        items = training_players.items
        self.popular = PopularityModel.fit(training_players)
        self._tiers = build_fallback_tiers(TagSimilarityScorer.from_items(items), self.popular.bind_items(items))

    def build_tiers(self, scores: Scores) -> list[Tier]:
        """Return a tier that yields `scores`, followed by the fallback tiers."""
        return [Tier.from_scores("evaluated", scores), *self._tiers]
