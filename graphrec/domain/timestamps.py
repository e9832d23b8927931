"""Conversion between datetimes and timestamps, which are microseconds since the Unix epoch."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def get_timestamp(value: datetime | None = None) -> int:
    """Return the timestamp of `value`, or of the current time if it is None. A naive datetime is taken as UTC."""
    value = value or datetime.now(UTC)
    return (value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def to_datetime(timestamp: int) -> datetime:
    """Return the UTC datetime of `timestamp`, which is in microseconds."""
    return _EPOCH + timedelta(microseconds=timestamp)


def format_timestamp(timestamp: int) -> str:
    """Return `timestamp`, which is in microseconds, as ISO 8601 in UTC, such as "2024-01-31T18:30:00Z"."""
    return to_datetime(timestamp).isoformat().replace("+00:00", "Z")
