"""The first load into an empty graph. Events that are known to be distinct need no matching, and no index for it."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.arrays import Ints
from graphrec.domain.schema import CONTENT_ID, MATCH_KEY, OCCURRENCE, Batch, BatchWriteResult, TableName
from graphrec.learning.parallel import map_inputs
from graphrec.progress import Progress
from graphrec.store.graph import USER_AGENT, Graph
from graphrec.store.loads import Load
from graphrec.store.writer import MAX_CONCURRENT_WRITES, GraphWriter


def is_graph_unused(graph: Graph) -> bool:
    """Return True if the graph is empty, has no retention limit, and has no client but this process."""
    return bool(graph.execute_read("read/is_unused", user_agent=USER_AGENT)[0][0])


class FirstLoadWriter:
    """A writer that spools events to disk and reports them all as new, which `store_spooled_rows` then verifies.

    Catalogue rows are written to the graph immediately, to be validated there. Player rows need no such validation.
    """

    def __init__(self, graph: Graph, load: Load, spool_directory: Path) -> None:
        self._spool_directory = spool_directory
        self._graph_writer = GraphWriter(graph, load)
        self._spooled_batches: list[tuple[Path, Batch]] = []
        self._player_ids: set[str] = set()
        self._accounts_by_guest = defaultdict[str, set[str]](set)
        self._key_hashes = [np.empty(0, np.int64)]
        self._match_keys = [np.empty(0, np.int64)]
        self._has_content_id = [np.empty(0, bool)]
        self._lock = threading.Lock()

    def __call__(self, batch: Batch) -> BatchWriteResult:
        """Spool or write `batch`, and return the counts that it has if no event is a duplicate."""
        if batch.table == "players":
            self._spool_batch(batch)
            new_ids = set(batch.rows["id"].to_pylist()) - self._player_ids
            self._player_ids |= new_ids
            return BatchWriteResult(len(new_ids), len(batch.rows) - len(new_ids))
        if batch.table != "events":
            return self._graph_writer(batch)
        self._record_events(batch.rows)
        names = [name for name in batch.rows.column_names if name not in (MATCH_KEY, OCCURRENCE)]
        self._spool_batch(replace(batch, rows=batch.rows.select(names)))
        return BatchWriteResult(new=len(batch.rows))

    def store_spooled_rows(self, progress: Progress) -> bool:
        """Store the spooled rows. Return True if every event was new; otherwise the files need an ordinary load."""
        key_hashes = np.concatenate(self._key_hashes)
        if len(_find_repeated_values(key_hashes)) or self._has_duplicate_content() or self._has_alias_cycle():
            return False
        for batch in self._read_spooled_batches("players"):
            self._graph_writer(batch)
        new_count = 0
        for result in map_inputs(self._graph_writer, self._read_spooled_batches("events"), MAX_CONCURRENT_WRITES):
            new_count += result.new
            progress("Writing events", new_count, len(key_hashes))
        return new_count == len(key_hashes)

    def _record_events(self, events: pa.Table) -> None:
        keys = zip(events["player"].to_pylist(), events["id"].to_pylist(), strict=True)
        aliases = events.select(["player", "subject"]).filter(pc.equal(events["type"], "alias"))
        with self._lock:
            self._key_hashes.append(np.fromiter(map(hash, keys), np.int64, len(events)))
            for alias in aliases.to_pylist():
                self._accounts_by_guest[alias["subject"]].add(alias["player"])
            if OCCURRENCE in events.column_names:
                dated = events.select(["id", MATCH_KEY, OCCURRENCE]).drop_null()
                self._match_keys.append(dated[MATCH_KEY].to_numpy() ^ dated[OCCURRENCE].to_numpy())
                self._has_content_id.append(pc.match_substring_regex(dated["id"], f"^{CONTENT_ID.pattern}$").to_numpy())

    def _has_duplicate_content(self) -> bool:
        """Return True if an event may repeat one of another file under another id, which an ordinary load detects."""
        keys = np.concatenate(self._match_keys)
        return bool(np.isin(keys[np.concatenate(self._has_content_id)], _find_repeated_values(keys)).any())

    def _has_alias_cycle(self) -> bool:
        try:
            TopologicalSorter(self._accounts_by_guest).prepare()
        except CycleError:
            return True
        return False

    def _spool_batch(self, batch: Batch) -> None:
        with self._lock:
            path = self._spool_directory / f"{len(self._spooled_batches)}.arrows"
            self._spooled_batches.append((path, replace(batch, rows=batch.rows.schema.empty_table(), row_numbers=())))
        with pa.ipc.new_stream(str(path), batch.rows.schema) as file:
            file.write_table(batch.rows)

    def _read_spooled_batches(self, table: TableName) -> Iterator[Batch]:
        for path, batch in self._spooled_batches:
            if batch.table == table:
                with pa.OSFile(str(path)) as file:
                    yield replace(batch, rows=pa.ipc.open_stream(file).read_all())


def _find_repeated_values(values: Ints) -> Ints:
    sorted_values = np.sort(values)
    return np.asarray(sorted_values[1:][sorted_values[1:] == sorted_values[:-1]])
