"""One catalogue's latest sales and impressions in memory. After a first read, only newly marked events are read.

What it returns depends on the graph and the time alone, and not on the order of the events or of the reads.
"""

from collections.abc import Collection, Sequence
from hashlib import blake2b
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from graphrec.domain.arrays import Ints
from graphrec.domain.durations import MINUTE, SECOND
from graphrec.domain.items import Items
from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.demand.baseline import DemandBaseline
from graphrec.learning.demand.events import ACCOUNT_BITS, DemandEvents, get_trade_types
from graphrec.store.alias_edges import read_player_ids
from graphrec.store.demand_marks import ORDER_REFUND_STREAM, DemandVersion, format_stream
from graphrec.store.graph import Graph

SALES_WINDOW_SIZE = 10_000
IMPRESSIONS_WINDOW_SIZE = 30_000
"""The numbers of latest events that count."""
_READ_FACTOR = 1.1
"""So many times a window's size are kept, so that a request with a slightly earlier time needs no read."""
_TRIM_FACTOR = 1.5
_MAX_CHANGE_COUNT = 50_000
"""If more events have been marked since the last read, the windows are read again."""
_BUSY_EVENTS_PER_MINUTE = 100
_TICK = 10 * SECOND
"""A busy shop's window advances in steps of this length, so that demand is not computed again for every event."""
_MIN_TIME, _MAX_TIME = np.iinfo(np.int64).min, np.iinfo(np.int64).max


class _EventColumns(NamedTuple):
    """The result of `demand/window` or `demand/changes`."""

    streams: Sequence[str]
    players: Sequence[str]
    accounts: Sequence[str]
    types: Sequence[str]
    items: Sequence[str]
    times: Sequence[int]


class _CachedWindow(NamedTuple):
    key: tuple[int, ...]
    events: DemandEvents


class _StreamBuffer:
    """Events of one kind, ordered by time. It has all those between `start_time` and `end_time`, both exclusive."""

    def __init__(self, window_size: int, streams: Sequence[str], types: Collection[str]) -> None:
        self.window_size = window_size
        self.read_limit = int(_READ_FACTOR * window_size) + 1
        self.streams = streams
        self.types = list(types)
        """An event of another type has been retyped since it was marked."""
        empty = np.empty(0, np.int64)
        self.events = DemandEvents(empty, empty, empty, np.empty(0, bool))
        self.players: Ints = empty
        """[events]: the key of the id that sent each."""
        self.start_time, self.end_time = _MIN_TIME, _MAX_TIME
        self._window: _CachedWindow | None = None

    def add_events(self, events: DemandEvents, players: Ints) -> None:
        is_in_range = (events.time >= self.start_time) & (events.time < self.end_time)
        if is_in_range.any():
            self.events = self.events.append_events(events.select_rows(is_in_range))
            self.players = np.append(self.players, players[is_in_range])
            # Events mostly arrive in order, so only the end needs sorting. These arrays are new, and not yet shared.
            times, old_count = self.events.time, len(self.players) - np.count_nonzero(is_in_range)
            start = times[:old_count].searchsorted(times[old_count:].min(), side="right")
            order = times[start:].argsort(kind="stable")
            for column in (*self.events, self.players):
                column[start:] = column[start:][order]

    def set_account(self, players: Ints, account: int) -> None:
        is_moved = np.isin(self.players, players) & (self.events.account != account)
        if is_moved.any():
            self.events = self.events._replace(account=np.where(is_moved, account, self.events.account))
            self._window = None

    def trim_events(self, now: int) -> None:
        """Keep at most `read_limit` events on each side of `now`."""
        times = self.events.time
        middle = int(times.searchsorted(now, side="right"))
        start, end = max(middle - self.read_limit, 0), len(times)
        if middle >= self.read_limit:
            self.start_time = int(times[start])
        if end - middle >= self.read_limit:
            self.end_time = int(times[middle + self.read_limit - 1])
            end = int(times.searchsorted(self.end_time))
        rows = np.arange(start, end)
        self.events, self.players = self.events.select_rows(rows), self.players[rows]
        self._window = None

    def select_window(self, now: int) -> DemandEvents | None:
        """Return the latest events up to `now`, or None if the buffer may lack some. Equal windows are one object."""
        times = self.events.time
        past_count = int(times.searchsorted(now, side="right"))
        if now >= self.end_time or (past_count <= self.window_size and self.start_time > _MIN_TIME):
            return None
        after, until = self._find_window_range(times[:past_count], now)
        start, end = times.searchsorted([after, until], side="right").tolist()
        # Between two resets of `_window` events are only added, so equal bounds and counts mean equal events.
        key = after, int(times[end - 1]) if end > start else after, end - start
        if self._window is None or self._window.key != key:
            self._window = _CachedWindow(key, self.events.select_rows(np.arange(start, end)))
        return self._window.events

    def _find_window_range(self, past_times: Ints, now: int) -> tuple[int, int]:
        """Return the window's exclusive start and inclusive end. In a busy shop, both are multiples of `_TICK`."""
        index = len(past_times) - self.window_size - 1
        after = int(past_times[index]) if index >= 0 else _MIN_TIME
        first_tick, last_tick = -(-after // _TICK) * _TICK, now // _TICK * _TICK
        start, end = past_times.searchsorted([max(first_tick, last_tick - MINUTE), last_tick], side="right")
        return (first_tick, last_tick) if end - start >= _BUSY_EVENTS_PER_MINUTE else (after, now)


class DemandLog:
    """The events of the catalogue `items` that `baseline` has not seen. It is not thread-safe."""

    def __init__(self, baseline: DemandBaseline, items: Items, version: DemandVersion) -> None:
        """The log is empty. `from_graph` fills it."""
        self._baseline = baseline
        self._items = items
        self._epoch, self._sequence = version.epoch, version.sequence or 0
        games = items.list_source_ids(items.game) if items.game else [None]
        sale_streams = [ORDER_REFUND_STREAM, *(format_stream("sales", game) for game in games)]
        impression_streams = [format_stream("impressions", game) for game in games]
        self._buffers = (
            _StreamBuffer(SALES_WINDOW_SIZE, sale_streams, get_trade_types(items.are_games)),
            _StreamBuffer(IMPRESSIONS_WINDOW_SIZE, impression_streams, ["impression"]),
        )
        self.account_ids: dict[int, str] = {}
        """The canonical id of at least each buyer, by its key in `DemandEvents.account`."""

    @classmethod
    def from_graph(cls, graph: Graph, baseline: DemandBaseline, items: Items, version: DemandVersion, now: int) -> Self:
        """Return the log at `version`, with the events that count at the time `now`."""
        log = cls(baseline, items, version)
        if version.sequence:
            graph.execute_write(lambda _: None)  # A read can see a partly applied commit, unless it follows the lock.
            now = max(now, baseline.end_time)
            parameters = {"after": baseline.end_time, "now": now, "sequence": version.sequence}
            for buffer in log._buffers:
                [row] = graph.execute_read(
                    "demand/window", streams=buffer.streams, limit=buffer.read_limit, **parameters
                )
                log._add_columns(buffer, _EventColumns(*row))
                buffer.trim_events(now)
        return log

    def is_for_catalogue(self, items: Items) -> bool:
        """Return True if `items` has the item indices and the merged games with which the events were read."""
        if items is not self._items and (items.ids, items.aliases) == (self._items.ids, self._items.aliases):
            self._items = items
        return items is self._items

    def read_changes(self, graph: Graph, version: DemandVersion, now: int) -> set[int] | None:
        """Advance to `version`, and return the keys of the accounts whose traits may have changed.

        Return None if the log must be read again with `from_graph`.
        """
        change_count = (version.sequence or 0) - self._sequence
        if version.epoch != self._epoch or change_count > _MAX_CHANGE_COUNT:
            return None
        if change_count <= 0:
            return set()
        if len(version.latest_events) == change_count:
            columns = _EventColumns(*zip(*version.latest_events, strict=True))
        else:
            [row] = graph.execute_read("demand/changes", after=self._sequence, sequence=version.sequence)
            columns = _EventColumns(*row)
        if len(columns.types) != change_count:  # A commit is partly applied, or an event has just been deleted.
            return None
        changes = list(zip(columns.accounts, columns.types, strict=True))
        if any(event_type == "alias" for _, event_type in changes):
            self._join_aliases(graph, {account for account, event_type in changes if event_type == "alias"})
        for buffer in self._buffers:
            self._add_columns(buffer, columns)
            if len(buffer.players) > _TRIM_FACTOR * buffer.read_limit:
                buffer.trim_events(now)
                buyers = np.unique(self._buffers[0].events.account).tolist()
                self.account_ids = {key: self.account_ids[key] for key in buyers}
        self._sequence += change_count
        return set(_hash_ids([account for account, event_type in changes if event_type != "impression"]).tolist())

    def select_windows(self, now: int) -> tuple[DemandEvents, DemandEvents] | None:
        """Return the sales with their refunds, and the impressions, that count at `now`. None if some were not read."""
        sales, impressions = (buffer.select_window(now) for buffer in self._buffers)
        return None if sales is None or impressions is None else (sales, impressions)

    def _add_columns(self, buffer: _StreamBuffer, columns: _EventColumns) -> None:
        end_time, seen_times = self._baseline.end_time, self._baseline.seen_times
        entries = zip(columns.streams, columns.times, strict=True)
        is_selected = [stream in buffer.streams and time > end_time for stream, time in entries]
        if not any(is_selected):
            return
        _, players, accounts, types, item_ids, times = _EventColumns._make(
            list(compress(column, is_selected)) for column in columns
        )
        is_refund = np.array(types) == "refund"
        items = self._items.find_indices(item_ids)
        is_seen = seen_times.searchsorted(times, side="right") > seen_times.searchsorted(times)
        items[(is_seen & ~is_refund) | ~np.isin(types, buffer.types)] = ABSENT
        is_refund &= (items != ABSENT) | (np.array(item_ids) == "")
        keys = _hash_ids(accounts)
        self.account_ids.update(zip(keys.tolist(), accounts, strict=True))
        events = DemandEvents(keys, items, np.array(times), is_refund)
        buffer.add_events(events, keys if players == accounts else _hash_ids(players))

    def _join_aliases(self, graph: Graph, accounts: set[str]) -> None:
        for ids in read_player_ids(graph.execute_read, accounts).values():
            keys = _hash_ids(ids)
            self.account_ids[int(keys[0])] = ids[0]
            for buffer in self._buffers:
                buffer.set_account(keys, int(keys[0]))


def _hash_ids(ids: Sequence[str]) -> Ints:
    digests = {id: blake2b(id.encode(), digest_size=8).digest() for id in set(ids)}
    keys: Ints = np.frombuffer(b"".join(map(digests.__getitem__, ids)), "<i8") & (2**ACCOUNT_BITS - 1)
    return keys
