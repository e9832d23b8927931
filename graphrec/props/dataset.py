"""Training cutoffs, encoded as the arrays that the prop models are fitted on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.durations import DAY
from graphrec.domain.eligibility import compute_eligibility
from graphrec.domain.players import Players
from graphrec.learning.concatenation import concatenate_batches
from graphrec.learning.parallel import map_inputs
from graphrec.props.cutoffs import Cutoffs, find_purchases
from graphrec.props.features.encoder import EncoderState, FeatureEncoder, iter_batches
from graphrec.props.features.states import INELIGIBLE, compute_states
from graphrec.props.launches import compute_maturities
from graphrec.props.miml.bags import Bags, LabeledBags
from graphrec.props.two_stage.first_stage import build_dense_inputs, compute_time_buckets

_RECENT_FRACTION = 0.25
_MIN_RECENT_WINDOW = 7 * DAY
"""In a shorter window, daily and weekly seasonality would be mistaken for drift."""
_MAX_RECENT_WINDOW = 30 * DAY


class EncodedCutoffs(NamedTuple):
    """A batch of rows of a `PropDataset`. It holds no events, so it can be computed on the shard that has them."""

    instances: Sparse
    shared: Sparse
    bag_sizes: Ints
    context: Sparse
    labels: Sparse
    quantile_ranks: Floats
    states: Ints
    times: Ints
    is_buyer: Mask

    @classmethod
    def encode_batches(
        cls, players: Players, cutoffs: Cutoffs, encoder_state: EncoderState, launch_times: Ints
    ) -> Iterator[EncodedCutoffs]:
        """Yield `cutoffs` in encoded batches, in order. `players` holds the full histories that they were cut from.

        A prop is ineligible at the cutoffs before its time in `launch_times`, [items].
        """
        encoder = FeatureEncoder(encoder_state, players.items)
        label_items = players.items.find_indices(encoder_state.vocabulary.labels)
        buyer_rows, _ = find_purchases(players)
        is_buyer = np.isin(cutoffs.player_indices, buyer_rows)

        def encode_batch(rows: Ints) -> EncodedCutoffs:
            batch = cutoffs.players.select_rows(rows)
            features = encoder.encode_players(batch, batch.now)
            is_eligible = compute_eligibility(batch) & (batch.now[:, np.newaxis] >= launch_times)
            return cls(
                instances=features.bags.instances,
                shared=features.bags.shared,
                bag_sizes=np.diff(features.bags.starts),
                context=features.context,
                labels=cutoffs.labels[rows][:, label_items].sorted_indices(),
                quantile_ranks=features.quantile_ranks.astype(np.float16),
                states=compute_states(features, is_eligible)[:, label_items],
                times=batch.now,
                is_buyer=is_buyer[rows],
            )

        return map_inputs(encode_batch, iter_batches(len(cutoffs), players.items))


@dataclass(frozen=True)
class PropDataset:
    """Encoded cutoffs: a row for each of `cutoffs`, then one for each cutoff of a player outside the sample."""

    players: Players
    """The full histories of the sampled players."""
    cutoffs: Cutoffs
    is_dated: bool
    """False if the cutoffs' times are synthetic."""
    encoder_state: EncoderState
    launch_times: Ints
    """[items], from `find_launch_times`."""
    label_items: Ints
    """[labels]: each label's index in the catalogue."""
    labeled_bags: LabeledBags
    context: Sparse
    """[rows, features]"""
    quantile_ranks: Floats
    """Float16 [rows, numeric features]."""
    states: Ints
    """[rows, labels]"""
    times: Ints
    """[rows], in microseconds."""

    @classmethod
    def from_cutoffs(
        cls,
        players: Players,
        cutoffs: Cutoffs,
        encoder_state: EncoderState,
        is_dated: bool,
        launch_times: Ints,
        extra_batches: Iterable[EncodedCutoffs] = (),
    ) -> Self:
        """Return the dataset of `cutoffs`, followed by `extra_batches` from players outside the sample.

        A player who has never bought is unlabeled. We-MIML's recent window is the last quarter of the cutoffs' time
        range, but at least 7 days and at most 30.
        """
        batches = chain(EncodedCutoffs.encode_batches(players, cutoffs, encoder_state, launch_times), extra_batches)
        encoded = EncodedCutoffs(*concatenate_batches(batches))
        times, is_buyer = encoded.times, encoded.is_buyer
        recent_window = np.clip(np.ptp(times) * _RECENT_FRACTION, _MIN_RECENT_WINDOW, _MAX_RECENT_WINDOW)
        labeled_bags = LabeledBags(
            bags=Bags(encoded.instances, encoded.shared, np.cumulative_sum(encoded.bag_sizes, include_initial=True)),
            labels=encoded.labels,
            is_labeled=is_buyer,
            is_unlabeled=~is_buyer,
            is_recent=times >= times.max() - recent_window,
        )
        return cls(
            players=players,
            cutoffs=cutoffs,
            is_dated=is_dated,
            encoder_state=encoder_state,
            launch_times=launch_times,
            label_items=players.items.find_indices(encoder_state.vocabulary.labels),
            labeled_bags=labeled_bags,
            context=encoded.context,
            quantile_ranks=encoded.quantile_ranks,
            states=encoded.states,
            times=times,
        )

    def get_row_mask(self, player_mask: Mask) -> Mask:
        """Return [rows]: True for the cutoffs of the sampled players that `player_mask` selects."""
        return np.pad(player_mask[self.cutoffs.player_indices], (0, len(self.times) - len(self.cutoffs)))

    @cached_property
    def is_positive(self) -> Mask:
        """[rows]: True where the player bought a prop that was eligible at the cutoff."""
        rows, labels = self.labels.nonzero()
        return np.bincount(rows[self.states[rows, labels] != INELIGIBLE], minlength=len(self.times)) > 0

    @cached_property
    def buyer_indices(self) -> Ints:
        """The indices of the sampled players who have a positive row."""
        return np.unique(self.cutoffs.player_indices[self.is_positive[: len(self.cutoffs)]])

    @cached_property
    def maturities(self) -> Floats:
        """[items], from `compute_maturities`."""
        rows, labels = self.labels[: len(self.cutoffs)].nonzero()
        is_eligible = self.states[rows, labels] != INELIGIBLE
        item_count = len(self.players.items)
        pairs = np.unique((self.cutoffs.player_indices[rows] * item_count + self.label_items[labels])[is_eligible])
        return compute_maturities(np.bincount(pairs % item_count, minlength=item_count), self.launch_times)

    @cached_property
    def time_buckets(self) -> Floats:
        """[rows, buckets], from `compute_time_buckets`. All zero if the `recency` feature flag is off."""
        return compute_time_buckets(self.times) * self.encoder_state.vocabulary.flags.recency

    def get_dense_inputs(self, rows: Ints) -> Floats:
        """Return the MLP's float32 [rows, numeric features + buckets] dense input."""
        return build_dense_inputs(self.quantile_ranks[rows], self.time_buckets[rows])

    def get_pooled_bags(self, rows: Ints) -> Sparse:
        """Return a new [rows, features] matrix with each bag pooled into one vector, which is the MLP's input."""
        return self.bags.shared[rows] + self.context[rows]

    @property
    def bags(self) -> Bags:
        """One bag for each row."""
        return self.labeled_bags.bags

    @property
    def labels(self) -> Sparse:
        """Binary [rows, labels]."""
        return self.labeled_bags.labels
