"""Players' encoded histories between requests. Every read validates them against the graph, in one round trip.

Within one epoch, events are only added. So a history is current if the player's number of events is unchanged, and is
completed by as many events with new ids as that number has grown. Profiles are read with every request.
"""

import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cachetools import LRUCache

from graphrec.store.demand_marks import DemandVersion
from graphrec.store.encoded_history import EMPTY_HISTORY, EncodedHistory
from graphrec.store.graph import Graph, Revision
from graphrec.store.histories import PlayerRecords
from graphrec.store.joined_records import join_aliases, join_profiles
from graphrec.store.nodes import NodeColumns, Properties

MAX_CACHE_BYTES = 256 * 2**20
_ENTRY_OVERHEAD_BYTES = 1800
_MAX_DEMAND_CHANGES = 2000


class GraphVersion(NamedTuple):
    """The graph's counters, which show whether the catalogue or demand has changed."""

    revision: Revision
    write_count: int
    demand_version: DemandVersion


class AliasGroup(NamedTuple):
    """The ids of a player who has several."""

    ids: tuple[str, ...]
    """In the order in which their profiles take precedence, so the canonical id is first."""
    first_entrants: Mapping[str, str]
    """By the name of each experiment that the player has entered, the id that entered it first."""


class StoredPlayer(NamedTuple):
    """What the graph has of one player, under all their ids."""

    profile: Properties
    history: EncodedHistory | None = EMPTY_HISTORY
    """None if it was too long to be read."""
    alias_group: AliasGroup | None = None
    has_friends: bool = False


class _PlayerRow(NamedTuple):
    """One player of `read/player_changes`."""

    id: str
    profiles: list[Properties]
    event_count: int
    newest_edges: list[list[str]]
    is_full: bool
    groups: list[list[tuple[str, list[Any]]]]
    experiment_entries: list[tuple[str, str]] | None
    has_friends: bool


class _CachedHistory(NamedTuple):
    member_ids: tuple[str, ...]
    event_count: int
    """Under `member_ids`. An event that two of them sent counts twice here, and once in `history`."""
    newest_edges: list[list[str]]
    """For each of `member_ids`, the element ids of its first few DID edges."""
    history: EncodedHistory

    def count_bytes(self) -> int:
        return _ENTRY_OVERHEAD_BYTES + self.history.count_bytes()


@dataclass
class _Generation:
    """The histories that were read in one epoch, by requested id."""

    epoch: str | None
    entries: LRUCache[str, _CachedHistory]
    lock: threading.Lock = field(default_factory=threading.Lock)


class HistoryCache:
    """Keeps the most recently requested histories, up to `max_bytes`. Thread-safe."""

    def __init__(self, max_bytes: int = MAX_CACHE_BYTES, on_clear: Callable[[], None] = lambda: None) -> None:
        """`on_clear` is called whenever the histories are forgotten, for other caches of players' data."""
        self._max_bytes = max_bytes
        self._on_clear = on_clear
        self._generation = self._create_generation(None)
        self._has_epoch_changed = False
        self._demand_sequence: int | None = None

    def __contains__(self, player_id: str) -> bool:
        return player_id in self._generation.entries

    def read_players(
        self, graph: Graph, ids: Collection[str], max_event_count: int | None = None
    ) -> tuple[GraphVersion, dict[str, StoredPlayer]]:
        """Return the graph's version and each player of `ids`, with every event that was committed before the call.

        An unknown player has no events. A history that needs a read of over `max_event_count` events is None.
        """
        generation = self._generation
        with generation.lock:
            cached = {id: generation.entries[id] for id in ids if id in generation.entries}
        version, players = self._read_changes(graph, generation, ids, cached, max_event_count)
        if unverified_ids := [id for id in cached if players[id].history is None]:
            version, reread_players = self._read_changes(graph, self._generation, unverified_ids, {}, max_event_count)
            players |= reread_players
        return version, players

    def clear_histories(self) -> None:
        """Forget every history."""
        self._generation = self._create_generation(self._generation.epoch)

    def expire_histories(self, graph: Graph, has_foreign_write: bool) -> None:
        """Forget every history if another client has written, or events were deleted or changed since the last call.

        So an erased player leaves the memory of an idle process too. Call it after a transaction with the write lock:
        a history that was read while a commit was partly applied has that commit's epoch, and is dropped here.
        """
        has_epoch_changed, self._has_epoch_changed = self._has_epoch_changed, False
        if has_foreign_write or has_epoch_changed:
            self.clear_histories()
        elif self._generation.entries:
            self.read_players(graph, ())

    def _read_changes(
        self,
        graph: Graph,
        generation: _Generation,
        ids: Collection[str],
        cached: Mapping[str, _CachedHistory],
        max_event_count: int | None,
    ) -> tuple[GraphVersion, dict[str, StoredPlayer]]:
        """`cached` are entries of `generation`. One that cannot be completed gives a history of None."""
        known_states = [
            (id, cached[id].event_count, cached[id].newest_edges) if id in cached else (id, 0) for id in ids
        ]
        last_sequence = self._demand_sequence
        arguments = {
            "players": known_states,
            "epoch": generation.epoch,
            "max_events": max_event_count,
            "demand_after": last_sequence,
            "max_demand_changes": _MAX_DEMAND_CHANGES,
        }
        [[counters, rows, demand_events]] = graph.execute_read("read/player_changes", batch=arguments)
        graph_epoch, event_epoch, revision, write_count, demand_sequence = counters
        if (epoch := graph_epoch + (event_epoch or "")) != generation.epoch:
            self._has_epoch_changed |= generation.epoch is not None
            cached = {}
            generation = self._generation = self._create_generation(epoch)
        players = {id: StoredPlayer({"id": id}) for id in ids}
        for row in map(_PlayerRow._make, rows):
            players[row.id], entry = _apply_changes(row, cached.get(row.id))
            if entry and entry is not cached.get(row.id):
                with generation.lock, suppress(ValueError):  # Raised for a history that exceeds `max_bytes`.
                    generation.entries[row.id] = entry
        self._demand_sequence = demand_sequence
        has_no_gap = (last_sequence or 0) + len(demand_events) == demand_sequence
        demand_version = DemandVersion((graph_epoch, event_epoch), demand_sequence, demand_events if has_no_gap else ())
        return GraphVersion(Revision(graph_epoch, revision), write_count, demand_version), players

    def _create_generation(self, epoch: str | None) -> _Generation:
        self._on_clear()
        return _Generation(epoch, LRUCache(self._max_bytes, _CachedHistory.count_bytes))


def _apply_changes(row: _PlayerRow, cached: _CachedHistory | None) -> tuple[StoredPlayer, _CachedHistory | None]:
    """Return the player of `row`, and their current cache entry unless some of their events are missing."""
    member_ids = tuple(profile["id"] for profile in row.profiles)
    groups = [NodeColumns(dict(columns)) for columns in row.groups]
    read_count = sum(map(len, groups))
    profile, alias_group = row.profiles[0], None
    if row.experiment_entries is not None:
        alias_group = AliasGroup(member_ids, dict(reversed(row.experiment_entries)))
        profiles = dict(zip(member_ids, row.profiles, strict=True))
        records = PlayerRecords(profiles, groups, dict.fromkeys(member_ids, member_ids))
        profile = join_profiles(records, row.id)
        if row.is_full:
            groups = list(join_aliases(records, [row.id]).groups)
    entry = None
    if row.is_full:
        entry = _CachedHistory(member_ids, read_count, row.newest_edges, EncodedHistory.from_groups(groups))
    elif cached and cached.member_ids == member_ids:
        entry = _add_new_events(cached, groups, row)
    return StoredPlayer(profile, entry.history if entry else None, alias_group, row.has_friends), entry


def _add_new_events(cached: _CachedHistory, groups: list[NodeColumns], row: _PlayerRow) -> _CachedHistory | None:
    """Return `cached` with the events of `groups` that it lacks, or None unless that gives the state of `row`."""
    if not groups:
        return cached if (cached.event_count, cached.newest_edges) == (row.event_count, row.newest_edges) else None
    history = cached.history.add_events(groups)
    is_complete = len(history) - len(cached.history) == row.event_count - cached.event_count
    # Two ids of one player may have sent the same event id, which only `join_aliases` resolves.
    has_shared_id = len({id for group in groups for id in group.columns["id"]}) < sum(map(len, groups))
    if has_shared_id or not is_complete:
        return None
    return _CachedHistory(cached.member_ids, row.event_count, row.newest_edges, history)
