"""The `user-cf` and `item-cf` baselines: cosine nearest neighbors over purchases, with time decay.

Similarities are cosines between rows, or between columns, of the binary [players, props] purchase matrix. They are
weighted by recency[u, i] = 1 / (1 + |t - t0|), where t is u's latest purchase of i and time is in horizons. t0 is the
end of the log for a training player, and the current time of a player who is being scored.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphrec.domain.arrays import Floats, Sparse
from graphrec.learning.knn import find_cosine_neighbors
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import sample_rows
from graphrec.learning.sparse_products import compute_dense_product, compute_top_k_product, normalize_rows, to_csr32
from graphrec.learning.strategy import Model, mask_nonpositive_scores
from graphrec.props.baselines.baskets import Baskets, PurchaseDataset


@dataclass(frozen=True)
class PropKnnConfig:
    """The hyperparameters of both kNN baselines."""

    neighbor_count: int = 50
    max_peer_entries: int = 100_000
    """User kNN stores a sample of buyers with about this many entries at most."""


_DEFAULT_CONFIG = PropKnnConfig()


@register_type("prop_user_knn")
@dataclass(frozen=True)
class PropUserKnn:
    """score[u, i] = the sum over u's neighbors v of cosine(u, v) * recency[v, i]."""

    peer_recency: Sparse
    """[peers, props]: the recency matrix of a sample of buyers, shuffled and without their ids."""
    neighbor_count: int

    def __call__(self, baskets: Baskets) -> Floats:
        """Return [players, props] scores, with minus infinity where no neighbor bought the prop."""
        similarities = compute_top_k_product(normalize_rows(baskets.purchased), self._unit_peers, self.neighbor_count)
        return mask_nonpositive_scores(compute_dense_product(similarities, self.peer_recency))

    @cached_property
    def _unit_peers(self) -> Sparse:
        """[props, peers]: each peer's purchases, as a column of unit length."""
        return to_csr32(normalize_rows(self.peer_recency.sign()).T)


@register_type("prop_item_knn")
@dataclass(frozen=True)
class PropItemKnn:
    """score[u, i] = the sum over i's neighbors j of cosine(i, j) * recency[u, j]."""

    similarities: Sparse
    """[props, props]: column i holds the cosines of prop i's neighbors."""

    def __call__(self, baskets: Baskets) -> Floats:
        """Return [players, props] scores, with minus infinity where the player bought none of the prop's neighbors."""
        return mask_nonpositive_scores(compute_dense_product(baskets.recency, self.similarities))


def fit_user_knn(dataset: PurchaseDataset, config: PropKnnConfig = _DEFAULT_CONFIG) -> Model:
    """Return the fitted `user-cf` baseline."""
    recency = dataset.baskets.recency
    sampled_rows = sample_rows(recency, config.max_peer_entries, dataset.seed)
    peer_rows = np.random.default_rng(dataset.seed).permutation(sampled_rows)
    scorer = PropUserKnn(to_csr32(recency[peer_rows]), config.neighbor_count)
    return dataset.build_model(scorer, "similar_purchases")


def fit_item_knn(dataset: PurchaseDataset, config: PropKnnConfig = _DEFAULT_CONFIG) -> Model:
    """Return the fitted `item-cf` baseline."""
    similarities = find_cosine_neighbors(to_csr32(dataset.baskets.purchased.T), None, config.neighbor_count)
    return dataset.build_model(PropItemKnn(to_csr32(similarities.T)), "often_bought_with")
