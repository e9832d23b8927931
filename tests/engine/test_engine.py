import json
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

from graphrec import Engine, Filters, GraphrecError
from graphrec.cli.demo import prepare_demo
from graphrec.errors import InputError, NotFoundError
from graphrec.request_types import RecommendationRequest
from graphrec.serving.recommender import MAX_BATCHED_EVENTS
from graphrec.serving.tasks import ListTask
from graphrec.store.model_registry import FORMAT
from tests.support.homes import get_connection_settings

GAME = "emberwatch"
NOW = datetime(2025, 6, 1, tzinfo=UTC)


def get_item_ids(response):
    return [offer.id for offer in response.items]


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_a_loaded_frame_gives_a_frame_of_lists(engine, frame_class):
    engine.load(frame_class({"player": ["007", "1e5", "1e5"], "type": ["purchase"] * 3, "game": ["a/b", "a/b", "c"]}))
    engine.train()
    assert engine.recommend_all().to_pandas()[["player", "rank", "item"]].values.tolist() == [["007", 1, "c"]]


def test_lists_in_a_csv_file_hold_no_formula_and_parquet_keeps_every_id(engine, tmp_path):
    engine.add([{"player": player, "type": "view", "game": "a"} for player in ("=1+1", "-Mx3k", "@SUM(A1)")])
    engine.recommend_all(out=tmp_path / "lists.csv")
    engine.recommend_all(out=tmp_path / "lists.parquet")
    assert pd.read_csv(tmp_path / "lists.csv")["player"].tolist() == ["'-Mx3k", "'=1+1", "'@SUM(A1)"]
    assert pd.read_parquet(tmp_path / "lists.parquet")["player"].tolist() == ["-Mx3k", "=1+1", "@SUM(A1)"]
    with pytest.raises(InputError, match=r"\.csv or \.parquet"):
        engine.recommend_all(out=tmp_path / "lists.xlsx")


def test_a_spending_cap_counts_games_and_every_games_props(engine, address):
    engine.add([{"id": "g", "price": 30}, {"id": "cheap", "price": 5}, {"id": "expensive", "price": 11}], "games")
    engine.add([{"game": "g", "id": "gems", "price": 5, "currency": "EUR", "kind": "consumable"}], "props")
    engine.add([{"player": "p", "type": "purchase", "game": "g", "prop": prop} for prop in (None, "gems")])
    with Engine(
        engine.home.path, rules={"spending_cap": 50}, rates={"eur": 2}, **get_connection_settings(address)
    ) as capped_engine:
        assert get_item_ids(capped_engine.recommend("p")) == ["cheap"]
        assert [removal.rule for removal in capped_engine.explain("p", "expensive").removed_by] == ["spending_cap"]
        assert get_item_ids(capped_engine.recommend("p", game="g")) == ["gems"]
        capped_engine.add([{"player": "p", "type": "purchase", "game": "cheap"}])
        assert get_item_ids(capped_engine.recommend("p", game="g")) == []


def test_a_strategy_that_is_not_trained_gives_the_command_that_trains_it(studio, address, tmp_path):
    with Engine(tmp_path, **get_connection_settings(address)) as engine:
        with pytest.raises(NotFoundError, match="graphrec train --strategy hybridrank"):
            engine.recommend("p0001", strategy="hybridrank")
        with pytest.raises(NotFoundError, match=r"no strategy 'miml' for games.*hybridrank"):
            engine.recommend("p0001", strategy="miml")
        engine.train(strategies=["hybridrank"])
        engine.train(strategies=["random"])
        assert {engine.recommend("p0001", strategy=name).strategy for name in ("hybridrank", "random")} == {
            "hybridrank",
            "random",
        }


def test_training_needs_events_and_known_strategies(engine):
    with pytest.raises(InputError, match="graphrec load"):
        engine.train()
    with pytest.raises(InputError, match="no strategy 'best'"):
        engine.train(strategies=["best"])


def test_explain_gives_the_rank_and_reasons_or_the_rule(studio):
    third_offer = studio.recommend("p0001", game=GAME, now=NOW).items[2]
    explanation = studio.explain("p0001", third_offer.id, game=GAME, now=NOW)
    assert (explanation.eligible, explanation.rank, explanation.offer) == (True, 3, third_offer)
    explanation = studio.explain("p0001", third_offer.id, game=GAME, filters=Filters(exclude=[third_offer.id]), now=NOW)
    assert (explanation.eligible, explanation.rank, [removal.rule for removal in explanation.removed_by]) == (
        False,
        None,
        ["excluded"],
    )
    with pytest.raises(NotFoundError, match="no prop 'nothing'"):
        studio.explain("p0001", "nothing", game=GAME)


def test_expected_revenue_is_probability_times_price_in_real_money(studio):
    offers_by_id = {offer.id: offer for offer in studio.recommend("p0001", game=GAME, n=1000, now=NOW).items}
    assert all(0 <= offer.score <= 1 for offer in offers_by_id.values())
    paid_offers = [offer for offer in offers_by_id.values() if offer.currency == "USD" and offer.strategy == "default"]
    highest_revenue_offer = max(paid_offers, key=lambda offer: offer.score * offer.price)
    first_offer = studio.recommend("p0001", game=GAME, by="revenue", now=NOW).items[0]
    assert (first_offer.id, first_offer.score) == (
        highest_revenue_offer.id,
        pytest.approx(highest_revenue_offer.score * highest_revenue_offer.price, rel=1e-5),
    )
    with pytest.raises(InputError, match="gives no probabilities"):
        studio.recommend("p0001", game=GAME, by="revenue", strategy="popular")


def test_a_request_with_its_own_history_gets_the_stored_players_list_and_stores_nothing(studio):
    initial_event_count = studio.status().events
    data = studio.export("p0002")
    for game in (None, GAME):
        inline_response = studio.recommend(game=game, events=data.events, profile=data.player, now=NOW)
        assert inline_response.items == studio.recommend("p0002", game=game, now=NOW).items
    assert studio.status().events == initial_event_count
    with pytest.raises(InputError, match="Event 0 of the request is wrong"):
        studio.recommend(events=[{"type": "play", "game": GAME, "value": -1}])


def test_a_visitors_liked_games_shape_the_list_and_are_not_offered(studio):
    baseline_ids = get_item_ids(studio.recommend("never-seen", now=NOW))
    personalized_ids = get_item_ids(studio.recommend(liked=baseline_ids[-2:], now=NOW))
    assert not set(personalized_ids) & set(baseline_ids[-2:])
    assert personalized_ids[:8] != baseline_ids[:8]


def test_similar_games_exclude_the_game_itself_and_what_a_player_owns(studio):
    owned_ids = {event["game"] for event in studio.export("p0003").events if event["type"] == "playtime"}
    game = min(owned_ids)
    assert game not in get_item_ids(studio.similar(game, n=1000))
    assert owned_ids & set(get_item_ids(studio.similar(game, n=1000)))
    assert not owned_ids & set(get_item_ids(studio.similar(game, n=1000, player="p0003")))


def test_a_store_page_has_titled_shelves_and_no_game_twice(studio):
    page = studio.shelves("p0003", n=4, now=NOW)
    shown_ids = [offer.id for shelf in page.shelves for offer in shelf.items]
    assert len(shown_ids) == len(set(shown_ids))
    assert set(shown_ids) <= set(get_item_ids(studio.recommend("p0003", n=1000, now=NOW)))
    assert any(shelf.title.startswith("Because you") for shelf in page.shelves)


def test_a_game_added_a_minute_ago_appears_through_its_tags(studio):
    top_game = studio.recommend("p0003", now=NOW).items[0].id
    tags = next(row.tags for row in studio.home.get_catalogue().games.rows if row.id == top_game)
    studio.add([{"id": "brand-new", **{group: list(names) for group, names in tags.items()}}], "games")
    try:
        offer = studio.explain("p0003", "brand-new", now=NOW).offer
        assert offer.strategy in ("default", "tags")
        similar_offers = studio.similar(top_game, n=1000).items
        index = [offer.id for offer in similar_offers].index("brand-new")
        assert index < 20, f"The new game has rank {index + 1}"
        assert similar_offers[index].strategy == "similar"
        assert top_game in get_item_ids(studio.similar("brand-new", n=5))
    finally:
        studio.add([{"id": "brand-new", "hidden": True}], "games")


def test_erasure_deletes_rejected_rows_and_an_export_loads_again(engine):
    engine.add([{"player": "ada", "type": "play", "game": "a", "value": value, "mood": "calm"} for value in (2, -1)])
    data = engine.export("ada")
    assert engine.add(data.events).total.known == 1
    erasure_result = engine.erase("ada")
    assert (erasure_result.events, erasure_result.set_aside_rows) == (1, 1)
    assert not any(b"ada" in file.read_bytes().split(b'"') for file in engine.home.path.rglob("*") if file.is_file())
    assert engine.add(data.events).total.dropped == 1
    with pytest.raises(NotFoundError):
        engine.export("ada")


def test_a_damaged_model_is_skipped_and_a_newer_one_is_refused(engine):
    engine.add([{"player": "p", "type": "purchase", "game": "a"}, {"player": "q", "type": "purchase", "game": "b"}])
    directory = engine.home.models.get_version_directory(engine.train(strategies=["popular"]).number)
    (directory / "0-popular.npz").write_bytes(b"PK")
    assert engine.recommend("p").model is None
    [check] = (check for check in engine.explore.doctor() if check.name == "Model")
    assert check.verdict == "failed"
    assert "Model 1 cannot be read" in check.detail and "graphrec train" in check.detail
    manifest = directory / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": FORMAT + 1}))
    with pytest.raises(GraphrecError, match=rf"format {FORMAT + 1}.*Upgrade"):
        engine.status()


def test_the_demo_does_not_mix_with_a_users_data(engine):
    engine.add([{"player": "p", "type": "purchase", "game": "a"}])
    with pytest.raises(InputError, match="already holds data"):
        prepare_demo(engine)
    assert engine.status().events == 1


def test_a_long_history_is_deferred_whether_cached_or_not_and_gives_the_same_list(engine):
    views = [{"player": "long", "type": "view", "game": "b"}] * MAX_BATCHED_EVENTS
    engine.add([*views, {"player": "long", "type": "purchase", "game": "a"}])
    engine.add([{"id": "a"}, {"id": "b"}], "games")
    for _ in ("read", "cached"):
        [deferred] = engine.serving.run_tasks([ListTask(RecommendationRequest("long"))])
        response = deferred.compute_result()
        assert get_item_ids(response) == ["b"]
        assert response.items == engine.recommend("long").items
