"""Routes that store events, catalogue rows, prices and players, and that export or erase one player."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import HTTPException, Query, Request, Response

from graphrec.api.auth import (
    AcceptsLimitedAdminKey,
    AcceptsLimitedGameKey,
    RequiresAdminKey,
    build_scope_error,
    get_key,
)
from graphrec.api.batching import RequestBatcher
from graphrec.api.openapi import describe_body, describe_example
from graphrec.api.parameters import MAX_RECORDS, PlayerId, read_json_body
from graphrec.api.records import RECORD_MODELS, PlayerExport, describe_records
from graphrec.api.responses import build_json_response
from graphrec.api.routing import create_router
from graphrec.domain.schema import TableName
from graphrec.engine import Engine
from graphrec.errors import InputError
from graphrec.home.key_scope import ForbiddenRowError
from graphrec.home.privacy import ErasureResult, PlayerData
from graphrec.home.write_requests import WriteRequest, store_request, store_requests
from graphrec.ingest import ColumnOptions, LoadReport
from graphrec.ingest.attribute_names import check_attribute_name_count

_MAX_SHARED_REQUESTS = 128
_MAX_SHARED_BODY_BYTES = 64 << 10
"""A larger body is checked and stored on a thread of its own, so that it delays neither the loop nor other requests."""

router = create_router("data")


@dataclass(frozen=True)
class RejectedRecord:
    """A record that failed validation, with the cause."""

    index: int
    """The record's zero-based index in the request."""
    cause: str


@dataclass(frozen=True)
class WriteResult:
    """The number of records with each outcome, and the rejections."""

    new: int
    updated: int
    """Catalogue or player rows that changed what was stored. `known` rows changed nothing."""
    known: int
    dropped: int
    """Rows of erased players, and context events older than the retention window."""
    rejected: int
    rejections: tuple[RejectedRecord, ...]
    detail: str | None


def _describe_write_route(table: TableName, example_record: dict[str, Any]) -> dict[str, Any]:
    """Return the decorator arguments that document a route whose body is a list of records of `table`."""
    success_response = describe_example(WriteResult(1, 0, 0, 0, 0, (), None))
    partial_response = {207: {"model": WriteResult, "description": "Some rows were rejected. The others are stored."}}
    return {
        "response_model": WriteResult,
        "responses": success_response | partial_response,
        "openapi_extra": describe_body([example_record], describe_records(RECORD_MODELS[table])),
    }


_EXAMPLE_EVENT = {"id": "order-1", "player": "p0001", "type": "purchase", "game": "emberwatch", "prop": "crossbow"}
_EXAMPLE_GAME = {"id": "tin-harbour", "name": "Tin Harbour", "price": 19.99, "currency": "USD", "genre": ["Strategy"]}
_EXAMPLE_PROP = {"id": "tin-whistle", "game": "emberwatch", "name": "Tin Whistle", "price": 90, "currency": "GOLD"}
_EXAMPLE_PRICE = {"game": "tin-harbour", "country": ["IN"], "price": 499, "currency": "INR"}


@router.post("/events", **_describe_write_route("events", _EXAMPLE_EVENT))
async def add_events(batcher: AcceptsLimitedGameKey, request: Request) -> Response:
    """Answers once the events are committed. Give each an `id` or a `time`, and a retry stores nothing twice."""
    return await _store_records(batcher, request, "events")


@router.post("/games", **_describe_write_route("games", _EXAMPLE_GAME))
async def upsert_games(batcher: AcceptsLimitedAdminKey, request: Request) -> Response:
    """Sets the keys that each record has. A null clears its column, a restriction too."""
    return await _store_records(batcher, request, "games")


@router.post("/props", **_describe_write_route("props", _EXAMPLE_PROP))
async def upsert_props(batcher: AcceptsLimitedAdminKey, request: Request) -> Response:
    """Sets the keys that each record has. A null clears its column, a restriction too."""
    return await _store_records(batcher, request, "props")


@router.post("/prices", **_describe_write_route("prices", _EXAMPLE_PRICE))
async def upsert_prices(batcher: AcceptsLimitedAdminKey, request: Request) -> Response:
    """Each record replaces the regional price of its item, country and platform. A null `price` removes it."""
    return await _store_records(batcher, request, "prices")


@router.post("/players", **_describe_write_route("players", {"id": "p0001", "country": "DE", "platform": "windows"}))
async def upsert_players(batcher: AcceptsLimitedGameKey, request: Request) -> Response:
    """Sets the keys that each record has. A null clears its column, a restriction too."""
    return await _store_records(batcher, request, "players")


@router.get("/players", response_model=PlayerExport)
async def export_player(batcher: RequiresAdminKey, id: PlayerId) -> PlayerData:
    """All that is stored of one player."""
    return await batcher.run_in_thread(batcher.engine.export, id)


@router.delete("/players", responses=describe_example(ErasureResult(events=108, set_aside_rows=0)))
async def erase_player(batcher: RequiresAdminKey, id: Annotated[PlayerId, Query(examples=["p0050"])]) -> ErasureResult:
    """Erases a player for good. Their earlier and undated rows are dropped if they come again."""
    return await batcher.run_in_thread(batcher.engine.erase, id)


async def _store_records(batcher: RequestBatcher, request: Request, table: TableName) -> Response:
    """Store the body's records in `table`. The status is 207 if some are rejected, and 422 if all are."""
    records = await read_json_body(request)
    if not isinstance(records, list):
        raise InputError(f"The body must be a JSON list of {table}, even of one.")
    if len(records) > MAX_RECORDS:
        raise HTTPException(413, f"The list has {len(records):,} {table}. Send at most {MAX_RECORDS:,} at a time.")
    key = get_key(request)
    write = WriteRequest(records, ColumnOptions(table), key.games)
    try:
        if write.is_shareable and 0 < int(request.headers.get("content-length", 0)) <= _MAX_SHARED_BODY_BYTES:
            check_attribute_name_count(records, table)
            report = await batcher.await_result(
                batcher.get_queue(_store_together, _MAX_SHARED_REQUESTS).submit_input(write)
            )
        else:
            report = await batcher.run_in_thread(_store_alone, batcher.engine, write)
    except ForbiddenRowError as error:
        raise build_scope_error(key, f"write {error}. Nothing was stored") from None
    counts = report.total
    request.app.state.metrics.rejected_rows.labels(table).inc(counts.rejected)
    rejections = tuple(RejectedRecord(rejection.line, rejection.cause) for rejection in report.rejections)
    detail = f"Row {rejections[0].index}: {rejections[0].cause}" if rejections else None
    if not rejections:
        status_code = 200
    elif counts.rejected == len(records):
        status_code = 422
    else:
        status_code = 207
    return build_json_response(WriteResult(**vars(counts), rejections=rejections, detail=detail), status_code)


def _store_together(engine: Engine, requests: list[WriteRequest]) -> list[LoadReport | Exception]:
    return store_requests(engine.home, requests)


def _store_alone(engine: Engine, request: WriteRequest) -> LoadReport:
    check_attribute_name_count(request.records, request.table)
    return store_request(engine.home, request)
