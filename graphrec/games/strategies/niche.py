"""Content neighbors of the games in a history that have too few players for co-ownership to be evidence.

With e[i] the other players of game i in multiples of a threshold, and share[i] its fraction of the player's interest:

    score[j] = sum over i of share[i] / (1 + e[i] ** 2) * P(j | i)

P(j | i) falls with j's rank among i's nearest games by content, and sums to at most 1.
"""

from dataclasses import dataclass
from itertools import repeat

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Sparse
from graphrec.domain.reasons import Reason
from graphrec.games.content_similarity import ContentKind, find_main_kinds
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import CandidateGenerator, HistoryWeighting
from graphrec.games.interactions import Interactions
from graphrec.games.strategies.content import ContentNeighborModel
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import filter_entries, replace_values
from graphrec.learning.sparse_products import compute_reciprocal, compute_row_ranks, prune_rows, scale_matrix, to_csr32


@dataclass(frozen=True)
class NicheConfig:
    """Hyperparameters of the content neighbors of games with few players."""

    evidence_players: float = 15
    """With this many other players, a game's content and its co-ownership count equally."""
    evidence_fraction: float = 0.02
    """In a small store, that threshold is this fraction of the players instead."""
    neighbor_count: int = 40
    popularity_power: float = 0.05
    """Neighbors are ordered by `cosine * (1 + popularity) ** this`."""
    rank_offset: float = 4
    """The probability of the neighbor at rank r (from 0) is proportional to `1 / (r + this)`."""
    full_weight_cosine: float = 0.3
    """A neighbor with a lower cosine has a proportionally lower probability."""


_DEFAULT_CONFIG = NicheConfig()
MAX_EVIDENCE = 4
"""From this many times the threshold of other players on, content has no weight."""


def compute_scarcity(evidence: Floats) -> Floats:
    """Return `1 / (1 + evidence ** 2)`, the weight of content against co-ownership, or 0 where that is negligible."""
    return (evidence < MAX_EVIDENCE) / (1 + evidence**2)


@register_type("niche_neighbors")
@dataclass(frozen=True, kw_only=True)
class NicheNeighborModel(ContentNeighborModel):
    """A generator whose query is each game's share of the player's interest, times the scarcity of its players."""

    evidence: Floats
    """[games]: the number of other players who have a second game, in multiples of the threshold."""

    def get_entry_evidence(self, interactions: Interactions) -> Floats:
        """Return the evidence for each entry of `interactions`. A game that was added after training has none."""
        return np.asarray(self.evidence[interactions.game_indices] * ~interactions.is_proxy)

    def build_query_matrix(self, interactions: Interactions) -> Sparse:
        """Return the [players, games] query matrix."""
        shares = _compute_interest_shares(interactions, self.history_weighting.decay_rate)
        return interactions.build_matrix(shares * compute_scarcity(self.get_entry_evidence(interactions)))


@register_type("proxy_neighbors")
@dataclass(frozen=True)
class ProxyNeighborModel(CandidateGenerator):
    """A generator that recommends the proxy of a game added after training, which is that game's nearest neighbor."""

    def build_query_matrix(self, interactions: Interactions) -> Sparse:
        """Return [players, games]: each proxy's share of the player's interest."""
        return interactions.build_matrix(interactions.is_proxy * _compute_interest_shares(interactions))

    def format_reasons(
        self, interactions: Interactions, rows: Ints, features: Ints, games: Ints
    ) -> list[Reason | None]:
        """Return reasons that name the new games."""
        return interactions.create_history_reasons(rows, features, repeat("history_content"))


def fit_niche_neighbors(dataset: GameDataset, config: NicheConfig = _DEFAULT_CONFIG) -> NicheNeighborModel | None:
    """Return the model, or None if no two games have informative content in common."""
    similarity = dataset.item_features.content_similarity
    popularity = dataset.popularity
    priors = (1 + popularity) ** config.popularity_power
    cosines = dataset.item_features.content_neighbors
    neighbors = prune_rows(scale_matrix(cosines, column_factors=priors), config.neighbor_count)
    kinds = find_main_kinds(similarity.compute_partial_cosines(neighbors))
    is_similar = kinds != ContentKind.UNINFORMATIVE
    neighbors = filter_entries(neighbors, is_similar)
    if not neighbors.nnz:
        return None
    confidences = np.minimum(neighbors.data / priors[neighbors.indices] / config.full_weight_cosine, 1)
    probabilities = confidences * _compute_rank_probabilities(config)[compute_row_ranks(neighbors)]
    threshold = min(config.evidence_players, config.evidence_fraction * dataset.player_count)
    return NicheNeighborModel(
        to_csr32(replace_values(neighbors, probabilities)),
        HistoryWeighting(dataset.decay_rate),
        kinds=kinds[is_similar],
        evidence=np.maximum(dataset.co_owner_counts - 1, 0) / np.float32(threshold),
    )


def fit_proxy_neighbors(dataset: GameDataset, config: NicheConfig = _DEFAULT_CONFIG) -> ProxyNeighborModel:
    """Return the model, in which a proxy is a little more probable than its own nearest neighbor."""
    probability = _compute_rank_probabilities(config)[0] * config.rank_offset / (config.rank_offset - 1)
    return ProxyNeighborModel(to_csr32(probability * sparse.eye_array(len(dataset.popularity))))


def _compute_rank_probabilities(config: NicheConfig) -> Floats:
    weights = 1 / (np.arange(config.neighbor_count) + config.rank_offset)
    return np.asarray(weights / weights.sum())


def _compute_interest_shares(interactions: Interactions, decay_rate: float = 0) -> Floats:
    interest = interactions.compute_interest(decay_rate)
    return np.asarray(interest * compute_reciprocal(interactions.sum_by_player(interest))[interactions.player_indices])
