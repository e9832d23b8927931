"""A Neo4j that its operator has configured: another database name, small memory limits, and finally read-only."""

import logging
from contextlib import closing
from dataclasses import replace

import pytest

from graphrec import Engine, GraphrecError, errors
from graphrec.store.graph import Graph
from graphrec.store.server import LocalServer, boot
from tests.support.homes import get_connection_settings, start_api
from tests.support.outages import request_until_responsive

SETTINGS = """
initial.dbms.default_database=catalog
dbms.routing.enabled=false
dbms.memory.transaction.total.max=16m
"""
EVENT = {"id": "1", "player": "p", "type": "view", "game": "g"}


def restart_server(server, extra_settings):
    build_default_settings = boot.render_neo4j_conf
    server.stop()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boot, "render_neo4j_conf", lambda *arguments: build_default_settings(*arguments) + extra_settings)
        patch.setattr(boot, "DATABASE", "catalog")
        return server.start()


def use_scheme(address, scheme):
    return replace(address, uri=address.uri.replace("bolt", scheme))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = LocalServer(tmp_path_factory.mktemp("configured"), heap_mb=512, page_cache_mb=64)
    try:
        restart_server(server, SETTINGS)
        yield server
    finally:
        server.stop()


@pytest.mark.parametrize("scheme", ["bolt", "neo4j"])
def test_the_home_database_is_the_default(server, tmp_path, scheme):
    with Engine(tmp_path, **get_connection_settings(use_scheme(server.get_address(), scheme))) as engine:
        engine.add([EVENT])
        assert engine.status().events == 1


def test_routing_resolves_the_home_database_only_once(server, caplog):
    with closing(Graph(use_scheme(server.get_address(), "neo4j"))) as graph:
        graph.execute_read("ping")
        with caplog.at_level(logging.DEBUG, "neo4j.io"):
            for _ in range(5):
                graph.execute_read("ping")
    assert (caplog.text.count("C: RUN"), caplog.text.count("C: ROUTE")) == (5, 0)


def test_a_read_over_the_memory_limit_is_not_an_outage(server, tmp_path):
    with Engine(tmp_path, **get_connection_settings(server.get_address())) as engine:
        for batch in range(40):
            engine.add(
                [EVENT | {"id": f"{batch}-{index}", "player": "large", "text": "x" * 900} for index in range(500)]
            )
        with start_api(engine) as client:
            response = request_until_responsive(client, "GET", "/v1/recommendations/games?player=large")
            assert (response.status_code, "memory limit" in response.text) == (500, True)
            assert request_until_responsive(client, "GET", "/v1/recommendations/games?player=p").status_code == 200


def test_a_write_over_the_memory_limit_raises_memory_limit_error(server):
    statement = "UNWIND range(1, 1000000) AS index CREATE (:Filler {index: index})"
    with closing(Graph(server.get_address())) as graph, pytest.raises(GraphrecError, match="HEAP_MB") as raised:
        graph.ensure_schema()
        graph.execute_write(lambda transaction: transaction._transaction.run(statement).consume())
    assert type(raised.value) is errors.MemoryLimitError


def test_a_batch_over_the_memory_limit_is_written_in_parts(server, tmp_path):
    events = [EVENT | {"id": str(index), "player": "wide", "text": "x" * 5000} for index in range(4000)]
    with Engine(tmp_path, **get_connection_settings(server.get_address())) as engine:
        engine.add([events[-1] | {"type": "click"}])
        report = engine.add(events)
    assert report.total.new == 3999
    assert [(rejection.line, "already stored" in rejection.cause) for rejection in report.rejections] == [(3999, True)]


def test_a_read_only_database_is_named(server, tmp_path):
    address = restart_server(server, SETTINGS + "server.databases.default_to_read_only=true\n")
    for scheme in ("bolt", "neo4j"):
        engine = Engine(tmp_path, retry_timeout=0, **get_connection_settings(use_scheme(address, scheme)))
        with engine, pytest.raises(GraphrecError, match="is read-only"):
            engine.add([EVENT | {"id": "2"}])
