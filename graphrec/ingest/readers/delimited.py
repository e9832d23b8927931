"""Parsing CSV and TSV. Every cell stays text, and every row records the line that it starts on."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.schema import TableName
from graphrec.ingest import limits
from graphrec.ingest.readers.blocks import RowBlock, UnreadableRow
from graphrec.ingest.readers.header import CsvHeader, create_csv_reader, find_header
from graphrec.ingest.readers.records import build_record_blocks
from graphrec.ingest.readers.text import has_invalid_bytes
from graphrec.ingest.readers.totals import find_totals_label
from graphrec.ingest.rejects import METADATA_COLUMNS, unescape_cell
from graphrec.ingest.schema import ROW
from graphrec.ingest.source_schema import SourceSchema
from graphrec.ingest.validation.column import DecimalMark
from graphrec.ingest.validation.numbers import detect_decimal_mark

_MAX_NAME_BYTES = 32 << 20
"""Per block. Each row's attributes repeat the header's names."""
_MAX_SCANS_PER_LINE = 4
"""After a quoting error, parsing restarts at the next line. This keeps that from taking quadratic time."""
_MAX_TOTALS_ROWS = 5
_ROW_TOO_LONG = f"the row is over {limits.ROW_LENGTH >> 20} MB"


class _EndOfInputProbe:
    """An empty iterable that records when it is reached, as `csv.Error` has no code for running out of lines."""

    is_reached = False

    def __iter__(self) -> Iterator[str]:
        self.is_reached = True
        return iter(())


class DelimitedParser:
    """Parses lines into blocks. A row with an open quote is buffered until the rest of it arrives."""

    def __init__(self, source_schema: SourceSchema, row_errors: Mapping[int, str] | None = None) -> None:
        """`row_errors` has, by line number, causes for which the caller finds rows unreadable. It may still grow."""
        self._row_errors = {} if row_errors is None else row_errors
        self._source_schema = source_schema
        self._header: CsvHeader | None = None
        self._table: TableName | None = None
        self._buffered_lines: list[str] = []
        self._decimal_mark = DecimalMark.PLAIN
        self.completed_line_count = 0

    @property
    def has_partial_row(self) -> bool:
        """Whether any line is buffered and not yet parsed."""
        return bool(self._buffered_lines)

    def parse_lines(self, lines: list[str], final: bool) -> Iterator[RowBlock]:
        """Yield the blocks of the rows that `lines` complete. `final` means that no more lines follow."""
        self._buffered_lines += lines
        self._header = self._header or self._parse_header(final)
        if self._header is None:
            return
        header = self._header
        texts, line_numbers, unreadable = self._parse_rows(header, final)
        totals_lines = _remove_totals_rows(texts, line_numbers, unreadable, len(header.names))
        if header.is_rejects_file:
            texts = [unescape_cell(cell) for cell in texts]
        if header.contains_json:
            column_count = len(header.names)
            yield RowBlock(self._table, None, unreadable)
            yield from build_record_blocks(
                zip(line_numbers, texts[column_count - 1 :: column_count], strict=True),
                self._table,
                self._source_schema,
            )
        elif line_numbers or unreadable:
            cells = _build_cell_array(header, texts)
            if self._decimal_mark not in (DecimalMark.POINT, DecimalMark.COMMA):
                self._decimal_mark = detect_decimal_mark(cells, header.separator)
            rows = _build_table(header, cells, line_numbers)
            block_rows = _MAX_NAME_BYTES // max(sum(map(len, header.names)), 1)
            yield RowBlock(self._table, rows[:block_rows] if line_numbers else None, unreadable, self._decimal_mark)
            for start in range(block_rows, len(rows), block_rows):
                yield RowBlock(self._table, rows[start : start + block_rows], (), self._decimal_mark)
        if totals_lines:
            yield RowBlock(self._table, notes=[f"the totals row on line {line} was skipped" for line in totals_lines])

    def _parse_header(self, final: bool) -> CsvHeader | None:
        header = find_header(self._buffered_lines, self._source_schema)
        if header is None or (len(self._buffered_lines) < 2 and not final):
            return None
        if header.is_missing:
            raise ValueError(
                f"it has no header; add a first line that names its {len(header.names)} columns, such as "
                "player,item,rating,time, or name a loader for it with --loader"
            )
        self._table = self._source_schema.read_header(header.cells)
        if header.is_rejects_file and header.separator == ";":
            self._decimal_mark = DecimalMark.COMMA
        self.completed_line_count = header.line_count
        del self._buffered_lines[: header.line_count]
        return header

    def _parse_rows(self, header: CsvHeader, final: bool) -> tuple[list[str], list[int], list[UnreadableRow]]:
        """Parse the buffered lines. Return the valid rows' cells, their line numbers, and the unreadable rows.

        The cells are in one flat list, which takes far less memory than a list for each row.
        """
        lines = self._buffered_lines
        column_count = len(header.names)
        first_line_number = self.completed_line_count + 1
        needs_row_check = bool(self._row_errors) or has_invalid_bytes("".join(lines))
        texts: list[str] = []
        line_numbers = []
        unreadable = []
        has_long_line = max(map(len, lines), default=0) > limits.ROW_LENGTH
        start = scanned_lines = 0
        while start < len(lines):
            offset = start
            remaining = map(lines.__getitem__, range(start, len(lines)))
            end_of_input = _EndOfInputProbe()
            input_lines = map(_check_line_length, remaining) if has_long_line else remaining
            reader = create_csv_reader(chain(input_lines, end_of_input), header.separator, header.is_padded)
            try:
                for cells in reader:
                    if len(cells) == column_count and not needs_row_check and any(cells) and cells != header.cells:
                        texts += cells
                        line_numbers.append(first_line_number + start)
                    elif cause := _find_row_error(cells, header) or self._row_errors.get(first_line_number + start):
                        if len(cells) > limits.COLUMNS:
                            cells[limits.COLUMNS :] = [header.separator.join(cells[limits.COLUMNS :])]
                        unreadable.append(UnreadableRow(first_line_number + start, cause, cells, header.cells))
                    elif "".join(cells).strip() and cells[:column_count] != header.cells:
                        texts += cells[:column_count]
                        line_numbers.append(first_line_number + start)
                    start = offset + reader.line_num
            except csv.Error as error:
                if not final and end_of_input.is_reached:
                    if len(lines) - start > limits.RECORD_LENGTH or sum(map(len, lines[start:])) > limits.ROW_LENGTH:
                        raise ValueError(
                            f"the quotes that open on line {first_line_number + start} are never closed"
                        ) from None
                    break
                scanned_lines += offset + reader.line_num - start
                if scanned_lines > _MAX_SCANS_PER_LINE * len(lines) + 100_000:
                    raise ValueError(
                        f"quotes are not closed on many lines, such as line {first_line_number + start}"
                    ) from None
                # Only the row's first line is lost: an unclosed quote must not consume the rows after it.
                # Only the message distinguishes an exceeded `csv.field_size_limit` from a quoting error.
                cause = "a cell is too long" if "limit" in str(error) else "a quote is not closed, or not doubled"
                if len(lines[start]) > limits.ROW_LENGTH:
                    cause = _ROW_TOO_LONG
                cells = lines[start][: limits.ROW_LENGTH].rstrip("\r\n").split(header.separator, limits.COLUMNS)
                unreadable.append(UnreadableRow(first_line_number + start, cause, cells, header.cells))
                start += 1
        self._buffered_lines = lines[start:]
        self.completed_line_count += start
        return texts, line_numbers, unreadable


def _remove_totals_rows(
    texts: list[str], line_numbers: list[int], unreadable: list[UnreadableRow], column_count: int
) -> list[int]:
    """Remove the totals rows that no valid row follows from a result of `_parse_rows`, and return their lines."""
    totals_lines = []
    for _ in range(min(len(line_numbers), _MAX_TOTALS_ROWS)):
        index = find_totals_label(cells := texts[-column_count:])
        # A label that an earlier row has too is an id, such as a player's.
        if index is None or cells[index] in texts[index:-column_count:column_count]:
            break
        totals_lines.append(line_numbers.pop())
        del texts[-column_count:]
    last_line = line_numbers[-1] if line_numbers else 0
    for row in [row for row in unreadable if row.row > last_line and find_totals_label(row.cells) is not None]:
        totals_lines.append(row.row)
        unreadable.remove(row)
    return sorted(totals_lines)


def _check_line_length(line: str) -> str:
    if len(line) > limits.ROW_LENGTH:
        raise csv.Error(_ROW_TOO_LONG)
    return line


def _find_row_error(cells: Sequence[str], header: CsvHeader) -> str | None:
    column_count = len(header.names)
    if has_invalid_bytes("".join(cells)):
        return "it holds bytes that are not text in the file's encoding; save the file as UTF-8"
    if "".join(cells[column_count:]).strip() or (len(cells) < column_count and "".join(cells).strip()):
        return f"the row should have {column_count} cells, not {len(cells)}"
    return None


def _build_cell_array(header: CsvHeader, texts: list[str]) -> pa.Array:
    cells = pa.array(texts, pa.string())
    if header.is_padded:
        cells = pc.utf8_trim(cells, " ")
    return pc.if_else(pc.equal(cells, ""), None, cells)


def _build_table(header: CsvHeader, cells: pa.Array, line_numbers: list[int]) -> pa.Table:
    column_count = len(header.names)
    columns = {
        name: cells.take(pa.arange(index, len(cells), column_count))
        for index, name in enumerate(header.names)
        if name and not (header.is_rejects_file and name in METADATA_COLUMNS)
    }
    return pa.table(columns | {ROW: pa.array(line_numbers, pa.int64())})
