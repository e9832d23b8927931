"""The options that every command which ranks items takes, declared once."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from graphrec.errors import InputError

if TYPE_CHECKING:
    from graphrec.serving.options import RequestOptions

NowOption = Annotated[
    datetime | None,
    typer.Option(parser=datetime.fromisoformat, metavar="TIME", help="The time that counts as now, in ISO 8601."),
]


def _build_list_option(help_text: str) -> Any:
    return typer.Option(help=f"{help_text} May be repeated.")


@dataclass(frozen=True)
class SharedOptions:
    """The parsed values of the shared options. Each field is one option."""

    placement: Annotated[str | None, typer.Option(help="Where the list is shown, such as shop or popup.")] = None
    liked: Annotated[list[str] | None, _build_list_option("An item that a visitor likes.")] = None
    event: Annotated[
        list[str] | None,
        typer.Option(
            metavar="JSON", help='Counted and not stored, such as {"type": "view", "game": "go"}. May be repeated.'
        ),
    ] = None
    country: Annotated[str | None, typer.Option(help="Replaces the player's stored one.")] = None
    platform: Annotated[str | None, typer.Option(help="Replaces the player's stored one.")] = None
    age: Annotated[float | None, typer.Option(min=0, help="Replaces the player's stored one.")] = None
    exclude: Annotated[list[str] | None, _build_list_option("An item to leave out.")] = None
    candidate: Annotated[list[str] | None, _build_list_option("Choose only among these.")] = None
    tag: Annotated[list[str] | None, _build_list_option("Only items with this tag.")] = None
    any_tag: Annotated[list[str] | None, _build_list_option("Only items with one of these tags.")] = None
    without_tag: Annotated[list[str] | None, _build_list_option("No items with this tag.")] = None
    min_price: Annotated[float | None, typer.Option(min=0, help="The lowest price, inclusive.")] = None
    max_price: Annotated[float | None, typer.Option(min=0, help="The highest price, inclusive.")] = None
    currency: Annotated[
        str | None, typer.Option(help="Alone, only items priced in it. With a price limit, that limit's currency.")
    ] = None
    item_conditions: Annotated[
        str | None, typer.Option(metavar="JSON", help='On item properties, such as {"critic_score": {"min": 80}}.')
    ] = None
    properties: Annotated[
        list[str] | None, typer.Option(metavar="NAME,...", help="Item properties to return with each item.")
    ] = None
    now: NowOption = None

    def to_engine_options(self) -> RequestOptions:
        """Return the options as keyword arguments of the engine's methods."""
        from graphrec.domain.eligibility import Filters
        from graphrec.serving.options import build_profile, parse_item_conditions

        filters = Filters(
            exclude=self.exclude or (),
            candidates=self.candidate,
            tags=self.tag or (),
            any_tags=self.any_tag or (),
            without_tags=self.without_tag or (),
            min_price=self.min_price,
            max_price=self.max_price,
            currency=self.currency,
            item_conditions=parse_item_conditions(self.item_conditions),
        )
        return {
            "filters": filters,
            "liked": self.liked or (),
            "events": [decode_json_object(document, "--event") for document in self.event or ()],
            "profile": build_profile(self.country, self.platform, self.age),
            "properties": self.properties or (),
            "placement": self.placement,
            "now": self.now,
        }


def decode_json_object(document: str, subject: str) -> dict[str, Any]:
    """Return the decoded `document`. Raise `InputError`, naming `subject`, unless it is one JSON object."""
    from graphrec.serving.options import decode_json

    if not isinstance(decoded := decode_json(document, subject), dict):
        raise InputError(f"{subject} must be a JSON object, not {document.strip()[:40]!r}.")
    return decoded


def add_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with its keyword-only parameter `shared` replaced by one option per `SharedOptions` field."""
    shared_parameters = inspect.signature(SharedOptions).parameters
    own_parameters = [
        parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "shared"
    ]

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        shared = SharedOptions(**{name: arguments.pop(name) for name in shared_parameters})
        command(shared=shared, **arguments)

    keyword_parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in shared_parameters.values()]
    run_command.__signature__ = inspect.Signature([*own_parameters, *keyword_parameters])  # type: ignore[attr-defined]
    return run_command
