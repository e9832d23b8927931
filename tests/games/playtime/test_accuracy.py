import numpy as np
import pytest

from benchmarks.playtime import read_steam_players
from graphrec.domain.item_row import Item
from graphrec.games.playtime import PlaytimeSums, build_playtime_overview, evaluate_playtime_methods
from tests.support.builders import make_event, make_games, make_players

ITEMS = make_games(*map(Item, "abcdefgh"))


@pytest.fixture(scope="module")
def steam(data):
    return read_steam_players(data)


def test_no_method_can_predict_hours_that_are_pure_noise():
    rng = np.random.default_rng(0)
    events = [
        make_event("playtime", game, player=f"p{player}", value=rng.lognormal(5, 1))
        for player in range(400)
        for game in rng.permutation(ITEMS.ids.ids)[:4].tolist()
    ]
    result = evaluate_playtime_methods(make_players(ITEMS, events))
    assert min(error.rmse for error in result.errors) > 0.97 * result.errors[0].rmse
    assert result.learning_curve[-1].training < result.learning_curve[-1].hidden < result.learning_curve[0].hidden
    assert list(result.spectrum) == sorted(result.spectrum, reverse=True)


def test_the_study_is_none_with_too_few_entries():
    assert evaluate_playtime_methods(make_players(ITEMS, [make_event("playtime", "a", value=9.0)])) is None


def test_steam_gives_the_published_overview(steam):
    result = build_playtime_overview(steam.items, [PlaytimeSums.from_players(steam)])
    assert (result.players, result.games, result.copies) == (12_393, 5_155, 128_804)
    assert result.most_owned[0] == result.most_played[0]
    assert (result.most_owned[0].owners, result.most_owned[0].hours) == (4_841, pytest.approx(981_684.6))


def test_steam_gives_the_published_errors_and_the_regression_has_the_lowest(steam):
    result = evaluate_playtime_methods(steam)
    rmse = {error.method: error.rmse for error in result.errors}
    assert (result.players, result.games, result.values) == (8_213, 498, 35_431)  # one more each if totals were summed
    assert rmse["published SVD"] == pytest.approx(2.978, rel=0.04)
    assert rmse["published gradient descent"] == pytest.approx(1.533, rel=0.04)
    assert rmse.pop("library regression") < min(1.33, min(rmse.values()) - 0.02)
