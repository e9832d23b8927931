"""The player search page, and a player's pages: offers, explanations, what-if events and strategy comparison."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from graphrec.api.parameters import Id
from graphrec.console.form_fields import list_strategy_names
from graphrec.console.pages import CallResult, TemplateContext, render_page, try_call
from graphrec.console.path_layout import compute_path_layout
from graphrec.domain.event_types import LINK_TYPES, MEANINGFUL_TYPES
from graphrec.engine import Engine
from graphrec.explore.event_vocabulary import CheckedEvent
from graphrec.request_types import normalize_placement
from graphrec.serving.options import RequestOptions

_OFFER_COUNT = 10
_SHELF_SIZE = 6
_DEFAULT_COMPARED_STRATEGIES = ("default", "hybridrank", "miml", "popular")
_MAX_COMPARED_STRATEGIES = 6
_EVENT_FIELDS = {"type", "item", "subject", "value", "when", "force"}

router = APIRouter()


class PlayerPageParameters(BaseModel):
    """The player to show, and optionally the game whose props to show."""

    id: Id
    game: Id | None = None


class OfferPageParameters(PlayerPageParameters):
    """The placement, and the fields of the "Why not?" and "What if?" forms. An empty field is ""."""

    placement: str = ""
    why: str = ""
    type: str = ""
    item: str = ""
    subject: str = ""
    value: str = ""
    when: Literal["next", "now"] = "next"
    force: str = ""
    """If not empty, the event is tried even though something in it is unknown."""
    focus: str = ""
    """The form whose answer gets the focus: "placement", "what-if" or "why". By default, the last that has one."""


class ComparisonPageParameters(PlayerPageParameters):
    """The strategies to compare."""

    strategy: list[Id] = Field([])


@router.get("/players")
async def show_player_search(request: Request, q: str = "") -> Response:
    """Return the page of players whose ids start with `q`."""
    return await render_page(request, "players.html", _build_search_context, q.strip())


@router.get("/player")
async def show_player(request: Request, parameters: Annotated[OfferPageParameters, Query()]) -> Response:
    """Return the page of a player's offers, holdings and timeline."""
    return await render_page(request, "player.html", _build_offers_context, parameters)


@router.get("/strategies")
async def compare_strategies(request: Request, parameters: Annotated[ComparisonPageParameters, Query()]) -> Response:
    """Return the page of a player's lists from several strategies."""
    return await render_page(request, "strategies.html", _build_comparison_context, parameters)


def _build_search_context(engine: Engine, q: str) -> TemplateContext:
    """Return the search results. If the catalogue is one game with props, they link to that game's props."""
    catalogue = engine.home.get_catalogue()
    only_game = next(iter(catalogue.games_with_props), None) if len(catalogue.games) == 1 else None
    return {"q": q, "matches": engine.explore.players(q), "game": only_game}


def _build_header_context(engine: Engine, parameters: PlayerPageParameters) -> TemplateContext:
    player_detail = engine.explore.dossier(parameters.id, parameters.game)
    profile = None if parameters.game else engine.portrait(parameters.id)
    return {"parameters": parameters, "player_detail": player_detail, "profile": profile}


def _build_offers_context(engine: Engine, parameters: OfferPageParameters) -> TemplateContext:
    header_context = _build_header_context(engine, parameters)
    player, game, why = parameters.id, parameters.game, parameters.why.strip()
    placement = try_call(normalize_placement, parameters.placement) if parameters.placement.strip() else CallResult()
    last_seen = header_context["player_detail"].last_seen
    what_if = try_call(_check_event, engine, parameters, last_seen) if parameters.type else None
    checked = what_if.value if what_if else None
    is_tried = checked is not None and bool(parameters.force or not checked.problems)
    options = RequestOptions(placement=placement.value, events=[checked.event] if checked and is_tried else [])
    explanation = try_call(engine.explore.explain, player, why, game, **options) if why else None
    explained = explanation.value if explanation else None
    vocabulary = engine.explore.event_vocabulary(game)
    return {
        **header_context,
        "placement": placement,
        "event_parameters": parameters.model_dump(include=_EVENT_FIELDS, exclude_defaults=True) if what_if else {},
        "focus": parameters.focus or ("why" if why else "what-if"),
        "offers": engine.explore.offers(player, game, n=_OFFER_COUNT, placement=placement.value),
        "shelves": () if game else engine.explore.shelves(player, n=_SHELF_SIZE, placement=placement.value),
        "what_if": what_if,
        "what_if_offers": engine.explore.offers(player, game, n=_OFFER_COUNT, **options) if is_tried else None,
        "explanation": explanation,
        "path_layouts": [compute_path_layout(path, player, game) for path in explained.paths] if explained else [],
        "browser_url": engine.explore.browser_url(explained.cypher) if explained and explained.cypher else None,
        "assignment": engine.explore.assignment(player, game, placement=placement.value),
        "event_types": [
            type for type in dict.fromkeys([*vocabulary.types, *sorted(MEANINGFUL_TYPES)]) if type not in LINK_TYPES
        ],
        "subjects_by_type": vocabulary.subjects,
    }


def _check_event(engine: Engine, parameters: OfferPageParameters, last_seen: datetime | None) -> CheckedEvent:
    """Return the form's event, with its problems.

    By default the event is dated one second after `last_seen`: in an old log, the current time would also imply a long
    absence.
    """
    time = (last_seen + timedelta(seconds=1)).isoformat() if last_seen and parameters.when == "next" else ""
    event = {
        "type": parameters.type,
        "time": time,
        "game" if parameters.game is None else "prop": parameters.item,
        "subject": parameters.subject,
        "value": parameters.value,
    }
    nonempty_fields = {name: value.strip() for name, value in event.items() if value.strip()}
    return engine.explore.check_event(parameters.id, nonempty_fields, parameters.game)


def _build_comparison_context(engine: Engine, parameters: ComparisonPageParameters) -> TemplateContext:
    header_context = _build_header_context(engine, parameters)
    trained_strategies = list_strategy_names(engine, parameters.game)
    selected_strategies = list(dict.fromkeys(parameters.strategy)) or [
        name for name in _DEFAULT_COMPARED_STRATEGIES if name in trained_strategies
    ]
    results = {
        name: try_call(engine.explore.offers, parameters.id, parameters.game, strategy=name)
        for name in selected_strategies[:_MAX_COMPARED_STRATEGIES]
    }
    return {
        **header_context,
        "trained_strategies": trained_strategies,
        "results": results,
        "omitted_strategies": selected_strategies[_MAX_COMPARED_STRATEGIES:],
        "max_strategy_count": _MAX_COMPARED_STRATEGIES,
    }
