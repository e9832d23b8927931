"""The evaluation of one game's prop strategies."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats
from graphrec.domain.durations import format_duration
from graphrec.domain.eligibility import Rules
from graphrec.domain.events import UNDATED
from graphrec.domain.players import Players
from graphrec.domain.timestamps import to_datetime
from graphrec.errors import InputError
from graphrec.evaluation.bootstrap import MIN_PLAYERS, PlayerBootstrap
from graphrec.evaluation.options import (
    INTERVALS_NOTE,
    TEST_FRACTION,
    EvaluationOptions,
    InsufficientDataError,
    describe_training_subset,
    sample_players,
)
from graphrec.evaluation.props.calibration import evaluate_calibration
from graphrec.evaluation.props.test_set import NDCG, PropTestSet, RowMetrics
from graphrec.evaluation.report.results import AblationAnalysis, CalibrationAnalysis, PrecisionRecallCurve, PropsReport
from graphrec.evaluation.segments import build_segments, compute_segment_lifts
from graphrec.learning.splits import split_by_time
from graphrec.learning.strategy import Scorer
from graphrec.learning.strategy_error import StrategyError
from graphrec.props.cutoffs import choose_horizon, find_purchases, has_dated_purchases
from graphrec.props.features.vocabulary import FeatureFlags
from graphrec.props.registry import list_feature_based_names
from graphrec.ranking.fallback import EvaluationFallbacks
from graphrec.strategies import TrainingOptions, fit_strategies

# The limits of the training sample when every strategy is evaluated, and in any ablation.
MAX_PURCHASES = 40_000
MAX_EVENTS = 3_000_000


@dataclass(frozen=True)
class EvaluatedStrategy:
    """One trained strategy, with its training time and its test metrics."""

    scorer: Scorer
    seconds: float
    row_metrics: RowMetrics

    @property
    def ndcg(self) -> Floats:
        """[cutoffs]: the NDCG at each cutoff that has a purchase."""
        return self.row_metrics.metrics[NDCG]


@dataclass(frozen=True)
class PropSplit:
    """A split in time: the training events, and the later cutoffs at which strategies are evaluated."""

    training_players: Players
    test_set: PropTestSet
    training_options: TrainingOptions
    """The training options, with `horizon` set."""
    players: Players
    """The full histories."""
    split_time: int
    horizon: int
    rules: Rules

    @classmethod
    def from_split_time(cls, players: Players, split_time: int, horizon: int, options: EvaluationOptions) -> Self:
        """Split `players` at `split_time`, with purchases labeled over `horizon`. Both are in microseconds."""
        test_set = PropTestSet.sample_cutoffs_after(
            players, split_time, horizon, options.rules, options.training_options.seed
        )
        training_players = split_by_time(players, split_time).train
        training_options = replace(options.training_options, horizon=horizon)
        return cls(training_players, test_set, training_options, players, split_time, horizon, options.rules)

    def evaluate_strategy(self, name: str) -> EvaluatedStrategy | str:
        """Train and evaluate the strategy `name`. If it cannot be trained, return a message with the cause."""
        start_time = time.perf_counter()
        trained = fit_strategies(self.training_players, [name], self.training_options)
        seconds = time.perf_counter() - start_time
        if name not in trained.models:
            return " ".join([f"{name} could not be trained.", *trained.notes])
        try:
            scorer = trained.models[name].bind_items(self.training_players.items)
            row_metrics = self.test_set.with_purchases.evaluate_scorer(scorer, self._fallbacks)
        except StrategyError as error:
            return str(error)
        return EvaluatedStrategy(scorer, seconds, row_metrics)

    def disable_features(self, family: str) -> Self:
        """Return this split with the feature `family` disabled in training."""
        return replace(
            self, training_options=replace(self.training_options, feature_flags=FeatureFlags(**{family: False}))
        )

    def evaluate_calibration(self, name: str, result: EvaluatedStrategy) -> CalibrationAnalysis:
        """Return the calibration of `result`, the strategy `name`, over the whole time after the split."""
        return evaluate_calibration(
            name, result.scorer, self.players, self.split_time, self.horizon, self.rules, self.training_options.seed
        )

    def sample_training_players(self) -> Self:
        """Return this split with training players sampled to `MAX_PURCHASES` and `MAX_EVENTS`, or `self` if it fits."""
        purchase_count = len(find_purchases(self.training_players)[1])
        fraction = min(MAX_PURCHASES / max(purchase_count, 1), MAX_EVENTS / max(len(self.training_players.events), 1))
        return (
            self
            if fraction >= 1
            else replace(
                self, training_players=sample_players(self.training_players, fraction, self.training_options.seed)
            )
        )

    @cached_property
    def _fallbacks(self) -> EvaluationFallbacks:
        return EvaluationFallbacks(self.training_players)


def evaluate_props(players: Players, options: EvaluationOptions) -> PropsReport:
    """Train the strategies on the events before a split in time, and return their results after it.

    Raise `InsufficientDataError` without purchases before the split, or with fewer than `MIN_PLAYERS` buyers after it.
    """
    names = options.get_strategy_names(for_props=True)
    split_time, horizon = choose_split(players, options.training_options.horizon)
    full_split = PropSplit.from_split_time(players, split_time, horizon, options)
    test_set = full_split.test_set.with_purchases
    sampled_split = full_split.sample_training_players()
    bootstrap = PlayerBootstrap(test_set.player_indices)
    if len(bootstrap) < MIN_PLAYERS or not len(find_purchases(full_split.training_players)[1]):
        raise InsufficientDataError(
            f"Evaluating props needs purchases before the split, and {MIN_PLAYERS} buyers after it with a whole "
            f"horizon of {format_duration(horizon)} in the log; there are {len(bootstrap)}. "
            "Load more events, or shorten --horizon."
        )
    groups = build_segments(test_set.players, test_set.player_indices, options.segment)
    split = full_split if options.strategies else sampled_split

    outcomes = {}
    for index, name in enumerate(names):
        options.progress(f"Training and evaluating {name}", index, len(names))
        outcomes[name] = split.evaluate_strategy(name)
    if isinstance(outcomes[options.baseline], str):
        raise InputError(f"{outcomes[options.baseline]} Name another --baseline.")
    results = {name: result for name, result in outcomes.items() if isinstance(result, EvaluatedStrategy)}
    results = dict(sorted(results.items(), key=lambda pair: -bootstrap.compute_mean(pair[1].ndcg)))
    metric_values = {name: result.row_metrics.metrics for name, result in results.items()}
    ndcg = {name: result.ndcg for name, result in results.items()}
    calibrated_name = next((name for name, result in results.items() if result.row_metrics.is_calibrated), None)
    ablation = _run_ablation(sampled_split, results, sampled_split is split, options)
    notes = [
        *options.describe_sample(players),
        f"Split by time at {to_datetime(split_time):%Y-%m-%d %H:%M} UTC. Strategies are trained on what came before, "
        f"and judged at {len(test_set):,} later moments, each seeing the player's events up to then.",
        *describe_training_subset(split.training_players, full_split.training_players),
    ]
    if ablation and sampled_split is not split:
        notes.append(f"The ablation was trained on a random {len(sampled_split.training_players):,} players.")
    notes += (cause for cause in outcomes.values() if isinstance(cause, str))
    return PropsReport(
        game=str(players.items.game),
        made=datetime.now(UTC),
        horizon=format_duration(horizon),
        notes=(*notes, INTERVALS_NOTE),
        everyone=bootstrap.rank_strategies(metric_values),
        lift=compute_segment_lifts(ndcg, options.baseline, options.segment, groups, test_set.player_indices),
        first_time_buyers=PlayerBootstrap(test_set.player_indices, test_set.has_no_prior_purchase).rank_strategies(
            metric_values
        ),
        curves={name: _compute_curve(result.row_metrics, test_set, bootstrap) for name, result in results.items()},
        training_seconds={name: result.seconds for name, result in results.items()},
        calibration=split.evaluate_calibration(calibrated_name, results[calibrated_name]) if calibrated_name else None,
        ablation=ablation,
        real_money=PlayerBootstrap(test_set.player_indices, test_set.paid.any(axis=1)).rank_strategies(
            {name: result.row_metrics.real_money_metrics for name, result in results.items()}
        ),
    )


def choose_split(players: Players, horizon: int | None) -> tuple[int, int]:
    """Return the split time, which has a fifth of the purchases after it, and the horizon, in microseconds.

    At least three horizons follow the split: one for the cutoffs, one for their purchases, and one to detect churn.
    """
    if not has_dated_purchases(players):
        raise InsufficientDataError("Props are evaluated on a split by time, which needs purchases that have times.")
    times = players.events.time[find_purchases(players)[1]]
    split_time = int(np.quantile(times[times != UNDATED], 1 - TEST_FRACTION, method="lower"))
    horizon = horizon or choose_horizon(split_by_time(players, split_time).train)
    return min(split_time, int(players.events.time.max()) - 3 * horizon), horizon


def _compute_curve(row_metrics: RowMetrics, test_set: PropTestSet, bootstrap: PlayerBootstrap) -> PrecisionRecallCurve:
    hit_counts = row_metrics.hits.cumsum(axis=1).T
    purchase_counts = test_set.bought.sum(axis=1)
    precision = (bootstrap.compute_mean(count / length) for length, count in enumerate(hit_counts, start=1))
    recall = (bootstrap.compute_mean(count / purchase_counts) for count in hit_counts)
    return PrecisionRecallCurve(tuple(precision), tuple(recall))


def _run_ablation(
    split: PropSplit, results: Mapping[str, EvaluatedStrategy], can_reuse_results: bool, options: EvaluationOptions
) -> AblationAnalysis | None:
    """Return the ablation of the default strategy, or else of a MIML variant, or None if there is neither.

    `can_reuse_results` is True if `results` were computed on `split`.
    """
    name = next((name for name in list_feature_based_names() if name in results), None)
    if name is None:
        return None
    full_result = results[name] if can_reuse_results else split.evaluate_strategy(name)
    if isinstance(full_result, str):
        return None
    bootstrap = PlayerBootstrap(split.test_set.with_purchases.player_indices)
    families = [field.name for field in fields(FeatureFlags)]
    changes = {}
    for index, family in enumerate(families):
        options.progress(f"Training {name} without {family}", index, len(families))
        result = split.disable_features(family).evaluate_strategy(name)
        if isinstance(result, EvaluatedStrategy):
            changes[family] = bootstrap.estimate_mean(result.ndcg - full_result.ndcg)
    return AblationAnalysis(name, bootstrap.estimate_mean(full_result.ndcg), changes)
