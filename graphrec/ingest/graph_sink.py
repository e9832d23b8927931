"""The `IngestSink` that writes to Neo4j. It is separate, so that importing `graphrec.ingest` loads no driver."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from graphrec.ingest.sink import IngestSink
from graphrec.store.erasure import read_erasure_times
from graphrec.store.graph import Graph
from graphrec.store.loads import Load
from graphrec.store.source_names import read_source_names
from graphrec.store.writer import GraphWriter, LockCallback, ignore_lock


def create_graph_sink(
    graph: Graph,
    rejects_directory: Path,
    load: Load | None = None,
    on_lock: LockCallback = ignore_lock,
    live_source: str = "",
) -> IngestSink:
    """Return a sink that writes to `graph` and records new events under `load`, so that they can be undone.

    `on_lock` is called at the start of each of its transactions. `live_source` names a source of `sync`.
    """
    writer = GraphWriter(graph, load, on_lock, live_source)

    def get_erasure_times(player_ids: Collection[str]) -> dict[str, int]:
        """Read in a write transaction, which waits for an erasure that is in progress."""
        return writer.execute_write(lambda transaction: read_erasure_times(transaction, player_ids))

    return IngestSink(
        writer,
        rejects_directory,
        get_erasure_times,
        partial(read_source_names, graph),
        partial(has_events, graph),
    )


def has_events(graph: Graph) -> bool:
    """Return True if `graph` has any event."""
    return bool(graph.execute_read("read/has_events")[0][0])
