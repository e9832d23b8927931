"""Loading in-memory data: requests, messages, database rows and data frames."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphrec.domain.arrays import Ints
from graphrec.domain.schema import TableName
from graphrec.errors import InputError
from graphrec.ingest.column_mapping import ColumnMapper
from graphrec.ingest.column_options import NO_OPTIONS, ColumnOptions
from graphrec.ingest.event_ids import (
    DuplicateCounter,
    ExportIdAssigner,
    apply_receipt_time,
    fill_missing_ids,
    fill_missing_times,
)
from graphrec.ingest.inspection import LoadInspector
from graphrec.ingest.loader import Loader
from graphrec.ingest.pipeline import IngestPipeline, PipelineSource
from graphrec.ingest.readers.blocks import BLOCK_ROWS, number_rows
from graphrec.ingest.readers.records import build_record_blocks, parse_json
from graphrec.ingest.readers.row_sizes import split_into_blocks
from graphrec.ingest.report import LoadReport
from graphrec.ingest.report_builder import LoadReportBuilder, RowOrigin
from graphrec.ingest.sink import IngestSink
from graphrec.ingest.source_schema import SourceSchema
from graphrec.ingest.validation.column import format_value

type Record = Mapping[str, Any] | str | bytes
"""A mapping of fields, or its JSON text."""


class Message(NamedTuple):
    """A record, or a list of records, which may be JSON text, that is deduplicated on its own.

    Identical events in one message are distinct, and the same event in two messages is one event.
    """

    body: Record | list[Record]
    position: int
    """The line number that a rejection reports, such as an offset in a topic."""
    time: int | None = None
    """UTC microseconds, for events that have no time of their own."""
    source_suffix: str = ""
    """The suffix that a rejection adds to the source's name, such as a partition."""


def load_records(
    records: Iterable[Record | Message],
    sink: IngestSink,
    *,
    loader: Loader,
    table: TableName | None = None,
    options: ColumnOptions = NO_OPTIONS,
    received_time: int | None = None,
    source_name: str = "records",
) -> LoadReport:
    """Load one request, or one poll of a live source, on the caller's thread. Return a report of every rejection.

    Native records are events unless `table` or `options` say otherwise. With `received_time`, in UTC microseconds,
    they are a request: an event without a time gets that time and is always new unless it has an id, and no event
    changes the catalogue, which a game key must not do. Each `Message` is then a request, received at its own time.
    """
    options = replace(options, table=table or options.table or "events")
    native_table = None if loader.selects else options.table
    inputs = list(records)
    duplicate_counter = DuplicateCounter()
    bodies, input_indices = _unpack_messages(inputs)
    is_message = np.array([isinstance(record, Message) for record in inputs], dtype=bool)

    def get_times(row_numbers: Ints) -> pa.Array:
        times = [record.time if isinstance(record, Message) else received_time for record in inputs]
        return pa.array([times[index] for index in input_indices[row_numbers].tolist()], pa.int64())

    def assign_ids(events: pa.Table, row_numbers: Ints) -> pa.Table:
        if events["time"].null_count:
            fill_times = fill_missing_times if received_time is None else apply_receipt_time
            events = fill_times(events, get_times(row_numbers))
        indices = input_indices[row_numbers]
        return fill_missing_ids(events, duplicate_counter, (indices + 1) * is_message[indices])

    def get_message(row: int) -> Message:
        index = int(input_indices[row])
        record = inputs[index]
        return record if isinstance(record, Message) else Message(record, index)

    report_builder = LoadReportBuilder(sink, is_live=True, max_rejections=max(len(bodies), 100))
    origin = RowOrigin(
        source_name, lambda row: get_message(row).position, get_suffix=lambda row: get_message(row).source_suffix
    )
    mapper = ColumnMapper(SourceSchema(loader, options), source_name, has_independent_records=True)
    source = PipelineSource(
        origin, mapper, assign_ids, skip_errors=True, get_times=get_times, fills_catalogue=received_time is None
    )
    _add_blocks(IngestPipeline(sink, loader, report_builder), source, bodies, native_table)
    return report_builder.build_report()


def add_database_rows(
    pipeline: IngestPipeline, source: PipelineSource, rows: Sequence[Mapping[str, Any]], native_table: TableName | None
) -> None:
    """Load the rows of a database. An SQL NULL is an empty cell, which unlike a JSON null clears no restriction."""
    if native_table not in (None, "events"):
        rows = [{name: "" if value is None else value for name, value in row.items()} for row in rows]
    _add_blocks(pipeline, source, rows, native_table)


def _add_blocks(
    pipeline: IngestPipeline, source: PipelineSource, records: Sequence[Record], native_table: TableName | None
) -> None:
    """Add `records` to `pipeline`. Each record's `_row` is its index in `records`."""
    for start in range(0, len(records), BLOCK_ROWS):
        numbered_records = enumerate(records[start : start + BLOCK_ROWS], start)
        for block in build_record_blocks(numbered_records, native_table, source.mapper.source_schema):
            pipeline.add_block(source, block)


def load_frame(
    frame: Any,
    table: TableName | None,
    sink: IngestSink,
    *,
    loader: Loader | None = None,
    options: ColumnOptions = NO_OPTIONS,
) -> LoadReport:
    """Load a pandas, Polars or Arrow table into `sink`, and return the report.

    Unless `table`, `options` or `loader` name it, the table is inferred from the column names.
    """
    options = replace(options, table=table or options.table)
    loader = loader or Loader()
    source_schema = SourceSchema(loader, options)
    try:
        source_rows = _convert_frame(frame)
        rows = number_rows(source_rows, first_row=0)
        table = source_schema.read_header(source_rows.column_names)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"The frame cannot be loaded: {error}") from None
    if len(rows):
        inspector = LoadInspector(sink, loader, options)
        inspector.inspect_source("The frame", source_schema, split_into_blocks(table, rows))
        inspector.check_load()
    report_builder = LoadReportBuilder(sink, is_live=False)
    pipeline = IngestPipeline(sink, loader, report_builder)
    source = PipelineSource(RowOrigin("frame"), ColumnMapper(source_schema, "The frame"), ExportIdAssigner())
    for block in split_into_blocks(table, rows):
        pipeline.add_block(source, block)
    return report_builder.build_report()


def _unpack_messages(inputs: Sequence[Record | Message]) -> tuple[list[Any], Ints]:
    """Return the records with all messages unpacked, and for each record its index in `inputs`."""
    bodies_by_input = [_unpack_body(record.body) if isinstance(record, Message) else (record,) for record in inputs]
    input_indices = np.repeat(np.arange(len(inputs)), list(map(len, bodies_by_input)))
    return list(chain.from_iterable(bodies_by_input)), input_indices


def _unpack_body(body: Record | list[Record]) -> Sequence[Any]:
    if isinstance(body, list):
        return body
    if isinstance(body, (str, bytes)) and body.lstrip()[:1] in ("[", b"["):
        with suppress(ValueError):
            return list(parse_json(body))
    return (body,)


def _convert_frame(frame: Any) -> pa.Table:
    if not hasattr(frame, "iloc"):
        return pa.table(frame)
    if any(frame.index.names):  # a pandas index with a name is data
        frame = frame.reset_index()
    columns = [_convert_series(frame.iloc[:, index]) for index in range(frame.shape[1])]
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _convert_series(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException, OverflowError:  # a column of mixed types, such as ids 7 and "a7"
        cells = zip(series, series.isna(), strict=True)
        return pa.array([None if is_missing else format_value(value) for value, is_missing in cells], pa.string())
