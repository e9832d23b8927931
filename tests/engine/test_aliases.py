"""One player under several ids, and friendships, through the engine."""

import pytest

from graphrec import Engine
from graphrec.errors import NotFoundError
from graphrec.request_types import RecommendationRequest
from graphrec.store.reads import read_players
from tests.support.homes import get_connection_settings
from tests.support.shared_batch import recommend_in_one_batch

GAMES = ["fern", "moss", "reed", "sage"]


def make_link(player, subject, event_type="alias", **fields):
    return {"player": player, "type": event_type, "subject": subject} | fields


def list_offered_ids(response):
    return sorted(offer.id for offer in response.items)


def read_edges(query, edge_type):
    return sorted(query("MATCH (a)-[edge]->(b) WHERE type(edge) = $type RETURN a.id, b.id", type=edge_type))


@pytest.fixture
def signed_in(engine):
    """An engine in which the guest `tablet` bought moss, and the account `ann` bought fern."""
    engine.add([{"id": id, "price": 5} for id in GAMES], "games")
    engine.add([{"id": "tablet", "country": "DE", "age": 40}, {"id": "ann", "country": "FR"}], "players")
    purchases = [{"player": "tablet", "game": "moss"}, {"player": "ann", "game": "fern"}]
    engine.add([*({"type": "purchase"} | event for event in purchases), make_link("ann", "tablet")])
    return engine


def test_either_id_gets_the_list_of_the_joined_history_alone_and_in_one_batch(signed_in):
    responses = recommend_in_one_batch(signed_in, [RecommendationRequest(id) for id in ("tablet", "nobody", "ann")])
    assert list(map(list_offered_ids, responses)) == [["reed", "sage"], GAMES, ["reed", "sage"]]
    assert list_offered_ids(signed_in.recommend("tablet")) == ["reed", "sage"]
    assert signed_in.status().players == 1


def test_export_and_erasure_by_the_guest_id_cover_every_id(signed_in, query):
    signed_in.add([make_link("tablet", "bob", "friend", time="2024-01-01"), make_link("cy", "ann", "friend")])
    exported = signed_in.export("tablet")
    assert exported.player == {"id": "ann", "country": "FR", "age": 40}
    assert exported.aliases == ({"id": "tablet", "country": "DE", "age": 40},)
    assert sorted(event["type"] for event in exported.events) == ["alias", "friend", "purchase", "purchase"]
    assert read_edges(query, "FRIEND_OF") == [["ann", "bob"], ["ann", "cy"]]

    assert signed_in.erase("tablet").events == 4
    assert query("MATCH (n) WHERE any(key IN keys(n) WHERE n[key] IN ['ann', 'tablet']) RETURN n") == []
    assert signed_in.add(exported.events).total.dropped == 4
    assert len((signed_in.home.path / "erasures.jsonl").read_text().splitlines()) == 2
    with pytest.raises(NotFoundError):
        signed_in.export("ann")


def test_an_event_under_two_ids_counts_once_unless_it_is_another_event(engine):
    purchase = {"type": "purchase", "game": "moss", "id": "order-1"}
    views = [{"player": "ann", "game": "fern"}, {"player": "tablet", "game": "reed"}]
    engine.add(
        [
            purchase | {"player": "ann"},
            purchase | {"player": "tablet", "amount": 5},
            *({"type": "view", "id": "1"} | view for view in views),
            make_link("ann", "tablet"),
        ]
    )
    events = read_players(engine.home.graph, ["ann"]).iterate_events()
    assert sorted((event["game"], event.get("amount")) for event in events) == [
        ("fern", None),
        ("moss", 5),
        ("reed", None),
    ]


def test_a_bad_link_is_rejected_by_name_and_changes_nothing(engine, whole_graph):
    chain = [make_link("c", "a", time="2024-01-03"), make_link("a", "b", time="2024-01-01")]
    report = engine.add([*chain, make_link("b", "c", time="2024-01-02")])
    assert [rejection.line for rejection in report.rejections] == [0]
    expected_graph = whole_graph()

    report = engine.add(
        [
            make_link("c", "a", time="2020-01-01"),
            make_link("d", "d"),
            make_link("d", "d", "friend"),
            make_link("d", None, "unfriend"),
        ]
    )
    expected_causes = [
        "cycle: player 'c'",
        "'d' cannot be an alias of",
        "'d' cannot be a friend of",
        "subject is missing",
    ]
    for rejection, expected_cause in zip(report.rejections, expected_causes, strict=True):
        assert expected_cause in rejection.cause
    assert whole_graph() == expected_graph


def test_an_edge_that_a_user_made_is_neither_deleted_nor_duplicated(engine, query):
    query("CREATE (:Player {id: 'bob'})-[:FRIEND_OF]->(:Player {id: 'ann'})")
    for event_type in ("friend", "unfriend"):
        engine.add([make_link("ann", "bob", event_type)])
        assert read_edges(query, "FRIEND_OF") == [["bob", "ann"]]


def test_friend_events_are_no_part_of_a_history(engine):
    engine.add([{"player": "ann", "type": "view"}, *(make_link("ann", f"p{index}", "friend") for index in range(5))])
    context = engine.serving.build_context(RecommendationRequest("ann"))
    assert (len(context.histories.events), context.histories.events.type[0]) == (1, "view")
    assert len(context.players.friends.friend_ids[0]) == 5


def test_links_follow_the_event_types_setting_in_every_process(engine, address, query):
    engine.add([make_link("ann", "tablet", "signed_in"), make_link("tablet", "bob", "friend")])

    def apply_settings(text):
        (engine.home.path / "graphrec.toml").write_text(text)
        with Engine(engine.home.path, **get_connection_settings(address)) as other_engine:
            other_engine.status()

    apply_settings('[event_types]\nsigned_in = "alias"')
    engine.add([make_link("ann", "phone", "signed_in")])
    assert read_edges(query, "ALIAS_OF") == [["phone", "ann"], ["tablet", "ann"]]
    assert read_edges(query, "FRIEND_OF") == [["ann", "bob"]]

    apply_settings('[event_types]\nfriend = "context"')
    assert query("MATCH (player:Player) RETURN player.id ORDER BY player.id") == [["ann"], ["tablet"]]
    assert query("MATCH ()-[edge:!DID]->() RETURN edge") == []


def test_purchases_are_tallied_exactly_while_a_prop_has_no_kind(engine, query):
    def read_tallies():
        return query("MATCH (prop:Prop) RETURN prop.buyer_count, prop.repeat_count, prop.is_repurchased")[0]

    purchase = {"player": "ann", "type": "purchase", "game": "realm", "prop": "potion"}
    engine.add([purchase | {"time": "2024-01-01"}])
    engine.add([{"game": "realm", "id": "potion", "kind": "durable"}], "props")
    engine.add([purchase | {"time": time} for time in ("2024-01-02", "2024-01-03")])
    assert read_tallies() == [None, None, None]
    engine.add([{"game": "realm", "id": "potion", "kind": ""}], "props")
    assert read_tallies() == [1, 2, True]
