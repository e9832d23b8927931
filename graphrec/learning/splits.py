"""Train and test splits of players' events. Both sides have a row for every player."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from graphrec.domain.arrays import Ints, Mask
from graphrec.domain.events import UNDATED
from graphrec.domain.players import Players
from graphrec.domain.vocabulary import ABSENT

_FOLD_COUNT = 5
_MAX_TIME = np.iinfo(np.int64).max
_SUFFICIENT_DATED_COUNT = 2000
_MIN_GAP_PAIRS = 20
_MAX_EQUAL_GAP_FRACTION = 0.8


class HoldoutSplit(NamedTuple):
    """The same players with their training events, and with their held-out events."""

    train: Players
    test: Players


def has_real_times(rows: Ints, times: Ints) -> bool:
    """Return True if `times` compare across players, so that a log can be split at a date.

    `rows` and `times` are [choices]: each one's player and time. Most must be dated, or else 2,000, as where live
    events follow imported libraries. Synthetic times, derived from each player's order, are detected by even spacing.
    """
    is_dated = times != UNDATED
    dated_count = np.count_nonzero(is_dated)
    if 2 * dated_count <= len(times) and dated_count < _SUFFICIENT_DATED_COUNT:
        return False
    rows, times = rows[is_dated], times[is_dated]
    order = np.lexsort((times, rows))
    rows, gaps = rows[order], np.diff(times[order])
    is_step = (gaps > 0) & (rows[1:] == rows[:-1])
    rows, gaps = rows[1:][is_step], gaps[is_step]
    is_equal = np.isclose(gaps[1:], gaps[:-1], rtol=0.01)[rows[1:] == rows[:-1]]
    is_evenly_spaced = len(is_equal) >= _MIN_GAP_PAIRS and is_equal.mean() > _MAX_EQUAL_GAP_FRACTION
    return bool(times.min() < times.max() and not is_evenly_spaced)


def split_by_time(players: Players, split_time: int) -> HoldoutSplit:
    """Return a split that holds out every event after `split_time`, in microseconds."""
    is_later = players.events.time > split_time
    return HoldoutSplit(players.filter_events(~is_later).truncate_friends(split_time), players.filter_events(is_later))


def split_by_player(
    players: Players, is_selected: Mask, fold: int = 0, seed: int = 0, max_items: int | None = None
) -> HoldoutSplit:
    """Return a split that holds out a fifth of the items of each selected player, from one to `max_items`.

    `is_selected` is [players]. Items are ordered by the player's first event on them. With dated events, fold 0 is the
    last fifth and fold 1 the fifth before it, and events after the fold are on neither side. With undated events, the
    folds of one seed are random and disjoint. A player's friends are seen as they were just before the fold.
    """
    return _split_pairs(players, is_selected, fold, partial(_assign_fifths, seed=seed, max_items=max_items))


def split_after_first_items(players: Players, is_selected: Mask, kept_counts: Ints, seed: int) -> HoldoutSplit:
    """Return a split that makes each selected player a new one, who keeps only their first `kept_counts` items.

    `is_selected` and `kept_counts` are [players]. Ties in time break at random.
    """

    def assign_folds(rows: Ints, times: Ints) -> Ints:
        is_kept = np.bincount(rows)[rows] - _rank_from_last(rows, times, seed) <= kept_counts[rows]
        return is_kept.astype(np.int64)

    return _split_pairs(players, is_selected, 0, assign_folds)


def _split_pairs(
    players: Players, is_selected: Mask, fold: int, assign_folds: Callable[[Ints, Ints], Ints]
) -> HoldoutSplit:
    """Hold out `fold`. `assign_folds` maps the rows and times of pairs to their folds, which count back in time."""
    rows, events = players.get_row_event_pairs(np.flatnonzero(players.history.item != ABSENT))
    is_of_selected_player = is_selected[rows]
    rows, events = rows[is_of_selected_player], events[is_of_selected_player]

    # A pair is one player and one item.
    pair_keys = rows * len(players.items) + players.history.item[events]
    _, first_indices, pair_of_event = np.unique(pair_keys, return_index=True, return_inverse=True)
    pair_rows = rows[first_indices]
    pair_times = players.events.time[events[first_indices]]
    pair_folds = assign_folds(pair_rows, pair_times)
    fold_starts = _find_earliest_times(pair_rows, pair_times, pair_folds == fold, len(players))
    fold_ends = _find_earliest_times(pair_rows, pair_times, pair_folds < fold, len(players))
    is_pair_later = (pair_folds < fold) & (pair_times > fold_starts[pair_rows])

    all_rows, all_events = players.get_row_event_pairs()
    times = players.events.time[all_events]
    is_held_out = np.zeros(len(players.events), dtype=bool)
    is_dropped = np.zeros(len(players.events), dtype=bool)
    is_held_out[all_events] = times > fold_starts[all_rows]
    is_dropped[all_events] = (times >= fold_ends[all_rows]) & (fold_ends > fold_starts)[all_rows]
    is_held_out[events] |= (pair_folds == fold)[pair_of_event]
    is_dropped[events] |= is_pair_later[pair_of_event]
    training_players = players.filter_events(~is_held_out & ~is_dropped).truncate_friends(fold_starts - 1)
    return HoldoutSplit(training_players, players.filter_events(is_held_out & ~is_dropped))


def _assign_fifths(rows: Ints, times: Ints, seed: int, max_items: int | None) -> Ints:
    """Return the fold of each pair, [pairs], counted back from its row's latest."""
    return _rank_from_last(rows, times, seed) // np.clip(np.bincount(rows) // _FOLD_COUNT, 1, max_items)[rows]


def _rank_from_last(rows: Ints, times: Ints, seed: int) -> Ints:
    """Return [pairs]: the number of later pairs in the same row. Ties in time break at random."""
    row_sizes = np.bincount(rows)
    order = np.lexsort((np.random.default_rng(seed).random(len(rows)), times, rows))
    rank_from_last = np.empty(len(rows), dtype=np.int64)
    rank_from_last[order] = np.cumsum(row_sizes)[rows] - 1 - np.arange(len(rows))
    return rank_from_last


def _find_earliest_times(rows: Ints, times: Ints, mask: Mask, row_count: int) -> Ints:
    """Return each row's earliest time among the dated pairs in `mask`, [rows], or `_MAX_TIME` if it has none."""
    earliest_times = np.full(row_count, _MAX_TIME)
    is_included = mask & (times != UNDATED)
    np.minimum.at(earliest_times, rows[is_included], times[is_included])
    return earliest_times
