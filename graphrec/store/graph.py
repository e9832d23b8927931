"""The connection to Neo4j: named queries, the write lock, and retries."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import neo4j
from neo4j.exceptions import DriverError, Neo4jError, ServiceUnavailable

from graphrec.errors import GraphrecError, UnavailableError
from graphrec.resources import CYPHER_DIRECTORY
from graphrec.store.connections import ConnectionPool
from graphrec.store.driver_errors import SHARED_MEMORY_POOL_CODE, translate_driver_error
from graphrec.store.server import Address

FORMAT = 2
"""The version of the graph schema."""

USER_AGENT = f"graphrec/{os.getpid()}"

_WRITE_TIMEOUT_SECONDS = 120.0
"""Neo4j terminates a longer write, so that a stalled lock holder cannot block other writers indefinitely."""
_FAST_FAILURE_SECONDS = 0.3
"""A failure within this many seconds after the liveness timeout is retried once, as a stale connection causes one."""
_RETRY_INTERVAL_SECONDS = 0.5

type Rows = list[list[Any]]

_are_queries_disabled = ContextVar("are_queries_disabled", default=False)


@contextmanager
def disable_queries() -> Iterator[None]:
    """Make every query in the block raise `UnavailableError` immediately.

    For a caller that has found Neo4j unresponsive, which the driver is slow to detect.
    """
    token = _are_queries_disabled.set(True)
    try:
        yield
    finally:
        _are_queries_disabled.reset(token)


@cache
def load_query(name: str) -> str:
    """Return the text of `cypher/<name>.cypher`."""
    return (CYPHER_DIRECTORY / f"{name}.cypher").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Revision:
    """A version of the catalogue. Within one `epoch`, graphrec adds, changes and merges items, but deletes none."""

    epoch: str
    number: int


class NamedQuery(NamedTuple):
    """The name of a file in `cypher/`, with the query's parameters."""

    name: str
    parameters: dict[str, Any]


class WriterSettings(NamedTuple):
    """The properties of the `Graph` node that decide what a writer stores."""

    erasure_keys: Sequence[str] = ()
    pruned_before: int | None = None
    source_names: str | None = None
    """The translations that writers follow, as JSON."""


class WriteTransaction:
    """A transaction that holds the graph's write lock."""

    def __init__(self, transaction: neo4j.Transaction, opening: NamedQuery | None = None) -> None:
        self._transaction = transaction
        self.opening_rows = self.run_query(opening.name, **opening.parameters) if opening else []
        lock_rows = self.run_query("write/lock")
        if not lock_rows or lock_rows[0][2] is None:  # A node that was deleted during the wait has no properties.
            raise ServiceUnavailable("the graph is being replaced")
        epoch, number, write_count, *settings, marks_demand = lock_rows[0]
        self.write_count: int = write_count
        """The number of write transactions on the graph, including this one."""
        self.revision = Revision(epoch, number)
        self.settings = WriterSettings(*settings)
        self.marks_demand: bool = marks_demand
        """Whether writers mark the events that live demand reads."""
        self.has_changes = bool(self.opening_rows)

    def run_query(self, query: str, **parameters: object) -> Rows:
        """Run the named read-only `query`, and return its rows."""
        return self._transaction.run(load_query(query), parameters).values()

    def run_update(self, query: str, **parameters: object) -> Rows:
        """Run the named `query`, which writes, and return its rows.

        A transaction that never calls this is rolled back, which avoids a disk write.
        """
        self.has_changes = True
        return self.run_query(query, **parameters)


class Graph:
    """A thread-safe connection to one Neo4j database, which runs the named queries in `cypher/`."""

    def __init__(
        self,
        address: Address,
        *,
        database: str | None = None,
        retry_timeout: float = 30,
        on_failure: Callable[[], None] = lambda: None,
    ) -> None:
        """`retry_timeout` is the time, in seconds, for which a query is retried while Neo4j is unavailable.

        `on_failure` is called before each retry, and may raise a more specific error to end the retries.
        """
        self.address = address
        self._retry_timeout = retry_timeout
        self.writer_settings = WriterSettings()
        """The settings as this connection's latest write transaction found them. They may have changed since."""
        self._database, self._on_failure = database, on_failure
        self._pool = ConnectionPool(address, database, USER_AGENT)
        self._pool_lock = threading.RLock()
        self._is_closed = False

    def set_address(self, address: Address) -> None:
        """Reconnect if `address` has changed, as when the server has restarted on another port."""
        if address != self.address:
            with self._pool_lock:
                self.address = address
                self._replace_pool(self._pool)

    def close(self) -> None:
        """Close the connections once the queries in progress have ended."""
        with self._pool_lock:
            self._is_closed = True
            self._pool.close()

    def ensure_schema(self) -> int:
        """Create the schema in an empty database, and return its format. Raise `GraphrecError` for a newer one."""
        format_rows = self.execute_read("schema/format")
        if not format_rows:
            self.create_constraints()
            format_rows = self._run_statement(load_query("schema/create"), {"format": FORMAT})
        if format_rows[0][0] > FORMAT:
            raise GraphrecError(
                f"This graph has format {format_rows[0][0]}, and this graphrec reads up to {FORMAT}. Upgrade graphrec."
            )
        return int(format_rows[0][0])

    def create_constraints(self) -> None:
        """Create those of the constraints and indexes that the graph lacks."""
        for statement in load_query("schema/constraints").split(";")[:-1]:
            self._run_statement(statement, {})

    def execute_read(self, query: str, **parameters: object) -> Rows:
        """Run the named read-only `query`, and return its rows."""
        return self._run_statement(load_query(query), parameters)

    def plan_query(self, query: str, **parameters: object) -> None:
        """Have Neo4j plan the named `query` for parameters of these types, without running it."""
        self._run_statement(f"EXPLAIN {load_query(query)}", parameters)

    def stream_rows[Result](self, query: str, consume: Callable[[Iterable[Any]], Result], **parameters: Any) -> Result:
        """Return the result of `consume` for the rows of the named read-only `query`. A retry calls it again."""
        return self._run_in_session(lambda session: consume(session.run(load_query(query), parameters)))

    def read_bookmark(self) -> str:
        """Return Neo4j's bookmark of the last committed transaction."""

        def run_ping(session: neo4j.Session) -> str:
            session.run(load_query("ping")).consume()
            return "".join(session.last_bookmarks().raw_values)

        return self._run_in_session(run_ping)

    def run_read_session[Result](self, operation: Callable[[neo4j.Session], Result], fetch_size: int) -> Result:
        """Run `operation` in a session in which Neo4j refuses writes, and which fetches `fetch_size` rows at a time."""
        return self._run_in_session(operation, default_access_mode=neo4j.READ_ACCESS, fetch_size=fetch_size)

    def execute_unlocked_write(self, query: str, **parameters: object) -> Rows:
        """Run the named `query` without the write lock, and return its rows. It must change no player or item."""
        return self._run_statement(load_query(query), parameters)

    def execute_write[Result](
        self, operation: Callable[[WriteTransaction], Result], opening: NamedQuery | None = None
    ) -> Result:
        """Run `operation` in one transaction under the write lock, and return its result.

        `operation` must be idempotent: a retry may run it again, even after it has committed. `opening` runs first,
        takes the lock itself, and returns rows only if it wrote. Its parameters are thus sent before others wait.
        """

        def run_with_lock(session: neo4j.Session) -> Result:
            with session.begin_transaction(timeout=_WRITE_TIMEOUT_SECONDS) as driver_transaction:
                transaction = WriteTransaction(driver_transaction, opening)
                self.writer_settings = transaction.settings
                result = operation(transaction)
                if not transaction.has_changes:
                    driver_transaction.rollback()
                return result

        return self._run_in_session(run_with_lock)

    def execute_self_locking_write(self, query: NamedQuery) -> Rows:
        """Run and commit the idempotent `query`, which itself locks and counts as `write/lock` does.

        It takes one round trip, where `execute_write` takes at least four.
        """
        statement = neo4j.Query(load_query(query.name), timeout=_WRITE_TIMEOUT_SECONDS)
        return self._run_in_session(lambda session: session.run(statement, query.parameters).values())

    def _run_statement(self, text: str, parameters: dict[str, Any]) -> Rows:
        return self._run_in_session(lambda session: session.run(text, parameters).values())

    def _run_in_session[Result](self, operation: Callable[[neo4j.Session], Result], **session_options: Any) -> Result:
        if _are_queries_disabled.get():
            raise UnavailableError(f"Neo4j at {self.address.uri} does not answer.")
        first_failure_time = None
        while True:
            pool = self._pool
            start_time = time.monotonic()
            fast_failure_seconds = pool.liveness_timeout_seconds + _FAST_FAILURE_SECONDS
            try:
                with pool.open_session(first_failure_time is not None, **session_options) as session:
                    return operation(session)
            except (DriverError, Neo4jError, OSError) as error:
                failure = translate_driver_error(error, self.address)
                if self._is_closed:  # A background task may outlive the connection, and must not restart the server.
                    raise failure from error
                is_first_failure = first_failure_time is None
                first_failure_time = first_failure_time or time.monotonic()
                if isinstance(failure, UnavailableError):
                    if not isinstance(error, Neo4jError):
                        self._replace_pool(pool)
                    self._on_failure()
                    is_fast_failure = time.monotonic() - start_time < fast_failure_seconds
                    if is_first_failure and (self._retry_timeout or is_fast_failure):
                        continue
                    should_retry = time.monotonic() - first_failure_time < self._retry_timeout
                else:  # Concurrent transactions may have filled the shared memory pool, so that gets one retry.
                    is_pool_full = isinstance(error, Neo4jError) and error.code == SHARED_MEMORY_POOL_CODE
                    should_retry = is_pool_full and is_first_failure and self._retry_timeout > 0
                if not should_retry:
                    raise failure from error
                time.sleep(_RETRY_INTERVAL_SECONDS)

    def _replace_pool(self, failed_pool: ConnectionPool) -> None:
        """Discard all idle connections at once, where the driver would wait for each of them to time out."""
        with self._pool_lock:
            if self._pool is failed_pool and not self._is_closed:
                self._pool = ConnectionPool(self.address, self._database, USER_AGENT)
        failed_pool.close()
