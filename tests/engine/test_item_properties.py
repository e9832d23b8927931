"""Typed properties, descriptions and embeddings, from a load to the graph and back to the catalogue."""

import itertools
from dataclasses import replace

import pytest

from graphrec import Filters
from graphrec.domain.currencies import Currencies
from graphrec.domain.item_fields import get_property_values
from graphrec.progress import ignore_progress
from graphrec.store import catalogue_cache, live_catalogue
from graphrec.store.item_reads import read_item_nodes
from graphrec.store.live_catalogue import LiveCatalogue
from graphrec.store.migrations import migrate_graph
from graphrec.store.reads import read_revision
from graphrec.store.writer import GraphWriter
from tests.conftest import DELETE_ALL_NODES
from tests.store.batches import make_game_batch

LONG_DESCRIPTION = "Dig; build; " * 4000


def read_values(items, *names):
    rows = get_property_values(items, names, range(len(items)), now=0)
    return {id: list(row.values()) for id, row in zip(items.ids, rows, strict=True)}


def test_a_catalogue_file_gives_typed_properties_and_no_tags_for_them(engine, query, tmp_path):
    file = tmp_path / "games.csv"
    file.write_text(
        "id,genre,critic_score,release_date,image_url,description,embedding,edition_of,revision,kind\n"
        f"a,RPG,91,2020-05-01,https://example.com/a.png,{LONG_DESCRIPTION},0.5;1,a,7,1\n"
        "b,RPG,TBA,TBA,,,2;0,a,8,2\n"
    )
    assert not engine.load(file).rejections
    games = engine.home.get_catalogue().games
    assert read_values(games, "critic_score", "release_date", "description", "embedding", "edition_of", "revision") == {
        "a": [91, "2020-05-01", LONG_DESCRIPTION, [0.5, 1], None, 7],
        "b": [None, None, None, [2, 0], "a", 8],
    }
    assert query("MATCH (tag:Tag) RETURN tag.group, tag.name") == [["genre", "RPG"]]
    assert query("MATCH (game:Game {id: 'a'}) RETURN game.critic_score, size(game.description)") == [[91, 48_000]]
    assert "Dig" not in repr(read_item_nodes(engine.home.graph, tuple, since=-1))
    offers = engine.recommend(None, filters=Filters(item_conditions={"critic_score": {"min": 80}})).items
    assert [offer.id for offer in offers] == ["a"]

    revision = read_revision(engine.home.graph)
    engine.load(file)
    assert read_revision(engine.home.graph) == revision


def test_a_row_replaces_only_its_columns_whatever_their_types_were(engine, query):
    engine.add(
        [{"id": "a", "game": "g", "tier": 1, "lore": "old\ntext", "description": "Sharp.", "hue": "red"}], "props"
    )
    query("MATCH (prop:Prop) SET prop.own_note = 'kept'")
    engine.add([{"id": "a", "game": "g", "tier": "top", "lore": None, "hue": 200}], "props")
    assert read_values(engine.home.get_catalogue().get_props("g"), "tier", "hue", "description") == {
        "a": [["top"], 200, "Sharp."]
    }
    assert query("MATCH (prop:Prop) RETURN prop.tier, prop.lore, prop.own_note") == [[None, None, "kept"]]
    assert query("MATCH (tag:Tag) RETURN tag.name") == [["top"]]


def test_the_order_and_the_batches_of_rows_change_nothing(engine, query, whole_graph):
    rows = [{"id": "a", "score": "soon"}, {"id": "b", "score": "1"}, {"id": "c", "score": "2"}]
    graphs = []
    for batches in ([rows], [[row] for row in rows], [[row] for row in rows[::-1]]):
        query(DELETE_ALL_NODES)
        engine.home.graph.ensure_schema()
        for batch in batches:
            engine.add(batch, "games")
        assert read_values(engine.home.get_catalogue().games, "score") == {"a": [None], "b": [1], "c": [2]}
        graphs.append(whole_graph())
    assert all(first == second for first, second in itertools.pairwise(graphs))


@pytest.mark.parametrize(("table", "key"), [("games", {}), ("props", {"game": "g"})])
def test_an_embedding_of_another_length_is_rejected_by_name(engine, table, key):
    def add_embeddings(**embeddings):
        report = engine.add([{"id": id, "embedding": vector, **key} for id, vector in embeddings.items()], table)
        return [rejection.cause for rejection in report.rejections]

    [cause] = add_embeddings(a=[1, 2, 3], b=[1, 2], c=[3, 4])
    assert "embedding of 'a' has length 3" in cause and "have length 2" in cause
    assert len(add_embeddings(d=[1], e=[2], f=[3])) == 3
    assert len(add_embeddings(b=[1])) == 1
    assert add_embeddings(b=None, c=None) == add_embeddings(a=[1, 2, 3]) == []


def test_loading_again_mends_columns_that_were_stored_as_tags(engine, query, tmp_path):
    old_row = {"id": "a", "year": ["1995"], "title": ["Anvil"], "genre": ["RPG"]}
    GraphWriter(engine.home.graph)(make_game_batch(old_row))
    query("MATCH (game:Game) CREATE (game)-[:TAGGED]->(:Tag {group: 'description', name: 'Forge'})")
    migrate_graph(engine.home.graph, ignore_progress)
    assert engine.recommend(None, filters=Filters(tags=["year:1995"])).items
    file = tmp_path / "games.csv"
    file.write_text("id,title,year,genre,description\na,Anvil,1995,RPG,Forge\n")
    engine.load(file)
    assert query("MATCH (tag:Tag) RETURN tag.name") == [["RPG"]]
    assert read_values(engine.home.get_catalogue().games, "year", "description") == {"a": [1995, "Forge"]}
    assert engine.recommend(None, filters=Filters(tags=["year:1995"])).items


def test_a_merged_game_and_the_disk_cache_keep_properties_and_contents(engine, monkeypatch, tmp_path):
    write_batch = GraphWriter(engine.home.graph)
    store_row = {"id": "10", "match_key": "anvil", "description": "Forge.", "embedding": [1.0]}
    write_batch(replace(make_game_batch(store_row), loader="store"))
    write_batch(make_game_batch({"id": "Anvil", "match_key": "anvil"}))
    engine.add([{"id": "10", "score": 5, "year": 1990}, {"id": "Anvil", "score": 9}], "games")
    engine.add([{"id": "gold", "edition_of": "10"}], "games")
    engine.add([{"id": "hat", "game": "10", "description": "Felt."}], "props")
    engine.add([{"id": "10", "score": 5, "year": 1990}], "games")
    engine.add([{"player": "p", "type": "purchase", "game": "Anvil"}])
    monkeypatch.setattr(catalogue_cache, "MIN_CACHED_GAME_COUNT", 1)
    revision = read_revision(engine.home.graph)
    graph = engine.home.graph
    for read_nodes in (read_item_nodes, None):
        monkeypatch.setattr(live_catalogue, "read_item_nodes", read_nodes)
        catalogue = LiveCatalogue(Currencies(), tmp_path, engine.home.content_reader, 5).get_catalogue(graph, revision)
        [(id, values), (_, edition_values)] = read_values(
            catalogue.games, "score", "year", "description", "embedding", "edition_of"
        ).items()
        assert values == [{"10": 5, "Anvil": 9}[id], 1990, "Forge.", [1], None]
        assert edition_values == [None, None, None, None, id]
        assert read_values(catalogue.get_props(id), "description") == {"hat": ["Felt."]}


def test_editions_cannot_form_a_cycle(engine):
    report = engine.add([{"id": "a", "edition_of": "b"}, {"id": "b", "edition_of": "a"}], "games")
    assert ["edition_of would make a cycle" in rejection.cause for rejection in report.rejections] == [True, True]


def test_an_exported_subgraph_has_properties_and_text_but_no_embedding(engine, tmp_path):
    engine.add([{"id": "a", "game": "g", "tier": 2, "description": "Sharp.", "embedding": [1]}], "props")
    subgraph = engine.explore.around_prop("a", game="g")
    engine.explore.export(subgraph, tmp_path / "a.graphml")
    node = subgraph.nodes["Prop/g/a"]
    assert (node["tier"], node["description"], "embedding" in node) == (2, "Sharp.", False)
