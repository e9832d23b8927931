"""A temporary home, and `graphrec serve` as a subprocess."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from graphrec.cli.terminal import open_engine
from graphrec.engine import Engine
from graphrec.errors import GraphrecError
from graphrec.training.scheduler import build_subprocess_environment


@dataclass(frozen=True)
class ServerProcess:
    """A running `graphrec serve` process, an HTTP client for it, and the path of its log."""

    process: subprocess.Popen[str]
    client: httpx.Client
    """Sends an admin key."""
    log_path: Path


@contextmanager
def open_temporary_engine() -> Iterator[Engine]:
    """Yield an engine with a temporary home and its own Neo4j, ignoring NEO4J_URI. Both are removed on exit."""
    with (
        tempfile.TemporaryDirectory(prefix="graphrec-") as home,
        open_engine(Path(home), neo4j_uri=None, neo4j_database="neo4j", neo4j_heap_mb=1024) as engine,
    ):
        try:
            yield engine
        finally:
            engine.data.stop()


@contextmanager
def spawn_server(engine: Engine, worker_count: int = 1, **environment_overrides: str) -> Iterator[ServerProcess]:
    """Yield a server for the home of `engine`, on a free loopback port. It is terminated on exit."""
    key = engine.keys.create("admin")[1]
    command = [sys.executable, "-m", "graphrec", "serve", "--port", "0", "--workers", str(worker_count)]
    with (
        tempfile.NamedTemporaryFile(prefix="serve-", suffix=".log", dir=engine.home.path) as log_file,
        subprocess.Popen(
            command,
            env=build_subprocess_environment(engine.home) | environment_overrides,
            stdout=subprocess.PIPE,
            stderr=log_file,
            text=True,
        ) as process,
    ):
        try:
            first_line = process.stdout.readline() if process.stdout else ""
            url_match = re.search(r"http://[^/]+", first_line)
            if not url_match:
                raise GraphrecError(f"The server did not start. {Path(log_file.name).read_text()}")
            headers = {"Authorization": f"Bearer {key}"}
            with httpx.Client(base_url=url_match[0], headers=headers, timeout=120) as client:
                yield ServerProcess(process, client, Path(log_file.name))
        finally:
            process.terminate()
            process.communicate()
