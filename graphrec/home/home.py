"""One home: its settings, its directories, and its Neo4j connection."""

import contextlib
import threading
from collections.abc import Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any

from graphrec.domain.catalogue import Catalogue
from graphrec.errors import DiskFullError, GraphrecError, InputError, UnavailableError
from graphrec.home.edit_checks import start_edit_checks
from graphrec.home.thread_queue import ThreadBatchQueue
from graphrec.live_settings import LiveSettings
from graphrec.progress import Progress
from graphrec.settings import Settings
from graphrec.store.disk import require_free_space
from graphrec.store.event_tallies import ensure_tallies
from graphrec.store.friends import FriendReader
from graphrec.store.graph import FORMAT, Graph
from graphrec.store.history_cache import HistoryCache
from graphrec.store.item_contents import GraphContentReader
from graphrec.store.link_migration import ensure_links
from graphrec.store.live_catalogue import LiveCatalogue
from graphrec.store.migrations import migrate_graph
from graphrec.store.model_registry import ModelRegistry
from graphrec.store.reads import read_revision
from graphrec.store.retention import relax_retention_limit
from graphrec.store.server import Address, LocalServer
from graphrec.store.source_names import apply_source_names, has_source_names


class Home:
    """A home directory and the resources that it owns. The directory is created if it is missing."""

    def __init__(
        self, settings: Settings, progress: Progress, retry_timeout: float, overrides: Mapping[str, Any] | None = None
    ) -> None:
        """`retry_timeout` is the time, in seconds, for which `graph` retries a query while Neo4j is unavailable.

        With `overrides`, the arguments that `settings` were read with, `self.settings` follows graphrec.toml.
        """
        self._live_settings = LiveSettings(settings, overrides, self._apply_settings)
        self.progress = progress
        self._retry_timeout = retry_timeout
        self.path = settings.home
        self.rejects_directory = self.path / "rejected"
        self.models = ModelRegistry(self.path / "models")
        self.content_reader = GraphContentReader(lambda: self.graph)
        self.live_catalogue = self._create_live_catalogue(settings)
        self.write_queue = ThreadBatchQueue()
        self._graph: Graph | None = None
        self._stop_edit_checks = threading.Event()
        self._has_applied_source_names = False
        self.friend_reader = FriendReader(lambda query, **parameters: self.graph.execute_read(query, **parameters))
        self.history_cache = HistoryCache(on_clear=self.friend_reader.clear_caches)
        self.is_disk_full = False
        """Whether the latest call of `ping_database` failed because a disk is full."""
        self._connection_lock = threading.Lock()
        self._recovery_lock = threading.Lock()
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"GRAPHREC_HOME, {self.path}, cannot be used as a directory: {error.strerror}.") from error

    @property
    def settings(self) -> Settings:
        """The current settings."""
        return self._live_settings.get_settings()

    @property
    def owns_server(self) -> bool:
        """Whether graphrec manages the Neo4j server, which is the case unless NEO4J_URI is set."""
        return self.settings.neo4j_uri is None

    @cached_property
    def server(self) -> LocalServer:
        """The managed Neo4j server. Raises `InputError` if NEO4J_URI is set."""
        if not self.owns_server:
            raise InputError("NEO4J_URI names a server that graphrec does not manage. Use that server's own tools.")
        settings = self.settings
        return LocalServer(
            self.path / "neo4j",
            mirror=settings.maven_mirror.get_secret_value() if settings.maven_mirror else None,
            cache=settings.cache,
            heap_mb=settings.neo4j_heap_mb,
            page_cache_mb=settings.neo4j_page_cache_mb,
        )

    @property
    def graph(self) -> Graph:
        """The shared connection. The first use opens it, and starts the managed server if necessary."""
        with self._connection_lock:
            if self._graph is None:
                self._graph = self.open_connection(self._retry_timeout)
                self._stop_edit_checks = start_edit_checks(self.read_edits)
            return self._graph

    def open_connection(self, retry_timeout: float = 30) -> Graph:
        """Return a new connection to the initialized graph. The caller must close it."""
        graph = Graph(
            self._resolve_address(),
            database=self.settings.neo4j_database,
            retry_timeout=retry_timeout,
            on_failure=self._start_recovery,
        )
        try:
            if self._prepare_graph(graph, wait_for_restart=retry_timeout > 0) < FORMAT:
                migrate_graph(graph, self.progress)
            relax_retention_limit(graph, self.settings.retention)
            ensure_tallies(graph, self.progress)
            # A later connection must not undo the settings of a process that started after this one.
            if not (self._has_applied_source_names and has_source_names(graph)):
                apply_source_names(graph, self.settings.source_names, str(self.path), self.progress)
                self._has_applied_source_names = True
            ensure_links(graph, self.progress)
        except BaseException:
            graph.close()
            raise
        return graph

    def ping_database(self) -> bool:
        """Return True if Neo4j runs the ping query within `retry_timeout` seconds."""
        try:
            self.graph.execute_read("ping")
        except GraphrecError as error:
            self.is_disk_full = isinstance(error, DiskFullError)
            return False
        self.is_disk_full = False
        return True

    def get_catalogue(self) -> Catalogue:
        """Return the catalogue at the graph's current revision."""
        self._live_settings.get_settings()  # A changed setting may replace `live_catalogue`.
        return self.live_catalogue.get_catalogue(self.graph, read_revision(self.graph))

    def read_edits(self) -> None:
        """Apply what was edited in Cypher to the caches. A background thread calls this while `graph` is open."""
        if graph := self._graph:
            self.history_cache.expire_histories(graph, has_foreign_write=self.live_catalogue.read_edits(graph))

    def close(self) -> None:
        """Close the shared connection. The managed server keeps running, for the next command."""
        with self._connection_lock:
            self._stop_edit_checks.set()
            if self._graph:
                self._graph.close()
            self._graph = None

    def _create_live_catalogue(self, settings: Settings) -> LiveCatalogue:
        return LiveCatalogue(
            settings.currencies,
            self.path / "catalogue" if settings.neo4j_uri is None else None,
            self.content_reader,
            settings.rating_scale,
            settings.reset_calendar,
            settings.graph.item_relationships,
        )

    def _apply_settings(self, previous: Settings, settings: Settings) -> None:
        """Replace the catalogue if a setting that it is built with has changed."""
        get_inputs = attrgetter("currency", "rates", "virtual_currencies", "rating_scale", "reset_calendar", "graph")
        if get_inputs(previous) != get_inputs(settings):
            self.live_catalogue = self._create_live_catalogue(settings)

    def _resolve_address(self) -> Address:
        settings = self.settings
        if settings.neo4j_uri is None:
            return self.server.start(self.progress)
        return Address(settings.neo4j_uri, settings.neo4j_username, settings.neo4j_password.get_secret_value())

    def _prepare_graph(self, graph: Graph, wait_for_restart: bool) -> int:
        """Return `ensure_schema`, waiting for a restart in progress: log replay may outlast `retry_timeout`."""
        try:
            return graph.ensure_schema()
        except UnavailableError:
            if not (wait_for_restart and self._recovery_lock.locked()):
                raise
            with self._recovery_lock:
                graph.set_address(self._resolve_address())
            return graph.ensure_schema()

    def _start_recovery(self) -> None:
        """Restart the home's own Neo4j in the background if it has failed. Raise `DiskFullError` if it has no space."""
        if self.owns_server:
            require_free_space(self.path / "neo4j")
            if self._recovery_lock.acquire(blocking=False):
                threading.Thread(target=self._recover_server, name="graphrec-recovery", daemon=True).start()

    def _recover_server(self) -> None:
        try:
            with contextlib.suppress(GraphrecError):  # The next failure tries again.
                address = self.server.recover_from_failure()
                if address and self._graph:
                    self._graph.set_address(address)
        finally:
            self._recovery_lock.release()
