"""When the latest new event arrived, for each source and each game in which events happen."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from graphrec.domain.event_types import ITEM_TYPES
from graphrec.domain.timestamps import get_timestamp
from graphrec.errors import GraphrecError
from graphrec.store.graph import Graph, WriteTransaction
from graphrec.store.nodes import Properties

API_SOURCE = "api"
"""The source of the events that belong to no load, such as those of `POST /v1/events`."""
FILE_SOURCE = "files"
"""The source of all loads of files and data frames."""


class Arrival(NamedTuple):
    """The latest arrival of new events. Times are in microseconds since the epoch."""

    source: str
    game: str
    """The game in which the events happened, or "" for events about games and those that name no game."""
    received: int
    event_time: int | None
    """The latest `time` of any of these events."""


def summarize_arrivals(events: Iterable[Properties]) -> list[tuple[str, int | None]]:
    """Return (`Arrival.game`, `Arrival.event_time`) for each game among `events`."""
    times: dict[str, int | None] = {}
    for event in events:
        game = event.get("game", "") if "prop" in event or event["type"] not in ITEM_TYPES else ""
        time, latest_time = event.get("time"), times.get(game)
        if latest_time is None or (time is not None and time > latest_time):
            times[game] = time
    return list(times.items())


def read_arrivals(graph: Graph) -> list[Arrival]:
    """Return the arrivals. Once for each graph, those of events that were stored without a record are derived."""
    [[rows, needs_derivation]] = graph.execute_read("arrivals/list")
    arrivals = [Arrival(*row) for row in rows]
    if needs_derivation:
        recorded_keys = {(arrival.source, arrival.game) for arrival in arrivals}
        sources = {"api_source": API_SOURCE, "file_source": FILE_SOURCE}
        rows = graph.execute_read("arrivals/derive", item_types=sorted(ITEM_TYPES), now=get_timestamp(), **sources)
        derived_arrivals = [Arrival(*row) for row in rows if (row[0], row[1]) not in recorded_keys]
        arrivals += derived_arrivals
        with suppress(GraphrecError):  # A full disk or a read-only user must not hide the status.
            graph.execute_write(partial(_store_derived_arrivals, arrivals=derived_arrivals))
    return arrivals


def _store_derived_arrivals(transaction: WriteTransaction, arrivals: Sequence[Arrival]) -> None:
    transaction.run_update("arrivals/record", rows=list(map(list, arrivals)))
    transaction.run_update("arrivals/set_complete")
