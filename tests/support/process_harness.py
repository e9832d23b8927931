"""graphrec's processes on a dedicated Neo4j, for tests that kill, suspend and restart them."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import httpx
import neo4j
import psutil

from graphrec.engine import Engine
from graphrec.store.server.ports import find_free_ports
from tests.support.homes import API_KEY, build_environment
from tests.support.kafka import start_kafka_broker
from tests.support.polling import wait_until
from tests.support.topics import Topic

GAMES = [f"g{number}" for number in range(50)]


class ProcessHarness:
    """Named graphrec subprocesses on one home, each with a log file in `directory`."""

    def __init__(self, engine, topic, directory, worker_count):
        self.engine = engine
        self.worker_count = worker_count
        self.topic = topic
        self.directory = directory
        (self._port,) = find_free_ports(0)
        self.processes = {}
        self._commands = {}

    def create_client(self):
        url = f"http://127.0.0.1:{self._port}"
        return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {API_KEY}"}, timeout=120)

    def run_query(self, text, **parameters):
        address = self.engine.home.server.get_address()
        with neo4j.GraphDatabase.driver(address.uri, auth=(address.username, address.password)) as driver:
            return driver.execute_query(text, parameters, result_transformer_=neo4j.Result.values)

    def start_api(self):
        self.start_process("api", "serve", "--port", self._port, "--workers", self.worker_count)

    def start_consumer(self):
        """Start the Kafka consumer as a static group member, which regains its partitions immediately after a kill."""
        topic = self.topic
        membership = {"GRAPHREC_KAFKA_GROUP_INSTANCE_ID": "only"}
        self.start_process(
            "consumer", "sync", "kafka", topic.name, "--brokers", topic.brokers, "--group", topic.name, **membership
        )

    def start_process(self, name, *arguments, **settings):
        command_line = [sys.executable, "-m", "graphrec", *map(str, arguments)]
        self._commands[name] = command_line, os.environ | build_environment(self.engine) | settings
        self.restart_process(name)

    def restart_process(self, name):
        command_line, environment = self._commands[name]
        with (self.directory / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(command_line, env=environment, stdout=log, stderr=log)
        return self.processes[name]

    def read_log(self, name):
        return (self.directory / f"{name}.log").read_text()

    def kill_process(self, name):
        """Kill the process `name`. Return True if it was still running."""
        process = self.processes.pop(name)
        was_running = process.poll() is None
        process.kill()
        process.wait()
        return was_running

    def kill_api_worker(self, rng):
        """Kill one worker of the API, and wait until the supervisor has replaced it."""

        def list_started_pids():
            return [json.loads(line)["pid"] for line in self.read_log("api").splitlines() if "server started" in line]

        def list_worker_pids():
            child_pids = {child.pid for child in psutil.Process(self.processes["api"].pid).children()}
            worker_pids = sorted(child_pids.intersection(list_started_pids()))
            return worker_pids if len(worker_pids) == self.worker_count else None

        killed_pid = rng.choice(wait_until(list_worker_pids, "every worker to start"))
        os.kill(killed_pid, signal.SIGKILL)
        wait_until(lambda: killed_pid not in (list_worker_pids() or [killed_pid]), "the worker to be replaced")

    def wait_until_ready(self):
        def is_ready():
            assert self.processes["api"].poll() is None, self.read_log("api")
            with suppress(httpx.TransportError):
                return client.get("/readyz").is_success

        with self.create_client() as client:
            wait_until(is_ready, "the API to be ready", 300)


@contextmanager
def start_harness(directory, worker_count=1):
    """Yield a harness with an untrained home, some games, the API, and a consumer of a new topic."""
    with ExitStack() as stack:
        home = directory / "home"
        home.mkdir()
        (home / "graphrec.toml").write_text('neo4j_heap_mb = 1024\n[train]\nevery = "never"\n')
        engine = stack.enter_context(Engine(home, retry_timeout=120))
        stack.callback(engine.data.stop)
        engine.add([{"id": game} for game in GAMES], "games")
        topic = Topic(stack.enter_context(start_kafka_broker()), partitions=3)
        harness = ProcessHarness(engine, topic, directory, worker_count)
        stack.callback(lambda: [harness.kill_process(name) for name in list(harness.processes)])
        harness.start_consumer()
        harness.start_api()
        harness.wait_until_ready()
        yield harness
