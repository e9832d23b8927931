"""Items' requirements on a player, in forms that are fast to check for a large catalogue."""

from typing import NamedTuple

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse


class ItemSets(NamedTuple):
    """A set of items for each item."""

    members: Sparse
    """[members, items] of ones."""
    counts: Ints
    """[items]: the size of each item's set."""

    @classmethod
    def from_matrix(cls, matrix: Sparse) -> ItemSets:
        """Build from an [items, members] matrix whose stored entries are the members."""
        return cls(matrix.sign().T.tocsr(), np.diff(matrix.indptr))


class ItemMinimums(NamedTuple):
    """A minimum value for each item, stored as a small integer rank, which is much faster to compare than a float."""

    values: Floats
    """The distinct positive minimums, ascending."""
    ranks: Ints
    """[items]: the 1-based rank of each item's minimum in `values`, or 0 for no minimum."""

    @classmethod
    def from_minimums(cls, minimums: Floats) -> ItemMinimums:
        """Build from [items] minimums, where NaN or a value that is not positive means no minimum."""
        values = np.unique(minimums[minimums > 0])
        ranks = np.where(minimums > 0, values.searchsorted(minimums) + 1, 0)
        return cls(values, ranks.astype(np.min_scalar_type(len(values))))

    def find_unmet(self, player_values: Floats) -> tuple[Mask, Ints] | None:
        """Return [masks, items], True where a value is below the minimum, and the mask of each of `player_values`.

        NaN meets every minimum. Return None if every player meets all of them.
        """
        met_counts = self.values.searchsorted(player_values, side="right")
        if met_counts.min(initial=len(self.values)) == len(self.values):
            return None
        distinct_counts = np.bincount(met_counts).nonzero()[0]
        return distinct_counts.astype(self.ranks.dtype)[:, None] < self.ranks, distinct_counts.searchsorted(met_counts)
