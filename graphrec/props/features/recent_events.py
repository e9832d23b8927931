"""Each player's latest events, encoded and aggregated by event type."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, compute_row_offsets
from graphrec.domain.events import UNDATED
from graphrec.domain.players import Players
from graphrec.domain.vocabulary import ABSENT
from graphrec.jit import compile_loop_kernel
from graphrec.props.features.vocabulary import FeatureVocabulary, get_event_numeric_columns

LOOKBACK = 512
"""Context features use this many of a player's latest events. Purchases and holdings use all events."""
_MAX_MAGNITUDE = 1e15


class TypeSummary(NamedTuple):
    """Aggregates of each player's entries. An unknown age or value is NaN."""

    latest_entries: Ints
    """[players, types]: the last entry of each type, or `ABSENT`."""
    counts: Floats
    """[players, types]: the number of entries."""
    recent_counts: Floats
    """[players, types]: the number of entries in the last horizon."""
    latest_ages: Floats
    """[players, types], in horizons."""
    latest_values: Floats
    """[players, pairs of a numeric column and an event type]: the value in the last entry of that type."""
    mean_values: Floats
    """[players, pairs]"""


@dataclass(frozen=True)
class RecentEvents:
    """Parallel arrays `rows`, `events`, `types` and `ages`, with one entry for each event, by player and time."""

    players: Players
    reference_times: Ints
    """[players]: the time that ages are measured from, in microseconds."""
    vocabulary: FeatureVocabulary
    rows: Ints
    """The player's row."""
    events: Ints
    """The index in `players.events`."""
    types: Ints
    """The index in `vocabulary.types`."""
    ages: Floats
    """In horizons, or NaN."""

    @classmethod
    def from_players(cls, players: Players, reference_times: Ints, vocabulary: FeatureVocabulary) -> Self:
        """Return those of each player's last `LOOKBACK` events whose type is in `vocabulary`."""
        rows, events = replace(
            players, starts=np.maximum(players.starts, players.ends - LOOKBACK)
        ).get_row_event_pairs()
        types = players.events.type.select_rows(events).get_codes_in(vocabulary.types)
        is_in_vocabulary = types != ABSENT
        if not is_in_vocabulary.all():
            rows, events, types = rows[is_in_vocabulary], events[is_in_vocabulary], types[is_in_vocabulary]
        ages = compute_ages(players, reference_times, rows, events, vocabulary)
        return cls(players, reference_times, vocabulary, rows, events, types, ages)

    @cached_property
    def starts(self) -> Ints:
        """[players + 1]: each player's first entry."""
        return compute_row_offsets(self.rows, len(self.players))

    @cached_property
    def cross_indices(self) -> Ints:
        """[vocabulary.crosses, entries]: each entry's feature cross in each text column, or `ABSENT`."""
        crosses = self.vocabulary.crosses
        indices = [column.get_indices(self.players.events, self.events, self.types) for column in crosses]
        return np.array(indices, dtype=np.int64).reshape(len(crosses), len(self.rows))

    @cached_property
    def summary(self) -> TypeSummary:
        """The aggregates by event type."""
        names, pair_indices = self.vocabulary.types_by_numeric_column, self.vocabulary.numeric_pair_indices
        columns = get_event_numeric_columns(self.players.events, names)
        values = np.empty((len(names), len(self.events)))
        for index, name in enumerate(names):
            values[index] = columns[name][self.events] if name in columns else np.nan
        latest_entries = np.full((len(self.players), len(self.vocabulary.types)), ABSENT)
        by_type = np.zeros((3, *latest_entries.shape))
        by_pair = np.zeros((3, len(self.players), sum(map(len, names.values()))))
        by_type[-1] = by_pair[-1] = np.nan
        _add_entries(
            self.rows, self.types, self.ages, clip_magnitude(values), pair_indices, latest_entries, by_type, by_pair
        )
        value_counts, value_sums, latest_values = by_pair
        mean_values = value_sums / np.where(value_counts > 0, value_counts, np.nan)
        return TypeSummary(latest_entries, by_type[0], by_type[1], by_type[2], latest_values, mean_values)


@compile_loop_kernel
def _add_entries(
    rows: Ints,
    types: Ints,
    ages: Floats,
    values: Floats,
    pair_indices: Ints,
    latest_entries: Ints,
    by_type: Floats,
    by_pair: Floats,
) -> None:
    """Update `latest_entries`, `by_type` (count, recent count, latest age) and `by_pair` (count, sum, latest value)."""
    for entry in range(len(rows)):
        row, event_type = rows[entry], types[entry]
        latest_entries[row, event_type] = entry
        by_type[0, row, event_type] += 1
        by_type[1, row, event_type] += ages[entry] < 1
        by_type[2, row, event_type] = ages[entry]
        for column in range(len(values)):
            pair, value = pair_indices[column, event_type], values[column, entry]
            if pair != ABSENT:
                by_pair[2, row, pair] = value
                if not math.isnan(value):
                    by_pair[0, row, pair] += 1
                    by_pair[1, row, pair] += value


def compute_ages(
    players: Players, reference_times: Ints, rows: Ints, events: Ints, vocabulary: FeatureVocabulary
) -> Floats:
    """Return the age of each of `events` in horizons: NaN if it is undated, or if the `recency` flag is off."""
    times = players.events.time[events]
    has_age = (times != UNDATED) & vocabulary.flags.recency
    return np.where(has_age, (reference_times[rows] - times) / vocabulary.horizon, np.nan)


def clip_magnitude(values: Floats) -> Floats:
    """Return `values` clipped to +-1e15, which keeps their sums and ratios finite in float32."""
    return np.minimum(np.maximum(values, -_MAX_MAGNITUDE), _MAX_MAGNITUDE)
