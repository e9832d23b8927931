"""How long players have played each game."""

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Sparse
from graphrec.domain.players import Players
from graphrec.domain.vocabulary import ABSENT, CategoricalColumn


def aggregate_hours(types: CategoricalColumn, values: Floats, group_starts: Ints) -> Floats:
    """Return [groups] of hours: the larger of the sum of the `play` values and the maximum `playtime` value.

    `types` and `values` are [events], and each group is the run of events from its entry in `group_starts`.
    """
    hours = np.where((values > 0) & np.isfinite(values), values, 0)
    session_hours = np.add.reduceat(hours * types.is_in({"play"}), group_starts)
    reported_hours = np.maximum.reduceat(hours * types.is_in({"playtime"}), group_starts)
    return np.asarray(np.maximum(session_hours, reported_hours))


def compute_playtime_hours(players: Players) -> Sparse:
    """Return [rows, games] of the hours that `aggregate_hours` defines, without zeros."""
    game_count = len(players.items)
    keys, events, starts = sort_game_events(players, {"play", "playtime"})
    values = players.events.value[events].astype(np.float64)
    hours = aggregate_hours(players.events.type.select_rows(events), values, starts)
    coordinates = np.divmod(keys[starts][hours > 0], max(game_count, 1))
    return sparse.csr_array((hours[hours > 0], coordinates), shape=(len(players), game_count))


def sort_game_events(players: Players, event_types: set[str]) -> tuple[Ints, Ints, Ints]:
    """Return the sorted keys `row * game_count + game` of the events of `event_types`, and those events' indices.

    The third array is [groups]: the index at which each run of equal keys starts.
    """
    rows, events = players.get_row_event_pairs(players.history.find_events_by_type(event_types))
    games = players.history.item[events]
    has_game = games != ABSENT
    keys = (rows * len(players.items) + games)[has_game]
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    is_start = np.ones(len(keys), dtype=bool)
    is_start[1:] = keys[1:] != keys[:-1]
    return keys, events[has_game][order], is_start.nonzero()[0]
