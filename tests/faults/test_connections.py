"""The connection between graphrec and Neo4j: firewalls, TLS, logins and server versions."""

import re
import shutil
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from neo4j.exceptions import DriverError, Neo4jError

from graphrec import Engine, GraphrecError
from graphrec.errors import UnavailableError
from graphrec.store.connections import ConnectionPool
from graphrec.store.graph import Graph
from tests.support.homes import get_connection_settings, start_api
from tests.support.tcp_proxy import run_proxy

CONNECTION_COUNT = 8


def replace_uri(address, port, scheme="bolt"):
    return replace(address, uri=f"{scheme}://127.0.0.1:{port}")


def get_permanent_error(home, address, **settings):
    """Return the message of the error that `status` raises, which must not be an outage."""
    with Engine(home, **get_connection_settings(address), **settings) as engine, pytest.raises(GraphrecError) as raised:
        engine.status()
    assert not isinstance(raised.value, UnavailableError)
    return str(raised.value)


def test_requests_succeed_after_a_firewall_drops_every_idle_connection(engine, address, tmp_path):
    def post_event(index):
        return client.post("/v1/events", json=[{"id": str(index), "player": "p", "type": "view", "game": "g"}])

    with (
        run_proxy(address, idle_timeout_seconds=2) as proxy,
        Engine(tmp_path / "proxied", **get_connection_settings(replace_uri(address, proxy.port))) as proxied_engine,
        start_api(proxied_engine) as client,
        ThreadPoolExecutor(CONNECTION_COUNT) as pool,
    ):
        list(pool.map(post_event, range(40)))
        list(pool.map(client.get, ["/v1/status"] * 40))  # Unlike writes, these do not share a connection.
        proxy.dropped_connections.clear()
        time.sleep(3)
        assert len(proxy.dropped_connections) >= 3
        responses = [post_event(40), *pool.map(post_event, range(41, 60)), client.get("/readyz")]
    assert {response.status_code for response in responses} == {200}
    assert engine.status().events == 60


def test_a_retry_waits_for_a_server_that_is_slow_to_accept_a_connection(address):
    def delay_response(data):
        time.sleep(delay_seconds)
        return data

    delay_seconds = 0
    with (
        run_proxy(address, rewrite_response=delay_response) as proxy,
        closing(ConnectionPool(replace_uri(address, proxy.port), None, "test")) as pool,
        pool.open_session(is_retry=False) as busy_session,
        busy_session.begin_transaction(),
    ):
        pool.liveness_timeout_seconds, delay_seconds = 0.1, 0.3
        with pytest.raises(DriverError), pool.open_session(is_retry=False) as session:
            session.run("RETURN 1")
        with pool.open_session(is_retry=True) as session:
            assert session.run("RETURN 1").value() == [1]


def test_a_query_on_a_busy_connection_takes_one_round_trip(address):
    with run_proxy(address) as proxy, closing(Graph(replace_uri(address, proxy.port))) as graph:
        graph.execute_read("ping")
        proxy.client_packets.clear()
        for _ in range(20):
            graph.execute_read("ping")
        assert len(proxy.client_packets) == 20


@pytest.mark.parametrize("scheme", ["bolt", "neo4j"])
def test_a_missing_database_is_named(address, tmp_path, scheme):
    address = replace(address, uri=address.uri.replace("bolt", scheme))
    assert re.search("NEO4J_DATABASE.*absent", get_permanent_error(tmp_path, address, neo4j_database="absent"))


def test_an_expired_password_is_named(address, query, tmp_path):
    query("CREATE OR REPLACE USER expired SET PASSWORD 'old-password' CHANGE REQUIRED")
    message = get_permanent_error(tmp_path, replace(address, username="expired", password="old-password"))
    assert "password has expired" in message and "old-password" not in message


def test_a_server_older_than_5_26_is_refused(address, tmp_path):
    def rewrite_agent(data):
        return re.sub(rb"Neo4j/[\d.]+", lambda agent: b"Neo4j/5.9.".ljust(len(agent[0]), b"0"), data)

    with run_proxy(address, rewrite_response=rewrite_agent) as proxy:
        message = get_permanent_error(tmp_path, replace_uri(address, proxy.port))
    assert re.search(r"5\.9\..*5\.26 or later", message)


def test_denied_permission_names_the_required_role(graph):
    """Community Edition has no roles, so the test raises the error that Enterprise Edition documents."""

    def deny_write(_):
        raise Neo4jError._hydrate_neo4j(code="Neo.ClientError.Security.Forbidden", message="Write is not allowed.")

    with pytest.raises(GraphrecError, match=r"denied permission.*architect.*Write is not allowed"):
        graph.execute_write(deny_write)


def test_any_other_server_error_is_reported_with_its_code(graph):
    with pytest.raises(GraphrecError, match=r"Neo\.ClientError\.Statement\.ParameterMissing"):
        graph.execute_read("read/players")


def test_tls_to_a_server_without_tls_is_named(address, tmp_path):
    address = replace(address, uri=address.uri.replace("bolt", "bolt+s"))
    with (
        Engine(tmp_path, retry_timeout=0, **get_connection_settings(address)) as engine,
        pytest.raises(GraphrecError, match="TLS"),
    ):
        engine.status()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to create a certificate")
@pytest.mark.parametrize("scheme", ["bolt+s", "neo4j+s"])
def test_an_untrusted_certificate_is_named_and_not_retried(address, tmp_path, scheme):
    def accept_connections():
        with suppress(OSError):
            while connection := listener.accept()[0]:
                with suppress(OSError), connection:
                    context.wrap_socket(connection, server_side=True).close()

    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out certificate.pem"
    subprocess.run(["openssl", *options.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_connections, daemon=True).start()
        message = get_permanent_error(tmp_path / "home", replace_uri(address, listener.getsockname()[1], scheme))
    assert re.search("certificate.*not trusted: self.signed", message)
