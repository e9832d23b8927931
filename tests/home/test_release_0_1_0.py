"""A home and a backup that graphrec 0.1.0 wrote, opened by this version."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from graphrec import Engine

FIXTURE_DIRECTORY = Path(__file__).with_name("release_0_1_0")
BACKUP_FILE = FIXTURE_DIRECTORY / "backup.zip"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())


@pytest.fixture
def local_engine(tmp_path):
    """An engine with its own Neo4j, and the settings and keys of the 0.1.0 home."""
    home = tmp_path / "home"
    home.mkdir()
    for name in ("graphrec.toml", "keys.json"):
        shutil.copy(FIXTURE_DIRECTORY / name, home)
    with Engine(home, neo4j_heap_mb=512, neo4j_page_cache_mb=64) as engine:
        try:
            yield engine
        finally:
            engine.data.stop()


def describe_parts(model):
    return [{"game": part.game, "strategies": sorted(part.strategies), "horizon": part.horizon} for part in model.parts]


def assert_state_is_preserved(engine):
    status = engine.status()
    assert {name: getattr(status, name) for name in EXPECTED["counts"]} == EXPECTED["counts"]
    assert json.loads(json.dumps(engine.export(EXPECTED["player"]).events, default=str)) == EXPECTED["events"]
    assert [
        {
            "name": experiment.name,
            "game": experiment.game,
            "arms": [arm.name for arm in experiment.arms],
            "started": str(experiment.started),
        }
        for experiment in engine.experiments.list()
    ] == [EXPECTED["experiment"]]
    assert [{"id": key.id, "role": key.role} for key in engine.keys.list()] == [EXPECTED["key"]]
    settings = engine.home.settings
    assert (settings.seed, settings.currency, settings.train.every) == (7, "EUR", None)

    response = engine.recommend(EXPECTED["player"], n=3)
    assert [offer.strategy for offer in response.items] == ["pinned", "default", "default"]
    assert (response.items[0].id, response.model) == ("featured", status.model.number + 1)
    games, props = EXPECTED["parts"]
    expected_parts = [
        games | {"strategies": sorted([*games["strategies"], "similar"])},
        props | {"strategies": sorted(props["strategies"])},
    ]
    assert describe_parts(engine.status().model) == expected_parts


def test_a_home_keeps_its_state_and_its_model_is_retrained(local_engine, tmp_path):
    with zipfile.ZipFile(BACKUP_FILE) as archive:
        archive.extractall(tmp_path)
    local_engine.home.server.load_dump(tmp_path / "graph.dump")
    shutil.copytree(tmp_path / "model", local_engine.home.path / "models/000002")
    (local_engine.home.path / "models/serving").write_text("2")

    local_engine.data.backup(tmp_path / "new.zip")
    with zipfile.ZipFile(tmp_path / "new.zip") as archive:
        assert json.loads(archive.read("model/manifest.json"))["format"] == 1
    assert_state_is_preserved(local_engine)


def test_a_backup_restores_its_state_and_its_model_is_retrained(local_engine):
    local_engine.data.restore(BACKUP_FILE)
    assert_state_is_preserved(local_engine)
