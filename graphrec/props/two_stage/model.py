"""The `default` strategy for props: a two-stage model of the probability of a purchase within the horizon.

    score[u, j] = P(some purchase | u) * P(j | u, some purchase)

The first factor, [players], counts from the request's time (`propensity`). The second, [players, items], is as of the
player's latest event, so idle time never changes a list's order. A calibrated MLP ensemble scores every prop
(`first_stage`). GBDTs then correct the log-odds of each player's top props (`reranker`), using MIML's margins, prices
and upgrade progress (`features`). The factorization lets a game in which few players pay learn what is bought from its
buyers, and how often from everyone.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.durations import HOUR
from graphrec.domain.eligibility import compute_eligibility
from graphrec.domain.items import Items
from graphrec.domain.reasons import Reason, create_item_reason
from graphrec.learning.baselines import get_popularity_reason
from graphrec.learning.friends import describe_friend_count
from graphrec.learning.serialization import register_type
from graphrec.learning.strategy import Scorer
from graphrec.props.features.prop_features import PropFeatures
from graphrec.props.reasons.claims import MIN_EFFECT
from graphrec.props.reasons.explainer import PropExplainer
from graphrec.props.scoring import score_in_batches
from graphrec.props.two_stage.calibration import compute_sigmoid
from graphrec.props.two_stage.features import PropCandidates, PropFeatureBuilder
from graphrec.props.two_stage.first_stage import FirstStageModel, FirstStageScorer
from graphrec.props.two_stage.friend_features import FRIEND_FEATURE_NAMES, find_raised_candidates
from graphrec.props.two_stage.propensity import PurchasePropensity, build_propensity_features, compute_idle_times
from graphrec.props.two_stage.reranker import PropReranker, stack_features

_MAX_CLOCK_OFFSET = 14 * HOUR
"""The largest offset of a time zone, which is the error of a client that sends its local time as UTC."""


@register_type("two_stage_prop_model")
@dataclass(frozen=True)
class TwoStagePropModel:
    """The fitted `default` strategy for one game's props."""

    first_stage: FirstStageModel
    reranker: PropReranker
    propensity: PurchasePropensity | None
    """None for an undated or very short log. A score is then only P(j | u, some purchase)."""
    popup_threshold: float
    """The minimum score for a pop-up: the median score of the candidates that held-out players bought."""

    def bind_items(self, items: Items) -> Scorer:
        """Return a scorer for the catalogue `items`."""
        first_stage = FirstStageScorer(self.first_stage, items)
        uses_friends = FRIEND_FEATURE_NAMES[0] in self.reranker.feature_names
        score_batch = partial(
            _TwoStageBatchScores, self, first_stage, PropFeatureBuilder(first_stage, items, uses_friends)
        )
        return partial(score_in_batches, first_stage.encoder, score_batch, is_calibrated=self.propensity is not None)


class _TwoStageBatchScores:
    def __init__(
        self,
        model: TwoStagePropModel,
        first_stage: FirstStageScorer,
        feature_builder: PropFeatureBuilder,
        features: PropFeatures,
        request_mask: Mask,
    ) -> None:
        self._model = model
        self._first_stage = first_stage
        self._feature_builder = feature_builder
        self._features = features
        # A prop that the request filters out still competes for the player's money, so a score ignores filters.
        is_usually_eligible = compute_eligibility(features.recent_events.players)
        self._is_exempt = request_mask & ~is_usually_eligible
        self._is_eligible = is_usually_eligible | request_mask
        self._log_odds = first_stage.score_items(features, self._is_eligible)
        probabilities, self._candidates = self._rerank_items(features, self._log_odds, self._is_eligible)
        idle_times = compute_idle_times(features.recent_events.players)
        # A player who is idle for at most `_MAX_CLOCK_OFFSET` may be playing on a client whose clock is behind. For
        # pop-ups, their probability is at least what it was at their latest event.
        propensities = self._predict_propensities(
            features, np.array([idle_times, idle_times * (idle_times > _MAX_CLOCK_OFFSET)])
        )
        self.values: Floats = np.where(first_stage.is_scorable, probabilities * propensities[0], -np.inf)
        self.popups: Mask = first_stage.is_scorable & (
            probabilities * propensities.max(axis=0) >= model.popup_threshold
        )

    def explain_items(self, rows: Ints, items: Ints) -> list[list[Reason]]:
        """Return the friends and the player's own facts that raise each score, and for a new prop the most similar."""
        first_stage, players = self._first_stage, self._features.recent_events.players
        labels, nearest_labels = first_stage.encoder.item_labels, first_stage.nearest_labels
        is_explained = self._is_eligible & first_stage.is_scorable
        explainer = PropExplainer(first_stage.encoder, self._features, self.values, is_explained, self._compute_effects)
        reason_lists = explainer.explain_items(rows, items)
        for row, item, reasons in zip(rows.tolist(), items.tolist(), reason_lists, strict=True):
            if not first_stage.is_scorable[item]:
                continue
            if (row, item) in self._raised_by_friends and (reason := describe_friend_count(players, row, item)):
                reasons.insert(0, reason)
            if labels[item] != nearest_labels[item]:
                nearest_item = int(np.argmax(labels == nearest_labels[item]))
                reasons.append(create_item_reason("much_like", players.items, nearest_item))
            if not reasons:
                reasons.append(get_popularity_reason(first_stage.encoder.is_popular[item]))
        return reason_lists

    @cached_property
    def _raised_by_friends(self) -> set[tuple[int, int]]:
        rows, items, features = self._candidates
        indices = find_raised_candidates(self._model.reranker, features)
        return set(zip(rows[indices].tolist(), items[indices].tolist(), strict=True))

    def _compute_effects(self, features: PropFeatures, rows: Ints, copies: Ints, items: Ints) -> Floats:
        """Return the `EffectFunction`: the fall of the first stage's log-odds, or 0 if the served score does not fall.

        Only the copies with a fall that is large enough go on to the reranker.
        """
        players = features.recent_events.players
        is_eligible = compute_eligibility(players) | self._is_exempt[rows]
        log_odds = self._first_stage.score_items(features, is_eligible)
        falls = np.where(
            is_eligible[copies, items], self._log_odds[rows[copies], items] - log_odds[copies, items], np.inf
        )
        is_large = falls >= MIN_EFFECT
        copies, items = copies[is_large], items[is_large]
        reranked = np.bincount(copies).nonzero()[0]
        probabilities, _ = self._rerank_items(features, log_odds[reranked], is_eligible[reranked], reranked)
        propensities = self._predict_propensities(features, compute_idle_times(players)[np.newaxis], reranked)
        values = (probabilities * propensities[0])[reranked.searchsorted(copies), items]
        falls[is_large] = np.where(values < self.values[rows[copies], items], falls[is_large], 0)
        return falls

    def _rerank_items(
        self, features: PropFeatures, log_odds: Floats, is_eligible: Mask, rows: Ints | None = None
    ) -> tuple[Floats, PropCandidates]:
        """Return P(item | player, some purchase), [rows, items], given the first stage's `log_odds` for `rows`."""
        reranker = self._model.reranker
        candidates = self._feature_builder.build_candidates(features, log_odds, is_eligible, rows)
        feature_matrix = stack_features(candidates.features, reranker.feature_names)
        reranked_log_odds = log_odds.copy()
        reranked_log_odds[candidates.rows, candidates.items] = reranker.predict_log_odds(feature_matrix)
        return _restore_total_probability(reranked_log_odds, log_odds, is_eligible), candidates

    def _predict_propensities(
        self, features: PropFeatures, idle_times: Ints, rows: Ints | slice = slice(None)
    ) -> Floats:
        """Return [k, rows, 1]: P(some purchase) after each of `idle_times`, [k, players]."""
        shape = (*idle_times[:, rows].shape, 1)
        if self._model.propensity is None:
            return np.ones(shape, np.float32)
        inputs = build_propensity_features(features.recent_events, features.numeric, idle_times)[:, rows]
        return self._model.propensity.predict_probabilities(inputs.reshape(-1, inputs.shape[-1])).reshape(shape)


def _restore_total_probability(log_odds: Floats, calibrated_log_odds: Floats, is_eligible: Mask) -> Floats:
    """Return the probabilities of `log_odds`, shifted so that each player's total approaches the calibrated total.

    The reranker sees only the top props, so it should move probability between props without changing their sum.
    The shift is one damped Newton step.
    """
    probabilities = compute_sigmoid(log_odds) * is_eligible
    excess = (probabilities - compute_sigmoid(calibrated_log_odds) * is_eligible).sum(axis=1, keepdims=True)
    shift = excess / ((probabilities * (1 - probabilities)).sum(axis=1, keepdims=True) + 0.05)
    return np.asarray(compute_sigmoid(log_odds - shift) * is_eligible)
