"""Limits, regional prices, caps, dismissals and campaigns together, on a real graph."""

import re
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from graphrec import Engine, Filters
from tests.support.examples import run_examples
from tests.support.homes import get_connection_settings, run_command, start_api
from tests.support.manual import ROOT
from tests.support.reference_shop import PLACEMENTS, SETTINGS, ReferenceShop, draw_time

GAME = "realm"


def get_prices(engine, **profile):
    return {offer.id: (offer.price, offer.currency) for offer in engine.recommend(profile=profile).items}


@pytest.mark.parametrize("seed", range(2))
def test_lists_and_explanations_follow_the_reference_in_any_order_of_arrival(graph, address, tmp_path, seed):
    random = Random(seed)
    shop = ReferenceShop.from_random(random, GAME)
    tables = {name: shop.list_catalogue_rows(name) for name in ("games", "props")}
    tables |= {"prices": shop.prices, "players": shop.players, "events": shop.events}
    writes = []
    for table, rows in tables.items():
        rows = random.sample(rows, len(rows))
        writes += [(rows[part::3], table) for part in range(3)]
    random.shuffle(writes)
    with Engine(tmp_path, **get_connection_settings(address), **SETTINGS) as engine:
        for rows, table in [*writes, *writes[:4]]:
            assert engine.add(rows, table).rejections == ()
            engine.recommend("u0")  # So that the catalogue is updated incrementally.
        engine.campaigns.put("autumn", shop.campaign)
        seen_rules = set()
        for _ in range(40):
            player, game = random.choice(shop.players), random.choice([None, GAME, GAME])
            now, placement = draw_time(random) - timedelta(microseconds=random.randrange(2)), random.choice(PLACEMENTS)
            options = {"game": game, "now": now, "placement": placement}
            rules_by_id = {
                key[1]: shop.list_broken_rules(player, key, now, placement) for key in shop.items if key[0] == game
            }
            offers = engine.recommend(player["id"], n=20, **options).items
            assert {offer.id for offer in offers} == {id for id, rules in rules_by_id.items() if not rules}
            for offer in offers:
                assert (offer.price, offer.currency) == shop.get_price(player, (game, offer.id), now)
                assert offer.remaining_purchases == shop.count_remaining_purchases(player, (game, offer.id), now)
            for id in random.sample(sorted(rules_by_id), 3):
                explanation = engine.explain(player["id"], id, **options)
                assert {removal.rule for removal in explanation.removed_by} == rules_by_id[id]
                assert explanation.offer == (offers[explanation.rank - 1] if explanation.eligible else None)
                seen_rules |= rules_by_id[id]
    assert seen_rules >= {"max_purchases", "spending_cap", "max_price_ratio", "dismissed", "exclusive"}


def test_a_price_waits_for_its_item_and_is_changed_and_removed_over_http(engine):
    india = {"game": "moss", "country": "IN", "price": 199, "currency": "INR"}
    engine.add([{"id": "tide", "price": 5}], "games")
    with start_api(engine) as api:

        def post_price(**changes):
            result = api.post("/v1/prices", json=[india | changes]).raise_for_status().json()
            return [outcome for outcome in ("new", "updated", "known") if result[outcome]]

        assert post_price(sale_price=99) == ["new"]
        assert get_prices(engine, country="IN") == {"tide": (5, None)}
        engine.add([{"id": "moss", "price": 10, "currency": "USD"}], "games")
        assert get_prices(engine, country="India")["moss"] == (99, "INR")
        assert [post_price(), post_price(), post_price(platform="iOS", price=249)] == [["updated"], ["known"], ["new"]]
        offers = api.get("/v1/recommendations/games", params={"country": "IN", "currency": "INR"}).json()["items"]
        assert [(offer["id"], offer["price"]) for offer in offers] == [("moss", 199)]
        assert post_price(price=None, currency=None) == ["updated"]
        assert get_prices(engine, country="IN")["moss"] == (10, "USD")
        assert get_prices(engine, country="IN", platform="ios")["moss"] == (249, "INR")
        assert post_price(game="typo", price=None) == ["known"]
        assert engine.status().games == 2
        response = api.post("/v1/prices", json=[india | {"country": "Atlantis"}])
        assert response.status_code == 422 and "Atlantis" in response.json()["detail"]


def test_the_manuals_example_gives_every_kind_of_list_the_players_terms(engine, query, tmp_path, monkeypatch):
    run_examples(ROOT / "docs/shop.md", engine, query, tmp_path, monkeypatch)
    arguments = ["p1", "--game", "isles", "--country", "IN", "--now", "2026-01-05T12:00Z"]
    assert re.search(r"chest .* 199 INR", run_command(engine, "recommend", *arguments))
    assert "reached its purchase limit" in run_command(engine, "explain", *arguments, "deal")

    engine.add([{"id": "p1", "country": "IN"}, {"id": "p2", "country": "FR"}], "players")
    options = {"game": "isles", "now": datetime(2026, 1, 6, tzinfo=UTC)}
    excluded = Filters(exclude=["chest"])
    for reranking in (
        engine.rerank(["chest"], player="p1", filters=filters, **options) for filters in (None, excluded)
    ):
        assert (reranking.items[0].price, reranking.items[0].currency) == (199, "INR")
    assert {offer.id: offer.price for offer in engine.cart(["box"], player="p1", **options).items}["chest"] == 199
    assert engine.plan("p1", "chest", game="isles").price_left == 199
    columns = ["price", "currency", "remaining_purchases", "resets_at", "is_affordable"]
    rows = engine.recommend_all(columns=columns, **options).to_pylist()
    values = {(row["player"], row["item"]): [row[name] for name in columns] for row in rows}
    assert values["p1", "chest"] == [199, "INR", None, None, None]
    assert values["p2", "chest"] == [4.49, "EUR", None, None, None]
    assert values["p1", "deal"] == [1.99, "USD", 1, datetime(2026, 1, 7, tzinfo=UTC), None]
    assert values["p1", "box"] == [80, "GEMS", 3, None, True]


def test_columns_that_an_earlier_release_stored_as_tags_and_properties_gain_their_meaning(engine, query):
    engine.add([{"game": GAME, "id": id} for id in ("deal", "odd")], "props")
    for id, limit, period in (("deal", 1, "day"), ("odd", 1, "season")):
        query(
            """MATCH (graph:Graph), (prop:Prop {id: $id})
            SET graph.revision = graph.revision + 1, prop.revision = graph.revision,
                prop.max_purchases = $limit, prop.property_keys = ['max_purchases']
            CREATE (prop)-[:TAGGED {loaded: true}]->(:Tag {group: 'purchase_period', name: $period})
            MERGE (tag:Tag {group: 'excluded_countries', name: 'Belgium'})
            CREATE (prop)-[:TAGGED {loaded: true}]->(tag)""",
            id=id,
            limit=limit,
            period=period,
        )

    def get_limits(**profile):
        offers = engine.recommend(game=GAME, profile=profile).items
        return {offer.id: (offer.remaining_purchases, offer.resets_at is not None) for offer in offers}

    assert get_limits() == {"deal": (1, True), "odd": (None, False)}
    assert get_limits(country="BE") == {}
    engine.add([{"game": GAME, "id": id, "name": "Renamed"} for id in ("deal", "odd")], "props")
    assert get_limits() == {"deal": (1, True), "odd": (None, False)}
    engine.add([{"game": GAME, "id": "deal", "max_purchases": None, "excluded_countries": None}], "props")
    assert get_limits(country="BE") == {"deal": (None, False)}
