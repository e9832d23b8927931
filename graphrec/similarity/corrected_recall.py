"""The metric of similar-item lists: recall of held-out co-ownership, corrected for popularity.

A player u who has item i is shown i's list. With w[j] = (owners of j + 1) ** -0.5, the gain of a listed item j is

    gain[u, j] = w[j] / (sum of w over u's held-out items)    if j is held out for u, and otherwise 0.

The chance gain of j is its mean gain over the players who lack it, and is subtracted for each of them. A list that is
the same for every item, such as the most popular items, therefore has a mean of exactly zero.

Held-out items and listed items count by family: a game, its editions and its add-ons are one item, which a player who
has any of them cannot gain. So a list earns nothing by repeating a game.
"""

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Sparse
from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.sparse import binarize_matrix, count_column_entries, count_row_entries, replace_values
from graphrec.learning.sparse_products import (
    compute_masked_product,
    normalize_row_sums,
    scale_matrix,
    to_csr32,
)


class CorrectedRecall:
    """Scores the lists of some source items against the held-out items of the players who have those items."""

    def __init__(
        self, libraries: Sparse, held_out: Sparse, owner_counts: Floats, families: Ints, sources: Ints
    ) -> None:
        """`libraries` and `held_out` are [players, items]. `owner_counts` and `families` are [items].

        `families` holds each item's base item. `sources` are the items whose lists are scored, and a player who has
        none of them is omitted.
        """
        self._families = np.append(families, ABSENT)
        self.player_indices = np.flatnonzero(count_row_entries(libraries[:, sources]))
        self.source_weights = normalize_row_sums(binarize_matrix(libraries[self.player_indices][:, sources]))
        """[players, sources]: the weight of each source's list in a player's value."""
        membership = build_list_matrix(families[:, None], len(families))
        owned = binarize_matrix(libraries[self.player_indices] @ membership)
        gained = binarize_matrix(held_out[self.player_indices] @ membership) > owned
        gains = normalize_row_sums(scale_matrix(gained, column_factors=(owner_counts + 1) ** -0.5))
        self._chance_gains = gains.sum(axis=0) / np.maximum(owned.shape[0] - count_column_entries(owned), 1)
        # An owned item's entry cancels the chance gain, which `compute_values` subtracts for every listed item.
        self._gains = to_csr32(gains + scale_matrix(owned, column_factors=self._chance_gains))

    def compute_values(self, lists: Ints) -> Floats:
        """Return each player's corrected recall for `lists`, [sources, length], which are padded with `ABSENT`."""
        listed = build_list_matrix(self._families[lists], len(self._chance_gains))
        exposures = compute_masked_product(self.source_weights, listed, self._gains).total
        gains = replace_values(self._gains, self._gains.data * exposures).sum(axis=1)
        return np.asarray(gains - self.source_weights @ (listed @ self._chance_gains))


def build_list_matrix(lists: Ints, item_count: int) -> Sparse:
    """Return the binary [lists, items] matrix of `lists`, [lists, length], which are padded with `ABSENT`."""
    rows, ranks = np.nonzero(lists != ABSENT)
    entries = (np.ones(len(rows)), (rows, lists[rows, ranks]))
    return to_csr32(sparse.csr_array(entries, shape=(len(lists), item_count)).sign())


def sample_sources(libraries: Sparse, source_count: int, seed: int) -> Ints:
    """Return the sorted indices of at most `source_count` items, drawn in proportion to their owners in `libraries`."""
    owner_counts = count_column_entries(libraries)
    items = np.flatnonzero(owner_counts)
    keys = np.random.default_rng(seed).exponential(size=len(items)) / owner_counts[items]
    return np.sort(items[np.argsort(keys)[:source_count]])
