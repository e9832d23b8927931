"""Parsing the further columns of games and props, whose cells are numbers, dates, booleans, URLs, text or tags.

A cell is typed by its own value and its column's name. Other rows only determine the list separator, the decimal mark
and the order of day and month. A cell of any type is valid, so only a size limit rejects a row.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import pyarrow as pa

from graphrec.domain.durations import DAY, SECOND
from graphrec.domain.properties import ISO_DATE, ColumnType, ColumnValues
from graphrec.domain.timestamps import format_timestamp, get_timestamp
from graphrec.ingest import limits
from graphrec.ingest.validation.column import (
    DecimalMark,
    InputColumn,
    format_array,
    format_value,
    parse_identifier,
    parse_label,
    parse_text,
)
from graphrec.ingest.validation.lists import ListSplitter, build_list_parser
from graphrec.ingest.validation.numbers import parse_number
from graphrec.ingest.validation.times import detect_day_first, parse_datetime, parse_timestamp

type _Cell = Mapping[ColumnType, object]
"""One entry: the cell's type and its value."""

_TAG_LIST = pa.list_(pa.string())
_CELL_TYPES: Mapping[ColumnType, pa.DataType] = {
    "number": pa.float64(),
    "date": pa.string(),
    "boolean": pa.bool_(),
    "url": pa.string(),
    "text": pa.string(),
    "tags": _TAG_LIST,
}

_TAG_COLUMN = re.compile(
    r"(.*_)?((tag|genre|developer|publisher|studio|franchise|theme|keyword|id)s?|categor(y|ies)|series)"
)
"""The names of columns that hold labels even where those look like numbers, such as the developer 2015."""
_TEXT_COLUMN = re.compile(r"(.*_)?(description|summary|synopsis|overview|tagline|blurb|notes?|text|requirements)")
_URL_COLUMN = re.compile(r"(.*_)?ur[il]")
_DATE_COLUMN = re.compile(r"(.*_)?(date|timestamp)|date_.*|.*ed_(at|on)")
_PLACEHOLDERS = frozenset(
    {"", "tba", "tbd", "tbc", "to be announced", "n/a", "#n/a", "nan", "nat", "<na>", "null", "\\n", "-"}
)
"""Cells that are missing values in any column. NA and None can be labels, so they are not among them."""

_URL = re.compile(r"(?:[a-z][a-z0-9+.-]{1,20}://|www\.|//)\S+", re.IGNORECASE)
_MAX_URL_LENGTH = 2048
_NUMBER_START = re.compile(r"[-+\u2212]?(?!0\d)[.,]?\d")
"""A leading zero marks a code, such as 007."""
_THOUSANDS = re.compile(r"[-+]?\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE_START = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?(?:st|nd|rd|th)?[-. ]+{_MONTH}[-., ]+(?:\d\d)?\d\d|{_MONTH}\.? \d\d?(?:st|nd|rd|th)?,? \d{{4}})"
    r"(?:$|[T ,]+\d\d?:\d\d)",
    re.IGNORECASE,
)
_MAX_DATE_LENGTH = 60
_UNREAD_DATES_NOTE = " (some dates are ambiguous or invalid, and are kept as text; write them like 2024-01-31)"
_FIRST_DAY_NUMBER, _EPOCH_DAY_NUMBER, _LAST_DAY_NUMBER = 18_264, 25_569, 73_051
"""A spreadsheet's day numbers for 1 January of 1950, 1970 and 2100."""
_MIN_COMPACT_DATE = 19_700_101
_MAX_TAG_WORDS = 10
_MIN_SENTENCE_WORDS = 6


class PropertyParser:
    """Parses the further columns of one source's games or props, block by block, and records what each held."""

    def __init__(self) -> None:
        self._values_by_column: defaultdict[str, ColumnValues] = defaultdict(ColumnValues)
        self._day_first_by_column: dict[str, bool | None] = {}
        self._columns_with_unread_dates: set[str] = set()

    def get_column_types(self) -> dict[str, str]:
        """Return the type of each column that had a value so far, with a note if some of its dates stayed text."""
        return {
            name: values.choose_type() + (_UNREAD_DATES_NOTE if name in self._columns_with_unread_dates else "")
            for name, values in self._values_by_column.items()
        }

    def parse_column(self, column: InputColumn) -> pa.Array:
        """Return `column` as `Batch` describes it: lists of tags, or structs with one field for each type."""
        if _TAG_COLUMN.fullmatch(column.name):
            tags = build_list_parser(parse_label)(column)
            self._record_values(column.name, "tags", tags.flatten())
            return tags
        splitter = ListSplitter.from_column(column)
        parse = partial(_parse_cell, column=column, splitter=splitter, day_first=self._detect_day_order(column))
        cells = column.parse_cells(parse, pa.struct(_CELL_TYPES))
        fields = dict(zip(_CELL_TYPES, cells.flatten(), strict=True))
        for cell_type, values in fields.items():
            self._record_values(column.name, cell_type, values.flatten() if cell_type == "tags" else values)
        if any(map(_is_date_like, fields["text"].drop_null().to_pylist())):
            self._columns_with_unread_dates.add(column.name)
        return fields["tags"] if fields["tags"].null_count == cells.null_count else cells

    def _detect_day_order(self, column: InputColumn) -> bool | None:
        """Return whether the day comes first in the column's dates, by this block or else by an earlier one."""
        day_first = detect_day_first(format_array(column.values).drop_null().unique().to_pylist())
        if day_first is not None:
            self._day_first_by_column[column.name] = day_first
        return self._day_first_by_column.get(column.name)

    def _record_values(self, name: str, cell_type: ColumnType, values: pa.Array) -> None:
        if values.null_count < len(values):
            self._values_by_column[name].by_type[cell_type].update(map(hash, values.drop_null().unique().to_pylist()))


def parse_base_items(column: InputColumn) -> pa.Array:
    """Return the `edition_of` column as lists of one id. A cell is not split, as an id may contain a separator."""
    return column.parse_cells(_parse_base_item, _TAG_LIST)


def _parse_base_item(cell: str) -> list[str] | None:
    entries = (
        ListSplitter(contains_ids=True).split_cell(cell) if cell.startswith("[") and cell.endswith("]") else [cell]
    )
    ids = [id for id in map(parse_identifier, entries) if id is not None]
    if len(ids) > 1:
        raise ValueError("must be one id")
    return ids or None


def _parse_cell(cell: str, column: InputColumn, splitter: ListSplitter, day_first: bool | None) -> _Cell | None:
    text = (parse_text(cell) or "").strip()
    if (lowercase_text := text.lower()) in _PLACEHOLDERS:
        return None
    if _TEXT_COLUMN.fullmatch(column.name):
        return {"text": cell}
    if lowercase_text in ("true", "false"):
        return {"boolean": lowercase_text == "true"}
    if _is_date_like(text):
        try:
            return _build_date_cell(get_timestamp(parse_datetime(text, day_first)))
        except ValueError, OverflowError:
            return {"text": text}
    if (number := _parse_unambiguous_number(text, column.decimal_mark)) is not None:
        timestamp = _convert_date_number(number) if _DATE_COLUMN.fullmatch(column.name) else None
        return {"number": number} if timestamp is None else _build_date_cell(timestamp)
    if _URL.fullmatch(text) or (_URL_COLUMN.fullmatch(column.name) and not ISO_DATE.fullmatch(text)):
        return {"url": text} if len(text) <= _MAX_URL_LENGTH else {"text": text}
    with suppress(ValueError):
        tags = [tag for tag in map(parse_label, splitter.split_cell(cell)) if tag is not None]
        if not _is_free_text(text, tags):
            return {"tags": tags} if tags else None
    return {"text": cell}


def _is_date_like(text: str) -> bool:
    return len(text) <= _MAX_DATE_LENGTH and _DATE_START.match(text) is not None


def _build_date_cell(timestamp: int) -> _Cell:
    return {"date": format_timestamp(timestamp).removesuffix("T00:00:00Z")}


def _convert_date_number(number: float) -> int | None:
    """Return the time of a spreadsheet's day number, a number such as 20240131 or an epoch count. A year gives None."""
    if _FIRST_DAY_NUMBER <= number <= _LAST_DAY_NUMBER:
        return round((number - _EPOCH_DAY_NUMBER) * DAY / SECOND) * SECOND
    with suppress(ValueError):
        return parse_timestamp(format_value(number) or "", None) if number >= _MIN_COMPACT_DATE else None
    return None


def _parse_unambiguous_number(text: str, decimal_mark: DecimalMark) -> float | None:
    """Return the number in `text`, or None. Where a comma is no decimal mark, "1,2" is a list and "1,200" a number."""
    if not _NUMBER_START.match(text):
        return None
    if decimal_mark in (DecimalMark.PLAIN, DecimalMark.POINT):
        if "," in text and not _THOUSANDS.fullmatch(text):
            return None
        decimal_mark = DecimalMark.POINT
    try:
        number = parse_number(text, decimal_mark)
    except ValueError:
        return None
    return number if number is not None and abs(number) < limits.MAGNITUDE else None


def _is_free_text(text: str, tags: list[str]) -> bool:
    """Return True for prose or a list of URLs, given the cell's `text` and its entries as a list."""
    word_counts = [len(part.split()) for part in re.split("[,;|]", text)]
    is_sentence = (
        text.endswith((".", "!", "?"))
        and sum(word.islower() for word in text.split()) >= _MIN_SENTENCE_WORDS // 2
        and sum(word_counts) >= _MIN_SENTENCE_WORDS
    )
    return (
        is_sentence
        or max(word_counts, default=0) > _MAX_TAG_WORDS
        or any(mark in text for mark in "\n\u3002")
        or any(map(_URL.fullmatch, tags))
    )
