"""What an offer tells a player besides its score: price, purchase limit, end, and whether their balance covers it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.balances import compute_balances, compute_held_part_values, has_balances
from graphrec.domain.dismissals import POPUP_PLACEMENT, SHOP_PLACEMENT, Dismissals
from graphrec.domain.eligibility import Rules, compute_eligibility
from graphrec.domain.player_prices import get_offer_prices
from graphrec.domain.players import Players
from graphrec.domain.prices import PriceTable
from graphrec.domain.purchase_limits import CountedPurchases
from graphrec.domain.timestamps import get_timestamp, to_datetime
from graphrec.domain.vocabulary import ABSENT

_MAX_TIMESTAMP = get_timestamp(datetime(9999, 1, 1))
_AMOUNT_TOLERANCE = 1e-6


class OfferTerms(NamedTuple):
    """The terms of some offers. The lists are the fields of `Offer` with the same names."""

    price_table: PriceTable
    price: list[float | None]
    currency: list[str | None]
    remaining_purchases: list[int | None]
    resets_at: list[datetime | None]
    expires_at: list[datetime | None]
    is_affordable: list[bool | None]
    top_up_pack: list[str | None]
    allows_popup: Mask
    """False for an item that the balance does not cover, or whose pop-up the player dismissed."""


@dataclass(frozen=True, eq=False)
class OfferTermsBuilder:
    """Computes terms for the rows of `players`."""

    players: Players
    rules: Rules | Sequence[Rules] = field(default_factory=Rules)
    """For all rows, or for each."""
    eligible: Mask | None = None
    """[rows, items], by default under `rules`. No filter applies, as a list of gem prices still needs its packs."""
    end_times: Sequence[Mapping[str, Floats | float]] = ()
    """For each row and by item id, when a campaign stops offering it: microseconds, as one value or [rows], or NaN."""

    def build_terms(self, rows: Ints, item_indices: Ints) -> OfferTerms:
        """Return the terms of each of `item_indices` for the player at the same index of `rows`."""
        players, items = self.players, self.players.items
        table = get_offer_prices(players, rows, item_indices)
        prices, currencies = table.get_prices(players.now[rows]), table.list_currencies()
        missing: list[Any] = [None] * len(prices)
        remaining_purchases = resets_at = expires_at = is_affordable = top_up_packs = missing
        if items.has_purchase_limits:
            counts, reset_times = self._purchases.get_allowances(players, rows, item_indices)
            remaining_purchases = [None if isnan(count) else int(count) for count in counts.tolist()]
            resets_at = _convert_times(reset_times)
        if table.may_have_sales or items.has_end_times or any(self.end_times):
            expires_at = _convert_times(self._compute_expiry_times(rows, item_indices, table))
        allows_popup = ~self._find_dismissed_popups(rows, item_indices)
        if self._has_balances:
            shortfalls = self._compute_shortfalls(rows, item_indices, prices, table)
            is_affordable = [None if isnan(shortfall) else not shortfall for shortfall in shortfalls.tolist()]
            top_up_packs = self._find_top_up_packs(rows, shortfalls, currencies)
            allows_popup &= ~(shortfalls > 0)
        return OfferTerms(
            table,
            [None if isnan(price) else price for price in prices.tolist()],
            currencies,
            remaining_purchases,
            resets_at,
            expires_at,
            is_affordable,
            top_up_packs,
            allows_popup,
        )

    def _compute_expiry_times(self, rows: Ints, item_indices: Ints, table: PriceTable) -> Floats:
        """Return the earliest of the end of availability, of a running sale and of a campaign's offer, or NaN."""
        items = self.players.items
        sale_ends = np.where(table.find_sales(self.players.now[rows]), table.sale_until, np.nan)
        times: Floats = np.fmin(items.available_until[item_indices], sale_ends)
        if any(self.end_times):
            for index, (row, item) in enumerate(zip(rows.tolist(), item_indices.tolist(), strict=True)):
                if (end_time := self.end_times[row].get(items.ids[item])) is not None:
                    times[index] = np.fmin(times[index], np.broadcast_to(end_time, len(self.players))[row])
        return times

    def _compute_shortfalls(self, rows: Ints, item_indices: Ints, prices: Floats, table: PriceTable) -> Floats:
        """Return what the balance lacks for each item: 0 if it covers the price less held parts, and NaN if unknown."""
        shortfalls = prices - self._get_balances(rows, table)
        if len(upgrades := np.flatnonzero((shortfalls > 0) & (self.players.items.trees.depth[item_indices] > 0))):
            shortfalls[upgrades] -= compute_held_part_values(self.players, rows[upgrades], item_indices[upgrades])
        return np.where(shortfalls < _AMOUNT_TOLERANCE, 0, shortfalls)

    def _get_balances(self, rows: Ints, table: PriceTable) -> Floats:
        """Return the balance of each of `rows` in the currency of its entry of `table`, or NaN."""
        players, codes = self.players, table.currency.codes
        balances = np.full(len(rows), np.nan)
        for code in set(codes.tolist()):
            currency = players.items.default_currency if code == ABSENT else table.currency.vocabulary[code]
            if (player_balances := players.compute_once(compute_balances, currency)) is not None:
                balances = np.where(codes == code, player_balances[rows], balances)
        return balances

    def _find_top_up_packs(self, rows: Ints, shortfalls: Floats, currencies: list[str | None]) -> list[str | None]:
        """Return, for each shortfall, the id of the cheapest pack that is on offer and grants enough, or None."""
        items = self.players.items
        pack_ids: list[str | None] = [None] * len(shortfalls)
        list_packs = cache(self._list_packs_by_cost)
        for index in np.flatnonzero(shortfalls > 0).tolist() if len(items.pack_indices) else ():
            if (granted := items.granted_amounts.get(currencies[index] or items.default_currency)) is not None:
                packs = list_packs(int(rows[index]))
                covering_packs = packs[granted[packs] >= shortfalls[index] - _AMOUNT_TOLERANCE]
                pack_ids[index] = items.ids[covering_packs[0]] if len(covering_packs) else None
        return pack_ids

    def _list_packs_by_cost(self, row: int) -> Ints:
        """Return the packs that `row` may be offered and is not known to lack the money for, the cheapest first."""
        players, items = self.players, self.players.items
        packs = items.pack_indices[self._eligible_packs[row]]
        rows, now = np.full(len(packs), row), int(players.now[row])
        table = get_offer_prices(players, rows, packs)
        prices = table.get_prices(now)
        costs = prices * table.get_rates(items.currencies, items.default_currency, now)
        order: Ints = np.lexsort((prices, np.nan_to_num(costs, nan=np.inf)))
        is_beyond_balance: Mask = prices > self._get_balances(rows, table)
        return np.asarray(packs[order[~is_beyond_balance[order]]])

    def _find_dismissed_popups(self, rows: Ints, item_indices: Ints) -> Mask:
        is_dismissed = np.zeros(len(rows), dtype=bool)
        if "dismiss" in self.players.events.type.vocabulary:
            for index, offer in enumerate(zip(rows.tolist(), item_indices.tolist(), strict=True)):
                rules = self.rules if isinstance(self.rules, Rules) else self.rules[offer[0]]
                arguments = rules.dismissal_period, rules.placement or SHOP_PLACEMENT
                is_dismissed[index] = offer in self.players.compute_once(_find_popup_dismissals, *arguments)
        return is_dismissed

    @cached_property
    def _has_balances(self) -> bool:
        return has_balances(self.players)

    @cached_property
    def _purchases(self) -> CountedPurchases:
        return CountedPurchases.from_players(self.players)

    @cached_property
    def _eligible_packs(self) -> Mask:
        """[rows, packs]."""
        is_eligible = compute_eligibility(self.players, self.rules) if self.eligible is None else self.eligible
        return is_eligible[:, self.players.items.pack_indices]


def _find_popup_dismissals(players: Players, period: int, placement: str) -> set[tuple[int, int]]:
    """Return pairs of a row and an item. In the shop, `popup` advises the pop-up placement, so both count."""
    dismissals = Dismissals.from_players(players, period)
    is_counted = dismissals.match_placement(players.events, placement)
    if placement.casefold() == SHOP_PLACEMENT:
        is_counted |= dismissals.match_placement(players.events, POPUP_PLACEMENT)
    return set(zip(dismissals.rows[is_counted].tolist(), dismissals.items[is_counted].tolist(), strict=True))


def _convert_times(times: Floats) -> list[datetime | None]:
    """Return the UTC datetime of each of `times`, or None for NaN or a placeholder such as the year 9999."""
    return [to_datetime(int(time)) if time < _MAX_TIMESTAMP else None for time in times.tolist()]
