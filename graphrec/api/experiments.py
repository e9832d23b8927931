"""Routes that list, start, stop and report on experiments."""

from typing import Annotated

from fastapi import Path

from graphrec.api.auth import RequiresAdminKey
from graphrec.api.openapi import describe_body
from graphrec.api.parameters import Now
from graphrec.api.routing import create_router
from graphrec.engine.experiments import ExperimentReport, StartedExperiment
from graphrec.experiments.config import Experiment, ExperimentPlan
from graphrec.experiments.overrides import Identifier

router = create_router("experiments", "/experiments")

_Name = Annotated[Identifier, Path(description="The experiment's name.", examples=["popup-order"])]
_EXAMPLE_ARMS = [{"name": "control", "strategy": "own-shop"}, {"name": "graphrec", "strategy": "default"}]


class StartExperimentBody(ExperimentPlan):
    """An experiment plan and its start time."""

    now: Now = None


@router.get("")
async def list_experiments(batcher: RequiresAdminKey) -> list[Experiment]:
    """Every experiment, oldest first."""
    return await batcher.run_in_thread(batcher.engine.experiments.list)


@router.post("", openapi_extra=describe_body({"name": "spring", "game": "emberwatch", "arms": _EXAMPLE_ARMS}))
async def start_experiment(batcher: RequiresAdminKey, body: StartExperimentBody) -> StartedExperiment:
    """Shares out requests among arms, and estimates how many players that needs. Reads the whole graph."""
    return await batcher.run_in_thread(batcher.engine.experiments.start, **dict(body))


@router.get("/{name}/report")
async def get_experiment_report(batcher: RequiresAdminKey, name: _Name, now: Now = None) -> ExperimentReport:
    """Net revenue per assigned player and the other measures, with intervals, by arm and by segment."""
    return await batcher.run_in_thread(batcher.engine.experiments.report, name, now=now)


@router.post("/{name}/stop")
async def stop_experiment(batcher: RequiresAdminKey, name: _Name, now: Now = None) -> Experiment:
    """Everyone gets the usual lists again."""
    return await batcher.run_in_thread(batcher.engine.experiments.stop, name, now=now)
