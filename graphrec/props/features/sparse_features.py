"""The sparse feature vectors of a batch of players: the layout of their columns, and the kernels that fill them.

A row's columns are distinct and unsorted, and its values are nonzero.
"""

import math
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix
from graphrec.domain.items import Items
from graphrec.domain.vocabulary import ABSENT
from graphrec.jit import compile_loop_kernel
from graphrec.learning.sparse_products import CsrArrays, get_csr_arrays
from graphrec.props.features.numeric import QuantileScaler
from graphrec.props.features.recent_events import RecentEvents
from graphrec.props.features.upgrades import UpgradeProgress
from graphrec.props.features.vocabulary import FeatureVocabulary

STAGE_BIN_COUNT = 6
_ROLE_STAGE_WEIGHT = 0.5
_PROFILE_WEIGHT = 0.3
_MAX_DECAYED_AGE = 2
"""In horizons. An older event counts only in the overall frequencies."""
_MAX_TIED_EVENTS = 8
_ITEM_BLOCK_COUNT = 5


class _Blocks(NamedTuple):
    """The first column of each block, in order."""

    completion: int
    """By prop: the completion of a started upgrade."""
    affordable: int
    """By prop: whether the balance covers the remaining price of a started upgrade."""
    constant: int
    role: int
    role_stage: int
    profile: int
    """The values of the profile's text columns."""
    numeric: int
    """The knots of the numeric features."""
    held: int
    held_twice: int
    bought: int
    bought_last: int
    tags: int
    """The tags of what is held or was bought."""
    recent_crosses: int
    """Each feature cross's frequency within its event type, with time decay."""
    overall_crosses: int
    """The same without decay. Instances share these columns: MIML updates only key instances, so with separate columns
    an event that is never the key would not be trained."""
    instance_types: int
    """Two knots for each event type: an old instance and a new one."""
    end: int

    @classmethod
    def from_vocabulary(cls, vocabulary: FeatureVocabulary, knot_count: int) -> Self:
        props, roles, crosses = len(vocabulary.props), len(vocabulary.roles), vocabulary.cross_count
        profile = sum(map(len, vocabulary.profile_categories.values()))
        player_widths = 1, roles, roles * STAGE_BIN_COUNT, profile, knot_count + 1
        event_widths = crosses, crosses, 2 * len(vocabulary.types) + 1
        widths = props, props, *player_widths, props, props, props, props, len(vocabulary.tags), *event_widths
        return cls(*accumulate(widths, initial=0))


class SparseFeatureBuilder:
    """Builds the float32 CSR feature matrices of players, for one catalogue."""

    def __init__(self, vocabulary: FeatureVocabulary, scaler: QuantileScaler, items: Items, prop_indices: Ints) -> None:
        """`prop_indices`, [items], is each item's index in `vocabulary.props`, or `ABSENT`."""
        knot_counts = scaler.knot_counts
        self._blocks = blocks = _Blocks.from_vocabulary(vocabulary, int(knot_counts.sum()))
        self._prop_indices = prop_indices
        tag_indices = vocabulary.tags.find_indices(items.feature_tags.names)
        starts, tags, counts = get_csr_arrays(items.feature_tags.matrix[:, tag_indices != ABSENT])
        self._item_tags = starts, tag_indices[tag_indices != ABSENT][tags], counts
        self._cross_weights = np.concatenate([[], *(crosses.compute_weights() for crosses in vocabulary.crosses)])
        category_counts = np.array([len(values) for values in vocabulary.profile_categories.values()], np.int64)
        self._scalar_offsets = np.concatenate(
            [
                [blocks.constant, blocks.role, blocks.role_stage, blocks.bought_last],
                blocks.profile + category_counts.cumsum() - category_counts,
                blocks.numeric + knot_counts.cumsum() - knot_counts,
            ]
        )
        profile_weights = np.full(len(category_counts), _PROFILE_WEIGHT)
        self._scalar_weights = np.concatenate([[1, 1, _ROLE_STAGE_WEIGHT, 1], profile_weights, scaler.weights])
        self.is_context_column = np.zeros(blocks.end, dtype=bool)
        """[features]: True for the decayed frequencies of events other than purchases, which MIML has as instances."""
        for crosses in vocabulary.crosses:
            indices = crosses.index_table[1:]
            self.is_context_column[blocks.recent_crosses + indices[indices != ABSENT]] = True

    def build_pooled_bags(
        self,
        recent_events: RecentEvents,
        positions: Floats,
        upgrades: UpgradeProgress,
        balances: Floats,
        purchase_counts: Ints,
    ) -> Sparse:
        """Return [players, features]: each player as one vector. `balances` and `purchase_counts` are [players, items].

        `positions`, [players, scalar features], has fractional columns within a block, and is negative or NaN for none:
        the constant's, the role's, that of the role at this stage, the last purchase's, then each of the profile's text
        columns and each numeric feature.
        """
        blocks, crosses = self._blocks, recent_events.cross_indices
        max_row_length = _ITEM_BLOCK_COUNT * len(self._prop_indices) + blocks.recent_crosses - blocks.tags
        output = _allocate_rows(len(positions), len(positions) * max_row_length + 2 * (positions.size + crosses.size))
        is_affordable = balances >= upgrades.remaining_prices
        _fill_pooled_bags(
            blocks,
            (positions, self._scalar_offsets, self._scalar_weights),
            (
                self._prop_indices,
                upgrades.completion,
                is_affordable,
                upgrades.held_counts,
                purchase_counts,
                self._item_tags,
            ),
            (recent_events.starts, recent_events.types, recent_events.ages, crosses, self._cross_weights),
            recent_events.summary.counts,
            np.zeros(blocks.end),
            output,
        )
        return _build_matrix(output, len(positions), blocks.end)

    def build_instances(self, recent_events: RecentEvents) -> tuple[Sparse, Ints]:
        """Return `Bags.instances` and `Bags.starts`. Each bag starts with an empty instance.

        The others are the latest event of each type, and a few with the same type and time. An instance has the event's
        crosses, type and age, with time decay. The event's numbers are among the shared features.
        """
        crosses, player_count = recent_events.cross_indices, len(recent_events.players)
        max_instance_count = player_count + crosses.shape[1]
        output = _allocate_rows(max_instance_count, crosses.shape[1] * (len(crosses) + 2))
        bag_starts = np.zeros(player_count + 1, np.int64)
        _fill_instances(
            self._blocks,
            (recent_events.starts, recent_events.types, recent_events.ages, crosses, self._cross_weights),
            recent_events.players.events.time[recent_events.events],
            recent_events.summary.latest_entries,
            bag_starts,
            output,
        )
        return _build_matrix(output, bag_starts[-1], self._blocks.end), bag_starts


type _ItemArrays = tuple[Ints, Floats, Mask, Ints, Ints, CsrArrays]
"""The [items] prop indices; the [players, items] completion, affordability, held and purchase counts; the tags."""
type _EventArrays = tuple[Ints, Ints, Floats, Ints, Floats]
"""`starts`, `types`, `ages` and `cross_indices` of `RecentEvents`, and the weight of each cross."""


def _allocate_rows(max_row_count: int, max_entry_count: int) -> CsrArrays:
    # `_append_entry` writes one entry past the last.
    columns, values = np.empty(max_entry_count + 1, np.int32), np.empty(max_entry_count + 1, np.float32)
    return np.zeros(max_row_count + 1, np.int32), columns, values


def _build_matrix(output: CsrArrays, row_count: int, column_count: int) -> Sparse:
    starts, columns, values = output
    count = starts[row_count]
    return build_csr_matrix(values[:count].copy(), columns[:count].copy(), starts[: row_count + 1].copy(), column_count)


@compile_loop_kernel
def _append_entry(columns: Ints, values: Floats, count: int, column: int, value: float) -> int:
    """Append an entry to the first `count` unless `value` is zero, and return their new number."""
    columns[count], values[count] = column, value
    return count + int(values[count] != 0)


@compile_loop_kernel
def _append_soft_bins(columns: Ints, values: Floats, count: int, offset: int, position: float, weight: float) -> int:
    """Append `weight`, split linearly between the two columns around `offset + position`."""
    lower_bin = int(position)
    upper_value = (position - lower_bin) * weight
    count = _append_entry(columns, values, count, offset + lower_bin, weight - upper_value)
    return _append_entry(columns, values, count, offset + lower_bin + 1, upper_value)


@compile_loop_kernel
def _fill_pooled_bags(
    blocks: _Blocks,
    scalars: tuple[Floats, Ints, Floats],
    item_arrays: _ItemArrays,
    event_arrays: _EventArrays,
    type_counts: Floats,
    sums: Floats,
    output: CsrArrays,
) -> None:
    """Fill `output`. `sums` is a zeroed [features] buffer, for the columns that several items or events add to."""
    positions, offsets, weights = scalars
    row_starts, columns, values = output
    for row in range(len(positions)):
        count = int(np.int64(row_starts[row]))
        for scalar in range(len(offsets)):
            position = positions[row, scalar]
            if position >= 0:
                count = _append_soft_bins(columns, values, count, offsets[scalar], position, weights[scalar])
        count = _append_item_features(columns, values, count, blocks, item_arrays, row, sums)
        row_starts[row + 1] = _append_cross_features(
            columns, values, count, blocks, event_arrays, row, type_counts, sums
        )


@compile_loop_kernel
def _append_item_features(
    columns: Ints, values: Floats, count: int, blocks: _Blocks, item_arrays: _ItemArrays, row: int, sums: Floats
) -> int:
    prop_indices, completion, is_affordable, held_counts, purchase_counts, (tag_starts, tags, tag_counts) = item_arrays
    for item in range(len(prop_indices)):
        prop, held_count, purchase_count = prop_indices[item], held_counts[row, item], purchase_counts[row, item]
        if completion[row, item] and prop != ABSENT:
            count = _append_entry(columns, values, count, blocks.completion + prop, np.float64(completion[row, item]))
            count = _append_entry(columns, values, count, blocks.affordable + prop, 1.0 * is_affordable[row, item])
        if held_count + purchase_count:
            for entry in range(tag_starts[item], tag_starts[item + 1]):
                sums[blocks.tags + tags[entry]] += tag_counts[entry]
            if prop != ABSENT:
                damped_count = 0.7 * math.sqrt(min(purchase_count, 9))
                count = _append_entry(columns, values, count, blocks.held + prop, 1.0 * (held_count > 0))
                count = _append_entry(columns, values, count, blocks.held_twice + prop, 1.0 * (held_count > 1))
                count = _append_entry(columns, values, count, blocks.bought + prop, damped_count)
    for column in range(blocks.tags, blocks.recent_crosses):
        if sums[column]:
            count = _append_entry(columns, values, count, column, math.log1p(sums[column]) / 2)
            sums[column] = 0
    return count


@compile_loop_kernel
def _append_cross_features(
    columns: Ints,
    values: Floats,
    count: int,
    blocks: _Blocks,
    event_arrays: _EventArrays,
    row: int,
    type_counts: Floats,
    sums: Floats,
) -> int:
    starts, types, ages, crosses, cross_weights = event_arrays
    for entry in range(starts[row], starts[row + 1]):
        decay = math.exp(-ages[entry]) if ages[entry] < _MAX_DECAYED_AGE else 0.0
        sums[blocks.instance_types + types[entry]] += decay
        for cross in crosses[:, entry]:
            if cross != ABSENT:
                sums[blocks.recent_crosses + cross] += decay
                sums[blocks.overall_crosses + cross] += 1
    for entry in range(starts[row], starts[row + 1]):
        for cross in crosses[:, entry]:
            recent, overall = blocks.recent_crosses + cross, blocks.overall_crosses + cross
            if cross != ABSENT and sums[overall]:
                recent_weight = cross_weights[cross] if types[entry] else 1.0  # A purchase has the type 0.
                recent_value = sums[recent] / math.sqrt(max(sums[blocks.instance_types + types[entry]], 1.0))
                overall_value = sums[overall] / (type_counts[row, types[entry]] + 2)
                count = _append_entry(columns, values, count, recent, recent_value * recent_weight)
                count = _append_entry(columns, values, count, overall, overall_value * cross_weights[cross])
                sums[recent] = sums[overall] = 0
    for column in range(blocks.instance_types, blocks.end):
        sums[column] = 0
    return count


@compile_loop_kernel
def _fill_instances(
    blocks: _Blocks, event_arrays: _EventArrays, times: Ints, latest_entries: Ints, bag_starts: Ints, output: CsrArrays
) -> None:
    entry_starts, types, ages, crosses, cross_weights = event_arrays
    row_starts, columns, values = output
    count = instance_count = int(np.int64(0))  # A literal would compile `_append_entry` a second time.
    for row in range(len(latest_entries)):
        instance_count += 1
        row_starts[instance_count] = count
        for entry in range(entry_starts[row], entry_starts[row + 1]):
            latest_entry = latest_entries[row, types[entry]]
            if latest_entry - entry < _MAX_TIED_EVENTS and times[entry] == times[latest_entry]:
                decay, weight = 0.0, 0.5
                if not math.isnan(ages[entry]):
                    decay = math.exp(-3 * ages[entry])
                    weight = 0.1 + 0.9 * decay
                for cross in crosses[:, entry]:
                    if cross != ABSENT:
                        column = blocks.overall_crosses + cross
                        count = _append_entry(columns, values, count, column, weight * cross_weights[cross])
                position = 2 * types[entry] + decay
                count = _append_soft_bins(columns, values, count, blocks.instance_types, position, weight / 5)
                instance_count += 1
                row_starts[instance_count] = count
        bag_starts[row + 1] = instance_count
