"""The reranker's base score where times are real: a conditional logit over each player's candidates.

    score = exp(sum over terms of coefficient * f(feature) * modifier) / the same sum over the player's candidates

f is the square root for a scorer's score, and otherwise the identity. A modifier is 1, or the player's newness or
recency. The coefficients are shrunk towards `score = forecast`, so that this is the trend times a personal lift. Unlike
trees it extrapolates, as it must for a launch that sells faster than any game in the folds did.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.calendar.features import AUDIENCE_RATIO, GAME_FEATURES, LOG_FORECAST, MATCH_SOURCE, NEWNESS, RECENCY
from graphrec.games.two_stage.candidates import NEGATIVE_FEEDBACK_SCORER
from graphrec.games.two_stage.features import HYBRID_SOURCE, get_feature_source
from graphrec.games.two_stage.sequence_features import SEQUENCE_LIFT
from graphrec.learning.conditional_logit import CoefficientPrior, fit_conditional_logit
from graphrec.learning.serialization import register_type

_SCALED_PRECISION = 300
_GAME_TERM_PRECISION = 2000
"""Of a term that is the same for all players. Their lists share each game's luck, and so overstate the evidence."""
_OMITTED_SOURCES = ("popular", "forecast", HYBRID_SOURCE)
"""Their scores repeat what other terms hold."""


class _RegressionTerm(NamedTuple):
    feature: str
    modifier: str | None = None
    prior_mean: float = 0
    precision: float = 1
    lower_bound: float = -np.inf
    upper_bound: float = np.inf


@register_type("calendar_regression")
@dataclass(frozen=True)
class CalendarRegression:
    """The fitted terms. Each array has the shape [terms]."""

    columns: Ints
    """Each term's column among the reranker's features."""
    takes_root: Mask
    modifier_columns: Ints
    """The column that multiplies the term, or `ABSENT`."""
    offsets: Floats
    """Subtracted from the feature, so that a term is zero where it says nothing of a game."""
    coefficients: Floats

    @classmethod
    def fit(
        cls, names: Sequence[str], features: Floats, choices: Floats, list_starts: Ints, multiplicities: Floats
    ) -> Self:
        """Return the regression on `features`, [rows, names]. The rest is as in `fit_conditional_logit`."""
        term_features, modifiers, *prior_columns = zip(*_iter_terms(names), strict=True)
        means, precisions, lower_bounds, upper_bounds = np.array(prior_columns, np.float64)
        columns = np.array(list(map(names.index, term_features)))
        takes_root = np.array([name.endswith("/score") for name in term_features])
        modifier_columns = np.array([names.index(modifier) if modifier else ABSENT for modifier in modifiers])
        offsets = np.where(takes_root, 0, features[:, columns].mean(axis=0)).astype(np.float32)
        model = cls(columns, takes_root, modifier_columns, offsets, means)
        prior = CoefficientPrior(means, precisions, _SCALED_PRECISION, lower_bounds, upper_bounds)
        inputs = np.ascontiguousarray(model._build_inputs(features))
        coefficients = fit_conditional_logit(inputs, choices, list_starts, multiplicities, prior)
        return replace(model, coefficients=coefficients.astype(np.float32))

    def compute_terms(self, features: Floats) -> Floats:
        """Return [rows, terms], whose row sums are the unnormalized log scores of `features`, [rows, features]."""
        return np.asarray(self._build_inputs(features) * self.coefficients)

    def _build_inputs(self, features: Floats) -> Floats:
        """Return [rows, terms]. The work is by column, as the candidates' features are stored that way."""
        inputs = features.T[self.columns] - self.offsets[:, None]
        inputs[self.takes_root] = np.sqrt(np.maximum(inputs[self.takes_root], 0))
        is_modified = self.modifier_columns != ABSENT
        inputs[is_modified] *= features.T[self.modifier_columns[is_modified]]
        return np.asarray(inputs.T)


def _iter_terms(names: Sequence[str]) -> Iterator[_RegressionTerm]:
    """Yield the terms for the features `names`. A scorer can only raise a game, so that it can be given as a reason."""
    yield _RegressionTerm(LOG_FORECAST, prior_mean=1)
    yield _RegressionTerm(LOG_FORECAST, NEWNESS)
    yield _RegressionTerm(LOG_FORECAST, RECENCY)
    yield _RegressionTerm(AUDIENCE_RATIO, prior_mean=0.5, precision=_GAME_TERM_PRECISION)
    for name in GAME_FEATURES:
        yield _RegressionTerm(name, precision=_GAME_TERM_PRECISION)
    for name in names:
        source = get_feature_source(name)
        if source == MATCH_SOURCE:
            yield _RegressionTerm(name)
        elif name == SEQUENCE_LIFT:
            yield _RegressionTerm(name, lower_bound=0)
        elif name == f"{NEGATIVE_FEEDBACK_SCORER}/score":
            yield _RegressionTerm(name, upper_bound=0)
        elif name.endswith("/score") and source not in _OMITTED_SOURCES:
            yield _RegressionTerm(name, lower_bound=0)
            if "friend" in source:
                yield _RegressionTerm(name, NEWNESS, lower_bound=0)
