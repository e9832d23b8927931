from graphrec.domain.hours import compute_playtime_hours
from graphrec.domain.item_row import Item
from tests.support.builders import make_event, make_games, make_players

GAMES = make_games(Item("a"), Item("b"), Item("c"))


def test_hours_are_the_larger_of_summed_sessions_and_the_largest_total():
    sessions = [make_event("play", game, value=value) for game in "ab" for value in (2.0, 3.0)]
    totals = [
        make_event("playtime", "a", value=9.0),
        make_event("playtime", "a", value=7.0),
        make_event("playtime", "b", value=4.0),
    ]
    assert compute_playtime_hours(make_players(GAMES, sessions + totals)).toarray().tolist() == [[9, 5, 0]]


def test_hours_that_are_missing_or_zero_or_in_no_game_are_not_stored():
    events = [
        make_event("play", "a"),
        make_event("playtime", "b", value=0.0),
        make_event("play", value=3.0),
        make_event("review", "c", value=5.0),
    ]
    assert compute_playtime_hours(make_players(GAMES, events)).nnz == 0
