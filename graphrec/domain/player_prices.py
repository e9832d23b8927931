"""The prices that players see, by the country and platform of their profiles."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.players import Players
from graphrec.domain.prices import PriceTable


class PriceGroup(NamedTuple):
    """Rows of a batch of players that see the same prices."""

    rows: Ints | slice
    table: PriceTable
    """[items]."""
    now: Ints
    """The times of `rows`, which broadcast against [items]."""

    def get_prices(self) -> Floats:
        """Return the current prices, as [items] or [rows, items]."""
        return self.table.get_cached_prices(int(self.now[0])) if self.now.ndim == 1 else self.table.get_prices(self.now)

    def get_rates(self, players: Players) -> Floats:
        """Return [items]: the rate of each price's currency at the latest `now` of `players`."""
        items = players.items
        return self.table.get_rates(items.currencies, items.default_currency, int(players.now.max(initial=0)))


def get_player_prices(players: Players, row: int = 0) -> PriceTable:
    """Return the [items] prices that the player of `row` sees."""
    return players.items.get_regional_prices(players.profiles.country[row], players.profiles.platform[row])


def get_offer_prices(players: Players, rows: Ints, item_indices: Ints) -> PriceTable:
    """Return the price of each of `item_indices` for the player at the same index of `rows`."""
    if (regional := players.items.regional_prices) is None:
        return players.items.own_prices.select_rows(item_indices)
    country, platform = players.profiles.country.select_rows(rows), players.profiles.platform.select_rows(rows)
    table_indices = np.empty(len(rows), np.int32)
    for region, offers in regional.group_by_region(country, platform):
        table_indices[offers] = regional.resolve_region(region)[item_indices[offers]]
    return regional.table.select_rows(table_indices)


def iter_price_groups(players: Players) -> Iterator[PriceGroup]:
    """Yield one group for each region among the rows of `players`. Without regional prices, there is one."""
    items, profiles = players.items, players.profiles
    now = get_broadcast_times(players)
    for rows, table in items.iter_regions(profiles.country, profiles.platform):
        yield PriceGroup(rows, table, now if now.ndim == 1 else now[rows])


def get_broadcast_times(players: Players) -> Ints:
    """Return `now` as a column, or as one value if all rows share it, which saves a [players, items] comparison."""
    return players.now[:1] if len(players) and (players.now == players.now[0]).all() else players.now[:, None]
