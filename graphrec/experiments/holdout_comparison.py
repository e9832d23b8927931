"""Sums each payer's revenue inside and outside the global holdout, chunk by chunk, and compares the two."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import bdtr

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.timestamps import to_datetime
from graphrec.domain.vocabulary import ABSENT
from graphrec.experiments.analysis import MISMATCH_P_VALUE
from graphrec.experiments.gain_interval import GainEstimate, HoldoutSample, estimate_gain
from graphrec.experiments.holdout import NO_END_TIME, Holdout, HoldoutSchedule
from graphrec.experiments.revenue_results import HoldoutGain
from graphrec.experiments.sales import RevenueScope, Sales


class HoldoutComparison:
    """The comparison over the holdout's periods within a scope. It keeps one row of numbers for each payer.

    Periods with the same fraction have the same players, and so share a column.
    """

    def __init__(self, holdout: Holdout, scope: RevenueScope) -> None:
        schedule = HoldoutSchedule(holdout)
        start_times = np.maximum(schedule.start_times, -NO_END_TIME if scope.start_time is None else scope.start_time)
        end_times = np.minimum(schedule.end_times, NO_END_TIME if scope.end_time is None else scope.end_time)
        is_in_scope = start_times < end_times
        self._start_times, self._end_times = start_times[is_in_scope], end_times[is_in_scope]
        self._fractions, self._column_by_period = np.unique(schedule.fractions[is_in_scope], return_inverse=True)
        self._holdout_counts = np.zeros(len(self._fractions), dtype=np.int64)
        self._player_count = 0
        self._payer_values: list[Floats] = [np.empty(0)]
        self._payer_revenue = [np.empty((0, len(self._fractions)))]

    @property
    def has_periods(self) -> bool:
        """Whether there was a holdout at any time in the scope."""
        return len(self._fractions) > 0

    def find_held_out(self, values: Floats, times: Ints) -> Mask:
        """Return [rows]: True where a player with that holdout value was held out at that time."""
        return values < np.append(self._fractions, 0)[self._find_columns(times)]

    def add_players(self, values: Floats, first_times: Ints, sales_by_catalogue: Iterable[Sales]) -> None:
        """Add a chunk's players, given their holdout values, when they were first seen, and their purchases.

        A player whose first time is `NO_END_TIME` is not counted.
        """
        if not self.has_periods:
            return
        known_values = values[first_times < self._end_times[-1]]
        self._player_count += len(known_values)
        self._holdout_counts += (known_values[:, None] < self._fractions).sum(axis=0)
        revenue = np.zeros((len(values), len(self._fractions) + 1))
        for sales in sales_by_catalogue:
            np.add.at(revenue, (sales.player, self._find_columns(sales.time)), sales.revenue)
        is_payer = revenue[:, :ABSENT].any(axis=1)
        self._payer_values.append(values[is_payer])
        self._payer_revenue.append(revenue[is_payer, :ABSENT])

    def compute_gain(self, currency: str) -> HoldoutGain | None:
        """Return the comparison, or None without periods. A period in which nobody was held out is left out."""
        if not self.has_periods:
            return None
        is_compared = self._holdout_counts > 0
        revenue = np.concatenate(self._payer_revenue)
        is_held_out = np.concatenate(self._payer_values)[:, None] < self._fractions
        if is_compared.any():
            revenue, is_held_out = revenue[:, is_compared], is_held_out[:, is_compared]
        held, other = revenue * is_held_out, revenue * ~is_held_out
        sample = HoldoutSample(held, other, self._holdout_counts[is_compared], self._player_count)
        estimate = estimate_gain(sample) if is_compared.any() else None
        end_time = int(self._end_times[-1])
        return HoldoutGain(
            start_time=to_datetime(int(self._start_times[0])),
            end_time=None if end_time == NO_END_TIME else to_datetime(end_time),
            holdout_player_count=int(self._holdout_counts[-1]),
            other_player_count=self._player_count - int(self._holdout_counts[-1]),
            holdout_payer_count=int(held.any(axis=1).sum()),
            other_payer_count=int(other.any(axis=1).sum()),
            holdout_revenue=round(float(held.sum()), 6),
            other_revenue=round(float(other.sum()), 6),
            interval=estimate.total if estimate else None,
            lift=estimate.lift if estimate else None,
            verdict=_describe_gain(estimate, currency),
        )

    def generate_notes(self) -> Iterator[str]:
        """Yield what a reader of the gain needs to know about these periods."""
        if len(self._start_times) > 1:
            yield (
                "The holdout changed during this period. Each purchase is compared under the fraction of its time, "
                "and times without a holdout are left out of the gain."
            )
        count, fraction = self._holdout_counts[-1], self._fractions[-1]
        lower_tail = bdtr(count, self._player_count, fraction)
        upper_tail = bdtr(self._player_count - count, self._player_count, 1 - fraction)
        if min(lower_tail, upper_tail) < MISMATCH_P_VALUE / 2:
            yield (
                f"Do not trust the gain: {count:,} of {self._player_count:,} players are held out, which is too far "
                f"from {fraction:.1%} to be chance. Ask for a list, and send events, for all players alike."
            )

    def _find_columns(self, times: Ints) -> Ints:
        """Return the column of each of `times`, or `ABSENT` if there was no holdout then."""
        period = np.searchsorted(self._start_times, times, side="right") - 1
        is_in_period = times < np.append(self._end_times, 0)[period]
        return np.where(is_in_period, np.append(self._column_by_period, ABSENT)[period], ABSENT)


def _describe_gain(estimate: GainEstimate | None, currency: str) -> str:
    if estimate is None:
        return "Too early to measure the gain: too few players have paid for a holdout of this size."
    total, lift = estimate
    size = f"{total.estimate:+,.2f} {currency}, with a 95% interval of {total.low:+,.2f} to {total.high:+,.2f}"
    if lift:
        size += f" ({lift.estimate:+.1%}, between {lift.low:+.1%} and {lift.high:+.1%})"
    if total.low <= 0 <= total.high:
        return f"No clear gain or loss against the holdout: {size}."
    return f"A {'gain' if total.low > 0 else 'loss'} against the holdout: {size}."
