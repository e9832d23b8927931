"""The game search page, and the pages of a game and a prop."""

from fastapi import APIRouter, Request, Response

from graphrec.api.batching import RequestBatcher
from graphrec.api.parameters import Id
from graphrec.api.responses import build_json_response
from graphrec.console import charts
from graphrec.console.pages import TemplateContext, render_page, try_call
from graphrec.console.tree_layout import compute_tree_layout
from graphrec.engine import Engine

_SIMILAR_GAME_COUNT = 12
_SUGGESTION_COUNT = 12

router = APIRouter()


@router.get("/games")
async def show_game_search(request: Request, q: str = "", player: str = "") -> Response:
    """Return the page of games that match `q`. Its links keep `player` chosen."""
    return await render_page(request, "games.html", _build_search_context, q.strip(), player.strip())


@router.get("/game")
async def show_game(request: Request, id: Id, q: str = "", player: str = "") -> Response:
    """Return a game's page, with its props that match `q`. Its links keep `player` chosen."""
    return await render_page(request, "game.html", _build_game_context, id, q.strip(), player.strip())


@router.get("/prop")
async def show_prop(request: Request, game: Id, id: Id, player: str = "") -> Response:
    """Return a prop's page, with the progress of `player` if one is given."""
    return await render_page(request, "prop.html", _build_prop_context, game, id, player.strip())


@router.get("/suggestions")
async def suggest_items(request: Request, q: str = "", game: Id | None = None) -> Response:
    """Return [id, name] pairs that match `q`, for autocompletion of item ids."""
    batcher: RequestBatcher = request.app.state.batcher
    matches = await batcher.run_in_thread(batcher.engine.explore.search, q, game, _SUGGESTION_COUNT)
    return build_json_response([(match.item.id, match.name) for match in matches.first])


def _build_search_context(engine: Engine, q: str, player: str) -> TemplateContext:
    return {"q": q, "player": player or None, "matches": engine.explore.search(q)}


def _build_game_context(engine: Engine, id: str, q: str, player: str) -> TemplateContext:
    item_detail = engine.explore.listing(id)
    histogram = try_call(engine.playtime.histogram, id).value
    return {
        "item_detail": item_detail,
        "similar": engine.similar(id, n=_SIMILAR_GAME_COUNT),
        "histogram": histogram,
        "chart": charts.plot_playtime(histogram) if histogram and any(histogram.players) else None,
        "q": q,
        "player": player or None,
        "matches": engine.explore.search(q, id),
    }


def _build_prop_context(engine: Engine, game: str, id: str, player: str) -> TemplateContext:
    player_exists = bool(player) and engine.explore.has_player(player)
    tree = engine.explore.upgrade_tree(id, game=game, player=player if player_exists else None)
    plan = engine.plan(player, id, game=game) if player_exists else None
    return {
        "item_detail": engine.explore.listing(id, game),
        "player": player,
        "tree": tree,
        "layout": compute_tree_layout(tree),
        "plan": plan,
        "removals": engine.explore.removals(player, [step.id for step in plan.missing], game) if plan else {},
    }
