"""The HybridRank model (Chow, Foo and Manai, CBRecSys 2014), and its scorer for a live catalogue.

For each action (view, install, play), M [games, players] counts the events, and U = M M^T without its diagonal. The
restart vector d [games] sums the normalized U of each game in the player's history. F [games, games] holds the weights
of shared tags. The scores r [games] solve `r = damping * F r + (1 - damping) * d`.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.event_types import FAVOURITE
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.reasons import Reason, create_item_reason, create_reason
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.aggregates import GramFactors
from graphrec.games.cold_start import ItemAlignment, exclude_negative_feedback
from graphrec.games.content_features import (
    AGE_RATING,
    CATEGORY_GROUPS,
    PRICE_BAND,
    DerivedTags,
    TagFeatures,
)
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import find_top_features
from graphrec.games.hybridrank.pagerank import TagPageRank
from graphrec.games.interactions import ACTIONS, Interactions
from graphrec.games.lift import LiftedPairs
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import compute_idf, count_column_entries, count_row_entries
from graphrec.learning.sparse_products import compute_dense_product, compute_reciprocal, scale_matrix
from graphrec.learning.strategy import Aggregate, Scores, mask_nonpositive_scores

_PUBLISHED_GROUP_WEIGHTS = {"developer": 0.2, PRICE_BAND: 0.05, AGE_RATING: 0.1, "in_app_goods": 0.05}
_PUBLISHED_GROUP_WEIGHTS |= dict.fromkeys(sorted(CATEGORY_GROUPS), 0.3)
_DEFAULT_GROUP_WEIGHT = 0.3
_PLAYER_RESTART_FRACTION = 0.3
"""In a list of similar games, the fraction of the restart vector that comes from the player's history."""
_MAX_TAGS_IN_REASON = 3


@register_type("hybridrank_weights")
@dataclass(frozen=True)
class HybridRankConfig:
    """Hyperparameters of HybridRank. The defaults are the published values."""

    damping: float = 0.85
    group_weights: dict[str, float] = field(default_factory=_PUBLISHED_GROUP_WEIGHTS.copy)
    idf_power: float = 0
    """A tag's weight is its group's weight times its inverse document frequency to this power."""
    action_weights: tuple[float, ...] = (1.0,) * len(ACTIONS)
    popularity_power: float = 0
    """Each entry of U is divided by its target game's popularity to this power."""
    cooccurrence_power: float = 1
    """After the popularity correction, each entry of U is raised to this power."""

    def get_group_weight(self, group: str) -> float:
        """Return the weight of the tag group `group`, or 0.3 if it has none."""
        return self.group_weights.get(group, _DEFAULT_GROUP_WEIGHT)

    def compute_tag_weights(self, tags: TagFeatures) -> Floats:
        """Return the [tags] weights."""
        group_weights = np.array([self.get_group_weight(group) for group in tags.groups.vocabulary])
        return np.asarray(group_weights[tags.groups.codes] * compute_idf(tags.matrix) ** self.idf_power)

    def normalize_cooccurrence(self, cooccurrence: tuple[Sparse, ...], popularity: Floats) -> list[Sparse]:
        """Return each action's corrected U [games, games], with rows that sum to the action's weight."""
        matrices = []
        for counts, weight in zip(cooccurrence, self.action_weights, strict=False):
            corrected = scale_matrix(counts, column_factors=np.maximum(popularity, 1) ** -self.popularity_power)
            corrected.data **= self.cooccurrence_power
            matrices.append(scale_matrix(corrected, row_factors=weight * compute_reciprocal(corrected.sum(axis=1))))
        return matrices


@register_type("hybridrank")
@dataclass(frozen=True)
class HybridRank:
    """The stored model. `HybridRank()` is untrained, and scores by tags alone."""

    ids: tuple[str, ...] = ()
    cooccurrence: tuple[Sparse, ...] = ()
    """U [games, games] for each action."""
    popularity: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    config: HybridRankConfig = field(default_factory=HybridRankConfig)
    derived_tags: tuple[DerivedTags, ...] = ()
    lifted_pairs: LiftedPairs | None = None

    @classmethod
    def from_dataset(cls, dataset: GameDataset) -> Self:
        """Return the model with the co-occurrence counts of `dataset` and the published hyperparameters."""
        cooccurrence = tuple(dataset.sum_gram_aggregate(_build_action_factors, action) for action in ACTIONS)
        ids = dataset.item_features.items.ids.ids
        return cls(ids, cooccurrence, dataset.popularity, lifted_pairs=dataset.lifted_pairs)

    def bind_items(self, items: Items) -> HybridRanker:
        """Return a scorer that uses the tags of the catalogue `items`."""
        return HybridRanker(self, items, TagFeatures.from_items(items, self.derived_tags))


class HybridRanker:
    """Scores the live catalogue for players, or for similarity to one game."""

    def __init__(self, model: HybridRank, items: Items, tags: TagFeatures) -> None:
        self._items = items
        self._tags = tags
        self._lifted_pairs = model.lifted_pairs
        self._alignment = ItemAlignment(model.ids, model.popularity, items)
        self._tag_weights = model.config.compute_tag_weights(tags)
        self._damping = model.config.damping
        self._tag_sizes = count_column_entries(tags.matrix)
        self._pagerank = TagPageRank(tags.matrix, self._tag_weights, self._damping)
        self._cooccurrence = model.config.normalize_cooccurrence(model.cooccurrence, model.popularity)
        neighbor_counts = sum(map(count_row_entries, self._cooccurrence), np.zeros(len(model.ids)))
        self._is_isolated = self._alignment.map_to_live(np.atleast_2d(neighbor_counts).astype(np.float32), 0)[0] == 0
        """[live games]: True for a game that shares no player with any other game."""

    def __call__(self, players: Players, eligible: Mask) -> Scores:
        """Return the [players, games] PageRank scores, which are -inf for games that the walk does not reach."""
        interactions = Interactions.from_players(players, self._lifted_pairs)
        aligned = self._alignment.align_interactions(interactions)
        restarts = self._build_restarts(interactions, aligned)
        ranks = self._pagerank(restarts)
        action_queries = self._build_action_queries(aligned)
        sum_ranks_by_tag = lru_cache(maxsize=1)(lambda row: ranks[row] @ self._tags.matrix)

        def explain_score(row: int, game: int) -> list[Reason]:
            if self._is_isolated[game] or (1 - self._damping) * restarts[row, game] < ranks[row, game] / 2:
                history = interactions.game_indices[interactions.get_entry_slice(row)]
                reasons = self._explain_by_tags(sum_ranks_by_tag(row) - ranks[row, game], game, history)
                return [interactions.create_history_reason(row, game)] if not reasons and game in history else reasons
            column = self._alignment.trained_indices[game]
            sources = [
                find_top_features(queries, cooccurrence, np.array([row]), np.array([column]))[1]
                for queries, cooccurrence in reversed(action_queries)
            ]
            return aligned.explain_by_sources(row, np.concatenate(sources), column)

        scores = self._alignment.fill_empty_reasons(Scores(np.where(ranks > 0, ranks, -np.inf), explain_score))
        return exclude_negative_feedback(scores, interactions)

    def score_similar_games(self, game: int, player: Players | None = None) -> Scores:
        """Return [1, games] scores of similarity to `game`, personalized if a single `player` is given."""
        game_restart = self._build_game_restarts(np.array([game]))
        player_restart = np.zeros_like(game_restart)
        history: list[int] = []
        if player is not None:
            interactions = Interactions.from_players(player)
            history = interactions.game_indices.tolist()
            player_restart = self._build_restarts(interactions, self._alignment.align_interactions(interactions))
        restart = (1 - _PLAYER_RESTART_FRACTION) * game_restart + _PLAYER_RESTART_FRACTION * player_restart
        ranks = self._pagerank(restart)

        def explain_score(row: int, other: int) -> list[Reason]:
            reasons = (
                [create_item_reason("players_also_chose", self._items, game)] if self._is_lifted(game, other) else []
            )
            tags = self._tags.find_shared_tags(other, np.array([game]))
            if len(tags):
                importance = self._tag_weights[tags] / self._tag_sizes[tags]
                tag_names = self._select_top_tags(tags, importance)
                reasons.append(create_item_reason("like_item", self._items, game, tags=tag_names))
            if any(self._is_lifted(source, other) for source in history):
                reasons.append(create_reason("library_players_also_chose"))
            return reasons

        is_scored = (ranks > 0) & (np.arange(len(self._items)) != game)
        return self._alignment.fill_empty_reasons(Scores(np.where(is_scored, ranks, -np.inf), explain_score))

    def compute_similarities(self, games: Ints) -> Floats:
        """Return [len(games), live games]: the scores of `score_similar_games` for several games, with no player."""
        ranks = self._pagerank(self._build_game_restarts(games))
        ranks[np.arange(len(games)), games] = 0
        return mask_nonpositive_scores(ranks)

    def _build_game_restarts(self, games: Ints) -> Floats:
        """Return the [len(games), live games] restart vectors. An isolated game restarts at itself."""
        restarts = np.zeros((len(games), len(self._items)), np.float32)
        is_isolated = self._is_isolated[games]
        restarts[is_isolated, games[is_isolated]] = 1
        if not is_isolated.all():
            trained_indices = self._alignment.trained_indices[games[~is_isolated]]
            neighbors = sum(matrix[trained_indices].toarray() for matrix in self._cooccurrence)
            restarts[~is_isolated] = _normalize_rows(self._alignment.map_to_live(np.asarray(neighbors), 0))
        return restarts

    def _is_lifted(self, source: int, game: int) -> bool:
        """Return True if `source` lifts `game` well above its popularity. Both are live indices."""
        pair = self._alignment.trained_indices[[source, game]].tolist()
        return self._lifted_pairs is not None and ABSENT not in pair and self._lifted_pairs.contains(*pair)

    def _build_action_queries(self, interactions: Interactions) -> list[tuple[Sparse, Sparse]]:
        """Return each action's binary [players, games] matrix and its U. A favourite counts as an install."""
        has_action = interactions.action_counts > 0
        has_action[:, list(ACTIONS).index("install")] |= interactions.scores >= FAVOURITE
        return list(zip(map(interactions.build_matrix, has_action.T), self._cooccurrence, strict=False))

    def _build_restarts(self, interactions: Interactions, aligned: Interactions) -> Floats:
        """Return the [players, live games] restart vectors. An isolated game in a history restarts at itself."""
        trained_restarts = np.zeros((len(aligned), aligned.game_count), np.float32)
        for queries, cooccurrence in self._build_action_queries(aligned):
            trained_restarts += compute_dense_product(queries, cooccurrence)
        restarts = self._alignment.map_to_live(trained_restarts, 0)
        restarts[interactions.player_indices, interactions.game_indices] += self._is_isolated[interactions.game_indices]
        return _normalize_rows(restarts)

    def _explain_by_tags(self, tag_ranks: Floats, game: int, history: Ints) -> list[Reason]:
        """Return a reason with the tags shared with `history` whose other games have the most rank, [tags]."""
        tags = self._tags.find_shared_tags(game, history)
        neighbor_ranks = self._tag_weights[tags] * tag_ranks[tags]
        if not (neighbor_ranks > 0).any():
            return []
        tag_names = self._select_top_tags(tags, neighbor_ranks / self._tag_sizes[tags])
        return [create_reason("suitable_tags", tags=tag_names)]

    def _select_top_tags(self, tags: Ints, importance: Floats) -> tuple[str, ...]:
        tag_count = np.clip(np.count_nonzero(importance > 0), 1, _MAX_TAGS_IN_REASON)
        top_tags = tags[np.argsort(-importance, kind="stable")[:tag_count]]
        return tuple(dict.fromkeys(self._tags.names[tag] for tag in top_tags))


def _build_action_factors(interactions: Interactions, action: str) -> GramFactors:
    counts = interactions.build_matrix(interactions.action_counts[:, list(ACTIONS).index(action)])
    return GramFactors(counts, counts)


def _normalize_rows(values: Floats) -> Floats:
    return values * compute_reciprocal(values.sum(axis=1, keepdims=True))


AGGREGATES: tuple[Aggregate, ...] = (
    (_build_action_factors, ("play",)),
    (_build_action_factors, ("install",)),
    (_build_action_factors, ("view",)),
)
"""The sums over players that this module reads."""
