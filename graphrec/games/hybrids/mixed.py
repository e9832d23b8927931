"""The mixed hybrid: a round-robin interleaving of several generators' top lists, without duplicates.

With m members, the game at rank r (from 0) of member k scores `1 / (1 + r * m + k)`, and keeps its highest score.
"""

from dataclasses import dataclass

import numpy as np

from graphrec.domain.arrays import Ints, Mask
from graphrec.domain.reasons import Reason
from graphrec.games.generator import CandidateGenerator
from graphrec.games.interactions import Interactions
from graphrec.games.strategies import content, non_personalized
from graphrec.games.two_stage.training_run import GameTrainingRun
from graphrec.learning.batch_reasons import BatchReasons, explain_by_source
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import get_entry_rows
from graphrec.learning.sparse_products import compute_row_ranks, compute_top_k_product
from graphrec.learning.strategy import Scores

_GAMES_PER_MEMBER = 100
_GENERATOR_NAMES = ("transitions", "slim", "searches", "recent", "trending")


@register_type("mixed_hybrid")
@dataclass(frozen=True)
class MixedHybrid:
    """Interleaves the lists of `members`, in their order."""

    members: tuple[CandidateGenerator, ...]

    def __call__(self, interactions: Interactions, eligible: Mask) -> Scores:
        """Return [players, games] scores: the reciprocal of each game's first position in the interleaving."""
        member_count = len(self.members)
        values = np.full(eligible.shape, -np.inf, np.float32)
        queries = [member.build_query_matrix(interactions) for member in self.members]
        for index, member in enumerate(self.members):
            top_scores = compute_top_k_product(queries[index], member.weights, _GAMES_PER_MEMBER, eligible)
            coordinates = get_entry_rows(top_scores), top_scores.indices
            positions = 1 + compute_row_ranks(top_scores) * member_count + index
            values[coordinates] = np.maximum(values[coordinates], 1 / positions)

        def explain_scores(rows: Ints, games: Ints) -> list[list[Reason]]:
            sources = (np.rint(1 / values[rows, games].astype(np.float64)).astype(np.int64) - 1) % member_count
            functions = [member.bind_reasons(interactions, queries[index]) for index, member in enumerate(self.members)]
            return explain_by_source(functions, sources, rows, games)

        return Scores(values, BatchReasons(explain_scores))


def fit_mixed_hybrid(run: GameTrainingRun) -> MixedHybrid | None:
    """Return the hybrid of the members that have data, or None if none has."""
    dataset = run.dataset
    members = [
        *map(run.generators.get, _GENERATOR_NAMES),
        content.fit_category_popularity(dataset),
        non_personalized.fit_editors_picks(dataset),
    ]
    return MixedHybrid(tuple(filter(None, members))) if any(members) else None
