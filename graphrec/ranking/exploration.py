"""Exploration: a seeded fraction of the players whom a new item suits get it near the top of their list."""

import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.reasons import create_reason
from graphrec.learning.sparse import get_entry_rows
from graphrec.learning.strategy import Scores
from graphrec.ranking.live_demand import LiveDemand
from graphrec.ranking.top_n import Insertion

EXPLORATION_STRATEGY = "exploration"
_RANK = 2
"""Zero-based, after the pins."""
_MIN_SCORE_RATIO = 0.1
"""An item suits a player if its score is at least this fraction of the score at `_RANK`."""


@dataclass(frozen=True)
class Exploration:
    """The new items of one catalogue whose demand estimate is not yet conclusive."""

    is_explored: Mask
    """[items]."""
    share: float
    seed: int

    @classmethod
    def from_demand(cls, demand: LiveDemand, items: Items, since: int, share: float, seed: int) -> Self | None:
        """Return the exploration of the items launched after the time `since`, or None if there are none.

        An item with no launch time is new until the next training. One that training saw needs `demand.has_events`.
        """
        estimator = demand.estimator
        is_new = estimator.is_added & ~(estimator.launch_times <= since)
        if demand.has_events:
            is_new |= estimator.launch_times > since
        is_explored = is_new & items.listed & ~demand.estimate.is_conclusive
        return cls(is_explored, share, seed) if is_explored.any() else None

    def to_insertion(self) -> Insertion:
        """Return the rule by which `RankedLists` inserts the explored items."""
        return Insertion(EXPLORATION_STRATEGY, _RANK, create_reason("exploration"), self._select_items)

    def _select_items(self, players: Players, scores: Scores, eligible: Mask) -> tuple[Ints, Ints, Floats]:
        """Draw one suitable item for each player, in proportion to its score, and keep it with probability `share`.

        The draws depend on the ids of the player and the item, and not on the time, so that pagination is consistent.
        """
        matrix = scores.to_sparse(eligible & self.is_explored)
        rows, items, values = get_entry_rows(matrix), matrix.indices, matrix.data
        if len(rows):
            displaced_scores = scores.select_top_items(eligible, _RANK + 1)[1][rows, -1]
            player_ids = players.profiles.canonical_id
            player_keys = _hash_ids([player_ids[row] or "" for row in range(len(players))], self.seed)[rows]
            is_suitable = (values > np.maximum(_MIN_SCORE_RATIO * displaced_scores, 0)) & (values < displaced_scores)
            rows, items, values, player_keys = (array[is_suitable] for array in (rows, items, values, player_keys))
            distinct_items, codes = np.unique(items, return_inverse=True)
            item_keys = _hash_ids([players.items.ids[item] for item in distinct_items.tolist()], self.seed)[codes]
            choice_draws, acceptance_draws = _draw_uniform_pairs(player_keys << np.uint64(32) | item_keys)
            order = np.lexsort((items, -np.log(choice_draws) / values, rows))
            chosen = order[np.diff(rows[order], prepend=-1) > 0]
            rows, items, values = (
                array[chosen[acceptance_draws[chosen] < self.share]] for array in (rows, items, values)
            )
        return rows, items, values


def _hash_ids(ids: list[str], seed: int) -> NDArray[np.uint64]:
    return np.array([zlib.crc32(id.encode(), seed) for id in ids], np.uint64)


def _draw_uniform_pairs(keys: NDArray[Any]) -> tuple[Floats, Floats]:
    """Return two independent numbers in (0, 1) for each uint64 key, by the finalizer of SplitMix64."""
    keys = (keys ^ keys >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> 27) * np.uint64(0x94D049BB133111EB)
    keys ^= keys >> 31
    return ((keys >> 32) + 0.5) / 2**32, ((keys & 0xFFFFFFFF) + 0.5) / 2**32
