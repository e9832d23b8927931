"""The two non-personalized baselines that games and props share: popularity and random order."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Mask
from graphrec.domain.event_types import GAINS, USES
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.reasons import Reason, create_reason
from graphrec.learning.serialization import register_type
from graphrec.learning.strategy import Scorer, Scores, TrainingRun
from graphrec.learning.unsampled import NO_SHARDS, UnsampledShards

POPULAR_REASON = create_reason("popular")
CATALOGUE_REASON = create_reason("in_shop")
"""The reason of an item that nothing recommends, and that is not popular."""


def find_popular_items(counts: Floats, min_count: float = 2) -> Mask:
    """Return True for the `counts`, [items], that reach `min_count` and the mean of the positive ones."""
    mean_count = float(counts.sum(dtype=np.float64)) / max(int(np.count_nonzero(counts)), 1)
    return np.asarray((counts > 0) & (counts >= max(mean_count * (1 - 1e-6), min_count)))


def get_popularity_reason(is_popular: bool) -> Reason:
    """Return the reason of an item that no fact about the player recommends."""
    return POPULAR_REASON if is_popular else CATALOGUE_REASON


@register_type("popularity")
@dataclass(frozen=True)
class PopularityModel:
    """Scores an item by the number of players who acquired it: score(i) = counts[i] / max(counts)."""

    ids: tuple[str, ...]
    counts: Floats
    """[items], aligned with `ids`."""

    @classmethod
    def fit(cls, players: Players, shards: UnsampledShards = NO_SHARDS) -> Self:
        """Return the counts over `players` and the unsampled `shards` together."""
        shard_counts = shards.map(_count_acquirers, "Counting the other players")
        return cls(players.items.ids.ids, sum(shard_counts, _count_acquirers(players)))

    def bind_items(self, items: Items) -> Scorer:
        """Return a scorer that gives each item its count as a fraction of the highest, or minus infinity for none."""
        indices = items.find_indices(self.ids)
        is_present = indices >= 0
        counts = np.bincount(indices[is_present], self.counts[is_present], minlength=len(items))
        values = np.where(counts > 0, counts / counts.max(initial=1), -np.inf).astype(np.float32)
        is_popular = find_popular_items(counts)

        def score_players(players: Players, eligible: Mask) -> Scores:
            return Scores(
                np.broadcast_to(values, eligible.shape), lambda _, item: [get_popularity_reason(is_popular[item])]
            )

        return score_players


def fit_popularity(run: TrainingRun) -> PopularityModel:
    """Return the `popular` strategy's model for the run's catalogue."""
    return PopularityModel.fit(run.players, run.shards)


def _count_acquirers(players: Players) -> Floats:
    """Return the number of players who acquired each item, [items]. A prop counts only when bought.

    Players are counted, not events, so that one heavy buyer cannot make an item popular.
    """
    event_counts = players.count_events(GAINS | USES if players.items.are_games else {"purchase"})
    return np.bincount(event_counts.indices, minlength=len(players.items)).astype(np.float64)


@register_type("random_order")
@dataclass(frozen=True)
class RandomOrder:
    """Uniform random scores: the lower bound that every other strategy should exceed."""

    seed: int

    def bind_items(self, items: Items) -> Scorer:
        """Return a scorer that is seeded by each player's id and event count, so that each event changes the order."""
        return self._score_players

    def _score_players(self, players: Players, eligible: Mask) -> Scores:
        values = np.empty(eligible.shape, dtype=np.float32)
        for row, event_count in enumerate(players.ends - players.starts):
            id_hash = zlib.crc32((players.profiles.canonical_id[row] or "").encode())
            np.random.default_rng([self.seed, id_hash, event_count]).random(dtype=np.float32, out=values[row])
        return Scores(values, lambda *_: [create_reason("random")])


def fit_random_order(run: TrainingRun) -> RandomOrder:
    """Return the `random` strategy's model, which holds only the run's seed."""
    return RandomOrder(run.seed)
