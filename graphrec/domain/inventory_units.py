"""The units of events from an inventory service, which reports one stack at a time and each purchase twice."""

from collections import defaultdict

import numpy as np

from graphrec.domain.arrays import Ints
from graphrec.domain.event_types import GAINS
from graphrec.domain.history import History

STACK = "stack"
"""The text attribute that names the stack, or instance, of an item that an event changes."""
RECEIPT = "receipt"
"""The text attribute that a purchase shares with the `acquire` events that deliver it."""


def compute_inventory_units(history: History, event: Ints) -> Ints:
    """Return [len(event)]: the units by which each of the ascending indices `event` changes or sets its item's count.

    That is its quantity, except that an `inventory` event with a `STACK` gives the total of all the item's stacks, and
    an `acquire` gives 0 if a purchase with its `RECEIPT` grants the item. Every event must have an item.
    """
    units = history.events.get_units(event)
    if STACK in history.events.attributes.words:
        _sum_stacks(history, event, units)
    if RECEIPT in history.events.attributes.words:
        _clear_deliveries(history, event, units)
    return units


def _sum_stacks(history: History, event: Ints, units: Ints) -> None:
    events = history.events
    stack = events.attributes.words[STACK].select_rows(event)
    types = events.type.select_rows(event)
    is_count, is_gain = types.is_in({"inventory"}), types.is_in(GAINS)
    pair = events.player.codes[event].astype(np.int64) * len(history.items) + history.item[event]
    rows = np.flatnonzero(stack.is_present & np.isin(pair, pair[is_count & stack.is_present]))
    counts: defaultdict[tuple[int, int], int] = defaultdict(int)
    totals: defaultdict[int, int] = defaultdict(int)
    columns = (rows, pair[rows], stack.codes[rows], np.where(is_count | is_gain, units, -units)[rows], is_count[rows])
    for row, pair_key, stack_code, change, sets_count in zip(*(column.tolist() for column in columns), strict=True):
        previous_count = counts[pair_key, stack_code]
        count = counts[pair_key, stack_code] = change if sets_count else max(previous_count + change, 0)
        totals[pair_key] += count - previous_count
        if sets_count:
            units[row] = totals[pair_key]


def _clear_deliveries(history: History, event: Ints, units: Ints) -> None:
    events, grants = history.events, history.items.trees.grants
    receipt = events.attributes.words[RECEIPT].select_rows(event)
    types = events.type.select_rows(event)
    keys = np.column_stack((events.player.codes[event], receipt.codes, history.item[event]))
    granted = {
        (player, receipt_code, granted_item)
        for player, receipt_code, item in keys[receipt.is_present & types.is_in({"purchase"})].tolist()
        for granted_item in grants.items[grants.starts[item] : grants.starts[item + 1]].tolist()
    }
    rows = np.flatnonzero(receipt.is_present & types.is_in({"acquire"}))
    is_delivery = np.array([tuple(key) in granted for key in keys[rows].tolist()], dtype=bool)
    units[rows[is_delivery]] = 0
