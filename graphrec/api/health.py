"""Routes for liveness, readiness and the OpenAPI schema."""

from fastapi import APIRouter, Request, Response

from graphrec.api.auth import AcceptsLimitedGameKey
from graphrec.api.responses import build_json_response

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def check_liveness() -> dict[str, str]:
    """The process lives. Needs no key."""
    return {"status": "ok"}


@router.get("/readyz", responses={503: {"description": "Neo4j does not answer, or its disk is full."}})
async def check_readiness(request: Request) -> dict[str, str]:
    """Neo4j answers, so requests can be served. Needs no key."""
    batcher = request.app.state.batcher
    if not await batcher.is_ready():
        raise batcher.build_unavailable_error()
    return {"status": "ready"}


@router.get("/openapi.json", include_in_schema=False)
async def get_openapi_schema(_: AcceptsLimitedGameKey, request: Request) -> Response:
    """Return the OpenAPI schema. Requires a key."""
    return build_json_response(request.app.openapi())
