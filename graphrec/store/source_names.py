"""The graph's copy of the settings that translate a source's names, and retyping stored events when they change.

Writers follow this copy, so that a process which started under earlier settings stores nothing with an earlier meaning.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import orjson

from graphrec.domain.event_types import GAINS_AND_USES, ITEM_TYPES
from graphrec.domain.source_names import SOURCE_TYPE, SourceNames, normalize_type_word
from graphrec.progress import Progress
from graphrec.store.event_tables import build_event_table
from graphrec.store.event_tallies import update_tallies
from graphrec.store.game_matching import match_games_by_events
from graphrec.store.graph import Graph, WriteTransaction
from graphrec.store.nodes import Properties
from graphrec.store.player_links import select_acyclic_links, update_links
from graphrec.store.reads import chunk_players, iterate_event_counts

_UNSIGNED_COLUMNS = {"purchase": "amount", "play": "value", "playtime": "value"}
"""By type, the column in which a load rejects a negative number."""


class _StoredNames(NamedTuple):
    """The row of the query `source_names/read`."""

    names: str | None
    home: str | None
    pending: list[str]

    def parse_names(self) -> SourceNames:
        return parse_source_names(self.names)

    def write_row(self, transaction: WriteTransaction) -> None:
        transaction.run_update("source_names/set", **self._asdict())


@lru_cache(maxsize=8)
def parse_source_names(text: str | None) -> SourceNames:
    """Return the translations that the graph stores as the JSON `text`, which is None if it has none."""
    return SourceNames(**orjson.loads(text or "{}"))


def read_source_names(graph: Graph) -> SourceNames:
    """Return the translations with which events are written to `graph`."""
    return _read_stored_names(graph).parse_names()


def has_source_names(graph: Graph) -> bool:
    """Return True if some home has stored its translations in `graph`, even empty ones."""
    return _read_stored_names(graph).names is not None


def apply_source_names(graph: Graph, names: SourceNames, home: str, progress: Progress) -> None:
    """Make `names`, the settings of `home`, the graph's, and retype the stored events of each word that changes.

    A home without such settings leaves those of another home that shares the graph. An interrupted call is resumed.
    """

    def store_names(transaction: WriteTransaction) -> _StoredNames:
        current = _StoredNames(*transaction.run_query("source_names/read")[0])
        changed = current.parse_names().event_types.items() ^ names.event_types.items()
        pending = sorted({*current.pending, *(normalize_type_word(word) for word, _ in changed)})
        text = orjson.dumps({"event_types": names.event_types, "game_aliases": names.game_aliases}).decode()
        row = _StoredNames(text, home, pending)
        row.write_row(transaction)
        return row

    def clear_pending_words(transaction: WriteTransaction) -> None:
        if _StoredNames(*transaction.run_query("source_names/read")[0]) == stored:
            stored._replace(pending=[]).write_row(transaction)

    stored = _read_stored_names(graph)
    if stored.parse_names() != names and (names != SourceNames() or stored.home == home):
        stored = graph.execute_write(store_names)
    if not stored.pending:
        return
    all_words = graph.execute_read("source_names/words")[0][0]
    words = [word for word in all_words if normalize_type_word(word) in stored.pending]
    chunks = list(chunk_players(iterate_event_counts(graph.execute_read, joins_aliases=False))) if words else []
    for done, players in enumerate(chunks, start=1):
        graph.execute_write(partial(retype_player_events, players=players, words=words))
        progress("Applying [event_types] to stored events", done, len(chunks))
    graph.execute_write(clear_pending_words)


def translate_stored_events(transaction: WriteTransaction, events: Mapping[tuple[str, str], Properties]) -> None:
    """Give each stored event that still has the source's word as its type the type of the event that repeats it.

    `events` are the translated events of a load, by the (player, id) of the stored ones.
    """
    if events:
        players, words = {player for player, _ in events}, {event[SOURCE_TYPE] for event in events.values()}
        stored = transaction.run_query("source_names/events", players=list(players), words=list(words))[0][0]
        pairs = ((event, events.get((event["player"], event["id"]))) for event in stored)
        _retype_events(transaction, [(event, repeat["type"]) for event, repeat in pairs if repeat])


def _retype_events(transaction: WriteTransaction, changes: Sequence[tuple[Properties, str]]) -> None:
    """Apply `changes`, each of which is a stored event's properties and its new type."""
    if not changes:
        return
    rows = [(event["player"], event["id"], event_type) for event, event_type in changes]
    transaction.run_update("source_names/retype", events=rows, item_types=sorted(ITEM_TYPES), gain_types=GAINS_AND_USES)
    match_games_by_events(transaction, {event["game"] for event, _ in changes if "game" in event})
    retyped_events = [event | {"type": event_type} for event, event_type in changes]
    stored_events = [event for event, _ in changes]
    update_tallies(transaction, added=retyped_events, removed=stored_events)
    update_links(transaction, added=select_acyclic_links(transaction, retyped_events), removed=stored_events)


def _read_stored_names(graph: Graph) -> _StoredNames:
    return _StoredNames(*graph.execute_read("source_names/read")[0])


def retype_player_events(transaction: WriteTransaction, players: list[str], words: list[str]) -> None:
    """Give the events of `players` whose source's type is one of `words` the types that a load would.

    An event with a number that a load would then reject keeps its type.
    """
    names = _StoredNames(*transaction.run_query("source_names/read")[0]).parse_names()
    events = transaction.run_query("source_names/events", players=players, words=words)[0][0]
    rows = build_event_table([event | {"type": event.get(SOURCE_TYPE, event["type"])} for event in events])
    types = names.resolve_types(rows)
    changes = [
        (event, event_type)
        for event, event_type in zip(events, (rows["type"] if types is None else types).to_pylist(), strict=True)
        if event_type != event["type"] and event.get(_UNSIGNED_COLUMNS.get(event_type), 0) >= 0
    ]
    _retype_events(transaction, changes)
