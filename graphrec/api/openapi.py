"""The OpenAPI document: FastAPI's, revised for readers and for generators of clients."""

import re
from dataclasses import is_dataclass
from importlib.metadata import version
from typing import Any, override

import orjson
from fastapi import FastAPI
from fastapi.openapi.constants import REF_TEMPLATE
from fastapi.routing import APIRoute, iter_route_contexts
from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from graphrec.api.auth import requires_admin_key

type JsonObject = dict[str, Any]

_DESCRIPTION = """\
To send a request from this page, press **Authorize** and paste a key, then open an operation and press **Try it out**.
Every example runs on the data of `graphrec demo`. Those that write change the data.

A game server needs two operations: `POST /v1/events` for what players do, and `GET /v1/recommendations/props` or
`/games` for what to offer. To generate a client, fetch `/openapi.json` with any key.
"""
_TAG_DESCRIPTIONS = {
    "recommendations": "Ranked lists of games and props.",
    "data": "Events, players, the catalogue and its prices.",
    "insight": "Why an item is offered, and what is known of a player.",
    "playtime": "Star ratings and forecasts from hours played.",
    "campaigns": "Pins, blocks and rules for some players, and the audience of an item.",
    "experiments": "A/B tests on live traffic.",
    "revenue": "Revenue reports and the global holdout.",
    "status": "Counts, models, strategies and live sources.",
    "health": "Probes and Prometheus metrics.",
}
_OVERRIDE_SCHEMAS = ("ArmPlan", "Campaign", "CampaignBody", "CampaignResponse", "RuleSettings")
"""In these, an absent field inherits the home's setting, so a generated client must not fill in a default."""


class DocumentedApp(FastAPI):
    """An application with graphrec's OpenAPI document. It adds no route that serves the document."""

    def __init__(self, **options: Any) -> None:
        super().__init__(
            title="graphrec",
            summary="Which games should this player see, and which props should we offer now?",
            description=_DESCRIPTION,
            version=version("graphrec"),
            openapi_tags=[{"name": name, "description": text} for name, text in _TAG_DESCRIPTIONS.items()],
            openapi_url=None,
            separate_input_output_schemas=False,
            **options,
        )

    @override
    def openapi(self) -> JsonObject:
        if self.openapi_schema is None:
            routes = [context.original_route for context in iter_route_contexts(self.routes)]
            documented_routes = [route for route in routes if isinstance(route, APIRoute) and route.include_in_schema]
            _revise_document(super().openapi(), documented_routes)
        assert self.openapi_schema is not None
        return self.openapi_schema


def describe_example(value: object) -> dict[int | str, JsonObject]:
    """Return a route's `responses` argument, with `value` as the example of a 200 response."""
    return {200: {"content": {"application/json": {"example": orjson.loads(orjson.dumps(value))}}}}


def describe_body(example: object, body_type: Any = None) -> JsonObject:
    """Return a route's `openapi_extra` argument. `body_type` describes a body that the route reads by itself."""
    content = {"example": example}
    if body_type is not None:
        content["schema"] = TypeAdapter(body_type).json_schema(ref_template=REF_TEMPLATE)
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


class _ResponseSchemaGenerator(GenerateJsonSchema):
    """Describes a dataclass as a response: every field is present, and an inherited one keeps its description."""

    @override
    def dataclass_schema(self, schema: Any) -> JsonObject:
        json_schema = super().dataclass_schema(schema)
        bases: list[Any] = list(filter(is_dataclass, schema["cls"].__bases__))
        for base in bases:
            for name, field in _generate_schemas([base])[base.__name__]["properties"].items():
                json_schema["properties"][name] = field | json_schema["properties"][name]
        return json_schema

    @override
    def field_is_required(self, field: Any, total: bool) -> bool:
        return field["type"] == "dataclass-field" or super().field_is_required(field, total)


def _revise_document(document: JsonObject, routes: list[APIRoute]) -> None:
    schemas = document["components"]["schemas"]
    for route in routes:
        for method in route.methods or ():
            _revise_operation(document["paths"][route.path][method.lower()], route, schemas)
    schemas |= _generate_schemas([route.response_model for route in routes if route.response_model])
    for name, schema in schemas.items():
        _revise_schema(schema, keeps_defaults=name not in _OVERRIDE_SCHEMAS)


def _revise_operation(operation: JsonObject, route: APIRoute, schemas: JsonObject) -> None:
    operation["operationId"] = route.endpoint.__name__
    operation["summary"] = route.endpoint.__name__.replace("_", " ").capitalize()
    if requires_admin_key(route):
        operation["description"] += " Needs an admin key."
    parameters = operation.get("parameters", [])
    parameters.sort(key=lambda parameter: not parameter["required"])
    for parameter in parameters:
        _revise_parameter(parameter)
    if body := operation.get("requestBody"):
        _move_to_components(body["content"]["application/json"], schemas)
    else:
        operation["responses"].pop("413", None)
    if example := route.responses.get(200, {}).get("content", {}).get("application/json"):
        operation["responses"]["200"]["content"]["application/json"] |= example  # FastAPI has dropped its nulls.


def _revise_parameter(parameter: JsonObject) -> None:
    """Give `parameter` one type, as a URL has no null or object, and put its example where Swagger UI reads it."""
    schema = parameter["schema"]
    schema |= schema.pop("anyOf", [{}])[0]
    if examples := schema.pop("examples", None):
        parameter["example"] = examples[0]
    schema.pop("description", None)
    _remove_empty_default(schema)


def _move_to_components(content: JsonObject, schemas: JsonObject) -> None:
    """Move the named schemas that `describe_body` put in the body `content` to `schemas`."""
    schemas |= content["schema"].pop("$defs", {})
    if name := content["schema"].get("title"):
        schemas[name], content["schema"] = content["schema"], {"$ref": REF_TEMPLATE.format(model=name)}


def _generate_schemas(result_types: list[Any]) -> JsonObject:
    """Return the schemas in `result_types` by name. The docstring of a dataclass's field is its description."""
    adapter = TypeAdapter(tuple[*result_types], config=ConfigDict(use_attribute_docstrings=True))  # type: ignore[valid-type]
    schemas: JsonObject = adapter.json_schema(ref_template=REF_TEMPLATE, schema_generator=_ResponseSchemaGenerator)
    return dict(schemas["$defs"])


def _revise_schema(schema: JsonObject, keeps_defaults: bool) -> None:
    """Shorten each property of `schema`: no title, no needless default, and a list of types for a nullable one."""
    for name, field in schema.get("properties", {}).items():
        field.pop("title", None)
        match field.get("anyOf"):
            case [{"type": type, **constraints}, {"type": "null"}] if "enum" not in constraints:
                del field["anyOf"]
                field |= {"type": [type, "null"], **constraints}
        if not keeps_defaults or name in schema.get("required", ()):
            field.pop("default", None)
        _remove_empty_default(field)
        if "description" in field:
            field["description"] = re.sub(r"\bNone\b", "null", field["description"])


def _remove_empty_default(schema: JsonObject) -> None:
    if schema.get("default") in (None, [], {}):
        schema.pop("default", None)
