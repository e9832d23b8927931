import numpy as np
import pytest

from graphrec.domain.events import UNDATED
from graphrec.domain.item_row import Item
from graphrec.learning.splits import has_real_times, split_by_player, split_by_time
from tests.support.builders import DAY, make_event, make_games, make_players

ITEMS = make_games(*map(Item, "abcdefghij"))
FIRST_PLAYER_ONLY = np.array([True, False])


def format_history(batch, row=0):
    return "".join(
        ITEMS.ids[item] if item >= 0 else "?" for item in batch.history.item[batch.starts[row] : batch.ends[row]]
    )


ROWS = np.arange(1000).repeat(10)
POSITIONS = np.tile(np.arange(10), 1000)
RANDOM_DAYS = np.random.default_rng(0).integers(400, size=len(ROWS)) * DAY


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        pytest.param(RANDOM_DAYS, True, id="dates"),
        pytest.param(ROWS * DAY, True, id="one date for each player"),
        pytest.param(np.where(POSITIONS < 7, UNDATED, RANDOM_DAYS), True, id="many dates after imported libraries"),
        pytest.param(np.where(ROWS < 900, UNDATED, RANDOM_DAYS), False, id="few dates"),
        pytest.param(POSITIONS * DAY, False, id="positions"),
        pytest.param(ROWS * DAY + POSITIONS * (ROWS + 1), False, id="each player's own start and step"),
        pytest.param(np.full(len(ROWS), DAY), False, id="one time"),
        pytest.param(np.full(len(ROWS), UNDATED), False, id="no times"),
    ],
)
def test_real_times_are_told_from_missing_and_made_up_ones(times, expected):
    assert has_real_times(ROWS, times) == expected


def test_a_time_split_holds_out_later_events():
    train, test = split_by_time(make_players(ITEMS, [make_event("view", game_id) for game_id in "abc"]), 1)
    assert (format_history(train), format_history(test)) == ("ab", "c")


def test_no_event_after_a_dated_players_cutoff_is_in_training():
    events = [
        *(make_event("view", game_id) for game_id in "abcde"),
        make_event("search"),
        make_event("purchase", "a"),
        make_event("view", "j", player="q"),
    ]
    train, test = split_by_player(make_players(ITEMS, events), FIRST_PLAYER_ONLY)
    assert (format_history(train), format_history(test), format_history(train, 1), format_history(test, 1)) == (
        "abcd",
        "e?a",
        "j",
        "",
    )


def test_an_earlier_fold_drops_the_events_after_it():
    train, test = split_by_player(
        make_players(ITEMS, [make_event("view", game_id) for game_id in "abcdefghij"]), FIRST_PLAYER_ONLY[:1], fold=1
    )
    assert (format_history(train), format_history(test)) == ("abcdef", "gh")


def test_undated_folds_cover_a_library_once_and_keep_a_games_events_together():
    population = make_players(
        ITEMS,
        [make_event(event_type, game_id, time=None) for game_id in "abcdefghij" for event_type in ("purchase", "play")],
    )
    splits = [split_by_player(population, FIRST_PLAYER_ONLY[:1], fold) for fold in range(5)]
    assert sorted("".join(format_history(test) for _, test in splits)) == sorted(format_history(population))
    assert all(
        len(format_history(train)) == 16 and not set(format_history(train)) & set(format_history(test))
        for train, test in splits
    )
