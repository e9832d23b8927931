"""Building a load's report: counting the outcomes of its rows, and saving the rejected rows."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from graphrec.domain.schema import TableName
from graphrec.ingest.readers.blocks import UnreadableRow
from graphrec.ingest.rejects import RAW_JSON_COLUMN, UNREADABLE, save_rejected_rows
from graphrec.ingest.report import Counts, LoadReport, LoadSummary, Rejection
from graphrec.ingest.schema import REJECT, ROW, TABLES
from graphrec.ingest.sink import IngestSink
from graphrec.ingest.summary_builder import LoadSummaryBuilder
from graphrec.ingest.validation.column import format_array

_MAX_REPORTED_REJECTIONS = 100


@dataclass(frozen=True)
class RowOrigin:
    """How rejections identify a source and its rows to the user."""

    name: str
    get_line: Callable[[int], int] = int
    """Maps a `_row` value to a line or position in the source."""
    separator: str = ","
    """The CSV separator for its rejected rows. A semicolon indicates decimal commas."""
    get_suffix: Callable[[int], str] = lambda row: ""
    """Maps a `_row` value to a suffix for `name`, where several partitions of a source are read together."""

    def create_rejection(self, row: int, cause: str) -> Rejection:
        """Return the rejection of the row whose `_row` is `row`."""
        return Rejection(self.name + self.get_suffix(row), self.get_line(row), cause)


def _choose_directory(rejects_directory: Path, is_live: bool) -> Path:
    """Return a load's subdirectory of `rejects_directory`. Live sources load continuously, so they share one a day."""
    now = datetime.now(UTC)
    return rejects_directory / (f"{now:%Y%m%d}-live" if is_live else f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")


class LoadReportBuilder:
    """Accumulates the counts and rejections of one load, and saves its rejected rows."""

    def __init__(self, sink: IngestSink, *, is_live: bool, max_rejections: int = _MAX_REPORTED_REJECTIONS) -> None:
        """The report lists at most `max_rejections`. A directory is created only if a row is saved."""
        self._directory = sink.rejects_directory and _choose_directory(sink.rejects_directory, is_live)
        self._get_erasure_times = sink.get_erasure_times
        self._has_saved_rows = False
        self._max_rejections = max_rejections
        self._tables: dict[TableName, Counts] = {}
        self._rejections: list[Rejection] = []
        self.summary = None if is_live else LoadSummaryBuilder()

    def add_counts(self, table: TableName, counts: Counts) -> None:
        """Add `counts` to the totals of `table`."""
        self._tables[table] = self._tables[table] + counts if table in self._tables else counts

    def reject_rows(self, origin: RowOrigin, table: TableName, input_rows: pa.Table, causes: Mapping[int, str]) -> None:
        """Reject rows of `table`. `causes` maps indices in `input_rows`, the rows before validation, to causes."""
        if not causes:
            return
        indices = sorted(causes)
        rows = input_rows.take(indices)
        rejections = [
            origin.create_rejection(row, causes[row_index])
            for row_index, row in zip(indices, rows[ROW].to_pylist(), strict=True)
        ]
        header = [name for name in rows.column_names if name not in (ROW, REJECT)]
        columns = [format_array(rows[name].combine_chunks()).fill_null("").to_pylist() for name in header]
        row_cells = [[column[index] for column in columns] for index in range(len(rows))]
        self._record_rejections(origin, table, table, header, rejections, row_cells)

    def reject_unreadable(
        self, origin: RowOrigin, table: TableName, rows: Sequence[UnreadableRow], is_native: bool
    ) -> None:
        """Reject unparsable `rows` of one source, counted under `table`. If `is_native`, they are in its schema."""
        if rows:
            rejections = [origin.create_rejection(row.row, row.cause) for row in rows]
            file_stem = f"{table}-{UNREADABLE}" if is_native else UNREADABLE
            self._record_rejections(
                origin, table, file_stem, rows[0].header or [RAW_JSON_COLUMN], rejections, [row.cells for row in rows]
            )

    def build_report(self) -> LoadReport:
        """Return the report of all rows so far."""
        tables = {table: self._tables[table] for table in TABLES if table in self._tables}
        summary = self.summary.build_summary() if self.summary else LoadSummary()
        return LoadReport(tables, tuple(self._rejections), self._directory if self._has_saved_rows else None, summary)

    def _record_rejections(
        self,
        origin: RowOrigin,
        table: TableName,
        file_stem: str,
        header: Sequence[str],
        rejections: list[Rejection],
        rows: Sequence[Sequence[str]],
    ) -> None:
        self.add_counts(table, Counts(rejected=len(rejections)))
        self._rejections = sorted([*self._rejections, *rejections])[: self._max_rejections]
        if self._directory:
            rejected_rows = list(zip(rejections, rows, strict=True))
            self._has_saved_rows |= save_rejected_rows(
                self._directory, file_stem, header, rejected_rows, origin.separator, self._get_erasure_times
            )
