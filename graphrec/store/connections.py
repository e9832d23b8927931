"""A pool of connections to one Neo4j database, with a liveness check on idle connections."""

import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import neo4j
from neo4j import exceptions

from graphrec.errors import InputError
from graphrec.resources import CYPHER_DIRECTORY
from graphrec.store.driver_errors import MIN_SERVER_VERSION, DatabasePanicError, build_version_error
from graphrec.store.server import Address

_IDLE_SECONDS = 1.0
"""A connection that has been idle for longer is checked with one round trip before it is used."""
_CONNECT_TIMEOUT_SECONDS = 3.0
_MIN_LIVENESS_TIMEOUT_SECONDS = 0.5

logging.getLogger("neo4j").addHandler(logging.NullHandler())  # Its failures reach the user as errors, once.


class ConnectionPool:
    """One driver. Its first session checks the server's version and resolves the home database."""

    def __init__(self, address: Address, database: str | None, user_agent: str) -> None:
        self._address, self._database = address, database
        self.liveness_timeout_seconds = 0.0
        """The time allowed for acquiring a connection: twice what the first one took to open, or 0 before that."""
        self._lock = threading.Lock()
        self._session_count = 0
        self._is_closing = False
        try:
            self._driver = neo4j.GraphDatabase.driver(
                address.uri,
                auth=(address.username, address.password),
                user_agent=user_agent,
                connection_timeout=2,
                connection_acquisition_timeout=_CONNECT_TIMEOUT_SECONDS,
                liveness_check_timeout=_IDLE_SECONDS,
                notifications_min_severity="OFF",
                telemetry_disabled=True,
            )
        except exceptions.ConfigurationError, ValueError:
            raise InputError("NEO4J_URI should look like bolt://host:7687, with no user or password in it.") from None

    @contextmanager
    def open_session(self, is_retry: bool, **session_options: Any) -> Iterator[neo4j.Session]:
        """Yield a session with the driver's `session_options`. Raise `DatabasePanicError` if a restart is needed.

        A first attempt gives up early on a stale connection. A retry waits as long as a busy server may need.
        """
        with self._lock:
            if self._is_closing:
                raise exceptions.ServiceUnavailable("the connection pool is closed")
            self._session_count += 1
        try:
            if not self.liveness_timeout_seconds:
                self._verify_server()
            timeout_seconds = _CONNECT_TIMEOUT_SECONDS if is_retry else self.liveness_timeout_seconds
            with self._driver.session(
                database=self._database, connection_acquisition_timeout=timeout_seconds, **session_options
            ) as session:
                yield session
        except exceptions.DatabaseError, exceptions.DatabaseUnavailable:
            self._raise_if_panicked()
            raise
        finally:
            with self._lock:
                self._session_count -= 1
                if self._is_closing and not self._session_count:
                    self._driver.close()

    def close(self) -> None:
        """Close the connections once the sessions in progress have ended."""
        with self._lock:
            if not (self._is_closing or self._session_count):
                self._driver.close()
            self._is_closing = True

    def _verify_server(self) -> None:
        start_time = time.monotonic()
        try:
            summary = self._ping_database()
        except exceptions.SessionExpired as error:  # With routing, this is also how a lack of writers is reported.
            self._ping_database(neo4j.READ_ACCESS)
            raise exceptions.WriteServiceUnavailable from error
        connect_seconds = time.monotonic() - start_time - (summary.result_available_after or 0) / 1000
        version = re.match(r"Neo4j/(\d+)\.(\d+)", summary.server.agent)
        if version and (int(version[1]), int(version[2])) < MIN_SERVER_VERSION:
            raise build_version_error(self._address, summary.server.agent)
        self._database = self._database or summary.database  # Otherwise routing may resolve it for every session.
        self.liveness_timeout_seconds = min(
            max(2 * connect_seconds, _MIN_LIVENESS_TIMEOUT_SECONDS), _CONNECT_TIMEOUT_SECONDS
        )

    def _ping_database(self, access_mode: str = neo4j.WRITE_ACCESS) -> neo4j.ResultSummary:
        with self._driver.session(database=self._database, default_access_mode=access_mode) as session:
            return session.run((CYPHER_DIRECTORY / "ping.cypher").read_text()).consume()

    def _raise_if_panicked(self) -> None:
        """Distinguish a failed query from a failed database, which rejects even the ping query."""
        try:
            self._ping_database()
        except (exceptions.DatabaseError, exceptions.DatabaseUnavailable) as error:
            status_message = self._read_status_message()
            if status_message or isinstance(error, exceptions.DatabaseError):
                raise DatabasePanicError(status_message or error.message) from error

    def _read_status_message(self) -> str | None:
        with suppress(exceptions.Neo4jError), self._driver.session(database="system") as session:
            messages = session.run(
                (CYPHER_DIRECTORY / "database_status.cypher").read_text(), name=self._database
            ).value()
            return str(messages[0]) if messages else None
        return None
