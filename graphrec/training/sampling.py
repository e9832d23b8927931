"""Which players training and evaluation hold in memory: all up to `train.sample` events, or else a sample.

The players outside the sample stay in compressed shards.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from graphrec.cluster.partitions import Partitions
from graphrec.domain import columns
from graphrec.domain.arrays import Mask
from graphrec.domain.history import find_catalogue_events
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.home.home import Home
from graphrec.home.sharding import ShardedGraph
from graphrec.learning.unsampled import NO_SHARDS, UnsampledShards
from graphrec.store.friends import attach_training_friends
from graphrec.store.histories import CompressedHistories, HistoryArrays, HistoryTables
from graphrec.store.reads import read_counts

_HASH_MULTIPLIER = np.uint32(2_654_435_761)
"""Knuth's multiplicative hash, which spreads the CRC-32 values of similar ids."""


class TrainingSampler:
    """The training players of each catalogue. The graph is read once, however many catalogues are trained."""

    def __init__(self, home: Home, sharded_graph: ShardedGraph) -> None:
        self._settings = home.settings
        self._graph = home.graph
        self._sharded_graph = sharded_graph
        self._all_histories: HistoryArrays | None = None
        self.event_count = read_counts(home.graph).events
        read_shard = sharded_graph.read_shard
        if self.event_count <= self._settings.train.sample:
            shard_tables = sharded_graph.map_partitions(sharded_graph.shards, read_shard, "Reading events")
            self._all_histories = HistoryTables.from_chunks(shard_tables).to_arrays()
            self.event_count = len(self._all_histories.events)
        else:
            home.progress("Reading events")
            self._compressed_shards = sharded_graph.shards.persist_results(
                lambda shard: read_shard(shard).compress_tables()
            )
            catalogue = home.get_catalogue()
            count_events = partial(_count_events, (None, *catalogue.games_with_props), catalogue.aliases)
            shard_counts = sharded_graph.map_partitions(self._compressed_shards, count_events, "Reading events")
            self._event_counts = sum(shard_counts, Counter[str | None]())

    def sample_players(self, items: Items) -> tuple[Players, UnsampledShards]:
        """Return the sampled players of the catalogue `items` with their friends, and the shards of the other players.

        Each catalogue has its own sampling fraction, so a small game loses no players because of a large one.
        """
        players, shards = self._split_players(items)
        return attach_training_friends(self._graph, players, shards), shards

    def _split_players(self, items: Items) -> tuple[Players, UnsampledShards]:
        if self._all_histories:
            return self._all_histories.to_players(items, now=None), NO_SHARDS
        fraction = min(self._settings.train.sample / max(self._event_counts[items.game], 1), 1)
        sampler = _HashSampler(items.game, items.aliases, fraction, self._settings.seed)
        select_sample = partial(sampler.select_players, is_sampled=True)
        sample = HistoryTables.from_chunks(
            self._sharded_graph.map_partitions(self._compressed_shards, select_sample, "Drawing a sample")
        )
        players = sample.to_arrays().to_players(items, now=None)
        if fraction == 1:
            return players, NO_SHARDS
        return players, _RemainingPlayers(self._sharded_graph, self._compressed_shards, sampler, players)


class _HashSampler(NamedTuple):
    """Samples a `fraction` of one catalogue's players by a seeded hash of their ids."""

    game: str | None
    aliases: Mapping[str, str]
    fraction: float
    seed: int

    def select_players(self, shard: CompressedHistories, is_sampled: bool) -> HistoryTables:
        """Return the shard's players who are in the sample, or who are not, with their events in the catalogue."""
        tables = shard.decompress_tables()
        game_column = columns.read_categorical_column(tables.events, "game")
        prop_column = columns.read_categorical_column(tables.events, "prop")
        is_in_catalogue = find_catalogue_events(self.game, self.aliases, game_column, prop_column)
        player_rows = tables.get_player_indices()
        has_events = np.bincount(player_rows[is_in_catalogue], minlength=len(tables.players)) > 0
        is_selected = has_events & (self._compute_sample_mask(tables) == is_sampled)
        events = tables.events.filter(is_in_catalogue & is_selected[player_rows])
        return HistoryTables(tables.players.filter(is_selected), events)

    def _compute_sample_mask(self, tables: HistoryTables) -> Mask:
        player_ids = tables.players["id"].to_pylist()
        hashes = np.array([zlib.crc32(player_id.encode(), self.seed) for player_id in player_ids], np.uint32)
        return hashes * _HASH_MULTIPLIER < self.fraction * 2**32


@dataclass(frozen=True)
class _RemainingPlayers:
    """The players of one catalogue who are outside the sample."""

    sharded_graph: ShardedGraph
    compressed_shards: Partitions[CompressedHistories]
    sampler: _HashSampler
    sample: Players

    @property
    def share(self) -> float:
        return 1 - self.sampler.fraction

    def map[Result](self, work: Callable[[Players], Result], task: str) -> Iterator[Result]:
        # Locals, so that the closure sent to Spark does not capture `self`.
        sampler = self.sampler
        items = self.sample.items
        now = int(self.sample.now.max(initial=0))

        def process_shard(shard: CompressedHistories) -> Result:
            return work(sampler.select_players(shard, is_sampled=False).to_arrays().to_players(items, now))

        return self.sharded_graph.map_partitions(self.compressed_shards, process_shard, task)


def _count_events(
    games: Sequence[str | None], aliases: Mapping[str, str], shard: CompressedHistories
) -> Counter[str | None]:
    """Return the shard's number of events in each catalogue: the props of a game, or under None the games."""
    events = shard.decompress_tables().events
    game_column = columns.read_categorical_column(events, "game")
    prop_column = columns.read_categorical_column(events, "prop")
    return Counter({game: int(find_catalogue_events(game, aliases, game_column, prop_column).sum()) for game in games})
