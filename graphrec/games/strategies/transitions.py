"""Sequential transitions: the games that players chose after each of this player's latest games.

C [games, games] counts ordered pairs: game j at k <= 10 positions after game i adds `0.85 ** (k - 1)` times both
interaction weights to C[i, j]. A pair with equal timestamps adds half of that in each direction. With n the
popularity plus a shrinkage term, and the default config,

    W[i, j] = (C + 0.3 C^T)[i, j] / (n[i] ** 0.5 * n[j] ** 0.2)

The scores are `history @ W`, where a game's weight is multiplied by 0.65 for each later game in the history.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Sparse
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import HistoryWeighting, ItemItemModel
from graphrec.games.interactions import Interactions
from graphrec.learning.sparse_products import (
    compute_top_k_product,
    normalize_row_sums,
    prune_rows,
    scale_matrix,
)
from graphrec.learning.strategy import Aggregate

# These define the aggregates, which are computed before any model is fitted, so they are not in the config.
_MAX_DISTANCE = 10
_DISTANCE_DECAY = 0.85


@dataclass(frozen=True)
class GameTransitionConfig:
    """Hyperparameters that convert transition counts to a model."""

    reverse_weight: float = 0.3
    shrinkage: float = 5
    source_popularity_power: float = 0.5
    target_popularity_power: float = 0.2
    position_decay: float = 0.65
    """As in `HistoryWeighting`."""


@dataclass(frozen=True)
class TwoStepTransitionConfig:
    """The number of transitions per game that each step of the two-step model follows."""

    first_step_top_k: int = 40
    second_step_top_k: int = 100


_DEFAULT_CONFIG = GameTransitionConfig()
_DEFAULT_TWO_STEP_CONFIG = TwoStepTransitionConfig()


def fit_transitions(dataset: GameDataset, config: GameTransitionConfig = _DEFAULT_CONFIG) -> ItemItemModel | None:
    """Return the transition model, or None if no history is ordered in time."""
    forward_counts = dataset.sum_aggregate(count_transitions, _MAX_DISTANCE)
    if not forward_counts.nnz:
        return None
    return build_transition_model(dataset, forward_counts + config.reverse_weight * forward_counts.T, config)


def fit_two_step_transitions(
    dataset: GameDataset, config: TwoStepTransitionConfig = _DEFAULT_TWO_STEP_CONFIG
) -> ItemItemModel | None:
    """Return the model `row_normalized(W) @ W` of the default W, which also scores pairs that were never observed."""
    one_step_model = dataset.compute_once(fit_transitions)
    if one_step_model is None:
        return None
    first_step = prune_rows(one_step_model.weights, config.first_step_top_k)
    first_step = normalize_row_sums(first_step)
    second_step = prune_rows(one_step_model.weights, config.second_step_top_k)
    weights = compute_top_k_product(first_step, second_step, dataset.max_neighbors, include_diagonal=False)
    return ItemItemModel(weights, one_step_model.history_weighting)


def build_transition_model(
    dataset: GameDataset, pair_counts: Sparse, config: GameTransitionConfig = _DEFAULT_CONFIG
) -> ItemItemModel:
    """Return the item-item model of `pair_counts` [games, games], normalized by popularity and pruned."""
    popularity = dataset.popularity + config.shrinkage
    row_factors = popularity**-config.source_popularity_power
    column_factors = popularity**-config.target_popularity_power
    weights = dataset.prune_weights(
        scale_matrix(pair_counts.tocsr(), row_factors=row_factors, column_factors=column_factors)
    )
    return ItemItemModel(weights, HistoryWeighting(position_decay=config.position_decay))


def count_transitions(interactions: Interactions, max_distance: int = _MAX_DISTANCE) -> Sparse:
    """Return C as [earlier game, later game]. It is empty if no player has games with two different timestamps."""
    pair_counts = sparse.csr_array((interactions.game_count, interactions.game_count), dtype=np.float32)
    if not interactions.recency_ranks.any():
        return pair_counts
    order = interactions.recency_order
    rows = interactions.player_indices[order]
    games = interactions.game_indices[order].astype(np.int32)
    times = interactions.timestamps[order]
    weights = interactions.compute_weights()[order]
    for distance in range(1, max_distance + 1):
        later = np.flatnonzero(rows[:-distance] == rows[distance:])
        earlier = later + distance
        values = weights[later] * weights[earlier] * np.float32(_DISTANCE_DECAY ** (distance - 1))
        is_tied = times[later] == times[earlier]
        values[is_tied] /= 2
        sources = np.append(games[earlier], games[later[is_tied]])
        targets = np.append(games[later], games[earlier[is_tied]])
        values = np.append(values, values[is_tied])
        pair_counts += sparse.csr_array((values, (sources, targets)), shape=pair_counts.shape)
    return pair_counts


AGGREGATES: tuple[Aggregate, ...] = (
    (count_transitions, (_MAX_DISTANCE,)),
    (count_transitions, (3,)),
    (count_transitions, (1,)),
)
"""The sums over players that this module and the reranker's feature scorers read."""
