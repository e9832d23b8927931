"""Alignment of a trained model's games with the live catalogue, and scores for games added since training."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.reasons import Reason, create_item_reason, create_reason
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.content_features import TagFeatures, build_title_vectors
from graphrec.games.content_similarity import ContentKind, ContentSimilarity, find_main_kinds
from graphrec.games.dataset import GameDataset
from graphrec.games.interactions import Interactions
from graphrec.games.lift import LiftedPairs
from graphrec.games.new_friend_games import raise_new_friend_games
from graphrec.learning.baselines import CATALOGUE_REASON, POPULAR_REASON, find_popular_items
from graphrec.learning.batch_reasons import BatchReasons, explain_by_source, explain_items
from graphrec.learning.content_vectors import ContentVectors
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import gather_values, get_entry_rows, join_rows, replace_values
from graphrec.learning.sparse_products import (
    compute_reciprocal,
    compute_top_k_product,
    prune_rows,
    scale_matrix,
    to_csr32,
)
from graphrec.learning.sparse_scores import SparseScores
from graphrec.learning.strategy import Scorer, Scores

_PROXY_COUNT = 5
_UNSOLD_SUBSTITUTE_WEIGHT = 0.6
"""A game without players substitutes for a new game only if this times its cosine is still the highest."""
_NEW_GAME_REASON_CODES = {
    ContentKind.TAGS: "new_tags",
    ContentKind.MAKER: "new_tags",
    ContentKind.TITLE: "new_title",
    ContentKind.DESCRIPTION: "new_description",
    ContentKind.EMBEDDING: "new_content",
}


class GameScorer(Protocol):
    """A fitted strategy that identifies games only by their indices in training."""

    def __call__(self, interactions: Interactions, eligible: Mask) -> Scores:
        """Return [players, games] scores. `eligible` has that shape too. A score may have no reasons."""


@register_type("aligned_model")
@dataclass(frozen=True)
class AlignedModel:
    """Adapts a `GameScorer` to the `Model` protocol, so that it can score against any catalogue."""

    ids: tuple[str, ...]
    """The ids of the trained games, by index."""
    popularity: Floats
    """[trained games], as in `GameDataset`. Only a game with a positive value can be the proxy of a new game."""
    scorer: GameScorer
    lifted_pairs: LiftedPairs | None = None
    content: ContentVectors | None = None
    """With None, the proxies of a new game are found by tags and titles alone."""
    uses_friends: bool = False
    """Whether `scorer` has learned from friends, so that a new game's score counts them too."""

    @classmethod
    def from_dataset(
        cls, dataset: GameDataset, scorer: GameScorer, compares_games: bool, uses_friends: bool = False
    ) -> Self:
        """Return the model of `scorer`. Only one that `compares_games` stores the lifted pairs and content vectors."""
        item_features = dataset.item_features
        pairs, content = (dataset.lifted_pairs, item_features.content_vectors) if compares_games else (None, None)
        return cls(item_features.items.ids.ids, dataset.popularity, scorer, pairs, content, uses_friends)

    def bind_items(self, items: Items) -> Scorer:
        """Return a scorer for the catalogue `items`, which excludes games with negative feedback."""
        alignment = ItemAlignment(self.ids, self.popularity, items, self.content)

        def score_players(players: Players, eligible: Mask) -> Scores:
            interactions = Interactions.from_players(players, self.lifted_pairs)
            if alignment.is_identity:
                scores = self.scorer(interactions, eligible)
            else:
                scores = alignment.score_live_games(self.scorer, interactions, eligible)
                if self.uses_friends:
                    scores = raise_new_friend_games(scores, players, eligible, alignment.trained_indices == ABSENT)
            return exclude_negative_feedback(alignment.fill_empty_reasons(scores), interactions)

        return score_players


def exclude_negative_feedback(scores: Scores, interactions: Interactions) -> Scores:
    """Return `scores` without the games on which each player gave negative feedback."""
    return scores.exclude_items(interactions.negative_feedback) if interactions.negative_feedback.nnz else scores


class _NewGameProxies(NamedTuple):
    weights: Sparse
    """[proxy, new game], both live: `cosine**5 / sum(cosine**4)`, so dissimilar proxies have a lower sum."""
    nearest_games: Ints
    """[live games]: the live index of each new game's nearest proxy, and otherwise `ABSENT`."""
    kinds: Ints
    """[live games]: the `ContentKind` in which each new game is most like that proxy."""
    substitutes: Ints
    """[live games]: the index in training of the game that stands for each new game in a history, or `ABSENT`."""
    pair_games: Ints
    pair_proxies: Ints
    """These two are [entries of `weights`]: the live index of a new game, and the index in training of its proxy."""


class ItemAlignment:
    """Maps between trained and live game indices.

    A game added since training is represented by its proxies: the games with players that are nearest to it by content.
    """

    def __init__(
        self, trained_ids: tuple[str, ...], popularity: Floats, items: Items, content: ContentVectors | None = None
    ) -> None:
        self._content = content
        self.is_identity = trained_ids == items.ids.ids
        self._items = items
        self._trained_count = len(trained_ids)
        live_indices = np.arange(len(trained_ids)) if self.is_identity else items.find_indices(trained_ids)
        self.trained_indices = np.full(len(items), ABSENT)
        """[live games]: each one's index in training, or `ABSENT`."""
        self.trained_indices[live_indices[live_indices != ABSENT]] = np.flatnonzero(live_indices != ABSENT)
        existing_games = np.flatnonzero(self.trained_indices != ABSENT)
        self._live_indices = np.full(len(trained_ids), ABSENT)
        self._live_indices[self.trained_indices[existing_games]] = existing_games
        self._removed_games = np.flatnonzero(self._live_indices == ABSENT)
        self._new_games = np.flatnonzero(self.trained_indices == ABSENT)
        self._has_players = np.append(popularity > 0, False)[self.trained_indices]
        self._is_popular = np.append(find_popular_items(popularity), False)[self.trained_indices]

    def fill_empty_reasons(self, scores: Scores) -> Scores:
        """Return `scores` [players, live games], where each game has a reason, and only a popular one is called so."""

        def explain_scores(rows: Ints, games: Ints) -> list[list[Reason]]:
            return [
                (reasons or [POPULAR_REASON])
                if is_popular
                else ([reason for reason in reasons if reason != POPULAR_REASON] or [CATALOGUE_REASON])
                for reasons, is_popular in zip(
                    explain_items(scores.reasons, rows, games), self._is_popular[games].tolist(), strict=True
                )
            ]

        return scores.replace_reasons(BatchReasons(explain_scores))

    def align_interactions(self, interactions: Interactions) -> Interactions:
        """Return `interactions` with trained game indices. Entries of new games are dropped."""
        if self.is_identity:
            return interactions
        return interactions.reindex_games(self.trained_indices, self._trained_count)

    def map_to_live(self, values: Floats, fill_value: float) -> Floats:
        """Return `values` [rows, trained games] as [rows, live games], with `fill_value` for new games."""
        if self.is_identity:
            return values
        return np.pad(values, ((0, 0), (0, 1)), constant_values=fill_value).take(self.trained_indices, axis=1)

    def score_live_games(self, scorer: GameScorer, interactions: Interactions, eligible: Mask) -> Scores:
        """Return the [players, live games] scores of `scorer`. New games are read and scored through their proxies."""
        proxies = self._proxies
        aligned = interactions.reindex_games(self.trained_indices, self._trained_count, proxies.substitutes)
        is_needed = self._find_needed_games(interactions, eligible)
        scores = scorer(aligned, is_needed)

        def explain_scores(rows: Ints, games: Ints) -> list[list[Reason]]:
            is_new = self.trained_indices[games] == ABSENT
            indices = np.where(is_new, games, self.trained_indices[games])
            return explain_by_source([scores.reasons, self._explain_new_game], is_new.astype(np.int8), rows, indices)

        if isinstance(scores, SparseScores):
            matrix = self._map_columns_to_live(scores.to_sparse(is_needed))
            return SparseScores(
                join_rows([matrix, self._score_new_games(matrix, interactions)]), BatchReasons(explain_scores)
            )
        values = self.map_to_live(scores.values, -np.inf)
        if proxies.weights.nnz:
            new_scores = self._score_new_games(self._map_columns_to_live(scores.to_sparse(is_needed)), interactions)
            values[get_entry_rows(new_scores), new_scores.indices] = new_scores.data
        return Scores(values, BatchReasons(explain_scores))

    def _explain_new_game(self, row: int, game: int) -> list[Reason]:
        if code := _NEW_GAME_REASON_CODES.get(self._proxies.kinds[game]):
            return [create_item_reason(code, self._items, self._proxies.nearest_games[game])]
        return [create_reason("new")]

    def _find_needed_games(self, interactions: Interactions, eligible: Mask) -> Mask:
        """Return [players, trained games]: the eligible ones, and those outside the history that they need as proxies.

        An eligible new game needs its proxies' scores, even if a filter excludes the proxies themselves.
        """
        is_needed = np.zeros((len(eligible), self._trained_count), dtype=bool)
        if len(self._items):
            eligible.take(self._live_indices, axis=1, out=is_needed, mode="wrap")
            is_needed[:, self._removed_games] = False
        rows, entries = np.nonzero(eligible[:, self._proxies.pair_games])
        is_needed[rows, self._proxies.pair_proxies[entries]] = True
        is_trained = self.trained_indices[interactions.game_indices] != ABSENT
        rows, games = interactions.player_indices[is_trained], interactions.game_indices[is_trained]
        is_needed[rows, self.trained_indices[games]] = eligible[rows, games]
        return is_needed

    def _map_columns_to_live(self, matrix: Sparse) -> Sparse:
        """Return `matrix`, [rows, trained games] with entries only for existing games, as [rows, live games]."""
        return build_csr_matrix(matrix.data, self._live_indices[matrix.indices], matrix.indptr, len(self._items))

    def _score_new_games(self, scores: Sparse, interactions: Interactions) -> Sparse:
        """Return [players, live games] for the new games: the row's minimum plus the proxies' weighted margins over it.

        A proxy in the player's history has the row's largest margin, and a proxy without a score has none.
        """
        rows = get_entry_rows(scores)
        min_scores, max_margins = np.zeros((2, len(interactions)), np.float32)
        values = scores.data.astype(np.float32)
        np.minimum.at(min_scores, rows, values)
        margins = values - min_scores[rows]
        np.maximum.at(max_margins, rows, margins)
        is_in_history = gather_values(interactions.weight_matrix, scores) > 0
        history_margins = interactions.build_matrix(max_margins[interactions.player_indices])
        all_margins = join_rows([replace_values(scores, margins * ~is_in_history), history_margins])
        new_margins = compute_top_k_product(all_margins, self._proxies.weights, len(self._new_games))
        return replace_values(new_margins, new_margins.data + min_scores[get_entry_rows(new_margins)])

    @cached_property
    def _proxies(self) -> _NewGameProxies:
        items = self._items
        content = self._content and self._content.align_items(items)
        similarity = ContentSimilarity.from_blocks(
            TagFeatures.from_items(items), content, build_title_vectors(items.names)
        )
        cosines = similarity.find_neighbors(self._new_games, self._has_players.astype(np.float32), _PROXY_COUNT)
        weights = scale_matrix(cosines.power(5), row_factors=compute_reciprocal(cosines.power(4).sum(axis=1)))
        nearest = prune_rows(cosines, 1)
        kinds = np.zeros(len(items), np.int8)
        kinds[get_entry_rows(nearest)] = find_main_kinds(similarity.compute_partial_cosines(nearest))
        trained_weights = np.where(self._has_players, 1, _UNSOLD_SUBSTITUTE_WEIGHT * (self.trained_indices != ABSENT))
        substitutes = prune_rows(similarity.find_neighbors(self._new_games, trained_weights, _PROXY_COUNT), 1)
        return _NewGameProxies(
            to_csr32(weights.T),
            _get_row_columns(nearest),
            kinds,
            np.append(self.trained_indices, ABSENT)[_get_row_columns(substitutes)],
            get_entry_rows(weights),
            self.trained_indices[weights.indices],
        )


def _get_row_columns(matrix: Sparse) -> Ints:
    """Return [rows]: the column of each row's only entry, or `ABSENT` for an empty row."""
    columns = np.full(matrix.shape[0], ABSENT)
    columns[get_entry_rows(matrix)] = matrix.indices
    return columns
