"""Validating several small requests in one pass, which costs little more than validating one."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from graphrec.domain.schema import EVENT_COLUMNS, Batch, BatchWriteResult, TableName
from graphrec.domain.source_names import SourceNames
from graphrec.ingest.column_names import get_role
from graphrec.ingest.in_memory import Message, load_records
from graphrec.ingest.loader import Loader
from graphrec.ingest.schema import normalize_column_name
from graphrec.ingest.sink import IngestSink
from graphrec.ingest.validation.column import format_value
from graphrec.ingest.validation.times import depends_on_other_cells

_INDEPENDENT_COLUMNS = EVENT_COLUMNS.keys() - {"currency"}
"""The columns whose presence changes nothing in a row that has no value in them."""
_TIME_ROLES = ("time", "friend_since")
_NATIVE_LOADER = Loader()


class ReceivedRecords(NamedTuple):
    """The native records of one request, which was received at `time`, in UTC microseconds."""

    table: TableName
    records: list[Any]
    time: int


def validate_together[Row](
    requests: Sequence[ReceivedRecords], source_names: SourceNames, convert_rows: Callable[[Batch], list[Row]]
) -> list[list[Row] | None]:
    """Return each request's valid rows, as `convert_rows` gives them, exactly as if it had been validated alone.

    The requests are of events or players. The entry is None for one that has an invalid record, or whose records would
    be read differently beside others.
    """
    indices_by_group = defaultdict(list)
    for index, request in enumerate(requests):
        if (names := _find_interacting_columns(request.records)) is not None:
            indices_by_group[request.table, names].append(index)
    results: list[list[Row] | None] = [None] * len(requests)
    for (table, _), indices in indices_by_group.items():
        messages = [Message(requests[index].records, index, requests[index].time) for index in indices]
        for index, rows in _validate_messages(messages, table, source_names, convert_rows).items():
            results[index] = rows
    return results


def _validate_messages[Row](
    messages: Sequence[Message], table: TableName, source_names: SourceNames, convert_rows: Callable[[Batch], list[Row]]
) -> dict[int, list[Row]]:
    """Return the rows of each message that has no rejection, in its own order, by the message's position."""
    numbered_rows: list[tuple[int, Row]] = []

    def collect_rows(batch: Batch) -> BatchWriteResult:
        numbered_rows.extend(zip(batch.row_numbers, convert_rows(batch), strict=True))
        return BatchWriteResult()

    sink = IngestSink(collect_rows, get_source_names=lambda: source_names)
    report = load_records(messages, sink, loader=_NATIVE_LOADER, table=table, received_time=messages[0].time)
    positions = [message.position for message in messages for _ in message.body]
    rows_by_position: dict[int, list[Row]] = {message.position: [] for message in messages}
    for row_number, row in sorted(numbered_rows, key=itemgetter(0)):
        rows_by_position[positions[row_number]].append(row)
    for rejection in report.rejections:
        rows_by_position.pop(rejection.line, None)
    return rows_by_position


def _find_interacting_columns(records: Sequence[Any]) -> frozenset[str] | None:
    """Return the columns of `records` whose presence affects other rows, or None if they must be validated alone."""
    names = set()
    for record in records:
        if not isinstance(record, dict):
            return None
        for key, value in record.items():
            try:
                name = normalize_column_name(str(key))
            except ValueError:
                return None
            if role := get_role(name)[0]:
                if role in _TIME_ROLES and depends_on_other_cells(format_value(value) or ""):
                    return None
                names.add(name)
    return frozenset(names - _INDEPENDENT_COLUMNS)
