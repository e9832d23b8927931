"""Players with their events, in three representations: driver records, Arrow tables, and NumPy arrays."""

import io
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.arrays import Ints
from graphrec.domain.encoded_rows import EncodedRows
from graphrec.domain.events import Events
from graphrec.domain.items import Items
from graphrec.domain.order_refunds import expand_order_refunds
from graphrec.domain.players import Players
from graphrec.domain.profiles import PROFILE_COLUMNS, Profiles
from graphrec.domain.schema import EVENT_COLUMNS
from graphrec.domain.vocabulary import CategoricalColumn
from graphrec.store.encoded_history import EncodedHistory, build_events
from graphrec.store.nodes import NodeColumns, Properties, build_node_table


@dataclass(frozen=True)
class HistoryArrays:
    """Profiles and events as arrays, with item ids not yet resolved against a catalogue."""

    profiles: Profiles
    events: Events

    @classmethod
    def from_encoded(cls, profiles: Sequence[Properties], histories: Sequence[EncodedHistory]) -> Self:
        """Return one player for each of `profiles`, with the history at the same index. Ids may repeat."""
        encoded_profiles = _encode_profiles(profiles)
        ids = encoded_profiles.id
        return cls(
            encoded_profiles, build_events(histories, ids.select_rows(ids.codes.repeat(list(map(len, histories)))))
        )

    def to_players(self, items: Items, now: int | None) -> Players:
        """Return the players' state in the catalogue `items` at `now`, in epoch microseconds."""
        return Players.from_events(self.events, items, self.profiles, now)


class HistoryTables(NamedTuple):
    """Profiles and events as Arrow tables."""

    players: pa.Table
    events: pa.Table
    """Each player's events are sorted by event id, which is the final tie-breaker between them."""

    @classmethod
    def from_chunks(cls, parts: Iterable[Self]) -> Self:
        """Return the concatenation of `parts`, which may be empty or differ in their columns."""
        empty = cls(*(pa.table({name: pa.array([], pa.string())}) for name in ("id", "player")))
        table_groups = zip(empty, *parts, strict=True)
        return cls(*(pa.concat_tables(tables, promote_options="default") for tables in table_groups))

    def to_arrays(self) -> HistoryArrays:
        """Return the same histories as arrays."""
        profiles = Profiles.from_table(self.players)
        return HistoryArrays(profiles, Events.from_table(self.events, profiles.id.vocabulary))

    def split_by_player(self, size: int) -> Iterator[HistoryTables]:
        """Yield consecutive chunks of at most `size` players, each with its events in their original order."""
        player_indices = self.get_player_indices()
        order = player_indices.argsort(kind="stable")
        players = self.players.combine_chunks()
        events = self.events.take(order)
        player_indices = player_indices[order]
        for start in range(0, len(players), size):
            event_start, event_stop = player_indices.searchsorted(np.array([start, start + size], player_indices.dtype))
            yield HistoryTables(players[start : start + size], events[event_start:event_stop])

    def compress_tables(self) -> CompressedHistories:
        """Return both tables as Zstandard-compressed Arrow streams."""
        return CompressedHistories(*map(_compress_table, self))

    def get_player_indices(self) -> Ints:
        """Return [events]: the row index in `players` of each event's player."""
        if not len(self.events):
            return np.empty(0, np.int32)
        return np.asarray(pc.index_in(self.events["player"], self.players["id"].combine_chunks()))


class CompressedHistories(NamedTuple):
    """Compressed `HistoryTables`, in about a tenth of the memory."""

    players: bytes
    events: bytes

    def decompress_tables(self) -> HistoryTables:
        """Return the decompressed tables."""
        return HistoryTables(*(pa.ipc.open_stream(stream).read_all() for stream in self))


@dataclass(frozen=True)
class PlayerRecords:
    """Node properties as the driver returns them: `profiles` by player id, and events in `groups`."""

    profiles: Mapping[str, Properties]
    groups: Sequence[NodeColumns] = ()
    alias_groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By each id of a player who has several, all of those ids by precedence, so the canonical id is first."""

    def get_canonical_id(self, id: str) -> str:
        """Return the id that stands for all the ids of the player `id`."""
        return self.alias_groups[id][0] if id in self.alias_groups else id

    def iterate_events(self) -> Iterator[Properties]:
        """Return an iterator over each event's properties."""
        return (event for group in self.groups for event in group)

    def to_tables(self) -> HistoryTables:
        """Return the same histories as Arrow tables."""
        players = build_node_table(NodeColumns.group_by_properties(self.profiles.values()), PROFILE_COLUMNS)
        events = build_node_table(self.groups, EVENT_COLUMNS)
        if len(events):
            events = events.take(pc.array_sort_indices(events["id"]))
            expansion = expand_order_refunds(events)
            events = (expansion[0] if expansion else events).drop_columns("id")
        return HistoryTables(players, events)

    def to_arrays(self) -> HistoryArrays:
        """Return the same histories as arrays."""
        profiles = _encode_profiles(self.profiles.values())
        history = EncodedHistory.from_groups(self.groups)
        ids = profiles.id.vocabulary
        players = CategoricalColumn(history.columns.read_categorical("player").get_codes_in(ids), ids)
        return HistoryArrays(profiles, build_events([history], players))


def _encode_profiles(profiles: Collection[Properties]) -> Profiles:
    columns = EncodedRows.from_groups((group.columns for group in NodeColumns.group_by_properties(profiles)), {"id"})
    return Profiles.from_columns(columns, CategoricalColumn.from_rows(profile["id"] for profile in profiles))


def _compress_table(rows: pa.Table) -> bytes:
    stream = io.BytesIO()
    with pa.ipc.new_stream(stream, rows.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(rows)
    return stream.getvalue()
