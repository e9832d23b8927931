"""The input of strategies and eligibility rules: a batch of players, each as of some time."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix
from graphrec.domain.events import UNDATED, Events
from graphrec.domain.friends import Friends
from graphrec.domain.history import History
from graphrec.domain.holdings import InventoryChanges, compute_holdings
from graphrec.domain.items import Items
from graphrec.domain.profiles import Profiles
from graphrec.domain.result_cache import ResultCache
from graphrec.domain.vocabulary import ABSENT, CategoricalColumn


@dataclass(frozen=True)
class Players(ResultCache):
    """Row r is a player with the events `starts[r]:ends[r]` of a shared history.

    A training cutoff is a row that ends early, so one player may have many rows, and truncation copies no events.
    """

    history: History
    inventory_changes: InventoryChanges
    profiles: Profiles
    starts: Ints
    ends: Ints
    now: Ints
    """Each row's time for the rules, in microseconds: the wall clock in serving, and the cutoff in training."""
    friends: Friends | None = None
    """None if no row has a friend."""

    @classmethod
    def from_events(
        cls, events: Events, items: Items, profiles: Profiles | None = None, now: int | None = None
    ) -> Self:
        """Return one row per player of the events' vocabulary, which must also be the order of `profiles`.

        `now` defaults to the time of the last event.
        """
        history = History.from_events(events, items, profiles)
        player_ids = events.player.vocabulary
        bounds = np.searchsorted(history.events.player.codes, np.arange(len(player_ids) + 1))
        times = np.full(len(player_ids), events.time.max(initial=0) if now is None else now, dtype=np.int64)
        profiles = Profiles.from_ids(player_ids) if profiles is None else profiles
        return cls(history, InventoryChanges.from_history(history), profiles, bounds[:-1], bounds[1:], times)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def items(self) -> Items:
        """The catalogue."""
        return self.history.items

    @property
    def events(self) -> Events:
        """The shared history's events, including those outside every row."""
        return self.history.events

    def select_rows(self, rows: Ints) -> Players:
        """Return the rows at the indices `rows`, which may repeat. The history is shared."""
        return replace(
            self,
            profiles=self.profiles.select_rows(rows),
            starts=self.starts[rows],
            ends=self.ends[rows],
            now=self.now[rows],
            friends=self.friends and self.friends.select_rows(rows),
        )

    def truncate_histories(self, rows: Ints, times: Ints) -> Players:
        """Return the rows at `rows`, which may repeat, each with its events up to and including its time in `times`."""
        selected = self.select_rows(rows)
        # A vectorized binary search for the end of each row.
        low, high = selected.starts, selected.ends
        while (is_active := low < high).any():
            middle = (low + high) // 2
            is_included = self.events.time[np.where(is_active, middle, 0)] <= times
            low = np.where(is_active & is_included, middle + 1, low)
            high = np.where(is_active & ~is_included, middle, high)
        return replace(selected, ends=low, now=np.asarray(times, dtype=np.int64)).truncate_friends(times)

    def truncate_friends(self, times: Ints | int) -> Players:
        """Return the same rows without the friendships, and the friends' events, after `times`, [rows]."""
        return replace(self, friends=self.friends.truncate_times(times)) if self.friends else self

    def filter_events(self, event_mask: Mask) -> Players:
        """Return the same rows with only the history's events for which `event_mask` is True.

        The other events of these players are hidden from their friends too.
        """
        event_indices = np.flatnonzero(event_mask)
        history = self.history.select_rows(event_indices)
        starts, ends = np.searchsorted(event_indices, self.starts), np.searchsorted(event_indices, self.ends)
        changes = InventoryChanges.from_history(history)
        friends = self.friends and self.friends.replace_history(history)
        return replace(self, history=history, inventory_changes=changes, starts=starts, ends=ends, friends=friends)

    def copy_rows(self, rows: Ints, copies: Ints, events: Ints) -> Players:
        """Return a copy of each of `rows`, which may repeat. Copy c has the history's events `events[copies == c]`.

        The pairs are a subset of `select_rows(rows).get_row_event_pairs()`. Each copy is a player of its own, so a
        refund never matches a purchase of another copy.
        """
        selected = self.select_rows(rows)
        ids = selected.profiles.id
        copy_ids = CategoricalColumn.from_rows(map(ids.vocabulary.ids.__getitem__, ids.codes.tolist()))
        profiles = replace(selected.profiles, id=copy_ids)
        copied_events = replace(self.events.select_rows(events), player=profiles.id.select_rows(copies))
        history = History(self.items, copied_events, self.history.item[events], self.history.profiles and profiles)
        bounds = copies.searchsorted(np.arange(len(rows) + 1))
        changes = InventoryChanges.from_history(history)
        return Players(history, changes, profiles, bounds[:-1], bounds[1:], selected.now, selected.friends)

    def get_row_event_pairs(self, events: Ints | None = None) -> tuple[Ints, Ints]:
        """Return the row indices and the event indices of all (row, event) pairs, in order.

        With `events`, which are ascending indices, only those events are included.
        """
        first, last = self.starts, self.ends
        if events is not None:
            first, last = events.searchsorted(first), events.searchsorted(last)
        lengths = last - first
        rows = np.arange(len(lengths)).repeat(lengths)
        indices = np.arange(len(rows)) + (last - lengths.cumsum()).repeat(lengths)
        return rows, indices if events is None else events[indices]

    def find_latest_events(self, events: Ints) -> Ints:
        """Return [rows]: each row's last event among the ascending indices `events`, or `ABSENT`."""
        last_events = np.concatenate((events, [ABSENT]))[events.searchsorted(self.ends) - 1]
        return np.where(last_events >= self.starts, last_events, ABSENT)

    def count_events(self, types: Collection[str], since: Ints | None = None) -> Sparse:
        """Return [rows, items]: the number of events of `types` for each item, at or after `since[row]` if given."""
        rows, events = self.get_row_event_pairs(self.history.find_events_by_type(types))
        is_counted = self.history.item[events] != ABSENT
        if since is not None:
            is_counted &= self.events.time[events] >= since[rows]
        item_count = len(self.items)
        keys, counts = np.unique((rows * item_count + self.history.item[events])[is_counted], return_counts=True)
        offsets = keys.searchsorted(np.arange(len(self) + 1) * item_count)
        return build_csr_matrix(counts.astype(np.float32), (keys % item_count).astype(np.int32), offsets, item_count)

    def get_latest_number(self, attribute: str) -> Floats:
        """Return [rows]: the latest value of a numeric event `attribute`, such as `level`, or NaN if there is none."""
        event = self.find_latest_events(self.history.find_events_with_number(attribute))
        values = np.full(len(self), np.nan)
        has_value = event != ABSENT
        if has_value.any():
            values[has_value] = self.events.attributes.numbers[attribute][event[has_value]]
        return values

    def get_balance(self, currency: str | None) -> Floats:
        """Return [rows]: the latest `balance_<currency>` attribute, or `balance` if `currency` is None."""
        return self.get_latest_number(f"balance_{currency.lower()}" if currency else "balance")

    @cached_property
    def holdings(self) -> Sparse:
        """[rows, items] of counts. A game is held once or not at all."""
        return compute_holdings(self.history, self.inventory_changes, self.starts, self.ends, self.now)

    @cached_property
    def last_event_time(self) -> Ints:
        """[rows]: the time of the latest event other than an impression, or `UNDATED`. Models use it as the present."""
        event = self.find_latest_events(
            self.history.find_events_by_type(set(self.events.type.vocabulary) - {"impression"})
        )
        times = np.full(len(self), UNDATED, dtype=np.int64)
        times[event != ABSENT] = self.events.time[event[event != ABSENT]]
        return times

    @cached_property
    def role(self) -> CategoricalColumn:
        """[rows]: the subject of the latest `role` event, or null."""
        event = self.find_latest_events(self.history.find_events_by_type({"role"}))
        codes = np.full(len(self), ABSENT, dtype=np.int32)
        codes[event != ABSENT] = self.events.subject.codes[event[event != ABSENT]]
        return CategoricalColumn(codes, self.events.subject.vocabulary)
