"""Finding an audience in two passes over the shards: one samples the log, and one scores players."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from graphrec.audiences.activity import ActivityLog
from graphrec.audiences.item_shares import ItemShares
from graphrec.audiences.purchase_rate import PurchaseRateModel
from graphrec.audiences.request import AUDIENCE_FILE, AUDIENCE_SCHEMA, AudienceRequest
from graphrec.domain.arrays import Floats, Mask
from graphrec.domain.events import UNDATED
from graphrec.domain.items import Items
from graphrec.domain.player_conditions import PlayerConditions, match_player_conditions
from graphrec.home.home import Home
from graphrec.home.sharding import open_sharded_graph
from graphrec.request_types import RankingQuery
from graphrec.serving.batch_context import BatchContext
from graphrec.serving.context import RequestContext, ServingSnapshot
from graphrec.store.histories import CompressedHistories
from graphrec.store.player_columns import validate_player_conditions

_SAMPLE_EVENT_COUNT = 500_000
_ROUNDING_MARGIN = 1 - 1e-9
"""Keeps a player who would tie with the threshold."""
_CANDIDATE_SCHEMA = pa.schema({"player": pa.string(), "expected_count": pa.float64(), "last_seen": pa.int64()})
_CANDIDATE_ORDER = [("expected_count", "descending"), ("last_seen", "descending"), ("player", "ascending")]


def select_audience(
    home: Home, snapshot: ServingSnapshot, request: AudienceRequest, out: str | Path | None, spark: str | None
) -> pa.Table:
    """Return the audience as a table of `AUDIENCE_SCHEMA`, best first. With `out`, also write it to that file."""
    items = snapshot.get_items(request.game)
    shares = ItemShares.from_item(items, items.get_index(request.item))
    conditions = validate_player_conditions(home.graph, request.decode_conditions(), items)
    if out:
        AUDIENCE_FILE.check_target(Path(out))
    placements = _list_placements(snapshot, items, shares.item)
    seed = snapshot.settings.seed
    candidates = _CANDIDATE_SCHEMA.empty_table()
    with open_sharded_graph(home, spark) as graph, threadpool_limits(1, "blas"):
        context = BatchContext.from_snapshot(home, snapshot, RankingQuery(items.game, now=request.now), graph)
        read_shard = graph.read_shard
        home.progress("Reading events")
        shards = graph.shards.persist_results(lambda shard: read_shard(shard).compress_tables())
        sample_shard = partial(_sample_shard, items, shares, _SAMPLE_EVENT_COUNT // max(graph.shard_count, 1), seed)
        sample = ActivityLog.from_parts(graph.map_partitions(shards, sample_shard, "Learning who still buys"))
        rate_model = PurchaseRateModel.fit(sample, request.now)
        selector = _ShardSelector(context, rate_model, shares, conditions, placements, request.n, request.now)
        for shard_candidates in graph.map_partitions(shards, selector.select_players, "Scoring players"):
            candidates = _take_top(pa.concat_tables([candidates, shard_candidates]), request.n)
            selector.min_expected_count = _get_threshold(candidates, request.n)
    audience = _build_audience(candidates, request.holdout_fraction, f"{seed}/{items.game}/{items.ids[shares.item]}")
    if out:
        AUDIENCE_FILE.write_tables([audience], AUDIENCE_SCHEMA, Path(out))
    return audience


@dataclass
class _ShardSelector:
    """The scoring of one shard. It is sent to Spark."""

    context: BatchContext
    rate_model: PurchaseRateModel
    shares: ItemShares
    conditions: PlayerConditions
    placements: Sequence[str | None]
    """A player counts if the item may be offered to them in any of these."""
    n: int
    now: int
    min_expected_count: float = 0
    """The top-`n` threshold of the completed shards. Local threads skip players below it. It changes no result."""

    def select_players(self, compressed_shard: CompressedHistories) -> pa.Table:
        """Return the shard's top `n` players.

        They are scored by descending purchase rate, until even the highest share could not reach the top.
        """
        shard = compressed_shard.decompress_tables()
        items = self.context.snapshot.get_items(self.context.query.game)
        log = ActivityLog.from_shard(shard, items, self.shares.is_peer)
        is_player = items.are_games | (log.count_events() > 0)
        rates = np.where(is_player, self.rate_model.predict_rates(log, self.now), -1)
        order = np.argsort(-rates, kind="stable")
        rates, last_times, players = rates[order], log.find_last_times()[order], shard.players.take(order)
        candidates = _CANDIDATE_SCHEMA.empty_table()
        start = 0
        for chunk, is_held_out in self.context.iter_chunks(shard._replace(players=players)):
            span = slice(start, start := start + len(is_held_out))
            threshold = max(self.min_expected_count, _get_threshold(candidates, self.n))
            can_reach_top = rates[span] * self.shares.max_share >= threshold
            if not can_reach_top.any():
                break
            min_shares = np.divide(
                threshold, rates[span], out=np.zeros(len(is_held_out)), where=can_reach_top & (threshold > 0)
            )
            shares = self._compute_shares(chunk, can_reach_top & ~is_held_out, min_shares * _ROUNDING_MARGIN)
            columns = [players["id"][span], rates[span] * shares, last_times[span]]
            chunk_candidates = pa.table(columns, schema=_CANDIDATE_SCHEMA).filter(~np.isnan(shares))
            candidates = pa.concat_tables([candidates, chunk_candidates])
            if len(candidates) > 2 * self.n:
                candidates = _take_top(candidates, self.n)
        return _take_top(candidates, self.n)

    def _compute_shares(self, chunk: RequestContext, is_candidate: Mask, min_shares: Floats) -> Floats:
        """Return [players]: the item's share, or NaN for a player who is no candidate or may not be offered it."""
        shares = np.full(len(is_candidate), np.nan)
        if self.conditions:
            is_candidate = is_candidate & match_player_conditions(self.conditions, chunk.player_fields)
        if not is_candidate.any():
            return shares
        tiers = chunk.build_strategy_tiers("default")
        for placement in self.placements:
            context = chunk if placement is None else replace(chunk, query=replace(chunk.query, placement=placement))
            is_pending = is_candidate & np.isnan(shares)
            for chunk_rows, group in context.split_by_campaigns():
                rows = np.flatnonzero(is_pending[chunk_rows] & group.eligible_mask[:, self.shares.item])
                if len(rows):
                    players, selected = group.players.select_rows(rows), chunk_rows[rows]
                    shares[selected] = self.shares.compute_shares(
                        players, group.eligible_mask[rows], tiers, min_shares[selected]
                    )
        return shares


def _list_placements(snapshot: ServingSnapshot, items: Items, item: int) -> list[str | None]:
    """Return None, for a request with no placement, and the placements of campaigns that have `item` as exclusive."""
    campaigns = snapshot.get_policies(items).schedule.campaigns
    exclusive_campaigns = (campaign for campaign in campaigns if item in items.find_indices(campaign.exclusive_items))
    return [None, *sorted({placement for campaign in exclusive_campaigns for placement in campaign.placements})]


def _sample_shard(
    items: Items, shares: ItemShares, max_event_count: int, seed: int, shard: CompressedHistories
) -> ActivityLog:
    log = ActivityLog.from_shard(shard.decompress_tables(), items, shares.is_peer)
    return log.sample_players(max_event_count, seed)


def _take_top(candidates: pa.Table, n: int) -> pa.Table:
    return candidates.take(pc.sort_indices(candidates, _CANDIDATE_ORDER)[: min(n, len(candidates))])


def _get_threshold(candidates: pa.Table, n: int) -> float:
    """Return the `n`th highest expected count, or 0 if there are fewer candidates."""
    return float(np.partition(candidates["expected_count"].to_numpy(), -n)[-n]) if len(candidates) >= n else 0


def _build_audience(candidates: pa.Table, holdout_fraction: float, salt: str) -> pa.Table:
    """Return the table of `AUDIENCE_SCHEMA`. A player's `holdout` depends only on `salt`, their id and the fraction."""
    player_ids = candidates["player"].to_pylist()
    digests = b"".join(hashlib.blake2b(f"audience/{salt}/{id}".encode(), digest_size=4).digest() for id in player_ids)
    last_times = candidates["last_seen"].to_numpy()
    columns = [
        candidates["player"],
        np.arange(1, len(candidates) + 1),
        -np.expm1(-candidates["expected_count"].to_numpy()),
        pa.array(last_times, AUDIENCE_SCHEMA.field("last_seen").type, mask=last_times == UNDATED),
        np.frombuffer(digests, "<u4") < holdout_fraction * 2**32,
    ]
    return pa.table(columns, schema=AUDIENCE_SCHEMA)
