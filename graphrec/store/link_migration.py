"""Deriving the edges between players from events that a release stored as game context, without them."""

from functools import partial

from graphrec.domain.event_types import LINK_TYPES
from graphrec.domain.events import UNDATED
from graphrec.progress import Progress
from graphrec.store.graph import Graph, WriteTransaction
from graphrec.store.player_links import select_acyclic_links, update_links
from graphrec.store.reads import chunk_players
from graphrec.store.source_names import retype_player_events

_TYPES = sorted(LINK_TYPES)


def ensure_links(graph: Graph, progress: Progress) -> None:
    """Derive the edges from all stored events, unless that has been done. An interrupted call is resumed."""
    if graph.execute_read("links/is_complete")[0][0]:
        return
    chunks = list(chunk_players(graph.execute_read("links/unlinked_players", types=_TYPES)[0][0]))
    for done, players in enumerate(chunks, start=1):
        graph.execute_write(partial(_link_chunk, players=players))
        progress("Linking aliases and friends", done, len(chunks))
    graph.execute_write(lambda transaction: transaction.run_update("links/set_complete"))


def _link_chunk(transaction: WriteTransaction, players: list[str]) -> None:
    """Link the events of `players`, except those that `[event_types]` makes game context."""
    retype_player_events(transaction, players, _TYPES)
    events = transaction.run_query("links/unlinked_events", players=players, types=_TYPES, undated=UNDATED)[0][0]
    update_links(transaction, added=select_acyclic_links(transaction, events))
