"""Which rows a key that is limited to some games may write."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from graphrec.domain.event_types import LINK_TYPES
from graphrec.domain.schema import Batch, BatchWriteResult, TableName
from graphrec.domain.timestamps import get_timestamp
from graphrec.errors import GraphrecError
from graphrec.ingest import IngestSink, Loader, Record, load_records
from graphrec.store.graph import Graph
from graphrec.store.source_names import read_source_names


class ForbiddenRowError(GraphrecError):
    """A row reaches beyond a key's games. The message is the phrase from `describe_forbidden_row`."""


def check_record_scope(graph: Graph, records: Sequence[Record], table: TableName, games: Collection[str]) -> None:
    """Raise `ForbiddenRowError` for the first of `records` that reaches beyond `games`. Nothing is stored.

    The records are validated as a write would, since other column names and game aliases also name a game.
    """

    def check_batch(batch: Batch) -> BatchWriteResult:
        game_column = _get_game_column(table)
        columns = [name for name in (game_column, "type", "match_key") if name in batch.rows.column_names]
        rejected_rows = [{game_column: key.game or key.id} for key in batch.rejected_items]
        for row in (*batch.rows.select(columns).to_pylist(), *rejected_rows):
            if phrase := describe_forbidden_row(row, table, games):
                raise ForbiddenRowError(phrase)
        return BatchWriteResult(new=len(batch.rows))

    if table != "players":
        sink = IngestSink(check_batch, get_source_names=partial(read_source_names, graph))
        load_records(records, sink, loader=Loader(), table=table, received_time=get_timestamp())


def describe_forbidden_row(row: Mapping[str, Any], table: TableName, games: Collection[str]) -> str | None:
    """Return a phrase for the validated `row` of `table` if it reaches beyond `games`, and otherwise None."""
    if table == "players":
        return None
    game = row.get(_get_game_column(table))
    if game is None:
        return None if row.get("type") in LINK_TYPES else "a row that names no game"
    if game not in games:
        return f"a row of the game {game[:128]!r}"
    return "a match_key, which merges games" if table == "games" and row.get("match_key") else None


def _get_game_column(table: TableName) -> str:
    return "id" if table == "games" else "game"
