"""The ledger of money: what each purchase paid, net of refunds. Every amount that graphrec reports comes from here."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from math import isnan
from typing import NamedTuple

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.countries import normalize_country
from graphrec.domain.durations import DAY
from graphrec.domain.events import UNDATED, Events
from graphrec.domain.items import Items
from graphrec.domain.prices import PriceTable
from graphrec.domain.profiles import Profiles
from graphrec.domain.refunds import OpenPurchase, Refund, apply_refund
from graphrec.domain.vocabulary import ABSENT, CategoricalColumn


class Returns(NamedTuple):
    """What refunds do to holdings. Events are given as indices into the history."""

    refund: Ints
    """Ascending. `refund`, `purchase` and `units` have one entry for each purchase that a refund returns units of."""
    purchase: Ints
    units: Ints
    unmatched: Ints
    """The refunds for which no purchase was open."""
    partial: Ints
    """The refunds after which a purchased unit of the item remains."""


NO_RETURNS = Returns(*np.empty((5, 0), dtype=np.int64))


@dataclass(frozen=True)
class Payments:
    """One row for each purchase of a catalogue's items. Among games, top-ups (purchases of no item) are included."""

    event: Ints
    """Ascending indices into the history."""
    currency: CategoricalColumn
    """Null for a game's unnamed in-game money."""
    gross: Floats
    """In `currency`, before refunds. NaN if neither the event nor the catalogue gives an amount."""
    net: Floats
    """In `currency`, after refunds."""
    rate: Floats
    """To the operator's currency at the time of the purchase: 0 for in-game money, NaN where there is no rate."""
    returns: Returns = NO_RETURNS

    @property
    def is_paid(self) -> Mask:
        """True where real money remains paid, convertible or not."""
        return np.asarray((self.net != 0) & (self.rate != 0))

    @property
    def is_unconverted(self) -> Mask:
        """True where real money remains paid whose value in the operator's currency is unknown."""
        return self.is_paid & np.isnan(self.net * self.rate)

    @property
    def revenue(self) -> Floats:
        """The net amount in the operator's currency. It is 0 where `is_unconverted`, which callers must report."""
        return np.nan_to_num(self.net * self.rate)

    def sum_unconverted(self, selected: Mask | bool = True) -> dict[str, float]:
        """Return the net amounts of the selected rows that `revenue` leaves out, by currency.

        A currency's total is 0 if none of its purchases has an amount.
        """
        rows = self.is_unconverted & selected
        codes = self.currency.codes[rows]
        totals = np.bincount(codes, np.nan_to_num(self.net[rows]))
        return {self.currency.vocabulary[code]: float(totals[code]) for code in np.unique(codes).tolist()}


def compute_payments(events: Events, item: Ints, items: Items, profiles: Profiles | None = None) -> Payments:
    """Return the ledger of ordered events, where `item` is each event's index in `items` or `ABSENT`.

    `profiles`, in the order of the events' vocabulary of players, select the regional prices.
    """
    is_in_catalogue = events.prop.is_present | items.are_games
    purchases = np.flatnonzero(events.type.is_in({"purchase"}) & is_in_catalogue)
    payments = _compute_charges(events, purchases, item[purchases], items, profiles)
    refunds = np.flatnonzero(events.type.is_in({"refund"}) & is_in_catalogue)
    return _subtract_refunds(payments, refunds, events, item, items) if len(refunds) else payments


def describe_unconverted(totals: Mapping[str, float]) -> str:
    """Return a sentence that names the amounts in `totals`, from `Payments.sum_unconverted`."""
    amounts = (f"{total:,.2f} {code}" if total else f"an unstated amount of {code}" for code, total in totals.items())
    return f"Left out for lack of an exchange rate or an amount: {', '.join(sorted(amounts))}. Rates go in [rates]."


def _compute_charges(events: Events, purchases: Ints, item: Ints, items: Items, profiles: Profiles | None) -> Payments:
    """Return the purchases before refunds. One without an amount paid the player's price at the time, for each unit."""
    time, amount = events.time[purchases], events.amount[purchases]
    stated, currencies = events.currency.select_rows(purchases), items.currencies
    is_known = item != ABSENT
    prices = _select_purchase_prices(events, purchases[is_known], item[is_known], items, profiles)
    listed_amount, listed_codes = np.full(len(purchases), np.nan), np.full(len(purchases), ABSENT)
    listed_amount[is_known] = prices.get_prices(time[is_known]) * events.get_units(purchases)[is_known]
    listed_codes[is_known] = prices.currency.codes
    listed = CategoricalColumn(listed_codes, prices.currency.vocabulary).fill_nulls(items.default_currency)

    is_stated_real, is_listed_real = (
        column.is_in(set(filter(currencies.is_real, column.vocabulary))) for column in (stated, listed)
    )
    # A list price in real money says nothing about a payment in gems, and vice versa.
    uses_list_price = (
        np.isnan(amount) & ~np.isnan(listed_amount) & (~stated.is_present | (is_stated_real == is_listed_real))
    )
    currency = stated.replace_rows(uses_list_price | ~stated.is_present, listed)
    gross = np.where(uses_list_price, listed_amount, amount)
    # Without an amount, a price or a currency, nothing shows that money was paid.
    rate = np.where(np.isnan(gross) & ~stated.is_present, 0, currencies.get_rates(currency, time))
    return Payments(purchases, currency, gross, gross, rate)


def _select_purchase_prices(
    events: Events, purchases: Ints, item: Ints, items: Items, profiles: Profiles | None
) -> PriceTable:
    """Return [purchases]: the regional price, unless what the event states shows that the item's own price applied.

    It shows that by naming the own price's currency instead, or by an amount other than the regional price.
    """
    if (regional := items.regional_prices) is None:
        return items.own_prices.select_rows(item)
    country = _get_region_column(events, purchases, profiles, "country").map_values(normalize_country)
    platform = _get_region_column(events, purchases, profiles, "platform").map_values(str.lower)
    indices = item.copy()
    for region, rows in regional.group_by_region(country, platform):
        indices[rows] = regional.resolve_region(region)[item[rows]]
    own_prices, prices = regional.table.select_rows(item), regional.table.select_rows(indices)
    stated, amount = events.currency.select_rows(purchases), events.amount[purchases]
    names_own_currency, names_regional_currency = (
        stated.is_present
        & (table.currency.fill_nulls(items.default_currency).get_codes_in(stated.vocabulary) == stated.codes)
        for table in (own_prices, prices)
    )
    regional_amount = prices.get_prices(events.time[purchases]) * events.get_units(purchases)
    has_other_amount = ~np.isnan(amount) & ~np.isclose(amount, regional_amount)
    uses_own_price = ~np.isnan(own_prices.price) & ~names_regional_currency & (names_own_currency | has_other_amount)
    return regional.table.select_rows(np.where(uses_own_price, item, indices))


def _get_region_column(events: Events, purchases: Ints, profiles: Profiles | None, name: str) -> CategoricalColumn:
    """Return [purchases]: each event's attribute `name`, such as "country", or else that column of its player."""
    column = CategoricalColumn.create_nulls(len(purchases))
    if profiles is not None:
        column = getattr(profiles, name).select_rows(events.player.codes[purchases])
    if (attribute := events.attributes.words.get(name)) is not None:
        stated = attribute.select_rows(purchases)
        column = column.replace_rows(stated.is_present, stated)
    return column


def _subtract_refunds(payments: Payments, refunds: Ints, events: Events, item: Ints, items: Items) -> Payments:
    """Replay the purchases and refunds of each (player, item) pair that has a refund."""
    item_ids = events.game if items.are_games else events.prop
    item_key = np.where(item == ABSENT, len(items) + 1 + item_ids.codes, item)
    pair = events.player.codes.astype(np.int64) * (len(items) + 1 + len(item_ids.vocabulary)) + item_key
    rows = np.flatnonzero(np.isin(pair[payments.event], pair[refunds]))
    row_by_event = dict(zip(payments.event[rows].tolist(), rows.tolist(), strict=True))
    get_rate = cache(items.currencies.get_rate)

    def get_exchange_rate(refund: int, purchase: OpenPurchase) -> float | None:
        currency, purchase_rate = events.currency[refund], payments.rate[row_by_event[purchase.event]]
        if currency in (None, purchase.currency):
            return 1.0
        if purchase_rate == 0:
            return None
        date = max(int(events.time[refund]) // DAY * DAY, UNDATED)
        return float(get_rate(currency, date) / purchase_rate) or np.nan

    net, units = payments.gross.copy(), events.units
    open_purchases: defaultdict[int, dict[int, OpenPurchase]] = defaultdict(dict)
    returned, unmatched, partial_refunds = [], [], []
    for event in sorted([*row_by_event, *refunds.tolist()]):
        purchases = open_purchases[pair[event]]
        if (row := row_by_event.get(event)) is not None:
            purchases[event] = OpenPurchase(event, payments.currency[row], int(units[event]), float(net[row]))
        elif purchases:
            quantity, amount = float(events.quantity[event]), float(events.amount[event])
            stated = (None if isnan(quantity) else int(quantity), None if isnan(amount) else amount)
            for purchase, count in apply_refund(Refund(*stated, partial(get_exchange_rate, event)), purchases):
                net[row_by_event[purchase.event]] = purchase.amount
                if count and item[event] != ABSENT:
                    returned.append((event, purchase.event, count))
            if any(purchase.units for purchase in purchases.values()):
                partial_refunds.append(event)
        else:
            unmatched.append(event)
    columns = (*np.reshape(returned, (-1, 3)).T, unmatched, partial_refunds)
    returns = Returns(*(np.array(column, dtype=np.int64) for column in columns))
    return replace(payments, net=net, returns=returns)
