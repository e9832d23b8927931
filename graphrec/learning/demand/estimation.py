"""Which items sell more or less than the baseline expects.

    expected sales of an item = its share in the baseline * the catalogue's sales while it was on offer

`shrink_counts` shrinks each count towards its expected value, so stationary demand changes no score.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.durations import DAY
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.vocabulary import ABSENT, Vocabulary
from graphrec.learning.demand.baseline import MIN_BUYERS, PRIOR_SALE_COUNT, DemandBaseline, get_launch_times
from graphrec.learning.demand.events import DemandEvents
from graphrec.learning.demand.shrinkage import shrink_counts
from graphrec.learning.demand.traits import BuyerProfile

_WINDOW_SIZES = (50, 400, 3200)
"""A rise is sought in each number of latest sales, and in all of them."""
_MAX_RISING_ITEMS = 20
_MIN_SALES_DEVIANCE = 10
_MAX_BASELINE_COUNT = 100
"""A share is never taken to be more precise than one from this many sales, since demand drifts."""
_LAUNCH_PERIOD = 7 * DAY
_LAUNCH_DISCOUNT = 0.25
"""A launch may be in few lists and have a low score, so its sales are compared with this fraction of its share."""
_MIN_EXPOSURES = 20
"""An exposure is a player's impressions of one item on one day."""
_MIN_EXPOSURE_DEVIANCE = 3
"""It is low, as the expected count is a lower bound."""
_PRIOR_CONVERSION_COUNT = 5
_MAX_POSITION_EFFECT = 3
"""An exposure is taken to sell at most this many times more, or less, than the average one, for its position alone."""
_MIN_FACTOR = 0.05
_CONCLUSIVE_BUYER_COUNT = 20
_CONCLUSIVE_EXPOSURE_COUNT = 1000


class DemandEstimate(NamedTuple):
    """The deviations of live demand from the baseline."""

    rising_items: Ints
    """Ascending."""
    rising_shares: Floats
    """[rising items]: a launch's whole fraction of the sales, and another item's fraction beyond its expected one."""
    factors: Floats | None
    """[items]: below 1 for an item that sells less than expected, and otherwise 1. None if all are 1."""
    is_conclusive: Mask
    """[items]: True where there is enough evidence for exploration to end."""


class _LiveCounts(NamedTuple):
    """Counts of the events since training, each [items]."""

    buyers: Ints
    exposures: Ints
    conversions: Ints
    """The buyers who also have an impression of the item."""

    @classmethod
    def from_events(cls, sales: DemandEvents, impressions: DemandEvents, item_count: int) -> Self:
        return cls(
            np.bincount(sales.item, minlength=item_count),
            impressions.count_daily_accounts(item_count),
            np.bincount(sales.item[sales.match_pairs(impressions)], minlength=item_count),
        )

    def predict_conversions(self, items: Ints, is_reference: Mask | bool = True) -> Floats:
        """Return what each of `items` would sell, if its exposures sold like those of the other reference items."""
        conversions, exposures = (
            counts.sum(where=is_reference) - counts[items] for counts in (self.conversions, self.exposures)
        )
        return np.asarray(self.exposures[items] * conversions / (exposures + _MIN_EXPOSURES))


class _SaleRanges(NamedTuple):
    """The items that were not on offer throughout, each with the index range of the sales during which it was."""

    items: Ints
    starts: Ints
    ends: Ints

    def count_sales(self, start: int, end: int, item_count: int) -> Ints:
        """Return [items]: how many of the sales at `start:end` were made while each item was on offer."""
        counts = np.full(item_count, end - start)
        counts[self.items] = np.maximum(self.ends - np.maximum(self.starts, start), 0)
        return counts


@dataclass(frozen=True)
class DemandEstimator:
    """A baseline, aligned with the live catalogue. Each array is [items], except `trait_frequencies`."""

    baseline: DemandBaseline
    is_added: Mask
    """True for an item that the catalogue lacked or hid at training."""
    is_new: Mask
    """True for an item that was not on offer at training. Its share is the mean of the items that sold."""
    is_launch: Mask
    """True for an item that is new, or was launched in the week before training."""
    launch_times: Floats
    end_times: Floats
    shares: Floats
    """Zero for an item that is hidden, or was withdrawn before training."""
    recent_counts: Ints
    buyer_counts: Ints
    exposure_counts: Ints
    conversion_rates: Floats
    """A lower bound of an item's sales for each exposure: those for each visit, whether or not it was shown.

    So it holds at any position in a list. An item with hardly any sales takes the rate of a typical sale's item.
    """
    trait_frequencies: Floats
    """[traits]: the fraction of all buyers who have each one, or NaN if the baseline lacks it."""

    @classmethod
    def from_baseline(cls, baseline: DemandBaseline, items: Items) -> Self:
        """Return the estimator for the catalogue `items`."""
        indices = Vocabulary(baseline.ids).find_indices(items.ids)
        launch_times = get_launch_times(items)
        recent_counts, buyer_counts, exposure_counts = (
            np.append(counts, 0)[indices]
            for counts in (baseline.recent_counts, baseline.buyer_counts, baseline.exposure_counts)
        )
        is_new = (indices == ABSENT) | ((launch_times > baseline.end_time) & (buyer_counts == 0))
        is_on_offer = ~(items.hidden | (items.available_until <= baseline.end_time))
        shares = np.append(baseline.shares, 0)[indices] * (is_on_offer & ~is_new)
        shares /= shares.sum() or 1
        typical_share = shares @ shares
        shares[is_new] = 1 / max(int(np.count_nonzero(recent_counts)), MIN_BUYERS)
        conversion_shares = np.where(recent_counts < MIN_BUYERS, np.maximum(shares, typical_share), shares)
        trait_frequencies = [
            np.append(baseline.item_frequencies, np.nan)[indices],
            np.append(baseline.tag_frequencies, np.nan)[Vocabulary(baseline.tags).find_indices(items.tags.names)],
            baseline.role_frequencies,
        ]
        return cls(
            baseline=baseline,
            is_added=indices == ABSENT,
            is_new=is_new,
            is_launch=is_new | (launch_times > baseline.end_time - _LAUNCH_PERIOD),
            launch_times=launch_times,
            end_times=items.available_until,
            shares=shares,
            recent_counts=recent_counts,
            buyer_counts=buyer_counts,
            exposure_counts=exposure_counts,
            conversion_rates=conversion_shares * baseline.sales_per_visit,
            trait_frequencies=np.concatenate(trait_frequencies),
        )

    def estimate_demand(self, sales: DemandEvents, impressions: DemandEvents) -> DemandEstimate:
        """Return the estimate from the events since training. `sales` is a result of `select_sales`."""
        item_count = len(self.shares)
        counts = _LiveCounts.from_events(sales, impressions, item_count)
        ranges = self._find_sale_ranges(sales, impressions)
        candidates = np.flatnonzero(counts.buyers >= MIN_BUYERS)
        # A window has all the sales that tie with its first, so their order is irrelevant.
        first_times = [sales.time[-size] for size in _WINDOW_SIZES if size < len(sales.time)]
        shares = np.zeros(len(candidates))
        for start in {0, *sales.time.searchsorted(first_times).tolist()} if len(candidates) else ():
            shares = np.maximum(shares, self._compute_rising_shares(sales.item[start:], counts, ranges, candidates))
        is_rising = np.zeros(item_count, bool)
        is_rising[candidates] = shares > 0
        top = np.sort(np.argsort(-shares, kind="stable")[: min(_MAX_RISING_ITEMS, np.count_nonzero(shares))])
        factors = np.ones(item_count)
        for items, item_factors in (
            self._compare_with_total(counts, ranges, is_rising),
            self._compare_with_exposures(counts, is_rising),
        ):
            factors[items] = np.clip(item_factors, _MIN_FACTOR, factors[items])
        is_declining = factors < 1
        is_conclusive = is_declining | (self.buyer_counts + counts.buyers >= _CONCLUSIVE_BUYER_COUNT)
        is_conclusive |= self.exposure_counts + counts.exposures >= _CONCLUSIVE_EXPOSURE_COUNT
        return DemandEstimate(candidates[top], shares[top], factors if is_declining.any() else None, is_conclusive)

    def fit_profile(self, players: Players, rows: Ints, sales: DemandEvents) -> BuyerProfile:
        """Return the profile of the buyers in `sales` of one item, who are the `rows` of `players`."""
        buyers = players.truncate_histories(rows, sales.time - 1)
        return BuyerProfile.from_buyers(buyers, int(sales.item[0]), self.baseline.roles, self.trait_frequencies)

    def _find_sale_ranges(self, sales: DemandEvents, impressions: DemandEvents) -> _SaleRanges:
        """A new item is on offer from its launch or its first event, whichever is earlier."""
        items = np.flatnonzero(self.is_new | (self.end_times > self.baseline.end_time))
        start_times = np.full(len(items), -np.inf)
        if (is_new := self.is_new[items]).any():
            first_times = np.minimum(*(events.find_first_times(len(self.shares)) for events in (sales, impressions)))
            launch_times = np.where(self.launch_times[items] > self.baseline.end_time, self.launch_times[items], np.inf)
            start_times[is_new] = np.minimum(launch_times, first_times[items])[is_new]
        end_times = np.nan_to_num(self.end_times[items], nan=np.inf)
        return _SaleRanges(items, sales.time.searchsorted(start_times), sales.time.searchsorted(end_times))

    def _compute_rising_shares(self, sold_items: Ints, counts: _LiveCounts, ranges: _SaleRanges, items: Ints) -> Floats:
        """Return the `rising_shares` of `items` among the latest sales, `sold_items`, or zero for no rise."""
        observed = np.bincount(sold_items, minlength=len(self.shares))[items]
        end = int(counts.buyers.sum())
        totals = ranges.count_sales(end - len(sold_items), end, len(self.shares))
        ended = ranges.items[~self.is_new[ranges.items]]  # Their sales go to the other items.
        offered_share = max(1 - float(self.shares[ended] @ (1 - totals[ended] / len(sold_items))), _MIN_FACTOR)
        totals, is_launch = totals[items], self.is_launch[items]
        expected = self.shares[items] * totals / offered_share
        # The sales that a good position in the lists can account for are no rise.
        position_sales = np.minimum(counts.conversions[items], _MAX_POSITION_EFFECT * counts.predict_conversions(items))
        position_sales *= observed / counts.buyers[items]
        expected = np.where(is_launch, _LAUNCH_DISCOUNT * expected, np.maximum(expected, position_sales))
        estimates = self._shrink_sales(items, observed, expected)
        is_rising = (estimates > expected) & (observed >= MIN_BUYERS) & (totals >= observed)
        return np.asarray(is_rising * (estimates - expected * ~is_launch) / (totals + PRIOR_SALE_COUNT))

    def _compare_with_total(self, counts: _LiveCounts, ranges: _SaleRanges, is_rising: Mask) -> tuple[Ints, Floats]:
        """Return the items with enough expected sales, and their factors. The total omits rising and new items."""
        expected = self.shares * ranges.count_sales(0, int(counts.buyers.sum()), len(self.shares))
        is_reference = ~(is_rising | self.is_new)
        expected *= counts.buyers.sum(where=is_reference) / (expected.sum(where=is_reference) or 1)
        expected[self.is_new] *= _LAUNCH_DISCOUNT
        items = np.flatnonzero((2 * expected > _MIN_SALES_DEVIANCE) & ~is_rising)
        return items, self._shrink_sales(items, counts.buyers[items], expected[items]) / expected[items]

    def _compare_with_exposures(self, counts: _LiveCounts, is_rising: Mask) -> tuple[Ints, Floats]:
        """Return the shown items and their factors. If the others sell badly too, less is expected of each.

        An item with hardly any sales in the baseline is also compared with the others' sales for each exposure.
        """
        items = np.flatnonzero((counts.exposures >= _MIN_EXPOSURES) & ~is_rising)
        observed, expected = counts.buyers[items], counts.exposures[items] * self.conversion_rates[items]
        other_sales, other_expected = (array.sum() - array + _PRIOR_CONVERSION_COUNT for array in (observed, expected))
        expected *= np.minimum(other_sales / other_expected, 1)
        is_unmeasured = self.recent_counts[items] < MIN_BUYERS
        min_conversions = counts.predict_conversions(items, ~is_rising) / _MAX_POSITION_EFFECT
        expected = np.maximum(expected, is_unmeasured * min_conversions)
        items, expected = items[expected > 0], expected[expected > 0]
        return items, shrink_counts(counts.buyers[items], expected, 1, _MIN_EXPOSURE_DEVIANCE) / expected

    def _shrink_sales(self, items: Ints, observed: Ints, expected: Floats) -> Floats:
        """The error of a measured share raises the ratio of a count's variance to its mean."""
        baseline_counts = np.minimum(self.recent_counts[items] + 1, _MAX_BASELINE_COUNT)
        dispersion = 1 + ~self.is_new[items] * expected / baseline_counts
        return shrink_counts(observed, expected, dispersion, _MIN_SALES_DEVIANCE)
