"""Lists that use friends, from a real graph in an untrained home."""

import pytest

from graphrec.serving.options import build_list_request
from graphrec.store import friends

OWNED_BY_TWO, OWNED_BY_ONE = "2 of your friends own this", "1 of your friends owns this"


def make_events(type, libraries):
    return [{"player": player, "type": type, "game": game} for player, games in libraries.items() for game in games]


def make_links(type, *pairs):
    return [{"player": player, "type": type, "subject": subject} for player, subject in pairs]


def get_friend_offers(engine, player="me", **options):
    offers = engine.recommend(player, strategy="friends", **options).items
    return [(offer.id, *offer.reasons) for offer in offers if offer.strategy == "friends"]


def read_players(engine, player="me"):
    request = build_list_request(engine.home.settings, player, 10, None, "friends", "chance", 0)
    return engine.serving.build_context(request).players


@pytest.fixture
def circle(engine):
    """An engine in which `me` owns the game a, and has the friends x and y."""
    purchases = make_events("purchase", {"me": "a", "x": "abc", "y": "b", "stranger": "cd"})
    engine.add([*purchases, *make_links("friend", ("me", "x"), ("y", "me"))])
    return engine


def test_each_change_counts_in_the_next_list(circle, query):
    assert get_friend_offers(circle) == [("b", OWNED_BY_TWO), ("c", OWNED_BY_ONE)]

    circle.add([*make_events("purchase", {"y": "c"}), *make_events("refund", {"x": "b"})])
    assert get_friend_offers(circle) == [("c", OWNED_BY_TWO), ("b", OWNED_BY_ONE)]

    circle.add(make_links("unfriend", ("x", "me")))
    query("MATCH (a:Player {id: 'me'}), (b:Player {id: 'stranger'}) CREATE (a)-[:FRIEND_OF {since: date()}]->(b)")
    query("MATCH (a:Player {id: 'me'}), (b:Player {id: 'stranger'}) CREATE (b)-[:FRIEND_OF]->(a)-[:FRIEND_OF]->(a)")
    assert get_friend_offers(circle) == [("c", OWNED_BY_TWO), ("b", OWNED_BY_ONE), ("d", OWNED_BY_ONE)]

    circle.erase("y")
    assert get_friend_offers(circle) == [("c", OWNED_BY_ONE), ("d", OWNED_BY_ONE)]


def test_an_erased_friend_leaves_the_cache_before_any_further_request(circle):
    def list_cached_ids():
        return {id for cache in circle.home.friend_reader._caches.values() for id in cache.entries}

    get_friend_offers(circle)
    assert "y" in list_cached_ids()
    circle.erase("y")
    assert "y" not in list_cached_ids()


def test_an_undone_purchase_stops_counting_though_another_restores_the_event_count(circle, tmp_path):
    (tmp_path / "events.csv").write_text("player,type,game\ny,purchase,c\n")
    circle.load(tmp_path / "events.csv")
    assert ("c", OWNED_BY_TWO) in get_friend_offers(circle)

    [load] = [load for load in circle.data.loads() if "events.csv" in load.source]
    circle.data.undo(load.id)
    circle.add(make_events("purchase", {"y": "d"}))

    assert get_friend_offers(circle) == [("b", OWNED_BY_TWO), ("c", OWNED_BY_ONE), ("d", OWNED_BY_ONE)]


def test_the_default_the_page_and_a_batch_use_friends_without_training(circle):
    offers = circle.recommend("me").items
    batch = circle.recommend_all(columns=["reasons"]).to_pylist()
    shelves = {shelf.title: [offer.id for offer in shelf.items] for shelf in circle.shelves("me").shelves}

    assert [(offer.id, offer.strategy) for offer in offers] == [("b", "friends"), ("c", "friends"), ("d", "popular")]
    assert [(row["item"], tuple(row["reasons"])) for row in batch if row["player"] == "me"] == [
        (offer.id, offer.reasons) for offer in offers
    ]
    assert shelves == {"Popular with your friends": ["b", "c"], "Popular": ["d"]}


def test_a_private_player_is_no_friend_and_links_no_second_degree_friends(circle):
    circle.add(make_links("friend", ("x", "stranger")))
    assert read_players(circle).friends.second_degree_items.counts.nnz == 2

    for value, is_private in [(True, True), (False, False), (" Yes", True), ("no", False), (1, True), (0, False)]:
        circle.add([{"id": "x", "is_private": value}], "players")

        expected_offers = [("b", OWNED_BY_ONE)] if is_private else [("b", OWNED_BY_TWO), ("c", OWNED_BY_ONE)]
        assert get_friend_offers(circle) == expected_offers
        assert read_players(circle).friends.second_degree_items.counts.nnz == (0 if is_private else 2)


def test_a_friend_and_their_aliases_are_one_friend(circle):
    circle.add([*make_events("purchase", {"guest": "bd"}), *make_links("friend", ("me", "guest"))])
    assert get_friend_offers(circle)[0] == ("b", "3 of your friends own this")

    circle.add([*make_links("alias", ("y", "guest"), ("me", "my-guest")), *make_events("refund", {"guest": "d"})])
    circle.add(make_events("purchase", {"guest": "c"}))
    assert get_friend_offers(circle, "my-guest") == [("b", OWNED_BY_TWO), ("c", OWNED_BY_TWO)]

    circle.add([{"id": "guest", "is_private": True}], "players")
    assert get_friend_offers(circle) == [("b", OWNED_BY_ONE), ("c", OWNED_BY_ONE)]


def test_props_count_the_friends_who_bought_them_in_that_game(circle):
    purchases = [("x", "a", "cape", "1"), ("y", "a", "cape", "2"), ("x", "a", "hat", "3/1"), ("y", "b", "hat", "4")]
    events = [dict(zip(("player", "game", "prop", "id"), row, strict=True), type="purchase") for row in purchases]
    circle.add([event | {"time": "2025-01-01"} for event in events])
    circle.add([{"player": "x", "type": "refund", "text": "3"}])

    assert get_friend_offers(circle, game="a") == [("cape", "2 of your friends bought this")]


def test_past_the_limit_the_first_friends_by_id_give_a_lower_bound(engine, monkeypatch):
    monkeypatch.setattr(friends, "MAX_FRIENDS", 2)
    libraries = {"f4": "ad", "f3": "ac", "f1": "ab", "f2": "a"}
    engine.add([*make_events("purchase", libraries), *make_links("friend", *(("me", id) for id in libraries))])
    engine.add([{"id": "f2", "is_private": True}], "players")

    assert get_friend_offers(engine) == [
        ("a", f"At least {OWNED_BY_TWO}"),
        ("b", f"At least {OWNED_BY_ONE}"),
        ("c", f"At least {OWNED_BY_ONE}"),
    ]


def test_only_a_friend_with_a_new_event_is_read_again(circle, monkeypatch):
    get_friend_offers(circle)
    circle.add(make_events("purchase", {"y": "d"}))
    read_ids = []
    execute_read = circle.home.graph.execute_read

    def record_read(query, **parameters):
        read_ids.extend(parameters["ids"] if query == "read/account_events" else ())
        return execute_read(query, **parameters)

    monkeypatch.setattr(circle.home.graph, "execute_read", record_read)

    assert get_friend_offers(circle) == get_friend_offers(circle)
    assert read_ids == ["y"]
