"""Editions: items that `edition_of` joins into one family, of which a player needs only one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.conditions import ItemSets
from graphrec.domain.row_entries import list_row_entries
from graphrec.domain.trees import compute_closure
from graphrec.domain.vocabulary import ABSENT


@dataclass(frozen=True)
class Editions:
    """The edition families of a catalogue. A family is named by the index of its base item."""

    family: Ints
    """[items]: the base item at the end of the item's `edition_of` chain, which is the item itself if it has none."""
    members: Sparse
    """[families, items] of ones, for the families of two items or more."""
    bases: Sparse
    """[items, items] of ones: the item itself, and each item on its `edition_of` chain."""

    @classmethod
    def from_matrix(cls, edition_of: Sparse) -> Self:
        """Build from the [items, items] matrix of `edition_of` links, which has at most one entry in a row."""
        count = edition_of.shape[0]
        bases = sparse.eye_array(count, dtype=np.int64, format="csr") + compute_closure(edition_of)
        editions, ancestors = bases.nonzero()
        is_root = np.diff(edition_of.indptr)[ancestors] == 0
        family = np.arange(count)
        family[editions[is_root]] = ancestors[is_root]
        items = np.flatnonzero(np.bincount(family, minlength=count)[family] > 1)
        return cls(
            family, sparse.csr_array((np.ones(len(items), np.int64), (family[items], items)), bases.shape), bases
        )

    def find_extra_contents(self, contains: Sparse, is_durable: Mask) -> ItemSets:
        """Return what each edition contains beyond its family and the contents of its base item.

        Only durables are members of a set, while all contents are counted, so a set with a consumable is never held.
        """
        contents = compute_closure(contains).sign()
        editions, parts = (contents > contents[self.family]).nonzero()
        is_extra = self.family[editions] != self.family[parts]
        editions, parts = editions[is_extra], parts[is_extra]
        is_member = is_durable[parts]
        members = (np.ones(is_member.sum(), np.int64), (parts[is_member], editions[is_member]))
        return ItemSets(sparse.csr_array(members, contains.shape), np.bincount(editions, minlength=len(self.family)))

    def add_base_items(self, holdings: Sparse) -> Sparse:
        """Return the [players, items] `holdings` with each held edition also counted as its base items."""
        return holdings @ self.bases if (self.family[holdings.indices] != holdings.indices).any() else holdings

    def find_siblings(self, rows: Ints, items: Ints) -> tuple[Ints, Ints]:
        """Return a (row, item) pair for each other edition of each of `items`, with that item's entry of `rows`."""
        pairs, entries = list_row_entries(self.members, self.family[items])
        siblings = self.members.indices[entries]
        is_other = siblings != items[pairs]
        return rows[pairs[is_other]], siblings[is_other]

    def select_top_items(self, select: Callable[[Mask], tuple[Ints, Floats]], candidates: Mask) -> tuple[Ints, Floats]:
        """Return the result of `select` for `candidates`, [rows, items], with only the best edition of each family.

        `select` returns the top items and their scores, both [rows, n], best first and padded with `ABSENT`.
        """
        while True:
            top_items, top_values = select(candidates)
            rows, ranks = np.nonzero(top_items != ABSENT)
            items = top_items[rows, ranks]
            _, first_entries = np.unique(rows * len(self.family) + self.family[items], return_index=True)
            if len(first_entries) == len(items):
                return top_items, top_values
            candidates = candidates.copy()
            candidates[self.find_siblings(rows[first_entries], items[first_entries])] = False
