import os
import socket
from pathlib import Path

import neo4j
import pytest

from graphrec import simulator
from graphrec.engine import Engine
from graphrec.store.graph import Graph
from graphrec.store.server import LocalServer
from tests.support.homes import get_connection_settings, read_graph_contents

PRESERVED_VARIABLES = {"GRAPHREC_DATA", "GRAPHREC_CACHE", "GRAPHREC_MAVEN_MIRROR"}
SLOW_TEST_PATHS = ("tests/cli/", "tests/cluster/", "tests/faults/", "tests/home/", "tests/store/server/")
DELETE_ALL_NODES = "MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run each module on one worker, and the tests that share the studio together, so that it loads once.

    The slowest groups start first, so that both workers finish at about the same time.
    """
    items.sort(key=lambda item: ("studio" not in item.fixturenames, not item.nodeid.startswith(SLOW_TEST_PATHS)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group("studio" if "studio" in item.fixturenames else item.module.__name__))


@pytest.fixture(scope="session", autouse=True)
def _own_settings():
    """Remove the environment variables that would direct a test to the developer's home or server."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("GRAPHREC_", "NEO4J_")) and name not in PRESERVED_VARIABLES:
                patch.delenv(name)
        # Short-lived JVMs gain nothing from C2.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1", prepend=" ")
        yield


@pytest.fixture(scope="session")
def data():
    """The directory of real data sets."""
    directory = os.environ.get("GRAPHREC_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip("GRAPHREC_DATA does not name a directory of real data")
    return Path(directory)


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    """One real Neo4j for all the tests that do not stop or replace it."""
    directory = tmp_path_factory.mktemp("neo4j")
    (directory / "conf").mkdir()
    # Each test clears the graph, and the change in its statistics would have every query planned again.
    (directory / "conf/custom.conf").write_text("dbms.cypher.min_replan_interval=10m")
    server = LocalServer(directory, heap_mb=1024, page_cache_mb=512)
    yield server.start()
    server.stop()


@pytest.fixture(scope="session")
def query(address):
    """A function that runs a Cypher statement on its own driver, and returns the rows as lists."""
    with neo4j.GraphDatabase.driver(
        address.uri, auth=(address.username, address.password), notifications_min_severity="OFF"
    ) as driver:

        def run_query(text, **parameters):
            with driver.session() as session:
                return session.run(text, parameters).values()

        yield run_query


@pytest.fixture
def graph(address, query):
    """An empty graph."""
    query(DELETE_ALL_NODES)
    graph = Graph(address)
    graph.ensure_schema()
    yield graph
    graph.close()


@pytest.fixture
def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def engine(graph, address, tmp_path):
    """A new home on the empty graph."""
    with Engine(tmp_path / "home", **get_connection_settings(address)) as engine:
        yield engine


@pytest.fixture(scope="session")
def studio_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("studio")
    simulator.simulate_studio(player_count=300, game_count=60, day_count=30).write_parquet(directory)
    return directory


@pytest.fixture(scope="session")
def _studio_engine(address, tmp_path_factory):
    home = tmp_path_factory.mktemp("studio-home")
    (home / "graphrec.toml").write_text("rules.default_age = 18")
    with Engine(home, **get_connection_settings(address)) as engine:
        yield engine


@pytest.fixture
def studio(_studio_engine, studio_files, query):
    """An engine with a small simulated studio, loaded and trained. It is shared: a test modifies only its own data."""
    engine = _studio_engine
    if not query("MATCH (load:Load {source: $source}) RETURN 1", source=str(studio_files)):
        query(DELETE_ALL_NODES)
        engine.load(studio_files)
    if engine.home.models.get_serving_version() is None:
        engine.train()
    return engine


@pytest.fixture
def whole_graph(query):
    """A function that returns `read_graph_contents` of the shared server."""
    return lambda: read_graph_contents(query)
