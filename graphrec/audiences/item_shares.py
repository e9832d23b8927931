"""An item's share of a player's purchases, on one scale for all players, whichever strategy scores them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Mask
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.learning.sparse import get_entry_rows
from graphrec.ranking.top_n import Tier

_RANK_OFFSET = 5
"""The share at the zero-based rank r is proportional to 1 / (r + this), a Zipf-Mandelbrot law."""
_MAX_EXACT_ITEM_COUNT = 5_000
_FALLBACK_STRIDE = 64
"""In a larger catalogue, the fallbacks score one item in this many, and a rank among those is scaled up."""


@dataclass(frozen=True)
class ItemShares:
    """Compares the item at the index `item` with its peers."""

    item: int
    is_peer: Mask
    """[items]: for a game, every game. For a prop, the props that cost real money if it does, and else the others."""
    max_rank_share: float
    """The share of an item that ranks first."""
    max_share: float
    """An upper bound of `compute_shares`."""

    @classmethod
    def from_item(cls, items: Items, item: int) -> Self:
        """Return the comparison for the item at the index `item` of `items`."""
        is_real_money = items.are_games | (items.get_rates() != 0)
        is_peer = is_real_money == is_real_money[item]
        max_rank_share = float(1 / (_RANK_OFFSET / (np.arange(is_peer.sum()) + _RANK_OFFSET)).sum())
        return cls(item, is_peer, max_rank_share, max_rank_share if items.are_games else 1)

    def compute_shares(self, players: Players, eligible: Mask, tiers: Sequence[Tier], min_shares: Floats) -> Floats:
        """Return [players] shares. The item must be eligible, by [players, items], for every player.

        Probabilities give the item's part of their sum over the eligible peers. Other scores differ in scale between
        players, so only the item's rank among those peers counts, with each tier ranked after the earlier ones.
        A later tier is skipped, which leaves a share of 0, where it could not give a player's entry of `min_shares`.
        """
        shares = np.zeros(len(players))
        rows = np.arange(len(players))
        earlier_counts = np.zeros(len(players))
        unranked = eligible & self.is_peer
        stride = 1
        for tier in tiers:
            scores = tier.scorer(players, eligible)
            scored = scores.to_sparse(unranked)
            entry_rows = get_entry_rows(scored)
            is_own_entry = scored.indices == self.item
            scored_rows = entry_rows[is_own_entry]
            own_values = np.full(len(rows), np.inf)
            own_values[scored_rows] = scored.data[is_own_entry]
            if scores.is_calibrated:
                totals = np.bincount(entry_rows, scored.data, len(rows))
                tier_shares = np.divide(own_values, totals, out=np.zeros(len(rows)), where=totals > 0)
            else:
                precedence = (1 + np.sign(scored.data - own_values[entry_rows])) / 2  # A tie counts as half.
                ranks = earlier_counts + stride * np.bincount(entry_rows, precedence * ~is_own_entry, len(rows))
                tier_shares = self._compute_rank_shares(ranks)
            shares[rows[scored_rows]] = np.minimum(tier_shares[scored_rows], self.max_share)
            earlier_counts = earlier_counts + stride * np.diff(scored.indptr)
            can_reach_minimum = self._compute_rank_shares(earlier_counts) >= min_shares[rows]
            pending = np.flatnonzero(np.isposinf(own_values) & can_reach_minimum)
            if not len(pending):
                break
            earlier_counts = earlier_counts[pending]
            unranked[entry_rows, scored.indices] = False
            rows, players, unranked = rows[pending], players.select_rows(pending), unranked[pending]
            if stride == 1 and len(self.is_peer) > _MAX_EXACT_ITEM_COUNT:
                stride = _FALLBACK_STRIDE
                unranked &= np.arange(len(self.is_peer)) % stride == self.item % stride
            eligible = unranked
        return shares

    def _compute_rank_shares(self, ranks: Floats) -> Floats:
        return self.max_rank_share * _RANK_OFFSET / (ranks + _RANK_OFFSET)
