"""Detecting a delimited file's header and separator. The header is the row that names the most known columns."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import TYPE_CHECKING

from graphrec.ingest import limits
from graphrec.ingest.rejects import METADATA_COLUMNS, RAW_JSON_COLUMN
from graphrec.ingest.schema import normalize_column_name, normalize_column_names
from graphrec.ingest.source_schema import SourceSchema

if TYPE_CHECKING:
    from _csv import Reader

csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_LENGTH))

_SEPARATORS = ",\t;|"
MAX_HEADER_LINE = 50
_PYTHON_LITERAL = re.compile(r"\s*\[?\s*\{\s*u?'")
_DATA_CELL = re.compile(r"\s*-?\d[\d.,:/ TZ+-]*|\S+@\S+")


@dataclass(frozen=True)
class CsvHeader:
    """A delimited file's header row: its raw `cells`, their normalised `names`, and the file's dialect."""

    cells: list[str]
    names: list[str]
    separator: str
    line_count: int
    """The number of lines above the first data row."""
    is_padded: bool = False
    """The file has spaces around its separators, which are not data."""
    is_missing: bool = False
    """The file has no header, and `cells` are its first data row."""

    @property
    def is_rejects_file(self) -> bool:
        """Whether the file holds rejected rows that graphrec saved."""
        return METADATA_COLUMNS[-1] in self.names

    @property
    def contains_json(self) -> bool:
        """Whether the file holds rejected rows whose last column is a whole JSON record."""
        return self.is_rejects_file and self.names[-1] == RAW_JSON_COLUMN


def create_csv_reader(lines: Iterable[str], separator: str, is_padded: bool) -> Reader:
    """Return a strict CSV reader over `lines`. If `is_padded`, it skips spaces after each separator."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=is_padded, strict=True)


def find_header(lines: list[str], source_schema: SourceSchema) -> CsvHeader | None:
    """Return the row of `lines` that best fits `source_schema`, or else the likeliest header, for an error message.

    Return None if further lines may still contain a header. Raise `ValueError` if they cannot.
    """
    if _PYTHON_LITERAL.match(next(filterfalse(str.isspace, lines[:MAX_HEADER_LINE]), "")):
        raise ValueError(
            "it is not JSON: its records are Python literals, in single quotes; write them with json.dumps instead"
        )
    candidates = list(_iter_header_candidates(lines[:MAX_HEADER_LINE]))

    def rank_header(header: CsvHeader) -> tuple[bool, int, int]:
        return header.is_rejects_file, source_schema.count_known_columns(header.names), len(header.names)

    if accepted := [row for row in candidates if row.is_rejects_file or source_schema.accepts_header(row.names)]:
        header = max(accepted, key=rank_header)
        return replace(header, names=normalize_column_names(header.cells))
    widest = max(candidates, key=lambda header: len(header.names), default=None)
    loader = source_schema.loader
    if widest and loader.headerless and len(widest.names) >= len(loader.columns):
        names = [*loader.columns, *loader.optional][: len(widest.names)]
        return replace(widest, cells=names, names=names, line_count=0)
    if widest is None and any(len(line) > limits.RECORD_LENGTH for line in lines[:MAX_HEADER_LINE]):
        raise ValueError(f"it has no header above a line of over {limits.RECORD_LENGTH >> 20} MB")
    if widest is None and len(lines) > MAX_HEADER_LINE:
        raise ValueError(f"it has no header in its first {MAX_HEADER_LINE} lines")
    return _guess_header(candidates, source_schema) if widest else None


def _guess_header(candidates: list[CsvHeader], source_schema: SourceSchema) -> CsvHeader:
    """Return the first row that is as wide as most rows are, by the separator on which the most rows agree.

    If that row holds data, it is marked `is_missing`, so that no error message quotes it.
    """
    shapes = Counter((row.separator, len(row.names)) for row in candidates)
    separator, width = max(shapes, key=lambda shape: (shape[1] > 1, shapes[shape], shape[1]))
    rows = [row for row in candidates if row.separator == separator]
    header = max(rows, key=lambda row: (len(row.names) >= width, -row.line_count))
    later_cells = {cell for row in rows if row.line_count > header.line_count for cell in enumerate(row.names)}
    repeated_count = sum(cell in later_cells for cell in enumerate(header.names) if cell[1])
    has_values = any(map(_DATA_CELL.fullmatch, header.cells)) or 0 < repeated_count < len(header.names)
    if has_values and not source_schema.count_known_columns(header.names):
        return replace(header, is_missing=True)
    return header


def _iter_header_candidates(lines: list[str]) -> Iterator[CsvHeader]:
    """Yield each line parsed as a header with each separator, the most frequent separator first."""
    for line_number, line in enumerate(lines, 1):
        if len(line) > limits.RECORD_LENGTH:
            continue
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            is_padded = line.count(f"{separator} ") + line.count(f" {separator}") >= max(line.count(separator), 1)
            with suppress(csv.Error):
                cells = next(create_csv_reader([line], separator, is_padded))
                while cells and not cells[-1].strip():
                    cells.pop()
                if cells:
                    yield CsvHeader(
                        cells,
                        [_normalize_header_cell(cell) for cell in cells[: limits.COLUMNS]],
                        separator,
                        line_number,
                        is_padded,
                    )


def _normalize_header_cell(cell: str) -> str:
    try:
        return normalize_column_name(cell)
    except ValueError:
        return "?"
