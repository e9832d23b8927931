"""Template rendering, console URLs and template filters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Concatenate
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from graphrec.api.batching import RequestBatcher
from graphrec.console.vendor_assets import find_map_style_ids
from graphrec.domain.durations import format_duration
from graphrec.domain.timestamps import to_datetime
from graphrec.engine import Engine
from graphrec.errors import DatabaseError, GraphrecError, InputError, NotFoundError, UnavailableError
from graphrec.evaluation.report.commands import format_evaluate_command
from graphrec.serving.item_lookup import UnknownItemError

ROOT_PATH = "/console"

_EMPTY_STYLE_HASH = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
"""The hash of the empty string: plotly adds empty <style> elements, and fills them by script."""
SECURITY_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE_HASH}; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_STATUS_AND_TITLE = {
    DatabaseError: (500, "The request failed"),
    InputError: (422, "Invalid request"),
    NotFoundError: (404, "Not found"),
    UnavailableError: (503, "Neo4j is unavailable"),
}
_SECONDS_PER_UNIT = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))

type TemplateContext = Mapping[str, Any]
"""A template's variables."""


@dataclass(frozen=True)
class CallResult[Value]:
    """The value or error message of a call, so that one failed card does not fail the whole page."""

    value: Value | None = None
    error: str | None = None
    near_items: tuple[tuple[str, str], ...] = ()
    """If the error is an unknown item, the (id, name) of those that may be meant."""


def try_call[**Arguments, Value](
    function: Callable[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> CallResult[Value]:
    """Return the result of `function`, or its message if it raises `InputError` or `NotFoundError`."""
    try:
        return CallResult(function(*args, **kwargs))
    except UnknownItemError as error:
        return CallResult(error=error.message, near_items=error.near_items)
    except (InputError, NotFoundError) as error:
        return CallResult(error=str(error))


def get_error_status(error: GraphrecError) -> tuple[int, str]:
    """Return the HTTP status and the page title for `error`."""
    matches = (entry for error_type, entry in _STATUS_AND_TITLE.items() if isinstance(error, error_type))
    return next(matches, (500, "The request failed"))


async def render_page[**Arguments](
    request: Request,
    template: str,
    build_context: Callable[Concatenate[Engine, Arguments], TemplateContext],
    *args: Arguments.args,
    **kwargs: Arguments.kwargs,
) -> Response:
    """Return `template` rendered with `build_context(engine, ...)`. Both steps run off the event loop."""
    batcher: RequestBatcher = request.app.state.batcher
    return await batcher.run_in_thread(
        lambda: render_template(request, template, **build_context(batcher.engine, *args, **kwargs))
    )


def render_template(request: Request, template: str, status_code: int = 200, /, **context: Any) -> Response:
    """Return `template` rendered with `context`, as an HTML response with the security headers."""
    page = _templates.get_template(template).render(context, session=getattr(request.state, "session", None))
    return HTMLResponse(page.encode(errors="replace"), status_code, SECURITY_HEADERS)


def build_url(page: str = "", **query: object) -> str:
    """Return the URL of a console page, omitting None values. Ids go in the query, where any character is safe."""
    query_string = urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)
    return f"{ROOT_PATH}/{page}?{query_string}".removesuffix("?")


def build_item_url(id: str, game: str | None, player: str | None = None) -> str:
    """Return the URL of the game `id`, or with `game`, of its prop `id`. The page keeps `player` chosen."""
    return build_url("game" if game is None else "prop", game=game, id=id, player=player or None)


def format_number(value: object) -> object:
    """Return a number with two decimals at most, or three significant digits if under 1. Other values pass through."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    return f"{value:,.2f}".rstrip("0").removesuffix(".") if abs(value) >= 1 else f"{value:.3g}"


def format_money(amount: float | None, currency: str | None = None) -> str:
    """Return an amount with its currency, or "" if `amount` is None."""
    return "" if amount is None else f"{amount:,.2f}".removesuffix(".00") + (f" {currency}" if currency else "")


def format_count(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 row" or "2 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shorten_text(text: str, max_length: int) -> str:
    """Return `text`, or if it has over `max_length` characters, its start and an ellipsis."""
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_age(timestamp: datetime) -> str:
    """Return the time since `timestamp` in the largest whole unit, as in "3 hours ago"."""
    seconds = (datetime.now(UTC) - timestamp).total_seconds()
    for unit, unit_seconds in _SECONDS_PER_UNIT:
        if seconds >= unit_seconds:
            return f"{format_count(int(seconds // unit_seconds), unit)} ago"
    return "just now"


_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_templates.policies["json.dumps_kwargs"] = {}  # Keeps the OpenAPI schema in route order, not sorted.
_templates.globals |= {
    "build_url": build_url,
    "build_item_url": build_item_url,
    "find_map_style_ids": find_map_style_ids,
    "format_evaluate_command": format_evaluate_command,
}
_templates.filters |= {
    "enumerate": enumerate,
    "format_number": format_number,
    "format_money": format_money,
    "format_count": format_count,
    "format_age": format_age,
    "format_duration": format_duration,
    "to_datetime": to_datetime,
    "format_utc": "{:%Y-%m-%d %H:%M} UTC".format,
}
