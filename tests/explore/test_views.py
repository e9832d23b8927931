from datetime import UTC, datetime
from itertools import pairwise

import networkx as nx
import pyarrow as pa
import pytest

from graphrec.errors import InputError, NotFoundError
from graphrec.explore import rejected_files
from graphrec.explore.activity import read_activity
from graphrec.explore.items import MAX_TREE_NODES
from tests.support.homes import run_command

PROPS = [
    {"id": "axe", "name": "Axe", "components": ["head", "ore", "ore"], "countries": ["DE", "FR"], "class": "tool"},
    {"id": "head", "name": "Twin", "components": ["ore", "ore", "ore"]},
    {"id": "ore", "name": "Twin"},
    {"id": "kit", "contains": ["axe"]},
]


@pytest.fixture
def engine_with_props(engine):
    engine.add([{**prop, "game": "g/1"} for prop in PROPS], "props")
    event = {"player": "p", "game": "g/1"}
    engine.add(
        [
            {**event, "id": "1", "type": "purchase", "prop": "ore", "quantity": 3, "time": "2025-01-01T00:00:00Z"},
            {**event, "id": "2", "type": "died", "text": "bell\a <é>", "time": "2025-01-31T12:00:00Z"},
        ]
    )
    # `add` dates an event with no time at its receipt, whereas `load` leaves it undated.
    engine.load(pa.Table.from_pylist([{**event, "id": "3", "type": "died"}]), table="events")
    return engine


def test_activity_counts_undated_events_in_no_period_and_follows_new_ones(engine_with_props):
    activity = engine_with_props.explore.activity()
    assert (activity.period, activity.one_in, activity.starts[0]) == ("6h", 1, datetime(2025, 1, 1, tzinfo=UTC))
    died_series, purchase_series = activity.types
    assert (died_series.events, sum(died_series.by_period), died_series.by_period[-1]) == (2, 1, 1)
    assert purchase_series.by_period[0] == 1
    engine_with_props.add([{"player": "q", "type": "died"}])
    assert engine_with_props.explore.activity().types[0].events == 3


def test_a_sample_of_players_is_scaled_to_all_the_events(engine):
    engine.add([{"player": f"p{n}", "type": type, "time": "2025-01-01"} for n in range(40) for type in ("a", "b")])
    activity = read_activity(engine.home.graph, stride=4, event_count=80)
    assert (activity.one_in, [series.by_period for series in activity.types]) == (4, [(40,), (40,)])


def test_a_tree_assigns_each_held_item_once_and_a_held_parent_needs_no_components(engine_with_props):
    def get_progress():
        tree = engine_with_props.explore.upgrade_tree("axe", game="g/1", player="p")
        return [(part.id, part.count, part.held, part.needed) for part in tree.parts]

    assert get_progress() == [("axe", 1, 0, 1), ("head", 1, 0, 1), ("ore", 2, 2, 0), ("ore", 3, 1, 2)]
    engine_with_props.add([{"player": "p", "type": "purchase", "game": "g/1", "prop": "head"}])
    assert get_progress() == [("axe", 1, 0, 1), ("head", 1, 1, 0), ("ore", 2, 0, 2), ("ore", 3, 0, 0)]


def test_a_tree_of_shared_components_is_truncated_and_its_subgraph_is_complete(engine):
    levels = [[f"{side}{level}" for side in "ab"] for level in range(31)]
    props = [{"id": id, "game": "g", "components": parts} for ids, parts in pairwise(levels) for id in ids]
    engine.add(props, "props")
    tree = engine.explore.upgrade_tree("a0", game="g")
    assert tree.is_cut_short and MAX_TREE_NODES - 2 < len(tree.parts) <= MAX_TREE_NODES
    assert len(engine.explore.around_prop("a0", game="g")) == 1 + 60 + 1


def test_items_are_found_by_name_id_or_tag_with_the_popular_first(engine_with_props):
    def search_ids(text):
        return [match.item.id for match in engine_with_props.explore.search(text, "g/1").first]

    assert (search_ids("TWI"), search_ids("hea"), search_ids("class:tool"), search_ids("ghost")) == (
        ["ore", "head"],
        ["head"],
        ["axe"],
        [],
    )
    assert engine_with_props.explore.id_of("AXE", "g/1") == "axe"
    with pytest.raises(InputError, match="head, ore"):
        engine_with_props.explore.id_of("twin", "g/1")


def test_a_player_subgraph_has_the_latest_events_and_round_trips_through_graphml(engine_with_props, tmp_path):
    graph = engine_with_props.explore.around_player("p", events=2)
    assert sorted(graph.edges(data="type")) == [
        ("Event/p/1", "Prop/g%2F1/ore", "ABOUT"),
        ("Player/p", "Event/p/1", "DID"),
        ("Player/p", "Event/p/2", "DID"),
        ("Prop/g%2F1/ore", "Game/g%2F1", "SOLD_IN"),
    ]
    run_command(engine_with_props, "neighbourhood", "p", "--events", 2, "--out", tmp_path / "p.graphml")
    loaded_graph = nx.read_graphml(tmp_path / "p.graphml")
    assert loaded_graph.nodes["Event/p/1"] == graph.nodes["Event/p/1"]
    assert (loaded_graph.nodes["Event/p/2"]["text"], loaded_graph.nodes["Event/p/2"]["label"]) == (
        "bell\ufffd <é>",
        "died",
    )
    assert list(engine_with_props.explore.around_player("p", events=0)) == ["Player/p"]


def test_a_prop_subgraph_has_its_components_parents_and_tags(engine_with_props):
    node_link_data = run_command(engine_with_props, "neighbourhood", "--prop", "axe", "--game", "g/1", "--json")
    nodes = {node["key"].rpartition("/")[2]: node for node in node_link_data["nodes"]}
    assert nodes.keys() == {"axe", "head", "ore", "kit", "g%2F1", "tool"}
    assert nodes["axe"]["countries"] == "DE;FR"
    assert sorted(edge["count"] for edge in node_link_data["edges"] if edge["type"] == "BUILT_FROM") == [1, 2, 3]
    assert "Player/p" in engine_with_props.explore.around_prop("ore", game="g/1")


def test_an_invalid_subgraph_request_raises_an_error_with_its_cause(engine_with_props, tmp_path):
    with pytest.raises(NotFoundError, match="no player"):
        engine_with_props.explore.around_player("ghost")
    with pytest.raises(NotFoundError, match="no prop"):
        engine_with_props.explore.around_prop("ghost", game="g/1")
    with pytest.raises(InputError, match="from 0 to"):
        engine_with_props.explore.around_player("p", events=-1)
    with pytest.raises(InputError, match="Cannot write"):
        engine_with_props.explore.export(
            engine_with_props.explore.around_player("p"), tmp_path / "absent" / "p.graphml"
        )


def test_rejected_rows_are_counted_by_cause_up_to_a_limit(engine, monkeypatch):
    engine.add([{"player": f"p{n}", "type": "purchase", "prop": "hat"} for n in range(3)])
    [file] = engine.explore.set_aside()
    [(cause, row_count)] = file.causes
    assert (file.rows, file.has_more, row_count, "game" in cause) == (3, False, 3, True)
    monkeypatch.setattr(rejected_files, "MAX_ROW_COUNT", 2)
    [file] = engine.explore.set_aside()
    assert (file.rows, file.has_more) == (2, True)
