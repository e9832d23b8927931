"""The eligibility rules that depend on a player's prices. Each is evaluated once for each region among the players."""

from collections.abc import Iterator

import numpy as np

from graphrec.domain.arrays import Floats, Mask
from graphrec.domain.exclusions import ExclusionMask
from graphrec.domain.player_prices import iter_price_groups
from graphrec.domain.players import Players

_MONEY_DECIMALS = 6


def check_spending_cap(players: Players, caps: Floats, spent: Floats) -> Iterator[ExclusionMask]:
    """Yield the items that cost more than `caps` less `spent`, both [players] in the operator's currency.

    An amount without an exchange rate exceeds any cap, and an unknown price exceeds a cap that is reached.
    """
    for group in iter_price_groups(players):
        budgets, mask_indices = np.round(caps - spent, _MONEY_DECIMALS)[group.rows], None
        price, rates = group.get_prices(), group.get_rates(players)
        if price.ndim == 1:
            budgets, mask_indices = np.unique(budgets, return_inverse=True)
        budget = budgets[:, None]
        cost = np.round(price * np.where(np.isnan(rates), 0, rates), _MONEY_DECIMALS)
        is_real = rates != 0
        is_over = ((cost > 0) & (cost > budget)) | (is_real & np.isnan(price) & (budget <= 0))
        is_unconverted = np.isinf(budget) | (np.isnan(rates) & ~np.isnan(budget))
        reason = "it would take the player past their spending cap"
        yield ExclusionMask("spending_cap", reason, is_over & ~is_unconverted, group.rows, mask_indices)
        reason = "its price or one of the player's payments has no exchange rate, so the spending cap counts as reached"
        yield ExclusionMask("spending_cap", reason, is_unconverted & is_real & (price != 0), group.rows, mask_indices)


def check_price_ratio(players: Players, ratio: float, max_payment: Floats, on_sale: Mask) -> Iterator[ExclusionMask]:
    """Yield the items that cost over `ratio` times `max_payment`, [players], or if that is 0 the cheapest pack.

    That pack is among `on_sale`, [players, items]. If none there grants a currency, any real-money item is a pack.
    """
    packs = players.items.pack_indices
    for group in iter_price_groups(players):
        price, rates = group.get_prices(), group.get_rates(players)
        cost = np.round(price * rates, _MONEY_DECIMALS)
        offered_costs = np.where(on_sale[group.rows] & (cost > 0), cost, np.inf)
        pack_cost = offered_costs[:, packs].min(axis=1, initial=np.inf, keepdims=True)
        pack_cost = np.where(np.isinf(pack_cost), offered_costs.min(axis=1, initial=np.inf, keepdims=True), pack_cost)
        payment = max_payment[group.rows, None]
        is_over = cost > np.round(ratio * np.where(payment > 0, payment, pack_cost), _MONEY_DECIMALS)
        reason = f"it costs over {ratio:g} times"
        for basis, is_basis in (("the player's largest payment", payment > 0), ("the cheapest pack", payment <= 0)):
            yield ExclusionMask("max_price_ratio", f"{reason} {basis}", is_over & is_basis, group.rows)
        reason = "its price has no exchange rate, so it cannot be compared with the limit"
        yield ExclusionMask("max_price_ratio", reason, np.isnan(rates) & (price > 0), group.rows)


def check_currency(players: Players, currency: str) -> Iterator[ExclusionMask]:
    """Yield the items that have no price in `currency`, in any letter case."""
    currency = currency.strip().upper()
    for group in iter_price_groups(players):
        is_in_currency = group.table.currency.fill_nulls(players.items.default_currency).is_in({currency})
        is_excluded = ~is_in_currency | np.isnan(group.get_prices())
        yield ExclusionMask("currency", f"it has no price in {currency}", is_excluded, group.rows)


def check_price_limits(
    players: Players, min_price: float | None, max_price: float | None, currency: str | None
) -> Iterator[ExclusionMask]:
    """Yield the items whose price is outside the inclusive limits, which are in `currency`, or else in each item's own.

    With a `currency`, only items that are free, in that currency or convertible to it can be within the limits.
    """
    items, currency = players.items, currency and currency.strip().upper()
    for group in iter_price_groups(players):
        price = group.get_prices()
        if currency:
            rates = group.get_rates(players)
            target_rate = items.currencies.get_rate(currency, int(players.now.max(initial=0)))
            converted = price * np.where(rates == 0, np.nan, rates) / (target_rate or np.nan)
            price = np.where(group.table.currency.is_in({currency}) | (price == 0), price, converted)
        is_in_range = (price >= (min_price or 0)) & (max_price is None or price <= max_price)
        yield ExclusionMask("price", "its price is not within the request's limits", ~is_in_range, group.rows)
