"""The route that finds the players who are most likely to buy an item."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from typing import Any

from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field

from graphrec.api.auth import AcceptsLimitedAdminKey, check_game_access
from graphrec.api.openapi import describe_body
from graphrec.api.parameters import Id, Now, PropsGameId
from graphrec.api.routing import create_router

router = create_router("campaigns")

_MAX_PLAYERS = 100_000
_AUDIENCE_POOL = ThreadPoolExecutor(1, "graphrec-audience")
"""Audiences take turns here, so that they occupy none of the threads that serve lists and events."""


class AudienceBody(BaseModel):
    """The item, and which players may be in its audience."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    item: Id = Field(description="A game, or with `game`, a prop.")
    game: PropsGameId = None
    n: int = Field(1000, ge=1, le=_MAX_PLAYERS, description="How many players.")
    conditions: dict[str, Any] | None = Field(None, description="Conditions on players, as in a campaign.")
    holdout_fraction: float = Field(0, ge=0, lt=1, description="The fraction to mark as not to be contacted.")
    now: Now = None


class AudienceMember(BaseModel):
    """One player of an audience."""

    player: str
    rank: int
    score: float
    last_seen: datetime | None
    holdout: bool


class AudienceResponse(BaseModel):
    """An audience, best first."""

    item: str
    game: str | None
    players: list[AudienceMember]


@router.post(
    "/audiences",
    response_model=AudienceResponse,
    openapi_extra=describe_body({"item": "dragonslayer", "game": "emberwatch", "n": 100}),
)
async def select_audience(batcher: AcceptsLimitedAdminKey, request: Request, body: AudienceBody) -> dict[str, Any]:
    """The players most likely to buy an item, counted from now. Reads the whole graph."""
    check_game_access(request, body.game)
    run_engine = partial(batcher.engine.audience, **dict(body))
    players = await asyncio.get_running_loop().run_in_executor(_AUDIENCE_POOL, lambda: run_engine().to_pylist())
    return {"item": body.item, "game": body.game, "players": players}
