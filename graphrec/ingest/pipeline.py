"""The path from blocks of source rows to the writer: column mapping, loader, validation, event ids, batching."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.arrays import Ints, Mask
from graphrec.domain.schema import MATCH_KEY, OCCURRENCE, RECEIVED, Batch, BatchWriteResult, ItemKey, TableName
from graphrec.ingest.catalogue_fill import CatalogueFiller, list_attribute_names
from graphrec.ingest.column_mapping import ColumnMapper
from graphrec.ingest.column_plan import ColumnPlan
from graphrec.ingest.fallback_ids import write_with_fallback_ids
from graphrec.ingest.loader import Loader
from graphrec.ingest.readers.blocks import FileError, RowBlock, UnreadableRow
from graphrec.ingest.rejected_items import find_rejected_items, find_unreadable_items
from graphrec.ingest.report import Counts
from graphrec.ingest.report_builder import LoadReportBuilder, RowOrigin
from graphrec.ingest.schema import ROW, WITH_ATTRIBUTES
from graphrec.ingest.sink import IngestSink
from graphrec.ingest.source_columns import merge_source_columns
from graphrec.ingest.validation.column import DecimalMark, format_value
from graphrec.ingest.validation.item_properties import PropertyParser
from graphrec.ingest.validation.tables import ValidatedRows, validate_rows

BATCH_ROWS = 10_000
_MAX_PENDING_BATCHES = 12
"""Batches queued for the writer: about one block, so that writing continues while the next block is prepared."""
_MAX_LOADER_ATTEMPTS = 2000
_MAX_ROW_HASHES = 500_000

type IdAssigner = Callable[[pa.Table, Ints], pa.Table]
"""Takes valid events and the `_row` of each, and returns the events with ids."""


@dataclass(frozen=True)
class PipelineSource:
    """How the pipeline treats the rows of one source."""

    origin: RowOrigin
    mapper: ColumnMapper
    assign_ids: IdAssigner
    last_loaded_row: int = -1
    """Rows up to this `_row` were loaded earlier. They are read only to count duplicates."""
    skip_errors: bool = False
    """Continue however many rows the loader fails on, since bad messages must never stop a live source."""
    get_times: Callable[[Ints], pa.Array] | None = None
    """For a live source: return the earliest time at which each record, by `_row`, may have been produced."""
    has_content_ids: bool = True
    """Whether `assign_ids` derives each missing id from the whole row as it is stored, or at random."""
    fills_catalogue: bool = True
    """Whether item names and prices on its events fill the catalogue."""
    property_parser: PropertyParser = field(default_factory=PropertyParser)


class IngestPipeline:
    """Transforms, validates and writes blocks of source rows, and records each row's outcome in a report builder."""

    def __init__(
        self, sink: IngestSink, loader: Loader, report_builder: LoadReportBuilder, pool: Executor | None = None
    ) -> None:
        """With a `pool`, events are written on its threads while the next batches are prepared."""
        self._write = partial(write_with_fallback_ids, sink.write)
        self._filler = CatalogueFiller(is_live=report_builder.summary is None)
        self._summary = report_builder.summary
        self._get_source_names = sink.get_source_names
        self._loader = loader
        self._report_builder = report_builder
        self._pool = pool
        self._pending: deque[tuple[Future[BatchWriteResult], Callable[[BatchWriteResult], None]]] = deque()
        self._row_hashes: dict[tuple[TableName, str | None, str], int] = {}

    def add_block(self, source: PipelineSource, block: RowBlock) -> None:
        """Write the valid rows of `block`, and reject the others. Writes on the pool may still be pending."""
        if block.decimal_mark is DecimalMark.COMMA:
            source = replace(source, origin=replace(source.origin, separator=";"))
        if block.sheet:
            source = replace(source, origin=replace(source.origin, name=f"{source.origin.name}[{block.sheet}]"))
        if self._summary:
            for note in block.notes:
                self._summary.add_note(f"{source.origin.name}: {note}")
        unreadable = [row for row in block.unreadable if row.row > source.last_loaded_row]
        self._report_builder.reject_unreadable(
            source.origin, block.table or self._loader.last_table, unreadable, bool(block.table)
        )
        if block.table in ("games", "props"):
            options = source.mapper.source_schema.options
            self._withhold_items(block.table, find_unreadable_items(block.table, unreadable, options))
        if block.rows is None:
            return
        source_names = self._get_source_names()
        if self._loader.has_exact_types:
            source_names = replace(source_names, use_synonyms=False)
        for mapped in source.mapper.map_block(block, source_names):
            if self._summary:
                self._summary.add_plan(source.origin.name, block.table, mapped.plan, source.mapper.source_schema)
            tables = [(block.table, mapped.rows)] if block.table else self._apply_loader(source, mapped.rows)
            for table, input_rows in tables:
                if len(input_rows):
                    validated = validate_rows(
                        table, input_rows, block.decimal_mark, source_names, source.property_parser
                    )
                    self._add_rows(source, table, input_rows, validated, mapped.plan if block.table else None)

    def wait_for_writes(self, max_pending: int = 0) -> None:
        """Wait until at most `max_pending` writes are pending, and record the results of the finished ones."""
        while len(self._pending) > max_pending:
            future, record_result = self._pending.popleft()
            record_result(future.result())

    def _apply_loader(self, source: PipelineSource, rows: pa.Table) -> Iterator[tuple[TableName, pa.Table]]:
        """Yield the loader's output by table. If the loader fails, bisect `rows` to isolate and reject the bad rows."""
        parts = [rows]
        results = []
        failed_rows = []
        attempt_count = 0
        while parts:
            part = parts.pop()
            attempt_count += 1
            try:
                results += list(self._loader.transform_rows(part))
            except ValueError as error:
                if attempt_count > _MAX_LOADER_ATTEMPTS and not source.skip_errors:
                    raise FileError(f"{source.origin.name}: the loader fails on many rows: {error}") from None
                if len(part) > 1:
                    parts += [part[len(part) // 2 :], part[: len(part) // 2]]
                elif (row := part[ROW][0].as_py()) > source.last_loaded_row:
                    record = format_value(part.drop_columns(ROW).to_pylist()[0]) or ""
                    failed_rows.append(UnreadableRow(row, f"the loader failed: {error}", [record]))
        self._report_builder.reject_unreadable(source.origin, self._loader.last_table, failed_rows, is_native=False)
        for table in self._loader.selects:
            if selected_parts := [selected for name, selected in results if name == table]:
                yield table, pa.concat_tables(selected_parts)

    def _add_rows(
        self,
        source: PipelineSource,
        table: TableName,
        input_rows: pa.Table,
        validated: ValidatedRows,
        plan: ColumnPlan | None,
    ) -> None:
        """`plan` is None for rows that a loader made."""
        row_numbers = input_rows[ROW].to_numpy()
        causes = {
            index: cause for index, cause in validated.causes.items() if row_numbers[index] > source.last_loaded_row
        }
        self._report_builder.reject_rows(source.origin, table, input_rows, causes)
        valid_indices = np.arange(len(input_rows))
        rows = validated.rows
        if validated.causes:
            valid_indices = np.delete(valid_indices, list(validated.causes))
            rows = rows.take(valid_indices)
        if plan and table != "prices":
            self._read_further_columns(source, table, input_rows.schema.names, rows)
        has_content_ids = table == "events" and source.has_content_ids and rows["id"].null_count == len(rows)
        renamed_columns = plan.replaced_columns if plan and table in ("games", "props") else ()
        if table == "events":
            if self._summary:
                self._summary.add_events(rows)
            rows = merge_source_columns(source.assign_ids(rows, row_numbers[valid_indices]))
        elif table == "players" and source.get_times:
            rows = rows.append_column(RECEIVED, source.get_times(row_numbers[valid_indices]))
        order = np.flatnonzero(row_numbers[valid_indices] > source.last_loaded_row)
        if table not in ("events", "prices") and len(self._loader.selects) > 1:
            order = order[self._find_changed_rows(table, rows.take(order))]
        if table == "events" and len(order) > 1:
            player_codes = pc.dictionary_encode(rows["player"].combine_chunks()).indices.to_numpy()
            order = order[np.argsort(player_codes[order], kind="stable")]
        for start in range(0, len(order), BATCH_ROWS):
            batch_indices = order[start : start + BATCH_ROWS]
            batch = Batch(
                table,
                rows if len(rows) == 1 else rows.take(batch_indices),
                self._loader.name,
                renamed_columns=renamed_columns,
                has_content_ids=has_content_ids,
                row_numbers=row_numbers[valid_indices[batch_indices]].tolist(),
            )
            self._submit_batch(
                batch, partial(self._record_result, source.origin, table, input_rows, valid_indices[batch_indices])
            )
        if table in ("games", "props") and causes:
            self._withhold_items(table, find_rejected_items(table, validated.rows, causes))

    def _read_further_columns(
        self, source: PipelineSource, table: TableName, column_names: list[str], rows: pa.Table
    ) -> None:
        """Summarize the `column_names` of validated `rows` that `table` lacks, and fill the catalogue from them."""
        name = source.origin.name
        if table not in WITH_ATTRIBUTES:
            if self._summary:
                column_types = source.property_parser.get_column_types()
                self._summary.add_column_types(
                    name, table, {key: column_types[key] for key in rows.column_names if key in column_types}
                )
            return
        if self._summary:
            self._summary.add_attributes(name, table, list_attribute_names(rows, column_names))
        for fill in self._filler.find_fills(rows, column_names) if table == "events" and source.fills_catalogue else ():
            for start in range(0, len(fill.batch.rows), BATCH_ROWS):
                self._write(replace(fill.batch, rows=fill.batch.rows[start : start + BATCH_ROWS]))
            if self._summary:
                self._summary.add_fill(name, fill)

    def _withhold_items(self, table: TableName, keys: tuple[ItemKey, ...]) -> None:
        if keys:
            self._row_hashes.clear()  # The next row for such an item releases it, even if it repeats an earlier one.
            self._write(Batch(table, pa.table({"id": pa.array([], pa.string())}), self._loader.name, keys))

    def _find_changed_rows(self, table: TableName, rows: pa.Table) -> Mask:
        """Return a mask of the rows that differ from the last row seen with the same key.

        A loader that derives games or players from events produces the same rows for block after block.
        """
        if len(self._row_hashes) > _MAX_ROW_HASHES:
            self._row_hashes.clear()
        is_changed = np.zeros(len(rows), bool)
        for index, row in enumerate(rows.to_pylist()):
            key = (table, row.get("game") if table == "props" else None, row["id"])
            row_hash = hash(repr(row))
            is_changed[index] = self._row_hashes.get(key) != row_hash
            self._row_hashes[key] = row_hash
        return is_changed

    def _submit_batch(self, batch: Batch, record_result: Callable[[BatchWriteResult], None]) -> None:
        if self._pool and batch.table == "events":
            self.wait_for_writes(max_pending=0 if _continues_matching_rows(batch.rows) else _MAX_PENDING_BATCHES)
            self._pending.append((self._pool.submit(self._write, batch), record_result))
        else:  # The last catalogue or player row for an id wins, so these are written in order.
            record_result(self._write(batch))

    def _record_result(
        self, origin: RowOrigin, table: TableName, input_rows: pa.Table, input_indices: Ints, written: BatchWriteResult
    ) -> None:
        self._report_builder.add_counts(
            table, Counts(written.new, written.known, written.dropped, updated=written.updated)
        )
        if self._summary:
            self._summary.add_unlisted_items(written.unlisted_items)
        self._report_builder.reject_rows(
            origin, table, input_rows, {int(input_indices[index]): cause for index, cause in written.rejected}
        )


def _continues_matching_rows(events: pa.Table) -> bool:
    """Return True if a row has the `MATCH_KEY` of one in an earlier batch, which must then be committed first."""
    if OCCURRENCE not in events.column_names:
        return False
    first_keys = events[MATCH_KEY].filter(pc.equal(events[OCCURRENCE], 0))
    later_keys = events[MATCH_KEY].filter(pc.greater(events[OCCURRENCE], 0))
    return bool(pc.is_in(later_keys, first_keys).combine_chunks().false_count)
