"""Evaluation reports as plain data, and their versioned JSON form. They contain no player ids."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import TypeAdapter, ValidationError, computed_field

from graphrec.games.playtime import PlaytimeHistogram, PlaytimeOverview, PlaytimeStudy


@dataclass(frozen=True)
class Estimate:
    """A point estimate with its 95% confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class StrategyResults:
    """The metrics of each strategy on one group of players."""

    players: int
    results: dict[str, dict[str, Estimate]]
    """By strategy, best first, and then by metric. Empty if there are too few players."""


@dataclass(frozen=True)
class SegmentLift:
    """The lift of each strategy over the baseline in one segment of players."""

    name: str
    players: int
    baseline: Estimate
    """The baseline's NDCG."""
    lifts: dict[str, Estimate]
    """By strategy: its NDCG divided by the baseline's, minus 1. Empty if the baseline's is too close to zero."""


@dataclass(frozen=True)
class LiftAnalysis:
    """The lift over the strategy `baseline`, for players segmented by `column`."""

    baseline: str
    column: str
    segments: tuple[SegmentLift, ...]
    """The first has all players."""


@dataclass(frozen=True)
class PlaytimeAnalysis:
    """Playtime totals, the accuracy of predicting hours, and histograms of the most played games."""

    overview: PlaytimeOverview
    study: PlaytimeStudy | None
    histograms: tuple[PlaytimeHistogram, ...]


class _ReportVerdict:
    """The sentence that both kinds of report start with."""

    everyone: StrategyResults
    lift: LiftAnalysis

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        """One sentence on whether the default beats the baseline, and whether another strategy beats the default."""
        results, baseline = self.everyone.results, self.lift.baseline
        if "default" not in results:
            return "The default was not evaluated, so this report does not say whether it wins."
        metric = next(name for name in results["default"] if name.startswith("NDCG"))
        scores = {strategy: estimates[metric] for strategy, estimates in results.items()}
        rival = max(scores.keys() - {"default", baseline}, key=lambda name: (scores[name].value, name), default=None)
        sentence = _compare_with_baseline(scores, self.lift, metric)
        if rival and scores[rival].value > scores["default"].value:
            is_clear = scores[rival].low > scores["default"].high
            margin = "higher" if is_clear else "higher, within the margin of error"
            sentence += f"; {rival} scores {margin}, at {scores[rival].value:.3f}"
        return f"{sentence}."


def _compare_with_baseline(scores: dict[str, Estimate], analysis: LiftAnalysis, metric: str) -> str:
    """Return the verdict's main clause. The interval is that of the paired lift, where there is one."""
    everyone, default = analysis.segments[0], scores["default"]
    if analysis.baseline == "default":
        return f"The default is the baseline, with an {metric} of {default.value:.3f} on {everyone.players:,} players"
    figures = f"its {metric} is {default.value:.3f} against {everyone.baseline.value:.3f}"
    is_better, is_worse = default.low > everyone.baseline.high, default.high < everyone.baseline.low
    if lift := everyone.lifts.get("default"):
        is_better, is_worse = lift.low > 0, lift.high < 0
        figures += f", a lift of {lift.value:+.0%} (95% interval {lift.low:+.0%} to {lift.high:+.0%})"
    outcome = "beats" if is_better else "loses to" if is_worse else "is not clearly better or worse than"
    return f"The default {outcome} {analysis.baseline}: on {everyone.players:,} held-out players, {figures}"


@dataclass(frozen=True)
class GamesReport(_ReportVerdict):
    """The evaluation of game strategies."""

    made: datetime
    notes: tuple[str, ...]
    """How the data was split and sampled, and what was left out."""
    everyone: StrategyResults
    lift: LiftAnalysis
    cold_players: StrategyResults
    cold_games: StrategyResults
    similar: StrategyResults
    playtime: PlaytimeAnalysis | None
    real_money: StrategyResults | None = None
    """On the held-out games that were bought with real money. None in a report that an earlier release saved."""
    game: None = None
    format: Literal[1] = 1


@dataclass(frozen=True)
class PrecisionRecallCurve:
    """Precision and recall for list lengths 1, 2, and so on."""

    precision: tuple[float, ...]
    recall: tuple[float, ...]


@dataclass(frozen=True)
class CalibrationBin:
    """One bin of offers: their mean predicted probability (`chance`), and the fraction that was bought."""

    chance: float
    bought: Estimate


@dataclass(frozen=True)
class CalibrationAnalysis:
    """A strategy's calibration. A ratio is expected purchases divided by actual purchases, so 1 is ideal.

    All but `at_event_ratio` are over every player at every time after the split, whether active or idle.
    """

    strategy: str
    ratio: Estimate | None
    first_time_ratio: Estimate | None
    bands: tuple[CalibrationBin, ...]
    at_event_ratio: Estimate | None = None
    """For requests at the time of a player's event."""


@dataclass(frozen=True)
class AblationAnalysis:
    """The effect on one strategy of training without each feature family."""

    strategy: str
    whole: Estimate
    """Its NDCG with every feature."""
    changes: dict[str, Estimate]
    """By the family of features that was switched off, the change in NDCG."""


@dataclass(frozen=True)
class PropsReport(_ReportVerdict):
    """The evaluation of one game's prop strategies."""

    game: str
    made: datetime
    horizon: str
    notes: tuple[str, ...]
    everyone: StrategyResults
    lift: LiftAnalysis
    first_time_buyers: StrategyResults
    curves: dict[str, PrecisionRecallCurve]
    training_seconds: dict[str, float]
    calibration: CalibrationAnalysis | None
    ablation: AblationAnalysis | None
    real_money: StrategyResults | None = None
    """On the props that were bought with real money. None in a report that an earlier release saved."""
    format: Literal[1] = 1


type EvaluationReport = GamesReport | PropsReport


_REPORT_ADAPTER: TypeAdapter[EvaluationReport] = TypeAdapter(EvaluationReport)


def serialize_report(report: EvaluationReport) -> bytes:
    """Return `report` as indented JSON."""
    return _REPORT_ADAPTER.dump_json(report, indent=2)


def deserialize_report(text: bytes) -> EvaluationReport | None:
    """Return the report in `text`, or None if it is not a report in the current format."""
    try:
        return _REPORT_ADAPTER.validate_json(text)
    except ValidationError:
        return None
