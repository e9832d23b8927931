"""A lower bound on the scores of games that were launched shortly before training, and that sell.

A launch has few owners, so the generators score it low, and the folds may hold nothing like it to learn from. Whichever
model is the default, therefore:

    score[j] = max(score[j], the sum of the player's scores * forecast[j] * likeness[j]^2 / its mean over players)

`likeness[j]` is the mean, over the player's games, of how much commoner such games are in the libraries of j's players
than in all. A dozen players have few games in common, so that ratio is pooled over each game's tags and co-owned games.
Pooling draws it towards 1, which the square offsets.
"""

from dataclasses import dataclass

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.durations import DAY
from graphrec.domain.events import UNDATED
from graphrec.domain.reasons import Reason, create_reason
from graphrec.games.calendar.trend import get_demand_trend
from graphrec.games.cold_start import GameScorer
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import HistoryWeighting
from graphrec.games.interactions import Interactions
from graphrec.learning.batch_reasons import BatchReasons, explain_by_source
from graphrec.learning.demand.columns import find_columns, gather_columns, raise_columns
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import get_entry_rows
from graphrec.learning.sparse_products import compute_reciprocal
from graphrec.learning.sparse_scores import SparseScores
from graphrec.learning.splits import has_real_times
from graphrec.learning.strategy import ReasonFunction, Scores

_LAUNCH_PERIOD = 56 * DAY
_MIN_PLAYERS = 3
_MAX_LAUNCHES = 20
_PRIOR_PLAYERS = 3
"""A launch's players are joined by this many average ones."""
_HISTORY_MEAN = HistoryWeighting(normalization_power=1)


@register_type("launch_floor")
@dataclass(frozen=True)
class LaunchFloor:
    """A scorer with positive scores, and the launches whose scores it raises."""

    scorer: GameScorer
    games: Ints
    """[launches], ascending."""
    shares: Floats
    """[launches]: the forecast, divided by the mean of the squared likeness."""
    excess_lifts: Floats
    """[games, launches]: the likeness, less 1, for a player who has only that game."""

    def __call__(self, interactions: Interactions, eligible: Mask) -> Scores:
        """Return sparse [players, games] scores. A launch that is mostly scored by its bound is called in demand."""
        scores = self.scorer(interactions, eligible)
        values = scores.to_sparse(eligible)
        own_scores = gather_columns(values, self.games)
        factors = _compute_squared_likeness(interactions, self.excess_lifts)
        totals = np.bincount(get_entry_rows(values), values.data, len(interactions)).astype(np.float32)
        raises = (totals[:, None] * self.shares * factors - own_scores) * eligible[:, self.games]

        def explain_scores(rows: Ints, games: Ints) -> list[list[Reason]]:
            indices, is_launch = find_columns(self.games, games)
            is_raised = is_launch & (raises[rows, indices] > own_scores[rows, indices])
            functions: list[ReasonFunction] = [scores.reasons, lambda *_: [create_reason("in_demand")]]
            return explain_by_source(functions, is_raised.astype(np.int8), rows, games)

        return SparseScores(raise_columns(values, self.games, raises), BatchReasons(explain_scores))


def add_launch_floor(dataset: GameDataset, scorer: GameScorer) -> GameScorer:
    """Return `scorer` with a bound for the launches with the highest forecasts, or `scorer` if there are none."""
    interactions = dataset.interactions
    is_dated = interactions.timestamps != UNDATED
    if not has_real_times(interactions.player_indices[is_dated], interactions.timestamps[is_dated]):
        return scorer
    trend = get_demand_trend(dataset)
    games = np.flatnonzero(
        (trend.launch_times > trend.end_time - _LAUNCH_PERIOD) & (dataset.popularity >= _MIN_PLAYERS)
    )
    if not len(games):
        return scorer
    games = np.sort(games[np.argsort(-trend.forecast[games], kind="stable")[:_MAX_LAUNCHES]]).astype(np.int32)
    # An empty history has the likeness 1, so the other players' is scaled relative to it.
    first_ratios, later_ratios = trend.audience_ratios[:, games]
    lifts = (1 + _compute_excess_lifts(dataset, games)) * np.exp((later_ratios - first_ratios) / 2)
    excess_lifts = (lifts - 1).astype(np.float32)
    shares = trend.forecast[games] / _compute_squared_likeness(interactions, excess_lifts).mean(axis=0)
    return LaunchFloor(scorer, games, shares.astype(np.float32), excess_lifts)


def _compute_squared_likeness(interactions: Interactions, excess_lifts: Floats) -> Floats:
    """Return [players, launches]. An empty history has the likeness 1."""
    return np.asarray((1 + interactions.compute_once(_HISTORY_MEAN) @ excess_lifts) ** 2)


def _compute_excess_lifts(dataset: GameDataset, launches: Ints) -> Floats:
    """Return [games, launches]: the mean of the ratios, less 1, over a game's tags and over its co-owned games."""
    libraries = dataset.interactions.weight_matrix
    histories = dataset.interactions.compute_once(_HISTORY_MEAN)
    # Both are [games, launches], and leave out the launch itself.
    observed = (histories.T @ libraries[:, launches]).toarray()
    expected = np.tile(histories.sum(axis=0)[:, None], len(launches))
    observed[launches, np.arange(len(launches))] = expected[launches, np.arange(len(launches))] = 0
    player_counts = observed.sum(axis=0)
    expected *= player_counts * compute_reciprocal(expected.sum(axis=0))
    excess = observed - expected

    tags = dataset.item_features.tag_features.vectors.power(2)
    pooled_ratios = (
        (dataset.cooccurrence, excess * compute_reciprocal(expected)),
        (tags, (tags.sign().T @ excess) * compute_reciprocal(tags.sign().T @ expected)),
    )
    sums = sum(
        (weights @ ratios) * compute_reciprocal(weights.sum(axis=1))[:, None] for weights, ratios in pooled_ratios
    )
    source_counts = np.maximum(sum(weights.sum(axis=1) > 0 for weights, _ in pooled_ratios), 1)
    return np.asarray(sums / source_counts[:, None] * player_counts / (player_counts + _PRIOR_PLAYERS))
