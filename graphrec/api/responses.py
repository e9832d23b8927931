"""JSON responses, and the description of error responses."""

from collections.abc import Mapping
from typing import Any

import orjson
from fastapi import Response
from pydantic import BaseModel


class ErrorBody(BaseModel):
    """The body of an error response."""

    detail: str


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status_code: {"model": ErrorBody, "description": description}
    for status_code, description in {
        401: "The key is missing or unknown.",
        403: "The key may not do this.",
        404: "The game, item or strategy does not exist, or is not trained.",
        413: "The body is too large.",
        422: "The request is invalid.",
        503: "Neo4j is unavailable. Try again after the seconds in Retry-After.",
    }.items()
}


def build_json_response(content: object, status_code: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Return `content` as JSON. It may hold dataclasses and NumPy values."""
    return Response(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), status_code, headers, "application/json")
