"""The sequence model's part in the first stage: the candidates that it proposes, and its features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix, compute_row_offsets
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.interactions import Interactions
from graphrec.games.strategies.sequence import GameSequenceModel
from graphrec.learning.metrics import select_top_k
from graphrec.learning.sparse import get_entry_rows, replace_values
from graphrec.learning.sparse_products import (
    add_short_rows,
    compute_dot_products,
    compute_reciprocal,
    compute_row_ranks,
)

SEQUENCE_LIFT = "sequence/lift"
"""The feature that holds a logit less the game's log prior."""
SEQUENCE_RANK = "sequence/rank"
_PROPOSAL_COUNT = 50
_MAX_PROPOSABLE_GAMES = 16_000
"""Only the games with the most players are proposed, so that a list's cost does not grow with the catalogue."""
_COMPARED_GAME_COUNT = 2
_MIN_LOGIT = -50
_UNSCORED_RANK = 1000


@dataclass(frozen=True)
class EncodedHistories:
    """A batch of players, as the sequence model reads them."""

    sequence: GameSequenceModel
    columns: Ints
    offsets: Ints
    """As `GameSequenceModel.build_sequences` returns them."""
    vectors: Floats
    """[players, rank]"""

    @classmethod
    def from_interactions(cls, sequence: GameSequenceModel, interactions: Interactions) -> Self:
        """Return the histories of `interactions`, encoded by `sequence`."""
        columns, offsets = sequence.build_sequences(interactions)
        return cls(sequence, columns, offsets, sequence.model.encode_histories(columns, offsets))

    def add_candidates(self, scores: Sparse, eligible: Mask) -> Sparse:
        """Return `scores`, [players, games], with a stored zero for each of the model's top games that it lacks."""
        games = self.sequence.column_games[:_MAX_PROPOSABLE_GAMES]
        is_allowed = eligible.take(games, axis=1)
        is_allowed[np.diff(self.offsets) == 0] = False
        top_columns = select_top_k(
            self.sequence.model.compute_logits(self.vectors, len(games)), is_allowed, _PROPOSAL_COUNT
        )
        rows, ranks = np.nonzero(top_columns != ABSENT)
        offsets = compute_row_offsets(rows, len(eligible))
        proposals = build_csr_matrix(
            np.zeros(len(rows), np.float32), games[top_columns[rows, ranks]], offsets, eligible.shape[1]
        )
        return add_short_rows(scores, proposals)

    def build_features(self, candidates: Sparse) -> dict[str, Floats | Ints]:
        """Return the features of the stored entries of `candidates`, [players, games], by name.

        They are constant for the games that the model cannot score: those without a column, or in the history.
        """
        model = self.sequence.model
        rows, columns = get_entry_rows(candidates), self.sequence.game_columns[candidates.indices]
        lengths = np.diff(self.offsets)
        history_keys = np.repeat(np.arange(len(lengths)), lengths) * len(model.embeddings) + self.columns
        is_scored = (columns != ABSENT) & (lengths[rows] > 0)
        is_scored &= ~np.isin(rows * len(model.embeddings) + columns, history_keys)
        scored_columns = np.where(is_scored, columns, ABSENT)
        lifts = compute_dot_products(self.vectors, model.embeddings, rows, scored_columns)
        logits = np.where(is_scored, lifts + model.log_prior[columns], _MIN_LOGIT).clip(_MIN_LOGIT, -_MIN_LOGIT)
        log_totals = np.log(np.bincount(rows, np.exp(logits))[rows])
        norms = model.embedding_norms[columns]
        features: dict[str, Floats | Ints] = {
            SEQUENCE_LIFT: lifts,
            "sequence/logit": logits,
            "sequence/log_probability": np.where(is_scored, logits - log_totals, _MIN_LOGIT),
            SEQUENCE_RANK: np.where(is_scored, compute_row_ranks(replace_values(candidates, logits)), _UNSCORED_RANK),
            "sequence/cosine": lifts * compute_reciprocal(norms),
        }
        for lag in range(1, _COMPARED_GAME_COUNT + 1):
            has_game = lengths >= lag
            vectors = np.zeros_like(self.vectors)
            vectors[has_game] = model.embeddings[self.columns[self.offsets[1:][has_game] - lag]]
            products = compute_dot_products(vectors, model.embeddings, rows, scored_columns)
            vector_norms = np.sqrt(np.vecdot(vectors, vectors))
            features[f"sequence/cosine_at_lag_{lag}"] = products * compute_reciprocal(norms * vector_norms[rows])
        return features
