"""Running graphrec as users do: the command line, and the API on a real port."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx
import uvicorn
from typer.testing import CliRunner

from graphrec.cli import app
from graphrec.engine import Engine

API_KEY = "test-key"
_IGNORED_PROPERTIES = ("load", "revision", "demand_sequence", "demand_stream", "demand_time")


def get_connection_settings(address):
    """Return the settings that connect an engine to the running server at `address`."""
    return {"neo4j_uri": address.uri, "neo4j_username": address.username, "neo4j_password": address.password}


def build_environment(engine):
    """Return the environment variables that give a command the same home and server as `engine`."""
    connection_settings = {} if engine.home.owns_server else get_connection_settings(engine.home.graph.address)
    return {name.upper(): value for name, value in connection_settings.items()} | {
        "GRAPHREC_HOME": str(engine.home.path),
        "GRAPHREC_API_KEY": API_KEY,
    }


def run_command(engine, *arguments):
    """Run a command in this process, assert that it succeeds, and return its stdout, parsed if it has `--json`."""
    result = CliRunner().invoke(app, list(map(str, arguments)), env=build_environment(engine), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def run_subprocess(engine, *arguments):
    """Run a command as a subprocess, and return the `CompletedProcess`."""
    command_line = [sys.executable, "-m", "graphrec", *map(str, arguments)]
    return subprocess.run(
        command_line, env=os.environ | build_environment(engine), capture_output=True, text=True, timeout=300
    )


@contextmanager
def start_api(engine, **settings):
    """Start the API with a new engine on the same home and server, and yield a client with an admin key."""
    from graphrec.api.app import create_app

    connection_settings = {} if engine.home.owns_server else get_connection_settings(engine.home.graph.address)
    with Engine(engine.home.path, retry_timeout=0, api_key=API_KEY, **connection_settings, **settings) as api_engine:
        server = uvicorn.Server(uvicorn.Config(create_app(api_engine), port=0, log_level="warning"))
        listener = server.config.bind_socket()
        listener.listen()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {API_KEY}"}, timeout=120) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def read_graph_contents(query):
    """Return all nodes and relationships as sorted strings, without bookkeeping nodes and properties."""

    def serialize_element(labels, properties):
        normalized = {
            name: float(value) if type(value) is int else value
            for name, value in properties.items()
            if name not in _IGNORED_PROPERTIES
        }
        return json.dumps([labels, normalized], sort_keys=True)

    nodes = query("MATCH (n:!Graph&!Load&!Source&!Cursor&!Arrival) RETURN elementId(n), labels(n), properties(n)")
    nodes_by_id = {id: serialize_element(labels, properties) for id, labels, properties in nodes}
    relationships = query("MATCH (a)-[r]->(b) RETURN elementId(a), type(r), properties(r), elementId(b)")
    edges = [
        nodes_by_id[start] + serialize_element(type, properties) + nodes_by_id[end]
        for start, type, properties, end in relationships
    ]
    return sorted([*nodes_by_id.values(), *edges])
