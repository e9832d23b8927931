"""Reading players and their events from the graph: by id, in chunks, or by shard."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from graphrec.domain.event_types import LINK_TYPES
from graphrec.learning.parallel import map_inputs
from graphrec.progress import Progress
from graphrec.store.graph import Graph, Revision, Rows
from graphrec.store.histories import HistoryArrays, HistoryTables, PlayerRecords
from graphrec.store.joined_records import join_aliases
from graphrec.store.nodes import NodeColumns

_CHUNK_SIZE = 20_000
"""The approximate number of events plus players that one query reads. The cost is per record and round trip."""
_PAGE_SIZE = 5_000
_SHARD_COUNT = 16
_MAX_SHARD_SIZE = 1_000_000


class GraphCounts(NamedTuple):
    """The number of nodes of each kind in the graph. A player with several ids counts once."""

    players: int
    props: int
    events: int
    erased_players: int


class Shard(NamedTuple):
    """The players whose id is in the range (`after`, `until`], or only those of them in `event_counts`."""

    after: str
    until: str
    event_counts: Sequence[tuple[str, int]] | None = None
    """(player id, event count) pairs, in id order."""


def read_counts(graph: Graph) -> GraphCounts:
    """Return the node counts, in constant time."""
    return GraphCounts(*graph.execute_read("read/counts")[0])


def read_revision(graph: Graph) -> Revision:
    """Return the catalogue's revision."""
    return Revision(*graph.execute_read("read/revision")[0])


def read_players(graph: Graph, ids: Sequence[str]) -> PlayerRecords:
    """Return the records of the players `ids`, in one query. Each id has the history of all the ids of its player.

    An unknown player has an empty record. Events of `LINK_TYPES` are not read.
    """
    records, _ = _query_players(graph, ids, LINK_TYPES)
    return join_aliases(records, ids)


def read_stored_records(graph: Graph, player: str) -> PlayerRecords | None:
    """Return the profile and the events, of every type, as stored under each id of `player`. None if it is unknown."""
    records, existing_ids = _query_players(graph, [player], skipped_types=())
    return records if player in existing_ids else None


def read_account_events(
    run_query: Callable[..., Rows], ids: Sequence[str], types: Collection[str], for_props: bool, names: Sequence[str]
) -> HistoryArrays:
    """Return the properties `names` of the events of `types` of the canonical `ids`, whose order the players have.

    Without `for_props`, events about props are left out.
    """
    [[columns]] = run_query("read/account_events", ids=ids, types=sorted(types), for_props=for_props, names=names)
    return PlayerRecords({id: {"id": id} for id in ids}, [NodeColumns(dict(columns))]).to_arrays()


def read_history_chunks(graph: Graph, progress: Progress, task: str) -> Iterator[HistoryTables]:
    """Yield the histories of all players in chunks, in id order, reporting progress as `task`."""
    done = 0
    total = read_counts(graph).players
    for tables in _read_chunks(graph, iterate_event_counts(graph.execute_read)):
        yield tables
        done = min(done + len(tables.players), total)
        progress(task, done, total)


def read_shard(graph: Graph, shard: Shard) -> HistoryTables:
    """Return the histories of the players in `shard`, in id order."""
    event_counts = shard.event_counts or takewhile(
        lambda entry: entry[0] <= shard.until, iterate_event_counts(graph.execute_read, shard.after)
    )
    return HistoryTables.from_chunks(_read_chunks(graph, event_counts))


def compute_shards(graph: Graph, event_counts: Mapping[str, int] | None = None) -> list[Shard]:
    """Return shards of about equal size that cover all players, or only the ids in `event_counts`.

    The boundaries depend only on the graph, so results do not depend on the number of workers.
    """
    if event_counts is not None:
        shard_size = _get_shard_size(len(event_counts) + sum(event_counts.values()))
        chunks = chunk_players(sorted(event_counts.items()), shard_size)
        return [Shard("", ids[-1], [(id, event_counts[id]) for id in ids]) for ids in chunks]
    counts = read_counts(graph)
    shard_size = _get_shard_size(counts.players + counts.events)
    last_ids = [players[-1] for players in chunk_players(iterate_event_counts(graph.execute_read), shard_size)]
    return list(map(Shard, ["", *last_ids], last_ids, strict=False))


def iterate_event_counts(
    run_query: Callable[..., Rows], after: str = "", joins_aliases: bool = True
) -> Iterator[tuple[str, int]]:
    """Yield (player id, event count) for the ids greater than `after`, in order, reading one page at a time.

    With `joins_aliases`, a player with several ids appears once, under the canonical one. Otherwise each id appears.
    """
    while True:
        ids, event_counts = run_query("read/player_sizes", after=after, limit=_PAGE_SIZE, joins_aliases=joins_aliases)[
            0
        ]
        yield from zip(ids, event_counts, strict=True)
        if len(ids) < _PAGE_SIZE:
            return
        after = ids[-1]


def chunk_players(event_counts: Iterable[tuple[str, int]], chunk_size: int = _CHUNK_SIZE) -> Iterator[list[str]]:
    """Yield lists of player ids. A list ends once its players plus their events number `chunk_size`."""
    chunk: list[str] = []
    remaining = chunk_size
    for player, event_count in event_counts:
        chunk.append(player)
        remaining -= event_count + 1
        if remaining <= 0:
            yield chunk
            chunk = []
            remaining = chunk_size
    if chunk:
        yield chunk


def _query_players(
    graph: Graph, ids: Sequence[str], skipped_types: Collection[str]
) -> tuple[PlayerRecords, Collection[str]]:
    """Return each stored id's own records, for `ids` and their aliases, and those of these ids that exist."""
    [[nodes, groups, joined_players]] = graph.execute_read("read/players", ids=ids, skipped_types=list(skipped_types))
    nodes_by_id = {node["id"]: node for node in nodes}
    alias_groups = {id: player_ids for player_ids in joined_players for id in player_ids}
    profiles = {id: nodes_by_id.get(id) or {"id": id} for id in (*ids, *alias_groups)}
    return PlayerRecords(profiles, [NodeColumns(dict(columns)) for columns in groups], alias_groups), nodes_by_id.keys()


def _get_shard_size(node_count: int) -> int:
    return min(node_count // _SHARD_COUNT + 1, _MAX_SHARD_SIZE)


def _read_chunks(graph: Graph, event_counts: Iterable[tuple[str, int]]) -> Iterator[HistoryTables]:
    """Yield one `HistoryTables` per chunk. Threads overlap the queries with the conversion to Arrow."""
    return map_inputs(lambda ids: read_players(graph, ids).to_tables(), chunk_players(event_counts), thread_count=3)
