"""Player erasure, and the tombstones that stop replayed events from restoring an erased player."""

import hmac
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from graphrec.domain.event_types import GAINS_AND_USES, LINK_TYPES
from graphrec.store.alias_edges import read_player_ids
from graphrec.store.event_tallies import TALLIED_TYPES, update_tallies
from graphrec.store.game_matching import match_games_by_events
from graphrec.store.graph import Graph, WriteTransaction
from graphrec.store.indexes import ensure_index
from graphrec.store.player_links import update_links
from graphrec.store.reads import iterate_event_counts


@dataclass(frozen=True)
class Tombstone:
    """The record of one erasure. The player's events up to `time` are dropped on write."""

    key: str
    """The HMAC key that produced `hash`."""
    hash: str
    """The player id's hash, from `hash_player_id`."""
    time: int
    """Epoch microseconds."""


class ErasedPlayer(NamedTuple):
    """The result of erasing one player from the graph."""

    tombstones: dict[str, Tombstone]
    """By each of the player's ids."""
    event_count: int
    """The number of the player's own events that were deleted."""


def erase_from_graph(graph: Graph, ids: Collection[str], now: int) -> ErasedPlayer:
    """Delete the player who has `ids`, under those and any other ids, in one transaction."""

    def erase_in_transaction(transaction: WriteTransaction) -> ErasedPlayer:
        all_ids = sorted(set().union(*read_player_ids(transaction.run_query, ids).values()))
        event_count, latest_event_time = _delete_player_data(transaction, all_ids, until=None)
        subject_times = [transaction.run_update("erase/subjects", player=id, until=None)[0][0] for id in all_ids]
        key = ensure_erasure_key(transaction)
        # With clock skew an event may be dated after `now`. The tombstone must cover its replay too.
        erasure_time = max(time for time in (now, latest_event_time, *subject_times) if time is not None)
        tombstones = {id: Tombstone(key, hash_player_id(key, id), erasure_time) for id in all_ids}
        marks = [(tombstone.hash, tombstone.time) for tombstone in tombstones.values()]
        transaction.run_update("erase/mark", key=key, marks=marks)
        return ErasedPlayer(tombstones, event_count)

    ensure_index(graph, "event_subject")
    return graph.execute_write(erase_in_transaction)


def ensure_erasure_key(transaction: WriteTransaction) -> str:
    """Return the HMAC key for player ids, creating it before a graph's first erasure."""
    if keys := transaction.settings.erasure_keys:
        return keys[0]
    key = secrets.token_hex(32)
    transaction.run_update("erase/mark", key=key, marks=[])
    return key


def apply_tombstones(graph: Graph, tombstones: Iterable[Tombstone]) -> None:
    """Apply `tombstones` to a graph that may predate them, such as a restored one."""
    hashes_by_key = defaultdict(list)
    for tombstone in tombstones:
        hashes_by_key[tombstone.key].append((tombstone.hash, tombstone.time))

    def apply_in_transaction(transaction: WriteTransaction) -> None:
        for key, hashes in hashes_by_key.items():
            # Skip tombstones that the graph has already applied: the player's profile may have been set again since.
            applied_times = dict(transaction.run_query("erase/marks", hashes=[hash for hash, _ in hashes])[0][0])
            pending_times = {hash: time for hash, time in sorted(hashes) if time > applied_times.get(hash, -1)}
            transaction.run_update("erase/mark", key=key, marks=hashes)
            for player, _ in iterate_event_counts(transaction.run_query, joins_aliases=False) if pending_times else ():
                if (until := pending_times.get(hash_player_id(key, player))) is not None:
                    _delete_player_data(transaction, [player], until)
            all_times = dict(sorted(hashes))
            for subject in transaction.run_query("erase/list_subjects")[0][0]:
                if (until := all_times.get(hash_player_id(key, subject))) is not None:
                    transaction.run_update("erase/subjects", player=subject, until=until)

    if hashes_by_key:
        ensure_index(graph, "event_subject")
        graph.execute_write(apply_in_transaction)


def read_erasure_times(transaction: WriteTransaction, players: Collection[str]) -> dict[str, int]:
    """Return the latest erasure time, in epoch microseconds, of each erased id in `players`."""
    hashes = hash_player_ids(transaction.settings.erasure_keys, players)
    tombstones = transaction.run_query("erase/marks", hashes=list(hashes))[0][0] if hashes else []
    return {hashes[hash]: time for hash, time in sorted(tombstones, key=lambda tombstone: tombstone[1])}


def delete_events(transaction: WriteTransaction, element_ids: list[str]) -> int:
    """Delete the events with `element_ids`, and return their count."""
    if element_ids:
        events = transaction.run_query("tallies/events", events=element_ids, types=[*TALLIED_TYPES, *LINK_TYPES])[0][0]
        update_tallies(transaction, removed=events)
        [[game_ids]] = transaction.run_update("erase/events", events=element_ids, gain_types=GAINS_AND_USES)
        match_games_by_events(transaction, game_ids)
        update_links(transaction, removed=events)
    return len(element_ids)


def _delete_player_data(transaction: WriteTransaction, ids: list[str], until: int | None) -> tuple[int, int | None]:
    """Delete the profiles of `ids`, and the events up to `until` that they sent or that link to them.

    Return the number that they sent, and the latest event time.
    """
    element_ids, event_count, latest_event_time = transaction.run_query("erase/events_of", players=ids, until=until)[0]
    delete_events(transaction, element_ids)
    transaction.run_update("erase/player", players=ids)
    return event_count, latest_event_time


def hash_player_ids(keys: Iterable[str], players: Collection[str]) -> dict[str, str]:
    """Return each of `players` by its hash under each of `keys`."""
    return {hash_player_id(key, player): player for key in keys for player in players}


def hash_player_id(key: str, player: str) -> str:
    """Return the keyed hash that stands for an erased id, as 32 hexadecimal digits."""
    return hmac.digest(key.encode(), player.encode(), "sha256")[:16].hex()
