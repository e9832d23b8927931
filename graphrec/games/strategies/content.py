"""Content-based strategies, which compare games with the player's by tags, titles, descriptions and embeddings."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from graphrec.domain.arrays import Ints, Sparse
from graphrec.domain.reasons import Reason, create_reason
from graphrec.domain.vocabulary import CategoricalColumn
from graphrec.games.content_similarity import ContentKind, ContentSimilarity, find_main_kinds
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import CandidateGenerator, HistoryWeighting, ItemItemModel, vectorize_reason
from graphrec.games.interactions import Interactions
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse_products import (
    ScoreContributions,
    fill_transposed_product,
    find_entries,
    normalize_row_sums,
    scale_matrix,
    to_csr32,
)

_MIN_TITLE_COSINE = 0.25
"""A reason calls two titles similar only from this cosine on."""
_SIMILARITY_REASON_CODES = {
    ContentKind.TAGS: "history_tags",
    ContentKind.MAKER: "history_tags",
    ContentKind.TITLE: "history_title",
    ContentKind.DESCRIPTION: "history_description",
    ContentKind.EMBEDDING: "history_content",
}
_TERM_REASON_CODES = {ContentKind.DESCRIPTION: "library_description", ContentKind.EMBEDDING: "library_content"}


@register_type("content_neighbors")
@dataclass(frozen=True, kw_only=True)
class ContentNeighborModel(ItemItemModel):
    """An item-item model of similar games. A reason says in what they are similar."""

    kinds: Ints
    """[entries of `weights`]: the `ContentKind` that a reason names, or `UNINFORMATIVE` for none."""

    @classmethod
    def from_weights(cls, dataset: GameDataset, weights: Sparse, kinds: Ints) -> Self | None:
        """Return the model `history @ weights / sqrt(sum(history))`, or None if `weights` [games, games] is empty."""
        weighting = HistoryWeighting(dataset.decay_rate, normalization_power=0.5)
        return cls(weights, weighting, kinds=kinds.astype(np.int8)) if weights.nnz else None

    def format_reasons(
        self, interactions: Interactions, rows: Ints, features: Ints, games: Ints
    ) -> list[Reason | None]:
        """Return reasons that name the player's games in `features`, where each is similar to its game or lifts it."""
        kinds = self.kinds[find_entries(self.weights, features, games)].tolist()
        codes = [
            _SIMILARITY_REASON_CODES.get(kind, self.reason_code if is_lifted else None)
            for kind, is_lifted in zip(kinds, interactions.find_lifted(features, games).tolist(), strict=True)
        ]
        return interactions.create_history_reasons(rows, features, codes)

    def get_reason_key(self) -> Hashable:
        """Return a key of its own, as the reasons depend on `kinds`."""
        return id(self)


def fit_title_similarity(dataset: GameDataset) -> ContentNeighborModel | None:
    """Return an item-item model of TF-IDF title cosines, which finds the rest of a series and a game's add-ons."""
    cosines = dataset.item_features.title_similarity
    return ContentNeighborModel.from_weights(dataset, cosines, ContentKind.TITLE * (cosines.data >= _MIN_TITLE_COSINE))


def fit_tag_similarity(dataset: GameDataset) -> ContentNeighborModel | None:
    """Return an item-item model of TF-IDF tag cosines."""
    cosines = dataset.item_features.tag_similarity
    kinds = find_main_kinds(dataset.item_features.content_similarity.compute_partial_cosines(cosines))
    return ContentNeighborModel.from_weights(dataset, cosines, kinds)


@register_type("tag_model")
@dataclass(frozen=True)
class TagModel(CandidateGenerator):
    """A generator whose features are tags or other terms: `scores = history @ game_terms @ weights`."""

    game_terms: Sparse
    """[games, terms]"""
    tag_names: CategoricalColumn
    """[terms]: the name of each informative tag, and otherwise null."""
    reason_codes: CategoricalColumn
    """[terms]: the code of each term's reason, or null if it is uninformative."""
    history_weighting: HistoryWeighting

    def build_query_matrix(self, interactions: Interactions) -> Sparse:
        """Return [players, terms]: the weighted sum of the vectors of each player's games."""
        return interactions.compute_once(self.history_weighting) @ self.game_terms

    def fill_contributions(self, queries: Sparse, candidates: Sparse, output: ScoreContributions) -> None:
        """Read each candidate's terms, since a term's games grow with the catalogue."""
        fill_transposed_product(queries, self._transposed_weights, candidates, output)

    @cached_property
    def _transposed_weights(self) -> Sparse:
        return to_csr32(self.weights.T)

    @vectorize_reason
    def format_reasons(self, interactions: Interactions, row: int, feature: int, game: int) -> Reason | None:
        """Return the reason of the term `feature`, if it has one."""
        code, tag = self.reason_codes[feature], self.tag_names[feature]
        if code is None or (code == "popular_in_tag" and not self.has_high_weight(feature, game)):
            return None
        return create_reason(code) if tag is None else create_reason(code, tags=(tag,))


def fit_content_model(dataset: GameDataset) -> TagModel | None:
    """Return a model that scores a game by its mean cosine with the player's games.

    The cosine is over tags, which include review keywords, descriptions and embeddings.
    """
    tags = dataset.item_features.tag_features
    similarity = ContentSimilarity.from_blocks(tags, dataset.item_features.content_vectors, titles=None)
    if not similarity.vectors.nnz:
        return None
    other_kinds = similarity.term_kinds[len(tags.names) :].tolist()
    names = CategoricalColumn.from_values([*tags.informative_names, *[None] * len(other_kinds)])
    codes = ["library_tags" if name else None for name in tags.informative_names]
    codes += map(_TERM_REASON_CODES.get, other_kinds)
    weighting = HistoryWeighting(dataset.decay_rate, normalization_power=1)
    vectors = similarity.vectors
    return TagModel(to_csr32(vectors.T), vectors, names, CategoricalColumn.from_values(codes), weighting)


def fit_category_popularity(dataset: GameDataset) -> TagModel | None:
    """Return a model that sums over categories the player's fraction of interest times the game's of popularity."""
    tags = dataset.item_features.tag_features
    categories = tags.get_category_indices()
    game_categories = to_csr32(tags.matrix[:, categories])
    popularity = to_csr32(scale_matrix(game_categories, row_factors=dataset.popularity).T)
    popularity.eliminate_zeros()
    if not popularity.nnz:
        return None
    weights = normalize_row_sums(popularity)
    names = [tags.informative_names[tag] for tag in categories]
    codes = CategoricalColumn.from_values(["popular_in_tag" if name else None for name in names])
    weighting = HistoryWeighting(dataset.decay_rate, normalization_power=1)
    return TagModel(weights, game_categories, CategoricalColumn.from_values(names), codes, weighting)
