"""The record of which load added which events, and undoing a load."""

import secrets
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Self

from graphrec.errors import InputError, NotFoundError
from graphrec.progress import Progress
from graphrec.store.arrivals import FILE_SOURCE
from graphrec.store.erasure import delete_events
from graphrec.store.game_matching import match_games
from graphrec.store.graph import Graph, WriteTransaction
from graphrec.store.reads import chunk_players


@dataclass(frozen=True)
class Load:
    """One run of a file load or live source. `started` is in epoch microseconds."""

    id: str
    source: str
    started: int
    events: int = 0
    """The number of events that this load created."""

    @classmethod
    def from_source(cls, source: str, now: int, fingerprint: str | None = None) -> Self:
        """Return a new load. Loads with the same input `fingerprint` share an id, so a repeat continues the first."""
        digest = secrets.token_hex() if fingerprint is None else sha256(fingerprint.encode()).hexdigest()
        return cls(digest[:8], source, now)

    def record_events(self, transaction: WriteTransaction, event_count: int) -> None:
        """Store this load if it is new, and add `event_count` to its created events."""
        transaction.run_update("loads/count", id=self.id, source=self.source, started=self.started, events=event_count)


def list_loads(graph: Graph) -> list[Load]:
    """Return the stored loads, oldest first."""
    return [Load(*row) for row in graph.execute_read("loads/list")]


def undo_load(graph: Graph, id: str, progress: Progress) -> int:
    """Delete the events that belong only to load `id`, and return their count. Safe to run again.

    Players and items that only those events referenced are deleted too.
    """
    if id not in {load.id for load in list_loads(graph)}:
        raise NotFoundError(f"There is no load {id!r}. `graphrec loads list` shows them.")
    players, event_counts, foreign_type = graph.execute_read("loads/players", load=id)[0]
    if foreign_type:
        raise InputError(
            f"Load {id} or one of its events has a {foreign_type} relationship that graphrec did not create, and the "
            "undo would delete it. Delete those relationships first. The graph is unchanged."
        )
    deleted_count = 0
    for chunk in chunk_players(zip(players, event_counts, strict=True)):
        deleted_count += graph.execute_write(partial(_undo_chunk, load=id, players=chunk))
        progress("Deleting the load's events", deleted_count, sum(event_counts))
    graph.execute_write(partial(_forget_load, load=id))
    return deleted_count


def _forget_load(transaction: WriteTransaction, load: str) -> None:
    transaction.run_update("loads/forget", load=load, file_source=FILE_SOURCE)
    match_games(transaction, None)  # A game may have lost its last prop.
    transaction.run_update("write/new_epoch")


def _undo_chunk(transaction: WriteTransaction, load: str, players: list[str]) -> int:
    deleted_count = delete_events(transaction, transaction.run_query("loads/events", load=load, players=players)[0][0])
    transaction.run_update("loads/release_events", load=load, players=players)
    transaction.run_update("loads/drop_players", players=players)
    return deleted_count
