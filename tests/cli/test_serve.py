"""`graphrec serve` as a subprocess."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from graphrec.cli.server_process import spawn_server
from graphrec.cli.simulation import run_experiment
from graphrec.progress import ignore_progress
from graphrec.simulator import simulate_rpg
from tests.support.homes import build_environment, start_api
from tests.support.polling import wait_until

EVENT = {"player": "player-007", "type": "purchase", "game": "g", "prop": "gems"}


def wait_for_log_entry(server, event, index=0):
    """Return the log entry for `event` with the zero-based `index`, once the server has written it."""
    return wait_until(lambda: read_log_entries(server, event)[index:], f"entry {index} of {event!r}")[0]


def read_log_entries(server, event):
    return [line for line in map(json.loads, server.log_path.read_text().split("\n")[:-1]) if line["event"] == event]


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def is_listening(address):
    with socket.socket() as connection:
        return connection.connect_ex(address) == 0


def test_one_server_retrains_retries_after_a_kill_and_another_takes_over_when_it_exits(engine):
    with spawn_server(engine, GRAPHREC_TRAIN__EVERY="300ms") as first_server:
        first_server.client.post("/v1/events", json=[EVENT])
        trainer = psutil.Process(wait_for_log_entry(first_server, "training started")["trainer"])
        assert trainer.nice() >= 10
        trainer.kill()
        assert wait_for_log_entry(first_server, "training failed")["exit_code"] == -9

        with spawn_server(engine, GRAPHREC_TRAIN__EVERY="300ms") as second_server:
            wait_for_log_entry(first_server, "training ended")
            assert second_server.client.get("/v1/recommendations/games").json()["model"] == 1
            time.sleep(1)
            assert len(read_log_entries(first_server, "training started")) == 2, (
                "with no new events, there is nothing to train"
            )

            first_server.client.post("/v1/events", json=[EVENT])
            trainer = psutil.Process(wait_for_log_entry(first_server, "training started", index=2)["trainer"])
            assert not read_log_entries(second_server, "training started")
            first_server.process.kill()
            wait_until(lambda: has_exited(trainer), "the trainer to exit")
            assert len(engine.models.list()) == 1
            wait_for_log_entry(second_server, "training started")
            assert "player-007" not in first_server.log_path.read_text()


@pytest.mark.parametrize("worker_count", [1, 2])
def test_a_terminated_server_finishes_the_request_in_flight(engine, worker_count):
    body = json.dumps([EVENT]).encode()
    with spawn_server(engine, worker_count) as server:
        server.client.get("/healthz")
        address = ("127.0.0.1", server.client.base_url.port)
        authorization = server.client.headers["Authorization"]
        with socket.create_connection(address, timeout=120) as connection, connection.makefile("rb") as response:
            connection.sendall(
                f"POST /v1/events HTTP/1.1\r\nHost: test\r\nAuthorization: {authorization}\r\n"
                f"Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n".encode()
            )
            assert b"100 Continue" in response.readline()
            server.process.terminate()
            wait_until(lambda: not is_listening(address), "the server to stop listening")
            connection.sendall(body)
            assert b"200 OK" in response.read()
        assert server.process.wait(120) == 0
        assert read_log_entries(server, "server stopped")
    assert engine.status().events == 1


def read_metric(server, sample_name):
    families = text_string_to_metric_families(request_once(server, "GET", "/metrics").text)
    return sum(sample.value for family in families for sample in family.samples if sample.name == sample_name)


def request_once(server, method, path, secret=None, **options):
    """Send a request on a new connection, which any worker may accept. The key is by default the admin key."""
    headers = {"Authorization": f"Bearer {secret}" if secret else server.client.headers["Authorization"]}
    return httpx.request(method, server.client.base_url.join(path), headers=headers, timeout=120, **options)


@contextmanager
def suspend_process(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def test_workers_share_events_keys_and_metrics_and_one_that_is_killed_is_replaced(engine):
    def list_offered_games():
        response = request_once(server, "GET", "/v1/recommendations/games?player=p")
        return {item["id"] for item in response.json()["items"]}

    def get_status_by_worker(secret):
        status_codes = []
        for other_worker in (second, first):
            with suspend_process(other_worker):
                status_codes.append(request_once(server, "GET", "/metrics", secret).status_code)
        return status_codes

    engine.add([{"id": game} for game in "abc"], "games")
    with spawn_server(engine, worker_count=2, GRAPHREC_TRAIN__EVERY="never") as server:
        first, second = (
            psutil.Process(wait_for_log_entry(server, "server started", index)["pid"]) for index in range(2)
        )
        with suspend_process(first):
            assert list_offered_games() == {"a", "b", "c"}
        with suspend_process(second):
            request_once(server, "POST", "/v1/events", json=[{"player": "p", "type": "purchase", "game": "a"}])
            assert list_offered_games() == {"b", "c"}
        with suspend_process(first):
            assert list_offered_games() == {"b", "c"}
            assert read_metric(server, "graphrec_lists_total") == 3
            largest_bytes = max(worker.memory_info().rss for worker in (first, second))
            assert read_metric(server, "process_resident_memory_bytes") > 1.5 * largest_bytes

        key, secret = engine.keys.create("game")
        assert get_status_by_worker(secret) == [200, 200]
        engine.keys.revoke(key.id)
        assert get_status_by_worker(secret) == [401, 401]

        second.kill()
        assert wait_for_log_entry(server, "worker exited").items() >= {"worker": second.pid, "exit_code": -9}.items()
        assert list_offered_games() == {"b", "c"}
        third = psutil.Process(wait_for_log_entry(server, "server started", index=2)["pid"])
        with suspend_process(first):
            assert list_offered_games() == {"b", "c"}
            assert read_metric(server, "graphrec_lists_total") == 5, "the killed worker's lists still count"

        server.process.kill()
        wait_until(lambda: has_exited(first) and has_exited(third), "the workers to follow their supervisor")


def test_a_worker_that_cannot_start_fails_the_command_with_its_cause(engine):
    command_line = [sys.executable, "-m", "graphrec", "serve", "--port", "0", "--workers", "2"]
    environment = os.environ | build_environment(engine) | {"NEO4J_DATABASE": "missing"}
    result = subprocess.run(command_line, env=environment, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 1 and "has no such database" in result.stderr


def test_the_closed_loop_reports_what_the_simulated_players_were_shown_and_did(engine, query):
    tables, simulation = simulate_rpg(player_count=60, day_count=6)
    engine.load(tables.props, table="props")
    engine.load(tables.events, table="events")
    engine.train(strategies=["factors"])
    with start_api(engine) as client:
        report = run_experiment(client, simulation, 2, ignore_progress)
    totals = {
        comparison.metric: [(arm_result.total, arm_result.out_of) for arm_result in comparison.figures]
        for comparison in report.comparisons
    }
    [[clicks, impressions, players]] = query(
        "MATCH (event:Event) WHERE event.request_id IS NOT NULL "
        "RETURN sum(toInteger(event.type = 'click')), sum(toInteger(event.type = 'impression')), "
        "count(DISTINCT event.player)"
    )
    assert clicks > 0
    assert tuple(map(sum, zip(*totals["click_through"], strict=True))) == (clicks, impressions)
    assert sum(report.sample_ratio.players) == players
