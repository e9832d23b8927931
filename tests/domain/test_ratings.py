import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.domain.ratings import count_ratings, detect_rating_scale, find_low_ratings
from graphrec.store.event_tables import build_event_table
from tests.support.builders import make_event, make_games, make_players


def detect_scale(values, **fields):
    reviews = [{"type": "review", "game": "moss", "value": value} | fields for value in values]
    return detect_rating_scale(count_ratings(build_event_table(reviews)))


@pytest.mark.parametrize(
    ("values", "expected_scale"),
    [
        ([], 5),
        ([1], 5),
        ([1] * 19, 5),
        ([1] * 20, 1),
        ([1, 1, 0], 1),
        ([1, -1], 1),
        ([0, 1, 2], 5),
        ([0.5, 4.5, 5, None], 5),
        ([1, 5.5], 10),
        ([3, 10], 10),
        ([20, 1], 100),
        ([4] * 19 + [55], 5),
        ([4] * 18 + [55], 100),
    ],
)
def test_the_scale_is_the_smallest_that_holds_nearly_all_ratings(values, expected_scale):
    assert detect_scale(values) == expected_scale


def test_only_game_reviews_without_a_scale_of_their_own_show_a_range():
    assert detect_scale([90], rating_scale=100) == detect_scale([90], prop="hat") == detect_scale([90], type="x") == 5
    assert detect_scale([1], rating_scale=1) == 1


@pytest.mark.parametrize(
    ("scale", "low_values", "other_values"),
    [(1, [0, -1, 2], [1, 3]), (5, [0, 1, 2, 20], [2.5, 5, 7]), (10, [1, 4], [5, 10]), (100, [5, 40], [41, 100])],
)
def test_a_rating_is_low_up_to_two_fifths_of_its_scale(scale, low_values, other_values):
    events = [make_event("review", "moss", value=float(value)) for value in (*low_values, *other_values)]
    events += [make_event("review", "moss"), make_event("play", "moss", value=0.0)]
    history = make_players(make_games(Item("moss")), events).events
    assert np.flatnonzero(find_low_ratings(history, np.arange(len(events)), scale)).tolist() == [
        *range(len(low_values))
    ]


def test_a_stated_scale_overrides_the_scale_of_the_home():
    events = [make_event("review", "moss", value=value, rating_scale=scale) for value, scale in ((1, 1), (3, 10))]
    history = make_players(make_games(Item("moss")), [*events, make_event("review", "moss", value=1)]).events
    assert find_low_ratings(history, np.arange(3), 5).tolist() == [False, True, True]
