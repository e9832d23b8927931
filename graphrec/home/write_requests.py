"""Storing the records of live requests. Small requests that wait together share one validation and one transaction.

A request with a rejected record is stored alone, in its turn, so each gets the result that it would get without others.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from graphrec.domain.schema import Batch, TableName
from graphrec.domain.timestamps import get_timestamp
from graphrec.errors import UnavailableError
from graphrec.home.home import Home
from graphrec.home.key_scope import check_record_scope, describe_forbidden_row
from graphrec.ingest import Counts, Loader, LoadReport, load_records
from graphrec.ingest.column_options import ColumnOptions
from graphrec.ingest.graph_sink import create_graph_sink
from graphrec.ingest.schema import WITH_ATTRIBUTES
from graphrec.ingest.shared_validation import ReceivedRecords, validate_together
from graphrec.store.arrivals import API_SOURCE
from graphrec.store.event_writes import EventBatch, build_event_properties
from graphrec.store.graph import Graph, WriterSettings, WriteTransaction
from graphrec.store.nodes import Properties
from graphrec.store.player_writes import build_player_properties, write_players
from graphrec.store.row_outcomes import RowOutcomes
from graphrec.store.source_names import parse_source_names

_MAX_SHARED_RECORDS = 100
"""A request with more records gains little from sharing, and would delay the others."""


@dataclass(frozen=True)
class WriteRequest:
    """The records of one HTTP request or call of `Engine.add`."""

    records: list[Any]
    options: ColumnOptions
    allowed_games: Collection[str] | None = None
    """The games to which the caller's key is limited, if it is."""
    received_time: int = field(default_factory=get_timestamp)
    """UTC microseconds. An event without a time gets it."""

    @property
    def table(self) -> TableName:
        """The table of the records."""
        return self.options.table or "events"

    @property
    def is_shareable(self) -> bool:
        """Whether the request may be passed to `store_requests`."""
        has_options = self.options.renames or self.options.constants or self.options.separators
        return self.table in WITH_ATTRIBUTES and 0 < len(self.records) <= _MAX_SHARED_RECORDS and not has_options


class _StaleNamesError(Exception):
    """The records were validated with other translations than the graph has."""


class _RejectionError(Exception):
    """The writer rejected a row of the request at `index`, so the shared transaction was rolled back."""

    def __init__(self, index: int) -> None:
        self.index = index


def add_records(home: Home, request: WriteRequest) -> LoadReport:
    """Store the records of `request`, and return the report. Threads that call this at once may share a commit."""
    if request.is_shareable:
        return home.write_queue.process_input(request, lambda requests: store_requests(home, requests))
    return store_request(home, request)


def store_requests(home: Home, requests: Sequence[WriteRequest]) -> list[LoadReport | Exception]:
    """Store the shareable `requests` in order, and return the report or the error of each once it is committed."""
    results: list[LoadReport | Exception] = []
    try:
        while len(results) < len(requests):
            _store_with_current_names(home, requests[len(results) :], results)
    except UnavailableError as error:  # The others would each wait for the same outage.
        results += [error] * (len(requests) - len(results))
    return results


def store_request(home: Home, request: WriteRequest) -> LoadReport:
    """Store the records of `request` in transactions of its own, save the rejected ones, and return the report.

    The graph's translations are not queried first. The write lock returns them, so a change is found before any row is
    stored.
    """
    if request.allowed_games is not None:
        check_record_scope(home.graph, request.records, request.table, request.allowed_games)
    settings = home.graph.writer_settings
    is_checked = False

    def check_first_transaction(transaction: WriteTransaction) -> None:
        nonlocal is_checked
        if not is_checked:
            _check_source_names(transaction, settings)
        is_checked = True

    sink = create_graph_sink(home.graph, home.rejects_directory, on_lock=check_first_transaction)
    try:
        return load_records(
            request.records,
            replace(sink, get_source_names=lambda: parse_source_names(settings.source_names)),
            loader=Loader(),
            options=request.options,
            received_time=request.received_time,
            source_name="request",
        )
    except _StaleNamesError:
        return store_request(home, request)


def build_node_properties(batch: Batch) -> list[Properties]:
    """Return the properties that a request stores for each row of a `batch` of events or players."""
    return build_event_properties(batch.rows, None) if batch.table == "events" else build_player_properties(batch.rows)


def _store_with_current_names(
    home: Home, requests: Sequence[WriteRequest], results: list[LoadReport | Exception]
) -> None:
    """Store `requests`, and append their results. Return early if the graph's translations have changed."""
    graph = home.graph
    settings = graph.writer_settings
    rows = _validate_requests(requests, settings)
    start = 0
    while start < len(requests):
        end = start
        while end < len(requests) and rows[end] and requests[end].table == requests[start].table:
            end += 1
        if end == start:
            results.append(_store_alone(home, requests[start]))
            start += 1
            continue
        try:
            results += _write_together(graph, settings, requests[start:end], rows[start:end])
            start = end
        except _RejectionError as error:
            rows[start + error.index] = []
        except _StaleNamesError:
            return
        except UnavailableError:
            raise
        except Exception:  # Alone, only the request that causes it fails.
            rows[start:end] = [[]] * (end - start)


def _validate_requests(requests: Sequence[WriteRequest], settings: WriterSettings) -> list[list[Properties]]:
    """Return the node properties of each request, or an empty list for one that must be stored alone."""
    received = [ReceivedRecords(request.table, request.records, request.received_time) for request in requests]
    try:
        validated = validate_together(received, parse_source_names(settings.source_names), build_node_properties)
    except Exception:  # Alone, only the request that causes it fails.
        return [[]] * len(requests)
    return [
        rows if rows and _is_within_scope(request, rows) else []
        for request, rows in zip(requests, validated, strict=True)
    ]


def _is_within_scope(request: WriteRequest, rows: list[Properties]) -> bool:
    games = request.allowed_games
    return games is None or not any(describe_forbidden_row(row, request.table, games) for row in rows)


def _store_alone(home: Home, request: WriteRequest) -> LoadReport | Exception:
    try:
        return store_request(home, request)
    except UnavailableError:
        raise
    except Exception as error:
        return error


def _write_together(
    graph: Graph, settings: WriterSettings, requests: Sequence[WriteRequest], rows_by_request: list[list[Properties]]
) -> list[LoadReport]:
    """Commit the rows of `requests`, which are of one table, and return their reports."""
    table = requests[0].table
    rows = [row for request_rows in rows_by_request for row in request_rows]
    indices = [index for index, request_rows in enumerate(rows_by_request) for _ in request_rows]
    events = EventBatch(rows, API_SOURCE) if table == "events" else None

    def write_rows(transaction: WriteTransaction) -> RowOutcomes:
        _check_source_names(transaction, settings)
        if events:
            result = events.write_events(transaction)
        else:
            result = write_players(transaction, rows, [requests[index].received_time for index in indices])
        if result.causes:
            raise _RejectionError(indices[min(result.causes)])
        return result

    result = (events and events.create_by_one_query(graph, settings)) or graph.execute_write(write_rows)
    outcomes = iter(result.outcomes)
    return [
        LoadReport({table: Counts(**Counter[str](islice(outcomes, len(request_rows))))})
        for request_rows in rows_by_request
    ]


def _check_source_names(transaction: WriteTransaction, settings: WriterSettings) -> None:
    if transaction.settings.source_names != settings.source_names:
        raise _StaleNamesError
