"""Encodes players as bags of sparse feature vectors. Training, batch scoring and serving all use this encoder."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.baselines import find_popular_items
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import iter_row_batches
from graphrec.props.features.balance import BalanceEstimator, fit_balance_estimators
from graphrec.props.features.event_rates import EventRates
from graphrec.props.features.item_history import ItemHistory
from graphrec.props.features.numeric import NumericFeatures, QuantileScaler
from graphrec.props.features.prop_features import PropFeatures
from graphrec.props.features.recent_events import RecentEvents
from graphrec.props.features.sparse_features import STAGE_BIN_COUNT, SparseFeatureBuilder
from graphrec.props.features.upgrades import UpgradeGraph
from graphrec.props.features.vocabulary import FeatureVocabulary, get_profile_text_columns

_MAX_SCALER_ROWS = 3_000
_MAX_BATCH_ENTRIES = 1_000_000
_MAX_BATCH_ROWS = 2_000


@register_type("encoder_state")
@dataclass(frozen=True)
class EncoderState:
    """The fitted, stored state of a `FeatureEncoder`."""

    vocabulary: FeatureVocabulary
    balance_estimators: tuple[BalanceEstimator, ...]
    scaler: QuantileScaler
    event_rates: EventRates

    @classmethod
    def fit(cls, players: Players, cutoff_players: Players, vocabulary: FeatureVocabulary) -> Self:
        """Return balance estimators fitted on `players`, and the rest fitted on a sample of `cutoff_players`."""
        estimators = fit_balance_estimators(players, vocabulary) if vocabulary.flags.chains else ()
        stride = 1 + len(cutoff_players) // _MAX_SCALER_ROWS
        sample = cutoff_players.select_rows(np.arange(0, len(cutoff_players), stride))
        recent_events = RecentEvents.from_players(sample, sample.now, vocabulary)
        numeric = NumericFeatures.from_events(recent_events, estimators)
        return cls(vocabulary, estimators, QuantileScaler.fit(numeric), EventRates.fit(recent_events))


class FeatureChanges(NamedTuple):
    """The changes to a player's features that no deletion of events can make. Each is [players], or one value."""

    balance_factors: Floats | float = 1.0
    has_role_stage: Mask | bool = True
    """False to omit the role crossed with the stage."""


_NO_CHANGES = FeatureChanges()


class FeatureEncoder:
    """An `EncoderState` bound to a catalogue, which may have changed since training."""

    def __init__(self, state: EncoderState, items: Items) -> None:
        self.vocabulary = state.vocabulary
        self.balance_estimators = state.balance_estimators
        self.scaler = state.scaler
        self.event_rates = state.event_rates
        self.is_popular = find_popular_items(state.event_rates.get_purchase_rates(self.vocabulary, items), min_count=0)
        """[items]: True for the props that a reason may call popular."""
        self.prop_indices = self.vocabulary.props.find_indices(items.ids)
        """[items]: each item's index in `vocabulary.props`, or `ABSENT`."""
        self.item_labels = np.where(self.prop_indices < self.vocabulary.label_count, self.prop_indices, ABSENT)
        """[items]: each item's label, or `ABSENT` if it had not been sold at training."""
        self.upgrade_graph = UpgradeGraph(items, self.vocabulary.flags.chains)
        self._sparse_builder = SparseFeatureBuilder(self.vocabulary, self.scaler, items, self.prop_indices)
        self._price_smoothing = float(np.median(items.price[items.price > 0]) / 4) if (items.price > 0).any() else 1.0
        self._currency_indices = np.full(len(items), ABSENT)
        for index, estimator in enumerate(self.balance_estimators):
            self._currency_indices[estimator.get_prices(items) > 0] = index

    def encode_players(
        self, players: Players, reference_times: Ints, changes: FeatureChanges = _NO_CHANGES
    ) -> PropFeatures:
        """Return each player's features as of `reference_times`: its `last_event_time`, or a training cutoff's time."""
        recent_events = RecentEvents.from_players(players, reference_times, self.vocabulary)
        numeric = NumericFeatures.from_events(recent_events, self.balance_estimators, changes.balance_factors)
        upgrades = self.upgrade_graph.compute_progress(players)
        item_history = ItemHistory.from_events(recent_events)
        # The last column is that of `ABSENT`.
        balances = np.full((len(players), len(self.balance_estimators) + 1), np.nan, np.float32)
        balances[:, :-1] = numeric.balances
        balances = balances.take(self._currency_indices, axis=1)
        bin_positions, quantile_ranks = self.scaler.scale_features(numeric)
        positions = self._compute_positions(players, bin_positions, changes.has_role_stage)
        return PropFeatures(
            recent_events=recent_events,
            pooled_bags=self._sparse_builder.build_pooled_bags(
                recent_events, positions, upgrades, balances, item_history.purchase_counts
            ),
            numeric=numeric,
            quantile_ranks=quantile_ranks,
            upgrades=upgrades,
            item_history=item_history,
            balances=balances,
            price_smoothing=self._price_smoothing,
            sparse_builder=self._sparse_builder,
        )

    def _compute_positions(self, players: Players, bin_positions: Floats, has_role_stage: Mask | bool) -> Floats:
        """Return the `positions` of `SparseFeatureBuilder.build_pooled_bags`."""
        categories_by_column = self.vocabulary.profile_categories
        positions = np.full((len(players), 4 + len(categories_by_column) + bin_positions.shape[1]), np.nan)
        roles = players.role.get_codes_in(self.vocabulary.roles)
        stage_column = len(self.balance_estimators)  # The stage follows the balances.
        stages = bin_positions[:, stage_column] / self.scaler.knot_counts[stage_column]
        positions[:, 0], positions[:, 1] = 0, roles
        positions[:, 2] = np.where(has_role_stage, roles * STAGE_BIN_COUNT + stages * (STAGE_BIN_COUNT - 1), np.nan)
        last_purchases = players.find_latest_events(players.history.find_events_by_type({"purchase"}))
        rows = (last_purchases != ABSENT).nonzero()[0]
        last_items = players.history.item[last_purchases[rows]]
        positions[rows, 3] = np.where(last_items == ABSENT, ABSENT, self.prop_indices[last_items])
        columns = get_profile_text_columns(players.profiles, categories_by_column)
        for index, (name, categories) in enumerate(categories_by_column.items(), 4):
            if name in columns:
                positions[:, index] = columns[name].get_codes_in(categories)
        positions[:, -bin_positions.shape[1] :] = bin_positions
        return positions


def iter_batches(row_count: int, items: Items) -> Iterator[Ints]:
    """Yield ranges of row indices that are short enough for dense [rows, items] arrays to stay small."""
    return iter_row_batches(row_count, max(len(items), _MAX_BATCH_ENTRIES // _MAX_BATCH_ROWS), _MAX_BATCH_ENTRIES)
