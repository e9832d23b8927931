"""The probability that a player buys any prop within the horizon from the request's time.

    P(some purchase) = P(some event in the window) * P(some purchase | some event in the window)

The first factor learns from every player how fast absent players stop returning, which a game's few buyers could not
show. Both see the player as of their latest event, the time since then, and how that compares with their own rhythm.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.durations import DAY
from graphrec.domain.events import UNDATED
from graphrec.domain.players import Players
from graphrec.learning.gbdt import BoostedTrees, GbdtConfig, fit_classifier
from graphrec.learning.serialization import register_type
from graphrec.props.cutoffs import find_purchases
from graphrec.props.features.encoder import EncoderState, iter_batches
from graphrec.props.features.numeric import NumericFeatures
from graphrec.props.features.recent_events import RecentEvents
from graphrec.props.idle_cutoffs import IdleCutoffs
from graphrec.props.two_stage.calibration import fit_platt_scaling

_GBDT_CONFIG = GbdtConfig(
    tree_count=40, max_leaves=10, max_depth=4, learning_rate=0.2, min_leaf_rows=50, l2_regularization=30
)
_FOLD_COUNT = 2
_MIN_ROWS_PER_FOLD = 5
_RECENCY_HALF_LIFE = 0.25
"""As a fraction of the cutoffs. Older ones weigh less in the calibration, as the mix of players shifts."""
_MIN_MEAN_DURATION = 0.01
"""In horizons. It bounds the weights in a log whose players all have their events at one instant."""
_MIN_PROBABILITY = 1e-9
"""Keeps a score from underflowing in float32, so that a list has the same order however long the player is idle."""
_PURCHASE_COUNT_COLUMN, _IDLE_COLUMN = 0, 1
_LINEAR_COLUMNS = slice(1, 6)
"""The features whose logarithms also enter the calibration, as trees underfit the steep fall with idle time."""
_IS_IDLE_REGRESSOR = np.array([0, 1, 1, 1, 0, 0] * 2 + [0], dtype=bool)
"""For the columns of `_build_regressors`: True for those that grow with idle time."""


@register_type("calibrated_classifier")
@dataclass(frozen=True)
class CalibratedClassifier:
    """The mean of cross-validated GBDTs, each calibrated by a logistic regression on its score and `_LINEAR_COLUMNS`.

    Players who have never bought get their own coefficients, as their probability is lower and harder to predict.
    """

    fold_models: tuple[BoostedTrees, ...]
    coefficients: Floats
    """For the columns of `_build_regressors`, and then the intercept. Fitted on out-of-fold scores."""
    max_linear_values: Floats
    """The maximum of each of `_LINEAR_COLUMNS` in training. The regression does not extrapolate beyond it."""

    @classmethod
    def fit(cls, features: Floats, targets: Mask, weights: Floats, player_indices: Ints, seed: int) -> Self | None:
        """Return the classifier for [cutoffs, features], or None if a fold has too few cutoffs.

        The trees see each class of buyers and of non-buyers at its sampled size. The regression restores `weights`.
        """
        folds = np.unique(player_indices, return_inverse=True)[1] % _FOLD_COUNT
        if np.bincount(folds, minlength=_FOLD_COUNT).min() < _MIN_ROWS_PER_FOLD:
            return None
        is_non_buyer = features[:, _PURCHASE_COUNT_COLUMN] == 0
        groups = 2 * is_non_buyer + targets
        tree_weights = weights * np.bincount(groups)[groups] / np.bincount(groups, weights)[groups]
        fold_models = []
        scores = np.zeros(len(targets))
        for fold in range(_FOLD_COUNT):
            is_training = folds != fold
            model = fit_classifier(
                features[is_training], targets[is_training], _GBDT_CONFIG, seed, tree_weights[is_training]
            )
            scores[~is_training] = model.predict_scores(features[~is_training])
            fold_models.append(model)
        max_values = np.fmax(features[:, _LINEAR_COLUMNS], 0).max(axis=0)
        regressors = _build_regressors(scores, features, max_values)
        return cls(tuple(fold_models), _fit_coefficients(regressors, targets, weights), max_values)

    def predict_probabilities(self, features: Floats) -> Floats:
        """Return [players] probabilities for [players, features]."""
        scores = np.array([model.predict_scores(features) for model in self.fold_models])
        regressors = _build_regressors(scores, features, self.max_linear_values)
        log_odds = (regressors * self.coefficients[:-1]).sum(axis=-1) + self.coefficients[-1]
        return np.asarray(expit(log_odds).sum(axis=0) / len(scores))


def _fit_coefficients(regressors: Floats, targets: Mask, weights: Floats) -> Floats:
    """Return a logistic regression's coefficients and intercept, in which none of `_IS_IDLE_REGRESSOR` is positive.

    A positive one could make a long absence certain to end in a purchase, in a state that no absent player was in.
    """
    is_fitted = np.ones(regressors.shape[1] + 1, dtype=bool)
    while True:
        coefficients = np.zeros(len(is_fitted))
        coefficients[is_fitted] = fit_platt_scaling(list(regressors.T[is_fitted[:-1]]), targets, weights=weights)
        violations = coefficients[:-1] * _IS_IDLE_REGRESSOR
        if violations.max() <= 0:
            return coefficients
        is_fitted[violations.argmax()] = False


def _build_regressors(scores: Floats, features: Floats, max_linear_values: Floats) -> Floats:
    """Return [..., players, regressors] for [..., players] `scores`: the shared columns, then those of non-buyers."""
    linear_values = np.log1p(np.minimum(np.fmax(features[:, _LINEAR_COLUMNS], 0), max_linear_values))
    width = linear_values.shape[1] + 1
    columns = np.empty((*scores.shape, 2 * width + 1))
    columns[..., 0], columns[..., 1:width] = scores, linear_values
    columns[..., -1] = features[:, _PURCHASE_COUNT_COLUMN] == 0
    columns[..., width:-1] = columns[..., :width] * columns[..., -1:]
    return columns


@register_type("purchase_propensity")
@dataclass(frozen=True)
class PurchasePropensity:
    """The two factors of the probability of any purchase within the horizon."""

    activity: CalibratedClassifier
    conversion: CalibratedClassifier
    max_absence: float
    """In horizons: a bound on the absences that ended in training. Beyond it, the probability falls as 1 / idle^2."""

    @classmethod
    def fit(cls, players: Players, encoder_state: EncoderState, max_stratum_size: int, seed: int) -> Self | None:
        """Return the model for the full histories `players`, or None if they have too few complete windows."""
        horizon = encoder_state.vocabulary.horizon
        cutoffs = IdleCutoffs.sample(players, horizon, max_stratum_size, seed)
        if not len(cutoffs.players):
            return None
        features = encode_propensity_features(cutoffs.players, encoder_state)
        is_active, indices = cutoffs.has_event, cutoffs.player_indices
        ages = 1 - np.searchsorted(np.sort(cutoffs.players.now), cutoffs.players.now) / len(features)
        # Half of the weight is for requests during play, and half for requests at any time, as by a campaign.
        mean_duration = float(cutoffs.durations @ is_active) / max(float(cutoffs.weights @ is_active), 1)
        time_weights = cutoffs.durations / max(mean_duration, _MIN_MEAN_DURATION * horizon)
        weights = (cutoffs.weights + time_weights) / 2 * np.exp2(-ages / _RECENCY_HALF_LIFE)
        activity = CalibratedClassifier.fit(features, is_active, weights, indices, seed)
        conversion = CalibratedClassifier.fit(
            features[is_active], cutoffs.has_purchase[is_active], weights[is_active], indices[is_active], seed
        )
        if activity is None or conversion is None:
            return None
        return cls(activity, conversion, float(features[is_active, _IDLE_COLUMN].max()) + 1)

    def predict_probabilities(self, features: Floats) -> Floats:
        """Return float32 [players] probabilities for the [players, features] of `build_propensity_features`."""
        probabilities = self.activity.predict_probabilities(features) * self.conversion.predict_probabilities(features)
        probabilities /= np.maximum(features[:, _IDLE_COLUMN] / self.max_absence, 1) ** 2
        return np.maximum(probabilities, _MIN_PROBABILITY, dtype=np.float32)


def compute_idle_times(players: Players) -> Ints:
    """Return [players]: the microseconds from the latest event to `now`, or 0 if that event is later or undated."""
    last_times = players.last_event_time
    return np.where(last_times == UNDATED, 0, np.maximum(players.now - last_times, 0))


def encode_propensity_features(players: Players, encoder_state: EncoderState) -> Floats:
    """Return `build_propensity_features` of `players`, each as of its `now`."""
    batches = []
    for rows in iter_batches(len(players), players.items):
        batch = players.select_rows(rows)
        recent_events = RecentEvents.from_players(batch, batch.last_event_time, encoder_state.vocabulary)
        numeric = NumericFeatures.from_events(recent_events, encoder_state.balance_estimators)
        batches.append(build_propensity_features(recent_events, numeric, compute_idle_times(batch)))
    return np.concatenate(batches)


def build_propensity_features(recent_events: RecentEvents, numeric: NumericFeatures, idle_times: Ints) -> Floats:
    """Return float32 [players, features] as of `idle_times`, in microseconds, after the players' latest events.

    With `idle_times` of shape [k, players], the result is [k, players, features]. The usual gap is the mean time
    between a player's events, weighted by its length, so that it measures the time between sessions, not within them.
    """
    players, rows, ages = recent_events.players, recent_events.rows, recent_events.ages
    purchase_counts = np.bincount(find_purchases(players)[0], minlength=len(players))
    idle_horizons = idle_times / recent_events.vocabulary.horizon
    tenures, purchase_ages = numeric.progression[:, 0], numeric.progression[:, 1]
    gaps = np.fmax(ages[:-1] - ages[1:], 0) * (rows[1:] == rows[:-1])
    gap_sums = np.bincount(rows[1:], gaps, len(players))
    usual_gaps = np.bincount(rows[1:], gaps * gaps, len(players)) / np.where(gap_sums > 0, gap_sums, np.nan)
    columns = [
        purchase_counts,
        idle_horizons,
        idle_horizons * 8,  # Its logarithm resolves idle times that are short against the horizon.
        idle_horizons / usual_gaps,
        tenures,
        (recent_events.starts[1:] - recent_events.starts[:-1]) / (gap_sums + 1),
        idle_times % DAY,
        purchase_ages + idle_horizons,
        usual_gaps,
        purchase_counts / (tenures + 1),
    ]
    numeric_matrix = numeric.to_matrix()
    features = np.empty((*idle_times.shape, len(columns) + numeric_matrix.shape[1]), np.float32)
    for index, column in enumerate(columns):
        features[..., index] = column
    features[..., len(columns) :] = numeric_matrix
    return features
