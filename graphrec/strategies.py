"""Lookup in the two registries and among plug-ins, and the training loop that training and evaluation share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from graphrec.domain.players import Players
from graphrec.errors import InputError
from graphrec.games.registry import STRATEGIES as GAME_STRATEGIES
from graphrec.games.two_stage.training_run import GameTrainingRun
from graphrec.learning.memory import release_free_memory
from graphrec.learning.strategy import Model, StrategySpec, TrainingResult, TrainingRun
from graphrec.learning.strategy_error import StrategyError
from graphrec.learning.unsampled import NO_SHARDS, UnsampledShards
from graphrec.plugins.discovery import list_entry_points
from graphrec.plugins.model import PluginModel
from graphrec.progress import Progress, ignore_progress
from graphrec.props.features.vocabulary import FeatureFlags
from graphrec.props.registry import STRATEGIES as PROP_STRATEGIES
from graphrec.props.training import PropTrainingRun
from graphrec.similarity.training import GAME_SIMILARITY, PROP_SIMILARITY

_BUILT_IN_STRATEGIES: dict[bool, tuple[StrategySpec[Any], ...]] = {
    False: (*GAME_STRATEGIES, GAME_SIMILARITY),
    True: (*PROP_STRATEGIES, PROP_SIMILARITY),
}
"""By `for_props`. Each registry is followed by `similar`, which is built on both packages."""
_BUILT_IN_NAMES = frozenset(
    {"catalogue", "exploration", "ineligible", "own-shop", "pinned", "tags"}  # Responses report these too.
    | {spec.name for specs in _BUILT_IN_STRATEGIES.values() for spec in specs}
)
_PLUGIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}")
"""It becomes part of a file's name."""


@dataclass(frozen=True)
class TrainingOptions:
    """The options of a training run."""

    seed: int = 0
    budget_seconds: float = 240
    """For games: the time to spend, in seconds. It is compared with estimates, never with the clock."""
    picks: Sequence[str] = ()
    """For games: the ids of the editor's picks, in order."""
    horizon: int | None = None
    """For props: the prediction horizon in microseconds, or None to choose it from the data."""
    feature_flags: FeatureFlags = field(default_factory=FeatureFlags)
    """For props: the feature families to use."""


def list_strategies(for_props: bool | None) -> tuple[StrategySpec[Any], ...]:
    """Return the strategies for props (True), for games (False), or both, games first (None). Plug-ins come last."""
    if for_props is None:
        return (*list_strategies(for_props=False), *list_strategies(for_props=True))
    plugin_specs = (
        StrategySpec(name, partial(PluginModel.fit, name), is_trained_by_default=True, uses_dataset=False)
        for name in list_plugin_names()
    )
    return (*_BUILT_IN_STRATEGIES[for_props], *plugin_specs)


def is_built_in(name: str) -> bool:
    """Return True if graphrec itself uses `name` for a strategy, of games or of props."""
    return name in _BUILT_IN_NAMES


def list_plugin_names() -> list[str]:
    """Return the sorted names of the installed plug-ins, without the ignored ones. None of them is imported."""
    ignored_plugins = describe_ignored_plugins()
    return [name for name in list_entry_points() if name not in ignored_plugins]


def describe_ignored_plugins() -> dict[str, str]:
    """Return, by name, a message for each installed plug-in whose name is invalid or belongs to graphrec."""
    return {
        name: f"The plug-in {name!r} ({entry_points[0].value}) is ignored. Give it a name that graphrec does not use, "
        "of up to 60 letters, digits, - and _."
        for name, entry_points in list_entry_points().items()
        if is_built_in(name) or not _PLUGIN_NAME.fullmatch(name)
    }


def list_strategy_names(for_props: bool | None) -> list[str]:
    """Return the distinct names in `list_strategies(for_props)`, in order."""
    return list(dict.fromkeys(spec.name for spec in list_strategies(for_props)))


def get_strategy(name: str, for_props: bool | None, catalogue_label: str | None = None) -> StrategySpec[Any]:
    """Return the first strategy called `name` in `list_strategies(for_props)`.

    If there is none, raise an `InputError` that lists the known names. `catalogue_label` replaces "games" or "props"
    in its message.
    """
    for spec in list_strategies(for_props):
        if spec.name == name:
            return spec
    scope = "" if for_props is None else f" for {catalogue_label or _get_catalogue_label(for_props)}"
    raise InputError(f"There is no strategy {name!r}{scope}. There are: {', '.join(list_strategy_names(for_props))}.")


def fit_strategies(
    players: Players,
    names: Sequence[str],
    options: TrainingOptions,
    progress: Progress = ignore_progress,
    shards: UnsampledShards = NO_SHARDS,
) -> TrainingResult:
    """Return the models of the named strategies for the catalogue `players.items`, in the order of `names`.

    A strategy that the data does not support is omitted, and the notes give the cause. So is a plug-in that fails.
    """
    for_props = not players.items.are_games
    specs = [get_strategy(name, for_props) for name in names]
    run = _create_run(players, specs, options, progress, shards)
    models: dict[str, Model] = {}
    errors = {}
    for index, spec in enumerate(specs):
        progress(f"Training {spec.name} for {_get_catalogue_label(for_props)}", index, len(specs))
        release_free_memory()
        try:
            model = spec.fit_model(run)
        except StrategyError as error:
            errors[spec.name] = str(error)
        else:
            if model is not None:
                models[spec.name] = model
    notes = [*run.collect_notes(models.keys()), *errors.values()]
    if shards.share and any(spec.uses_dataset and spec.name in models for spec in specs):
        notes.append(
            f"Held a sample of {len(players):,} players, {1 - shards.share:.1%}. The others were read in shards."
        )
    return TrainingResult(models, tuple(notes), run.validation_ndcg, run.horizon, errors)


def _create_run(
    players: Players,
    specs: Sequence[StrategySpec[Any]],
    options: TrainingOptions,
    progress: Progress,
    shards: UnsampledShards,
) -> TrainingRun:
    if players.items.are_games:
        return GameTrainingRun(players, shards, specs, options.seed, progress, options.budget_seconds, options.picks)
    return PropTrainingRun(players, shards, specs, options.seed, progress, options.horizon, options.feature_flags)


def _get_catalogue_label(for_props: bool) -> str:
    return "props" if for_props else "games"
