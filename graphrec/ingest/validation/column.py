"""A column under validation, and the basic cell parsers: text, ids, labels, lists and booleans.

A `ColumnParser` takes an `InputColumn` and returns its typed values. Irregular spellings are parsed in Python, once for
each distinct value. A `ValueError` there becomes the rejection cause of every row that has the value.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.ingest import limits

_NULL_SPELLINGS = frozenset({"", "null", "none", "n/a", "na", "#n/a", "nan", "nat", "<na>", "-", "\\n"})
_BOOLEAN_SPELLINGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0"], False
)
_MIN_ENCODED_CELLS = 8
"""The cell count from which finding the distinct values costs less than parsing repeated ones."""
_ROUNDED_ID = re.compile(r"\d(?:[.,]\d+)?[eE]\+(?:1[1-9]|[2-9]\d)")


class DecimalMark(Enum):
    """What is known of a source's decimal mark, which decides what 1.234 and 1,234 mean."""

    PLAIN = "plain"
    """Unknown: a point marks decimals, as in JSON, and 1,234 is ambiguous."""
    POINT = "."
    COMMA = ","
    EITHER = "either"
    """Semicolons separate the cells, so 1.234 is ambiguous too."""


@dataclass(frozen=True)
class RowErrors:
    """The first rejection cause found for each invalid row, by row index."""

    causes: dict[int, str] = field(default_factory=dict)

    def reject_rows(self, is_invalid: pa.Array, cause: str | Callable[[int], str]) -> None:
        """Record `cause`, or `cause(row)`, for each row that is true in `is_invalid` and has no cause yet."""
        if is_invalid.true_count:
            for row in pc.indices_nonzero(is_invalid).to_pylist():
                self.causes.setdefault(row, cause if isinstance(cause, str) else cause(row))


@dataclass(frozen=True)
class InputColumn:
    """One column of unvalidated values, with the `errors` that all columns of its table share."""

    name: str
    values: pa.Array
    errors: RowErrors
    decimal_mark: DecimalMark = DecimalMark.PLAIN
    has_semicolon_lists: bool = False
    """Whether some column of the same table has lists that `;` separates."""

    def reject_rows(self, is_invalid: pa.Array, message: str) -> None:
        """Reject each row that is true in `is_invalid`, with a cause of the column's name, the value and `message`."""
        self.errors.reject_rows(
            is_invalid, lambda row: f"{self.name} {quote_value(self.values[row].as_py())} {message}"
        )

    def parse_cells(self, parse: Callable[[str], object], result_type: pa.DataType) -> pa.Array:
        """Return `parse` applied to the text of each non-null cell. A `ValueError` rejects the row and gives null."""
        cells, codes = format_array(self.values), None
        if len(cells) >= _MIN_ENCODED_CELLS:
            encoded = cells.dictionary_encode()
            cells, codes = encoded.dictionary, encoded.indices
        parsed_values = []
        causes: dict[int, str] = {}
        for index, cell in enumerate(cells.to_pylist()):
            try:
                parsed_values.append(None if cell is None else parse(cell))
            except ValueError as error:
                parsed_values.append(None)
                causes[index] = f"{self.name} {quote_value(cell)} {error}"
        if causes:
            for row, code in enumerate(range(len(cells)) if codes is None else codes.to_pylist()):
                if code in causes:
                    self.errors.causes.setdefault(row, causes[code])
        values = pa.array(parsed_values, result_type)
        return values if codes is None else values.take(codes)


type ColumnParser = Callable[[InputColumn], pa.Array]


def build_text_parser(parse: Callable[[str], str | None]) -> ColumnParser:
    """Return a parser that applies `parse` to each cell, giving a string column."""
    return lambda column: column.parse_cells(parse, pa.string())


def parse_booleans(column: InputColumn) -> pa.Array:
    """Return `column` as booleans, from spellings such as true, yes and 1."""
    return column.parse_cells(_parse_boolean, pa.bool_())


def quote_value(value: object) -> str:
    """Return the first 40 characters of `value` in quotes, for an error message."""
    cell = format_value(value) or ""
    return repr(cell if len(cell) <= 40 else cell[:40] + "...")


def get_array(rows: pa.Table, name: str) -> pa.Array:
    """Return the column `name` of `rows` as one array, copied only if it has several chunks."""
    column = rows.column(name)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def format_array(values: pa.Array) -> pa.Array:
    """Return any Arrow array as the strings that a CSV file would hold for it."""
    data_type = values.type
    if pa.types.is_string(data_type):
        return values
    if pa.types.is_dictionary(data_type):
        return format_array(values.dictionary_decode())
    if pa.types.is_float32(data_type):  # 0.1 should not become 0.10000000149
        return format_array(values.cast(pa.string()).cast(pa.float64()))
    if data_type in (pa.large_string(), pa.string_view(), pa.null()) or pa.types.is_integer(data_type):
        return values.cast(pa.string())
    if pa.types.is_timestamp(data_type):
        return values.cast(pa.timestamp(data_type.unit)).cast(pa.string())
    return pa.array([format_value(value) for value in values.to_pylist(maps_as_pydicts="lossy")], pa.string())


def format_value(value: Any) -> str | None:
    """Return any Python value as the string that a CSV file would hold: 3.0 is "3", and nested values are JSON."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, np.generic | np.ndarray):
        return format_value(value.tolist())
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) <= 2**53 else repr(value)
    if isinstance(value, Decimal):
        return str(int(value)) if value.is_finite() and value == value.to_integral_value() else str(value)
    if isinstance(value, Mapping | list | tuple):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_to_json_value)
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)}us"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.isoformat() if isinstance(value, date) else str(value)


def _to_json_value(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else format_value(value)


def is_null_spelling(cell: str) -> bool:
    """Return True if `cell` spells a missing number, time or boolean. Not for ids or text: NA is Namibia."""
    return cell.strip().lower() in _NULL_SPELLINGS


def parse_text(cell: str, max_length: int = limits.TEXT_LENGTH) -> str | None:
    """Return `cell`, or None if it is blank. Raise `ValueError` if it has a NUL or over `max_length` characters."""
    if len(cell) > max_length:
        raise ValueError(f"is over {max_length:,} characters")
    if "\0" in cell:
        raise ValueError("holds a NUL character")
    return None if not cell or cell.isspace() or cell == "\\N" else cell


def parse_identifier(cell: str) -> str | None:
    """Return `cell` as an id, or None if it is blank or NaN. Raise `ValueError` if it was rounded as a number."""
    if cell == "NaN":
        return None
    if "+" in cell and _ROUNDED_ID.fullmatch(cell):
        raise ValueError("is a long id that was rounded as a number; export the column as text")
    return parse_text(cell, limits.ID_LENGTH)


def parse_label(cell: str) -> str | None:
    """Return `cell` stripped and in Unicode NFC, or None if it is blank or NaN. Nan may be a name."""
    label = unicodedata.normalize("NFC", cell.strip())
    return None if label in ("NaN", "nan", "NAN") else parse_text(label, limits.ID_LENGTH)


def parse_lowercase(cell: str) -> str | None:
    """Return `cell` as a lowercase label, or None if it is blank."""
    return parse_label(cell.lower())


def parse_uppercase(cell: str) -> str | None:
    """Return `cell` as an uppercase label, or None if it is blank."""
    return parse_label(cell.upper())


def _parse_boolean(cell: str) -> bool | None:
    if is_null_spelling(cell):
        return None
    value = _BOOLEAN_SPELLINGS.get(cell.strip().lower())
    if value is None:
        raise ValueError("is neither true nor false")
    return value
