"""Routes for lists of games and props, similar items, carts, reranking, and the store page."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request
from pydantic import Field

from graphrec.api.auth import AcceptsLimitedGameKey, PublicOnly, RequiresGameKey, check_game_access, has_game_key
from graphrec.api.batching import RequestBatcher
from graphrec.api.list_parameters import InlineHistory, Objective, SharedParameters, StrategyName
from graphrec.api.openapi import describe_body, describe_example
from graphrec.api.parameters import Count, GameId, Id, PropsGameId
from graphrec.api.routing import create_router
from graphrec.domain.reasons import Reason, create_reason
from graphrec.ranking.offers import Offer
from graphrec.request_types import (
    DEFAULT_SCORE_WEIGHT,
    MAX_CART_ITEMS,
    MAX_N,
    Page,
    RankingObjective,
    Recommendations,
    RerankedOffer,
    Reranking,
)
from graphrec.serving.options import build_list_request

router = create_router("recommendations", "/recommendations")

_ItemStrategyName = Annotated[Id, Field(description="Or an item-to-item strategy, such as `hybridrank`.")]


class ListParameters(SharedParameters):
    """The shared parameters, and the length of a list."""

    n: Count = 10


class PagedListParameters(ListParameters):
    """The shared parameters, and the range of ranks to return."""

    offset: int = Field(0, ge=0, lt=MAX_N, description="How many of the top items to skip, for a further page.")


class GameListParameters(PagedListParameters):
    """The parameters of a list of games."""

    strategy: StrategyName = "default"
    with_reasons: bool = Field(True, description="Give each item's reasons, which takes most of the time for props.")


class PropListParameters(GameListParameters):
    """The parameters of a list of one game's props."""

    game: GameId
    by: Objective = "chance"


class GameListBody(GameListParameters, InlineHistory):
    """A request for games, with optional inline events."""


class PropListBody(PropListParameters, InlineHistory):
    """A request for props, with optional inline events."""


class SimilarParameters(PagedListParameters):
    """The parameters of a list of the items that are similar to one game or prop."""

    item: Id | None = Field(None, description="A game, or with `game`, a prop.")
    game: Id | None = Field(
        None, description="The game of the prop `item`. Without `item`, the game itself.", examples=["emberwatch"]
    )
    strategy: _ItemStrategyName = "default"


class CartParameters(PagedListParameters):
    """The parameters of a list of the items that are bought together with a cart's."""

    item: tuple[Id, ...] = Field(
        min_length=1, max_length=MAX_CART_ITEMS, description="Repeat it for each item.", examples=[["emberwatch"]]
    )
    game: PropsGameId = None
    strategy: _ItemStrategyName = "default"


class RerankBody(SharedParameters, InlineHistory):
    """The caller's items, to be put in a player's order."""

    items: tuple[Id, ...] = Field(max_length=MAX_N, description="An id that is repeated comes back once.")
    scores: tuple[Annotated[float, Field(allow_inf_nan=False)], ...] | None = Field(
        None, max_length=MAX_N, description="One for each item, on any scale. Higher is better."
    )
    score_weight: float = Field(DEFAULT_SCORE_WEIGHT, ge=0, le=1, description="At 1, only `scores` count.")
    keep_unknown: bool = Field(False, description="Return an unknown item as ineligible, instead of a 404 error.")
    with_reasons: bool = Field(False, description="Give each eligible item's reasons, which takes longer.")
    game: PropsGameId = None
    strategy: StrategyName = "default"
    by: Objective = "chance"


def _describe_list_example(offer: Offer, reason: Reason, strategy: str) -> dict[int | str, dict[str, Any]]:
    """Return a route's `responses` argument, whose example is a list of `offer` with `reason`."""
    offer = replace(offer, strategy=strategy, reasons=(str(reason),), reason_codes=(reason.to_code(),))
    return describe_example(Recommendations((offer,), strategy, 3, _EXAMPLE_REQUEST_ID))


_EXAMPLE_REQUEST_ID = "6f1c0e5b9d2a4c7e8b3f5a1d2c4e6f80"
_EXAMPLE_GAME = Offer("iron-tide-2", "Iron Tide II", 0.42, (), "default", 19.99, "USD", popup=False)
_EXAMPLE_PROP = Offer("crossbow", "Crossbow", 0.42, (), "default", 900, "GOLD", popup=True)
_create_example_reason = partial(create_reason, item_id="iron-tide", item_name="Iron Tide")
_GAMES_EXAMPLE = _describe_list_example(_EXAMPLE_GAME, _create_example_reason("history", action="played"), "default")
_PROPS_EXAMPLE = _describe_list_example(_EXAMPLE_PROP, create_reason("parts_held", count=2, total=3), "default")
_SIMILAR_EXAMPLE = _describe_list_example(_EXAMPLE_GAME, _create_example_reason("players_also_chose"), "similar")
_CART_EXAMPLE = _describe_list_example(_EXAMPLE_GAME, _create_example_reason("chosen_together"), "bought-together")
_RERANK_EXAMPLE = describe_example(
    Reranking((RerankedOffer(**vars(_EXAMPLE_PROP)),), "default", 3, _EXAMPLE_REQUEST_ID)
)


@router.get("/props", responses=_PROPS_EXAMPLE)
async def recommend_props(
    batcher: AcceptsLimitedGameKey, request: Request, parameters: Annotated[PropListParameters, Query()]
) -> Recommendations:
    """One game's props to offer now. Those worth interrupting the player for have `popup`."""
    return await _serve_list(batcher, request, parameters)


@router.get("/games", responses=_GAMES_EXAMPLE)
async def recommend_games(
    batcher: RequiresGameKey, request: Request, parameters: Annotated[GameListParameters, Query()]
) -> Recommendations:
    """Games for a player, or for a visitor who likes some."""
    return await _serve_list(batcher, request, parameters)


@router.post(
    "/props",
    responses=_PROPS_EXAMPLE,
    openapi_extra=describe_body({"game": "emberwatch", "events": [{"type": "role", "subject": "ranger"}]}),
)
async def query_props(batcher: AcceptsLimitedGameKey, request: Request, body: PropListBody) -> Recommendations:
    """As the GET request, for long lists of candidates, or with events that are not stored."""
    return await _serve_list(batcher, request, body)


@router.post(
    "/games",
    responses=_GAMES_EXAMPLE,
    openapi_extra=describe_body({"events": [{"type": "play", "game": "emberwatch"}]}),
)
async def query_games(batcher: RequiresGameKey, request: Request, body: GameListBody) -> Recommendations:
    """As the GET request, for long lists of candidates, or with events that are not stored."""
    return await _serve_list(batcher, request, body)


@router.get("/similar", responses=_SIMILAR_EXAMPLE)
async def find_similar_items(
    batcher: AcceptsLimitedGameKey,
    public_only: PublicOnly,
    request: Request,
    parameters: Annotated[SimilarParameters, Query()],
) -> Recommendations:
    """Games like one game, or props like one prop. Give `item`, `game` or both."""
    check_game_access(request, parameters.game if parameters.item else None)
    return await _serve_related_items(batcher, batcher.engine.similar, parameters, public_only)


@router.get("/cart", responses=_CART_EXAMPLE)
async def find_cart_items(
    batcher: AcceptsLimitedGameKey,
    public_only: PublicOnly,
    request: Request,
    parameters: Annotated[CartParameters, Query()],
) -> Recommendations:
    """What is bought together with the items in a cart. They count as held, and are not offered."""
    check_game_access(request, parameters.game)
    return await _serve_related_items(batcher, batcher.engine.cart, parameters, public_only)


@router.post(
    "/rerank",
    responses=_RERANK_EXAMPLE,
    openapi_extra=describe_body(
        {"player": "p0001", "game": "emberwatch", "items": ["crossbow", "dragonslayer"], "scores": [12.5, 8]}
    ),
)
async def rerank_items(
    batcher: AcceptsLimitedGameKey, public_only: PublicOnly, request: Request, body: RerankBody
) -> Reranking:
    """Your own items, such as search results, in a player's order. Ineligible ones come last, with their rules."""
    check_game_access(request, body.game)
    return await batcher.run_in_thread(
        batcher.engine.rerank,
        body.items,
        scores=body.scores,
        score_weight=body.score_weight,
        game=body.game,
        player=body.player,
        strategy=body.strategy,
        by=body.by,
        keep_unknown=body.keep_unknown,
        with_reasons=body.with_reasons,
        public_only=public_only,
        **body.to_engine_options(public_only),
    )


@router.get("/shelves")
async def get_shelves(
    batcher: RequiresGameKey, public_only: PublicOnly, parameters: Annotated[ListParameters, Query()]
) -> Page:
    """A store page: titled shelves of up to `n` games each, with no game twice."""
    return await batcher.run_in_thread(
        batcher.engine.shelves, parameters.player, n=parameters.n, **parameters.to_engine_options(public_only)
    )


async def _serve_related_items(
    batcher: RequestBatcher,
    find_items: Callable[..., Recommendations],
    parameters: SimilarParameters | CartParameters,
    public_only: bool,
) -> Recommendations:
    """Return the list that `find_items`, which is `Engine.similar` or `Engine.cart`, gives for `parameters`."""
    return await batcher.run_in_thread(
        find_items,
        parameters.item,
        game=parameters.game,
        n=parameters.n,
        offset=parameters.offset,
        player=parameters.player,
        strategy=parameters.strategy,
        public_only=public_only,
        **parameters.to_engine_options(public_only),
    )


async def _serve_list(batcher: RequestBatcher, request: Request, parameters: GameListParameters) -> Recommendations:
    """Return the list for `parameters`. A request with inline events is validated off the event loop."""
    options = parameters.to_engine_options(await has_game_key(request))
    game = parameters.game if isinstance(parameters, PropListParameters) else None
    check_game_access(request, game)
    by: RankingObjective = parameters.by if isinstance(parameters, PropListParameters) else "chance"
    build_request = partial(
        build_list_request,
        batcher.engine.home.settings,
        parameters.player,
        parameters.n,
        game,
        parameters.strategy,
        by,
        parameters.offset,
        with_reasons=parameters.with_reasons,
        **options,
    )
    recommendations = await batcher.recommend_items(
        await asyncio.to_thread(build_request) if options["events"] else build_request()
    )
    request.app.state.metrics.record_list(recommendations, parameters.strategy)
    return recommendations
