"""Routes that report revenue, and that read and set the global holdout."""

from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, ConfigDict, Field

from graphrec.api.auth import AcceptsLimitedAdminKey, RequiresAdminKey, check_game_access
from graphrec.api.openapi import describe_body
from graphrec.api.parameters import Id, Now
from graphrec.api.routing import create_router
from graphrec.experiments.holdout import MAX_HOLDOUT_FRACTION, MIN_HOLDOUT_FRACTION, Holdout
from graphrec.experiments.revenue_results import RevenueReport

router = create_router("revenue")


class RevenueParameters(BaseModel):
    """The purchases that a revenue report covers."""

    model_config = ConfigDict(extra="forbid")

    game: Id | None = Field(None, description="Only this game and its props.")
    start_time: str | None = Field(None, description="The first moment, in ISO 8601.")
    end_time: str | None = Field(None, description="The first moment after the period, in ISO 8601.")


class HoldoutBody(BaseModel):
    """The global holdout's new fraction."""

    model_config = ConfigDict(extra="forbid")

    fraction: float = Field(
        strict=True, description=f"Of all players, from {MIN_HOLDOUT_FRACTION} to {MAX_HOLDOUT_FRACTION}. 0 stops it."
    )
    now: Now = None


@router.get("/revenue")
async def get_revenue(
    batcher: AcceptsLimitedAdminKey, request: Request, parameters: Annotated[RevenueParameters, Query()]
) -> RevenueReport:
    """Real money by day, item, placement and campaign, and the gain over the holdout. Reads the whole graph."""
    check_game_access(request, parameters.game)
    return await batcher.run_in_thread(batcher.engine.revenue, **dict(parameters))


@router.get("/holdout")
async def get_holdout(batcher: RequiresAdminKey) -> Holdout:
    """The fraction of players who always get the studio's own shop, and its history."""
    return await batcher.run_in_thread(batcher.engine.experiments.get_holdout)


@router.put("/holdout", openapi_extra=describe_body({"fraction": 0.1}))
async def set_holdout(batcher: RequiresAdminKey, body: HoldoutBody) -> Holdout:
    """Starts the global holdout, or changes its fraction."""
    return await batcher.run_in_thread(batcher.engine.experiments.set_holdout, **dict(body))


@router.delete("/holdout")
async def stop_holdout(batcher: RequiresAdminKey, now: Now = None) -> Holdout:
    """Everyone gets lists again. Reports still know who was held out, and when."""
    return await batcher.run_in_thread(batcher.engine.experiments.set_holdout, 0, now=now)
