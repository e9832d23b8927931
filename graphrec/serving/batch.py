"""Batch scoring: the lists of all players or of selected ones, computed in chunks of bounded size."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from graphrec.domain.arrays import Ints, Mask
from graphrec.domain.item_fields import get_property_type, get_property_values
from graphrec.domain.prices import PRICE_FIELDS
from graphrec.domain.schema import PLAYER_COLUMNS
from graphrec.domain.timestamps import get_timestamp
from graphrec.domain.vocabulary import ABSENT
from graphrec.errors import InputError
from graphrec.home.home import Home
from graphrec.home.sharding import open_sharded_graph
from graphrec.ranking.offers import OfferColumns
from graphrec.ranking.result_table import OFFER_SCHEMA, convert_reason_codes, get_property_column_name
from graphrec.request_types import RecommendationRequest
from graphrec.serving.batch_context import BatchContext
from graphrec.serving.context import RequestContext, ServingSnapshot
from graphrec.serving.options import convert_ids, split_names
from graphrec.store.graph import Graph
from graphrec.store.histories import HistoryTables
from graphrec.store.player_selection import read_player_selection
from graphrec.store.reads import Shard

log = logging.getLogger(__name__)

LISTS_SCHEMA = pa.schema({"player": pa.string(), "rank": pa.int32(), "item": pa.string(), "score": pa.float64()})
"""The columns that every batch starts with."""
_OFFER_COLUMNS = {
    "reasons": "reasons",
    "strategy": "strategies",
    "popup": "popups",
    "remaining_purchases": "remaining_purchases",
    "resets_at": "resets_at",
    "expires_at": "expires_at",
    "is_affordable": "is_affordable",
    "top_up_pack": "top_up_packs",
    "campaign": "campaigns",
    "reason_codes": "reason_codes",
}
"""The optional columns that come from a player's offers, with their fields in `OfferColumns`."""
_MIN_PLAYERS_TO_STOP_EARLY = 100
_MAX_ROWS_PER_SLICE = 10_000
_MAX_QUOTED_IDS = 3


@dataclass
class _PlayerCounts:
    """How many players got a list, and how many are in the global holdout."""

    scored: int = 0
    held_out: int = 0
    failed: int = 0
    """The scored players for whom the requested strategy failed."""
    by_warning: Counter[str] = field(default_factory=Counter)

    def add_counts(self, other: _PlayerCounts) -> None:
        self.scored += other.scored
        self.held_out += other.held_out
        self.failed += other.failed
        self.by_warning += other.by_warning

    def check_failures(self, strategy: str) -> None:
        if self.scored and self.failed == self.scored:
            raise InputError(
                f"The strategy {strategy!r} failed for every player, so no list was written. "
                "`graphrec doctor` shows the error."
            )

    def log_warnings(self) -> None:
        for warning, count in self.by_warning.items():
            log.warning("For %s of %s players: %s", f"{count:,}", f"{self.scored:,}", warning)
        if self.held_out:
            log.warning("Players in the global holdout, who get no list: %s.", f"{self.held_out:,}")


@dataclass(frozen=True)
class _ShardScorer:
    """The work on one shard. It is sent to Spark."""

    n: int
    offset: int
    profile: Mapping[str, str | float]
    schema: pa.Schema
    """`LISTS_SCHEMA`, and then the requested columns that depend on the player."""
    price_properties: Mapping[str, str]
    """By column, the property of each price that depends on the player's region."""

    def score_shard(
        self, context: BatchContext, read_shard: Callable[[Shard], HistoryTables], shard: Shard
    ) -> tuple[pa.Table, _PlayerCounts]:
        counts = _PlayerCounts()
        tables = [self.schema.empty_table()]
        for chunk, is_held_out in context.iter_chunks(_override_profiles(read_shard(shard), self.profile)):
            counts.held_out += int(is_held_out.sum())
            groups = [self._score_group(group, rows, is_held_out, counts) for rows, group in chunk.split_by_campaigns()]
            table = pa.concat_tables([self.schema.empty_table(), *(table for table, _ in groups)])
            if len(groups) > 1:
                table = table.take(np.concatenate([rows for _, rows in groups]).argsort(kind="stable"))
            tables.append(table)
        return pa.concat_tables(tables), counts

    def _score_group(
        self, context: RequestContext, chunk_rows: Ints, is_held_out: Mask, counts: _PlayerCounts
    ) -> tuple[pa.Table, Ints]:
        """Return the lists of the players at `chunk_rows` of a chunk, and each entry's row in that chunk."""
        lists = context.rank_items(self.offset + self.n)
        is_scored = ~is_held_out[chunk_rows]
        scored_rows = np.flatnonzero(is_scored).tolist()
        counts.scored += len(scored_rows)
        for row in scored_rows:
            warnings = lists.list_warnings(row)
            counts.failed += bool(warnings) and context.requested_query is None
            counts.by_warning.update(context.warnings + warnings)
        rows, ranks = np.nonzero((lists.item_indices[:, self.offset :] != ABSENT) & is_scored[:, None])
        ranks += self.offset
        player_ids = context.players.profiles.id
        item_ids = [context.items.ids[item] for item in lists.item_indices[rows, ranks].tolist()]
        players = pa.array(player_ids.vocabulary.ids, pa.string()).take(player_ids.codes[rows])
        columns = [players, ranks + 1, item_ids, lists.scores[rows, ranks]]
        if names := self.schema.names[len(LISTS_SCHEMA) :]:
            with_reasons = "reasons" in names or "reason_codes" in names
            offers = lists.build_offer_columns(rows, ranks, with_reasons)
            columns += (self._get_cells(offers, name) for name in names)
        return pa.table(columns, schema=self.schema), chunk_rows[rows]

    def _get_cells(self, offers: OfferColumns, column: str) -> Sequence[Any]:
        if column in self.price_properties:
            return [properties[self.price_properties[column]] for properties in offers.properties]
        if column == "reason_codes":
            return list(map(convert_reason_codes, offers.reason_codes))
        cells: Sequence[Any] = getattr(offers, _OFFER_COLUMNS[column])
        return cells


class BatchJob:
    """One request for many players. All lists use one timestamp, one catalogue and one model version."""

    def __init__(self, snapshot: ServingSnapshot, request: RecommendationRequest, columns: Sequence[str]) -> None:
        """`columns` and the request's properties follow `LISTS_SCHEMA` in `schema`. `request` names no player."""
        if request.events:
            raise InputError("liked and events describe one player, so a batch of lists does not take them.")
        if other_columns := sorted(request.profile.keys() - PLAYER_COLUMNS.keys()):
            raise InputError(f"The profile of a batch of lists cannot set the attribute {other_columns[0]!r}.")
        query = request.query
        self._now = get_timestamp() if query.now is None else query.now
        self._items = snapshot.get_items(query.game)
        self._snapshot = snapshot
        snapshot.model_cache.check_strategy(self._items, query.strategy)

        fixed_names = (*LISTS_SCHEMA.names, *_OFFER_COLUMNS)
        column_names = [name.lower() for name in split_names(columns, "columns")]
        properties = {name: name for name in column_names if name not in fixed_names} | {
            get_property_column_name(name, fixed_names): name for name in query.properties
        }
        types = dict(zip(LISTS_SCHEMA.names, LISTS_SCHEMA.types, strict=True))
        types |= {name: OFFER_SCHEMA.field(name).type for name in _OFFER_COLUMNS if name in column_names}
        types |= {column: get_property_type(self._items, name) for column, name in properties.items()}
        self.schema = pa.schema({name: types[name] for name in (*LISTS_SCHEMA.names, *column_names, *types)})

        regional_fields = () if self._items.regional_prices is None else PRICE_FIELDS
        price_properties = {column: name for column, name in properties.items() if name.lower() in regional_fields}
        self._properties_by_column = {key: name for key, name in properties.items() if key not in price_properties}
        self._query = replace(query, now=self._now, properties=tuple(price_properties.values()))
        scored_schema = pa.schema({name: types[name] for name in types if name not in self._properties_by_column})
        profile = {name: value for name, value in request.profile.items() if name != "id"}
        self._scorer = _ShardScorer(request.n, request.offset, profile, scored_schema, price_properties)

    def score_players(self, home: Home, player_ids: Sequence[str] | None, spark: str | None) -> Iterator[pa.Table]:
        """Yield each shard's lists as a table of `schema`, in id order. Without `player_ids`, score all players.

        Raise `InputError` if a Cypher or plug-in strategy fails for every player. If it fails for some, log that.
        """
        event_counts = None if player_ids is None else _select_players(home.graph, player_ids)
        counts = _PlayerCounts()
        with open_sharded_graph(home, spark, event_counts) as sharded_graph, threadpool_limits(1, "blas"):
            context = BatchContext.from_snapshot(home, self._snapshot, self._query, sharded_graph)
            score_shard = partial(self._scorer.score_shard, context, sharded_graph.read_shard)
            for table, shard_counts in sharded_graph.map_partitions(
                sharded_graph.shards, score_shard, "Scoring players"
            ):
                counts.add_counts(shard_counts)
                if counts.scored >= _MIN_PLAYERS_TO_STOP_EARLY:
                    counts.check_failures(self._query.strategy)
                yield from self._append_properties(table)
        counts.check_failures(self._query.strategy)
        counts.log_warnings()

    def _append_properties(self, table: pa.Table) -> Iterator[pa.Table]:
        """Yield `table` with the item columns, in slices of bounded size, since each row may repeat a description."""
        if not self._properties_by_column:
            yield table.select(self.schema.names)
            return
        encoded_ids = table["item"].combine_chunks().dictionary_encode()
        item_indices = self._items.find_indices(encoded_ids.dictionary.to_pylist()).tolist()
        values = get_property_values(self._items, list(self._properties_by_column.values()), item_indices, self._now)
        item_columns = {
            column: pa.array([item_values[name] for item_values in values], self.schema.field(column).type)
            for column, name in self._properties_by_column.items()
        }
        for start in range(0, len(table), _MAX_ROWS_PER_SLICE):
            rows = table[start : start + _MAX_ROWS_PER_SLICE]
            for column, array in item_columns.items():
                rows = rows.append_column(column, array.take(encoded_ids.indices[start : start + len(rows)]))
            yield rows.select(self.schema.names)


def collect_player_ids(players: Iterable[str] | None, players_file: str | Path | None) -> list[str] | None:
    """Return the distinct ids in `players` or in the file `players_file`, or None if both are None."""
    if players_file is None:
        return None if players is None else list(dict.fromkeys(convert_ids(players, "players")))
    if players is not None:
        raise InputError("Give players or players_file, not both.")
    from graphrec.ingest.player_ids import read_player_ids

    return read_player_ids(Path(players_file))


def _select_players(graph: Graph, player_ids: Sequence[str]) -> dict[str, int]:
    """Return the event count of each of `player_ids` that gets a list, and log the unknown and the erased ones."""
    from graphrec.ingest.player_ids import remove_id_formatting

    selection = read_player_selection(graph, player_ids, remove_id_formatting)
    unknown_ids = selection.unknown_ids
    if unknown_ids:
        examples = ", ".join(repr(id[:100]) for id in unknown_ids[:_MAX_QUOTED_IDS])
        if len(unknown_ids) == len(selection):
            raise InputError(
                f"None of the selected ids, such as {examples}, is a player's. Give the ids that events use."
            )
        message = "Unknown players, who get a new player's list: %s of %s, such as %s."
        log.warning(message, f"{len(unknown_ids):,}", f"{len(selection):,}", examples)
    if selection.erased_ids:
        log.warning(
            "Erased players, who get no list: %s of %s.", f"{len(selection.erased_ids):,}", f"{len(selection):,}"
        )
    return selection.event_counts | dict.fromkeys(unknown_ids, 0)


def _override_profiles(chunk: HistoryTables, profile: Mapping[str, str | float]) -> HistoryTables:
    """Return `chunk` with each column of `profile` set to its value for every player."""
    players = chunk.players.drop_columns([name for name in profile if name in chunk.players.column_names])
    for name, value in profile.items():
        players = players.append_column(name, pa.repeat(pa.scalar(value, PLAYER_COLUMNS[name]), len(players)))
    return chunk._replace(players=players)
