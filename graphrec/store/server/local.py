"""Starting, reusing and stopping a home's server, and copying or replacing its database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from graphrec.errors import InputError, translate_disk_full
from graphrec.progress import Progress, ignore_progress
from graphrec.store.disk import is_disk_full
from graphrec.store.files import open_atomic_file
from graphrec.store.server import process
from graphrec.store.server.address import Address
from graphrec.store.server.admin import AdminTool
from graphrec.store.server.boot import boot_server, build_address, has_database_failed
from graphrec.store.server.config import MemoryLimits, build_jvm_flags, get_total_memory_mb
from graphrec.store.server.java import Java
from graphrec.store.server.paths import ServerPaths
from graphrec.store.server.ports import Ports
from graphrec.store.server.version import (
    LOCK,
    back_up_before_upgrade,
    get_locked_version,
    read_store_version,
    record_store_version,
)


class LocalServer:
    """The managed Neo4j in `directory`. Safe across threads and processes: a file lock serializes state changes."""

    def __init__(
        self,
        directory: Path,
        *,
        mirror: str | None = None,
        cache: Path | None = None,
        heap_mb: int | None = None,
        page_cache_mb: int | None = None,
    ) -> None:
        self._paths = ServerPaths(directory.resolve())
        self._mirror = mirror
        self._cache = cache
        default_memory = MemoryLimits.from_total_memory(get_total_memory_mb())
        self._memory = MemoryLimits(heap_mb or default_memory.heap_mb, page_cache_mb or default_memory.page_cache_mb)

    def start(self, progress: Progress = ignore_progress, *, extra_flags: Sequence[str] = ()) -> Address:
        """Start the server unless it runs, and return once it accepts queries. It outlives this process.

        `extra_flags` are passed to its JVM, and hold until the server next stops.
        """
        if address := self.get_address():
            return address
        progress("Starting Neo4j")
        with self._acquire_lock():
            return self.get_address() or self._boot_server(progress, extra_flags)

    def get_address(self) -> Address | None:
        """Return the running server's address, or None if it is stopped or must be restarted for an upgrade."""
        ports = Ports.read_saved(self._paths)
        is_usable = self.get_pid() and self._paths.has_password()
        if ports and is_usable and read_store_version(self._paths) == get_locked_version():
            return build_address(self._paths, ports)
        return None

    def get_pid(self) -> int | None:
        """Return the pid of the server if it is running and ready, or else None."""
        try:
            pid = int(self._paths.pid_file.read_text())
        except OSError, ValueError:
            return None
        return pid if process.is_server_process(pid, self._paths) else None

    def recover_from_failure(self) -> Address | None:
        """Restart a server that has crashed or whose database has failed, and return its address.

        A server that was stopped on request stays stopped, and the result is then None.
        """
        if self._needs_restart():
            with self._acquire_lock():
                if self._needs_restart():  # Another process may have restarted it before the lock was acquired.
                    return self._boot_server()
        return self.get_address()

    def stop(self) -> bool:
        """Stop the server. Return True if it was running."""
        if not self._paths.root.exists():
            return False
        with self._acquire_lock():
            was_running = self._terminate_server()
            self._paths.pid_file.unlink(missing_ok=True)
            return was_running

    def dump_database(self, file: Path) -> None:
        """Write a dump of the database to `file` atomically. A running server is stopped and restarted."""
        if (file.exists() and not file.is_file()) or not file.parent.is_dir():
            raise InputError(f"Cannot write a backup to {file}. Name a file in an existing directory.")
        with self._acquire_lock(), open_atomic_file(file.resolve()) as temporary_file, self._pause_server():
            # Only the log text shows a clean shutdown. Without one, a start must create or recover the database.
            if " Stopped.\n" not in self._paths.read_log():
                self._boot_server()
                self._terminate_server()
            AdminTool(self._prepare_java(), self._paths).dump_database(temporary_file)

    def load_dump(self, file: Path) -> None:
        """Replace the database with a dump. A failure leaves the old one."""
        with (
            self._acquire_lock(),
            file.open("rb") as archive,
            self._pause_server(),
            self._paths.stage_replacement() as staging,
        ):
            AdminTool(self._prepare_java(), staging).load_dump(archive)
            record_store_version(staging)

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        from filelock import FileLock

        with translate_disk_full():
            try:
                self._paths.create_directories()
                with FileLock(self._paths.lock_file):
                    yield
            except OSError as error:
                path = error.filename or self._paths.root
                raise InputError(f"Cannot use {path}: {error.strerror or error}.") from error

    def _needs_restart(self) -> bool:
        address = self.get_address()
        if address:
            return has_database_failed(address)
        return self._paths.pid_file.exists() and self.get_pid() is None

    @contextmanager
    def _pause_server(self) -> Iterator[None]:
        was_serving = self.get_pid() is not None
        self._terminate_server()
        back_up_before_upgrade(self._paths)
        try:
            yield
        finally:
            if was_serving:
                self._boot_server()
            else:
                self._paths.pid_file.unlink(missing_ok=True)

    def _boot_server(self, progress: Progress = ignore_progress, extra_flags: Sequence[str] = ()) -> Address:
        java = self._prepare_java(progress, [*build_jvm_flags(self._memory.heap_mb), *extra_flags])
        progress("Starting Neo4j")
        self._terminate_server()  # One may remain from an interrupted start, or from before the directory was moved.
        back_up_before_upgrade(self._paths)
        return boot_server(self._paths, java, self._memory)

    def _terminate_server(self) -> bool:
        """Terminate the server, and return True if it was running.

        The pid file is emptied but not deleted, so that `recover_from_failure` retries a restart that fails.
        """
        address = self.get_address()
        if self._paths.pid_file.exists():
            self._paths.pid_file.write_bytes(b"")
        if server := process.find_server(self._paths):
            if is_disk_full(self._paths.root) or (address and has_database_failed(address)):
                # It cannot write a checkpoint, so a graceful shutdown would hang.
                process.terminate_process(server, timeout_seconds=0)
            else:
                process.terminate_process(server)
        self._paths.repair_data()
        return server is not None

    def _prepare_java(self, progress: Progress = ignore_progress, flags: Sequence[str] = ()) -> Java:
        from graphrec.store.server.jars import fetch_jars

        jars = fetch_jars(LOCK, cache=self._cache, mirror=self._mirror, progress=progress)
        return Java(jars, flags or build_jvm_flags(self._memory.heap_mb), self._paths.plugins)
