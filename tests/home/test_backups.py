"""Backups and restores of a home's own Neo4j. Each restore starts it twice, so the tests share one home."""

import zipfile

import pytest

from graphrec import Engine
from graphrec.errors import InputError
from tests.support.homes import run_command

PLAYERS = ["kept", "logged", "torn", "after-tear", "erased-last"]


def add_players(engine, *players):
    engine.add([{"player": player, "type": "purchase", "game": "g", "time": "2025-01-01"} for player in players])


def list_players(engine):
    return {player.id for player in engine.explore.players()}


@pytest.fixture(scope="module")
def local_engine(tmp_path_factory):
    with Engine(tmp_path_factory.mktemp("local"), neo4j_heap_mb=512, neo4j_page_cache_mb=64) as engine:
        yield engine
        engine.data.stop()


@pytest.fixture(scope="module")
def backup(local_engine, tmp_path_factory):
    """A backup of `PLAYERS`, taken while the serving model's pointer is damaged."""
    add_players(local_engine, *PLAYERS)
    local_engine.train(strategies=["popular"])
    pointer = local_engine.home.path / "models/serving"
    pointer.write_text("")
    file = tmp_path_factory.mktemp("backups") / "backup.zip"
    local_engine.data.backup(file)
    pointer.write_text("1")
    return file


def test_a_backup_does_not_overwrite_an_unrelated_file(local_engine, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("photo.jpg", "mine")
    for file in tmp_path.iterdir():
        content = file.read_bytes()
        with pytest.raises(InputError, match="is not a graphrec backup"):
            run_command(local_engine, "db", "backup", file)
        assert file.read_bytes() == content


def test_a_corrupt_erasure_log_refuses_a_restore_into_a_home_without_tombstones(backup, tmp_path):
    (tmp_path / "erasures.jsonl").write_bytes(b"\xff\xfe garbage\n")
    with Engine(tmp_path) as new_engine:
        try:
            with pytest.raises(InputError, match=r"Line 1 of .*erasures\.jsonl is damaged"):
                new_engine.data.restore(backup)
        finally:
            new_engine.data.stop()
    assert not (tmp_path / "neo4j/data").exists()


def test_a_tombstone_is_logged_before_the_graph_is_changed(engine, monkeypatch):
    add_players(engine, "p")
    write = engine.home.graph.execute_write

    def crash_after_erasure(operation):
        result = write(operation)
        if not list_players(engine):
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(engine.home.graph, "execute_write", crash_after_erasure)
    with pytest.raises(KeyboardInterrupt):
        engine.erase("p")
    [[stored_hash]] = engine.home.graph._run_statement("MATCH (mark:Erasure) RETURN mark.hash", {})
    assert stored_hash in (engine.home.path / "erasures.jsonl").read_text()


def test_restores_lose_no_data_and_bring_back_no_erased_player(local_engine, backup, monkeypatch):
    log_file = local_engine.home.path / "erasures.jsonl"
    add_players(local_engine, "newer")
    local_engine.erase("logged")
    local_engine.erase("torn")
    log_file.write_bytes(log_file.read_bytes()[:-50])
    local_engine.erase("after-tear")
    assert log_file.read_text().splitlines()[2].startswith('{"format"')

    load_dump = local_engine.home.server.load_dump

    def crash_after_replacement(dump):
        load_dump(dump)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(local_engine.home.server, "load_dump", crash_after_replacement)
        local_engine.data.restore(backup)
    local_engine.close()
    assert list_players(local_engine) == {"kept", "erased-last"}
    assert local_engine.status().events == 2

    [previous] = (local_engine.home.path / "backups").iterdir()
    local_engine.erase("erased-last")
    local_engine.data.stop()
    (local_engine.home.path / "neo4j/data/databases/neo4j/neostore").write_bytes(b"damaged")
    output = run_command(local_engine, "db", "restore", previous)
    assert list_players(local_engine) == {"kept", "newer"}
    assert local_engine.status().events == 2
    assert local_engine.recommend("kept").model == 2

    [damaged_copy] = set((local_engine.home.path / "backups").iterdir()) - {previous}
    assert str(damaged_copy) in output
    assert zipfile.ZipFile(damaged_copy).read("neo4j/data/databases/neo4j/neostore") == b"damaged"
