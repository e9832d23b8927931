"""Tests that need a managed Neo4j. Each start is slow, so they share one home and run in order."""

import json
import zipfile
from datetime import UTC, datetime

import pytest

from graphrec import Engine, GraphrecError
from graphrec.store.first_load import is_graph_unused
from tests.support.homes import read_graph_contents, run_command

NOW = datetime(2025, 6, 1, tzinfo=UTC)
SPECIAL_STRINGS = ["007", 'a "b", c', "two\nlines", 'back\\"slash\\', " padded ", "é日本🎮"]


@pytest.fixture(scope="module")
def local_engine(tmp_path_factory):
    with Engine(tmp_path_factory.mktemp("own"), neo4j_heap_mb=768, neo4j_page_cache_mb=256) as engine:
        yield engine
        engine.data.stop()


def create_query_runner(engine):
    return lambda text: engine.home.graph._run_statement(text, {})


def test_a_first_load_with_a_duplicate_key_is_read_again(local_engine, tmp_path):
    (tmp_path / "events.csv").write_text("id,player,type,game\n1,p,play,a\n1,p,play,a\n1,p,play,b\n")
    total = local_engine.load(tmp_path / "events.csv").total
    assert (total.new, total.known, total.rejected) == (1, 1, 1)
    assert run_command(local_engine, "loads", "undo", local_engine.data.loads()[0].id).startswith("Took back 1 events")


def test_a_first_load_of_two_exports_stores_their_common_events_once(local_engine, tmp_path):
    header, common_row = "player,type,game,time,amount", "p,purchase,a,2025-01-01 10:00,5"
    (tmp_path / "events-1.csv").write_text(f"{header}\n{common_row}\n")
    (tmp_path / "events-2.csv").write_text(f"{header},coupon\n{common_row},X\nq,purchase,b,2025-01-02 10:00,7,X\n")
    assert is_graph_unused(local_engine.home.graph)
    counts = local_engine.load(tmp_path / "events-1.csv", tmp_path / "events-2.csv").total
    assert (counts.new, counts.known, local_engine.status().events) == (2, 1, 2)
    local_engine.data.undo(local_engine.data.loads()[0].id)


def test_a_first_load_builds_the_graph_of_an_ordinary_one(local_engine, engine, whole_graph, studio_files, tmp_path):
    events = [
        {"player": text, "type": "review", "game": text, "text": text, "mood": text, "stars": 1.5 * index}
        for index, text in enumerate(SPECIAL_STRINGS)
    ]
    links = [("alias", "p0002", "tablet"), ("alias", "tablet", "phone"), ("friend", "phone", "p0003")]
    events += [{"type": type, "player": player, "subject": subject} for type, player, subject in links]
    events += [{"player": "phone", "type": "view", "game": SPECIAL_STRINGS[0]}]
    games_file = tmp_path / "games.csv"
    games_file.write_text("id,match_key,maker\n007,spy,\n001,spy,Valve\n")
    extra_file = tmp_path / "events.jsonl"
    extra_file.write_text("\n".join(map(json.dumps, events)))
    assert is_graph_unused(local_engine.home.graph)
    files = (studio_files, games_file, extra_file)
    assert local_engine.load(*files) == engine.load(*files)
    assert read_graph_contents(create_query_runner(local_engine)) == whole_graph()
    assert local_engine.home.get_catalogue().aliases == {"001": "007"}
    assert local_engine.data.loads()[0].events == local_engine.status().events
    assert local_engine.load(studio_files).total.new == 0


def test_a_backup_restores_the_same_counts_and_lists(local_engine, tmp_path):
    create_query_runner(local_engine)("MATCH (game:Game {id: '007'}) CREATE (game)-[:IN_FRANCHISE]->(:Franchise)")
    (local_engine.home.path / "strategies").mkdir(exist_ok=True)
    (local_engine.home.path / "strategies/mine.cypher").write_text("RETURN '007' AS item, 1 AS score")
    local_engine.train(strategies=["hybridrank", "popular"])
    backup = tmp_path / "backup.zip"
    local_engine.data.backup(backup)
    lists = local_engine.recommend_all(strategy="hybridrank", now=NOW)
    counts = local_engine.status()

    with Engine(tmp_path / "new", neo4j_heap_mb=768, neo4j_page_cache_mb=256) as new_engine:
        try:
            new_engine.data.restore(backup)
            assert create_query_runner(new_engine)("MATCH (game)-->(:Franchise) RETURN game.id") == [["007"]]
            assert (new_engine.home.path / "strategies/mine.cypher").read_text().startswith("RETURN '007'")
            assert [getattr(new_engine.status(), name) for name in ("players", "games", "props", "events")] == [
                counts.players, counts.games, counts.props, counts.events,
            ]  # fmt: skip
            assert new_engine.recommend_all(strategy="hybridrank", now=NOW) == lists
        finally:
            new_engine.data.stop()


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"formats.json": '{"backup": 1, "graph": 99, "model": 1}'}, "graph format 99.*Upgrade"),
        ({"x": ""}, "not a complete"),
    ],
)
def test_a_newer_or_foreign_backup_is_refused(local_engine, tmp_path, entries, cause):
    with zipfile.ZipFile(tmp_path / "backup.zip", "w") as archive:
        for name, text in entries.items():
            archive.writestr(name, text)
    with pytest.raises(GraphrecError, match=cause):
        local_engine.data.restore(tmp_path / "backup.zip")
