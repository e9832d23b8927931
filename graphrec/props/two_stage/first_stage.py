"""The first stage of the two-stage model: an MLP ensemble and MIML, which each score every prop in the catalogue."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.items import Items
from graphrec.learning.serialization import register_type
from graphrec.props.cold_start import compute_neighbor_weights
from graphrec.props.features.encoder import EncoderState, FeatureEncoder
from graphrec.props.features.prop_features import PropFeatures
from graphrec.props.features.states import compute_states
from graphrec.props.miml.variants import MimlEnsemble
from graphrec.props.two_stage.calibration import PropCalibration
from graphrec.props.two_stage.mlp import Mlp

_TIME_BUCKET_COUNT = 7
_MAX_LOG_ODDS = 40


@register_type("first_stage_model")
@dataclass(frozen=True)
class FirstStageModel:
    """The fitted, stored state of the first stage."""

    encoder_state: EncoderState
    mlps: tuple[Mlp, ...]
    calibration: PropCalibration
    miml: MimlEnsemble
    pagerank: Sparse
    """[vocabulary props, vocabulary props]"""
    sales_counts: Floats
    """[labels]"""
    maturities: Floats
    """[labels]: the weight of each label's own parameters against those of similar props."""
    demand_offsets: dict[str, float] = field(default_factory=dict)
    """By prop id: a correction to the calibrated log-odds, from the latest sales."""


class FirstStageScorer:
    """A `FirstStageModel` bound to a catalogue. An unsold or young prop uses the weights of similar props."""

    def __init__(self, model: FirstStageModel, items: Items) -> None:
        self.encoder = FeatureEncoder(model.encoder_state, items)
        self.neighbor_weights = compute_neighbor_weights(items, self.encoder.item_labels, model.maturities)
        """[items, labels]"""
        self.is_scorable: Mask = np.diff(self.neighbor_weights.indptr) > 0
        self.sales_counts = self.neighbor_weights @ model.sales_counts
        self.nearest_labels: Ints = self.neighbor_weights.argmax(axis=1)
        """[items]: the label with the highest weight, which for a mature prop is its own."""

        vocabulary_items = np.flatnonzero(self.encoder.prop_indices >= 0)
        coordinates = vocabulary_items, self.encoder.prop_indices[vocabulary_items]
        shape = len(items), model.pagerank.shape[0]
        item_to_prop = sparse.csr_array((np.ones(len(vocabulary_items), np.float32), coordinates), shape)
        self.pagerank = item_to_prop @ model.pagerank @ item_to_prop.T
        """[items, items]"""

        self._demand_offsets = np.array([model.demand_offsets.get(prop_id, 0) for prop_id in items.ids], np.float32)
        offsets = np.where(self.is_scorable, 0.0, -_MAX_LOG_ODDS)
        self._mlps = [mlp.remap_labels(self.neighbor_weights, offsets) for mlp in model.mlps]
        self._miml = model.miml
        self._calibration = model.calibration

    def score_items(self, features: PropFeatures, eligible: Mask, time_buckets: Floats | None = None) -> Floats:
        """Return [players, items]: the log-odds of the MLPs' mean probability, conditional on some purchase.

        Mean log-odds would be miscalibrated. `time_buckets` selects a cutoff's demand; the default is the latest.
        """
        inputs = (
            features.pooled_bags,
            build_dense_inputs(features.quantile_ranks, time_buckets),
            compute_states(features, eligible),
        )
        calibrated = self._calibration.calibrate_log_odds(
            np.array([mlp.predict_log_odds(*inputs) for mlp in self._mlps]), eligible
        )
        odds = np.exp(np.minimum(np.maximum(calibrated + self._demand_offsets, -_MAX_LOG_ODDS), _MAX_LOG_ODDS))
        complements = 1 / (1 + odds)
        return np.asarray(np.log((odds * complements).sum(axis=0) / complements.sum(axis=0)))

    def compute_miml_margins(self, features: PropFeatures, rows: Ints, items: Ints) -> Floats:
        """Return MIML's margin for each pair of `rows`, which ascend, and `items`."""
        weights = self.neighbor_weights
        ends = weights.indptr[items + 1]
        label_counts = ends - weights.indptr[items]
        pairs = np.arange(len(items)).repeat(label_counts)
        entries = np.arange(len(pairs)) + (ends - label_counts.cumsum())[pairs]
        margins = self._miml.compute_margins(features.bags, rows[pairs], weights.indices[entries])
        return np.bincount(pairs, margins * weights.data[entries], len(items)).astype(np.float32)


def compute_time_buckets(times: Ints) -> Floats:
    """Return [cutoffs, buckets]: 0.5 where the cutoff precedes a boundary. Boundaries are denser towards the present.

    With these inputs, the MLPs model the drift of demand. The present is all zeros.
    """
    boundaries = np.quantile(times, 1 - 0.65 ** np.arange(1, _TIME_BUCKET_COUNT + 1))
    return (times[:, np.newaxis] < boundaries).astype(np.float32) / 2


def build_dense_inputs(quantile_ranks: Floats, time_buckets: Floats | None = None) -> Floats:
    """Return [players, numeric features + buckets] for the MLPs and the propensity. The default time is the present."""
    if time_buckets is None:
        time_buckets = np.zeros((len(quantile_ranks), _TIME_BUCKET_COUNT), np.float32)
    return np.concatenate([quantile_ranks, time_buckets], axis=1)
