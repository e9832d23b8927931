"""Players' holdings, computed by replaying their ordered events against the current catalogue."""

from typing import NamedTuple, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Sparse, build_csr_matrix
from graphrec.domain.event_types import GAINS, HOLDING_TYPES, USES
from graphrec.domain.history import History
from graphrec.domain.inventory_units import compute_inventory_units
from graphrec.domain.items import Items
from graphrec.domain.trees import AdjacencyLists, allocate_parts
from graphrec.domain.vocabulary import ABSENT
from graphrec.jit import compile_loop_kernel

_ADD, _ENSURE_HELD, _REMOVE, _SET_COUNT, _UNDO = range(5)


class InventoryChanges(NamedTuple):
    """The steps of the replay, in order. Most events have none, and a refund has one for each purchase it undoes."""

    event: Ints
    action: Ints
    item: Ints
    units: Ints
    time: Ints
    undone_step: Ints
    """For an undo, the index of the purchase's step."""
    journal_offsets: Ints
    """[steps + 1]: the range of each step's entries in the replay's journal."""

    @classmethod
    def from_history(cls, history: History) -> Self:
        """Return the steps for all events of `history`."""
        events, refunds = history.events, history.returns
        event = history.find_events_by_type(HOLDING_TYPES - {"refund"})
        if len(refunds.unmatched):
            event = np.union1d(event, refunds.unmatched)
        are_games = history.items.are_games
        action_by_type = np.array([_get_action(type, are_games) for type in events.type.vocabulary], dtype=np.int64)
        event = event[(history.item[event] != ABSENT) & (action_by_type[events.type.codes[event]] != ABSENT)]
        action = action_by_type[events.type.codes[event]]
        units = compute_inventory_units(history, event)
        if are_games and len(refunds.unmatched):
            units[events.type.select_rows(event).is_in({"refund"})] = 0

        undone = np.zeros_like(event)
        if len(refunds.refund):
            order = np.argsort(np.concatenate((refunds.refund, event)), kind="stable")
            undone = np.concatenate((refunds.purchase, undone))[order]
            action = np.concatenate((np.full_like(refunds.units, _UNDO), action))[order]
            units = np.concatenate((refunds.units, units))[order]
            event = np.concatenate((refunds.refund, event))[order]
        item = history.item[event].astype(np.int64)
        entry_counts = np.where(
            action == _ADD, history.items.compute_once(_count_journal_entries)[item], action != _UNDO
        )
        offsets = np.concatenate(([0], entry_counts.cumsum()))
        return cls(event, action, item, units, events.time[event], event.searchsorted(undone), offsets)


def _count_journal_entries(items: Items) -> Ints:
    """Return [items]: the number of counts that gaining each changes, of what it grants and of the parts used up."""
    grants = items.trees.grants
    counts = 1 + np.diff(items.trees.parts.starts)[grants.items] * items.uses_up_parts
    return np.diff(np.concatenate(([0], counts.cumsum()))[grants.starts])


def _get_action(type: str, are_games: bool) -> int:
    """Return the action for `type`, or `ABSENT`. A refund here matches no purchase: it removes a game, and no prop."""
    if type in GAINS:
        return _ADD
    if type == "inventory":
        return _SET_COUNT
    if are_games:
        return _ENSURE_HELD if type in USES else {"refund": _SET_COUNT, "sell": _REMOVE}.get(type, ABSENT)
    return _REMOVE if type in ("consume", "sell") else ABSENT


def compute_holdings(history: History, changes: InventoryChanges, starts: Ints, ends: Ints, now: Ints) -> Sparse:
    """Return [rows, items]: the counts held at `now[row]`, after the events `starts[row]:ends[row]`."""
    items, trees = history.items, history.items.trees
    first, last = changes.event.searchsorted(starts), changes.event.searchsorted(ends)
    catalogue = _ReplayCatalogue(trees.components, trees.parts, trees.grants, items.duration, items.uses_up_parts)
    entry_counts = changes.journal_offsets[last] - changes.journal_offsets[first]
    state = np.zeros((4, len(items)), np.int64)
    journal = np.empty((3, entry_counts.max(initial=0)), np.int64)
    offsets = np.zeros(len(first) + 1, np.int64)
    results = np.empty((2, np.minimum(entry_counts, len(items)).sum()), np.int64)
    _replay_changes(changes, first, last, now, catalogue, state, np.zeros(len(items)), journal, offsets, results)
    item_indices, counts = results[:, : offsets[-1]].copy()
    matrix = build_csr_matrix(np.ones_like(counts) if items.are_games else counts, item_indices, offsets, len(items))
    matrix.sort_indices()
    return matrix


class _ReplayCatalogue(NamedTuple):
    components: AdjacencyLists
    parts: AdjacencyLists
    grants: AdjacencyLists
    duration: Floats
    uses_up_parts: bool


@compile_loop_kernel
def _replay_changes(
    changes: InventoryChanges,
    first: Ints,
    last: Ints,
    now: Ints,
    catalogue: _ReplayCatalogue,
    state: Ints,
    expiry: Floats,
    journal: Ints,
    offsets: Ints,
    results: Ints,
) -> None:
    """Write each row's held items and counts to `results`, [2, entries], and their CSR offsets to `offsets`.

    `state`, [4, items], and `expiry`, [items], are zeroed workspace. `journal`, [3, entries], is workspace for one row:
    the item and the delta of every change, so that a refund can revert them, and each gain's unrefunded units.
    """
    components, parts, grants, duration, uses_up_parts = catalogue
    held, needed, used = state[0], state[1], state[2]
    is_implied = state[3]  # Held only because it was installed or played.
    changed_items, deltas, unrefunded_units = journal[0], journal[1], journal[2]
    result_count = 0
    for row in range(len(first)):
        first_entry, entry = changes.journal_offsets[first[row]], 0
        for step in range(first[row], last[row]):
            action, item, units, time = (
                changes.action[step],
                changes.item[step],
                changes.units[step],
                changes.time[step],
            )
            if action == _ADD:
                # Steam's undated playtime precedes the purchase of the same copy, so the gain replaces that copy.
                held[item] = max(held[item] - is_implied[item], 0)
                is_implied[item] = 0
                unrefunded_units[entry] = units
                for grant in range(grants.starts[item], grants.starts[item + 1]):
                    gained, count = grants.items[grant], units * grants.counts[grant]
                    if uses_up_parts:
                        allocate_parts(gained, count, held, components, parts, needed, used)
                        for link in range(parts.starts[gained], parts.starts[gained + 1]):
                            part = changed_items[entry] = parts.items[link]
                            deltas[entry] = _apply_delta(part, -used[part], time, held, expiry, duration)
                            entry += 1
                    changed_items[entry] = gained
                    deltas[entry] = _apply_delta(gained, count, time, held, expiry, duration)
                    entry += 1
            elif action == _UNDO:
                start = changes.journal_offsets[changes.undone_step[step]] - first_entry
                end = changes.journal_offsets[changes.undone_step[step] + 1] - first_entry
                for undone in range(end - 1, start - 1, -1):
                    reverted = int(deltas[undone] * (units / unrefunded_units[start]))
                    deltas[undone] -= reverted
                    _apply_delta(changed_items[undone], -reverted, time, held, expiry, duration)
                unrefunded_units[start] -= units
            else:
                current = _get_held_count(item, time, held, expiry, duration)
                target = _get_target_count(action, current, units)
                is_implied[item] = action == _ENSURE_HELD and (is_implied[item] > 0 or current == 0)
                changed_items[entry] = item
                deltas[entry] = _apply_delta(item, target - current, time, held, expiry, duration)
                entry += 1

        for index in range(entry):
            item = changed_items[index]
            count = _get_held_count(item, now[row], held, expiry, duration)
            if count:
                results[0, result_count], results[1, result_count] = item, count
                result_count += 1
            held[item] = is_implied[item] = 0
        offsets[row + 1] = result_count


@compile_loop_kernel
def _get_target_count(action: int, current: int, units: int) -> int:
    if action == _ENSURE_HELD:
        return max(current, 1)
    return units if action == _SET_COUNT else current - units


@compile_loop_kernel
def _get_held_count(item: int, time: int, held: Ints, expiry: Floats, duration: Floats) -> int:
    """Return the count of `item` held at `time`. A rental counts once for each unexpired period."""
    if held[item] and duration[item] > 0:
        return max(0, min(int(held[item]), int(np.ceil((expiry[item] - time) / duration[item]))))
    return int(held[item])


@compile_loop_kernel
def _apply_delta(item: int, delta: int, time: int, held: Ints, expiry: Floats, duration: Floats) -> int:
    """Add `delta` to the count of `item`, clamped at zero, and return the delta that was applied.

    A rental that is gained before the current period expires starts at that expiry.
    """
    delta = max(delta, -int(held[item]))
    if duration[item] > 0:
        is_extension = held[item] and (delta < 0 or expiry[item] > time)
        expiry[item] = (expiry[item] if is_extension else time) + delta * duration[item]
    held[item] += delta
    return delta
