"""The supervisor of `serve --workers N`: N server processes that accept connections on one socket.

A pipe joins the supervisor to each worker. The worker sends None once it is ready, and the error that stops it, if any.
It stops when the pipe closes, so that it never outlives the supervisor, even one that is killed.
"""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from graphrec.errors import GraphrecError, translate_disk_full
from graphrec.json_logging import log_to_stderr

log = logging.getLogger(__name__)

_RESTART_DELAY_SECONDS = 1


def serve_with_workers(
    home_directory: Path, listener: socket.socket, report_ready: Callable[[], object], worker_count: int
) -> None:
    """Serve as `serve_home` does, in `worker_count` processes. A worker that exits is replaced.

    `report_ready` is called once all are ready. Until then, the failure of a worker is raised.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    workers: list[_Worker] = []
    with tempfile.TemporaryDirectory(prefix="graphrec-metrics-") as metrics_directory, suppress(KeyboardInterrupt):
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_directory  # prometheus_client reads it on import.
        try:
            workers.extend(_Worker(home_directory, listener) for _ in range(worker_count))
            for worker in workers:
                worker.wait_until_ready()
            report_ready()
            log_to_stderr()
            while True:
                _replace_exited_workers(workers, lambda: _Worker(home_directory, listener))
        finally:
            listener.close()
            for worker in workers:
                worker.pipe.close()
            for worker in workers:
                worker.process.join()


class _Worker:
    """A started worker process, and the supervisor's end of its pipe."""

    def __init__(self, home_directory: Path, listener: socket.socket) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, worker_pipe = context.Pipe()
        arguments = (home_directory, listener, worker_pipe, gc.get_threshold())
        self.process = context.Process(target=_run_worker, args=arguments)
        with worker_pipe:
            self.process.start()

    def wait_until_ready(self) -> None:
        """Return once the worker listens. Raise `GraphrecError` if it exits first."""
        try:
            error_message = self.pipe.recv()
        except EOFError:
            self.process.join()
            error_message = f"A worker exited with code {self.process.exitcode} before it was ready."
        if error_message is not None:
            raise GraphrecError(error_message)


def _replace_exited_workers(workers: list[_Worker], start_worker: Callable[[], _Worker]) -> None:
    """Wait until at least one of `workers` has exited, and replace each that has."""
    wait([worker.process.sentinel for worker in workers])
    time.sleep(_RESTART_DELAY_SECONDS)
    for index, worker in enumerate(workers):
        if not worker.process.is_alive():
            log_fields = {"worker": worker.process.pid, "exit_code": worker.process.exitcode}
            with worker.pipe, suppress(EOFError, OSError):
                while worker.pipe.poll():
                    if error_message := worker.pipe.recv():
                        log_fields |= {"why": error_message}
            log.error("worker exited", extra=log_fields)
            workers[index] = start_worker()


def _run_worker(
    home_directory: Path, listener: socket.socket, pipe: Connection, gc_threshold: tuple[int, int, int]
) -> None:
    def stop_when_pipe_closes() -> None:
        wait([pipe])
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C during the warm-up prints no traceback.
    threading.Thread(target=stop_when_pipe_closes, name="graphrec-supervisor-pipe", daemon=True).start()
    gc.set_threshold(*gc_threshold)
    from graphrec.cli.http_server import serve_home

    try:
        with translate_disk_full():
            serve_home(home_directory, listener, lambda: pipe.send(None))
    except GraphrecError as error:
        pipe.send(str(error))
        sys.exit(1)
