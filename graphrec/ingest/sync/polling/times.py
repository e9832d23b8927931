"""A database's dates and times, converted to what validation accepts: UTC, within the years 1 to 9999."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

_EARLIEST, _LATEST = "0001-01-02T00:00:00", "9999-12-31T00:00:00"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MYSQL_ZERO_DATE = "0000-00-00"
_OFFSET_CHANGE_MINUTES = 15
"""A zone's offset changes only at a multiple of this many minutes, so times are looked up by their quarter hour."""


class OutOfRangeTime(str):
    """PostgreSQL's text for a time that `datetime` cannot hold: infinity, -infinity, or a year outside 1 to 9999."""


def replace_special_times(records: Sequence[dict[str, Any]], time_columns: Collection[str]) -> None:
    """In place, replace each `OutOfRangeTime` with the earliest or latest date, and MySQL's zero date with NULL."""
    for record in records:
        for name, value in record.items():
            if isinstance(value, OutOfRangeTime):
                record[name] = _EARLIEST if value.startswith("-") or value.endswith("BC") else _LATEST
            elif name in time_columns and isinstance(value, str) and value.startswith(_MYSQL_ZERO_DATE):
                record[name] = None


def convert_to_utc(
    records: Sequence[dict[str, Any]],
    time_columns: Collection[str],
    fetch_utc_offsets: Callable[[Collection[datetime]], Mapping[datetime, timedelta]],
) -> list[dict[str, Any]] | None:
    """Return copies of `records` with zoneless times converted from the session's zone, or None if none changes.

    Every zoneless timestamp is converted. In `time_columns`, so are dates and ISO 8601 text without an offset.
    """
    local_times = {
        (index, name): local_time
        for index, record in enumerate(records)
        for name, value in record.items()
        if (isinstance(value, datetime) or name in time_columns) and (local_time := _parse_zoneless_time(value))
    }
    offsets = fetch_utc_offsets(set(map(_floor_to_quarter_hour, local_times.values())))
    if not any(offsets.values()):
        return None
    converted = [dict(record) for record in records]
    for (index, name), local_time in local_times.items():
        converted[index][name] = local_time - offsets[_floor_to_quarter_hour(local_time)]
    return converted


def _parse_zoneless_time(value: object) -> datetime | None:
    """The years 1 and 9999 stand for no limit, and converting them could overflow."""
    if not isinstance(value, datetime) and isinstance(value, date | str) and _ISO_DATE.match(text := str(value)):
        with suppress(ValueError):
            value = datetime.fromisoformat(text)
    return value if isinstance(value, datetime) and value.tzinfo is None and 1 < value.year < 9999 else None


def _floor_to_quarter_hour(time: datetime) -> datetime:
    return time.replace(minute=time.minute - time.minute % _OFFSET_CHANGE_MINUTES, second=0, microsecond=0)
