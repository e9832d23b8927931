"""The values behind a rule that excludes an item for one player, such as their level and the item's minimum."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from graphrec.domain.arrays import Ints
from graphrec.domain.dismissals import Dismissals
from graphrec.domain.durations import format_duration
from graphrec.domain.events import UNDATED
from graphrec.domain.player_prices import get_offer_prices
from graphrec.domain.purchase_limits import CountedPurchases
from graphrec.domain.spending import compute_capped_spending, get_spending_caps
from graphrec.domain.timestamps import to_datetime
from graphrec.request_types import Removal
from graphrec.serving.context import RequestContext

_MAX_LISTED_NAMES = 8
_PERSONAL_RULES = frozenset({"min_age", "country", "platform", "spending_cap", "max_price_ratio"})
"""Their facts quote the profile, or payments in every game, which only an admin key may read."""


def add_facts(
    removals: Iterable[Removal], context: RequestContext, item: int, public_only: bool
) -> tuple[Removal, ...]:
    """Return `removals` of the item at the index `item`, for the only player of `context`, each with its `facts`.

    With `public_only`, the facts name no item that is hidden or not released, and `_PERSONAL_RULES` have none.
    """
    facts = _RemovalFacts(context, item, public_only)
    described_rules = _DESCRIBERS.keys() - _PERSONAL_RULES if public_only else _DESCRIBERS.keys()
    return tuple(
        replace(removal, facts=_DESCRIBERS[removal.rule](facts)) if removal.rule in described_rules else removal
        for removal in removals
    )


@dataclass(frozen=True)
class _RemovalFacts:
    """Each method returns one rule's values as a phrase, or None if they add nothing to the rule's reason."""

    context: RequestContext
    item: int
    public_only: bool

    def describe_level(self) -> str:
        level = self.context.players.get_latest_number("level")[0]
        return f"level {_format_number(level)} against {_format_number(self.context.items.min_level[self.item])}"

    def describe_age(self) -> str:
        limits = self.context.items.get_age_limits(tuple(self.context.policy.rules.min_age_by_tag.items()))
        age, min_age = self.context.players.profiles.age[0], limits.values[limits.ranks[self.item] - 1]
        return f"the limit is {min_age:g}" if np.isnan(age) else f"age {age:g} against {min_age:g}"

    def describe_role(self) -> str:
        roles = self.context.items.rows[self.item].roles
        return f"role {self.context.players.role[0]}, and it is for {_join_names(roles)}"

    def describe_country(self) -> str:
        country, countries = self.context.players.profiles.country[0], self.context.items.rows[self.item].countries
        is_allowed = not countries or self.context.items.countries.match_items(country or "")[self.item]
        return f"country {country}" if is_allowed else f"country {country}, and it is sold in {_join_names(countries)}"

    def describe_platform(self) -> str:
        platforms = self.context.items.rows[self.item].platforms
        return f"platform {self.context.players.profiles.platform[0]}, and it is on {_join_names(platforms)}"

    def describe_start(self) -> str:
        return f"it starts on {_format_time(self.context.items.available_from[self.item])}"

    def describe_end(self) -> str:
        return f"it ended on {_format_time(self.context.items.available_until[self.item])}"

    def describe_holding(self) -> str | None:
        items, held_count = self.context.items, self.context.players.holdings[0, self.item]
        return None if items.are_games else f"{held_count:,} held against a limit of {items.max_owned[self.item]:,}"

    def describe_prerequisites(self) -> str:
        items, holdings = self.context.items, self.context.players.holdings
        if items.edition_of.nnz:
            holdings = items.editions.add_base_items(holdings)
        return f"missing {self._join_item_names(np.setdiff1d(items.requires[[self.item]].indices, holdings.indices))}"

    def describe_edition(self) -> str:
        editions = self.context.items.editions
        held_items = self.context.players.holdings.indices
        rows, siblings = editions.find_siblings(np.arange(len(held_items)), held_items)
        return f"they own {self._join_item_names(held_items[rows[siblings == self.item]])}"

    def describe_purchase_limit(self) -> str | None:
        players, limit = self.context.players, self.context.items.max_purchases[self.item]
        if not limit:
            return None
        purchases = CountedPurchases.from_players(players)
        _, [reset_time] = purchases.get_allowances(players, np.array([0]), np.array([self.item]))
        counts = f"{purchases.sum_units(players)[0, self.item]:,} bought against a limit of {limit:,}"
        return counts if np.isnan(reset_time) else f"{counts}, which resets on {_format_time(reset_time)}"

    def describe_dismissal(self) -> str | None:
        players, period = self.context.players, self.context.policy.rules.dismissal_period
        dismissals = Dismissals.from_players(players, period)
        time = players.events.time[dismissals.events[dismissals.items == self.item]].max()
        return None if time == UNDATED else f"on {_format_time(time)}, which counts for {format_duration(period)}"

    def describe_impressions(self) -> str:
        rules = self.context.policy.rules
        return f"the limit is {rules.max_impressions:,} in {format_duration(rules.impression_period)}"

    def describe_price(self) -> str:
        prices = get_offer_prices(self.context.players, np.array([0]), np.array([self.item]))
        [price], currency = (
            prices.get_prices(self.context.now),
            prices.currency[0] or self.context.items.default_currency,
        )
        return "it has no price" if np.isnan(price) else f"it costs {_format_number(price)} {currency or ''}".rstrip()

    def describe_spending(self) -> str:
        context, rules = self.context, self.context.policy.rules
        spent = compute_capped_spending(context.player_fields, rules.spending_cap, rules.spending_period)
        if spent is None or np.isinf(spent[0]):
            return self.describe_price()
        [cap] = get_spending_caps(context.players, rules.spending_cap)
        return (
            f"{self.describe_price()}, and they have spent {_format_number(spent[0])} of {_format_number(cap)} "
            f"{context.items.currencies.operator} in {format_duration(rules.spending_period)}"
        )

    def describe_price_ratio(self) -> str:
        [payment], currency = self.context.player_fields.max_payment, self.context.items.currencies.operator
        return self.describe_price() + (
            f", and that payment is {_format_number(payment)} {currency}" if payment else ""
        )

    def _join_item_names(self, indices: Ints) -> str:
        items = self.context.items
        return _join_names(map(items.get_public_name if self.public_only else items.names.__getitem__, indices))


_DESCRIBERS: dict[str, Callable[[_RemovalFacts], str | None]] = {
    "min_level": _RemovalFacts.describe_level,
    "min_age": _RemovalFacts.describe_age,
    "role": _RemovalFacts.describe_role,
    "country": _RemovalFacts.describe_country,
    "platform": _RemovalFacts.describe_platform,
    "not_yet_available": _RemovalFacts.describe_start,
    "no_longer_available": _RemovalFacts.describe_end,
    "owned": _RemovalFacts.describe_holding,
    "requires": _RemovalFacts.describe_prerequisites,
    "edition_owned": _RemovalFacts.describe_edition,
    "max_purchases": _RemovalFacts.describe_purchase_limit,
    "dismissed": _RemovalFacts.describe_dismissal,
    "max_impressions": _RemovalFacts.describe_impressions,
    "price": _RemovalFacts.describe_price,
    "currency": _RemovalFacts.describe_price,
    "spending_cap": _RemovalFacts.describe_spending,
    "max_price_ratio": _RemovalFacts.describe_price_ratio,
}


def _join_names(names: Iterable[str]) -> str:
    listed_names = list(names)
    if (omitted_count := len(listed_names) - _MAX_LISTED_NAMES) > 0:
        return f"{', '.join(listed_names[:_MAX_LISTED_NAMES])} and {omitted_count:,} more"
    return ", ".join(listed_names)


def _format_number(number: float) -> str:
    return f"{number:,.2f}".removesuffix(".00")


def _format_time(timestamp: float) -> str:
    return f"{to_datetime(int(timestamp)):%Y-%m-%d %H:%M} UTC"
