"""The peer for HTTP requests: FastAPI routes that each run one Cypher query, with no key, validation or scoring."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from fastapi import FastAPI
from neo4j import AsyncGraphDatabase

from graphrec.store.server.address import Address
from graphrec.store.server.ports import find_free_ports

_READ_QUERY = "MATCH (:Player {id: $player})-[:DID]->(event) RETURN collect(properties(event))"
_WRITE_QUERY = """
UNWIND $rows AS row
MERGE (player:Player {id: row.player})
MERGE (event:Event {player: row.player, id: row.id}) ON CREATE SET event = row, event.time = timestamp() * 1000
MERGE (player)-[:DID]->(event)
"""


def create_app() -> FastAPI:
    """Return the application, for the Neo4j that NEO4J_URI and NEO4J_PASSWORD name."""
    app = FastAPI()
    driver = AsyncGraphDatabase.driver(os.environ["NEO4J_URI"], auth=("neo4j", os.environ["NEO4J_PASSWORD"]))

    @app.get("/events")
    async def count_events(player: str) -> int:
        result = await driver.execute_query(_READ_QUERY, player=player, database_="neo4j")
        return len(result.records[0][0])

    @app.post("/v1/events")
    async def add_events(rows: list[dict[str, Any]]) -> None:
        await driver.execute_query(_WRITE_QUERY, rows=rows, database_="neo4j")

    return app


@contextmanager
def start_bare_server(address: Address) -> Iterator[httpx.Client]:
    """Yield a client of the application, which runs under Uvicorn in a process of its own."""
    [port] = find_free_ports(0)
    options = ["--factory", "--log-level", "warning", "--port", str(port)]
    environment = os.environ | {"NEO4J_URI": address.uri, "NEO4J_PASSWORD": address.password}
    # Connection attempts are retried until Uvicorn is listening.
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", transport=httpx.HTTPTransport(retries=8))
    command_line = [sys.executable, "-m", "uvicorn", f"{__name__}:create_app", *options]
    with client, subprocess.Popen(command_line, env=environment) as process:
        try:
            client.get("/events", params={"player": ""}).raise_for_status()
            yield client
        finally:
            process.terminate()
