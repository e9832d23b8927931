"""Families of games: a base game with its editions and add-ons, whether declared or inferred from titles."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Sparse, get_row_indices
from graphrec.domain.items import Items
from graphrec.domain.title_links import infer_title_links
from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.sparse import get_entry_rows

_CHAIN_DOUBLINGS = 3
"""A chain of links is followed for 2 ** 3 steps."""


@dataclass(frozen=True)
class ItemFamilies:
    """Each array is [items], and holds an item index. An item that has no such link holds its own index."""

    base_edition: Ints
    """The base game of which the item is an edition."""
    add_on_of: Ints
    """The game of which the item is an add-on."""
    base_game: Ints
    """The game at the end of the item's chain of edition and add-on links, which names its family."""

    @classmethod
    def from_items(cls, items: Items, owner_counts: Floats, trained_add_on_of: Ints) -> Self:
        """Return the families of the live `items`. A declared link takes precedence over an inferred one.

        `trained_add_on_of`, [items], has the links that co-ownership confirmed in training, and otherwise `ABSENT`.
        Props have only their declared editions: a prop that requires another is no add-on of it.
        """
        base_edition = items.editions.family
        indices = np.arange(len(items))
        if not items.are_games:
            return cls(base_edition, indices, base_edition)
        links = infer_title_links(items.names, owner_counts, lambda add_ons, _: np.zeros(len(add_ons)))
        add_on_of = np.where(trained_add_on_of == ABSENT, links.add_on_of, trained_add_on_of)
        add_on_of[get_entry_rows(items.requires)] = items.requires.indices
        is_declared = np.bincount(base_edition, minlength=len(items))[base_edition] > 1
        base_edition = _follow_links(
            np.where(is_declared | (links.edition_of == ABSENT), base_edition, links.edition_of)
        )
        add_on_of = np.where(add_on_of == ABSENT, indices, add_on_of)
        return cls(base_edition, add_on_of, _follow_links(np.where(base_edition == indices, add_on_of, base_edition)))

    def list_members(self, item: int) -> Ints:
        """Return the ascending indices of the family of `item`, which include `item`."""
        return get_row_indices(self._members, self.base_game[item])

    def list_add_ons(self, item: int) -> Ints:
        """Return the add-ons of `item` and of its other editions."""
        return get_row_indices(self._add_ons, self.base_edition[item])

    @cached_property
    def _members(self) -> Sparse:
        return _group_by_parent(self.base_game, np.arange(len(self.base_game)))

    @cached_property
    def _add_ons(self) -> Sparse:
        is_add_on = self.add_on_of != np.arange(len(self.add_on_of))
        return _group_by_parent(self.base_edition[self.add_on_of], np.flatnonzero(is_add_on))


def _group_by_parent(parents: Ints, children: Ints) -> Sparse:
    """Return [items, items], whose row p holds those of `children` whose entry in `parents`, [items], is p."""
    entries = (np.ones(len(children), np.int8), (parents[children], children))
    return sparse.csr_array(entries, shape=(len(parents), len(parents)))


def _follow_links(parents: Ints) -> Ints:
    for _ in range(_CHAIN_DOUBLINGS):
        parents = parents[parents]
    return parents
