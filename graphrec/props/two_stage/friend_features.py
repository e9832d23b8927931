"""The reranker's candidates and features from the props that a player's friends bought."""

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.players import Players
from graphrec.learning.metrics import select_top_k
from graphrec.learning.sparse import get_entry_rows
from graphrec.props.two_stage.reranker import NamedPropFeatures, PropReranker, stack_features

FRIEND_FEATURE_NAMES = ("friend_log_count", "friend_share", "friend_log_recency")
_FRIEND_CANDIDATE_COUNT = 4
_MIN_REASON_LOG_ODDS = 0.05
"""Friends are a reason only if they raise a candidate's log-odds by this much."""


def build_friend_matrices(players: Players, rows: Ints) -> dict[str, Floats]:
    """Return a dense [rows, items] matrix for each of `FRIEND_FEATURE_NAMES`, from `NeighborItems`."""
    matrices = np.zeros((len(FRIEND_FEATURE_NAMES), len(players), len(players.items)), np.float32)
    if players.friends:
        counts, shares, recency, _ = players.friends.friend_items
        matrices[:, get_entry_rows(counts), counts.indices] = np.log1p(counts.data), shares, np.log1p(recency)
    return dict(zip(FRIEND_FEATURE_NAMES, matrices[:, rows], strict=True))


def add_friend_candidates(top_items: Ints, matrices: dict[str, Floats], is_allowed: Mask) -> Ints:
    """Return `top_items`, [players, k], followed by the other allowed props that most friends bought most recently."""
    is_candidate = is_allowed & (matrices["friend_log_count"] > 0)
    rows, ranks = np.nonzero(top_items >= 0)
    is_candidate[rows, top_items[rows, ranks]] = False
    values = matrices["friend_log_count"] + matrices["friend_log_recency"]
    return np.hstack([top_items, select_top_k(values, is_candidate, _FRIEND_CANDIDATE_COUNT)])


def find_raised_candidates(reranker: PropReranker, features: NamedPropFeatures) -> Ints:
    """Return the indices of the candidates whose log-odds would be lower if no friend had bought them."""
    indices = np.flatnonzero(features.get("friend_log_count", ()))
    if not len(indices):
        return indices
    matrix = stack_features(features, reranker.feature_names)[indices]
    matrix_without_friends = np.where(np.isin(reranker.feature_names, FRIEND_FEATURE_NAMES), 0, matrix)
    gains = reranker.predict_log_odds(matrix) - reranker.predict_log_odds(matrix_without_friends)
    return indices[gains >= _MIN_REASON_LOG_ODDS]
