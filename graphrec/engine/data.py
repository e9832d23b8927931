"""`engine.data`: the local server, backups, past loads and retention."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from graphrec.domain.durations import parse_duration
from graphrec.domain.schema import TableName
from graphrec.domain.timestamps import get_timestamp, to_datetime
from graphrec.errors import InputError
from graphrec.home import backups
from graphrec.home.home import Home
from graphrec.store.loads import list_loads, undo_load
from graphrec.store.retention import prune_context_events, read_retention_limit, set_retention_limit
from graphrec.store.server import Address

if TYPE_CHECKING:
    from graphrec.ingest import Preview


@dataclass(frozen=True)
class PastLoad:
    """One load in the history of the graph."""

    id: str
    started: datetime
    events: int
    """The number of events that this load stored first."""
    source: str


class DataFacade:
    """Administration of one home's stored data."""

    def __init__(self, home: Home) -> None:
        self._home = home

    def start(self) -> Address:
        """Start the home's own Neo4j unless it is running, and return its address."""
        self._home.server.start(self._home.progress)
        return self._home.graph.address

    def stop(self) -> bool:
        """Stop the home's own Neo4j. Return True if it was running."""
        self._home.close()
        was_running = self._home.server.stop()
        backups.discard_abandoned_restore(self._home)
        return was_running

    def backup(self, file: str | Path) -> None:
        """Write the graph and the serving model to `file`, which must be new or an earlier backup."""
        backups.create_backup(self._home, Path(file))

    def restore(self, file: str | Path) -> Path | None:
        """Replace the graph and the serving model. Return the backup taken of them first, if there was a graph."""
        return backups.restore_backup(self._home, Path(file))

    def preview(
        self,
        *paths: str | Path,
        loader: str | Path | None = None,
        table: TableName | None = None,
        map: Mapping[str, str] | None = None,
        set: Mapping[str, object] | None = None,
        split: Mapping[str, str] | None = None,
    ) -> Preview:
        """Return how `Engine.load` would read the files at `paths` with these options. Stores nothing."""
        from graphrec.home import loading
        from graphrec.ingest import ColumnOptions

        return loading.preview_paths(self._home, paths, loader, ColumnOptions.from_arguments(table, map, set, split))

    def loads(self) -> list[PastLoad]:
        """Return the past loads."""
        return [
            PastLoad(load.id, to_datetime(load.started), load.events, load.source)
            for load in list_loads(self._home.graph)
        ]

    def undo(self, load: str) -> int:
        """Delete the events that the load with id `load` added, and return their count. Other rows stay."""
        return undo_load(self._home.graph, load, self._home.progress)

    def prune(self, older_than: str | None = None) -> int:
        """Delete context events older than `older_than`, by default the `retention` setting. Return their count."""
        max_age = parse_duration(older_than) if older_than else self._home.settings.retention
        if max_age is None:
            raise InputError('No retention window is set. Give one, or set `retention = "90d"` in graphrec.toml.')
        cutoff = get_timestamp() - max_age
        return prune_context_events(
            self._home.graph, cutoff, self._home.progress, "command" if older_than else "setting"
        )

    def get_retention_limit(self) -> datetime | None:
        """Return the time before which writers drop context events, or None if they drop none."""
        limit = read_retention_limit(self._home.graph)
        return None if limit is None else to_datetime(limit)

    def reset_retention_limit(self) -> None:
        """Let writers store context events of any age, until the next prune. Pruned events can be loaded again."""
        set_retention_limit(self._home.graph, None, None)
