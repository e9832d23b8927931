"""Live demand on a real Neo4j: a store of two genres, trained on 30 days, and the events of the hours after."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from graphrec.engine import Engine
from graphrec.store import demand_log
from tests.conftest import DELETE_ALL_NODES
from tests.support.homes import get_connection_settings, run_subprocess, start_api

END = datetime(2025, 6, 1, tzinfo=UTC)
NOW = END + timedelta(hours=3)
NAVAL_FANS, FARMING_FANS = ([f"{genre}-fan-{number}" for number in range(100)] for genre in ("naval", "farming"))
SLEEPER = "puzzle"
"""A game of neither genre, which hardly sold before training."""


def make_events(event_type, players, game, minutes=60):
    times = (END + timedelta(minutes=minutes, seconds=index) for index in range(len(players)))
    return [
        {"player": player, "type": event_type, "game": game, "time": time}
        for player, time in zip(players, times, strict=True)
    ]


def list_offers(engine, player, now=NOW):
    return [(offer.id, offer.score) for offer in engine.recommend(player, n=30, now=now).items]


def find_rank(engine, player, game, now=NOW):
    return engine.explain(player, game, with_paths=False, now=now).rank


@pytest.fixture(scope="module")
def _trained_engine(address, query, tmp_path_factory):
    query(DELETE_ALL_NODES)
    rng = np.random.default_rng(0)
    games = [{"id": SLEEPER, "genre": "puzzle"}]
    events = make_events("purchase", ["early-buyer"], SLEEPER, minutes=-60 * 24 * 25)
    for genre, fans in (("naval", NAVAL_FANS), ("farming", FARMING_FANS)):
        games += [{"id": f"{genre}-{number}", "genre": genre} for number in range(12)]
        for fan in fans:
            for number in rng.choice(12, 3, replace=False):
                events += make_events("purchase", [fan], f"{genre}-{number}", minutes=-int(rng.integers(60 * 24 * 30)))
    with Engine(tmp_path_factory.mktemp("home"), **get_connection_settings(address)) as engine:
        engine.add(games, "games")
        engine.add(events)
        engine.train()
        yield engine


@pytest.fixture
def shop(_trained_engine):
    """The trained store. What a test loads is undone."""
    earlier_loads = {load.id for load in _trained_engine.data.loads()}
    yield _trained_engine
    for load in _trained_engine.data.loads():
        if load.id not in earlier_loads:
            _trained_engine.data.undo(load.id)


@pytest.fixture
def load_events(shop, tmp_path):
    def write_and_load(events):
        path = tmp_path / f"events-{len(list(tmp_path.iterdir()))}.jsonl"
        path.write_text("\n".join(json.dumps(event, default=str) for event in events))
        shop.load(path)

    return write_and_load


def open_second_engine(engine, **settings):
    return Engine(engine.home.path, **get_connection_settings(engine.home.graph.address), **settings)


def test_a_hit_rises_for_players_like_its_buyers_by_every_interface(shop, load_events):
    fan, other = NAVAL_FANS[-1], FARMING_FANS[-1]
    scores_before = {player: dict(list_offers(shop, player)) for player in (fan, other)}
    assert find_rank(shop, fan, SLEEPER) > 9
    with start_api(shop) as client:
        url = f"/v1/recommendations/games?player={fan}&n=30&now=2025-06-01T03:00:00Z"
        assert client.get(url).json()["items"][0]["id"] != SLEEPER
        load_events(make_events("purchase", NAVAL_FANS[:12], SLEEPER))
        served = [(item["id"], item["score"]) for item in client.get(url).json()["items"]]

    offer = shop.recommend(fan, now=NOW).items[0]
    assert (offer.id, offer.strategy, offer.reasons[0]) == (SLEEPER, "default", "Selling well right now")
    gains = {
        player: dict(list_offers(shop, player))[SLEEPER] - scores_before[player][SLEEPER] for player in (fan, other)
    }
    assert gains[fan] > 2 * gains[other] > 0
    command = run_subprocess(shop, "recommend", fan, "-n", 30, "--now", NOW.isoformat(), "--json")
    printed = [(item["id"], item["score"]) for item in json.loads(command.stdout)["items"]]
    batch = shop.recommend_all(n=30, players=[fan, other], now=NOW).to_pylist()
    assert served == printed == list_offers(shop, fan)
    assert served == [(row["item"], row["score"]) for row in batch if row["player"] == fan]
    with open_second_engine(shop, launches={"follow_demand": False}) as switched_off:
        assert dict(list_offers(switched_off, fan)) == scores_before[fan]


def test_a_game_that_is_shown_and_not_bought_falls_and_an_undo_restores_it(shop, load_events):
    fan = NAVAL_FANS[-1]
    before = list_offers(shop, fan)
    game = before[0][0]
    load_events(make_events("impression", [f"viewer-{number}" for number in range(300)], game))
    assert find_rank(shop, fan, game) > 5
    assert [entry for entry in list_offers(shop, fan) if entry[0] != game] == before[1:]
    shop.data.undo(shop.data.loads()[-1].id)
    assert list_offers(shop, fan) == before


def test_events_that_show_no_demand_change_no_list(shop, load_events):
    fan = NAVAL_FANS[-1]
    before = list_offers(shop, fan)
    buyers = [f"buyer-{number}" for number in range(24)]
    guests = [f"guest-{number}" for number in range(12)]
    orders = [event | {"id": f"order-{event['player']}/1"} for event in make_events("purchase", buyers[12:], SLEEPER)]
    order_refunds = [
        {"player": buyer, "type": "refund", "text": f"order-{buyer}", "time": END + timedelta(hours=2)}
        for buyer in buyers[12:]
    ]
    for name, events in {
        "one buyer": make_events("purchase", ["whale"] * 50, SLEEPER),
        "one viewer": make_events("impression", ["bot"] * 300, before[0][0]),
        "refunds": make_events("refund", buyers[:12], SLEEPER, 90) + make_events("purchase", buyers[:12], SLEEPER),
        "order refunds": orders + order_refunds,
        "old history": make_events("purchase", FARMING_FANS[:30], SLEEPER, minutes=-60 * 24 * 10),
        "the future": make_events("purchase", NAVAL_FANS[:30], SLEEPER, minutes=60 * 24),
    }.items():
        load_events(events)
        assert list_offers(shop, fan) == before, name
    load_events(make_events("purchase", guests, SLEEPER))
    assert list_offers(shop, fan) != before
    load_events([{"player": "whale", "type": "alias", "subject": guest, "time": NOW} for guest in guests])
    assert list_offers(shop, fan) == before
    assert find_rank(shop, fan, SLEEPER, now=END + timedelta(days=2)) == 1


def test_a_running_engine_agrees_with_a_new_one_after_events_in_any_order(shop, load_events, monkeypatch):
    monkeypatch.setattr(demand_log, "SALES_WINDOW_SIZE", 40)
    rng = np.random.default_rng(1)
    fan = NAVAL_FANS[-1]
    before = list_offers(shop, fan)
    events = make_events("purchase", NAVAL_FANS[:60], SLEEPER) + make_events("refund", NAVAL_FANS[50:55], SLEEPER, 70)
    events += make_events("purchase", NAVAL_FANS[:60], "farming-0", minutes=-60 * 24)  # A trait that arrives late.
    events += make_events("purchase", FARMING_FANS[:50], "naval-0", minutes=60 * 4)
    with open_second_engine(shop) as running:
        for indices in np.array_split(rng.permutation(len(events)), 5):
            load_events([events[index] for index in indices])
            lists = [list_offers(running, fan)]
        lists += [list_offers(running, fan, NOW + timedelta(hours=hours)) for hours in (2, -1.99)]
        for expected, hours in zip(lists, (0, 2, -1.99), strict=True):
            with open_second_engine(shop) as new:
                assert list_offers(new, fan, NOW + timedelta(hours=hours)) == expected != before


def test_in_a_busy_shop_an_event_counts_within_ten_seconds(shop, load_events):
    fan = NAVAL_FANS[-1]
    before = list_offers(shop, fan)
    steady_sales = [
        event | {"time": NOW - timedelta(seconds=30)}
        for genre in ("naval", "farming")
        for number in range(12)
        for event in make_events("purchase", [f"buyer-{index}" for index in range(5)], f"{genre}-{number}")
    ]
    load_events(steady_sales + make_events("purchase", NAVAL_FANS[:9], SLEEPER, minutes=180 + 1 / 60))
    assert list_offers(shop, fan, NOW + timedelta(seconds=9.5)) == before
    assert find_rank(shop, fan, SLEEPER, NOW + timedelta(seconds=10)) <= 5


def test_an_erased_buyer_no_longer_counts(shop, load_events):
    fan = NAVAL_FANS[-1]
    before = list_offers(shop, fan)
    load_events(make_events("purchase", [f"erased-{number}" for number in range(5)], SLEEPER))
    assert list_offers(shop, fan) != before
    shop.erase("erased-0")
    assert list_offers(shop, fan) == before


def test_a_new_game_is_explored_among_the_players_whom_it_suits(shop, load_events, query):
    shop.add([{"id": "sequel", "genre": "naval"}], "games")
    try:
        with open_second_engine(shop, launches={"exploration_share": 0.5}, games={"pins": [SLEEPER]}) as engine:
            rows = engine.recommend_all(n=5, columns=["strategy"], now=NOW).to_pylist()
            explored = [row for row in rows if row["strategy"] == "exploration" and row["player"] != "early-buyer"]
            assert {(row["item"], row["rank"]) for row in explored} == {("sequel", 4)}
            assert {row["player"] for row in explored} < set(NAVAL_FANS)
            player = explored[0]["player"]
            pages = [engine.recommend(player, n=2, offset=offset, now=NOW).items for offset in (0, 2, 4)]
            assert sum(pages, ()) == engine.recommend(player, n=6, now=NOW).items
            explanation = engine.explain(player, "sequel", now=NOW)
            assert (explanation.rank, explanation.offer) == (4, pages[1][1])
            assert explanation.offer.reasons == ("Newly added to the shop",)
            load_events(make_events("impression", [f"viewer-{number}" for number in range(200)], "sequel"))
            assert "exploration" not in {offer.strategy for offer in engine.recommend(player, now=NOW).items}
    finally:
        query("MATCH (game:Game {id: 'sequel'}) SET game.hidden = true")
        shop.home.read_edits()


def test_training_counts_no_sale_twice_and_a_rollback_counts_it_again(shop, load_events):
    fan = NAVAL_FANS[-1]
    load_events(make_events("purchase", NAVAL_FANS[:12], SLEEPER))
    before = list_offers(shop, fan)
    shop.models.promote(shop.train().number)
    with open_second_engine(shop, launches={"follow_demand": False}) as switched_off:
        assert list_offers(shop, fan) == list_offers(switched_off, fan) != before
    shop.models.rollback()
    assert list_offers(shop, fan) == before
