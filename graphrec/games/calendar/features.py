"""The reranker's features that need real times: each game's demand, each player's idle time, and how the two match."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.durations import DAY
from graphrec.games.calendar.trend import COMPONENT_NAMES, get_demand_trend
from graphrec.games.dataset import GameDataset
from graphrec.games.interactions import Interactions
from graphrec.learning.serialization import register_type

LOG_FORECAST = "forecast/log_share"
AUDIENCE_RATIO = "forecast/audience_ratio"
"""The `DemandTrend.audience_ratios` for new players, or for returning ones."""
_IS_FREE = "game/is_free"
_LOG_PRICE = "game/log_price"
GAME_FEATURES = (*(f"forecast/{name}" for name in COMPONENT_NAMES), _IS_FREE, _LOG_PRICE)
"""The features of a game alone, other than `LOG_FORECAST`."""
MATCH_SOURCE = "match"
"""The source of the products of a game's value and the mean of that value over the player's games."""
NEWNESS = "player/newness"
"""`1 / (1 + games in the history)`"""
RECENCY = "player/recency"
"""1 for a player who was active at the end of the log or since, 0.5 after an idle week, and 0 for a new one."""
_HALF_RECENCY_IDLE_TIME = 7 * DAY


@register_type("calendar_statistics")
@dataclass(frozen=True)
class CalendarStatistics:
    """Per-game values as of the end of a log, from which the features are built."""

    end_time: int
    """In microseconds."""
    game_features: dict[str, Floats]
    """By feature name, [games]."""
    centered_features: dict[str, Floats]
    """By feature name, [games]: values on which players' tastes differ, less their mean over all interactions."""
    audience_ratios: Floats
    """[2, games]"""

    @classmethod
    def from_dataset(cls, dataset: GameDataset, prices: Floats) -> Self:
        """Return the statistics of `dataset`. `prices` is [games], in one currency and NaN where unknown."""
        trend = get_demand_trend(dataset)
        is_known = ~np.isnan(prices)
        log_prices = np.log1p(prices.clip(min=0))
        game_features = {
            LOG_FORECAST: np.log(trend.forecast),
            **{f"forecast/{name}": values for name, values in trend.components.items()},
            _IS_FREE: 1.0 * (prices == 0),
            _LOG_PRICE: np.where(is_known, log_prices, log_prices[is_known].sum() / max(is_known.sum(), 1)),
        }
        games = dataset.interactions.game_indices
        centered_features = {
            f"{MATCH_SOURCE}/{name.partition('/')[2]}": game_features[name] - game_features[name][games].mean()
            for name in (LOG_FORECAST, _IS_FREE, _LOG_PRICE)
        }
        return cls(
            trend.end_time,
            _cast_to_float32(game_features),
            _cast_to_float32(centered_features),
            trend.audience_ratios.astype(np.float32),
        )

    def build_features(self, interactions: Interactions, rows: Ints, games: Ints) -> dict[str, Floats]:
        """Return, by name, the features of each pair of `rows` and `games`. None of them depends on the clock."""
        newness = 1 / (1 + interactions.history_lengths)
        idle_times = np.maximum(self.end_time - interactions.players.last_event_time.astype(np.float64), 0)
        features = {name: values[games] for name, values in self.game_features.items()}
        features[AUDIENCE_RATIO] = self.audience_ratios[interactions.history_lengths[rows].clip(max=1), games]
        features[NEWNESS] = newness[rows]
        features[RECENCY] = (1 / (1 + idle_times / _HALF_RECENCY_IDLE_TIME))[rows]
        for name, values in self.centered_features.items():
            history_means = interactions.sum_by_player(values[interactions.game_indices]) * newness
            features[name] = history_means[rows] * values[games]
        return features


def _cast_to_float32(columns: dict[str, Floats]) -> dict[str, Floats]:
    return {name: values.astype(np.float32) for name, values in columns.items()}
