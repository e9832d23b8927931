"""The marks by which a process finds the sales and impressions since training, without a scan.

Once a graph has been trained on, each write numbers the new events that live demand reads. A dated sale, refund or
impression also gets a stream, which names its catalogue.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from graphrec.learning.demand.events import get_trade_types
from graphrec.learning.demand.traits import TRAIT_TYPES
from graphrec.store.graph import Graph
from graphrec.store.indexes import ensure_index
from graphrec.store.nodes import Properties

ORDER_REFUND_STREAM = "orders"
"""The refunds that name no item, which concern every catalogue."""
MARKED_TYPES = TRAIT_TYPES | {"refund", "impression", "alias"}
"""The types of the events that live demand reads."""


class DemandVersion(NamedTuple):
    """The state of a graph's marked events."""

    epoch: tuple[str, str | None]
    """It changes when events are deleted or retyped, or the graph is replaced."""
    sequence: int | None
    """The number of the latest marked event, or None if writers mark none."""
    latest_events: Sequence[Sequence[Any]] = ()
    """Some of the last marked events with no gap, in any order, each with the values of `demand/changes`."""


def enable_demand_marks(graph: Graph) -> None:
    """Make every writer mark its events from now on. The first call builds two indexes."""
    if not graph.execute_write(lambda transaction: transaction.marks_demand):
        ensure_index(graph, "demand_sequence")
        ensure_index(graph, "demand_time")
        graph.execute_write(lambda transaction: transaction.run_update("demand/enable"))


def format_stream(kind: Literal["sales", "impressions"], game: str | None) -> str:
    """Return the stream of the props that events place in `game`, or with None that of the games."""
    return kind if game is None else f"{kind}/{game}"


def get_stream(event: Properties) -> str | None:
    """Return the stream of `event`, which has one of `MARKED_TYPES`, or None if it is in none."""
    event_type = event["type"]
    if "time" not in event:
        return None
    if "game" not in event:
        return ORDER_REFUND_STREAM if event_type == "refund" else None
    game = event["game"] if "prop" in event else None
    if event_type == "impression":
        return format_stream("impressions", game)
    return format_stream("sales", game) if event_type in get_trade_types(for_games=game is None) else None
