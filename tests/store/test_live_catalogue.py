"""Edits in Cypher, and the user's own relationships."""

from datetime import UTC, datetime

import pytest

from graphrec import Engine
from graphrec.domain.currencies import Currencies
from graphrec.explore.graph_diagnostics import find_graph_problems
from graphrec.home import edit_checks
from graphrec.store import catalogue_cache, live_catalogue
from graphrec.store.foreign_writes import count_foreign_writes, parse_transaction_id
from graphrec.store.live_catalogue import LiveCatalogue
from graphrec.store.reads import read_revision
from graphrec.store.sources import SourceNode
from graphrec.store.writer import GraphWriter
from tests.store.batches import make_event_batch, make_game_batch, make_prop_batch
from tests.support.homes import get_connection_settings
from tests.support.polling import wait_until

RELATIONSHIP_SETTINGS = {"graph": {"item_relationships": ["IN_FRANCHISE", "SEQUEL_OF", "MADE_WITH"]}}


@pytest.fixture
def shop(graph, address, tmp_path):
    """An engine that has read a catalogue of the games a to f, and the prop hat of a."""
    with Engine(tmp_path, **get_connection_settings(address), **RELATIONSHIP_SETTINGS) as engine:
        games = [{"id": id, "name": id.upper(), "price": 5, "genre": "craft"} for id in "abcdef"]
        engine.add([games[0] | {"score": 80}, *games[1:]], "games")
        engine.add([{"id": "hat", "game": "a"}], "props")
        engine.home.get_catalogue()
        yield engine


@pytest.fixture
def edit_graph(shop, query):
    """A function that runs Cypher statements, and returns the catalogue after the next check for edits."""

    def apply_edits(*statements):
        for statement in statements:
            query(statement)
        shop.home.read_edits()
        return shop.home.get_catalogue()

    return apply_edits


def list_offered_ids(engine, **arguments):
    return {offer.id for offer in engine.recommend(None, **arguments).items}


def test_every_kind_of_edit_counts(shop, edit_graph):
    catalogue = edit_graph(
        "MATCH (a:Game {id: 'a'})-[tagged:TAGGED]->(), (b:Game {id: 'b'}), (c:Game {id: 'c'}), (d:Game {id: 'd'}) "
        "SET a.price = null, b.score = 91, b.margin = 3, c.hidden = true, c.sale_from = date('2030-01-02') "
        "CREATE (:Tag {name: 'cozy'})<-[:TAGGED]-(b)-[:REQUIRES]->(a)<-[:SOLD_IN]-(:Prop {id: 'cape'}), "
        "(:Game {id: 'new'}) DELETE tagged DETACH DELETE d"
    )
    a, b, c, *_ = catalogue.games.rows
    assert (a.price, a.tags, b.tags["tags"], b.requires, b.properties) == (None, {}, ("cozy",), ("a",), {"score": 91})
    assert c.sale_from == datetime(2030, 1, 2, tzinfo=UTC).timestamp() * 1e6
    assert list_offered_ids(shop) == {"a", "e", "f", "new"}
    assert list_offered_ids(shop, game="a") == {"hat", "cape"}
    assert edit_graph("CREATE (:Note)").games is catalogue.games
    assert edit_graph("MATCH (a:Game {id: 'a'}) DETACH DELETE a").games_with_props == []


def test_invalid_edits_are_ignored_or_withhold_the_item_and_doctor_names_them(shop, edit_graph):
    catalogue = edit_graph(
        "MATCH (a:Game {id: 'a'}), (b:Game {id: 'b'}), (c:Game {id: 'c'}), (hat:Prop) "
        "SET a.price = 'cheap', a.score = [1], a.name = 7, b.min_age = 'adult', c.platforms = 'pc', hat.kind = 1 "
        "CREATE (a)-[:CONTAINS {count: 'two'}]->(c)-[:CONTAINS]->(a), (a)-[:CONTAINS]->(hat), (a)-[:TAGGED]->(:Tag), "
        "(hat)-[:BUILT_FROM]->(hat), (:Game {id: 5}), (:Prop)"
    )
    a, _, c, *_ = catalogue.games.rows
    assert (a.price, a.name, a.contains, c.platforms) == (None, "7", (), ("pc",))
    assert list_offered_ids(shop) - {"c"} == {"a", "d", "e", "f"}
    assert list_offered_ids(shop, game="a") == {"hat"}
    problems = " ".join(find_graph_problems(shop.home))
    assert "Game 'a' has an invalid `price` and `score`, which is ignored" in problems
    assert "Game 'b' has an invalid `min_age`, so it is not offered" in problems
    assert "The Game node with the id 5 is ignored" in problems


def test_an_edited_match_key_merges_and_splits_games(edit_graph):
    merged = edit_graph("MATCH (game:Game) WHERE game.id < 'c' SET game.match_key = 'key', game.matched_by = game.id")
    assert (merged.games.aliases, "b" in merged.games.ids) == ({"b": "a"}, False)
    split = edit_graph("MATCH (game:Game {id: 'a'}) REMOVE game.match_key")
    assert (split.games.aliases, "b" in split.games.ids) == ({}, True)


def test_an_idle_engine_notices_an_edit_by_itself(engine, query, monkeypatch):
    monkeypatch.setattr(edit_checks, "CHECK_INTERVAL_SECONDS", 0.05)
    engine.add([{"id": "a"}], "games")
    assert list_offered_ids(engine) == {"a"}
    query("MATCH (game:Game) SET game.hidden = true")
    wait_until(lambda: engine.home.live_catalogue.latest_catalogue.games.hidden.all(), "the edit to count")


def test_a_new_process_does_not_use_a_disk_cache_from_before_an_edit(graph, query, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue_cache, "MIN_CACHED_GAME_COUNT", 1)
    GraphWriter(graph)(make_game_batch({"id": "a", "price": 5.0}))
    for price in (5, 7):
        catalogue = LiveCatalogue(Currencies(), tmp_path).get_catalogue(graph, read_revision(graph))
        assert catalogue.games.price.tolist() == [price]
        query("MATCH (game:Game) SET game.price = 7")


def test_graphrecs_own_writes_cause_no_comparison(graph, query, monkeypatch):
    source = SourceNode(graph, "orders", "rows", "load")

    def write_all(id):
        for batch in (make_event_batch({"id": id, "game": "a"}), make_prop_batch({"id": id})):
            GraphWriter(graph)(batch)
        source.save_state(lag=0)

    write_all("1")  # The first use of a property name is a transaction of its own.
    live = LiveCatalogue(Currencies())
    live.load_from_graph(graph)
    _, count = count_foreign_writes(graph)
    write_all("2")
    monkeypatch.delattr(live_catalogue, "read_item_nodes")
    live.read_edits(graph)
    query("MATCH (game:Game) SET game.gains = 9")
    assert count_foreign_writes(graph)[1] == count + 1


@pytest.mark.parametrize(
    ("bookmark", "transaction_id"),
    [("FB:kcwQYv74WBSoSyKjmxo3g40D1QeQ", 7), ("FB:kcwQYv74WBSoSyKjmxo3g40D1ckBNJA=", 308), ("neo4j:bookmark:v1", None)],
)
def test_a_bookmark_gives_its_transaction_id(bookmark, transaction_id):
    assert parse_transaction_id(bookmark) == transaction_id


def test_related_nodes_are_distinct_tags_whose_captions_name_nothing_private(shop, edit_graph):
    catalogue = edit_graph(
        "MATCH (a:Game {id: 'a'}), (b:Game {id: 'b'}), (c:Game {id: 'c'}), (d:Game {id: 'd'}), (e:Game {id: 'e'}), "
        "(f:Game {id: 'f'}), (hat:Prop) SET f.hidden = true "
        "CREATE (c)-[:IN_FRANCHISE]->(:Franchise {name: 'Saga'}), (d)-[:IN_FRANCHISE]->(:Franchise), "
        "(a)-[:IN_FRANCHISE]->(saga:Franchise {name: 'Saga'})-[:IN_FRANCHISE]->(b), (hat)-[:IN_FRANCHISE]->(saga), "
        "(b)-[:SEQUEL_OF]->(a), (e)-[:SEQUEL_OF]->(f), (e)-[:IN_FRANCHISE]->(:Player {id: 'secret'})"
    )
    tags = {row.id: (row.tags.get("IN_FRANCHISE"), row.tags.get("SEQUEL_OF")) for row in catalogue.games.rows}
    assert tags == {
        "a": (("Saga",), ("A",)),
        "b": (("Saga",), ("A",)),
        "c": (("Saga (2)",), None),
        "d": (("Franchise of D",), None),
        "e": (("Player of E",), ("Group of E",)),
        "f": (None, ("Group of E",)),
    }
    assert catalogue.get_props("a").feature_tags.match_items("IN_FRANCHISE:Saga").all()
    [problem] = find_graph_problems(shop.home)
    assert "MADE_WITH" in problem
    assert "IN_FRANCHISE" not in edit_graph("MATCH (n:Franchise) DETACH DELETE n").games.rows[0].tags


def test_models_and_similar_games_use_related_nodes(shop, edit_graph, query):
    shop.add(
        [{"player": player, "type": "purchase", "game": game} for player, game in zip("pqrs", "abcd", strict=True)]
    )
    edit_graph(
        "MATCH (a:Game {id: 'a'}), (f:Game {id: 'f'}) CREATE (a)-[:MADE_WITH]->(:Tool {name: 'Loom'})<-[:MADE_WITH]-(f)"
    )
    shop.train(strategies=["hybridrank", "content", "similar"])
    for offers in (
        shop.recommend("p", strategy="hybridrank"),
        shop.recommend("p", strategy="content"),
        shop.similar("a"),
    ):
        assert offers.items[0].id == "f"
        assert "Loom" in " ".join(offers.items[0].reasons)
    shop.add([{"id": "a", "genre": "idle"}], "games")
    assert query("MATCH (:Game {id: 'a'})-[:TAGGED]->(tag) RETURN tag.name") == [["idle"]]


@pytest.mark.parametrize(
    ("change", "are_tags_kept", "expected_tags", "expected_scores"),
    [
        ({"id": "b", "price": 7, "hidden": True}, True, ["genre:craft"], [80]),
        ({"id": "b", "genre": "race"}, False, ["genre:craft", "genre:race"], [80]),
        ({"id": "b", "score": 60}, False, ["genre:craft"], [80, 60]),
        ({"id": "0", "genre": "craft"}, False, ["genre:craft"], [80]),
    ],
)
def test_tags_and_properties_are_built_again_only_if_they_or_the_ids_change(
    shop, change, are_tags_kept, expected_tags, expected_scores
):
    before = shop.home.get_catalogue()
    game_tags, prop_tags = before.games.tags, before.get_props("a").tags
    shop.add([change], "games")
    after = shop.home.get_catalogue()
    games = after.games
    assert (games.tags is game_tags, after.get_props("a").tags is prop_tags) == (are_tags_kept, True)
    assert (list(games.tags.names), games.tags.matrix.shape[0]) == (expected_tags, len(games))
    assert games.properties["score"].values.tolist() == expected_scores
    assert games.price[games.get_index("b")] == change.get("price", 5)
