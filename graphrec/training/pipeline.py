"""Fitting the strategies of every catalogue on the current graph, into one new version of the model."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from graphrec.domain.durations import SECOND
from graphrec.domain.items import Items
from graphrec.domain.timestamps import get_timestamp
from graphrec.errors import InputError
from graphrec.home.home import Home
from graphrec.home.sharding import open_sharded_graph
from graphrec.learning.demand.baseline import attach_baseline
from graphrec.learning.strategy import TrainingResult
from graphrec.settings import Settings
from graphrec.store.demand_marks import enable_demand_marks
from graphrec.store.model_registry import ModelVersion
from graphrec.store.reads import read_counts
from graphrec.strategies import (
    TrainingOptions,
    describe_ignored_plugins,
    fit_strategies,
    get_strategy,
    list_strategies,
    list_strategy_names,
)
from graphrec.training.plan import TrainingPlan
from graphrec.training.sampling import TrainingSampler


def train_version(home: Home, plan: TrainingPlan, spark: str | None = None) -> ModelVersion:
    """Fit and store a new version, and return its manifest. The version is not promoted.

    With games but no events, only their content is learned, unless `plan` names a strategy that needs events.
    """
    for name in plan.requested_strategies:
        get_strategy(name, for_props=None)  # Rejects an unknown name before any work.
    start_time = time.monotonic()
    if not read_counts(home.graph).events:
        content_result = _fit_without_events(home.get_catalogue().games, plan)
        version = ModelVersion(0, get_timestamp(), 0, round(time.monotonic() - start_time, 1))
        return home.models.add_version(version, {None: content_result}, plan.base_version)
    enable_demand_marks(home.graph)  # Before the events are read, so that each is either read or marked.
    trained: dict[str | None, TrainingResult] = {}
    with open_sharded_graph(home, spark) as sharded_graph:
        sampler = TrainingSampler(home, sharded_graph)
        catalogue = home.get_catalogue()
        for items in (catalogue.games, *map(catalogue.get_props, catalogue.games_with_props)):
            assert items is not None
            names = _select_strategies(plan, items)
            if names:
                options = build_training_options(home.settings, items.game, plan.get_horizon(items.game))
                players, unsampled_shards = sampler.sample_players(items)
                result = fit_strategies(players, names, options, home.progress, unsampled_shards)
                result = attach_baseline(result, players, unsampled_shards)
                trained[items.game] = _add_plugin_outcomes(home, plan, items.game, result)
    _check_requested_strategies(plan.requested_strategies, trained)
    version = ModelVersion(0, get_timestamp(), sampler.event_count, round(time.monotonic() - start_time, 1))
    return home.models.add_version(version, trained, plan.base_version)


def build_training_options(settings: Settings, game: str | None, horizon: int | None) -> TrainingOptions:
    """Return the options for the props of `game`, or with None for the games. `horizon` overrides the setting."""
    configured_horizon = settings.props[game].horizon if game in settings.props else None
    budget_seconds = settings.train.budget / SECOND
    return TrainingOptions(settings.seed, budget_seconds, settings.games.picks, horizon or configured_horizon)


def _fit_without_events(games: Items, plan: TrainingPlan) -> TrainingResult:
    """Fit the strategies that need no events. Raise `InputError` if `plan` names any other, or there are no games."""
    fitters = {spec.name: fit for spec in list_strategies(for_props=False) if (fit := spec.fit_without_events)}
    planned_names = set(plan.requested_strategies).union(*plan.inherited_strategies.values())
    if not len(games) or not planned_names <= fitters.keys():
        raise InputError("There are no events to learn from. Run `graphrec load` first.")
    note = "There are no events yet, so lists go by the catalogue's content alone. Train again after loading some."
    return TrainingResult(
        {name: fitters[name](games) for name in _select_strategies(plan, games) if name in fitters}, (note,)
    )


def _add_plugin_outcomes(home: Home, plan: TrainingPlan, game: str | None, result: TrainingResult) -> TrainingResult:
    """Return `result` with the serving model of each plug-in that failed, and notes on those that are not trained."""
    models, notes = dict(result.models), list(result.notes)
    version = home.models.get_serving_version() if result.errors else None
    if version and not version.is_outdated and (part := version.find_part(game)):
        for name in sorted(result.errors.keys() & part.files.keys()):
            models[name] = home.models.load_model(version.number, game, part.files[name])
            notes.append(f"{name} keeps the model that it had.")
    for name in sorted(set(plan.inherited_strategies.get(game, ())).difference(list_strategy_names(game is not None))):
        notes.append(f"The plug-in {name!r} is no longer installed, so this model lacks it.")
    return replace(result, models=models, notes=(*notes, *describe_ignored_plugins().values()))


def _select_strategies(plan: TrainingPlan, items: Items) -> list[str]:
    """Return the names of the strategies to fit for one catalogue, in registry order."""
    names = {*plan.requested_strategies, *plan.inherited_strategies.get(items.game, ())}
    return [
        spec.name
        for spec in list_strategies(for_props=not items.are_games)
        if spec.name in names or (plan.includes_defaults and spec.is_trained_by_default)
    ]


def _check_requested_strategies(names: Sequence[str], trained: Mapping[str | None, TrainingResult]) -> None:
    for name in names:
        errors = [result.errors[name] for result in trained.values() if name in result.errors]
        if errors and all(name in result.errors or name not in result.models for result in trained.values()):
            raise InputError(errors[0])
    missing_names = set(names).difference(*(result.models for result in trained.values()))
    if missing_names:
        notes = " ".join(note for result in trained.values() for note in result.notes)
        raise InputError(f"The data does not allow {', '.join(sorted(missing_names))}. {notes}".strip())
