"""The default's scores, corrected by the demand since training.

    falling item:  score * factor
    rising item:   score + total * excess share * likeness
    rising launch: max(score, total * share * likeness), since the model's own expectation of it is unknown

`total` is the sum of the player's scores, and `likeness` is the player's `BuyerProfile` for the item.
A probability p is corrected as the rate -log(1 - p), so that it stays a probability.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.event_types import NEGATIVE_FEEDBACK_TYPES
from graphrec.domain.players import Players
from graphrec.domain.reasons import Reason, create_reason
from graphrec.games.cold_start import exclude_negative_feedback
from graphrec.games.interactions import Interactions
from graphrec.learning.batch_reasons import BatchReasons, explain_items
from graphrec.learning.demand.columns import find_columns, gather_columns, raise_columns
from graphrec.learning.demand.estimation import DemandEstimate, DemandEstimator
from graphrec.learning.demand.events import DemandEvents
from graphrec.learning.demand.traits import BuyerProfile, BuyerProfiles
from graphrec.learning.sparse import get_entry_rows, replace_values
from graphrec.learning.sparse_scores import SparseScores
from graphrec.learning.strategy import ReasonFunction, Scorer, Scores

_MAX_PROFILED_BUYERS = 50
_MIN_REASON_FRACTION = 0.2
"""Demand is a reason once it gives this fraction of a score. The model's reasons stay while they give as much."""
_MAX_PROBABILITY = 1 - 1e-6

type ProfileFitter = Callable[[Sequence[DemandEvents]], list[BuyerProfile]]
"""Maps some sales of each of several items, ordered by account, to the profile of each item's buyers."""


@dataclass(frozen=True)
class LiveDemand:
    """The demand in one catalogue at one time. It holds no player ids, and is sent to Spark."""

    estimator: DemandEstimator
    estimate: DemandEstimate
    profiles: BuyerProfiles
    """One profile for each rising item."""
    has_events: bool
    """Whether the catalogue has had a sale or an impression since training."""

    @classmethod
    def from_events(
        cls, estimator: DemandEstimator, sales: DemandEvents, impressions: DemandEvents, fit_profiles: ProfileFitter
    ) -> Self:
        """Return the demand that the events since training show. `sales` is a result of `select_sales`."""
        estimate = estimator.estimate_demand(sales, impressions)
        samples = []
        for item in estimate.rising_items.tolist():
            rows = np.flatnonzero(sales.item == item)
            # The lowest keys are a sample that a further sale seldom changes.
            samples.append(sales.select_rows(rows[sales.account[rows].argsort()[:_MAX_PROFILED_BUYERS]]))
        profiles = BuyerProfiles.from_profiles(fit_profiles(samples), estimator.baseline.roles)
        return cls(estimator, estimate, profiles, len(sales.item) > 0 or bool((impressions.item >= 0).any()))

    def wrap_scorer(self, scorer: Scorer) -> Scorer:
        """Return a scorer that corrects the scores of `scorer`, or `scorer` itself if no item rises or falls."""
        if self.estimate.factors is None and not len(self.estimate.rising_items):
            return scorer

        def score_items(players: Players, eligible: Mask) -> Scores:
            scores = scorer(players, eligible)
            correct_scores = self._correct_probabilities if scores.is_calibrated else self._correct_relative_scores
            return correct_scores(scores, players, eligible)

        return score_items

    def _correct_probabilities(self, scores: Scores, players: Players, eligible: Mask) -> Scores:
        """A changed item is a pop-up if it reaches the score of one of the player's pop-ups."""
        factors, rising_items = self.estimate.factors, self.estimate.rising_items
        rates = -np.log1p(-np.minimum(np.maximum(scores.values, 0), _MAX_PROBABILITY, dtype=np.float64))
        added = self._compute_additions(players, rates.sum(axis=1), rates[:, rising_items])
        new_rates = rates * (1 if factors is None else factors)
        new_rates[:, rising_items] += added
        values = np.where(new_rates == rates, scores.values, -np.expm1(-new_rates)).astype(scores.values.dtype)
        popups = scores.popups
        if popups is not None:
            thresholds = np.min(scores.values, axis=1, where=popups, initial=np.inf, keepdims=True)
            popups = np.where(new_rates == rates, popups, values >= thresholds)
        reasons = self._add_reasons(scores.reasons, rates[:, rising_items], added)
        return replace(scores, values=values, popups=popups, reasons=reasons)

    def _correct_relative_scores(self, scores: Scores, players: Players, eligible: Mask) -> Scores:
        """Only the eligible items have scores, so a player's total is scaled up by those items' share of the sales."""
        factors, rising_items = self.estimate.factors, self.estimate.rising_items
        matrix = scores.to_sparse(eligible)
        totals = np.bincount(get_entry_rows(matrix), np.maximum(matrix.data, 0), len(players))
        if factors is not None:
            matrix = replace_values(matrix, matrix.data * factors[matrix.indices] ** np.sign(matrix.data))
        reasons = scores.reasons
        if len(rising_items):
            shares = np.broadcast_to(self.estimator.shares, eligible.shape)
            eligible_shares = shares.sum(axis=1, where=eligible)
            totals = np.divide(totals, eligible_shares, out=np.zeros(len(players)), where=eligible_shares > 0)
            own_scores = gather_columns(matrix, rising_items)
            added = self._compute_additions(players, totals, own_scores) * eligible[:, rising_items]
            matrix = raise_columns(matrix, rising_items, added)
            reasons = self._add_reasons(reasons, own_scores, added)
        corrected = SparseScores(matrix, reasons)
        if players.items.are_games and len(players.history.find_events_by_type(NEGATIVE_FEEDBACK_TYPES)):
            return exclude_negative_feedback(corrected, Interactions.from_players(players))
        return corrected

    def _compute_additions(self, players: Players, totals: Floats, own_scores: Floats) -> Floats:
        """Return what to add to `own_scores`, [players, rising items], given each player's total score."""
        shares = np.minimum(self.profiles.compute_likeness(players) * self.estimate.rising_shares, 1)
        is_launch = self.estimator.is_launch[self.estimate.rising_items]
        return np.maximum(totals[:, None] * shares - own_scores * is_launch, 0)

    def _add_reasons(self, get_reasons: ReasonFunction, own_scores: Floats, added: Floats) -> ReasonFunction:
        """`own_scores` and `added` are the two parts of each score, [players, rising items]."""
        rising_items = self.estimate.rising_items

        def explain_scores(rows: Ints, items: Ints) -> list[list[Reason]]:
            columns, is_rising = find_columns(rising_items, items)
            own_parts, added_parts = own_scores[rows, columns], added[rows, columns]
            min_parts = _MIN_REASON_FRACTION * (own_parts + added_parts)
            has_own_reasons = ~is_rising | (own_parts >= min_parts)
            own_reasons = iter(explain_items(get_reasons, rows[has_own_reasons], items[has_own_reasons]))
            reason_lists = [next(own_reasons) if has_own else [] for has_own in has_own_reasons.tolist()]
            for index in (is_rising & (added_parts > min_parts)).nonzero()[0].tolist():
                reason_lists[index] = list(dict.fromkeys([create_reason("in_demand"), *reason_lists[index]]))
            return reason_lists

        return BatchReasons(explain_scores) if len(rising_items) else get_reasons
