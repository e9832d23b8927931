"""What batch lists and audiences share: one query against one snapshot, in a form that a shard's worker can use."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from graphrec.domain.arrays import Mask
from graphrec.experiments.holdout import HoldoutFilter
from graphrec.experiments.holdout_reads import read_holdout_filter
from graphrec.home.home import Home
from graphrec.home.sharding import ShardedGraph
from graphrec.request_types import RankingQuery
from graphrec.serving.context import RequestContext, ServingSnapshot
from graphrec.serving.demand_tracker import FixedDemandSource
from graphrec.settings import SECRET_SETTING_NAMES
from graphrec.store.histories import HistoryTables

_DENSE_CHUNK_LIMITS = (8_000_000, 1_000)
"""The most (player, item) pairs and the most players in a chunk, for a strategy that scores every item."""
_SPARSE_CHUNK_LIMITS = (30_000_000, 300)
"""The same for the games' default, in which a pair takes one byte, and a player the features of their candidates."""


@dataclass(frozen=True)
class BatchContext:
    """Holds every model that `query` needs, and no secret, so that it can be sent to Spark."""

    snapshot: ServingSnapshot
    query: RankingQuery
    holdout: HoldoutFilter | None

    @classmethod
    def from_snapshot(cls, home: Home, snapshot: ServingSnapshot, query: RankingQuery, graph: ShardedGraph) -> Self:
        """Return the context of `query`, whose `now` must be set, for the workers of `graph`."""
        assert query.now is not None
        items = snapshot.get_items(query.game)
        model_cache = snapshot.model_cache
        strategies = [name for name in snapshot.list_strategies(query) if model_cache.can_serve(items, name)]
        detached_snapshot = replace(
            snapshot,
            model_cache=model_cache.build_detached_copy(items, strategies, graph.call_with_graph),
            friend_reader=graph.friend_reader,
            graph=None,
            demand_source=FixedDemandSource(snapshot.get_demand(items, query.now) if "default" in strategies else None),
            settings=snapshot.settings.model_copy(update=dict.fromkeys(SECRET_SETTING_NAMES)),
        )
        return cls(detached_snapshot, query, read_holdout_filter(home.graph, query.now))

    def iter_chunks(self, shard: HistoryTables) -> Iterator[tuple[RequestContext, Mask]]:
        """Yield a context for each chunk of `shard`, with [players]: True for those in the global holdout."""
        item_count = len(self.snapshot.get_items(self.query.game))
        has_sparse_scores = self.query.game is None and self.query.strategy == "default"
        max_pair_count, max_player_count = _SPARSE_CHUNK_LIMITS if has_sparse_scores else _DENSE_CHUNK_LIMITS
        chunk_size = int(np.clip(max_pair_count // max(item_count, 1), 1, max_player_count))
        for chunk in shard.split_by_player(chunk_size):
            histories = chunk.to_arrays()
            ids = histories.profiles.canonical_id
            is_held_out = (
                self.holdout.find_held_out(ids.vocabulary)[ids.codes] if self.holdout else np.zeros(len(ids), bool)
            )
            yield RequestContext(self.snapshot, histories, self.query), is_held_out
