"""`engine.experiments`: starting, stopping and analyzing experiments on live traffic."""

import builtins
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from graphrec.domain.durations import DAY
from graphrec.domain.payments import describe_unconverted
from graphrec.domain.timestamps import get_timestamp, to_datetime
from graphrec.errors import InputError, NotFoundError
from graphrec.experiments import data
from graphrec.experiments.assignment import ExperimentDesign
from graphrec.experiments.config import Arm, ArmPlan, Experiment, ExperimentPlan, parse_experiments
from graphrec.experiments.holdout import HOLDOUT_NAME, Holdout, apply_holdout_change
from graphrec.experiments.holdout_reads import read_holdout
from graphrec.experiments.left_out import LeftOutEvents
from graphrec.experiments.results import ArmSummary, MetricComparison, PowerEstimate, SampleRatio, SegmentComparison
from graphrec.experiments.statistics import ALPHA
from graphrec.home.home import Home
from graphrec.request_types import normalize_placement
from graphrec.serving.campaign_drafts import check_tags
from graphrec.serving.recommender import Recommender
from graphrec.serving.strategy_check import check_strategy
from graphrec.settings import describe_validation_errors
from graphrec.store.experiments import read_definitions
from graphrec.store.graph import WriteTransaction
from graphrec.store.player_columns import validate_player_conditions


@dataclass(frozen=True)
class StartedExperiment:
    """A new experiment, and the estimate of its statistical power."""

    experiment: Experiment
    power: PowerEstimate


@dataclass(frozen=True)
class ExperimentReport:
    """The results of an experiment up to `until`."""

    experiment: Experiment
    until: datetime
    """The end of the analyzed period."""
    currency: str
    verdict: str
    comparisons: tuple[MetricComparison, ...]
    """The first is the primary metric, revenue."""
    segments: tuple[SegmentComparison, ...]
    sample_ratio: SampleRatio
    notes: tuple[str, ...]
    unconverted: dict[str, float]
    """By currency, the amounts that revenue leaves out for lack of an exchange rate."""
    arms: tuple[ArmSummary, ...]
    """The control first."""
    power: PowerEstimate
    """The size that was planned at the start."""
    confidence_level: float
    """The probability that the intervals of one metric all hold. Each is wider if there are more than two arms."""
    left_out: tuple[LeftOutEvents, ...]

    @property
    def size_summary(self) -> str:
        """The actual size beside the planned one, as a sentence."""
        power, player_count = self.power, sum(arm.players for arm in self.arms)
        if self.experiment.design == "days":
            first_day = -(-get_timestamp(self.experiment.started) // DAY)
            actual, planned, unit = (
                max(get_timestamp(self.until) // DAY - first_day, 0),
                power.days_needed,
                "whole days",
            )
        else:
            actual, planned, unit = player_count, power.players_needed, "players"
        if planned is None:
            return f"{unit.capitalize()}: {actual:,}. None were planned, as too few had paid before the start."
        return (
            f"{unit.capitalize()}: {actual:,} of the {planned:,} planned ({actual / planned:.0%}) "
            f"to detect a lift of {power.lift:.1%}."
        )


class ExperimentsFacade:
    """The experiments of one home."""

    def __init__(self, home: Home, recommender: Recommender) -> None:
        self._home = home
        self._recommender = recommender

    def list(self) -> builtins.list[Experiment]:
        """Return every experiment, oldest first."""
        return parse_experiments(read_definitions(self._home.graph.execute_read))

    def start(
        self,
        name: str,
        arms: Sequence[str | Mapping[str, Any] | ArmPlan],
        *,
        game: str | None = None,
        design: ExperimentDesign = "players",
        lift: float = 0.05,
        placements: Sequence[str] = (),
        conditions: Mapping[str, Any] | None = None,
        now: datetime | None = None,
    ) -> StartedExperiment:
        """Start splitting the requests for games, or with `game` for its props, among `arms`. Reads the whole graph.

        An arm is a strategy's name, "own-shop", or the fields of an `ArmPlan`. The first arm is the control. `lift` is
        the minimum relative rise in revenue to detect, from which the required number of players is estimated.
        With `placements`, it takes only their requests, and with `conditions`, only players who meet them enter.
        """
        try:
            plan = ExperimentPlan.model_validate(
                {
                    "name": name,
                    "arms": arms,
                    "game": game,
                    "design": design,
                    "lift": lift,
                    "placements": placements,
                    "conditions": conditions,
                }
            )
        except ValidationError as error:
            raise InputError(f"The experiment is wrong. {describe_validation_errors(error)}") from None
        items = self._recommender.read_snapshot().get_items(plan.game)
        validate_player_conditions(self._home.graph, plan.conditions, items)
        for arm_plan in plan.arms:
            check_tags(arm_plan, items)
        placement_names = tuple(dict.fromkeys(map(normalize_placement, plan.placements)))
        plan = plan.model_copy(update={"game": items.game, "placements": placement_names})
        draft = Experiment.from_plan(plan, get_timestamp(now))
        _check_no_conflict(draft, self.list())
        for arm in draft.arms:
            self._check_arm(arm, plan.game)
        power = data.estimate_power(self._home, draft)
        plan_json = plan.model_dump_json(exclude_unset=True)
        start_time = get_timestamp(now)
        experiment = Experiment.from_plan(plan, start_time)

        def store_experiment(transaction: WriteTransaction) -> None:
            stored_experiments = parse_experiments(read_definitions(transaction.run_query))
            if experiment not in stored_experiments:
                _check_no_conflict(experiment, stored_experiments)
                transaction.run_update(
                    "experiments/start", name=plan.name, plan=plan_json, power=data.format_power(power), time=start_time
                )

        self._home.graph.execute_write(store_experiment)
        return StartedExperiment(experiment, power)

    def stop(self, name: str, *, now: datetime | None = None) -> Experiment:
        """Stop an experiment, so that all players get the usual lists, and return it. This is idempotent."""
        stop_time = max(get_timestamp(now), self._get_experiment(name).assignment.started)
        self._home.graph.execute_write(
            lambda transaction: transaction.run_update("experiments/stop", name=name, time=stop_time)
        )
        return self._get_experiment(name)

    def report(self, name: str, *, now: datetime | None = None) -> ExperimentReport:
        """Return an experiment's results. Reads every event of the enrolled players."""
        experiment = self._get_experiment(name)
        until = min(get_timestamp(now), get_timestamp(experiment.stopped or now))
        self._recommender.enrollment.flush_entries()
        power = data.read_planned_size(self._home, experiment)
        experiment_data, left_out = data.load_experiment_data(self._home, experiment, until)
        results = experiment_data.analyze_outcomes(power.players_needed)
        unconverted = experiment_data.outcomes.unconverted
        return ExperimentReport(
            experiment,
            to_datetime(until),
            self._home.settings.currency,
            results.verdict,
            results.comparisons,
            results.segments,
            results.sample_ratio,
            tuple(_generate_notes(experiment, results.comparisons, unconverted)),
            unconverted,
            results.arms,
            power,
            1 - ALPHA,
            left_out,
        )

    def get_holdout(self) -> Holdout:
        """Return the global holdout's fraction, which is 0 if there is none, and its periods."""
        return read_holdout(self._home.graph)

    def set_holdout(self, fraction: float, *, now: datetime | None = None) -> Holdout:
        """From `now` on, give `fraction` of all players the studio's own shop, and return the holdout. 0 stops it."""
        change_time = get_timestamp(now)

        def store_change(transaction: WriteTransaction) -> Holdout:
            stored_changes = read_definitions(transaction.run_query).holdout_changes
            changes = apply_holdout_change(stored_changes, change_time, fraction)
            if changes or stored_changes:
                times, fractions = [time for time, _ in changes], [value for _, value in changes]
                transaction.run_update("experiments/set_holdout", name=HOLDOUT_NAME, times=times, fractions=fractions)
            return Holdout.from_changes(changes)

        return self._home.graph.execute_write(store_change)

    def _get_experiment(self, name: str) -> Experiment:
        for experiment in self.list():
            if experiment.name == name:
                return experiment
        raise NotFoundError(f"There is no experiment {name!r}. `graphrec experiment list` shows them.")

    def _check_arm(self, arm: Arm, game: str | None) -> None:
        """Raise if `arm` cannot be served, so that it fails at the start and not in a player's request."""
        if not arm.shows_own_shop:
            snapshot = self._recommender.read_snapshot(needs_model=True)
            check_strategy(snapshot, game, arm.strategy, arm.by)
            for item in (*arm.shop.get("pins", ()), *arm.shop.get("blocks", ())):
                snapshot.get_items(game).get_index(item)


def _generate_notes(
    experiment: Experiment, comparisons: Sequence[MetricComparison], unconverted: Mapping[str, float]
) -> Iterator[str]:
    if unconverted:
        yield f"Revenue is incomplete. {describe_unconverted(unconverted)}"
    if experiment.stopped is None:
        yield (
            "It is still running. Stopping at the first clear difference raises false alarms well above 5%, "
            f"so wait for as many {experiment.design} as you planned."
        )
    if experiment.design == "days":
        yield "Only whole UTC days count, and a player counts once on each day that they asked for a list."
    click_through = next(comparison for comparison in comparisons if comparison.metric == "click_through")
    arms_without_impressions = [figure.arm for figure in click_through.figures if not figure.out_of]
    if arms_without_impressions:
        arm_names = ", ".join(arms_without_impressions)
        yield f"Click-through and the order rate need impression events, and there are none for {arm_names}."


def _check_no_conflict(experiment: Experiment, stored_experiments: Sequence[Experiment]) -> None:
    """Raise `InputError` if the name is taken, or if a running experiment has the same players in some placement."""
    for other in stored_experiments:
        if other.name == experiment.name:
            raise InputError(f"There is an experiment {experiment.name!r} already. A new one needs a new name.")
        shares_placement = not experiment.placements or any(map(other.covers_placement, experiment.placements))
        has_same_players = _get_condition_sets(other) == _get_condition_sets(experiment)
        if other.stopped is None and other.game == experiment.game and shares_placement and has_same_players:
            raise InputError(
                f"The same lists are in the experiment {other.name!r}. Give this one placements that {other.name!r} "
                f"does not cover, or other conditions, or first run: graphrec experiment stop {other.name}"
            )


def _get_condition_sets(experiment: Experiment) -> dict[str, object]:
    """Return the conditions in a form that ignores the order of listed values."""
    return {field: set(test) if isinstance(test, list) else test for field, test in experiment.conditions.items()}
