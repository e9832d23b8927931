from itertools import product

import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from graphrec.errors import InputError, NotFoundError
from graphrec.games.playtime import GameTotals, PlaytimeSums, build_playtime_overview, train_playtime
from graphrec.learning.serialization import deserialize_value, serialize_value
from tests.support.builders import make_event, make_games, make_players

IDS = [f"{genre}{number}" for genre in ("race", "war") for number in range(6)]
ITEMS = make_games(*map(Item, IDS), Item("rare"))


@pytest.fixture(scope="module")
def model():
    """Players own more games of their favourite genre, and play them ten times as long."""
    rng = np.random.default_rng(0)
    events = [make_event("playtime", "rare", value=50.0)]
    for player, game in product(range(300), IDS):
        is_favourite = game.startswith("race") == (player % 2 == 0)
        if rng.random() < (0.6 if is_favourite else 0.2):
            events.append(
                make_event("playtime", game, player=f"p{player}", value=rng.lognormal(1.7 + 2.3 * is_favourite, 0.3))
            )
    arrays = {}
    return deserialize_value(serialize_value(train_playtime(make_players(ITEMS, events)), arrays), arrays)


def make_racing_player(items=ITEMS, extra_events=()):
    hours = {"race0": 60.0, "race1": 50.0, "race2": 70.0, "war0": 4.0}
    return make_players(
        items, [*(make_event("playtime", game, value=value) for game, value in hours.items()), *extra_events]
    )


def test_an_unseen_player_is_predicted_to_play_their_genre_longest(model):
    race, war, played = model.predict_playtime(make_racing_player(), ["race5", "war5", "war0"])
    assert race.hours > 3 * war.hours
    assert race.stars > war.stars
    assert race.percentile > 50 > war.percentile
    assert (race.played_hours, played.played_hours, played.played_stars) == (
        None,
        4,
        model.compute_stars(ITEMS, "war0", 4),
    )


def test_scores_are_percentiles_and_reasons_state_the_predicted_hours(model):
    scores = model.bind_items(ITEMS)(make_racing_player(), np.ones((1, len(ITEMS)), bool))
    best = scores.values[0].argmax()
    [forecast] = model.predict_playtime(make_racing_player(), [ITEMS.ids[best]])
    assert forecast.game.startswith("race")
    assert 100 * scores.values[0, best] == pytest.approx(forecast.percentile)
    assert f"about {forecast.hours:.0f} hours" in scores.reasons(0, best)[0]
    assert scores.values[0, ITEMS.ids.find_index("rare")] == -np.inf


def test_a_player_with_no_library_gets_a_forecast_but_no_scores(model):
    new_player = make_players(ITEMS, [make_event("view", "war1")])
    assert 2 < model.predict_playtime(new_player, ["war1"])[0].hours < 100
    assert (model.bind_items(ITEMS)(new_player, np.ones((1, len(ITEMS)), bool)).values == -np.inf).all()


def test_games_may_be_added_and_removed_after_training(model):
    live_items = Items([Item("brand-new"), *map(Item, IDS[:-1])], aliases={"123": "race5"})
    before = model.predict_playtime(make_racing_player(), ["race5"])[0]
    after, new = model.predict_playtime(
        make_racing_player(live_items, [make_event("playtime", "brand-new", value=9.0)]), ["123", "brand-new"]
    )
    assert (after.game, after.hours) == ("race5", pytest.approx(before.hours))
    assert 2 < new.hours < 200
    assert model.compute_stars(live_items, "brand-new", 1000) == 5
    assert model.build_histogram(live_items, "brand-new").borrowed
    assert not model.build_histogram(live_items, "123").borrowed


def test_an_unknown_game_and_invalid_hours_raise_errors(model):
    with pytest.raises(NotFoundError, match="nothing"):
        model.build_histogram(ITEMS, "nothing")
    for hours in (-1, np.nan, np.inf):
        with pytest.raises(InputError):
            model.compute_stars(ITEMS, "war0", hours)


def test_there_is_no_model_until_someone_plays_past_the_refund_limit():
    assert train_playtime(make_players(ITEMS, [make_event("purchase", "war0")])) is None
    assert train_playtime(make_players(ITEMS, [make_event("play", "war0", value=2.0)])) is None
    first_player = make_players(ITEMS, [make_event("play", "war0", value=8.0)])
    assert train_playtime(first_player).predict_playtime(first_player, ["war1"])[0].hours == pytest.approx(8)


@pytest.mark.parametrize("shard_player_ids", [["pq"], ["p", "", "q"]])
def test_the_overview_counts_owners_hours_and_unplayed_games_however_the_players_are_sharded(shard_player_ids):
    purchases = [make_event("purchase", game, player=player) for player in "pq" for game in ("war0", "war1")]
    events = [
        *purchases,
        make_event("play", "war0", player="p", value=3.0),
        make_event("play", "race0", player="p", value=5.0),
    ]
    shards = (make_players(ITEMS, [event for event in events if event["player"] in ids]) for ids in shard_player_ids)
    totals = build_playtime_overview(ITEMS, map(PlaytimeSums.from_players, shards), n=2)
    assert (totals.players, totals.games, totals.copies, totals.unplayed_copies, totals.never_played_games) == (
        2,
        3,
        5,
        3,
        1,
    )
    assert totals.most_played == (GameTotals("race0", "race0", 1, 5, 0), GameTotals("war0", "war0", 2, 3, 1))
    assert [game.game for game in totals.most_unplayed] == ["war1", "war0"]
