"""One server process: a warmed-up engine, the API and the console under Uvicorn, and the retraining schedule."""

import gc
import logging
import signal
import socket
import time
from collections.abc import Callable
from pathlib import Path

import uvicorn
from threadpoolctl import threadpool_limits

from graphrec.api.app import create_app
from graphrec.api.protocol import ReadTimeoutProtocol
from graphrec.console import add_console
from graphrec.engine import Engine
from graphrec.errors import DiskFullError, UnavailableError
from graphrec.json_logging import log_to_stderr
from graphrec.store.event_writes import plan_event_creation
from graphrec.training.scheduler import schedule_retraining

log = logging.getLogger(__name__)

_BACKLOG = 2048
_STARTUP_TIMEOUT_SECONDS = 120
_SHUTDOWN_TIMEOUT_SECONDS = 30
"""How long a stopping server waits for requests in flight."""


def serve_home(home_directory: Path, listener: socket.socket, report_ready: Callable[[], object]) -> None:
    """Warm up, listen on the bound socket `listener`, call `report_ready`, and serve until SIGINT or SIGTERM.

    The signal makes the server refuse new requests and finish those in flight.
    """
    with Engine(home_directory, retry_timeout=0) as engine:
        _warm_up_engine(engine)
        api = create_app(engine)
        add_console(api)
        config = uvicorn.Config(
            api,
            http=ReadTimeoutProtocol,
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        server = uvicorn.Server(config)
        # Uvicorn raises the signal again after shutdown, and the default handler would then kill the process.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, server.handle_exit)
        log_to_stderr()
        gc.freeze()  # Otherwise a full collection would traverse the catalogue and every module during a request.
        listener.listen(_BACKLOG)
        report_ready()
        model_number = engine.serving.get_model_cache().number
        log.info("server started", extra={"port": listener.getsockname()[1], "model": model_number})
        with schedule_retraining(engine.home), threadpool_limits(1, "blas"):
            server.run([listener])
        log.info("server stopped")


def _warm_up_engine(engine: Engine) -> None:
    """Warm up `engine`, retrying for `_STARTUP_TIMEOUT_SECONDS` while Neo4j is unavailable.

    The serving engine does not retry queries itself, and Neo4j may be starting or restarting.
    """
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    while True:
        try:
            engine.serving.warm_up_server()
            plan_event_creation(engine.home.graph)
            return
        except DiskFullError:
            raise
        except UnavailableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)
