"""Five kills of each process under load, a rewound topic, and the latency of 503 responses during Neo4j outages.

python -m benchmarks.crashes [--seed SEED] [--workers N]

The events are simulated.
"""

import random
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import typer

from tests.support.outages import (
    DATABASE_REQUESTS,
    INLINE_HISTORY_REQUEST,
    send_concurrent_requests,
    stop_neo4j,
    suspend_neo4j,
)
from tests.support.process_harness import ProcessHarness, start_harness
from tests.support.traffic import KILL_TARGETS, TrafficGenerator

KILLS_PER_PROCESS = 5
CLIENTS_PER_REQUEST = 10
OUTAGE_SECONDS = 10
MAX_LATENCY_SECONDS = 2


def check_kill_recovery(harness: ProcessHarness, rng: random.Random) -> bool:
    """Return True if no acknowledged event is lost or duplicated by the kills, or by rewinding the topic."""
    traffic = TrafficGenerator(harness, rng)
    targets = [*KILL_TARGETS, *(["worker"] if harness.worker_count > 1 else [])] * KILLS_PER_PROCESS
    rng.shuffle(targets)
    with traffic.send_events():
        for target in targets:
            traffic.kill_and_restart(target)
            print(f"killed {target}", file=sys.stderr)
    faults_after_kills = traffic.count_lost_and_duplicated()
    print(
        f"{len(targets)} kills, {traffic.acknowledged_count:,} acknowledged events: "
        f"(lost, doubled) = {faults_after_kills}"
    )
    harness.kill_process("consumer")
    time.sleep(12)  # The consumer group cannot be rewound until the killed member's session has expired.
    harness.topic.rewind_offsets()
    harness.restart_process("consumer")
    faults_after_rewind = traffic.count_lost_and_duplicated()
    print(f"{harness.topic.sent:,} messages read again: (lost, doubled) = {faults_after_rewind}")
    return faults_after_kills == faults_after_rewind == (0, 0)


def check_outage_responses(harness: ProcessHarness) -> bool:
    """Return True if, during each outage, requests that need Neo4j get a timely 503 and the others succeed."""
    has_passed = True
    for outage_name, outage in {"frozen": suspend_neo4j, "stopped": stop_neo4j}.items():
        send_concurrent_requests(harness, [DATABASE_REQUESTS["write"], INLINE_HISTORY_REQUEST])
        database_responses: list[tuple[httpx.Response, float]] = []
        stateless_responses: list[tuple[httpx.Response, float]] = []
        with outage(harness):
            deadline = time.monotonic() + OUTAGE_SECONDS
            while time.monotonic() < deadline:
                responses = send_concurrent_requests(
                    harness, [INLINE_HISTORY_REQUEST, *DATABASE_REQUESTS.values()] * CLIENTS_PER_REQUEST
                )
                for index, response in enumerate(responses):
                    needs_neo4j = index % (len(DATABASE_REQUESTS) + 1) != 0
                    (database_responses if needs_neo4j else stateless_responses).append(response)
        recovery_time = time.monotonic()
        harness.wait_until_ready()
        rejected_count = sum(
            response.status_code == 503 and "Retry-After" in response.headers for response, _ in database_responses
        )
        success_count = sum(response.is_success for response, _ in stateless_responses)
        max_seconds = max(seconds for _, seconds in database_responses)
        print(
            f"{outage_name}: {rejected_count} of {len(database_responses)} got 503, "
            f"the slowest in {max_seconds:.2f} s; "
            f"{success_count} of {len(stateless_responses)} with their own history were answered, the slowest in "
            f"{max(seconds for _, seconds in stateless_responses):.2f} s; "
            f"ready {time.monotonic() - recovery_time:.1f} s after Neo4j"
        )
        has_passed &= (
            rejected_count == len(database_responses)
            and success_count == len(stateless_responses)
            and max_seconds <= MAX_LATENCY_SECONDS
        )
    return has_passed


def main(seed: int = 0, workers: int = 1) -> None:
    """Run both checks on a server with `workers` workers. The exit code is 1 if either fails."""
    with TemporaryDirectory() as temporary_directory, start_harness(Path(temporary_directory), workers) as harness:
        results = [check_kill_recovery(harness, random.Random(seed)), check_outage_responses(harness)]
    sys.exit(not all(results))


if __name__ == "__main__":
    typer.run(main)
