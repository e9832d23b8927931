"""The reranker's candidates and their named features. Training and serving share this code.

A feature's name is "source/quantity". The source is a generator, a feature scorer, the weighted hybrid, a factor
model, the player, the game, or an attribute by which the game is compared with the player's history.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.games.calendar.features import CalendarStatistics
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import CandidateGenerator
from graphrec.games.hybrids.weighted import WeightedHybrid
from graphrec.games.interactions import Interactions
from graphrec.games.strategies import factorization
from graphrec.games.strategies.factorization import AFFINITY_NAMES, GameEmbedding
from graphrec.games.strategies.sequence import GameSequenceModel
from graphrec.games.two_stage.candidates import fit_feature_scorers
from graphrec.games.two_stage.latent_order import LatentOrders
from graphrec.games.two_stage.sequence_features import SEQUENCE_RANK, EncodedHistories
from graphrec.games.two_stage.validation import ValidationFold
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import binarize_matrix, count_column_entries, get_entry_rows
from graphrec.learning.sparse_products import (
    ScoreContributions,
    compute_reciprocal,
    compute_row_ranks,
    compute_top_k_product,
)
from graphrec.learning.strategy import Aggregate

type GameFeatureColumns = dict[str, Floats | Ints]
"""One [candidates] array for each feature name, in column order."""

CANDIDATE_COUNT = 100
HYBRID_SOURCE = "weighted"
"""The source in the names of the weighted hybrid's features."""
_ATTRIBUTE_NAMES = ("log_players", "price", "release_order")
_SCORER_QUANTITIES = ("score", "largest_term", "normalized_score", "normalized_largest_term")
_RELEASE_ORDER_ITERATIONS = 30
_POSITION_DECAY = 0.6
_MIN_GAMES_FOR_EMBEDDINGS = 1000
_MIN_HYBRID_SCORE = 1e-9
_TRANSPOSED_CANDIDATE_COUNT = 1024
"""The normalizers of this many candidates fit in the processor's cache."""


def get_feature_source(feature_name: str) -> str:
    """Return the source of a feature, such as "slim" for "slim/score"."""
    return feature_name.partition("/")[0]


@register_type("item_statistics")
@dataclass(frozen=True)
class ItemStatistics:
    """Per-game statistics from which the player, game and comparison features are built."""

    attributes: Floats
    """[games, 3]: the log of the player count, the price, and the inferred release order. NaN where unknown."""
    player_means: Floats
    """[games, 4]: over a game's players, the mean log history length, played fraction, log hours and position."""

    @classmethod
    def from_dataset(cls, dataset: GameDataset) -> Self:
        """Return the statistics over all players of `dataset`."""
        items = dataset.item_features.items
        player_counts, *sums = dataset.sum_aggregate(_sum_player_statistics)
        means = [total / (player_counts + 2) for total in sums]
        rates = items.get_rates()
        prices = items.price * np.where(rates > 0, rates, 1)
        attributes = (np.log1p(player_counts), prices, _infer_release_order(dataset, mean_positions=means[-1]))
        return cls(np.column_stack(attributes).astype(np.float32), np.column_stack(means).astype(np.float32))

    @cached_property
    def has_players(self) -> Mask:
        """[games]: True for the games that some player has an interaction with."""
        return np.asarray(self.attributes[:, 0] > 0)

    def build_features(self, interactions: Interactions, rows: Ints, games: Ints) -> GameFeatureColumns:
        """Return the features of each pair of `rows` and `games`. A history's mean favours its latest games."""
        log_length = np.log1p(interactions.history_lengths)[rows]
        played_fraction = interactions.sum_by_player(interactions.hours > 0) / (interactions.history_lengths + 1)
        mean_log_length, mean_played, mean_log_hours, mean_position = self.player_means.take(games, axis=0).T
        features: GameFeatureColumns = {
            "player/log_history_length": log_length,
            "player/played_fraction": played_fraction[rows],
            "player/hours": interactions.sum_by_player(interactions.hours)[rows],
            "player/age": interactions.players.profiles.age[rows],
            "game/mean_log_history_length": mean_log_length,
            "game/played_fraction": mean_played,
            "game/mean_log_hours": mean_log_hours,
            "game/mean_history_position": mean_position,
            "game/log_history_length_difference": mean_log_length - log_length,
        }
        history_values = self.attributes[interactions.game_indices].T
        is_unknown = np.isnan(history_values)
        weights = _POSITION_DECAY**interactions.recency_ranks * ~is_unknown
        weighted_sums, weight_sums = (
            np.array([interactions.sum_by_player(values) for values in block])
            for block in (weights * np.where(is_unknown, 0, history_values), weights)
        )
        history_means = (weighted_sums * compute_reciprocal(weight_sums)).take(rows, axis=1)
        candidate_values = self.attributes.take(games, axis=0).T
        differences = candidate_values - history_means
        for index, name in enumerate(_ATTRIBUTE_NAMES):
            features[f"{name}/candidate"] = candidate_values[index]
            features[f"{name}/history_mean"] = history_means[index]
            features[f"{name}/difference"] = differences[index]
        return features


def _sum_player_statistics(interactions: Interactions) -> Floats:
    """Return [5, games]: the player count, and then the sums behind `ItemStatistics.player_means`.

    A position is relative to the middle of the player's history, from about -0.5 (first) to 0.5 (latest).
    """
    lengths = interactions.history_lengths[interactions.player_indices]
    ranks = interactions.recency_ranks
    positions = (interactions.sum_by_player(ranks)[interactions.player_indices] / lengths - ranks) / lengths
    hours = interactions.hours
    statistics = (np.ones(len(lengths)), np.log1p(lengths), hours > 0, np.log1p(hours), positions)
    return np.array(
        [np.bincount(interactions.game_indices, values, interactions.game_count) for values in statistics], np.float64
    )


def _infer_release_order(dataset: GameDataset, mean_positions: Floats) -> Floats:
    """Return [games]: when each game was popular, inferred from the order within histories alone.

    It iterates `order[game] = mean over its players of their games' mean order + mean_positions[game]`.
    """
    incidence = binarize_matrix(dataset.interactions.weight_matrix)
    lengths = np.maximum(dataset.interactions.history_lengths, 1)
    player_counts = count_column_entries(incidence)
    release_order = mean_positions
    for _ in range(_RELEASE_ORDER_ITERATIONS if mean_positions.any() else 0):
        release_order = (incidence @ release_order / lengths) @ incidence / (player_counts + 2) + mean_positions
    return release_order


class GameCandidates(NamedTuple):
    """The candidates of a batch of players. Arrays follow the order of the stored entries of `scores`."""

    scores: Sparse
    """[players, games]: the weighted hybrid's scores."""
    ranks: Ints
    """Each candidate's rank in its row of `scores`, from 0, or its rank by the sequence model if that is better."""
    features: Floats
    """[candidates, features]"""
    feature_names: tuple[str, ...]
    contributions: ScoreContributions
    """Each array is [scorers, candidates], in the order of `GameFeatureBuilder.scorers`."""


@register_type("game_feature_builder")
@dataclass(frozen=True)
class GameFeatureBuilder:
    """The fitted first-stage models, which select candidates and compute their features."""

    hybrid: WeightedHybrid
    feature_scorers: dict[str, CandidateGenerator]
    statistics: ItemStatistics
    embeddings: dict[str, GameEmbedding | None]
    """Empty unless histories are ordered, and the catalogue is too large for co-occurrence counts alone."""
    calendar_statistics: CalendarStatistics | None = None
    """None unless times are real."""
    sequence: GameSequenceModel | None = None
    """None unless histories are ordered and long. It takes the place of the embedding `next-game`."""
    latent_orders: LatentOrders | None = None
    """None unless `embeddings` has `next-game` and times are not real."""

    @classmethod
    def from_dataset(
        cls,
        dataset: GameDataset,
        hybrid: WeightedHybrid,
        feature_scorers: dict[str, CandidateGenerator],
        sequence: GameSequenceModel | None = None,
    ) -> Self:
        """Return a builder with the given models, and with statistics and embeddings fitted on `dataset`."""
        embeddings: dict[str, GameEmbedding | None] = {}
        if "transitions" in hybrid.members and dataset.interactions.game_count >= _MIN_GAMES_FOR_EMBEDDINGS:
            embeddings["als"] = factorization.fit_als_model(dataset)
            if not sequence:
                embeddings["next-game"] = factorization.fit_next_game_model(dataset)
        calendar_statistics = latent_orders = None
        if dataset.has_real_times:
            # Folds by date count only the sampled players, so the serving model's counts must have that scale too.
            sample = replace(dataset, item_features=replace(dataset.item_features, unsampled_aggregates={}))
            statistics = ItemStatistics.from_dataset(sample)
            prices = statistics.attributes[:, _ATTRIBUTE_NAMES.index("price")]
            calendar_statistics = CalendarStatistics.from_dataset(dataset, prices)
        else:
            statistics = ItemStatistics.from_dataset(dataset)
            latent_orders = LatentOrders.from_dataset(dataset) if "next-game" in embeddings else None
        return cls(
            hybrid=hybrid,
            feature_scorers=feature_scorers,
            statistics=statistics,
            embeddings=embeddings,
            calendar_statistics=calendar_statistics,
            sequence=sequence,
            latent_orders=latent_orders,
        )

    @classmethod
    def from_fold(
        cls,
        fold: ValidationFold,
        hybrid: WeightedHybrid,
        template: dict[str, CandidateGenerator],
        sequence: GameSequenceModel | None = None,
    ) -> Self:
        """Return a builder that is fitted without the held-out games of `fold`, with the scorers of `template`."""
        return cls.from_dataset(
            fold.dataset, hybrid, fit_feature_scorers(fold.dataset, hybrid.members, template), sequence
        )

    @cached_property
    def scorers(self) -> dict[str, CandidateGenerator]:
        """The hybrid's members, followed by the feature scorers."""
        return self.hybrid.members | self.feature_scorers

    @cached_property
    def scorer_weights(self) -> Floats:
        """[scorers, 1]: each one's weight in the hybrid, which is 0 for a feature scorer."""
        return np.array([[self.hybrid.member_weights.get(name, 0)] for name in self.scorers], np.float32)

    def build_candidates(self, interactions: Interactions, eligible: Mask) -> GameCandidates:
        """Return each player's top `CANDIDATE_COUNT` eligible games by the weighted hybrid, with their features.

        A `sequence` model adds its own top games.
        """
        queries = {name: scorer.build_query_matrix(interactions) for name, scorer in self.scorers.items()}
        scores = compute_top_k_product(
            self.hybrid.join_queries(queries), self.hybrid.weights, CANDIDATE_COUNT, eligible
        )
        histories = self.sequence and EncodedHistories.from_interactions(self.sequence, interactions)
        if histories:
            scores = histories.add_candidates(scores, eligible)
        contributions = ScoreContributions.create_empty((len(self.scorers), len(scores.data)))
        for (name, scorer), *output in zip(self.scorers.items(), *contributions, strict=True):
            scorer.fill_contributions(queries[name], scores, ScoreContributions(*output))
        if histories:
            totals = (self.scorer_weights * contributions.total).cumsum(axis=0)[-1]
            np.copyto(scores.data, np.maximum(totals, _MIN_HYBRID_SCORE), where=scores.data == 0)
        rows = get_entry_rows(scores)
        games = scores.indices
        ranks = compute_row_ranks(scores)

        features: GameFeatureColumns = {}
        features[f"{HYBRID_SOURCE}/score"] = scores.data
        features[f"{HYBRID_SOURCE}/fraction_of_best"] = scores.data / _broadcast_row_maxima(scores.data, rows)
        features[f"{HYBRID_SOURCE}/rank"] = ranks
        features |= self.statistics.build_features(interactions, rows, games)
        features |= self._build_embedding_features(interactions, rows, games)
        if self.latent_orders:
            features |= self.latent_orders.build_features(interactions, rows, games)
        if self.calendar_statistics:
            features |= self.calendar_statistics.build_features(interactions, rows, games)
        if histories:
            features |= histories.build_features(scores)
            ranks = np.minimum(ranks, features[SEQUENCE_RANK]).astype(np.int64)
        scorer_feature_count = len(self._scorer_feature_names)
        columns = np.empty((scorer_feature_count + len(features), len(games)), np.float32)
        self._fill_scorer_features(contributions, games, columns[:scorer_feature_count])
        for index, values in enumerate(features.values(), scorer_feature_count):
            columns[index] = values
        return GameCandidates(scores, ranks, columns.T, (*self._scorer_feature_names, *features), contributions)

    def _fill_scorer_features(self, contributions: ScoreContributions, games: Ints, columns: Floats) -> None:
        """Write the features of `_scorer_feature_names` to `columns`, [those, candidates]."""
        blocks = columns.reshape(len(self.scorers), len(_SCORER_QUANTITIES), len(games))
        blocks[:, 0], blocks[:, 1] = contributions.total, contributions.max_term
        for start in range(0, len(games), _TRANSPOSED_CANDIDATE_COUNT):
            part = slice(start, start + _TRANSPOSED_CANDIDATE_COUNT)
            normalizers = self._weight_normalizers.take(games[part], axis=0).transpose(1, 2, 0)
            np.multiply(blocks[:, :2, part], normalizers, out=blocks[:, 2:, part])

    def _build_embedding_features(self, interactions: Interactions, rows: Ints, games: Ints) -> GameFeatureColumns:
        features: GameFeatureColumns = {}
        for source, model in self.embeddings.items():
            if model:
                affinities = model.compute_affinities(interactions, rows, games)
            else:
                affinities = [np.zeros(len(rows))] * len(AFFINITY_NAMES)
            for name, values in zip(AFFINITY_NAMES, affinities, strict=True):
                features[f"{source}/{name}"] = values
                features[f"{source}/{name}_minus_best"] = values - _broadcast_row_maxima(values, rows)
        return features

    @cached_property
    def _scorer_feature_names(self) -> list[str]:
        return [f"{name}/{quantity}" for name in self.scorers for quantity in _SCORER_QUANTITIES]

    @cached_property
    def _weight_normalizers(self) -> Floats:
        """[games, scorers, 2]: the reciprocals of the column sums and of the column maxima of each one's weights."""
        normalizers = []
        for scorer in self.scorers.values():
            weights = scorer.weights
            column_maxima = np.zeros(weights.shape[1], np.float32)
            np.maximum.at(column_maxima, weights.indices, weights.data)
            normalizers.append(compute_reciprocal(np.column_stack([weights.sum(axis=0), column_maxima])))
        return np.stack(normalizers, axis=1)


def _broadcast_row_maxima(values: Floats, rows: Ints) -> Floats:
    """Return, for each of `values`, the maximum of those with the same row."""
    maxima = np.full(rows.max(initial=0) + 1, -np.inf, values.dtype)
    np.maximum.at(maxima, rows, values)
    return maxima[rows]


AGGREGATES: tuple[Aggregate, ...] = ((_sum_player_statistics, ()), *factorization.AGGREGATES)
"""The sums over players that this module reads."""
