"""Loading a database's rows through the pipeline, skipping those that are read again unchanged."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.arrays import Ints
from graphrec.domain.schema import TIME_COLUMNS, BatchWriteResult
from graphrec.errors import InputError
from graphrec.ingest.column_mapping import ColumnMapper
from graphrec.ingest.column_options import ColumnOptions
from graphrec.ingest.column_plan import plan_columns
from graphrec.ingest.event_ids import DuplicateCounter, fill_missing_ids
from graphrec.ingest.in_memory import add_database_rows
from graphrec.ingest.loader import Loader
from graphrec.ingest.pipeline import IngestPipeline, PipelineSource
from graphrec.ingest.report import LoadReport
from graphrec.ingest.report_builder import LoadReportBuilder, RowOrigin
from graphrec.ingest.schema import TABLES, normalize_column_name, normalize_column_names
from graphrec.ingest.sink import IngestSink
from graphrec.ingest.source_columns import restore_source_names
from graphrec.ingest.source_schema import SourceSchema
from graphrec.ingest.sync.polling.database import CursorValue, PolledDatabase, PolledRow
from graphrec.ingest.sync.polling.receipts import ReceiptClock
from graphrec.ingest.sync.polling.times import convert_to_utc, replace_special_times
from graphrec.ingest.sync.source import SyncContext, compute_digest
from graphrec.ingest.table_inference import AmbiguousTableError

_MAX_CACHED_CURSOR_VALUES = 1_000_000

type _CacheKey = CursorValue | tuple[int]
"""A cursor value, or the index of a page of rows that have none."""


class PolledRowLoader:
    """Loads the rows that are new or have changed since this process last loaded them."""

    def __init__(
        self,
        database: PolledDatabase,
        context: SyncContext,
        table: str | None,
        cursor: str | None,
        options: ColumnOptions,
        loader: str | Path | None,
    ) -> None:
        columns = database.fetch_column_names()
        self._database = database
        self._columns = columns
        self._context = context
        self._loader = Loader.from_name(loader)
        self._name = table or "query"
        self._has_cursor = cursor is not None
        source_schema = SourceSchema(self._loader, options, self._name.rpartition(".")[2])
        try:
            names = tuple(normalize_column_names(columns))
            self._native_table = source_schema.read_header(columns)
        except ValueError as error:
            cause = error.cause if isinstance(error, AmbiguousTableError) else error
            raise InputError(f"{self._name} cannot be loaded: {cause}. Use --into, --query or --loader.") from None
        self._mapper = ColumnMapper(source_schema, self._name)
        plan = plan_columns(names, self._native_table, options)
        options.require_columns({*names, *plan.supplied_columns})
        targets = {column: plan.get_target(name) for column, name in zip(columns, names, strict=True)}
        cursor_target = plan.get_target(normalize_column_name(cursor or ""))
        if cursor_target == ("id" if self._native_table == "players" else "player"):
            raise InputError("The cursor is stored in the graph, so it cannot be the player's id. Change --cursor.")
        schema_columns = (
            TABLES[self._native_table] if self._native_table else (*self._loader.columns, *self._loader.optional)
        )
        self.loaded_columns = [column for column in columns if targets[column] in schema_columns]
        """The columns that supply one that the table defines, or that the loader declares."""
        self._time_columns = {column for column in columns if self._native_table and targets[column] in TIME_COLUMNS}
        self._reusable_id_column = database.find_reusable_id_column()
        self.receipts = ReceiptClock(database, context)
        self._row_hashes: dict[_CacheKey, tuple[int, ...]] = {}
        self._unvisited_values: set[_CacheKey] = set()

    def begin_sweep(self) -> None:
        """Start tracking which cached cursor values a read of all rows above the watermark returns."""
        self._unvisited_values = set(self._row_hashes)

    def end_sweep(self) -> None:
        """Evict the cursor values that the sweep did not return: they are below the watermark, or deleted."""
        for value in self._unvisited_values:
            self._row_hashes.pop(value, None)

    def load_rows(self, rows: Sequence[PolledRow], settled: bool = False, page_index: int = 0) -> LoadReport:
        """Load the new or changed `rows` and return the report. Rows with equal cursors must be passed together.

        Unchanged rows that share a cursor with a new one are passed on too, so that duplicates are counted. `settled`
        rows are about to fall below the watermark, so only the last cursor value among them is cached. Rows with no
        cursor value may come in several pages, and are compared with those of the same `page_index`.
        """
        old_rows: list[PolledRow] = []
        new_rows: list[PolledRow] = []
        only_inserts = page_index == 0
        for cursor_value, group in groupby(rows, itemgetter(0)):
            value = (page_index,) if cursor_value is None else cursor_value
            tied_rows = list(group)
            hashes = tuple(hash(repr(row)) for row in tied_rows)
            cached_hashes = self._row_hashes.get(value, ())
            if hashes != cached_hashes:
                unmatched_counts = Counter(cached_hashes)
                for row, row_hash in zip(tied_rows, hashes, strict=True):
                    (old_rows if unmatched_counts[row_hash] > 0 else new_rows).append(row)
                    unmatched_counts[row_hash] -= 1
                only_inserts &= not +unmatched_counts  # Unary plus drops the counts that are not positive.
            if value in self._row_hashes or (
                len(self._row_hashes) < _MAX_CACHED_CURSOR_VALUES and (not settled or tied_rows[-1] is rows[-1])
            ):
                self._row_hashes[value] = hashes
            self._unvisited_values.discard(value)
        return self._run_pipeline(old_rows + new_rows, len(old_rows), only_inserts) if new_rows else LoadReport()

    def select_loaded_values(self, rows: Sequence[PolledRow]) -> list[tuple[Any, ...]]:
        """Return each row's cursor, followed by its values of `loaded_columns`."""
        indices = [self._columns.index(name) for name in self.loaded_columns]
        return [(cursor_value, *(values[index] for index in indices)) for cursor_value, values in rows]

    def _run_pipeline(self, rows: Sequence[PolledRow], old_count: int, only_inserts: bool) -> LoadReport:
        sink = self._context.sink
        duplicate_counter = DuplicateCounter()
        records: list[Any] = [dict(zip(self._columns, row[1], strict=True)) for row in rows]
        # A loader may drop the cursor, which may be all that distinguishes a row from an identical earlier one.
        discriminators = pa.array([str(row[0]) for row in rows]) if self._loader.selects and self._has_cursor else None
        replace_special_times(records, self._time_columns)
        utc_records = convert_to_utc(records, self._time_columns, self._database.fetch_utc_offsets)
        local_ids = self._compute_ids(records, discriminators, sink) if utc_records else {}

        def assign_ids(events: pa.Table, row_numbers: Ints) -> pa.Table:
            if local_ids:
                ids = [
                    local_ids[row_number].popleft() if local_ids.get(row_number) else None
                    for row_number in row_numbers.tolist()
                ]
                events = _set_ids(events, pc.coalesce(pa.array(ids, pa.string()), events["id"]))
            if self._reusable_id_column:
                rowids = [str(records[row_number][self._reusable_id_column]) for row_number in row_numbers]
                events = self._rename_reused_ids(events, rowids)
            events = fill_missing_ids(
                events,
                duplicate_counter,
                discriminators=None if discriminators is None else discriminators.take(row_numbers),
            )
            return self.receipts.date_events(events, [rows[row_number][0] for row_number in row_numbers], only_inserts)

        def get_times(row_numbers: Ints) -> pa.Array:
            return pa.array(
                [self.receipts.get_absence_time(rows[row_number][0], only_inserts) for row_number in row_numbers],
                pa.int64(),
            )

        def get_line(row_number: int) -> int:
            cursor_value = rows[row_number][0]
            return cursor_value if isinstance(cursor_value, int) else row_number

        origin = RowOrigin(self._name, get_line)
        report_builder = LoadReportBuilder(sink, is_live=True)
        source = PipelineSource(
            origin,
            self._mapper,
            assign_ids,
            last_loaded_row=old_count - 1,
            skip_errors=True,
            get_times=get_times,
            has_content_ids=False,
        )
        add_database_rows(
            IngestPipeline(sink, self._loader, report_builder), source, utc_records or records, self._native_table
        )
        return report_builder.build_report()

    def _compute_ids(
        self, records: Sequence[dict[str, Any]], discriminators: pa.Array | None, sink: IngestSink
    ) -> dict[int, deque[str]]:
        """Return the ids of each record's events, from a dry run.

        Ids are computed from times as the table has them, so they match its CSV export in any session time zone.
        """
        ids = defaultdict[int, deque[str]](deque)
        duplicate_counter = DuplicateCounter()

        def collect_ids(events: pa.Table, row_numbers: Ints) -> pa.Table:
            events = fill_missing_ids(
                events,
                duplicate_counter,
                discriminators=None if discriminators is None else discriminators.take(row_numbers),
            )
            for row_number, event_id in zip(row_numbers.tolist(), events["id"].to_pylist(), strict=True):
                ids[row_number].append(event_id)
            return events

        if self._native_table in (None, "events"):
            dry_sink = IngestSink(lambda _: BatchWriteResult(), get_source_names=sink.get_source_names)
            pipeline = IngestPipeline(dry_sink, self._loader, LoadReportBuilder(dry_sink, is_live=True))
            source = PipelineSource(
                RowOrigin(self._name), self._mapper, collect_ids, last_loaded_row=len(records), skip_errors=True
            )
            add_database_rows(pipeline, source, records, self._native_table)
        return ids

    def _rename_reused_ids(self, events: pa.Table, rowids: Sequence[str]) -> pa.Table:
        """Add a suffix to each id that is a rowid which SQLite had given to another stored event of the player."""
        rows = restore_source_names(events).select(["player", "id", "type", "prop", "time", "value"])
        rows = rows.append_column("game", events["game"]).to_pylist()
        candidates = [row for row, rowid in zip(rows, rowids, strict=True) if row["id"] == rowid]
        stored = self._context.node.fetch_stored_events([(row["player"], row["id"]) for row in candidates])
        for row in candidates:
            fields = itemgetter("type", "game", "prop", "value" if row["time"] is None else "time")
            if fields(stored.get((row["player"], row["id"]), row)) != fields(row):
                row["id"] += f"/{compute_digest(repr(fields(row)))}"
        return _set_ids(events, pa.array([row["id"] for row in rows], pa.string()))


def _set_ids(events: pa.Table, ids: pa.Array) -> pa.Table:
    return events.set_column(events.column_names.index("id"), "id", ids)
