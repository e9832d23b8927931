import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.errors import InputError
from graphrec.evaluation.segments import build_segments, compute_segment_lifts
from tests.support.builders import make_event, make_games, make_players

PLAYER_INDICES = np.arange(60)
PLAYERS = make_players(
    make_games(Item("g")),
    [make_event("view", "g", player=f"p{n:02}") for n in range(30)],
    [{"id": f"p{n:02}", "age": n, "guild": "red" if n < 45 else f"own {n}"} for n in range(60)],
)


def get_segment_sizes(column):
    return {name: rows.sum() for name, rows in build_segments(PLAYERS, PLAYER_INDICES, column).items()}


def test_numbers_are_split_into_quartiles_and_equal_ones_stay_together():
    assert get_segment_sizes("age") == {"up to 14": 15, "up to 29": 15, "up to 44": 15, "over 44": 15}
    assert get_segment_sizes("activity") == {"up to 0": 30, "up to 1": 30}


def test_a_category_with_few_players_is_never_named():
    assert get_segment_sizes("guild") == {"red": 45, "other or unknown": 15}
    assert get_segment_sizes("country") == {"other or unknown": 60}


def test_segmenting_by_id_raises_an_error_that_lists_the_valid_columns():
    with pytest.raises(InputError, match=r"no column 'id'.*activity.*guild"):
        get_segment_sizes("id")


def test_lift_is_computed_within_each_segment():
    ndcg = {"popular": np.full(60, 0.2), "default": np.where(PLAYER_INDICES < 45, 0.4, 0.1)}
    result = compute_segment_lifts(
        ndcg, "popular", "guild", build_segments(PLAYERS, PLAYER_INDICES, "guild"), PLAYER_INDICES
    )
    lifts = {segment.name: segment.lifts["default"].value for segment in result.segments}
    assert lifts == pytest.approx({"everyone": 0.625, "red": 1, "other or unknown": -0.5})
