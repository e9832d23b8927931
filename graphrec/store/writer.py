"""The write path into the graph, shared by all sources."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from graphrec.domain.schema import OCCURRENCE, RECEIVED, Batch, BatchWriteResult
from graphrec.errors import MemoryLimitError
from graphrec.store.arrivals import API_SOURCE, FILE_SOURCE
from graphrec.store.event_tallies import recount_on_kind_change
from graphrec.store.event_writes import EventBatch, are_events_unchanged, build_event_properties, is_event_stored
from graphrec.store.graph import Graph, NamedQuery, WriteTransaction
from graphrec.store.indexes import ensure_index
from graphrec.store.items import write_items
from graphrec.store.loads import Load
from graphrec.store.player_writes import build_player_properties, write_players
from graphrec.store.prices import write_prices

MAX_CONCURRENT_WRITES = 2
"""Writers take turns, so one prepares and sends its batch while the other holds the lock."""
_LARGE_BATCH_ROWS = 1000

type LockCallback = Callable[[WriteTransaction], None]
"""Called once a transaction holds the write lock. It may raise, to prevent the write."""


def ignore_lock(transaction: WriteTransaction) -> None:
    """Do nothing, as the default `LockCallback`."""


class GraphWriter:
    """A callable that writes validated batches of any table."""

    def __init__(
        self, graph: Graph, load: Load | None = None, on_lock: LockCallback = ignore_lock, live_source: str = ""
    ) -> None:
        """New events are recorded under `load`, so that it can be undone. `live_source` names a source of `sync`."""
        self._graph, self._load, self._on_lock = graph, load, on_lock
        self._arrival_source = live_source or (FILE_SOURCE if load else API_SOURCE)
        self._has_time_index = False

    def __call__(self, batch: Batch) -> BatchWriteResult:
        """Write `batch` and return its row counts. A batch that exceeds Neo4j's memory limit is written in halves."""
        try:
            return self._write_batch(batch)
        except MemoryLimitError:
            middle = len(batch.rows) // 2
            if not middle:
                raise
        first, second = (self(replace(batch, rows=rows)) for rows in (batch.rows[:middle], batch.rows[middle:]))
        return first.merge_result(second, range(middle, len(batch.rows)))

    def execute_write[Result](
        self, operation: Callable[[WriteTransaction], Result], opening: NamedQuery | None = None
    ) -> Result:
        """Return the result of `Graph.execute_write` for `operation`, preceded by the writer's `on_lock`."""

        def run_operation(transaction: WriteTransaction) -> Result:
            self._on_lock(transaction)
            return operation(transaction)

        return self._graph.execute_write(run_operation, opening)

    def _write_batch(self, batch: Batch) -> BatchWriteResult:
        if batch.table == "events":
            return self._write_events(batch.rows, batch.has_content_ids)
        write = {"players": _write_players, "props": _write_props, "prices": write_prices}.get(batch.table, write_items)
        return self.execute_write(lambda transaction: write(transaction, batch))

    def _write_events(self, rows: pa.Table, has_content_ids: bool) -> BatchWriteResult:
        """Write events, doing as much as possible for a large batch before the lock is acquired."""
        # A large batch is usually all stored or all new, so its last event is checked first.
        is_large = len(rows) >= _LARGE_BATCH_ROWS
        is_last_stored = is_large and is_event_stored(self._graph, rows[-1:])
        if is_last_stored and all(
            are_events_unchanged(self._graph, checked, self._load, has_content_ids) for checked in (rows[-1:], rows)
        ):
            return BatchWriteResult(known=len(rows))
        occurrences = rows[OCCURRENCE].to_pylist() if OCCURRENCE in rows.column_names else ()
        if occurrences and not self._has_time_index:
            ensure_index(self._graph, "event_time")
            self._has_time_index = True
        events = EventBatch(build_event_properties(rows, self._load), self._arrival_source, self._load, occurrences)
        opening = None if is_last_stored else events.prepare_creation(self._graph.writer_settings)
        return self.execute_write(events.write_events, opening).count_outcomes()


def _write_props(transaction: WriteTransaction, batch: Batch) -> BatchWriteResult:
    if "kind" not in batch.rows.column_names:
        return write_items(transaction, batch)
    keys = list(zip(batch.rows["game"].to_pylist(), batch.rows["id"].to_pylist(), strict=True))
    with recount_on_kind_change(transaction, keys):
        return write_items(transaction, batch)


def _write_players(transaction: WriteTransaction, batch: Batch) -> BatchWriteResult:
    rows = batch.rows
    received_times = rows[RECEIVED].to_pylist() if RECEIVED in rows.column_names else [None] * len(rows)
    return write_players(transaction, build_player_properties(rows), received_times).count_outcomes()
