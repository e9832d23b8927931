"""The blocks of rows that every reader yields."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from graphrec.domain.schema import TableName
from graphrec.errors import InputError
from graphrec.ingest.schema import ROW, normalize_column_names
from graphrec.ingest.validation.column import DecimalMark

BLOCK_ROWS = 100_000


class FileError(InputError):
    """An error in one file, which does not prevent loading other files."""


@dataclass(frozen=True)
class UnreadableRow:
    """A line or record that could not be split into the source's columns."""

    row: int
    cause: str
    cells: Sequence[str]
    header: Sequence[str] = ()
    """Empty for JSON, whose one cell is its whole text."""


@dataclass(frozen=True)
class RowBlock:
    """Source rows with the column `_row`. They are rows of `table`, or where that is None, input for the loader."""

    table: TableName | None
    rows: pa.Table | None = None
    unreadable: Sequence[UnreadableRow] = ()
    decimal_mark: DecimalMark = DecimalMark.PLAIN
    sheet: str = ""
    """The name of the workbook sheet that the rows are in, where `_row` is the row number in that sheet."""
    notes: Sequence[str] = ()
    """What the reader skipped, for the summary of the load."""


def number_rows(rows: pa.Table, first_row: int) -> pa.Table:
    """Return typed `rows`, from Parquet or a frame, with normalised names and `_row` counting from `first_row`."""
    names = normalize_column_names(rows.column_names)
    named_indices = [index for index, name in enumerate(names) if name and not name.startswith("__index_level_")]
    return (
        rows.rename_columns(names).select(named_indices).append_column(ROW, pa.arange(first_row, first_row + len(rows)))
    )
