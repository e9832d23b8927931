"""The results of an experiment's analysis and of its power estimate."""

from dataclasses import dataclass
from typing import Literal

type ExperimentMetric = Literal["revenue", "payers", "conversion", "click_through", "order_rate", "day_7_retention"]
type ArmVerdict = Literal["control", "earns more", "earns less", "no clear difference", "too early", "not trusted"]

METRIC_TITLES: dict[ExperimentMetric, str] = {
    "revenue": "Net revenue per player",
    "payers": "Players who paid real money",
    "conversion": "Players who bought in this shop",
    "click_through": "Impressions clicked",
    "order_rate": "Impressions ordered",
    "day_7_retention": "Day-7 retention",
}
"""Revenue is an amount of the operator's currency. The others are fractions, from 0 to 1."""


@dataclass(frozen=True)
class ConfidenceInterval:
    """A point estimate with its confidence interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Contrast:
    """The comparison of one arm with the control."""

    difference: ConfidenceInterval
    lift: ConfidenceInterval | None
    """The difference as a fraction of the control's value. None if that value's interval includes zero."""
    p_value: float
    significant: bool
    """Whether the interval of the difference excludes zero."""


@dataclass(frozen=True)
class ArmResult:
    """One arm's value of one metric: `total` divided by `out_of`."""

    arm: str
    value: float | None
    """None if `out_of` is zero."""
    total: float
    out_of: int
    """Players or impressions."""
    contrast: Contrast | None
    """None for the control, and if there is too little data."""


@dataclass(frozen=True)
class MetricComparison:
    """One metric across all arms."""

    metric: ExperimentMetric
    title: str
    figures: tuple[ArmResult, ...]
    """One for each arm, the control first."""


@dataclass(frozen=True)
class SegmentComparison:
    """All metrics within one segment of players."""

    by: str
    """"spending", "tenure", "platform" or "country", each as of the player's enrollment."""
    name: str
    comparisons: tuple[MetricComparison, ...]


@dataclass(frozen=True)
class SampleRatio:
    """The sample ratio mismatch test: the observed and the expected size of each arm."""

    players: tuple[int, ...]
    """The count in each arm. In the "days" design, a player counts once for each day with a request."""
    expected: tuple[float, ...]
    p_value: float | None
    """None if there are too few players to test."""
    passed: bool

    @property
    def summary(self) -> str:
        """The result of the test, as a sentence."""
        if self.p_value is None:
            return "Sample-ratio check: too few players to test."
        actual, expected = (" / ".join(f"{count:,.0f}" for count in counts) for counts in (self.players, self.expected))
        outcome = "passed" if self.passed else "FAILED"
        counts = f"{actual} players against {expected} expected"
        return f"Sample-ratio check: {outcome}, with {counts} (p = {self.p_value:.2g})."


@dataclass(frozen=True)
class ArmSummary:
    """One arm's size and revenue, and the verdict on its revenue per player."""

    name: str
    planned_players: int | None
    """Its share of the players that the power estimate asks for, or None if that names no number of players."""
    players: int
    """In the "days" design, a player counts once for each day with a request, here and in `payers`."""
    payers: int
    revenue: float
    """The total, net of refunds."""
    revenue_per_player: float | None
    lift: ConfidenceInterval | None
    verdict: ArmVerdict


@dataclass(frozen=True)
class ExperimentAnalysis:
    """The analysis of an experiment, overall and by segment."""

    verdict: str
    arms: tuple[ArmSummary, ...]
    comparisons: tuple[MetricComparison, ...]
    """The first is the primary metric, revenue."""
    segments: tuple[SegmentComparison, ...]
    sample_ratio: SampleRatio


@dataclass(frozen=True)
class PowerEstimate:
    """The sample size that detects `lift` in revenue with 80% power, estimated from the latest two weeks of events."""

    lift: float
    players_needed: int | None
    """The total over all arms. None in the "days" design, or if too few players have paid."""
    days_needed: int | None
    """None except in the "days" design."""
    recent_players: int
    """The number of players who were active in those two weeks."""
    detectable_lift: float | None
    """The minimum lift that two such weeks would detect."""
    summary: str
