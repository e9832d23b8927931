import json
import logging

from prometheus_client.parser import text_string_to_metric_families

from graphrec.json_logging import JsonLogFormatter
from graphrec.store.sources import SourceNode
from tests.support.homes import start_api


def scrape_metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_metrics_count_requests_rows_and_fallbacks_and_contain_no_caller_input(engine):
    source = SourceNode(engine.home.graph, "orders", "messages", "load")
    source.add_counts(rejected=2)
    source.save_state(lag=40)
    with start_api(engine) as client:
        client.post("/v1/events", json=[{"player": "secret", "type": "purchase", "game": "a"}, {"player": "secret"}])
        for query in ("player=secret2", "player=secret2&strategy=popular", "n=0"):
            client.get(f"/v1/recommendations/games?{query}")
        client.get("/v1/experiments/secret/report")
        client.get("/secret")
        engine.train(strategies=["popular"])
        metrics = scrape_metrics(client)
    assert metrics["graphrec_request_seconds_count", "GET /v1/recommendations/games", "200"] == 2
    assert metrics["graphrec_request_seconds_count", "GET /v1/experiments/{name}/report", "404"] == 1
    assert metrics["graphrec_rejected_rows_total", "events"] == 1
    assert (metrics["graphrec_fallback_lists_total",], metrics["graphrec_lists_total",]) == (1, 2)
    assert metrics["graphrec_sync_lag", "orders", "messages"] == 40
    assert metrics["graphrec_sync_rejected_rows_total", "orders"] == 2
    assert metrics["graphrec_model",] == 1
    assert metrics["graphrec_model_age_seconds",] > 0
    assert "secret" not in str(metrics)


def test_the_metrics_name_a_hidden_game_only_to_an_admin_key(engine):
    def list_games(client):
        return {labels[0] for name, *labels in scrape_metrics(client) if name == "graphrec_event_silence_seconds"}

    engine.add([{"id": "released"}, {"id": "beta", "hidden": True}], "games")
    engine.add([{"player": "p", "type": "purchase", "game": game, "prop": "gems"} for game in ("released", "beta")])
    with start_api(engine) as client:
        assert list_games(client) == {"released", "beta"}
        client.headers["Authorization"] = f"Bearer {engine.keys.create('game')[1]}"
        assert list_games(client) == {"released"}


def test_a_logged_exception_has_its_stack_but_not_its_message(caplog):
    try:
        {}["player-007"]
    except KeyError:
        logging.getLogger("graphrec").exception("it failed", extra={"model": 3})
    text = JsonLogFormatter().format(caplog.records[0])
    line = json.loads(text)
    assert (line["level"], line["event"], line["model"], line["error"]) == ("error", "it failed", 3, "KeyError")
    assert "test_metrics.py" in line["stack"][0]
    assert "player-007" not in text
