"""Intention-to-treat analysis: every enrolled player counts, whatever they saw or did afterwards."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.vocabulary import CategoricalColumn, Vocabulary
from graphrec.experiments.assignment import AssignmentPolicy
from graphrec.experiments.outcomes import Outcomes
from graphrec.experiments.results import (
    METRIC_TITLES,
    ArmResult,
    ArmSummary,
    ArmVerdict,
    ExperimentAnalysis,
    ExperimentMetric,
    MetricComparison,
    SampleRatio,
    SegmentComparison,
)
from graphrec.experiments.statistics import ALPHA, MIN_UNITS, RatioSample, compute_contrast

MISMATCH_P_VALUE = 0.001
"""The p-value below which the arms' sizes indicate a sample ratio mismatch."""
_MAX_SEGMENTS_PER_ATTRIBUTE = 5
_VERDICT_PHRASES: dict[ArmVerdict, str] = {
    "earns more": "higher in",
    "earns less": "lower in",
    "no clear difference": "no clear difference in",
    "too early": "too early to compare",
}


@dataclass(frozen=True)
class ExperimentData:
    """The input of an analysis, with one row per enrollment."""

    assignment: AssignmentPolicy
    arms: Sequence[str]
    arm: Ints
    """[rows]: indices into `arms`."""
    day: Ints
    player_attributes: Mapping[str, CategoricalColumn]
    """Each player's attributes at enrollment, by name."""
    outcomes: Outcomes

    def analyze_outcomes(self, planned_players: int | None = None) -> ExperimentAnalysis:
        """Compare each arm with the control, overall and by segment. `planned_players` is the total over all arms.

        Intervals have the Bonferroni correction for the number of arms, and within segments also for their number.
        """
        alpha = ALPHA / (len(self.arms) - 1)
        groups = list(self._iter_segments())
        overall = self._compare_metrics(np.ones(len(self.arm), dtype=bool), alpha)
        ratio = self._check_sample_ratio()
        segments = tuple(
            SegmentComparison(attribute, name, self._compare_metrics(rows, alpha / len(groups)))
            for attribute, name, rows in groups
        )
        planned_counts = np.diff(np.round(np.cumsum([0, *self.assignment.shares]) * (planned_players or 0)))
        arms = tuple(
            ArmSummary(
                name=revenue.arm,
                planned_players=None if planned_players is None else int(planned_count),
                players=revenue.out_of,
                payers=int(payers.total),
                revenue=round(revenue.total, 6),
                revenue_per_player=revenue.value,
                lift=revenue.contrast.lift if revenue.contrast else None,
                verdict="control" if revenue.arm == self.arms[0] else _get_arm_verdict(revenue, ratio),
            )
            for revenue, payers, planned_count in zip(
                overall[0].figures, overall[1].figures, planned_counts, strict=True
            )
        )
        return ExperimentAnalysis(self._describe_result(overall[0], arms, ratio), arms, overall, segments, ratio)

    def _compare_metrics(self, rows: Mask, alpha: float) -> tuple[MetricComparison, ...]:
        outcomes = self.outcomes
        ones = np.ones(len(self.arm))
        metrics: dict[ExperimentMetric, tuple[Floats | Mask, Floats | Mask]] = {
            "revenue": (outcomes.revenue, ones),
            "payers": (outcomes.is_payer, ones),
            "conversion": (outcomes.purchases > 0, ones),
            "click_through": (outcomes.clicked, outcomes.impressions),
            "order_rate": (outcomes.ordered, outcomes.impressions),
        }
        if self.assignment.design == "players":
            metrics["day_7_retention"] = (outcomes.retained, outcomes.followed)
        return tuple(
            MetricComparison(
                metric, METRIC_TITLES[metric], self._summarize_arms(self._build_samples(rows, *columns), alpha)
            )
            for metric, columns in metrics.items()
        )

    def _build_samples(self, rows: Mask, numerators: Floats | Mask, denominators: Floats | Mask) -> list[RatioSample]:
        """Return each arm's sample. The units are players, or days in the "days" design."""
        unit = self.day if self.assignment.design == "days" else np.arange(len(self.arm))
        arm_masks = (rows & (self.arm == arm) for arm in range(len(self.arms)))
        return [RatioSample.from_rows(unit[mask], numerators[mask], denominators[mask]) for mask in arm_masks]

    def _summarize_arms(self, samples: Sequence[RatioSample], alpha: float) -> tuple[ArmResult, ...]:
        return tuple(
            ArmResult(
                arm=name,
                value=sample.value if len(sample) else None,
                total=float(sample.numerators.sum()),
                out_of=int(sample.denominators.sum()),
                contrast=None if sample is samples[0] else compute_contrast(samples[0], sample, alpha),
            )
            for name, sample in zip(self.arms, samples, strict=True)
        )

    def _iter_segments(self) -> Iterator[tuple[str, str, Mask]]:
        player_attributes = {
            "spending": CategoricalColumn(
                self.outcomes.paid_before.astype(np.int32), Vocabulary(("had not paid", "had paid"))
            ),
            "tenure": CategoricalColumn(self.outcomes.is_new.astype(np.int32), Vocabulary(("returning", "new"))),
            **self.player_attributes,
        }
        for attribute, column in player_attributes.items():
            counts = np.bincount(column.codes[column.is_present], minlength=len(column.vocabulary))
            sizes = dict(zip(column.vocabulary, counts.tolist(), strict=True))
            for name in sorted(sizes, key=lambda name: (-sizes[name], name))[:_MAX_SEGMENTS_PER_ATTRIBUTE]:
                if 0 < sizes[name] < len(column):
                    yield attribute, name, column.is_in({name})

    def _check_sample_ratio(self) -> SampleRatio:
        """Test the arms' sizes against their expected fractions.

        Daily traffic is overdispersed, so the "days" design compares days instead of using a chi-squared test.
        """
        player_counts = np.bincount(self.arm, minlength=len(self.arms))
        expected = player_counts.sum() * np.array(self.assignment.shares)
        p_value = None
        if self.assignment.design == "days":
            all_rows = np.ones(len(self.arm), dtype=bool)
            samples = self._build_samples(all_rows, all_rows, all_rows)
            days = [RatioSample(sample.numerators, np.ones(len(sample))) for sample in samples]
            day_counts = np.array([len(sample) for sample in days])
            if day_counts.any():
                expected = player_counts.sum() * day_counts / day_counts.sum()
            contrasts = (compute_contrast(days[0], sample) for sample in days[1:])
            p_value = min((result.p_value for result in contrasts if result), default=None)
        elif expected.min() >= 5:
            p_value = float(chdtrc(len(player_counts) - 1, ((player_counts - expected) ** 2 / expected).sum()))
        passed = p_value is None or p_value >= MISMATCH_P_VALUE
        return SampleRatio(tuple(player_counts.tolist()), tuple(expected.tolist()), p_value, passed)

    def _describe_result(self, revenue: MetricComparison, arms: Sequence[ArmSummary], ratio: SampleRatio) -> str:
        if not ratio.passed:
            return (
                "Do not trust these figures: the arms' sizes are too far from their shares to be chance. "
                "Find what loses or adds players in one arm, and run the experiment again."
            )
        control, *others = revenue.figures
        if len(others) == 1:
            return self._describe_arm(others[0], control.arm)
        clauses = (
            f"{phrase} {', '.join(names)}"
            for verdict, phrase in _VERDICT_PHRASES.items()
            if (names := [arm.name for arm in arms if arm.verdict == verdict])
        )
        return f"Revenue per player against {control.arm}: {'; '.join(clauses)}."

    def _describe_arm(self, arm_result: ArmResult, control: str) -> str:
        result = arm_result.contrast
        if result is None:
            units = "whole days with revenue" if self.assignment.design == "days" else "players who paid real money"
            return f"Too early to compare {arm_result.arm} with {control}: it takes at least {MIN_UNITS} {units}."
        lift, difference = result.lift, result.difference
        size = (
            f"{lift.estimate:+.1%}, between {lift.low:+.1%} and {lift.high:+.1%}"
            if lift
            else f"{difference.estimate:+.3g}, between {difference.low:+.3g} and {difference.high:+.3g}"
        )
        if not result.significant:
            return f"No clear difference in revenue per player between {arm_result.arm} and {control} ({size})."
        direction = "more" if difference.estimate > 0 else "less"
        return f"{arm_result.arm} earns {direction} per player than {control} ({size})."


def _get_arm_verdict(revenue: ArmResult, ratio: SampleRatio) -> ArmVerdict:
    if not ratio.passed:
        return "not trusted"
    if revenue.contrast is None:
        return "too early"
    if not revenue.contrast.significant:
        return "no clear difference"
    return "earns more" if revenue.contrast.difference.estimate > 0 else "earns less"
