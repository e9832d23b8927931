"""Routes for explanations, upgrade plans, bundle suggestions and player profiles."""

import asyncio
from functools import partial
from typing import Annotated

from fastapi import Query, Request
from pydantic import Field

from graphrec.api.auth import (
    AcceptsLimitedAdminKey,
    AcceptsLimitedGameKey,
    PublicOnly,
    RequiresAdminKey,
    check_game_access,
)
from graphrec.api.batching import RequestBatcher
from graphrec.api.list_parameters import (
    InlineHistory,
    Objective,
    RuleTime,
    SharedParameters,
    StrategyName,
    restrict_time,
)
from graphrec.api.openapi import describe_body
from graphrec.api.parameters import Count, GameId, Id, PlayerId, PropsGameId
from graphrec.api.routing import create_router
from graphrec.domain.plans import PurchasePlan
from graphrec.games.profile import PlayerProfile
from graphrec.props.bundles import BundleSuggestion
from graphrec.request_types import Explanation, RankingQuery, RecommendationRequest
from graphrec.serving.explanation import ExplanationTask
from graphrec.serving.options import build_list_request
from graphrec.serving.tasks import PlanTask, PortraitTask

router = create_router("insight")


class ExplainParameters(SharedParameters):
    """The player and item to explain, and the list that they are ranked in."""

    player: PlayerId
    item: Id = Field(description="A game, or with `game`, a prop.", examples=["emberwatch"])
    game: PropsGameId = None
    strategy: StrategyName = "default"
    by: Objective = "chance"
    with_paths: bool = Field(True, description="Find the paths behind the score, which takes most of the time.")


class ExplainBody(ExplainParameters, InlineHistory):
    """A request for an explanation, with optional inline events."""


_EXAMPLE_BODY = {
    "player": "p0001",
    "game": "emberwatch",
    "item": "crossbow",
    "events": [{"type": "role", "subject": "mage"}],
}


@router.get("/explain")
async def explain_item(
    batcher: AcceptsLimitedGameKey,
    public_only: PublicOnly,
    request: Request,
    parameters: Annotated[ExplainParameters, Query()],
) -> Explanation:
    """Which rules remove a game, or with `game` a prop, from a player's list; or its rank, reasons and paths."""
    return await _explain_item(batcher, public_only, request, parameters)


@router.post("/explain", openapi_extra=describe_body(_EXAMPLE_BODY))
async def query_explanation(
    batcher: AcceptsLimitedGameKey, public_only: PublicOnly, request: Request, body: ExplainBody
) -> Explanation:
    """As the GET request, with events that are not stored."""
    return await _explain_item(batcher, public_only, request, body)


@router.get("/plan")
async def get_plan(
    batcher: AcceptsLimitedGameKey,
    public_only: PublicOnly,
    request: Request,
    player: PlayerId,
    game: GameId,
    prop: Annotated[Id, Query(description="The prop to build.", examples=["dragonslayer"])],
    now: RuleTime = None,
) -> PurchasePlan:
    """The parts of a prop that a player holds, those missing in buying order, and the price left."""
    check_game_access(request, game)
    query = RankingQuery.from_arguments(game, now=restrict_time(now, public_only))
    return await batcher.run_task(PlanTask(RecommendationRequest(player, query), prop, public_only))


@router.get("/portrait")
async def get_portrait(batcher: RequiresAdminKey, player: PlayerId) -> PlayerProfile:
    """A player's tastes, spending level, region and activity."""
    return await batcher.run_task(PortraitTask(RecommendationRequest(player)))


@router.get("/bundles")
async def suggest_bundles(
    batcher: AcceptsLimitedAdminKey,
    request: Request,
    game: GameId,
    n: Count = 10,
    within: Annotated[Id, Query(description="A duration, such as 10m or 1h30m.")] = "10m",
) -> list[BundleSuggestion]:
    """Props that players often buy less than `within` apart. Reads the whole graph."""
    check_game_access(request, game)
    return await batcher.run_in_thread(batcher.engine.bundles, game, n=n, within=within)


async def _explain_item(
    batcher: RequestBatcher, public_only: bool, request: Request, parameters: ExplainParameters
) -> Explanation:
    """Return the explanation for `parameters`. A request with inline events is validated off the event loop."""
    check_game_access(request, parameters.game)
    options = parameters.to_engine_options(public_only)
    build_request = partial(
        build_list_request,
        batcher.engine.home.settings,
        parameters.player,
        game=parameters.game,
        strategy=parameters.strategy,
        by=parameters.by,
        **options,
    )
    list_request = await asyncio.to_thread(build_request) if options["events"] else build_request()
    return await batcher.run_task(ExplanationTask(list_request, parameters.item, public_only, parameters.with_paths))
