"""Real processes under faults. benchmarks/crashes.py kills more often, and times the 503 responses."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.outages import DATABASE_REQUESTS, INLINE_HISTORY_REQUEST, send_concurrent_requests, suspend_neo4j
from tests.support.polling import wait_until
from tests.support.process_harness import GAMES, start_harness
from tests.support.traffic import KILL_TARGETS, TrafficGenerator, make_events

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL and SIGSTOP")


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    with start_harness(tmp_path_factory.mktemp("faults")) as harness:
        yield harness


def get_item_ids(response):
    return {item["id"] for item in response.raise_for_status().json()["items"]}


def test_an_event_on_the_topic_changes_the_players_list(harness):
    with harness.create_client() as client:
        harness.topic.send_records({"player": "buyer", "type": "purchase", "game": "g3"})
        url = "/v1/recommendations/games?player=buyer&n=50"
        wait_until(lambda: get_item_ids(client.get(url)) == set(GAMES) - {"g3"}, "g3 to leave the list")


def test_eight_writers_of_overlapping_batches_store_each_event_once(harness):
    def post_batches(seed):
        starts = random.Random(seed).sample(range(0, 900, 50), 18)
        with harness.create_client() as client:
            responses = [
                client.post("/v1/events", json=make_events("eight", range(first, first + 150))) for first in starts
            ]
        return sum(response.raise_for_status().json()["new"] for response in responses)

    with ThreadPoolExecutor(8) as pool:
        new_count = sum(pool.map(post_batches, range(8)))
    stored = harness.run_query("MATCH (e:Event {subject: 'eight'}) RETURN e.value ORDER BY e.value")
    assert [value for (value,) in stored] == [event["value"] for event in make_events("eight", range(1000))]
    assert new_count == len(stored)


def test_a_frozen_neo4j_gives_503_except_to_a_request_with_its_own_history_and_service_returns(harness):
    send_concurrent_requests(harness, [DATABASE_REQUESTS["write"], INLINE_HISTORY_REQUEST])
    with suspend_neo4j(harness):
        *failures, (inline_response, _) = send_concurrent_requests(
            harness, [*DATABASE_REQUESTS.values(), INLINE_HISTORY_REQUEST]
        )
    assert {(response.status_code, response.headers["Retry-After"]) for response, _ in failures} == {(503, "2")}
    assert get_item_ids(inline_response) == set(GAMES) - {"g2"}
    harness.wait_until_ready()
    [(response, _)] = send_concurrent_requests(harness, [DATABASE_REQUESTS["list"]])
    assert "g1" not in get_item_ids(response)


def test_killing_each_process_once_loses_and_duplicates_no_acknowledged_event(harness):
    traffic = TrafficGenerator(harness, random.Random(0))
    with traffic.send_events():
        for target in KILL_TARGETS:
            traffic.kill_and_restart(target)
    assert traffic.count_lost_and_duplicated() == (0, 0)
    assert "running again" in harness.read_log("consumer") and "Traceback" not in harness.read_log(
        "consumer"
    ) + harness.read_log("api")
