"""What a training run fits for each catalogue: the strategies and the horizon."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from graphrec.games.shelves import SIMILAR_STRATEGY
from graphrec.settings import Settings
from graphrec.store.model_registry import ModelVersion


@dataclass(frozen=True)
class TrainingPlan:
    """The strategies and horizons of one training run. Horizons are in microseconds, and the games' key is None."""

    requested_strategies: Sequence[str] = ()
    """Fitted for every catalogue that has them. The run fails if the data allows one of them for no catalogue."""
    includes_defaults: bool = False
    """Whether the strategies that are trained by default are fitted too."""
    inherited_strategies: Mapping[str | None, Sequence[str]] = field(default_factory=dict)
    """By catalogue, the strategies of an earlier version that are fitted again."""
    requested_horizon: int | None = None
    inherited_horizons: Mapping[str | None, int] = field(default_factory=dict)
    base_version: ModelVersion | None = None
    """The version whose other models are copied into the new one."""

    def get_horizon(self, game: str | None) -> int | None:
        """Return the horizon for the props of `game`, or None if the settings or the data decide it."""
        return self.requested_horizon or self.inherited_horizons.get(game)


def plan_manual_training(
    serving_version: ModelVersion | None, strategies: Sequence[str], horizon: int | None
) -> TrainingPlan:
    """Return the plan of `graphrec train`.

    Without `strategies`, it fits the default ones and those of `serving_version`. With `strategies`, it fits those at
    the version's horizons, and copies the version's other models, or if they are outdated, fits them again.
    """
    if not strategies:
        inherited_strategies = _get_strategies(serving_version)
        return TrainingPlan(
            includes_defaults=True, inherited_strategies=inherited_strategies, requested_horizon=horizon
        )
    if serving_version and serving_version.is_outdated:
        plan = plan_migration(serving_version)
    else:
        plan = TrainingPlan(inherited_horizons=_get_horizons(serving_version), base_version=serving_version)
    return replace(plan, requested_strategies=strategies, requested_horizon=horizon)


def plan_scheduled_training(serving_version: ModelVersion | None, settings: Settings) -> TrainingPlan:
    """Return the plan of a full training at the horizons of `serving_version`, except where `settings` has one.

    Validation scores thus stay comparable, and a `--horizon` persists.
    """
    configured_games = {game for game, game_settings in settings.props.items() if game_settings.horizon}
    horizons = {
        game: horizon for game, horizon in _get_horizons(serving_version).items() if game not in configured_games
    }
    return replace(plan_manual_training(serving_version, (), None), inherited_horizons=horizons)


def plan_migration(version: ModelVersion) -> TrainingPlan:
    """Return the plan that fits the strategies of `version` again, at its horizons.

    A catalogue that has a default model also gets `similar`, the default of similar items and of carts.
    """
    strategies = {
        game: (*names, SIMILAR_STRATEGY) if "default" in names else names
        for game, names in _get_strategies(version).items()
    }
    return TrainingPlan(inherited_strategies=strategies, inherited_horizons=_get_horizons(version))


def _get_strategies(version: ModelVersion | None) -> dict[str | None, Sequence[str]]:
    return {part.game: tuple(part.files) for part in version.parts} if version else {}


def _get_horizons(version: ModelVersion | None) -> dict[str | None, int]:
    return {part.game: part.horizon for part in version.parts if part.horizon} if version else {}
