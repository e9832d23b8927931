"""The FastAPI application: its routers, and the mapping from exceptions to responses."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect

from graphrec.api import (
    audiences,
    campaigns,
    experiments,
    explain,
    health,
    metrics,
    playtime,
    recommendations,
    revenue,
    status,
    writes,
)
from graphrec.api.batching import RequestBatcher
from graphrec.api.openapi import DocumentedApp
from graphrec.api.responses import build_json_response
from graphrec.engine import Engine
from graphrec.errors import DatabaseError, GraphrecError, InputError, NotFoundError, UnavailableError

_STATUS_CODES = {DatabaseError: 500, InputError: 422, NotFoundError: 404, UnavailableError: 503}


def create_app(engine: Engine) -> FastAPI:
    """Return the API application. Create `engine` with `retry_timeout=0`, so that an outage fails fast."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        engine.keys.ensure_admin_key()
        with engine.serving.run_background_tasks(), RequestBatcher(engine) as app.state.batcher:
            yield

    app = DocumentedApp(
        lifespan=lifespan,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Each request would look for a provider.
        exception_handlers={
            GraphrecError: _handle_engine_error,
            RequestValidationError: _handle_validation_error,
            ClientDisconnect: _handle_disconnect,
        },
    )
    # Routes are matched in this order, so the busiest come first. `include_router` would match each request twice.
    for module in (recommendations, writes, explain, playtime, campaigns, audiences, experiments, revenue, status):
        app.router.routes += module.router.routes
    app.include_router(health.router)
    app.include_router(metrics.router)
    app.state.metrics = metrics.ApiMetrics()
    app.add_middleware(metrics.LatencyMiddleware, metrics=app.state.metrics)
    return app


async def _handle_engine_error(request: Request, error: GraphrecError) -> Response:
    status_code = next((code for error_type, code in _STATUS_CODES.items() if isinstance(error, error_type)), 500)
    headers = {"Retry-After": "2"} if status_code == 503 else None
    return build_json_response({"detail": str(error)}, status_code, headers)


async def _handle_disconnect(request: Request, error: ClientDisconnect) -> Response:
    """The connection closed or timed out before the body ended. Only the metrics see this response."""
    return build_json_response({"detail": "The body is incomplete."}, 408)


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    """Return a 422 response with the location and message of the first 10 errors. The input is not echoed."""
    messages = [f"{'.'.join(map(str, entry['loc']))}: {entry['msg']}" for entry in error.errors()[:10]]
    detail = "; ".join(messages).encode(errors="replace").decode()
    return build_json_response({"detail": detail}, 422)
