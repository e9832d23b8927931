"""Empirical-Bayes shrinkage of Poisson counts towards their expectations."""

import numpy as np

from graphrec.domain.arrays import Floats, Ints

_MIN_EXPECTED_COUNT = 1e-6


def shrink_counts(observed: Ints | Floats, expected: Floats, dispersion: Floats | float, min_deviance: float) -> Floats:
    """Return the estimated mean of each `observed` count. It equals `expected` unless the two differ significantly.

        estimate = expected + (observed - expected) * max(0, 1 - min_deviance / deviance)

    This is the posterior mean under a Gamma prior around `expected`, whose strength is estimated from the count's own
    Poisson deviance, divided by `dispersion`. It is Breiman's non-negative garrote (Technometrics, 1995).
    """
    from scipy.special import kl_div  # Every command imports this module, and SciPy's takes 0.1 s to load.

    deviance = 2 * kl_div(observed, np.maximum(expected, _MIN_EXPECTED_COUNT)) / dispersion
    return np.asarray(expected + (observed - expected) * (1 - min_deviance / np.maximum(deviance, min_deviance)))
