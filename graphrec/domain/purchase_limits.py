"""How much of each item's `max_purchases` players have used, and when it resets."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Sparse
from graphrec.domain.durations import parse_duration
from graphrec.domain.items import UNLIMITED
from graphrec.domain.players import Players
from graphrec.domain.reset_calendar import CALENDAR_PERIODS
from graphrec.domain.vocabulary import ABSENT


class CountedPurchases(NamedTuple):
    """The purchases of limited items that share a period with their row's `now`, ordered by row and then by time.

    Refunds are ignored. An undated purchase counts only against a lifetime limit, and a bundle's only against its own.
    """

    rows: Ints
    items: Ints
    units: Ints
    times: Ints

    @classmethod
    def from_players(cls, players: Players) -> Self:
        """Return the purchases of all rows of `players`."""
        history, items = players.history, players.items
        purchases = history.find_events_by_type({"purchase"})
        purchased_items = history.item[purchases]
        purchases = purchases[(purchased_items != ABSENT) & (items.max_purchases[purchased_items] != UNLIMITED)]
        rows, events = players.get_row_event_pairs(purchases)
        item, time, quantity = history.item[events], history.events.time[events], history.events.quantity[events]
        units = np.where(np.isnan(quantity), 1, quantity).astype(np.int64)
        is_counted = units > 0
        period_codes = items.purchase_period.codes[item]
        for code in set(period_codes.tolist()) - {ABSENT}:
            start, end = _get_period_bounds(players, items.purchase_period.vocabulary[code])
            is_counted &= (period_codes != code) | ((time >= start[rows]) & (time < end[rows]))
        return cls(rows[is_counted], item[is_counted], units[is_counted], time[is_counted])

    def sum_units(self, players: Players) -> Sparse:
        """Return [rows, items]: the units that count against each limit."""
        return sparse.csr_array((self.units, (self.rows, self.items)), shape=(len(players), len(players.items)))

    def get_allowances(self, players: Players, rows: Ints, item_indices: Ints) -> tuple[Floats, Floats]:
        """Return, for each pair of `rows` and `item_indices`, the purchases that remain and the next reset's time.

        Each is NaN where it does not apply. A rolling limit resets when its oldest counted purchase leaves the period.
        """
        items = players.items
        remaining, reset_times = np.full((2, len(item_indices)), np.nan)
        for position in np.flatnonzero(items.max_purchases[item_indices] != UNLIMITED).tolist():
            row, item = rows[position], item_indices[position]
            start, end = self.rows.searchsorted([row, row + 1])
            purchases = start + np.flatnonzero(self.items[start:end] == item)
            remaining[position] = max(items.max_purchases[item] - self.units[purchases].sum(), 0)
            period = items.purchase_period[item]
            if period in CALENDAR_PERIODS:
                reset_times[position] = items.calendar.get_bounds(period, players.now[row : row + 1])[1][0]
            elif period and len(purchases):
                reset_times[position] = self.times[purchases[0]] + parse_duration(period)
        return remaining, reset_times


def _get_period_bounds(players: Players, period: str) -> tuple[Ints, Ints]:
    """Return [rows] twice: the inclusive start and exclusive end of the times that share `period` with `now`."""
    if period in CALENDAR_PERIODS:
        return players.items.calendar.get_bounds(period, players.now)
    length = parse_duration(period)
    return players.now - length + 1, players.now + length
