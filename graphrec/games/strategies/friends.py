"""Generators whose features are the games of a player's friends, who are read with each request.

With identity weights, such a generator scores the friends' own games. With learned weights, it scores the games that go
with them, which makes up for how few friends most players have.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Sparse
from graphrec.domain.friends import Friends, NeighborItems
from graphrec.domain.reasons import Reason, create_reason
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import CandidateGenerator, vectorize_reason
from graphrec.games.interactions import Interactions
from graphrec.learning.friends import format_friend_count
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import get_entry_rows, get_value, replace_values
from graphrec.learning.sparse_products import compute_top_k_product, scale_matrix, to_csr32

SHARE_SHRINKAGE = 4
"""A share is computed as if the player had this many more friends, who own nothing."""
_LIFT_SHRINKAGE = 10
"""Added to a game's popularity where a share is divided by it."""
_SECOND_DEGREE_WEIGHT = 0.4
_PROFILE_LENGTH = 100
_BATCH_SIZE = 2000


@dataclass(frozen=True)
class FriendRegressionConfig:
    """Hyperparameters of the ridge regression from the friends' games to the player's own."""

    game_count: int = 1500
    """The most popular games are its inputs and its outputs. The cost is cubic in their number."""
    regularization: float = 5
    min_history_length: int = 3
    """A player with fewer games is no training example."""
    max_players: int = 20_000


_DEFAULT_CONFIG = FriendRegressionConfig()


@register_type("friend_generator")
@dataclass(frozen=True)
class FriendGenerator(CandidateGenerator):
    """A generator with [games, games] weights, whose query is a measure of the friends' games."""

    measure: str
    """A key of `_QUERY_BUILDERS`."""

    def build_query_matrix(self, interactions: Interactions) -> Sparse:
        """Return the measure, [players, games]. It is empty for a player without friends."""
        return interactions.compute_once(
            _QUERY_BUILDERS[self.measure] if interactions.players.friends else _build_zeros
        )

    @vectorize_reason
    def format_reasons(self, interactions: Interactions, row: int, feature: int, game: int) -> Reason:
        """Return the number of friends who own `game`, or else how it relates to the friends."""
        if count := get_value(interactions.compute_once(_build_counts), row, game):
            return format_friend_count(interactions.players, row, int(count))
        if get_value(interactions.compute_once(_build_second_degree_shares), row, game):
            return create_reason("friend_of_friend")
        return create_reason("friend_circle")


def fit_friend_shares(dataset: GameDataset) -> FriendGenerator | None:
    """Return the generator of the games that friends own, or None if no player has a friend."""
    return _create_identity_generator(dataset, "share")


def fit_second_degree_shares(dataset: GameDataset) -> FriendGenerator | None:
    """Return the generator of the games that friends of friends own, or None if no player has a friend."""
    return _create_identity_generator(dataset, "second degree")


def fit_friend_scorers(dataset: GameDataset, generators: dict[str, CandidateGenerator]) -> dict[str, FriendGenerator]:
    """Return the reranker's further features of friends, by name. There are none unless `generators` has friends."""
    if "friends" not in generators:
        return {}
    identity = _get_identity(dataset.interactions.game_count)
    inverse_popularity = scale_matrix(identity, row_factors=1 / (dataset.popularity + _LIFT_SHRINKAGE))
    scorers = {
        "friend count": FriendGenerator(identity, "count"),
        "friend recency": FriendGenerator(identity, "recency"),
        "friend lift": FriendGenerator(inverse_popularity, "share"),
        "similar friends": FriendGenerator(identity, "similar"),
    }
    if "confidence" in generators:
        scorers["friend confidence"] = FriendGenerator(generators["confidence"].weights, "profile")
    return scorers


def fit_friend_regression(
    dataset: GameDataset, config: FriendRegressionConfig = _DEFAULT_CONFIG
) -> FriendGenerator | None:
    """Return the generator with the weights `(P^T P + regularization I)^-1 P^T X`, pruned by magnitude.

    P is the players' profiles of their friends' games, and X their own games, both [players, games]. Return None if no
    player has both a friend and enough games.
    """
    interactions = dataset.interactions
    friends = dataset.players.friends
    if friends is None:
        return None
    rows = np.flatnonzero(friends.has_friends & (interactions.history_lengths >= config.min_history_length))
    if not len(rows):
        return None
    rows = np.random.default_rng(dataset.seed).permutation(rows)[: config.max_players]
    games = np.argsort(-dataset.popularity, kind="stable")[: config.game_count]
    batches = (dataset.players.select_rows(batch) for batch in np.array_split(rows, -(-len(rows) // _BATCH_SIZE)))
    profiles = sparse.vstack([_build_profiles(Interactions.from_players(batch)) for batch in batches], "csr")[:, games]
    gram = (profiles.T @ profiles).toarray() + config.regularization * np.eye(len(games), dtype=np.float32)
    weights = np.linalg.solve(gram, (profiles.T @ interactions.weight_matrix[rows][:, games]).toarray())
    np.put_along_axis(weights, np.argsort(-np.abs(weights), axis=1)[:, dataset.max_neighbors :], 0, axis=1)
    inputs, outputs = weights.nonzero()
    shape = (interactions.game_count, interactions.game_count)
    return FriendGenerator(
        to_csr32(sparse.csr_array((weights[inputs, outputs], (games[inputs], games[outputs])), shape)), "profile"
    )


def _create_identity_generator(dataset: GameDataset, measure: str) -> FriendGenerator | None:
    friends = dataset.players.friends
    if friends is None or not friends.has_friends.any():
        return None
    return FriendGenerator(_get_identity(dataset.interactions.game_count), measure)


@lru_cache(maxsize=2)
def _get_identity(size: int) -> Sparse:
    return to_csr32(sparse.eye_array(size))


@lru_cache(maxsize=2)
def _get_profile_weights(size: int) -> Sparse:
    return to_csr32(sparse.vstack([_get_identity(size), _SECOND_DEGREE_WEIGHT * _get_identity(size)]))


def _build_zeros(interactions: Interactions) -> Sparse:
    return interactions.build_matrix(np.zeros(len(interactions.scores)))


def _build_counts(interactions: Interactions) -> Sparse:
    """The number of friends who own each game."""
    return interactions.align_catalogue_matrix(_get_friends(interactions).friend_items.counts)


def _build_shares(interactions: Interactions) -> Sparse:
    """That number as a shrunk fraction of the friends."""
    return _shrink_shares(interactions, _get_friends(interactions).friend_items)


def _build_second_degree_shares(interactions: Interactions) -> Sparse:
    """The shrunk, weighted fraction of the friends of friends who own each game."""
    return _shrink_shares(interactions, _get_friends(interactions).second_degree_items)


def _build_recent_counts(interactions: Interactions) -> Sparse:
    """The number of friends who own each game, with old gains decayed."""
    friend_items = _get_friends(interactions).friend_items
    return _align_values(interactions, friend_items, friend_items.recency)


def _build_similar_shares(interactions: Interactions) -> Sparse:
    """The fraction of the friends who own each game, each weighted by the games that they share with the player."""
    friends = _get_friends(interactions)
    shares = friends.weigh_by_shared_items(interactions.players.holdings)
    return _align_values(interactions, friends.friend_items, shares)


def _build_profiles(interactions: Interactions) -> Sparse:
    """The highest sums of the shares of friends and of friends of friends."""
    shares = interactions.compute_once(_build_shares)
    second_degree_shares = interactions.compute_once(_build_second_degree_shares)
    if not second_degree_shares.nnz:
        return compute_top_k_product(shares, _get_identity(interactions.game_count), _PROFILE_LENGTH)
    # SciPy's sum would order a row's entries, and so break its ties, in a way that depends on the other rows.
    both_shares = sparse.hstack([shares, second_degree_shares], format="csr")
    return compute_top_k_product(both_shares, _get_profile_weights(interactions.game_count), _PROFILE_LENGTH)


def _get_friends(interactions: Interactions) -> Friends:
    assert interactions.players.friends
    return interactions.players.friends


def _shrink_shares(interactions: Interactions, neighbor_items: NeighborItems) -> Sparse:
    factors = neighbor_items.owner_counts / (neighbor_items.owner_counts + SHARE_SHRINKAGE)
    shares = neighbor_items.weights * factors[get_entry_rows(neighbor_items.counts)]
    return _align_values(interactions, neighbor_items, shares)


def _align_values(interactions: Interactions, neighbor_items: NeighborItems, values: Floats) -> Sparse:
    return interactions.align_catalogue_matrix(replace_values(neighbor_items.counts, values))


_QUERY_BUILDERS: dict[str, Callable[[Interactions], Sparse]] = {
    "count": _build_counts,
    "share": _build_shares,
    "second degree": _build_second_degree_shares,
    "recency": _build_recent_counts,
    "similar": _build_similar_shares,
    "profile": _build_profiles,
}
"""Each returns a [players, games] matrix. Stored models contain the keys."""
