"""Recent interest: the games that a player viewed, favourited or put in the cart, and does not own.

Such a game scores `implicit score / 5 / (1 + age in days / 3)`. The [games, games] weights are the identity.
"""

from dataclasses import dataclass
from itertools import repeat

from scipy import sparse

from graphrec.domain.arrays import Ints, Sparse
from graphrec.domain.event_types import OWNED
from graphrec.domain.reasons import Reason
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import CandidateGenerator
from graphrec.games.interactions import Interactions
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse_products import to_csr32

_HALF_WEIGHT_DAYS = 3


@register_type("recent_interest")
@dataclass(frozen=True)
class RecentInterestModel(CandidateGenerator):
    """A generator that recommends the unowned games of the player's own history."""

    def build_query_matrix(self, interactions: Interactions) -> Sparse:
        """Return the [players, games] scores of unowned games. The proxy of a new game gets none."""
        is_candidate = (interactions.scores < OWNED) & ~interactions.is_proxy
        return interactions.build_matrix(
            is_candidate * interactions.compute_weights() / (1 + interactions.age_days / _HALF_WEIGHT_DAYS)
        )

    def format_reasons(
        self, interactions: Interactions, rows: Ints, features: Ints, games: Ints
    ) -> list[Reason | None]:
        """Return reasons that name the player's interactions with the games."""
        return interactions.create_history_reasons(rows, features, repeat("history"))


def fit_recent_interest(dataset: GameDataset) -> RecentInterestModel | None:
    """Return the model, or None if every interaction in `dataset` is with an owned game."""
    if (dataset.interactions.scores == OWNED).all():
        return None
    return RecentInterestModel(to_csr32(sparse.eye_array(dataset.interactions.game_count)))
