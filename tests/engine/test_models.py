import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import pytest

from graphrec import Engine, GraphrecError
from graphrec.errors import NotFoundError, UnavailableError
from graphrec.learning.baselines import PopularityModel
from graphrec.learning.strategy import TrainingResult
from graphrec.serving.model_reloader import ModelReloader
from tests.support.homes import get_connection_settings, run_command, start_api
from tests.support.polling import wait_until

RECOMMENDATIONS_URL = "/v1/recommendations/games?player=p0001"


@pytest.fixture
def second_engine(studio, address, tmp_path):
    """Another home on the studio's graph, with its model as number 1."""
    with Engine(tmp_path / "second-home", **get_connection_settings(address)) as engine:
        shutil.copytree(
            studio.home.models.get_version_directory(studio.home.models.get_serving_number()), tmp_path / "model"
        )
        engine.models.promote(engine.home.models.import_version(tmp_path / "model"))
        yield engine


def test_two_servers_fail_no_request_and_have_each_new_model_when_train_returns(second_engine):
    stop_event = Event()

    def collect_status_codes(api):
        return {api.get(RECOMMENDATIONS_URL).status_code for _ in range(2000) if not stop_event.wait(0.01)}

    with start_api(second_engine) as first_api, start_api(second_engine) as second_api, ThreadPoolExecutor(2) as pool:
        status_codes = pool.map(collect_status_codes, (first_api, second_api))
        try:
            for expected_number in (2, 3, 4):
                assert (
                    second_engine.train(strategies=["random"]).number
                    == second_engine.recommend("p0001").model
                    == expected_number
                )
                assert (
                    first_api.get(RECOMMENDATIONS_URL).json()["model"]
                    == second_api.get(RECOMMENDATIONS_URL).json()["model"]
                    == expected_number
                )
            assert second_engine.models.rollback().number == first_api.get(RECOMMENDATIONS_URL).json()["model"] == 3
        finally:
            stop_event.set()
        assert list(status_codes) == [{200}, {200}]


def test_a_damaged_version_is_refused_and_a_server_keeps_its_current_version(second_engine, caplog):
    second_engine.train(strategies=["random"])
    second_engine.models.rollback()
    (second_engine.home.models.get_version_directory(2) / "0-default.npz").write_bytes(b"broken")
    with pytest.raises(GraphrecError, match="Model 2 cannot be read"):
        second_engine.models.promote(2)
    with start_api(second_engine) as api:
        api.get(RECOMMENDATIONS_URL)
        second_engine.home.models.promote_version(2)
        wait_until(lambda: "model refused" in caplog.text, "the server to refuse model 2", timeout_seconds=30)
        assert api.get(RECOMMENDATIONS_URL).json()["model"] == 1


def test_an_outage_during_the_warm_up_of_a_version_only_delays_it(second_engine, monkeypatch):
    outages = [UnavailableError("Neo4j does not answer.")]
    warm_up_models = ModelReloader.warm_up_models

    def fail_once(*arguments):
        if outages:
            raise outages.pop()
        warm_up_models(*arguments)

    second_engine.train(strategies=["random"])
    second_engine.models.rollback()
    with start_api(second_engine) as api:
        assert api.get(RECOMMENDATIONS_URL).json()["model"] == 1
        monkeypatch.setattr(ModelReloader, "warm_up_models", fail_once)
        second_engine.home.models.promote_version(2)
        wait_until(lambda: api.get(RECOMMENDATIONS_URL).json()["model"] == 2, "model 2 to serve", timeout_seconds=30)
    assert not outages


def test_a_training_that_loses_the_default_is_held_back_until_it_is_promoted(engine):
    engine.add([{"player": "p", "type": "purchase", "game": "g", "prop": "gems"}])
    engine.train()
    registry = engine.home.models
    popular = engine.serving.get_model_cache().get_model("g", "popular")
    assert isinstance(popular, PopularityModel)
    version = registry.add_version(
        replace(registry.get_serving_version(), parts=()), {"g": TrainingResult({"default": popular})}
    )
    registry.promote_version(version.number)

    assert "graphrec models promote 3" in run_command(engine, "train")
    listed_models = run_command(engine, "models", "list", "--json")
    assert [(model["serving"], bool(model["held_back"])) for model in listed_models[1:]] == [
        (True, False),
        (False, True),
    ]
    assert "no default model for the props of g" in run_command(engine, "models", "list")
    assert engine.train().held_back
    assert run_command(engine, "models", "promote", 4) == "Model 4 serves.\n"
    assert run_command(engine, "models", "rollback") == "Model 2 serves.\n"


def test_there_is_no_rollback_past_the_first_model(engine):
    with pytest.raises(NotFoundError, match="no earlier model"):
        engine.models.rollback()
    with pytest.raises(NotFoundError, match="no model 7"):
        engine.models.rollback(7)
