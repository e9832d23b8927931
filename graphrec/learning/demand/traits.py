"""What sets an item's buyers apart from other buyers: the items that they had, those items' tags, and their roles.

A trait is an index into the catalogue's items, followed by its tags, and then by the roles.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.players import Players
from graphrec.domain.vocabulary import ABSENT, Vocabulary
from graphrec.learning.demand.columns import find_columns
from graphrec.learning.demand.events import GAME_SALE_TYPES
from graphrec.learning.demand.shrinkage import shrink_counts
from graphrec.learning.sparse import get_entry_rows

TRAIT_TYPES = GAME_SALE_TYPES | {"role"}
"""The event types from which traits are read."""
_MIN_DEVIANCE = 3
_MIN_BUYERS_WITH_TRAIT = 3
_MAX_TRAITS = 20


def list_traits(players: Players, roles: Vocabulary) -> tuple[Ints, Ints]:
    """Return the row index and the trait of each distinct (player, trait) pair. A row's traits ascend."""
    items = players.items
    gained = players.count_events(GAME_SALE_TYPES)
    tagged = gained @ items.tags.matrix
    tagged.sort_indices()
    role = players.role.get_codes_in(roles)
    role_rows = np.flatnonzero(role != ABSENT)
    rows = np.concatenate([get_entry_rows(gained), get_entry_rows(tagged), role_rows])
    offset = len(items) + len(items.tags.names)
    return rows, np.concatenate([gained.indices, len(items) + tagged.indices, offset + role[role_rows]])


class BuyerProfile(NamedTuple):
    """How many times likelier a player is to buy one item than the average buyer.

        likeness = base * (the lowest factor of the player's traits) + (the sum of the weights of the player's traits)

    Without the factors, it is a weighted mean, over the traits that the item's buyers have significantly often, of
    P(trait or its absence | buyer of the item) / P(the same | any buyer). So its mean over all buyers is 1. A factor is
    that ratio for a trait that they have significantly seldom.
    """

    base: float
    traits: Ints
    weights: Floats
    factors: Floats

    @classmethod
    def from_buyers(cls, buyers: Players, item: int, roles: Vocabulary, frequencies: Floats) -> Self:
        """Return the profile of the `buyers` of `item`, each as of just before their purchase.

        `frequencies`, [traits], is the fraction of all buyers who have each trait, or NaN if that is unknown.
        """
        counts = np.bincount(list_traits(buyers, roles)[1], minlength=len(frequencies))
        traits = np.flatnonzero(np.maximum(counts, len(buyers) * frequencies) >= _MIN_BUYERS_WITH_TRAIT)
        traits = traits[traits != item]
        expected = len(buyers) * frequencies[traits]
        estimates = shrink_counts(counts[traits], expected, 1 - frequencies[traits], _MIN_DEVIANCE)
        differences = (estimates - expected) / len(buyers)
        top = np.argsort(-abs(differences), kind="stable")[: min(_MAX_TRAITS, np.count_nonzero(differences))]
        prior, gain, loss = frequencies[traits[top]], np.maximum(differences[top], 0), np.minimum(differences[top], 0)
        terms = gain**3 / (gain @ gain or 1) / (1 - prior)  # The mean weighs each trait by the square of its gain.
        return cls(1 - float(terms.sum()), traits[top], terms / prior, 1 + loss / prior)


class BuyerProfiles(NamedTuple):
    """Several `BuyerProfile`s, as matrices."""

    roles: Vocabulary
    bases: Floats
    """[profiles]."""
    traits: Ints
    """The ascending traits of all the profiles."""
    weights: Floats
    factors: Floats
    """Both are [traits, profiles]."""

    @classmethod
    def from_profiles(cls, profiles: Sequence[BuyerProfile], roles: Vocabulary) -> Self:
        """Return the matrices of `profiles`, whose traits end with `roles`."""
        traits = np.unique(np.concatenate([np.empty(0, np.int64), *(profile.traits for profile in profiles)]))
        weights, factors = np.zeros((len(traits), len(profiles))), np.ones((len(traits), len(profiles)))
        for column, profile in enumerate(profiles):
            rows = traits.searchsorted(profile.traits)
            weights[rows, column], factors[rows, column] = profile.weights, profile.factors
        return cls(roles, np.array([profile.base for profile in profiles]), traits, weights, factors)

    def compute_likeness(self, players: Players) -> Floats:
        """Return [players, profiles]: the value of each profile for each player."""
        shape = len(players), len(self.bases)
        sums, factors = np.zeros(shape), np.ones(shape)
        if len(self.traits):
            rows, traits = list_traits(players, self.roles)
            indices, is_listed = find_columns(self.traits, traits)
            np.add.at(sums, rows[is_listed], self.weights[indices[is_listed]])
            np.minimum.at(factors, rows[is_listed], self.factors[indices[is_listed]])
        return np.asarray(self.bases * factors + sums)
