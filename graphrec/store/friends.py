"""Reading friend lists and friends' items from the graph.

Every request reads the friend list, with each friend's event count. A friend's events are read only if that count
differs from the one with which their items were cached.
"""

import sys
from array import array
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import batched, compress
from typing import Any

from graphrec.domain.events import UNDATED
from graphrec.domain.friends import MAX_FRIENDS, FriendList, Friends, FriendSource
from graphrec.domain.history import History
from graphrec.domain.inventory_units import STACK
from graphrec.domain.items import Items
from graphrec.domain.ownership import NO_PERIODS, OwnershipPeriods, find_ownership_periods, get_ownership_types
from graphrec.domain.players import Players
from graphrec.learning.unsampled import NO_SHARDS, UnsampledShards
from graphrec.store.graph import Graph, Rows
from graphrec.store.reads import chunk_players, read_account_events

PRIVATE_VALUES = ("true", "t", "yes", "y", "on", "1", "1.0")
"""The values of a player's `is_private`, as trimmed lower-case text, that mean true."""
_MAX_FRIEND_EVENTS = 100_000
"""A friend with more events is left out."""
_EVENT_PROPERTIES = ("id", "type", "time", "game", "prop", "quantity", "amount", "currency", "text", STACK)
_PLAYERS_PER_QUERY = 1_000
_MAX_CACHE_BYTES = 256 * 2**20
_CACHE_ENTRY_BYTES = 300
"""The approximate memory of a cached friend, besides their periods."""

type _QueryRunner = Callable[..., Rows]
"""Takes the arguments of `Graph.execute_read`."""


def has_friendships(graph: Graph) -> bool:
    """Return True if the graph has a `FRIEND_OF` edge, in constant time."""
    return bool(graph.execute_read("friends/exist")[0][0])


def attach_training_friends(graph: Graph, players: Players, shards: UnsampledShards = NO_SHARDS) -> Players:
    """Return `players` with their friends, or unchanged if the graph has no friendships.

    Friends' items come from the events of `players` and of the unsampled `shards`, so a split of `players` hides its
    held-out events from their friends too.
    """
    if not has_friendships(graph):
        return players
    periods_by_id = find_ownership_periods(players.history)
    for shard_periods in shards.map(_find_shard_periods, "Reading friends' items"):
        periods_by_id |= shard_periods
    list_source = _GraphFriendSource(FriendReader(graph.execute_read), players.items)
    return _attach_source(players, _TrainingFriendSource(list_source, periods_by_id))


def _find_shard_periods(shard: Players) -> dict[str, OwnershipPeriods]:
    return find_ownership_periods(shard.history)


def _attach_source(players: Players, source: FriendSource) -> Players:
    return replace(players, friends=Friends.from_source(source, players.profiles.id, len(players.items)))


@dataclass
class _OwnershipCache:
    """Friends' periods in the catalogue `items`, each with the friend's event count when they were read."""

    items: Items
    history_epoch: str | None
    entries: dict[str, tuple[int, OwnershipPeriods]] = field(default_factory=dict)
    byte_count: int = 0


class FriendReader:
    """Gives players their friends, and caches friends' items between requests. It is thread-safe and picklable."""

    def __init__(self, execute_read: _QueryRunner) -> None:
        self.execute_read = execute_read
        self._caches: dict[str | None, _OwnershipCache] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return FriendReader, (self.execute_read,)

    def clear_caches(self) -> None:
        """Forget every friend's items."""
        self._caches = {}

    def attach_friends(self, players: Players) -> Players:
        """Return `players` with their current friends, who are read when a strategy first needs them."""
        return _attach_source(players, _GraphFriendSource(self, players.items))

    def read_ownership(
        self, event_counts: Mapping[str, int], items: Items, history_epoch: str | None
    ) -> dict[str, OwnershipPeriods]:
        """Return the periods in `items` of the accounts in `event_counts`, which were counted in `history_epoch`."""
        cache = self._caches.get(items.game)
        is_valid = cache and cache.items is items and cache.history_epoch == history_epoch
        if not (cache and is_valid and cache.byte_count < _MAX_CACHE_BYTES):
            cache = self._caches[items.game] = _OwnershipCache(items, history_epoch)
        periods_by_id = {
            id: entry[1] for id, count in event_counts.items() if (entry := cache.entries.get(id)) and entry[0] == count
        }
        for ids in chunk_players((id, count) for id, count in event_counts.items() if id not in periods_by_id):
            new_periods = find_ownership_periods(self._read_history(ids, items))
            for id in ids:
                periods_by_id[id] = periods = new_periods.get(id, NO_PERIODS).copy()
                cache.entries[id] = event_counts[id], periods
                cache.byte_count += periods.nbytes + _CACHE_ENTRY_BYTES
        return periods_by_id

    def _read_history(self, ids: list[str], items: Items) -> History:
        for_props = not items.are_games
        types = get_ownership_types(for_props)
        histories = read_account_events(self.execute_read, ids, types, for_props, _EVENT_PROPERTIES)
        return History.from_events(histories.events, items)


class _GraphFriendSource:
    """The friends of one request or chunk of players. Each list is read once."""

    def __init__(self, reader: FriendReader, items: Items) -> None:
        self._reader = reader
        self._items = items
        self._read_ids: set[str] = set()
        self._lists: dict[str, FriendList] = {}
        self._event_counts: dict[str, int] = {}
        self._history_epoch: str | None = None

    def get_friend_lists(self, player_ids: Collection[str]) -> Mapping[str, FriendList]:
        for ids in batched([id for id in player_ids if id not in self._read_ids], _PLAYERS_PER_QUERY, strict=False):
            [[history_epoch, lists]] = self._reader.execute_read(
                "friends/lists", ids=ids, limit=MAX_FRIENDS + 1, undated=UNDATED, true_values=PRIVATE_VALUES
            )
            if not self._read_ids:
                self._history_epoch = history_epoch
            for id, *columns in lists:
                self._lists[id] = self._build_list(*columns)
            self._read_ids.update(ids)
        return self._lists

    def get_ownership(self, friend_ids: Collection[str]) -> Mapping[str, OwnershipPeriods]:
        if not friend_ids:
            return {}
        event_counts = {id: self._event_counts[id] for id in friend_ids}
        return self._reader.read_ownership(event_counts, self._items, self._history_epoch)

    def _build_list(
        self, account_id: str, friend_ids: list[str], start_times: list[int], event_counts: list[int]
    ) -> FriendList:
        """Training holds millions of friendships, so each id is stored once, and the times are packed."""
        friend_ids = list(map(sys.intern, friend_ids))
        self._event_counts.update(zip(friend_ids, event_counts, strict=True))
        is_kept = [count <= _MAX_FRIEND_EVENTS for count in event_counts[:MAX_FRIENDS]]
        kept_ids, kept_times = list(compress(friend_ids, is_kept)), array("q", compress(start_times, is_kept))
        return FriendList(account_id, kept_ids, kept_times, is_complete=len(kept_ids) == len(friend_ids))


@dataclass(frozen=True)
class _TrainingFriendSource:
    """Friend lists from the graph, and every player's items in memory."""

    list_source: _GraphFriendSource
    periods_by_id: Mapping[str, OwnershipPeriods]

    def get_friend_lists(self, player_ids: Collection[str]) -> Mapping[str, FriendList]:
        return self.list_source.get_friend_lists(player_ids)

    def get_ownership(self, friend_ids: Collection[str]) -> Mapping[str, OwnershipPeriods]:
        return self.periods_by_id
