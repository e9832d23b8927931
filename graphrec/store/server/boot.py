"""The startup sequence, from a stopped server to one that accepts queries."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING

import psutil

from graphrec.errors import UnavailableError
from graphrec.resources import CYPHER_DIRECTORY
from graphrec.store.disk import require_free_space
from graphrec.store.files import write_atomically
from graphrec.store.server import process
from graphrec.store.server.address import Address
from graphrec.store.server.admin import AdminTool
from graphrec.store.server.config import QUICK_START_FLAGS, MemoryLimits, render_neo4j_conf
from graphrec.store.server.custom_settings import TEMPLATE, CustomSettings
from graphrec.store.server.failure import extract_failure_cause
from graphrec.store.server.java import Java
from graphrec.store.server.paths import DATABASE, USERNAME, ServerPaths
from graphrec.store.server.ports import LOOPBACK, Ports
from graphrec.store.server.version import get_locked_version, record_store_version

if TYPE_CHECKING:
    from neo4j.exceptions import DriverError, Neo4jError

_MAX_LAUNCH_ATTEMPTS = 3
_FIRST_QUERY_TIMEOUT_SECONDS = 30
_START_TIMEOUT_MINUTES = 15  # Recovery after a crash replays the transaction log, which may be long.


def boot_server(paths: ServerPaths, java: Java, memory: MemoryLimits) -> Address:
    """Start the stopped server, initializing it on first use, and return its address once it accepts queries."""
    require_free_space(paths.root)
    if not paths.custom_conf_file.exists():
        write_atomically(paths.custom_conf_file, TEMPLATE)
    custom = CustomSettings.from_file(paths.custom_conf_file)
    if not paths.data.exists():
        paths.data.mkdir()
        paths.initialization_marker.touch()
        record_store_version(paths)
    if not paths.has_password():
        AdminTool(replace(java, flags=[*java.flags, *QUICK_START_FLAGS]), paths).reset_password()
    server, ports = _launch_on_free_ports(paths, replace(java, flags=[*java.flags, *custom.jvm_flags]), memory, custom)
    address = build_address(paths, ports)
    _require_open_database(address, paths)
    paths.initialization_marker.unlink(missing_ok=True)
    write_atomically(paths.pid_file, str(server.pid))
    return address


def build_address(paths: ServerPaths, ports: Ports) -> Address:
    """Return the address on `ports`, with the stored password."""
    browser = f"http://{LOOPBACK}:{ports.http}/browser/"
    return Address(f"bolt://{LOOPBACK}:{ports.bolt}", USERNAME, paths.password_file.read_text().strip(), browser)


def _launch_on_free_ports(
    paths: ServerPaths, java: Java, memory: MemoryLimits, custom: CustomSettings
) -> tuple[psutil.Process, Ports]:
    """Launch the server, retrying if another process takes a port between its selection and the bind."""
    fixed_ports = [custom.get_address(f"server.{name}.listen_address")[1] for name in ("bolt", "http")]
    for _ in range(_MAX_LAUNCH_ATTEMPTS):
        ports = Ports.choose_free(paths, *fixed_ports)
        write_atomically(paths.conf_file, render_neo4j_conf(ports, memory, custom))
        server = process.launch_server(paths, java)
        if _wait_for_start(server, paths):
            return server, ports
        # Neo4j has no exit code for a bind failure, so its log text is matched.
        if "already in use" not in paths.read_log() or all(fixed_ports):
            break
    require_free_space(paths.root)
    paths.conf_file.unlink()  # The admin tool reads it too, and would refuse a bad line after it has been corrected.
    log = paths.read_log()
    cause = extract_failure_cause(log)
    advice = f" Check that the jars in {paths.plugins} suit Neo4j {get_locked_version()}." if java.has_plugins else ""
    raise custom.find_error(log) or UnavailableError(
        f"Neo4j did not start: {cause}. Its log is {paths.log_file}.{advice}"
    )


def _wait_for_start(server: psutil.Process, paths: ServerPaths) -> bool:
    """Return True once the log reports the start, or False if the process exits.

    The port is not probed: until Neo4j has bound it, another process could listen there and receive the password.
    """
    deadline = time.monotonic() + 60 * _START_TIMEOUT_MINUTES
    while " Started.\n" not in paths.read_log():
        if process.has_ended(server):
            return False
        if time.monotonic() > deadline:
            raise UnavailableError(
                f"Neo4j did not start in {_START_TIMEOUT_MINUTES} minutes. Its log is {paths.log_file}."
            )
        time.sleep(0.05)
    return True


def has_database_failed(address: Address) -> bool:
    """Return True if the server responds but its database does not, as after an I/O error. Only a restart fixes it."""
    from neo4j.exceptions import DatabaseError, DatabaseUnavailable

    return isinstance(_ping_database(address, timeout_seconds=2), DatabaseError | DatabaseUnavailable)


def _require_open_database(address: Address, paths: ServerPaths) -> None:
    from neo4j.exceptions import AuthError, DriverError

    deadline = time.monotonic() + _FIRST_QUERY_TIMEOUT_SECONDS
    while error := _ping_database(address, _FIRST_QUERY_TIMEOUT_SECONDS):
        if isinstance(error, AuthError):
            raise UnavailableError(
                f"Neo4j refuses the password in {paths.password_file}. "
                "Correct it, or delete the file to generate a new one."
            )
        require_free_space(paths.root)
        if time.monotonic() > deadline or not (isinstance(error, DriverError) or error.is_retryable()):
            raise UnavailableError(
                f"Neo4j started but cannot open the graph. See {paths.log_file.with_name('debug.log')}, "
                "or run `graphrec db restore FILE` to go back to a backup."
            ) from error
        time.sleep(0.5)


def _ping_database(address: Address, timeout_seconds: float) -> DriverError | Neo4jError | None:
    """Run the ping query on a new connection, and return its error, if any."""
    from neo4j import GraphDatabase
    from neo4j.exceptions import DriverError, Neo4jError

    auth = (address.username, address.password)
    try:
        with (
            GraphDatabase.driver(address.uri, auth=auth, connection_acquisition_timeout=timeout_seconds) as driver,
            driver.session(database=DATABASE) as session,
        ):
            session.run((CYPHER_DIRECTORY / "ping.cypher").read_text()).consume()
    except (DriverError, Neo4jError) as error:
        return error
    return None
