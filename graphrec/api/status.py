"""Routes that read the state of the home: its counts, models, strategies and live sources."""

from fastapi import Request

from graphrec.api.auth import AcceptsLimitedAdminKey, RequiresAdminKey, check_game_access
from graphrec.api.parameters import PropsGameId
from graphrec.api.routing import create_router
from graphrec.engine.models import ListedModel
from graphrec.engine.strategies import StrategyInfo
from graphrec.home.status import Status
from graphrec.store.sources import SourceStatus

router = create_router("status")


@router.get("/status")
async def get_status(batcher: RequiresAdminKey) -> Status:
    """Counts, and the serving model."""
    return await batcher.run_in_thread(batcher.engine.status)


@router.get("/models")
async def list_models(batcher: RequiresAdminKey) -> list[ListedModel]:
    """The latest versions of the model and the serving one, oldest first."""
    return await batcher.run_in_thread(batcher.engine.models.list)


@router.get("/strategies")
async def list_strategies(
    batcher: AcceptsLimitedAdminKey, request: Request, game: PropsGameId = None
) -> list[StrategyInfo]:
    """Each strategy, and whether a request can name it now."""
    check_game_access(request, game)
    return await batcher.run_in_thread(batcher.engine.strategies.list, game)


@router.get("/sources")
async def list_sources(batcher: RequiresAdminKey) -> list[SourceStatus]:
    """Each live source, with its state, lag and row counts."""
    return await batcher.run_in_thread(batcher.engine.sync.sources)
