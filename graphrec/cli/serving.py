"""The `serve` and `demo` commands."""

import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graphrec.cli.terminal import open_engine, print_line
from graphrec.errors import InputError

if TYPE_CHECKING:
    from graphrec.engine import Engine

app = typer.Typer()

HostOption = Annotated[str, typer.Option(help="The address to listen on.")]
PortOption = Annotated[
    int | None, typer.Option(min=0, max=65535, help="By default 8000, or a free one if that is taken.")
]
WorkersOption = Annotated[
    int, typer.Option(min=1, max=128, help="The number of server processes. Each uses one core, and holds the models.")
]
_DEFAULT_PORT = 8000


@app.command("demo")
def run_demo(port: PortOption = None, host: HostOption = "127.0.0.1") -> None:
    """Simulate a small studio, then load, train and serve it."""
    from graphrec.cli.demo import EXAMPLE_COMMANDS, prepare_demo
    from graphrec.settings import get_default_home

    home = None if os.environ.get("GRAPHREC_HOME") else get_default_home().with_name("demo")
    with _bind_socket(host, port) as listener:
        with open_engine(home) as engine:
            prepare_demo(engine)
            banner = [
                *_prepare_banner(engine, listener),
                "A simulated studio is loaded and trained. In another terminal, try:",
                *([f"  export GRAPHREC_HOME='{home}'"] if home else []),
                *(f"  {command}" for command in EXAMPLE_COMMANDS),
            ]
        _serve_until_stopped(engine.home.path, listener, banner)


@app.command("serve")
def serve_api(port: PortOption = None, host: HostOption = "127.0.0.1", workers: WorkersOption = 1) -> None:
    """Serve the API and the console, and retrain on a schedule, until stopped."""
    with _bind_socket(host, port) as listener:
        with open_engine() as engine:  # Unlike the serving engine, this one shows the progress of Neo4j's installation.
            banner = _prepare_banner(engine, listener)
        _serve_until_stopped(engine.home.path, listener, banner, workers)


def _serve_until_stopped(
    home_directory: Path, listener: socket.socket, banner: Sequence[str], worker_count: int = 1
) -> None:
    """Serve the home on the bound socket `listener`, and print `banner` once it accepts requests."""

    def print_banner() -> None:
        for line in banner:
            print_line(line)
        print(flush=True)

    if worker_count == 1:
        from graphrec.cli.http_server import serve_home

        serve_home(home_directory, listener, print_banner)
    else:
        from graphrec.cli.worker_pool import serve_with_workers

        serve_with_workers(home_directory, listener, print_banner, worker_count)


def _prepare_banner(engine: Engine, listener: socket.socket) -> list[str]:
    """Create the first key and start the home's own Neo4j if need be, and return the lines that say where they are."""
    engine.keys.ensure_admin_key()
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    lines = [f"Console:        {url}/console", f"API:            {url}/docs"]
    if engine.keys.first_key_file.exists():
        lines.append(f"Key:            in {engine.keys.first_key_file}")
    if engine.home.owns_server:
        browser_url = engine.home.server.start(engine.home.progress).browser
        lines.append(f"Neo4j Browser:  {browser_url} (`graphrec browser` gives the login)")
    return lines


def _bind_socket(host: str, port: int | None) -> socket.socket:
    """Return a socket that is bound but not yet listening, so that a port in use is reported before slow work."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if os.name == "posix":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    for candidate_port in [_DEFAULT_PORT, 0] if port is None else [port]:
        try:
            listener.bind((host, candidate_port))
        except OSError as error:
            cause = error.strerror
        else:
            return listener
    listener.close()
    raise InputError(
        f"Cannot listen on {host}, port {port or _DEFAULT_PORT}: {cause}. Choose another with --port or --host."
    )
