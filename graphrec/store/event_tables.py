"""Stored events in the form of validated rows, so that the functions of a load apply to them."""

from collections.abc import Sequence

import orjson
import pyarrow as pa

from graphrec.domain.schema import EVENT_COLUMNS
from graphrec.store.nodes import Properties

_SCHEMA = pa.schema(EVENT_COLUMNS)


def build_event_table(events: Sequence[Properties], with_attributes: bool = True) -> pa.Table:
    """Return `events` with all `EVENT_COLUMNS` and, if `with_attributes`, all their properties as `attributes`."""
    table = pa.Table.from_pylist(events, _SCHEMA)
    if not with_attributes:
        return table
    return table.append_column(
        "attributes", pa.array([orjson.dumps(event, default=str) for event in events], pa.string())
    )
