from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from graphrec.domain.currencies import Currencies
from graphrec.domain.schema import BatchWriteResult
from graphrec.errors import GraphrecError, InputError, NotFoundError, UnavailableError
from graphrec.progress import ignore_progress
from graphrec.store.erasure import apply_tombstones, erase_from_graph
from graphrec.store.graph import Graph
from graphrec.store.live_catalogue import LiveCatalogue
from graphrec.store.loads import Load, list_loads, undo_load
from graphrec.store.reads import read_players, read_revision
from graphrec.store.retention import prune_context_events
from graphrec.store.server import Address
from graphrec.store.writer import GraphWriter
from tests.store.batches import make_event_batch, make_game_batch, make_player_batch, make_prop_batch
from tests.support.histories import read_all_histories


@pytest.fixture
def write_batch(graph):
    return GraphWriter(graph)


@pytest.fixture
def read_catalogue(graph):
    live = LiveCatalogue(Currencies())
    return lambda: live.get_catalogue(graph, read_revision(graph))


def read_event_ids(graph, player="p"):
    return sorted(event["id"] for event in read_players(graph, [player]).iterate_events())


def test_the_first_write_of_a_key_wins_and_another_amount_or_item_is_refused(graph, write_batch):
    assert write_batch(
        make_event_batch({"id": "1", "game": "a", "amount": 5.0}, {"id": "1", "game": "a"})
    ) == BatchWriteResult(new=1, known=1)
    second_result = write_batch(
        make_event_batch({"id": "1", "game": "a", "amount": 9.0}, {"id": "1", "game": "b"}, {"id": "1", "player": "q"})
    )
    assert (second_result.new, second_result.known, [row for row, _ in second_result.rejected]) == (1, 0, [0, 1])
    assert "already stored as 'purchase' in game 'a'" in second_result.rejected[1][1]
    assert [event["amount"] for event in read_players(graph, ["p"]).iterate_events()] == [5]


def test_an_event_is_about_its_prop_or_its_game_and_context_about_nothing(write_batch, query):
    write_batch(
        make_event_batch(
            {"id": "1", "game": "realm", "prop": "hat"},
            {"id": "2", "game": "realm"},
            {"id": "3", "game": "realm", "type": "kill"},
        )
    )
    assert query(
        "MATCH (:Player)-[:DID]->(e:Event) RETURN e.game, [(e)-[:ABOUT]->(i) | labels(i)[0]] ORDER BY e.id"
    ) == [["realm", ["Prop"]], ["realm", ["Game"]], ["realm", []]]
    assert query("MATCH (p:Prop)-[:SOLD_IN]->(g:Game) RETURN p.id, g.id") == [["hat", "realm"]]


def test_overlapping_writers_store_each_event_once(graph, write_batch):
    batches = [
        make_event_batch(*({"id": str(number), "game": "a"} for number in range(start, start + 60)))
        for start in range(0, 160, 10)
    ]
    with ThreadPoolExecutor(8) as pool:
        assert sum(written.new for written in pool.map(write_batch, batches)) == 210
    assert len(read_event_ids(graph)) == 210
    assert graph.execute_read("read/gains", game=None) == [[["a"], [210]]]


def test_attributes_are_read_back_as_numbers_and_words(graph, write_batch):
    write_batch(
        make_event_batch({"id": "1", "time": 1, "zone": 7}, {"id": "2", "time": 2, "zone": "crypt", "level": 2.5})
    )
    arrays = read_all_histories(graph)
    attributes = arrays.events.attributes
    np.testing.assert_array_equal(attributes.numbers["zone"], [7, np.nan])
    np.testing.assert_array_equal(attributes.numbers["level"], [np.nan, 2.5])
    assert [attributes.words["zone"][row] for row in range(2)] == [None, "crypt"]


def test_an_empty_graph_reads_as_no_players(graph, read_catalogue):
    assert len(read_all_histories(graph).to_players(read_catalogue().games, now=0)) == 0


def test_a_later_load_wins_for_the_columns_that_it_supplies(write_batch, read_catalogue):
    first = {"id": "a", "name": "Anvil", "price": 5.0, "genre": ["craft", "idle"], "mood": ["calm"], "requires": ["b"]}
    assert write_batch(make_game_batch(first)) == BatchWriteResult(new=1)
    assert read_catalogue().games.rows[0].requires == ("b",)
    assert write_batch(
        make_game_batch({"id": "a", "price": None, "genre": ["idle"], "requires": None})
    ) == BatchWriteResult(updated=1)
    game = read_catalogue().games.rows[0]
    assert (game.name, game.price, game.requires) == ("Anvil", None, ("b",))
    assert game.tags == {"genre": ("idle",), "mood": ("calm",)}


def test_an_unchanged_row_leaves_the_catalogue_as_it_was(write_batch, read_catalogue):
    rows = make_prop_batch(
        {"id": "sword", "components": ["ore", "hilt", "ore"], "roles": ["b", "a"], "tags": ["y", "x"]}
    )
    write_batch(rows)
    before = read_catalogue()
    write_batch(rows)
    assert read_catalogue() is before
    assert before.get_props("realm").rows[2].components == ("hilt", "ore", "ore")


def test_the_catalogue_may_come_after_the_events(graph, write_batch, read_catalogue):
    write_batch(make_event_batch({"id": "1", "game": "realm", "prop": "hat"}))
    assert not read_catalogue().get_props("realm").listed.any()
    assert write_batch(make_prop_batch({"id": "hat", "name": "Hat"})) == BatchWriteResult(new=1)
    assert read_catalogue().get_props("realm").names == ("Hat",)
    assert graph.execute_read("read/gains", game="realm") == [[["hat"], [1]]]


def test_a_row_that_closes_a_cycle_is_refused_and_the_others_load(write_batch, read_catalogue):
    write_batch(make_prop_batch({"id": "a", "components": ["b"]}, {"id": "b", "components": ["c"]}))
    written = write_batch(make_prop_batch({"id": "c", "components": ["a"]}, {"id": "d", "components": ["a"]}))
    assert written == BatchWriteResult(
        new=1, rejected=((0, "its components would make a cycle through 'a', 'b', 'c'"),)
    )
    assert write_batch(make_game_batch({"id": "g", "contains": ["g"]})).rejected == (
        (0, "its contains would make a cycle through 'g'"),
    )
    assert read_catalogue().get_props("realm").trees.depth.tolist() == [2, 1, 0, 3]


def test_a_tree_that_grows_too_deep_at_the_bottom_is_refused(write_batch):
    assert not write_batch(
        make_prop_batch(*({"id": str(number), "components": [str(number + 1)]} for number in range(32)))
    ).rejected
    assert "more than 32 levels deep" in write_batch(make_prop_batch({"id": "32", "components": ["33"]})).rejected[0][1]


@pytest.mark.parametrize("order", [1, -1])
def test_two_sources_for_one_game_are_read_as_one_in_either_order(write_batch, read_catalogue, order):
    store = [
        {"id": id, "match_key": key, "genre": ["x"]} for id, key in [("10", "anvil"), ("20", "bow"), ("30", "cog")]
    ]
    titles = [{"id": id, "match_key": key} for id, key in [("Anvil", "anvil"), ("Bow", "bow"), ("Bow!", "bow")]]
    for batch in [
        make_game_batch(*store, loader="store"),
        make_game_batch(*titles, loader="titles"),
        make_event_batch({"id": "1", "game": "Anvil"}),
    ][::order]:
        write_batch(batch)
        read_catalogue()
    merged_games = read_catalogue().games
    assert merged_games.ids.ids == ("20", "30", "Anvil", "Bow", "Bow!")
    assert merged_games.rows[merged_games.find_indices(["10"])[0]].tags == {"genre": ("x",)}


def test_player_rows_set_and_clear_what_they_supply(graph, write_batch):
    assert write_batch(
        make_player_batch({"id": "p", "age": 30.0, "country": "DE", "tier": "gold"})
    ) == BatchWriteResult(new=1)
    assert write_batch(make_player_batch({"id": "p", "country": None, "tier": None, "guild": 7})) == BatchWriteResult(
        updated=1
    )
    assert read_players(graph, ["p"]).profiles["p"] == {"id": "p", "age": 30, "country": "DE", "guild": 7}


def test_an_erased_player_leaves_no_id_and_no_replay_brings_them_back(graph, write_batch, query):
    history = make_event_batch(
        *({"player": "ada", "id": str(timestamp), "time": timestamp, "game": "a"} for timestamp in (None, 5, 150))
    )
    write_batch(history)
    assert erase_from_graph(graph, ["ada"], now=100).event_count == 3
    assert write_batch(history) == BatchWriteResult(dropped=3)
    assert write_batch(make_player_batch({"id": "ada", "age": 30.0})) == BatchWriteResult(dropped=1)
    assert query("MATCH (n) WHERE any(key IN keys(n) WHERE n[key] = 'ada') RETURN n") == []
    assert graph.execute_read("read/gains", game=None) == [[[], []]]
    assert write_batch(make_event_batch({"player": "ada", "id": "later", "time": 151})) == BatchWriteResult(new=1)


def test_tombstones_from_another_graph_erase_earlier_events(graph, write_batch, query):
    tombstone = erase_from_graph(graph, ["p"], now=100).tombstones["p"]
    query("MATCH (m:Erasure), (g:Graph) DELETE m SET g.erasure_keys = ['another']")
    write_batch(make_event_batch({"id": "old", "time": 5}, {"id": "new", "time": 200}))
    apply_tombstones(graph, [tombstone])
    assert read_event_ids(graph) == ["new"]
    assert write_batch(make_event_batch({"id": "old", "time": 5})) == BatchWriteResult(dropped=1)


def test_undoing_a_load_deletes_only_what_it_added(graph, write_batch, read_catalogue):
    write_batch(make_event_batch({"id": "1", "game": "a"}, {"id": "2", "game": "quiet", "type": "kill"}))
    load = Load.from_source("mistake.csv", now=1)
    mistaken_batch = make_event_batch(
        {"id": "1", "game": "a"}, {"id": "3", "game": "b", "prop": "hat"}, {"player": "q", "id": "1"}
    )
    GraphWriter(graph, load)(mistaken_batch)
    assert [(stored_load.source, stored_load.events) for stored_load in list_loads(graph)] == [("mistake.csv", 2)]
    assert "b" in read_catalogue().games.ids

    assert undo_load(graph, load.id, ignore_progress) == 2
    assert read_event_ids(graph) == ["1", "2"]
    assert graph.execute_read("read/counts") == [[1, 0, 2, 0]]
    assert read_catalogue().games.ids.ids == ("a", "quiet")
    with pytest.raises(NotFoundError, match="loads list"):
        undo_load(graph, load.id, ignore_progress)


def test_retention_permanently_prunes_only_old_context_events(graph, write_batch):
    batch = make_event_batch(
        {"id": "bought", "time": 1, "game": "a"},
        {"id": "old", "time": 2, "type": "kill", "level": 1},
        {"id": "levelled", "time": 3, "type": "kill", "level": 2},
        {"id": "older", "time": 3, "type": "kill"},
        {"id": "undated", "type": "kill"},
        {"id": "recent", "time": 10, "type": "kill"},
    )
    write_batch(batch)
    assert prune_context_events(graph, before=10, progress=ignore_progress) == 2
    assert write_batch(batch) == BatchWriteResult(known=4, dropped=2)
    assert read_event_ids(graph) == ["bought", "levelled", "recent", "undated"]


def test_a_newer_format_is_refused(graph, query):
    query("MATCH (graph:Graph) SET graph.format = 99")
    with pytest.raises(GraphrecError, match=r"format 99.*Upgrade"):
        graph.ensure_schema()


def test_a_wrong_password_is_named_and_not_shown(address):
    with pytest.raises(InputError, match="NEO4J_PASSWORD") as raised:
        Graph(Address(address.uri, "nobody", "not-the-password", None)).ensure_schema()
    assert "not-the-password" not in str(raised.value)


def test_an_unreachable_server_is_unavailable(unused_port):
    with pytest.raises(UnavailableError, match="does not answer"):
        Graph(Address(f"bolt://127.0.0.1:{unused_port}", "neo4j", "x", None), retry_timeout=0).ensure_schema()
