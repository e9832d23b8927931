"""Export and erasure of all data about one player."""

from dataclasses import dataclass
from operator import itemgetter

from graphrec.domain.timestamps import get_timestamp, to_datetime
from graphrec.errors import NotFoundError
from graphrec.home.home import Home
from graphrec.store.alias_edges import read_player_ids
from graphrec.store.erasure import Tombstone, ensure_erasure_key, erase_from_graph, hash_player_id
from graphrec.store.erasure_log import ErasureLog
from graphrec.store.joined_records import join_profiles
from graphrec.store.nodes import Properties
from graphrec.store.reads import read_stored_records
from graphrec.store.strategy_failures import StrategyFailureLog


@dataclass(frozen=True)
class PlayerData:
    """All stored data about a player. `player` and `events` are in the native format, so they can be loaded again."""

    player: Properties
    events: tuple[Properties, ...]
    experiments: tuple[Properties, ...]
    """The player's experiment entries, each with its experiment's name and time."""
    aliases: tuple[Properties, ...] = ()
    """The profile stored under each of the player's guest ids. `player` joins them, under the canonical id."""


@dataclass(frozen=True)
class ErasureResult:
    """The number of events deleted from the graph, and of rows deleted from the rejected-row files."""

    events: int
    set_aside_rows: int


def export_player(home: Home, player: str) -> PlayerData:
    """Return all data about `player`, with events in time order. Raise `NotFoundError` for an unknown player."""
    records = read_stored_records(home.graph, player)
    if records is None:
        raise NotFoundError(f"There is no player {player!r}.")
    ids = records.alias_groups.get(player, [player])
    sorted_events = sorted(
        records.iterate_events(), key=lambda event: ("time" in event, event.get("time"), event["id"], event["player"])
    )
    entries = [entry for id in ids for [entry] in home.graph.execute_read("experiments/of_player", player=id)]
    return PlayerData(
        join_profiles(records, ids[0]),
        tuple(map(_to_native_format, sorted_events)),
        tuple(map(_to_native_format, sorted(entries, key=itemgetter("time")))),
        tuple(records.profiles[id] for id in ids[1:]),
    )


def erase_player(home: Home, player: str) -> ErasureResult:
    """Erase `player`, under all their ids, from the graph and the rejected-row files, and return the deleted counts.

    The tombstone is logged in the home first, so a restore finds it even after a crash or the loss of the graph.
    """
    from graphrec.ingest import erase_rejected_rows

    erasure_log = ErasureLog(home.path)
    with erasure_log.acquire_lock():
        key = home.graph.execute_write(ensure_erasure_key)
        now = get_timestamp()
        ids = read_player_ids(home.graph.execute_read, [player])[player]
        logged = {Tombstone(key, hash_player_id(key, id), now) for id in ids}
        erasure_log.append_tombstones(logged)
        tombstones, event_count = erase_from_graph(home.graph, ids, now)
        erasure_log.append_tombstones(set(tombstones.values()) - logged)
    home.history_cache.clear_histories()
    StrategyFailureLog.from_home(home.path).delete_mentions(list(tombstones))
    return ErasureResult(event_count, sum(erase_rejected_rows(home.rejects_directory, id) for id in tombstones))


def _to_native_format(event: Properties) -> Properties:
    formatted_time = {"time": to_datetime(event["time"]).isoformat()} if "time" in event else {}
    return dict(sorted(event.items())) | formatted_time
