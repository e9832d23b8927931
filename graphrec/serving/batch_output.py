"""Where batch lists go: into a table, a file, or the graph."""

import mmap
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa

from graphrec.domain.timestamps import get_timestamp
from graphrec.home.home import Home
from graphrec.request_types import RecommendationRequest
from graphrec.serving.batch import BatchJob
from graphrec.serving.batch_files import LISTS_FILE
from graphrec.serving.context import ServingSnapshot
from graphrec.serving.options import split_names
from graphrec.store.recommended_edges import RecommendedEdgeWriter


def export_lists(
    home: Home,
    snapshot: ServingSnapshot,
    request: RecommendationRequest,
    player_ids: Sequence[str] | None,
    columns: Sequence[str],
    out: str | Path | None,
    spark: str | None,
    write_graph: bool,
) -> pa.Table:
    """Compute the lists of `Engine.recommend_all`, and return them, or with `out` an empty table.

    With `write_graph`, the graph changes only after every list has been computed, and `out` has been written.
    """
    job = BatchJob(snapshot, request, columns)
    if out:
        LISTS_FILE.check_target(Path(out))
    if not write_graph:
        return _write_or_collect_lists(job.score_players(home, player_ids, spark), job.schema, out)
    game = snapshot.get_items(request.query.game).game
    source_game_ids = None if game is None else snapshot.catalogue.get_source_game_ids(game)
    writer = RecommendedEdgeWriter(home.graph, source_game_ids, snapshot.model_cache.number, get_timestamp())
    edge_job = BatchJob(snapshot, request, (*split_names(columns, "columns"), "reasons"))
    lists = _spool_tables(edge_job.score_players(home, player_ids, spark), edge_job.schema, home.path)
    result = _write_or_collect_lists(map(pa.table, lists.select(job.schema.names).to_batches()), job.schema, out)
    writer.replace_lists(lists, player_ids, home.progress)
    return result


def _write_or_collect_lists(tables: Iterable[pa.Table], schema: pa.Schema, out: str | Path | None) -> pa.Table:
    if out:
        LISTS_FILE.write_tables(tables, schema, Path(out))
        return schema.empty_table()
    return pa.concat_tables([schema.empty_table(), *tables])


def _spool_tables(tables: Iterable[pa.Table], schema: pa.Schema, directory: Path) -> pa.Table:
    """Return `tables` as one table, mapped from a temporary file in `directory`, so that it is not held in memory."""
    with tempfile.TemporaryFile(dir=directory) as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for table in tables:
                writer.write_table(table)
        file.flush()
        return pa.ipc.open_stream(pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))).read_all()
