"""Loading complete files and growing files, and previewing a load."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.schema import BOOKKEEPING_COLUMNS, TIME_COLUMNS, Batch, BatchWriteResult, TableName
from graphrec.ingest.column_mapping import ColumnMapper
from graphrec.ingest.column_options import NO_OPTIONS, ColumnOptions
from graphrec.ingest.event_ids import ExportIdAssigner
from graphrec.ingest.inspection import LoadInspector
from graphrec.ingest.loader import Loader
from graphrec.ingest.pipeline import IngestPipeline, PipelineSource
from graphrec.ingest.readers.blocks import RowBlock
from graphrec.ingest.readers.discovery import expand_paths, format_path
from graphrec.ingest.readers.sources import SourceFile
from graphrec.ingest.report import LoadReport
from graphrec.ingest.report_builder import LoadReportBuilder, RowOrigin
from graphrec.ingest.schema import TABLES
from graphrec.ingest.sink import IngestSink
from graphrec.ingest.source_schema import SourceSchema
from graphrec.ingest.validation.column import format_array
from graphrec.progress import Progress, ignore_progress
from graphrec.store.writer import MAX_CONCURRENT_WRITES


def load_files(
    paths: Iterable[str | Path],
    sink: IngestSink,
    *,
    loader: Loader,
    options: ColumnOptions = NO_OPTIONS,
    progress: Progress = ignore_progress,
) -> LoadReport:
    """Load the files and directories at `paths` into `sink`, catalogue files first, and return the report.

    Every file's columns are checked before anything is written. `progress` counts bytes.
    """
    inspector = LoadInspector(sink, loader, options)
    tables = {}
    for path in expand_paths(paths, sink.rejects_directory):
        source_schema = SourceSchema(loader, options, path.name)
        with closing(SourceFile(path, source_schema).read_blocks()) as blocks:
            tables[path] = inspector.inspect_source(format_path(path), source_schema, blocks)
    inspector.check_load()
    ordered_paths = sorted(tables, key=lambda path: list(TABLES).index(tables[path]))
    sizes = {path: path.stat().st_size for path in ordered_paths}
    total_bytes = sum(sizes.values())
    loaded_bytes = 0
    report_builder = LoadReportBuilder(sink, is_live=False)
    with _open_pipeline(sink, loader, report_builder) as pipeline:
        for path, size in sizes.items():
            file, source = _open_source(path, loader, options)
            if format_path(path) in inspector.empty_sources:
                pipeline.add_block(source, RowBlock(None, notes=["the file is empty: it has no rows"]))
            for block in file.read_blocks():
                pipeline.add_block(source, block)
                progress("Loading", loaded_bytes + size * file.fraction_read, total_bytes)
            loaded_bytes += size
    progress("Loading", total_bytes, total_bytes)
    return report_builder.build_report()


class GrowingFile:
    """A file that is still being written. Its events get the ids that loading it whole would give them."""

    def __init__(
        self, path: Path, loader: Loader, completed_line_count: int = 0, options: ColumnOptions = NO_OPTIONS
    ) -> None:
        """To resume, pass the `completed_line_count` of an earlier run. Those lines are read again, but not written."""
        self._path = path
        self._loader = loader
        self._options = options
        self._read_state: tuple[SourceFile, PipelineSource] | None = None
        self.completed_line_count = completed_line_count
        """Every row up to this line (or Parquet row) is committed or rejected."""
        self.has_partial_row = False
        """Whether the file ends in a row that may be only partly written."""

    def load_new_rows(self, sink: IngestSink, *, final: bool = False) -> Iterator[LoadReport]:
        """Load the new rows that are complete, or all new rows if `final`. Yield a report for each block.

        It is safe to call again after a failure.
        """
        file, source = self._read_state or _open_source(self._path, self._loader, self._options)
        self._read_state = None  # after a failure, the file is read from its start
        source = replace(source, last_loaded_row=self.completed_line_count)
        for block in file.read_blocks(final):
            report_builder = LoadReportBuilder(sink, is_live=True)
            with _open_pipeline(sink, self._loader, report_builder) as pipeline:
                pipeline.add_block(source, block)
            self.completed_line_count = max(self.completed_line_count, file.completed_line_count)
            yield report_builder.build_report()
        self._read_state = None if file.has_ended else (file, source)
        self.completed_line_count = max(self.completed_line_count, file.completed_line_count)
        self.has_partial_row = file.has_partial_row


@dataclass(frozen=True)
class PreviewSample:
    """The first valid rows of one table, for one set of columns."""

    table: TableName
    rows: pa.Table
    """The first rows as they would be stored, with times as timestamps and without columns that are all empty."""


@dataclass(frozen=True)
class Preview:
    """The result of a dry run."""

    samples: tuple[PreviewSample, ...]
    report: LoadReport
    """Every valid row counts as new, since the graph is not queried."""


def preview_files(
    paths: Iterable[str | Path],
    loader: Loader,
    *,
    row_count: int = 5,
    progress: Progress = ignore_progress,
    options: ColumnOptions = NO_OPTIONS,
    sink: IngestSink | None = None,
) -> Preview:
    """Validate every row as `load_files` would, and return the report with samples of `row_count` rows.

    Nothing is written. `sink` only answers lookups, such as that of the type words in the settings.
    """
    first_rows: dict[tuple[TableName, tuple[str, ...]], pa.Table] = {}

    def collect_sample(batch: Batch) -> BatchWriteResult:
        names = tuple(name for name in batch.rows.column_names if name not in BOOKKEEPING_COLUMNS)
        if len(batch.rows) and not batch.fills_missing:
            rows = batch.rows[:row_count].select(names)
            earlier_rows = first_rows.get((batch.table, names), rows[:0])
            if earlier_rows.schema == rows.schema:
                first_rows[batch.table, names] = pa.concat_tables([earlier_rows, rows])[:row_count]
        return BatchWriteResult(new=len(batch.rows))

    sink = replace(sink, write=collect_sample, rejects_directory=None) if sink else IngestSink(collect_sample)
    report = load_files(paths, sink, loader=loader, options=options, progress=progress)
    samples = (PreviewSample(table, _format_sample_rows(rows)) for (table, _), rows in first_rows.items())
    return Preview(tuple(samples), report)


def _format_sample_rows(rows: pa.Table) -> pa.Table:
    """Return `rows` with their keys first, no all-null column, and times and durations in Arrow's temporal types."""
    display_types = dict.fromkeys(TIME_COLUMNS, pa.timestamp("us", "UTC")) | {"duration": pa.duration("us")}
    names = sorted(rows.column_names, key=lambda name: name not in ("player", "id"))
    columns = {name: _merge_cell_types(rows[name]) for name in names if rows[name].null_count < len(rows)}
    return pa.table(
        {
            name: values.cast(display_types[name]) if name in display_types and values.type == pa.int64() else values
            for name, values in columns.items()
        }
    )


def _merge_cell_types(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a typed property, which has a field for each type, as its one field with values or else as text."""
    if not pa.types.is_struct(values.type):
        return values
    fields = [field for field in values.flatten() if field.null_count < len(field)] or [pa.nulls(len(values))]
    if len(fields) == 1:
        return fields[0]
    return pc.coalesce(*(format_array(field.combine_chunks()) for field in fields))


def _open_source(path: Path, loader: Loader, options: ColumnOptions) -> tuple[SourceFile, PipelineSource]:
    source_schema = SourceSchema(loader, options, path.name)
    source = PipelineSource(
        RowOrigin(format_path(path)), ColumnMapper(source_schema, format_path(path)), ExportIdAssigner()
    )
    return SourceFile(path, source_schema), source


@contextmanager
def _open_pipeline(sink: IngestSink, loader: Loader, report_builder: LoadReportBuilder) -> Iterator[IngestPipeline]:
    pool = ThreadPoolExecutor(MAX_CONCURRENT_WRITES, "graphrec-write")
    try:
        pipeline = IngestPipeline(sink, loader, report_builder, pool)
        yield pipeline
        pipeline.wait_for_writes()
    finally:
        pool.shutdown(cancel_futures=True)
