"""The `miml`, `we-miml`, `sp-miml` and `co-miml` strategies, built on MIMLfast (Huang, Gao and Zhou).

A player is a bag X with one instance x for the latest event of each type, and the props are the labels:

    f_j(X) = max over x in X and k in 1..K of  w[j, k] . (W0^T x)
    score[u, j] = f_j(X_u) - f_dummy(X_u)

W0 is [features, m], and w is [labels + 1, K, m]. The dummy label is trained to rank between a bag's positive and
negative labels, so a score above zero qualifies for a pop-up. The four strategies differ only in training: see
`variants`.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.items import Items
from graphrec.domain.reasons import Reason
from graphrec.learning.baselines import get_popularity_reason
from graphrec.learning.serialization import register_type
from graphrec.learning.strategy import Scorer
from graphrec.props.features.encoder import EncoderState, FeatureEncoder
from graphrec.props.features.prop_features import PropFeatures
from graphrec.props.miml.variants import MimlEnsemble
from graphrec.props.reasons.explainer import PropExplainer
from graphrec.props.scoring import score_in_batches


@register_type("miml")
@dataclass(frozen=True)
class MimlStrategy:
    """A fitted MIML strategy. A prop that had not been sold at training scores minus infinity."""

    encoder_state: EncoderState
    ensemble: MimlEnsemble

    def bind_items(self, items: Items) -> Scorer:
        """Return a scorer for the catalogue `items`."""
        encoder = FeatureEncoder(self.encoder_state, items)
        return partial(
            score_in_batches, encoder, partial(_MimlBatchScores, self.ensemble, encoder), is_calibrated=False
        )


class _MimlBatchScores:
    def __init__(self, ensemble: MimlEnsemble, encoder: FeatureEncoder, features: PropFeatures, eligible: Mask) -> None:
        labels = encoder.item_labels
        prediction = ensemble.predict_labels(features.bags)
        margins = prediction.margins[:, labels]
        self._has_label = labels >= 0
        self._is_popular = encoder.is_popular
        self.values: Floats = np.where(self._has_label, margins, -np.inf)
        self.popups: Mask = self._has_label & prediction.is_predicted[:, labels]

        def compute_effects(copy_features: PropFeatures, rows: Ints, copies: Ints, items: Ints) -> Floats:
            return np.asarray(
                margins[rows[copies], items] - ensemble.compute_margins(copy_features.bags, copies, labels[items])
            )

        self._explainer = PropExplainer(encoder, features, self.values, eligible & self._has_label, compute_effects)

    def explain_items(self, rows: Ints, items: Ints) -> list[list[Reason]]:
        """Return, for each pair of `rows` and `items`, the player's own facts that raise the margin."""
        return [
            reasons or ([get_popularity_reason(self._is_popular[item])] if self._has_label[item] else [])
            for item, reasons in zip(items.tolist(), self._explainer.explain_items(rows, items), strict=True)
        ]
