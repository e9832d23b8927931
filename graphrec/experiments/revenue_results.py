"""The types of the revenue report. Amounts are real money, in the operator's currency and net of refunds."""

from dataclasses import dataclass
from datetime import datetime

from graphrec.experiments.results import ConfidenceInterval


@dataclass(frozen=True)
class RevenueRow:
    """The payments of one day, item, placement or campaign, or of the whole period."""

    name: str | None
    """None for the payments that have no date, placement or campaign."""
    revenue: float
    attributed_revenue: float
    """The part of `revenue` that followed an offer. Some of it would have been paid anyway, so it is not a gain."""
    purchase_count: int
    """The purchases on which real money remains paid, with or without an exchange rate."""
    attributed_purchase_count: int


@dataclass(frozen=True)
class ItemRevenueRow(RevenueRow):
    """The payments for one item, whose display name is `name`."""

    game: str | None
    prop: str | None
    """None for a game itself. With `game` None too, the row is the top-ups, which name no item."""


@dataclass(frozen=True)
class HoldoutGain:
    """The comparison with the global holdout, over the part of the report's period in which there was one."""

    start_time: datetime
    end_time: datetime | None
    holdout_player_count: int
    """The players who were held out at any time in that period, among those known by its end.

    For one game, only its players count, and the store's customers if the store sells it.
    """
    other_player_count: int
    holdout_payer_count: int
    """The players who paid while they were held out."""
    other_payer_count: int
    holdout_revenue: float
    other_revenue: float
    interval: ConfidenceInterval | None
    """`other_revenue` minus what the same players would have paid in the studio's own shop, with its 95% interval.

    None if too few players have paid.
    """
    lift: ConfidenceInterval | None
    """The gain as a fraction of what they would have paid. None if that amount's interval includes zero."""
    verdict: str


@dataclass(frozen=True)
class RevenueReport:
    """The real money of the purchases from `start_time` until before `end_time`. None is no limit."""

    game: str | None
    start_time: datetime | None
    end_time: datetime | None
    currency: str
    total: RevenueRow
    refunds: float
    """What was refunded of these purchases, whenever that was. It is already subtracted from every amount."""
    payer_count: int
    gain: HoldoutGain | None
    """None if there was no holdout in the period."""
    by_day: tuple[RevenueRow, ...]
    """By UTC date, such as "2026-03-01", in ascending order. A day without payments has no row."""
    by_item: tuple[ItemRevenueRow, ...]
    """Like `by_placement` and `by_campaign`, in descending order of revenue."""
    by_placement: tuple[RevenueRow, ...]
    by_campaign: tuple[RevenueRow, ...]
    unconverted: dict[str, float]
    """By currency, the amounts that revenue leaves out for lack of an exchange rate."""
    notes: tuple[str, ...]
