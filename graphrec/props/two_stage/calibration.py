"""Platt scaling on held-out players, and the calibration of P(prop | some purchase)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Mask
from graphrec.learning.serialization import register_type

_MAX_FLOAT32_EXPONENT = 80


@dataclass(frozen=True)
class PlattScalingConfig:
    """The hyperparameters of the logistic regression that calibrates log-odds."""

    prior_log_odds: float = 3
    """A positive pseudo-example at this value and a negative one at its opposite keep a fit on little data finite."""
    tolerance: float = 1e-8


_DEFAULT_PLATT_CONFIG = PlattScalingConfig()


@register_type("calibration")
@dataclass(frozen=True)
class PropCalibration:
    """Platt scaling of an MLP's log-odds z, followed by a correction for the player's expected number of props:

        s = a z + b
        calibrated log-odds = c s + d log(sum of sigmoid(s) over the eligible props) + e

    The correction matters if a window nearly always has one prop, as the probabilities must then sum to about one.
    """

    platt_coefficients: Floats
    """(a, b)"""
    correction_coefficients: Floats
    """(c, d, e)"""

    @classmethod
    def fit(
        cls, log_odds: Floats, eligible: Mask, targets: Mask, config: PlattScalingConfig = _DEFAULT_PLATT_CONFIG
    ) -> Self:
        """Return the calibration fitted on the eligible entries. Each array is [cutoffs, labels]."""
        platt_coefficients = fit_platt_scaling([log_odds[eligible]], targets[eligible], config)
        scaled, log_totals = np.broadcast_arrays(*_apply_platt_scaling(log_odds, eligible, platt_coefficients))
        correction = fit_platt_scaling([scaled[eligible], log_totals[eligible]], targets[eligible], config)
        return cls(platt_coefficients, correction)

    def calibrate_log_odds(self, log_odds: Floats, eligible: Mask) -> Floats:
        """Return calibrated log-odds in the shape of `log_odds`, whose last axis is the props."""
        scaled, log_totals = _apply_platt_scaling(log_odds, eligible, self.platt_coefficients)
        slope, total_slope, intercept = self.correction_coefficients.tolist()
        return np.asarray(slope * scaled + total_slope * log_totals + intercept)


def fit_platt_scaling(
    columns: list[Floats | Mask],
    targets: Mask,
    config: PlattScalingConfig = _DEFAULT_PLATT_CONFIG,
    weights: Floats | None = None,
) -> Floats:
    """Return a logistic regression's coefficient for each column, then its intercept. The first column is log-odds."""
    from sklearn.linear_model import LogisticRegression

    pseudo_examples = np.outer([-config.prior_log_odds, config.prior_log_odds], np.eye(len(columns))[0])
    if weights is None:
        weights = np.ones(len(targets))
    regression = LogisticRegression(solver="newton-cholesky", tol=config.tolerance).fit(
        np.vstack([np.column_stack(columns), pseudo_examples]),
        np.append(targets, [False, True]),
        np.append(weights, [1, 1]),
    )
    return np.append(regression.coef_[0], regression.intercept_)


def compute_sigmoid(log_odds: Floats) -> Floats:
    """Return the logistic function. On float32, this takes a third of the time of SciPy's `expit`."""
    return np.asarray(1 / (1 + np.exp(np.minimum(-log_odds, _MAX_FLOAT32_EXPONENT))))


def _apply_platt_scaling(log_odds: Floats, eligible: Mask, coefficients: Floats) -> tuple[Floats, Floats]:
    """Return the scaled log-odds, and the log of each player's total probability over the eligible props."""
    slope, intercept = coefficients.tolist()
    scaled = slope * log_odds + intercept
    return scaled, np.log((compute_sigmoid(scaled) * eligible).sum(axis=-1, keepdims=True) + 1e-3)
