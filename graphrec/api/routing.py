"""The class of the API's routes, which parses their arguments and encodes their results."""

from collections.abc import Callable, Coroutine
from typing import Any, override

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from graphrec.api.parameters import ParameterParser, parse_body
from graphrec.api.responses import ERROR_RESPONSES, build_json_response


class ApiRoute(APIRoute):
    """A route that FastAPI declares and documents, but calls without its general solver of dependencies.

    That solver would take over a third of the HTTP layer's time. So each dependency must be an async callable of the
    request alone, and a declared body must be a Pydantic model. The order is: dependencies, parameters, body. A result
    other than a `Response` is encoded as JSON, with no validation against its annotation.
    """

    @override
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        dependant, endpoint = self.dependant, self.endpoint
        dependencies: dict[Any, Any] = {dependency.name: dependency.call for dependency in dependant.dependencies}
        parser = ParameterParser(
            {field.name: field.field_info for field in (*dependant.path_params, *dependant.query_params)}
        )
        body_models: dict[str, Any] = {field.name: field.field_info.annotation for field in dependant.body_params}

        async def handle_request(request: Request) -> Response:
            arguments = {name: await dependency(request) for name, dependency in dependencies.items()}
            arguments |= parser.parse_arguments(request)
            for name, model in body_models.items():
                arguments[name] = await parse_body(model, request)
            if dependant.request_param_name:
                arguments[dependant.request_param_name] = request
            result = await endpoint(**arguments)
            return result if isinstance(result, Response) else build_json_response(result)

        return handle_request


def create_router(tag: str, prefix: str = "") -> APIRouter:
    """Return a router of `ApiRoute`s under /v1 and `prefix`, which the OpenAPI document groups under `tag`."""
    return APIRouter(prefix=f"/v1{prefix}", tags=[tag], route_class=ApiRoute, responses=ERROR_RESPONSES)
