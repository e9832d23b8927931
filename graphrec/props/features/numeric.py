"""The numeric features of a player at one time, and their quantile scaling."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.jit import compile_loop_kernel
from graphrec.learning.serialization import register_type
from graphrec.props.features.balance import BalanceEstimator
from graphrec.props.features.recent_events import RecentEvents, clip_magnitude, compute_ages
from graphrec.props.features.vocabulary import get_profile_numeric_columns

# One value for each field of `NumericFeatures`.
_KNOT_COUNTS_BY_GROUP = (20, 16, 6, 6, 6)
_WEIGHTS_BY_GROUP = (0.7, 0.7, 0.3, 0.3, 0.0)


class NumericFeatures(NamedTuple):
    """Groups of features, each [players, features of the group], with NaN for unknown. Times are in horizons."""

    balances: Floats
    """The estimated balance in each currency."""
    progression: Floats
    """The stage (time since the first event), the time since the last purchase, and three blocks with a column for
    each currency: income, the holdings' value, and that value plus the balance."""
    event_ages: Floats
    """The age of the latest event of each type."""
    attributes: Floats
    """The numeric attributes of the latest event of each type, their means, and the profile's numeric columns."""
    activity: Floats
    """The event count of each type, overall and in the last horizon; then the time since the last event, the number
    of items held, and the number of durable items held."""

    @classmethod
    def from_events(
        cls,
        recent_events: RecentEvents,
        balance_estimators: tuple[BalanceEstimator, ...],
        balance_factors: Floats | float = 1.0,
    ) -> Self:
        """Return the features of the players of `recent_events`. `balance_factors`, [players], scale the balances."""
        players, vocabulary, summary = recent_events.players, recent_events.vocabulary, recent_events.summary
        stages = np.full(len(players), np.nan)
        rows = (players.ends > players.starts).nonzero()[0]
        stages[rows] = compute_ages(players, recent_events.reference_times, rows, players.starts[rows], vocabulary)

        finances = np.empty((3, len(balance_estimators), len(players)))
        for index, estimator in enumerate(balance_estimators):
            finances[:, index] = estimator.estimate_finances(recent_events)
        balances, income, holdings_values = finances[0] * balance_factors, finances[1], finances[2]

        profile_columns = get_profile_numeric_columns(players.profiles, vocabulary.profile_numeric_columns)
        profile = np.empty((len(players), len(vocabulary.profile_numeric_columns)))
        for index, name in enumerate(vocabulary.profile_numeric_columns):
            profile[:, index] = clip_magnitude(profile_columns[name]) if name in profile_columns else np.nan

        totals = [
            np.fmin.reduce(summary.latest_ages, axis=1),
            players.holdings @ np.ones(len(players.items)),
            players.holdings @ players.items.kind.is_in({"durable"}).astype(np.float64),
        ]
        progression = [stages, summary.latest_ages[:, 0], *income, *holdings_values, *(holdings_values + balances)]
        return cls(
            balances=balances.T,
            progression=np.array(progression).T,
            event_ages=summary.latest_ages,
            attributes=np.concatenate([summary.latest_values, summary.mean_values, profile], axis=1),
            activity=np.concatenate([summary.counts, summary.recent_counts, np.array(totals).T], axis=1),
        )

    def to_matrix(self) -> Floats:
        """Return all groups side by side, as [players, numeric features]."""
        return np.concatenate(self, axis=1)

    def repeat_group_values(self, group_values: tuple[float, ...]) -> Floats:
        """Return [numeric features]: each group's value, repeated for each of its columns."""
        return np.repeat(group_values, [group.shape[1] for group in self])


@register_type("quantile_scaler")
@dataclass(frozen=True)
class QuantileScaler:
    """Maps each numeric feature through its training quantiles, so that units, skew and outliers do not matter."""

    knots: tuple[Floats, ...]
    """For each feature, its distinct quantiles in ascending order."""
    weights: Floats
    """[numeric features]: the weight of each feature's soft bins in a bag."""

    @classmethod
    def fit(cls, features: NumericFeatures) -> Self:
        """Return a scaler with evenly spaced quantiles from 1% to 99%. A constant feature gets weight zero."""
        knots = []
        knot_counts = features.repeat_group_values(_KNOT_COUNTS_BY_GROUP)
        for values, knot_count in zip(features.to_matrix().T, knot_counts, strict=True):
            observed = values[np.isfinite(values)]
            levels = np.linspace(0.01, 0.99, knot_count)
            knots.append(np.unique(np.quantile(observed, levels)) if len(observed) else np.zeros(1))
        is_variable = [len(feature_knots) > 1 for feature_knots in knots]
        return cls(tuple(knots), features.repeat_group_values(_WEIGHTS_BY_GROUP) * is_variable)

    @cached_property
    def knot_counts(self) -> Ints:
        """[numeric features]: the number of knots of each."""
        return np.array([len(knots) for knots in self.knots])

    @cached_property
    def _knot_table(self) -> Floats:
        """[numeric features, max knot count], padded with the last knot."""
        width = int(self.knot_counts.max())
        return np.array([np.pad(knots, (0, width - len(knots)), mode="edge") for knots in self.knots])

    def scale_features(self, features: NumericFeatures) -> tuple[Floats, Floats]:
        """Return two [players, numeric features] arrays: the bin positions and the quantile ranks.

        A position is the value's fractional knot index, by linear interpolation, or NaN. A rank is that position
        rescaled to [-1, 1] as float32, or 0.
        """
        positions = np.ascontiguousarray(features.to_matrix())
        ranks = np.zeros(positions.shape, np.float32)
        _interpolate_knots(self._knot_table, self.knot_counts, positions, ranks)
        return positions, ranks


@compile_loop_kernel
def _interpolate_knots(knots: Floats, knot_counts: Ints, values: Floats, ranks: Floats) -> None:
    """Replace `values` by their bin positions, and fill `ranks`."""
    for row in range(len(values)):
        for feature in range(len(knots)):
            value, last_knot = values[row, feature], knot_counts[feature] - 1
            if not math.isnan(value):
                lower_knot = 0
                for knot in range(1, last_knot):
                    lower_knot += value > knots[feature, knot]
                position = 0.0
                if last_knot:
                    low, high = knots[feature, lower_knot], knots[feature, lower_knot + 1]
                    position = lower_knot + (min(max(value, low), high) - low) / (high - low)
                    ranks[row, feature] = (2 * position - last_knot) / last_knot
                values[row, feature] = position
