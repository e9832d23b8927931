"""The periods in which each player had each item, as their friends see it: games owned, and props bought."""

import numpy as np

from graphrec.domain.arrays import Ints, Mask
from graphrec.domain.event_types import GAINS, USES
from graphrec.domain.history import History
from graphrec.domain.holdings import InventoryChanges, compute_holdings
from graphrec.domain.inventory_units import compute_inventory_units
from graphrec.domain.vocabulary import ABSENT

type OwnershipPeriods = Ints
"""[periods, 3] of int64: an item's index, and the start and the exclusive end of a period, in microseconds."""

NEVER = 2**62
"""The end of a period that has not ended."""
NO_PERIODS: OwnershipPeriods = np.empty((0, 3), np.int64)
_GAME_TYPES = GAINS | USES | {"refund", "sell", "inventory"}
_PROP_TYPES = frozenset({"purchase", "refund"})


def get_ownership_types(for_props: bool) -> frozenset[str]:
    """Return the event types that can start or end a period."""
    return _PROP_TYPES if for_props else _GAME_TYPES


def find_ownership_periods(history: History) -> dict[str, OwnershipPeriods]:
    """Return the periods of each player of `history` who has any, by player id. Those of one item may overlap.

    A prop's period lasts from a purchase to a refund of every purchased unit, so a prop that was used up still counts.
    A game's period is open only if the player holds the game permanently. A bundle gives a period to each of its games.
    """
    items, player_ids = history.items, history.events.player.vocabulary
    events = history.find_events_by_type(get_ownership_types(not items.are_games))
    events = np.setdiff1d(events[history.item[events] != ABSENT], history.returns.partial, assume_unique=True)
    is_gain = history.events.type.select_rows(events).is_in(GAINS | USES | {"inventory"})
    is_gain &= ~history.events.type.select_rows(events).is_in({"inventory"}) | (
        compute_inventory_units(history, events) > 0
    )
    owners, periods = _pair_gains_with_losses(history, events, is_gain)
    if items.are_games:
        owners, periods = _select_held_games(history, *_expand_bundles(history, owners, periods))
    distinct_owners, offsets = np.unique(owners, return_index=True)
    return dict(
        zip(map(player_ids.__getitem__, distinct_owners.tolist()), np.split(periods, offsets[1:]), strict=False)
    )


def _pair_gains_with_losses(history: History, events: Ints, is_gain: Mask) -> tuple[Ints, OwnershipPeriods]:
    """Return the ascending player indices and the periods: one for each run of a player's gains of one item."""
    keys = history.events.player.codes[events].astype(np.int64) * len(history.items) + history.item[events]
    order = np.argsort(keys, kind="stable")
    keys, times, is_gain = keys[order], history.events.time[events[order]], is_gain[order]
    is_run_start = np.diff(2 * keys + is_gain, prepend=-1) != 0
    keys, times, is_gain = keys[is_run_start], times[is_run_start], is_gain[is_run_start]
    end_times = np.where(np.diff(keys, append=-1) == 0, np.roll(times, -1), NEVER)
    owners, item_indices = np.divmod(keys[is_gain], max(len(history.items), 1))
    return owners, np.column_stack((item_indices, times[is_gain], end_times[is_gain]))


def _expand_bundles(history: History, owners: Ints, periods: OwnershipPeriods) -> tuple[Ints, OwnershipPeriods]:
    grants = history.items.trees.grants
    first_grants = grants.starts[periods[:, 0]]
    grant_counts = grants.starts[periods[:, 0] + 1] - first_grants
    expanded = periods.repeat(grant_counts, axis=0)
    shifts = (first_grants + grant_counts - grant_counts.cumsum()).repeat(grant_counts)
    expanded[:, 0] = grants.items[np.arange(len(expanded)) + shifts]
    return owners.repeat(grant_counts), expanded


def _select_held_games(history: History, owners: Ints, periods: OwnershipPeriods) -> tuple[Ints, OwnershipPeriods]:
    """Drop the open periods of games that are not among the final holdings, such as rentals."""
    player_count = len(history.events.player.vocabulary)
    bounds = np.searchsorted(history.events.player.codes, np.arange(player_count + 1))
    changes = InventoryChanges.from_history(history)
    held_rows, held_games = compute_holdings(
        history, changes, bounds[:-1], bounds[1:], np.full(player_count, NEVER)
    ).nonzero()
    game_count = len(history.items)
    is_held = np.isin(owners * game_count + periods[:, 0], held_rows.astype(np.int64) * game_count + held_games)
    is_kept = is_held | (periods[:, 2] != NEVER)
    return owners[is_kept], periods[is_kept]
