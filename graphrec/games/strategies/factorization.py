"""Latent factor models: implicit ALS, truncated SVD, biased matrix factorization and next-item embeddings.

Each stores item factors V [games with players, rank] and no player factors. A history is folded in at scoring time to
a vector u [rank], and game j scores `u . V[j]`, plus biases in the biased model. The reason names the history's game i
with the largest `weight[i] * V[i] . V[j]` among those that lift j. The solvers are in `graphrec.learning`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix, compute_row_offsets
from graphrec.domain.reasons import Reason
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.aggregates import SampledRows
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import HistoryWeighting, select_top_terms
from graphrec.games.interactions import Interactions
from graphrec.learning.als import ItemFactors, fit_als
from graphrec.learning.factorization import SgdConfig, fit_biased_factors, fit_svd
from graphrec.learning.next_item import POSITION_DECAY, NextItemModel, fit_next_item
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import filter_entries, get_entry_rows, sample_rows
from graphrec.learning.sparse_products import compute_dot_products, compute_reciprocal, to_csr32
from graphrec.learning.strategy import Aggregate, Scores

AFFINITY_NAMES = ("dot_product", "cosine", "last_game_dot_product")
"""The names of the arrays that `GameEmbedding.compute_affinities` returns, in order."""


@dataclass(frozen=True)
class GameFactorizationConfig:
    """Hyperparameters of the four latent factor models."""

    max_rank: int = 128
    """The rank is the square root of the number of games, up to this."""
    max_entries: int = 2_000_000
    """ALS, SVD and the biased model sample players to stay within this many interactions."""
    als_confidence: float = 30
    """The confidence of an owned game."""
    biased_max_rank: int = 32
    biased_negative_samples: int = 4
    next_game_epochs: int = 12
    next_game_max_steps: int = 8_000_000


_DEFAULT_CONFIG = GameFactorizationConfig()


class FoldInModel(Protocol):
    """A factor model that scores histories which it was not trained on."""

    @property
    def factors(self) -> Floats:
        """The [columns, rank] item factors."""

    def predict(self, histories: Sparse, /) -> Floats:
        """Return dense [players, columns] scores for `histories` of that shape."""


@register_type("game_factorization")
@dataclass(frozen=True)
class GameFactorization:
    """Adapts a `FoldInModel`, whose columns are only the games with players, to the whole catalogue."""

    column_games: Ints
    """[columns]: the game of each column."""
    game_columns: Ints
    """[games]: the column of each game, or `ABSENT`."""
    input_scale: float
    """The model's input value for an owned game."""
    model: FoldInModel
    history_weighting: HistoryWeighting

    @classmethod
    def from_model(
        cls, dataset: GameDataset, model: FoldInModel, history_weighting: HistoryWeighting, input_scale: float = 1
    ) -> Self:
        """Return the adapter for a `model` that was fitted on the games of `dataset` that have players."""
        games = np.flatnonzero(dataset.popularity)
        return cls(games, assign_columns(games, dataset.interactions.game_count), input_scale, model, history_weighting)

    def __call__(self, interactions: Interactions, eligible: Mask) -> Scores:
        """Return [players, games] scores, which are -inf for games without factors and for empty histories."""
        histories = self._build_model_input(self.history_weighting(interactions))
        values = np.asarray(self.model.predict(histories), np.float32)
        if len(self.column_games) < interactions.game_count:
            values = values.take(self.game_columns, axis=1)
            np.copyto(values, -np.inf, where=self.game_columns == ABSENT)
        values[np.diff(histories.indptr) == 0] = -np.inf

        def explain_score(row: int, game: int) -> list[Reason]:
            entries = slice(histories.indptr[row], histories.indptr[row + 1])
            columns = histories.indices[entries]
            factors = self.model.factors
            contributions = histories.data[entries] * (factors[columns] @ factors[self.game_columns[game]])
            sources = select_top_terms(self.column_games[columns], contributions)
            return interactions.explain_by_sources(row, sources, game)

        return Scores(values, explain_score)

    def _build_model_input(self, queries: Sparse) -> Sparse:
        """Return `queries` [players, games] as [players, columns], multiplied by `input_scale`."""
        queries = filter_entries(queries, self.game_columns[queries.indices] != ABSENT)
        values = queries.data * np.float32(self.input_scale)
        return build_csr_matrix(values, self.game_columns[queries.indices], queries.indptr, len(self.column_games))


@register_type("game_embedding")
@dataclass(frozen=True)
class GameEmbedding(GameFactorization):
    """A factor model that can also score individual (player, game) pairs, as the reranker requires."""

    model: ItemFactors | NextItemModel

    def compute_affinities(self, interactions: Interactions, rows: Ints, games: Ints) -> list[Floats]:
        """Return three [pairs] arrays: `u . V[game]`, its cosine, and the product with u of the latest game alone."""
        columns, factors = self.game_columns[games], self.model.factors
        user_factors, last_game_factors = (
            self.model.compute_user_factors(self._build_model_input(interactions.compute_once(weighting)))
            for weighting in (self.history_weighting, HistoryWeighting(position_decay=0))
        )
        products = compute_dot_products(user_factors, factors, rows, columns)
        norms = np.sqrt(np.vecdot(user_factors, user_factors)[rows] * self._squared_norms[columns])
        last_game_products = compute_dot_products(last_game_factors, factors, rows, columns)
        return [products, products * compute_reciprocal(norms), last_game_products]

    @cached_property
    def _squared_norms(self) -> Floats:
        return np.asarray(np.vecdot(self.model.factors, self.model.factors))


def fit_als_model(dataset: GameDataset, config: GameFactorizationConfig = _DEFAULT_CONFIG) -> GameEmbedding:
    """Return alternating least squares for implicit feedback (Hu, Koren and Volinsky, ICDM 2008).

    The regularization grows with the square root of the mean column sum, so its effect is similar at any data size.
    """
    matrix = _sample_training_matrix(dataset, config)
    confidence = config.als_confidence
    regularization = confidence * float(np.sqrt(matrix.sum() / matrix.shape[1]))
    model = fit_als(matrix * confidence, _choose_rank(matrix.shape[1], config), regularization, seed=dataset.seed)
    return GameEmbedding.from_model(dataset, model, HistoryWeighting(dataset.decay_rate), confidence)


def fit_svd_model(dataset: GameDataset, config: GameFactorizationConfig = _DEFAULT_CONFIG) -> GameFactorization:
    """Return a truncated SVD of the [players, games] weight matrix, with missing entries as zeros."""
    matrix = _sample_training_matrix(dataset, config)
    model = fit_svd(matrix, _choose_rank(matrix.shape[1], config), dataset.seed, unknown_as_zero=True)
    return GameFactorization.from_model(dataset, model, HistoryWeighting(dataset.decay_rate))


def fit_biased_model(dataset: GameDataset, config: GameFactorizationConfig = _DEFAULT_CONFIG) -> GameFactorization:
    """Return factors and biases fitted by SGD to the interaction weights, with unseen games sampled as zeros."""
    matrix = _sample_training_matrix(dataset, config)
    rank = min(_choose_rank(matrix.shape[1], config), config.biased_max_rank)
    model = fit_biased_factors(
        matrix, SgdConfig(rank=rank, negatives_per_value=config.biased_negative_samples), dataset.seed
    )
    return GameFactorization.from_model(dataset, model, HistoryWeighting(dataset.decay_rate))


def fit_next_game_model(
    dataset: GameDataset, config: GameFactorizationConfig = _DEFAULT_CONFIG
) -> GameEmbedding | None:
    """Return embeddings trained by sampled softmax to predict the next game, or None if no history is ordered."""
    if not dataset.interactions.recency_ranks.any():
        return None
    games = np.flatnonzero(dataset.popularity)
    histories = dataset.compute_once(collect_histories)
    columns = assign_columns(games, dataset.interactions.game_count)[histories.indices]
    step_count = min(config.next_game_epochs * histories.nnz, config.next_game_max_steps)
    rank = _choose_rank(len(games), config)
    model = fit_next_item(get_entry_rows(histories), columns, len(games), rank, step_count, dataset.seed)
    return GameEmbedding.from_model(dataset, model, HistoryWeighting(position_decay=POSITION_DECAY))


def assign_columns(games: Ints, game_count: int) -> Ints:
    """Return [game_count]: each game's index in `games`, or `ABSENT`."""
    columns = np.full(game_count, ABSENT, np.int32)
    columns[games] = np.arange(len(games))
    return columns


def _sort_histories(interactions: Interactions) -> SampledRows:
    """Return the weight matrix with each row's entries in chronological order. Ties are broken at random."""
    tie_breakers = np.random.default_rng(0).random(len(interactions.player_indices))
    order = np.lexsort((tie_breakers, interactions.timestamps, interactions.player_indices))
    weights = interactions.compute_weights()[order].astype(np.float32)
    games = interactions.game_indices[order].astype(np.int32)
    return SampledRows(
        build_csr_matrix(
            weights, games, compute_row_offsets(interactions.player_indices, len(interactions)), interactions.game_count
        )
    )


def collect_histories(dataset: GameDataset) -> Sparse:
    """Return the chronological [players, games] histories. The models share them, so none may sort them in place."""
    return dataset.stack_row_aggregate(_sort_histories)


def _sample_training_matrix(dataset: GameDataset, config: GameFactorizationConfig) -> Sparse:
    """Return the [sampled players, games with players] weight matrix."""
    histories = dataset.compute_once(collect_histories)
    rows = sample_rows(histories, config.max_entries, dataset.seed)
    return to_csr32(histories[rows][:, np.flatnonzero(dataset.popularity)].sorted_indices())


def _choose_rank(game_count: int, config: GameFactorizationConfig) -> int:
    return int(np.clip(np.sqrt(game_count), 2, config.max_rank))


AGGREGATES: tuple[Aggregate, ...] = ((_sort_histories, ()),)
"""The sums over players that this module reads."""
