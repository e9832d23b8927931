"""Events sent by file, Kafka and HTTP while processes are killed, with a count of the acknowledged ones.

An acknowledged event is never sent again, so a loss cannot be masked. Half of the events have no id, and some of those
are sent as identical pairs, so both duplication and merging are detected.
"""

import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count

import httpx
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.polling import wait_until
from tests.support.process_harness import GAMES

KILL_TARGETS = ("loader", "consumer", "api", "neo4j")
_EVENTS_PER_FILE = 30_000
_BATCH_SIZE = 10
_HTTP_SENDER_COUNT = 4
"""Several, so that requests share commits."""


def make_events(channel, serials):
    """Return the events with the sequence numbers `serials`, each with `channel` as its subject."""
    events = []
    for serial in serials:
        event = {"player": f"p{serial % 500}", "type": "view", "game": GAMES[serial % 7], "subject": channel}
        event |= {"value": serial, "time": 1_700_000_000 + serial, "id": f"{channel}-{serial}" if serial % 2 else None}
        events += [event] * (2 if serial % 10 == 0 else 1)
    return events


class TrafficGenerator:
    """A generator of concurrent writes, which records the acknowledged events of each channel."""

    def __init__(self, harness, rng):
        self._harness = harness
        self._rng = rng
        self._acknowledged = {channel: Counter() for channel in ("file", "kafka", "http")}
        self._file_indices = count()
        self._first_serials = count(0, _BATCH_SIZE)

    @property
    def acknowledged_count(self):
        return sum(counts.total() for counts in self._acknowledged.values())

    @contextmanager
    def send_events(self):
        """Send events by Kafka and HTTP for the duration of the block."""
        stop = threading.Event()
        with ThreadPoolExecutor(1 + _HTTP_SENDER_COUNT) as pool, self._harness.create_client() as client:
            channels = [
                ("kafka", lambda batch: self._harness.topic.send_records(batch) or True),
                *[("http", partial(_post_events, client))] * _HTTP_SENDER_COUNT,
            ]
            senders = [pool.submit(self._send_batches, channel, deliver, stop) for channel, deliver in channels]
            try:
                yield
                self._wait_for_events("http")
            finally:
                stop.set()
            for sender in senders:
                sender.result()

    def kill_and_restart(self, target):
        """Kill `target` at a random point of its work, and restart it. graphrec itself restarts Neo4j."""
        harness = self._harness
        is_loading = target == "loader" or (target == "neo4j" and self._rng.random() < 0.4)
        if is_loading:
            first = next(self._file_indices) * _EVENTS_PER_FILE
            rows = make_events("file", range(first, first + _EVENTS_PER_FILE))
            file = harness.directory / f"events-{first}.parquet"
            pq.write_table(pa.Table.from_pylist(rows), file)
            harness.start_process("loader", "load", file)
            wait_until(
                lambda: any(load.source == str(file) for load in harness.engine.data.loads()), "the load to start"
            )
        else:
            self._wait_for_events("kafka" if target == "consumer" else "http")
        time.sleep(self._rng.uniform(0, 0.25 if is_loading else 1.5))
        if target == "neo4j":
            pid = harness.engine.home.server.get_pid()
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: harness.engine.home.server.get_pid() not in (pid, None), "Neo4j to restart", 300)
            harness.wait_until_ready()
        elif target == "worker":
            harness.kill_api_worker(self._rng)
        else:
            assert harness.kill_process(target), f"the {target} had ended by itself:\n{harness.read_log(target)}"
            harness.restart_process(target)
        if is_loading:
            if harness.processes["loader"].wait():  # The loader fails if the outage exceeds its retry timeout.
                assert harness.restart_process("loader").wait() == 0, harness.read_log("loader")
            self._acknowledged["file"].update(row["value"] for row in rows)

    def count_lost_and_duplicated(self):
        """Wait for the consumer to catch up, and return the counts of (lost, duplicated) acknowledged events."""
        wait_until(
            lambda: self._harness.topic.get_committed_count() == self._harness.topic.sent,
            "the consumer to catch up",
            300,
        )
        lost = duplicated = 0
        for channel, counts in self._acknowledged.items():
            statement = "MATCH (:Player)-[:DID]->(e:Event {subject: $channel})-[:ABOUT]->() RETURN collect(e.value)"
            stored = Counter(self._harness.run_query(statement, channel=channel)[0][0])
            lost += (counts - stored).total()
            duplicated += (stored - counts).total()
        return lost, duplicated

    def _send_batches(self, channel, deliver, stop):
        for first in self._first_serials:
            batch = make_events(channel, range(first, first + _BATCH_SIZE))
            wait_until(partial(deliver, batch), f"a {channel} batch to be acknowledged", 300)
            self._acknowledged[channel].update(event["value"] for event in batch)
            if stop.wait(0.1):
                return

    def _wait_for_events(self, channel):
        def count_events():
            if channel == "http":
                return len(self._acknowledged[channel])
            return sum(source.new for source in self._harness.engine.sync.sources())

        initial_count = count_events()
        wait_until(lambda: count_events() > initial_count, f"more {channel} events")


def _post_events(client, batch):
    with suppress(httpx.TransportError):
        status = client.post("/v1/events", json=batch).status_code
        assert status in (200, 503)
        return status == 200
