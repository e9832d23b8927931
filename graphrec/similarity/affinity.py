"""Affinity: how much more often two items go together than their popularity explains.

With C the [items, items] pair counts, d their row sums, and n the items' own counts,

    affinity[i, j] = (C[i, j] - d[i] d[j] / sum(d)) / sqrt((n[i] + shrinkage) (n[j] + shrinkage))

The subtracted term is the expected count if each item kept its number of pairs and partners were drawn at random
(Newman, 2006). It covers both an item's popularity and its players' library sizes. Only positive values are kept.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Sparse
from graphrec.domain.events import UNDATED
from graphrec.domain.players import Players
from graphrec.games.aggregates import GramFactors, compute_max_row_entries, compute_pruned_sum
from graphrec.games.lift import LiftedPairs, sum_weights_by_stratum
from graphrec.learning.sparse import get_entry_rows, replace_values
from graphrec.learning.sparse_products import prune_rows, scale_matrix, to_csr32
from graphrec.props.cutoffs import find_purchases

_SHRINKAGE = 20
_MAX_NEIGHBORS = 200


def compute_affinity(pair_counts: Sparse, item_counts: Floats) -> Sparse:
    """Return the [items, items] affinity of `pair_counts`, which has no diagonal. Each row keeps its largest values."""
    degrees = pair_counts.sum(axis=1).astype(np.float32)
    expected = degrees[get_entry_rows(pair_counts)] * (degrees / (degrees.sum() or 1))[pair_counts.indices]
    factors = (item_counts + _SHRINKAGE) ** -0.5
    excess = scale_matrix(replace_values(pair_counts, pair_counts.data - expected), factors, factors)
    return prune_rows(excess, min(_MAX_NEIGHBORS, compute_max_row_entries(item_counts) // 2 + 1))


class BasketCounts(NamedTuple):
    """Sums over some baskets."""

    pair_counts: Sparse
    """[items, items]: the baskets that have both items."""
    item_counts: Floats
    """[items]"""
    stratum_sums: Floats
    """The item counts by basket size, as `sum_weights_by_stratum` returns them."""

    @classmethod
    def from_baskets(cls, baskets: Sparse) -> BasketCounts:
        """Count the binary [baskets, items] matrix `baskets`."""
        return cls._sum_terms([GramFactors(baskets, baskets)], sum_weights_by_stratum(baskets))

    def add_counts(self, other: BasketCounts) -> BasketCounts:
        """Return the counts of both sets of baskets."""
        return self._sum_terms([self.pair_counts, other.pair_counts], self.stratum_sums + other.stratum_sums)

    def compute_affinity(self) -> Sparse:
        """Return the [items, items] affinity within a basket."""
        return compute_affinity(self.pair_counts, self.item_counts)

    def find_lifted_pairs(self) -> LiftedPairs:
        """Return the pairs in which the first item's baskets have the second well above its popularity."""
        return LiftedPairs.from_counts(self.pair_counts, self.item_counts, self.stratum_sums, _MAX_NEIGHBORS)

    @classmethod
    def _sum_terms(cls, terms: list[GramFactors | Sparse], stratum_sums: Floats) -> BasketCounts:
        item_counts = stratum_sums[:, :-1].sum(axis=0).astype(np.float32)
        pair_counts = compute_pruned_sum(terms, np.sqrt(item_counts + 1), compute_max_row_entries(item_counts))
        return cls(pair_counts, item_counts, stratum_sums)


def build_baskets(players: Players, max_gap: float = np.inf) -> Sparse:
    """Return the binary [baskets, items] matrix of purchases. By default, a basket is all that one player bought.

    A new basket starts where a player bought nothing for more than `max_gap` microseconds.
    """
    items, gaps = _list_purchase_gaps(players)
    baskets = np.cumsum(~(gaps <= max_gap)) - 1
    shape = (baskets.max(initial=-1) + 1, len(players.items))
    return to_csr32(sparse.csr_array((np.ones(len(items)), (baskets, items)), shape=shape).sign())


def compute_median_gap(players: Players) -> float:
    """Return the median time between a player's consecutive purchases in microseconds, or infinity for none."""
    _, gaps = _list_purchase_gaps(players)
    gaps = gaps[~np.isnan(gaps)]
    return float(np.median(gaps)) if len(gaps) else np.inf


def _list_purchase_gaps(players: Players) -> tuple[Ints, Floats]:
    """Return each purchase's item and its time since the previous one: NaN for a player's first, and 0 if undated."""
    rows, events = find_purchases(players)
    times = players.events.time[events]
    gaps = np.where(times == UNDATED, 0.0, np.diff(times, prepend=0))
    return players.history.item[events], np.where(np.diff(rows, prepend=-1) == 0, gaps, np.nan)
