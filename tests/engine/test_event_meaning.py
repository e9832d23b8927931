"""Translated event types, rating scales and inferred consumables, on a real graph."""

from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from graphrec.engine import Engine
from graphrec.games.interactions import Interactions
from graphrec.request_types import RankingQuery, RecommendationRequest
from tests.support.homes import get_connection_settings, start_api

EVENTS = """\
player,type,game,prop,time
ann,buy,moss,,2026-01-01
ann,buy,moss,,
bob,dislike,moss,,2026-01-02
bob,view,fern,,2026-01-02
cy,buy,fern,potion,2026-01-01
cy,buy,fern,potion,2026-01-02
cy,buy,fern,potion,2026-01-03
"""
AS_CONTEXT = {"buy": "context", "dislike": "context"}


@pytest.fixture
def open_engine(graph, address, tmp_path):
    """A function that opens an engine, with settings, on the empty graph."""

    @contextmanager
    def open_home(home="home", **settings):
        with Engine(tmp_path / home, **get_connection_settings(address), **settings) as engine:
            assert engine.home.ping_database()
            yield engine

    return open_home


@pytest.fixture
def events_file(tmp_path):
    (tmp_path / "events.csv").write_text(EVENTS)
    return tmp_path / "events.csv"


def list_offers(engine, player, **options):
    return sorted(
        offer.id for offer in engine.recommend(player, now=datetime(2026, 1, 10, tzinfo=UTC), **options).items
    )


def list_dislikes(engine, player):
    players = engine.serving.build_context(RecommendationRequest(player, RankingQuery(), 10)).players
    return [players.items.ids[game] for game in Interactions.from_players(players).negative_feedback.indices]


def build_trades(player, prop, *types):
    return [
        {"player": player, "type": event_type, "game": "moss", "prop": prop, "time": f"2026-01-{day:02}"}
        for day, event_type in enumerate(types, start=1)
    ]


def test_a_changed_table_gives_the_graph_that_loading_under_it_would(open_engine, events_file, whole_graph):
    with open_engine(event_types=AS_CONTEXT) as engine:
        engine.load(events_file)
        context_graph = whole_graph()
        assert list_offers(engine, "ann") == ["fern", "moss"]
        with open_engine("another-home"):
            assert whole_graph() == context_graph
        with open_engine():
            retyped_graph = whole_graph()
        assert list_offers(engine, "ann") == list_offers(engine, "bob") == ["fern"]
        assert engine.load(events_file).total.known == 7
        engine.data.undo(engine.data.loads()[0].id)
        assert engine.load(events_file).total.new == 7
        assert whole_graph() == retyped_graph != context_graph
    with open_engine(event_types=AS_CONTEXT):
        assert whole_graph() == context_graph


def test_loading_again_translates_what_an_earlier_release_stored_as_context(open_engine, events_file, query):
    with open_engine(event_types=AS_CONTEXT) as engine:
        engine.load(events_file)
    query("MATCH (graph:Graph) REMOVE graph.source_names, graph.source_names_home, graph.rating_counts")
    wider_file = events_file.with_name("events-wider.csv")
    wider_file.write_text("player,type,game,time,shop\nbob,dislike,moss,2026-01-02,web\n")
    with open_engine() as engine:
        assert list_offers(engine, "ann") == ["fern", "moss"]
        assert engine.load(wider_file).total.updated == 1
        counts = engine.load(events_file).total
        assert (counts.new, counts.updated, counts.known, counts.rejected) == (0, 5, 2, 0)
        assert list_offers(engine, "ann") == list_offers(engine, "bob") == ["fern"]
        assert list_offers(engine, "cy", game="fern") == ["potion"]


def test_http_writes_and_the_events_of_a_request_are_translated(engine):
    engine.add([{"id": id} for id in ("fern", "kelp", "moss")], "games")
    with start_api(engine, event_types={"Got It": "acquire"}) as api:
        events = [{"type": "bought", "game": "moss"}, {"type": "got_it", "game": "fern"}]
        api.post("/v1/events", json=[event | {"player": "ann"} for event in events]).raise_for_status()
        stored = api.get("/v1/recommendations/games", params={"player": "ann"})
        inline = api.post("/v1/recommendations/games", json={"events": events})
    assert [[item["id"] for item in response.json()["items"]] for response in (stored, inline)] == [["kelp"]] * 2


def test_the_rating_scale_follows_the_stored_reviews_and_the_setting(open_engine, query):
    def add_review(player, game, value):
        engine.add([{"player": player, "type": "review", "game": game, "value": value}])

    with open_engine() as engine:
        add_review("ann", "moss", 1)
        assert list_dislikes(engine, "ann") == ["moss"]
        add_review("bob", "kelp", 0)
        assert (list_dislikes(engine, "ann"), list_dislikes(engine, "bob")) == ([], ["kelp"])
        add_review("ann", "fern", 4)
        assert list_dislikes(engine, "ann") == ["moss"]
        add_review("cy", "fern", 9)
        assert list_dislikes(engine, "ann") == ["fern", "moss"]
        assert list_offers(engine, "ann") == ["kelp"]
        assert [offer.id for shelf in engine.shelves("ann").shelves for offer in shelf.items] == ["kelp"]
        query("MATCH (graph:Graph) REMOVE graph.rating_counts")
        with open_engine() as reopened_engine:
            assert list_dislikes(reopened_engine, "ann") == ["fern", "moss"]
        engine.erase("cy")
        assert list_dislikes(engine, "ann") == ["moss"]
    with open_engine(rating_scale="0-100") as engine:
        assert list_dislikes(engine, "ann") == ["fern", "moss"]


def test_a_prop_that_is_bought_repeatedly_is_a_consumable_from_the_next_request(engine):
    engine.add([{"id": "crown", "game": "moss", "kind": "durable"}, {"id": "cape", "game": "moss"}], "props")
    engine.add([{"id": id, "game": "moss"} for id in ("hat", "potion")], "props")
    engine.add(build_trades("ann", "crown", *["purchase"] * 3) + build_trades("ann", "cape", "purchase") * 3)
    engine.add(build_trades("ann", "hat", "purchase", "refund", "purchase", "refund", "purchase"))
    *earlier_purchases, last_purchase = build_trades("ann", "potion", *["purchase"] * 3)
    engine.add(earlier_purchases + build_trades("bob", "potion", "purchase"))
    assert list_offers(engine, "ann", game="moss") == []
    engine.add([last_purchase])
    assert list_offers(engine, "ann", game="moss") == ["potion"]
    assert "potion" in list_offers(engine, "bob", game="moss")
    engine.erase("ann")
    assert "potion" not in list_offers(engine, "bob", game="moss")


def test_one_repeat_buyer_among_many_does_not_make_a_consumable(engine):
    engine.add(build_trades("ann", "hat", *["purchase"] * 3))
    engine.add([trade for index in range(39) for trade in build_trades(f"p{index}", "hat", "purchase")])
    assert list_offers(engine, "ann", game="moss") == ["hat"]
    engine.add(build_trades("bob", "hat", "purchase"))
    assert list_offers(engine, "ann", game="moss") == []
