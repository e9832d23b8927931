"""Strategies in Python, from packages that the tests install."""

import sys

import numpy as np
import pytest

from graphrec import Engine, InputError
from graphrec.cli.retrain_worker import run_scheduled_training
from graphrec.domain.item_row import Item
from graphrec.strategies import TrainingOptions, describe_ignored_plugins, fit_strategies, list_plugin_names
from tests.support.builders import make_event, make_games, make_players
from tests.support.homes import get_connection_settings, run_command
from tests.support.plugin_packages import install_package, read_example_plugin

FAULTY_SOURCE = """
import os
import numpy as np
from graphrec.plugins import Strategy

class Good(Strategy):
    def fit(self, players):
        if os.environ.get("PLUGIN_FAULT") == "fit":
            raise ValueError("no memory")
        return {"scores": np.arange(len(players.item_ids)), "events": players.events["item"].to_pylist()}

    def score(self, model, players):
        if os.environ.get("PLUGIN_FAULT") == "score":
            raise ValueError("secret value")
        return np.tile(model["scores"], (len(players), 1))

class Exits(Good):
    def fit(self, players):
        raise SystemExit(3)

class Unstorable(Good):
    def fit(self, players):
        return {"scores": np.array([object()])}

class WrongShape(Good):
    def score(self, model, players):
        return model["scores"]
"""


def test_the_manuals_plugin_is_trained_served_retrained_and_evaluated(engine, address, tmp_path, monkeypatch):
    site = install_package(tmp_path / "site", "co_owned", read_example_plugin(), {"co-owned": "CoOwned"})
    monkeypatch.syspath_prepend(site)
    libraries = {f"{games}{index}": games for games in ("abe", "cdf") for index in range(40)} | {"p": "a"}
    engine.add([{"player": id, "type": "purchase", "game": game} for id in libraries for game in libraries[id]])
    engine.add([{"player": id, "type": "purchase", "game": "a", "prop": prop} for id, prop in ("px", "qx", "qy")])

    def get_first_offer(*arguments):
        offer = run_command(engine, "recommend", "p", "--strategy", "co-owned", "--json", *arguments)["items"][0]
        return offer["id"], offer["score"], offer["strategy"], offer["reasons"]

    run_command(engine, "train", "--strategy", "co-owned")
    assert get_first_offer() == ("b", 40, "co-owned", ["Often owned with what you have"])
    assert get_first_offer("--game", "a")[:3] == ("y", 1, "co-owned")
    assert {path.suffix for path in engine.home.models.get_version_directory(1).iterdir()} == {".json", ".npz"}

    report = run_command(engine, "evaluate", "--strategy", "co-owned", "--json")
    assert report["everyone"]["results"]["co-owned"]["NDCG@10"]["value"] > 0.8

    engine.add([{"player": f"new{index}", "type": "purchase", "game": id} for index in range(50) for id in ("a", "0")])
    assert get_first_offer()[:2] == ("b", 40)  # The new game shifts the catalogue's indices.
    with Engine(engine.home.path, train={"budget": "1s"}, **get_connection_settings(address)) as worker_engine:
        run_scheduled_training(worker_engine)
    assert get_first_offer()[:2] == ("0", 50)

    sys.path.remove(str(site))
    response = run_command(engine, "recommend", "p", "--strategy", "co-owned", "--json")
    assert response["strategy"] != "co-owned" and "not installed" in response["warnings"][0]
    checks = {check.name: check for check in engine.explore.doctor()}
    assert (checks["Model"].verdict, checks["Plug-in co-owned"].verdict) == ("ok", "failed")


def test_a_faulty_plugin_is_named_and_the_others_are_trained(tmp_path, monkeypatch):
    classes = {"good": "Good", "exits": "Exits", "unstorable": "Unstorable", "shape": "WrongShape", "twice": "Good"}
    install_package(tmp_path, "faulty_fit", FAULTY_SOURCE, classes | {"module": "np", "slim": "Good", "a.b": "Good"})
    install_package(tmp_path, "unimportable", "import missing_library", {"import": "Any", "twice": "Any"})
    monkeypatch.syspath_prepend(tmp_path)
    names = list_plugin_names()
    assert "faulty_fit" not in sys.modules
    assert sorted(describe_ignored_plugins()) == ["a.b", "slim"]

    games = make_games(Item("a"), Item("b"))
    players = make_players(games, [make_event("purchase", "b"), make_event("search", text="b")])
    result = fit_strategies(players, [*names, "popular"], TrainingOptions())
    assert list(result.models) == ["good", "popular"]
    assert result.models["good"].state["events"] == (1, None)
    expected_causes = {
        "exits": "SystemExit: 3",
        "import": "No module named 'missing_library'",
        "module": "subclass of graphrec.plugins.Strategy",
        "shape": "(1, 2), and is (2,)",
        "twice": "faulty_fit:Good and unimportable:Any",
        "unstorable": "pickle",
    }
    assert result.errors.keys() == expected_causes.keys()
    for name, cause in expected_causes.items():
        assert f"{name!r}" in result.errors[name] and cause in result.errors[name]

    grown_games = make_games(Item("0"), Item("b"))
    scores = result.models["good"].bind_items(grown_games)(make_players(grown_games, []), np.ones((1, 2), bool))
    assert scores.values.tolist() == [[-np.inf, 1]]


def test_a_plugin_that_starts_to_fail_keeps_its_model_and_shows_in_doctor(engine, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(install_package(tmp_path / "site", "faulty_later", FAULTY_SOURCE, {"good": "Good"}))
    engine.add([{"player": id, "type": "purchase", "game": game} for id, game in ("pa", "qb")])
    engine.train(strategies=["good"])

    def get_check():
        return next(check for check in engine.explore.doctor() if check.name == "Plug-in good")

    monkeypatch.setenv("PLUGIN_FAULT", "score")
    response = engine.recommend("p", strategy="good")
    assert response.strategy == "popular" and "'good' failed" in response.warnings[0]
    assert "secret" not in response.warnings[0]
    monkeypatch.setenv("PLUGIN_FAULT", "fit")
    assert get_check().verdict == "warning" and "secret value" in get_check().detail

    with pytest.raises(InputError, match=r"'good' failed: its `fit` raised .* no memory"):
        engine.train(strategies=["good"])
    assert "good keeps the model that it had." in engine.train().parts[0].notes
    assert engine.recommend("p", strategy="good").strategy == "good"
    assert get_check().verdict == "failed" and "no memory" in get_check().detail
    monkeypatch.delenv("PLUGIN_FAULT")
    engine.train(strategies=["good"])
    assert get_check().verdict == "ok"
