"""Routes for playtime ratings. Recommendations by percentile use the games route with `strategy=playtime`."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query, Request

from graphrec.api.auth import AcceptsLimitedGameKey, PublicOnly, RequiresAdminKey, check_game_access
from graphrec.api.openapi import describe_example
from graphrec.api.parameters import Amount, Count, GameId, Id, PlayerId
from graphrec.api.routing import create_router
from graphrec.games.playtime import PlaytimeForecast, PlaytimeHistogram, PlaytimeOverview

router = create_router("playtime", "/playtime")


@dataclass(frozen=True)
class StarRating:
    """A rating from 1 to 5."""

    stars: int


@router.get("/stars", responses=describe_example(StarRating(4)))
async def get_playtime_stars(
    batcher: AcceptsLimitedGameKey,
    public_only: PublicOnly,
    request: Request,
    game: GameId,
    hours: Annotated[Amount, Query(description="The hours played in all.", examples=[12.5])],
) -> StarRating:
    """One to five stars, by where these hours fall among the game's players."""
    check_game_access(request, game)
    return StarRating(await batcher.run_in_thread(batcher.engine.playtime.stars, game, hours, public_only=public_only))


@router.get("/predict")
async def predict_playtime(
    batcher: AcceptsLimitedGameKey,
    public_only: PublicOnly,
    request: Request,
    player: PlayerId,
    game: Annotated[
        list[Id], Query(max_length=1000, description="Repeat it for each game.", examples=[["emberwatch"]])
    ],
) -> list[PlaytimeForecast]:
    """The hours and stars that a player would give each of some games."""
    for game_id in game:
        check_game_access(request, game_id)
    return await batcher.run_in_thread(batcher.engine.playtime.predict, player, game, public_only=public_only)


@router.get("/histogram")
async def get_playtime_histogram(
    batcher: AcceptsLimitedGameKey, public_only: PublicOnly, request: Request, game: GameId
) -> PlaytimeHistogram:
    """A game's log hours, with the five curves that are its stars."""
    check_game_access(request, game)
    return await batcher.run_in_thread(batcher.engine.playtime.histogram, game, public_only=public_only)


@router.get("/overview")
async def get_playtime_overview(batcher: RequiresAdminKey, n: Count = 10) -> PlaytimeOverview:
    """Top games by owners and by hours, and games bought but never played. Reads the whole graph."""
    return await batcher.run_in_thread(batcher.engine.playtime.overview, n)
