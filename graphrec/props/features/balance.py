"""Estimates a player's current balance, which may have changed since the last event that reported it."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.events import UNDATED
from graphrec.domain.holdings import compute_holdings
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.serialization import register_type
from graphrec.props.cutoffs import find_purchases
from graphrec.props.features.recent_events import RecentEvents, clip_magnitude
from graphrec.props.features.vocabulary import FeatureVocabulary

_INCOME_REPORT_COUNT = 8
_MAX_TRAINING_REPORTS = 10_000
_L2_REGULARIZATION = 10.0
_MAX_CURRENCIES = 4


@register_type("balance_estimator")
@dataclass(frozen=True)
class BalanceEstimator:
    """A linear model of one currency: balance = last reported balance + earnings since - spending since."""

    currency: str | None
    coefficients: Floats
    """[types + 2]: the earnings per event of each type, per elapsed horizon, and per elapsed horizon times income.

    Empty if no event reports this balance.
    """
    max_elapsed: float
    """In horizons: the 95th percentile of the time between reports. Income is not extrapolated further."""

    @classmethod
    def fit(cls, players: Players, currency: str | None, vocabulary: FeatureVocabulary) -> Self:
        """Return the ridge regression of the change between consecutive reports on the events and time between them."""
        rows, reports = players.get_row_event_pairs(_find_reports(players, currency))
        if not len(rows):
            return cls(currency, np.empty(0), 0.0)
        stride = 1 + len(rows) // _MAX_TRAINING_REPORTS
        rows, reports = rows[::stride], reports[::stride]
        before = replace(players.select_rows(rows), ends=reports)
        after = replace(before, ends=reports + 1)
        recent_events = RecentEvents.from_players(before, players.events.time[reports], vocabulary)
        last_reports = _LastReports.from_players(before, currency)
        regressors, _ = _build_regressors(recent_events, last_reports, np.inf)
        changes = clip_magnitude(after.get_balance(currency)) - clip_magnitude(before.get_balance(currency))
        purchase_counts = last_reports.slice_later_events(before).count_events({"purchase"}).sum(axis=1)
        is_usable = np.isfinite(changes) & (purchase_counts == 0)
        regressors *= is_usable[:, np.newaxis]
        regressors[:, -1] = _winsorize_values(regressors[:, -1])
        targets = _winsorize_values(np.where(is_usable, changes, 0))
        penalty = _L2_REGULARIZATION * np.diag(np.mean(regressors**2, axis=0) + 1e-6)
        coefficients = np.linalg.solve(regressors.T @ regressors + penalty, regressors.T @ targets)
        return cls(currency, coefficients, float(np.quantile(regressors[:, -2], 0.95)))

    def get_prices(self, items: Items) -> Floats:
        """Return [items] prices, with zero for an item that has no price in this currency."""
        has_currency = items.currency.is_in({self.currency}) if self.currency else ~items.currency.is_present
        return np.where(has_currency, np.fmax(items.price, 0), 0)

    def estimate_finances(self, recent_events: RecentEvents) -> Floats:
        """Return [3, players]: the balance, the income per horizon, and the holdings' value. NaN means unknown."""
        players = recent_events.players
        prices = self.get_prices(players.items)
        finances = np.full((3, len(players)), np.nan)
        finances[2] = players.holdings @ prices
        if len(self.coefficients):
            last_reports = _LastReports.from_players(players, self.currency)
            regressors, finances[1] = _build_regressors(recent_events, last_reports, self.max_elapsed)
            earned = (regressors * self.coefficients).sum(axis=1)
            spent = _compute_spending(last_reports.slice_later_events(players), players, prices, finances[2])
            finances[0] = clip_magnitude(np.maximum(last_reports.balances + earned - spent, 0))
        return finances


class _LastReports(NamedTuple):
    """Each player's last report of a balance in one currency. Every array is [players]."""

    events: Ints
    """The report's index in `players.events`, or `ABSENT`."""
    times: Ints
    """`UNDATED` without a report."""
    balances: Floats
    income: Floats
    """Per microsecond, between the recent reports that have no purchase between them, or NaN."""

    @classmethod
    def from_players(cls, players: Players, currency: str | None) -> Self:
        reports = _find_reports(players, currency)
        if not len(reports):
            unknown = np.full(len(players), np.nan)
            return cls(np.full(len(players), ABSENT), np.full(len(players), UNDATED), unknown, unknown)
        # These are [players, `_INCOME_REPORT_COUNT`], and end with the last report.
        indices = reports.searchsorted(players.ends)[:, np.newaxis] + np.arange(-_INCOME_REPORT_COUNT, 0)
        is_own = indices >= reports.searchsorted(players.starts)[:, np.newaxis]
        events = reports.take(indices, mode="clip")
        times = np.where(is_own, players.events.time[events], UNDATED)
        balances = clip_magnitude(players.events.attributes.numbers[_get_attribute_name(currency)][events])
        purchase_counts = players.history.find_events_by_type({"purchase"}).searchsorted(events, side="right")
        is_usable = (purchase_counts[:, 1:] == purchase_counts[:, :-1]) & (times[:, :-1] != UNDATED)
        earnings = ((balances[:, 1:] - balances[:, :-1]) * is_usable).sum(axis=1)
        durations = ((times[:, 1:] - times[:, :-1]) * is_usable).sum(axis=1)
        return cls(
            events=np.where(is_own[:, -1], events[:, -1], ABSENT),
            times=times[:, -1],
            balances=np.where(is_own[:, -1], balances[:, -1], np.nan),
            income=earnings / np.where(durations > 0, durations, np.nan),
        )

    def slice_later_events(self, players: Players) -> Players:
        """Return the histories after the reports. A player with no report gets an empty one."""
        return replace(players, starts=np.where(self.events == ABSENT, players.ends, self.events + 1))


def fit_balance_estimators(players: Players, vocabulary: FeatureVocabulary) -> tuple[BalanceEstimator, ...]:
    """Return an estimator for each of the currencies that the most props are priced in."""
    prop_counts = Counter(item.currency for item in players.items.rows if item.price)
    return tuple(
        BalanceEstimator.fit(players, currency, vocabulary) for currency, _ in prop_counts.most_common(_MAX_CURRENCIES)
    )


def _winsorize_values(values: Floats) -> Floats:
    """Clip both tails at 0.5%, so that a few cheaters or faulty reports do not determine the coefficients."""
    low, high = np.quantile(values, [0.005, 0.995], method="nearest")
    return np.asarray(np.clip(values, low, high))


def _get_attribute_name(currency: str | None) -> str:
    return f"balance_{currency.lower()}" if currency else "balance"


def _find_reports(players: Players, currency: str | None) -> Ints:
    """Return the indices of the events that report a balance in `currency`."""
    return players.history.find_events_with_number(_get_attribute_name(currency))


def _build_regressors(recent_events: RecentEvents, reports: _LastReports, max_elapsed: float) -> tuple[Floats, Floats]:
    """Return the [players, types + 2] inputs of `BalanceEstimator.coefficients`, and the income per horizon."""
    rows, horizon = recent_events.rows, recent_events.vocabulary.horizon
    elapsed = np.minimum(np.maximum((recent_events.reference_times - reports.times) / horizon, 0), max_elapsed)
    elapsed[reports.times == UNDATED] = 0
    income = clip_magnitude(reports.income * horizon)
    width = len(recent_events.vocabulary.types) + 2
    entries = (recent_events.events > reports.events[rows]).nonzero()[0]
    event_counts = np.bincount(rows[entries] * width + recent_events.types[entries], minlength=len(elapsed) * width)
    regressors = event_counts.reshape(-1, width).astype(np.float64)
    regressors[:, -2], regressors[:, -1] = elapsed, elapsed * np.fmax(income, 0)
    return regressors, income


def _compute_spending(since_report: Players, players: Players, prices: Floats, holdings_values: Floats) -> Floats:
    """Return [players]: the cost of the purchases of `since_report`. An upgrade costs only the value it adds."""
    rows, events = find_purchases(since_report)
    purchased_items = players.history.item[events]
    spending = np.bincount(rows, prices[purchased_items], len(players)).astype(np.float64)
    upgrade_rows = np.bincount(rows, players.items.trees.depth[purchased_items]).nonzero()[0]
    if len(upgrade_rows):
        starts, ends, now = (array[upgrade_rows] for array in (players.starts, since_report.starts, players.now))
        earlier_holdings = compute_holdings(players.history, players.inventory_changes, starts, ends, now)
        added_values = holdings_values[upgrade_rows] - earlier_holdings @ prices
        spending[upgrade_rows] = np.minimum(np.maximum(added_values, 0), spending[upgrade_rows])
    return spending
