"""Parsing times in any common format to UTC microseconds. A time without a zone is in UTC."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from graphrec.domain.durations import SECOND, parse_duration
from graphrec.domain.timestamps import get_timestamp
from graphrec.errors import InputError
from graphrec.ingest import limits
from graphrec.ingest.validation.column import InputColumn, format_array, is_null_spelling

_MIN_TIMESTAMP, _MAX_TIMESTAMP = -62_135_596_800 * SECOND, 253_402_300_800 * SECOND - 1  # the years 1 to 9999
_SCALES = ((10**11, Decimal(SECOND)), (10**14, Decimal(1000)), (10**17, Decimal(1)), (10**19, Decimal("0.001")))
"""Epoch seconds, milliseconds, microseconds and nanoseconds: no two overlap between 1973 and 2286."""
_NUMBER = re.compile(r"-?\d{1,30}(?:[.,]\d{1,30})?(?:[eE]\+?\d{1,2})?", re.ASCII)
_COMPACT_DATE = re.compile(r"(?:19[7-9]|20\d)\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)([/.-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")
_SERIAL_DAYS = (36_526, 55_000)  # a spreadsheet's day numbers for the years 2000 to 2050


def parse_timestamps(column: InputColumn) -> pa.Array:
    """Return `column` as int64 UTC microseconds. Rows that cannot be parsed are rejected."""
    values = _parse_vectorized(column.values)
    if values is None:
        cells = format_array(column.values).drop_null().unique().to_pylist()
        if all(is_null_spelling(cell) or _is_serial_day(cell) for cell in cells):
            parse: Callable[[str], int | None] = _reject_serial_day
        else:
            parse = partial(parse_timestamp, day_first=detect_day_first(cells))
        values = column.parse_cells(parse, pa.int64())
    return values


def parse_event_times(column: InputColumn) -> pa.Array:
    """Return `column` as int64 UTC microseconds, rejecting times before 1970 or over a day in the future."""
    values = parse_timestamps(column)
    column.errors.reject_rows(pc.less(values, 0), "time is before 1970")
    column.errors.reject_rows(
        pc.greater(values, get_timestamp() + limits.CLOCK_SKEW),
        lambda row: f"time {format_array(column.values[row : row + 1])[0]} is more than a day in the future",
    )
    return values


def parse_durations(column: InputColumn) -> pa.Array:
    """Return `column` as int64 microseconds. A number without a unit is in seconds."""
    return column.parse_cells(_parse_duration_cell, pa.int64())


def _parse_vectorized(values: pa.Array) -> pa.Array | None:
    """Convert a whole column of timestamps, ISO times, or epoch numbers in one unit. Return None for any other."""
    if pa.types.is_timestamp(values.type):
        with suppress(pa.ArrowInvalid):
            exact = pc.floor_temporal(values.cast(pa.timestamp(values.type.unit)), unit="microsecond")
            return exact.cast(pa.timestamp("us")).cast(pa.int64())
        return None
    cells = format_array(values)
    for data_type in (pa.timestamp("us", "UTC"), pa.timestamp("us"), pa.int64()):
        with suppress(pa.ArrowInvalid):
            cells.drop_null()[:1].cast(data_type)  # failing on one cell is far cheaper than failing on all
            counts = cells.cast(data_type).cast(pa.int64())
            return _scale_epoch_counts(counts) if data_type == pa.int64() else counts
    return None


def _scale_epoch_counts(counts: pa.Array) -> pa.Array | None:
    low, high = (bound.as_py() for bound in pc.min_max(counts).values())
    for upper_bound, scale in _SCALES[:3]:
        if upper_bound // 1000 <= low and high < upper_bound:
            return pc.multiply(counts, int(scale))
    return None


def parse_timestamp(cell: str, day_first: bool | None) -> int | None:
    """Return the UTC microseconds of a date, a time or an epoch count. Raise `ValueError` as `parse_datetime` does."""
    if is_null_spelling(cell):
        return None
    cell = cell.strip()
    if _NUMBER.fullmatch(cell) and not _COMPACT_DATE.fullmatch(cell):
        count = Decimal(cell.replace(",", "."))
        timestamp = next(
            (int(count * scale) for upper_bound, scale in _SCALES if abs(count) < upper_bound), _MAX_TIMESTAMP + 1
        )
    else:
        timestamp = get_timestamp(parse_datetime(cell, day_first))
    if not _MIN_TIMESTAMP <= timestamp <= _MAX_TIMESTAMP:
        raise ValueError("is too far in the past or future to be a time")
    return timestamp


def parse_datetime(cell: str, day_first: bool | None) -> datetime:
    """Return the complete date or time in `cell`. Raise `ValueError` if it is invalid or ambiguous.

    `day_first` is the result of `detect_day_first` for the cell's column.
    """
    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    cleaned_text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)|\(.*\)$", "", cell[:100])  # dateutil reads GMT+2 as two hours behind
    is_day_first = detect_day_first([cell]) if day_first is None else day_first
    match = _DAY_AND_MONTH.match(cell)
    if match and is_day_first is None and int(match[1]) != int(match[3]):
        raise ValueError("is ambiguous: the day or the month may come first; write it year first, like 2024-01-31")
    try:
        # Missing fields are taken from `default`, so the two results are equal only if the date is complete.
        first, second = (
            parser.parse(cleaned_text, default=default, dayfirst=bool(match and is_day_first), tzinfos=_get_zone_offset)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        if first == second and (match or re.search(r"\d{4}|\d-[A-Za-z]{3}-\d", cell)):
            return first
    except LookupError as error:
        raise ValueError(f"names the zone {error.args[0]}, which is ambiguous; give an offset such as +01:00") from None
    except ValueError, ArithmeticError:
        pass
    raise ValueError("is not a time; write it like 2024-01-31T18:30:00Z, or as epoch seconds")


def _get_zone_offset(zone: str | None, seconds: int | None) -> int | None:
    if zone and seconds is None:
        raise LookupError(zone)
    return seconds


def detect_day_first(cells: list[str]) -> bool | None:
    """Return whether dates such as 31/01/2024 or 02.01.2024 put the day first, or None if unknown or mixed."""
    orders = set()
    for match in filter(None, map(_DAY_AND_MONTH.match, cells)):
        if int(match[3]) > 12:
            orders.add(False)
        elif int(match[1]) > 12 or match[2] == ".":
            orders.add(True)
    return orders.pop() if len(orders) == 1 else None


def depends_on_other_cells(cell: str) -> bool:
    """Return True if the other cells of its column may decide how the time `cell` is read."""
    return bool(_DAY_AND_MONTH.match(cell)) or _is_serial_day(cell)


def _is_serial_day(cell: str) -> bool:
    low, high = _SERIAL_DAYS
    return bool(_NUMBER.fullmatch(cell)) and low <= float(cell.replace(",", ".")) <= high


def _reject_serial_day(cell: str) -> None:
    if not is_null_spelling(cell):
        raise ValueError("is ambiguous: epoch seconds, or a spreadsheet's day number; format the column as a date")


def _parse_duration_cell(cell: str) -> int | None:
    if is_null_spelling(cell):
        return None
    try:
        return parse_duration(cell + "s" if _NUMBER.fullmatch(cell.strip()) else cell)
    except InputError:
        raise ValueError("is not a length of time above zero, such as 3600 (seconds), 90m or 7d") from None
