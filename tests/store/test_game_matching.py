import random
from dataclasses import replace

import pytest

from graphrec.domain.currencies import Currencies
from graphrec.progress import ignore_progress
from graphrec.store.erasure import erase_from_graph
from graphrec.store.graph import FORMAT
from graphrec.store.live_catalogue import LiveCatalogue
from graphrec.store.loads import Load, undo_load
from graphrec.store.migrations import migrate_graph
from graphrec.store.reads import read_revision
from graphrec.store.writer import GraphWriter
from tests.store.batches import make_event_batch, make_game_batch, make_prop_batch

STORE_ROW = {"id": "10", "match_key": "anvil", "name": "ANVIL", "price": 5.0, "min_age": 18.0, "maker": ["Valve"]}
STORE_ROW |= {"genre": ["craft"], "requires": ["base"], "description": "Forge."}
STORE = make_game_batch(STORE_ROW, loader="store")
TITLES = make_game_batch({"id": "Anvil", "match_key": "anvil", "name": "Anvil", "min_age": 12.0, "genre": ["idle"]})
PURCHASE = make_event_batch({"id": "1", "game": "Anvil"})
BUNDLE = make_game_batch({"id": "pack", "contains": ["10"]})
THIRD_GAME = make_game_batch({"id": "20", "match_key": "anvil"}, loader="store")


@pytest.fixture
def write_batches(graph):
    return lambda *batches: [GraphWriter(graph)(batch) for batch in batches]


@pytest.fixture
def read_catalogue(graph):
    live = LiveCatalogue(Currencies())
    return lambda: live.get_catalogue(graph, read_revision(graph))


@pytest.fixture
def build_graph(write_batches, whole_graph, query):
    """A function that empties the graph, writes some batches, and returns the graph's contents."""

    def rebuild_graph(*batches):
        query("MATCH (n:!Graph) DETACH DELETE n")
        write_batches(*batches)
        return whole_graph()

    return rebuild_graph


def test_a_matched_pair_is_one_node_with_the_owners_and_the_tags(write_batches, read_catalogue, query, whole_graph):
    batches = (STORE, BUNDLE, TITLES, PURCHASE)
    for batch in batches:
        write_batches(batch)
        read_catalogue()
    assert query("MATCH (game:Game) RETURN game.id ORDER BY game.id") == [["Anvil"], ["base"], ["pack"]]
    assert query(
        "MATCH (:Event)-[:ABOUT]->(game:Game)-[:TAGGED]->(tag) RETURN game.name, game.price, tag.name ORDER BY tag.name"
    ) == [["Anvil", 5, "Valve"], ["Anvil", 5, "idle"]]
    games = read_catalogue().games
    anvil, _, pack = games.rows
    assert (games.aliases, anvil.min_age, anvil.requires, pack.contains) == ({"10": "Anvil"}, 18, ("base",), ("Anvil",))
    contents = whole_graph()
    assert [result.known for result in write_batches(*batches)] == [1] * len(batches)
    assert whole_graph() == contents


def test_later_rows_events_and_props_under_either_id_reach_the_node(write_batches, query):
    write_batches(STORE, TITLES, PURCHASE, make_game_batch({"id": "10", "price": 7.0, "maker": ["Vale"]}))
    write_batches(make_event_batch({"id": "2", "game": "10"}), make_event_batch({"id": "3", "game": "Anvil"}))
    write_batches(make_prop_batch({"id": "hat", "game": "Anvil"}))
    write_batches(
        make_event_batch({"id": "4", "game": "Anvil", "prop": "cape"}, {"id": "5", "game": "10", "prop": "x"})
    )
    assert query(
        "MATCH (game:Game {match_key: 'anvil'}) RETURN game.price, game.gains, COUNT { (game)<-[:ABOUT]-() }, "
        "COUNT { (game)<-[:SOLD_IN]-() }, [(game)-[:TAGGED]->(tag {group: 'maker'}) | tag.name]"
    ) == [[7, 3, 3, 3, ["Vale"]]]


@pytest.mark.parametrize("has_third_game", [False, True])
def test_the_graph_does_not_depend_on_the_order_of_arrival(build_graph, has_third_game):
    batches = [STORE, TITLES, PURCHASE, BUNDLE, make_event_batch({"id": "2", "game": "10"})]
    batches += [make_prop_batch({"id": "hat", "game": "Anvil"}), *([THIRD_GAME] if has_third_game else [])]
    expected = build_graph(*reversed(batches))
    assert any("GameAlias" in element for element in expected) != has_third_game
    rng = random.Random(0)
    for order in (batches, *(rng.sample(batches, len(batches)) for _ in range(3))):
        assert build_graph(*order) == expected


def test_a_changed_key_splits_a_pair_as_if_it_had_never_matched(build_graph, read_catalogue, write_batches):
    rekeyed = make_game_batch(STORE_ROW | {"match_key": "other"}, loader="store")
    expected = build_graph(rekeyed, TITLES, PURCHASE, BUNDLE)
    assert build_graph(STORE, TITLES, PURCHASE, BUNDLE, rekeyed) == expected
    assert read_catalogue().games.aliases == {}
    write_batches(STORE)
    assert read_catalogue().games.ids.ids == ("Anvil", "base", "pack")


def test_undo_and_erasure_merge_two_native_games_that_their_events_had_split(graph, build_graph, whole_graph):
    batches = (replace(STORE, loader="native"), TITLES, PURCHASE)
    expected = build_graph(*batches)
    load = Load.from_source("mistake.csv", now=1)
    for event in ({"game": "10"}, {"game": "10", "prop": "hat"}):
        GraphWriter(graph, load)(make_event_batch({"id": "2", "player": "q", **event}))
        assert not any("GameAlias" in element for element in whole_graph())
        undo_load(graph, load.id, ignore_progress)
        assert whole_graph() == expected
    GraphWriter(graph)(make_event_batch({"id": "2", "player": "q", "game": "10"}))
    erase_from_graph(graph, "q", now=2)
    assert [element for element in whole_graph() if "Erasure" not in element] == expected


def test_a_users_edges_and_properties_follow_their_game_through_a_merge_and_a_split(write_batches, query):
    write_batches(STORE)
    query(
        "MATCH (game:Game {id: '10'}) SET game.note = 'mine' "
        "CREATE (:Review)-[:RATES {stars: 4}]->(game)-[:IN_FRANCHISE]->(:Franchise), (game)-[:SELF]->(game)"
    )
    read_user_data = (
        "MATCH (:Review)-[edge]->(game:Game)-->(:Franchise), (game)-[:SELF]->(game) RETURN game.id, game.note"
    )
    write_batches(TITLES, PURCHASE)
    assert query(read_user_data + ", edge.stars") == [["Anvil", "mine", 4]]
    write_batches(THIRD_GAME)
    assert query(read_user_data + ", properties(edge)") == [["10", "mine", {"stars": 4}]]


def test_a_row_replaces_only_the_tags_and_links_that_loads_made(write_batches, read_catalogue, query):
    write_batches(make_game_batch({"id": "a", "genre": ["old", "noted", "kept"], "requires": ["b"]}, {"id": "c"}))
    query(
        "MATCH (a:Game {id: 'a'})-[edge]->({name: 'kept'}), (c:Game {id: 'c'}), (noted:Tag {name: 'noted'}) "
        "SET edge.weight = 2, noted.note = 1 "
        "CREATE (c)<-[:REQUIRES]-(a)-[:TAGGED]->(:Tag {group: 'genre', name: 'mine'})"
    )
    write_batches(make_game_batch({"id": "a", "genre": ["kept", "mine"], "requires": ["c"]}))
    write_batches(make_game_batch({"id": "a", "genre": ["kept", "new"], "requires": ["d"]}))
    assert query("MATCH (tag:Tag) RETURN tag.name, [()-[edge]->(tag) | edge.weight] ORDER BY tag.name") == [
        ["kept", [2]],
        ["mine", [None]],
        ["new", [None]],
        ["noted", []],
    ]
    assert read_catalogue().games.rows[0].requires == ("c", "d")


def test_a_graph_of_format_1_is_migrated_to_the_graph_that_a_load_builds(graph, build_graph, whole_graph, query):
    expected = build_graph(STORE, TITLES, PURCHASE, BUNDLE)
    build_graph(make_game_batch(STORE_ROW | {"match_key": "other"}, loader="store"), TITLES, PURCHASE, BUNDLE)
    query("MATCH (game:Game {id: '10'}), (graph:Graph) SET game.match_key = 'anvil', graph.format = 1")
    query("MATCH ()-[edge]->(node) REMOVE edge.loaded, node.loaded")
    migrate_graph(graph, ignore_progress)
    assert (whole_graph(), graph.ensure_schema()) == (expected, FORMAT)
