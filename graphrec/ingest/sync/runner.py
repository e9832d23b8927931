"""Running one live source: its steps, its heartbeats, and retries after transient failures."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

from graphrec.domain.timestamps import get_timestamp
from graphrec.errors import GraphrecError, UnavailableError
from graphrec.ingest.graph_sink import create_graph_sink
from graphrec.ingest.report import Counts, LoadReport
from graphrec.ingest.sync.source import LiveSource, RetryLimitError, SyncContext, log
from graphrec.store.graph import Graph
from graphrec.store.loads import Load
from graphrec.store.sources import GraphReplacedError, SourceNode

_BUSY_HEARTBEAT_SECONDS = 1.0
_IDLE_HEARTBEAT_SECONDS = 5.0
_MIN_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 10.0
_ONCE_RETRY_TIMEOUT_SECONDS = 120.0
"""How long a run with `once` retries before it raises, so that scheduled runs do not accumulate."""
_WARNING_INTERVAL_SECONDS = 10.0


class SyncRunner:
    """Runs one live source as one load, until `stop` is set. With `from_start`, it first clears the cursors."""

    def __init__(
        self,
        source: LiveSource,
        connect: Callable[[], Graph],
        rejects_directory: Path,
        stop: threading.Event,
        from_start: bool,
        database: str | None = None,
    ) -> None:
        self._source = source
        self._connect = connect
        self._database = database
        self._rejects_directory = rejects_directory
        self._stop = stop
        self._from_start = self._must_clear_cursors = from_start
        self._name = source.name
        self._load = Load.from_source(self._name, get_timestamp())
        self._node: SourceNode | None = None
        self._lag: int | None = None
        self._failing_since: float | None = None
        self._last_save_time = self._last_warning_time = -float("inf")
        self._total = Counts()

    def run(self, once: bool, on_caught_up: Callable[[], None]) -> Counts:
        """Return the run's row counts once it is stopped or, with `once`, has caught up.

        `on_caught_up` is called whenever the source has no unread input.
        """
        log.info("%s: started, as load %s.", self._name, self._load.id)
        problem = None
        try:
            self._run_with_retries(once, on_caught_up)
        except GraphrecError as error:
            problem = str(error)
            raise
        finally:
            self._save_status(problem, stopped=True)
        return self._total

    def _run_with_retries(self, once: bool, on_caught_up: Callable[[], None]) -> None:
        while not self._stop.is_set():
            try:
                self._run_steps(once, on_caught_up)
                return
            except GraphReplacedError as error:
                log.info("%s: %s Resuming from the cursors stored in the graph.", self._name, error)
                self._node = None
                self._stop.wait(_MIN_BACKOFF_SECONDS)
            except UnavailableError as error:
                self._failing_since = self._failing_since or time.monotonic()
                failure_seconds = time.monotonic() - self._failing_since
                if once and (failure_seconds > _ONCE_RETRY_TIMEOUT_SECONDS or isinstance(error, RetryLimitError)):
                    raise
                backoff_seconds = min(max(failure_seconds / 2, _MIN_BACKOFF_SECONDS), _MAX_BACKOFF_SECONDS)
                log.warning("%s: %s (trying again in %.1f s)", self._name, error, backoff_seconds)
                self._save_status(str(error))
                self._stop.wait(backoff_seconds)

    def _run_steps(self, once: bool, on_caught_up: Callable[[], None]) -> None:
        graph = self._connect()
        node = self._node = self._node or SourceNode(graph, self._name, self._source.unit, self._load.id)
        if self._must_clear_cursors:
            for key in node.read_cursors():
                node.set_cursor(key, None)
            self._must_clear_cursors = False
        node.save_state(self._lag, "Starting again." if self._failing_since else None)

        context = SyncContext(
            create_graph_sink(graph, self._rejects_directory, self._load, live_source=self._name),
            node,
            graph,
            self._database,
            once,
            self._from_start,
        )
        with closing(self._source.iter_steps(context)) as steps:
            for step in steps:
                if self._failing_since:
                    log.info("%s: running again.", self._name)
                self._lag = step.lag
                self._failing_since = None
                self._record_report(node, step.report)
                if step.caught_up:
                    on_caught_up()
                if step.caught_up and once:
                    node.save_state(self._lag)
                    return
                if not self._wait_with_heartbeats(node, step.wait_seconds, step.problem):
                    return

    def _record_report(self, node: SourceNode, report: LoadReport) -> None:
        self._total += report.total
        node.add_counts(**asdict(report.total))
        if report.rejections and time.monotonic() - self._last_warning_time > _WARNING_INTERVAL_SECONDS:
            self._last_warning_time = time.monotonic()
            first = report.rejections[0]  # Its cause is not logged, since it may quote a player's data.
            hint = f" See {report.set_aside}." if report.set_aside else ""
            log.warning("%s rows rejected so far, as at %s:%s.%s", self._total.rejected, first.source, first.line, hint)

    def _wait_with_heartbeats(self, node: SourceNode, wait_seconds: float, problem: str | None) -> bool:
        """Wait for `wait_seconds`, saving heartbeats meanwhile. Return False if the run was stopped."""
        deadline = time.monotonic() + wait_seconds
        while True:
            if time.monotonic() - self._last_save_time >= (
                _BUSY_HEARTBEAT_SECONDS if node.has_unsaved_changes else _IDLE_HEARTBEAT_SECONDS
            ):
                node.save_state(self._lag, problem)
                self._last_save_time = time.monotonic()
            remaining_seconds = max(deadline - time.monotonic(), 0)
            if self._stop.wait(min(remaining_seconds, _BUSY_HEARTBEAT_SECONDS)) or not remaining_seconds:
                return not self._stop.is_set()

    def _save_status(self, problem: str | None, stopped: bool = False) -> None:
        """Save the source's status unless Neo4j is unavailable. Unsaved cursors only cause some rereading."""
        if self._node:
            with suppress(GraphrecError):
                self._node.save_state(self._lag, problem, stopped)
