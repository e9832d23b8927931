"""Builds the revenue report from one chunk of players at a time."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.catalogue import Catalogue
from graphrec.domain.durations import DAY
from graphrec.domain.events import UNDATED
from graphrec.domain.payments import describe_unconverted
from graphrec.domain.timestamps import to_datetime
from graphrec.domain.vocabulary import ABSENT
from graphrec.experiments.attribution import get_upper_bounds
from graphrec.experiments.config import Experiment
from graphrec.experiments.holdout import HOLDOUT_NAME, NO_END_TIME, Holdout, compute_entrant_values
from graphrec.experiments.holdout_comparison import HoldoutComparison
from graphrec.experiments.outcomes import add_amounts
from graphrec.experiments.revenue_results import ItemRevenueRow, RevenueReport, RevenueRow
from graphrec.experiments.sales import RevenueScope, Sales, find_players_in_scope, iter_sales
from graphrec.store.experiments import FirstEntry
from graphrec.store.histories import HistoryArrays

type _EntriesByName = Mapping[str, Mapping[str, FirstEntry]]
type _ItemKey = tuple[str, str | None, str | None]
"""(display name, game, prop)."""

_TOP_UP_KEY = ("Top-ups", None, None)


class RevenueTotals:
    """The running totals of one report. Memory grows with the rows of the report, and with a holdout, the payers."""

    def __init__(
        self, catalogue: Catalogue, scope: RevenueScope, holdout: Holdout, experiments: Sequence[Experiment] = ()
    ) -> None:
        self._catalogue = catalogue
        self._scope = scope
        self._comparison = HoldoutComparison(holdout, scope)
        self._own_shop_experiments = [
            experiment for experiment in experiments if any(arm.shows_own_shop for arm in experiment.arms)
        ]
        self._by_day, self._by_placement, self._by_campaign = (_GroupSums[str | None]() for _ in range(3))
        self._by_item = _GroupSums[_ItemKey]()
        self._total = np.zeros(4)
        self._refunds = 0.0
        self._payer_count = 0
        self._unconverted: dict[str, float] = {}

    @property
    def entry_names(self) -> list[str]:
        """The names of the experiments, and of the holdout, whose entries `add_players` needs."""
        names = [experiment.name for experiment in self._own_shop_experiments]
        return [*names, HOLDOUT_NAME] if self._comparison.has_periods else names

    def add_players(self, histories: HistoryArrays, entries: _EntriesByName) -> None:
        """Add whole players. `entries` has their earliest entries, by each of `entry_names` and then by player id."""
        ids = histories.events.player.vocabulary.ids
        sales_by_catalogue = list(iter_sales(histories, self._catalogue, self._scope))
        holdout_values: Floats = np.ones(len(ids))
        if self._comparison.has_periods:
            holdout_entries = entries.get(HOLDOUT_NAME, {})
            holdout_values = compute_entrant_values(ids, holdout_entries)
            first_times = _get_first_times(histories, holdout_entries)
            first_times[~find_players_in_scope(histories.events, self._catalogue, self._scope)] = NO_END_TIME
            self._comparison.add_players(holdout_values, first_times, sales_by_catalogue)
        is_payer = np.zeros(len(ids), dtype=bool)
        for sales in sales_by_catalogue:
            is_payer[sales.player[sales.is_paid]] = True
            is_held_out = self._comparison.find_held_out(holdout_values[sales.player], sales.time)
            is_attributed = sales.follows_offer & ~is_held_out
            for experiment in self._own_shop_experiments:
                if experiment.game == sales.items.game:
                    is_attributed &= ~_find_own_shop_sales(sales, ids, experiment, entries[experiment.name])
            self._add_sales(sales, is_attributed)
        self._payer_count += int(is_payer.sum())

    def build_report(self) -> RevenueReport:
        """Return the report of the players added so far."""
        scope, currency = self._scope, self._catalogue.games.currencies.operator
        days = sorted(self._by_day.list_rows(), key=lambda row: row[0] or "")
        return RevenueReport(
            game=scope.game,
            start_time=None if scope.start_time is None else to_datetime(scope.start_time),
            end_time=None if scope.end_time is None else to_datetime(scope.end_time),
            currency=currency,
            total=RevenueRow(None, *_convert_sums(self._total)),
            refunds=round(self._refunds, 6),
            payer_count=self._payer_count,
            gain=self._comparison.compute_gain(currency),
            by_day=tuple(RevenueRow(name, *sums) for name, sums in days),
            by_item=tuple(
                ItemRevenueRow(name, *sums, game, prop) for (name, game, prop), sums in self._by_item.list_rows()
            ),
            by_placement=tuple(RevenueRow(name, *sums) for name, sums in self._by_placement.list_rows()),
            by_campaign=tuple(RevenueRow(name, *sums) for name, sums in self._by_campaign.list_rows()),
            unconverted=self._unconverted,
            notes=tuple(self._generate_notes()),
        )

    def _add_sales(self, sales: Sales, is_attributed: Mask) -> None:
        values = np.column_stack(
            [sales.revenue, sales.revenue * is_attributed, sales.is_paid, sales.is_paid & is_attributed]
        )
        self._total += values.sum(axis=0)
        self._refunds += float(sales.refunds.sum())
        self._unconverted = add_amounts([self._unconverted, sales.unconverted])
        self._by_day.add_rows(sales.time // DAY, values, lambda row: _format_date(int(sales.time[row])))
        self._by_item.add_rows(sales.item, values, lambda row: _get_item_key(sales, row))
        self._by_placement.add_rows(sales.placement.codes, values, sales.placement.__getitem__)
        self._by_campaign.add_rows(sales.campaign.codes, values, sales.campaign.__getitem__)

    def _generate_notes(self) -> Iterator[str]:
        if self._unconverted:
            yield f"Revenue is incomplete. {describe_unconverted(self._unconverted)}"
        _, _, purchase_count, attributed_purchase_count = self._total
        if attributed_purchase_count:
            yield "Money that followed an offer is not a gain: some of it would have been paid anyway."
        elif purchase_count:
            yield "No purchase followed an offer. Send an impression event for each offer that you show."
        if self._comparison.has_periods:
            yield from self._comparison.generate_notes()
        else:
            yield "There was no holdout in this period, so the gain is unknown. `graphrec holdout start` starts one."


class _GroupSums[Key: Hashable]:
    """The sums of `RevenueRow`'s four numbers, by key."""

    def __init__(self) -> None:
        self._sums: defaultdict[Key, Floats] = defaultdict(lambda: np.zeros(4))

    def add_rows(self, codes: Ints, values: Floats, get_key: Callable[[int], Key]) -> None:
        """Add the rows of `values`. Rows with equal `codes` have the same key, which `get_key(row)` gives."""
        _, first_rows, groups = np.unique(codes, return_index=True, return_inverse=True)
        sums = np.zeros((len(first_rows), 4))
        np.add.at(sums, groups, values)
        for row, group_sums in zip(first_rows.tolist(), sums, strict=True):
            self._sums[get_key(row)] += group_sums

    def list_rows(self) -> list[tuple[Key, tuple[float, float, int, int]]]:
        """Return (key, sums) for each key on which money remains paid, in descending order of revenue."""
        rows = [(key, _convert_sums(sums)) for key, sums in self._sums.items() if sums.any()]
        return sorted(rows, key=lambda row: (-row[1][0], str(row[0])))


def _convert_sums(sums: Floats) -> tuple[float, float, int, int]:
    revenue, attributed_revenue, purchase_count, attributed_purchase_count = sums.tolist()
    return round(revenue, 6), round(attributed_revenue, 6), int(purchase_count), int(attributed_purchase_count)


def _format_date(time: int) -> str | None:
    return None if time == UNDATED else to_datetime(time).date().isoformat()


def _get_item_key(sales: Sales, row: int) -> _ItemKey:
    items, item = sales.items, int(sales.item[row])
    if item == ABSENT:
        return _TOP_UP_KEY
    name, id = items.names[item], items.ids[item]
    return (name, id, None) if items.are_games else (name, items.game, id)


def _get_first_times(histories: HistoryArrays, holdout_entries: Mapping[str, FirstEntry]) -> Ints:
    """Return [players]: the time of the first event or request, or `UNDATED` for a player who has only a profile."""
    player = histories.events.player
    entry_times = (holdout_entries[id].time if id in holdout_entries else NO_END_TIME for id in player.vocabulary)
    times = np.fromiter(entry_times, np.int64)
    np.minimum.at(times, player.codes, histories.events.time)
    return np.where(times == NO_END_TIME, UNDATED, times)


def _find_own_shop_sales(
    sales: Sales, ids: Sequence[str], experiment: Experiment, entries: Mapping[str, FirstEntry]
) -> Mask:
    """Return [sales]: True for the purchases that followed an offer of an arm that shows the studio's own shop."""
    policy = experiment.assignment
    is_own_shop = np.zeros(len(sales.time), dtype=bool)
    for row in np.flatnonzero(sales.follows_offer & (sales.time >= policy.started)).tolist():
        entry, time = entries.get(ids[sales.player[row]]), int(sales.time[row])
        is_running = experiment.stopped is None or to_datetime(time) < experiment.stopped
        if entry and is_running and experiment.covers_placement(sales.placement[row]):
            arm = experiment.arms[policy.get_arm_index(entry.player, time)]
            is_own_shop[row] = arm.shows_own_shop and entry.time <= get_upper_bounds(sales.time[row])
    return is_own_shop
