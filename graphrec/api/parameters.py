"""Parameter types, size limits and parsing of requests."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, get_args, get_origin
from urllib.parse import parse_qsl

import orjson
from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from graphrec.errors import InputError
from graphrec.request_types import MAX_N
from graphrec.serving.options import check_unique_keys

MAX_BODY_BYTES = 16 << 20
MAX_RECORDS = 10_000
_MAX_BODY_KEYS, _MAX_BODY_ENTRIES = 100, 4 * MAX_RECORDS

Id = Annotated[str, Field(min_length=1, max_length=512)]
IdList = Annotated[tuple[Id, ...], Field(max_length=MAX_RECORDS)]
ShortIdList = Annotated[tuple[Id, ...], Field(max_length=100)]
Count = Annotated[int, Field(ge=1, le=MAX_N, description="How many to return.")]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]

# Every example in the API's description runs on the data of `graphrec demo`.
PlayerId = Annotated[Id, Field(description="A player's id.", examples=["p0001"])]
GameId = Annotated[Id, Field(description="A game's id.", examples=["emberwatch"])]
PropsGameId = Annotated[Id | None, Field(description="The game whose props are meant. Leave it out for games.")]
Now = Annotated[datetime | None, Field(description="The time that counts as now. By default, the wall clock.")]


async def read_json_body(request: Request) -> Any:
    """Return the decoded JSON body. Raise a 413 error as soon as it is known to exceed `MAX_BODY_BYTES`."""
    return _decode_json(await _read_body(request))


async def read_json_object(request: Request, max_bytes: int) -> dict[str, Any]:
    """Return the body, which must be a JSON object of at most `max_bytes` in which no key is repeated."""
    document = await _read_body(request)
    if len(document) > max_bytes:
        raise HTTPException(413, f"The body is over {max_bytes:,} bytes.")
    if not isinstance(body := _decode_json(document), dict):
        raise InputError("The body must be a JSON object.")
    check_unique_keys(document, "The body")
    return body


async def _read_body(request: Request) -> bytearray:
    too_large_error = HTTPException(413, f"The body is over {MAX_BODY_BYTES >> 20} MB. Send it in parts.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large_error
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large_error
    return body


def _decode_json(body: bytearray) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None


async def parse_body[ParsedModel: BaseModel](model: type[ParsedModel], request: Request) -> ParsedModel:
    """Return the JSON body validated as `model`. A field that is repeated, or is in the query string, is an error."""
    for name in model.model_fields.keys() & request.query_params.keys():
        raise InputError(f"The parameter {name!r} is in the query string. A POST request takes it in the body.")
    document = await _read_body(request)
    body = _decode_json(document)
    if isinstance(body, dict):  # Pydantic builds an error of about 1 KB for each bad key or list entry.
        if len(body) > _MAX_BODY_KEYS:
            raise InputError(f"The body has {len(body):,} keys. The limit is {_MAX_BODY_KEYS}.")
        if sum(len(value) for value in body.values() if isinstance(value, list | dict)) > _MAX_BODY_ENTRIES:
            raise InputError(f"The body's lists are too long. Each may have at most {MAX_RECORDS:,} entries.")
        check_unique_keys(document, "The body")
    try:
        return model.model_validate(body)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


class ParameterParser:
    """Validates the path and query parameters of one route, in one Pydantic call."""

    def __init__(self, fields: Mapping[str, FieldInfo]) -> None:
        """`fields` are the route's parameters by name: plain values, or one model that holds them all."""
        models: dict[str, Any] = {
            name: field.annotation for name, field in fields.items() if _is_model(field.annotation)
        }
        self._model_argument = next(iter(models), None)
        self._model: Any = (
            models[self._model_argument]
            if self._model_argument
            else create_model("Parameters", **{name: (field.annotation, field) for name, field in fields.items()})  # type: ignore[call-overload]
        )
        self._names = frozenset(self._model.model_fields)
        self._list_names = {name for name, field in self._model.model_fields.items() if _is_list(field.annotation)}

    def parse_arguments(self, request: Request) -> dict[str, Any]:
        """Return the route's keyword arguments. Only a parameter that takes a list may be repeated."""
        if not self._names:
            return {}
        pairs = parse_qsl(request.scope["query_string"].decode("latin-1"), keep_blank_values=True)
        values: dict[str, Any] = {}
        for name, value in pairs:
            if name in self._list_names:
                values.setdefault(name, []).append(value)
            elif name in values and (self._model_argument or name in self._names):
                count = sum(other_name == name for other_name, _ in pairs)
                raise InputError(f"The parameter {name!r} takes one value, but is given {count} times.")
            else:
                values[name] = value
        try:
            parameters = self._model.model_validate(values | request.path_params)
        except ValidationError as error:
            raise RequestValidationError([_add_location(entry, request) for entry in error.errors()]) from None
        return {self._model_argument: parameters} if self._model_argument else vars(parameters)


def _is_model(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _is_list(annotation: object) -> bool:
    return get_origin(annotation) in (list, tuple) or any(map(_is_list, get_args(annotation)))


def _add_location(entry: Mapping[str, Any], request: Request) -> dict[str, Any]:
    """Return the validation error `entry`, with "path" or "query" before the parameter's name."""
    return {**entry, "loc": ("path" if entry["loc"][0] in request.path_params else "query", *entry["loc"])}
