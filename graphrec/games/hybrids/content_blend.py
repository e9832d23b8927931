"""The default's last step, which adds content where co-ownership has no evidence.

    score = collaborative score * discount + content scores

The content scores are those of `strategies/niche.py`, for the player's games that have few players, and those of
`strategies/unsold.py`, for games that have none. The discount is 1 unless the player's whole history has few other
players. Then the collaborative scores are little more than popularity, so it nears 0, except for a game with evidence.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.reasons import Reason
from graphrec.games.calendar.trend import get_demand_trend
from graphrec.games.cold_start import GameScorer
from graphrec.games.dataset import GameDataset
from graphrec.games.generator import CandidateGenerator
from graphrec.games.interactions import Interactions
from graphrec.games.strategies import friends, niche, recent, searches
from graphrec.games.strategies.unsold import UnsoldTrainer
from graphrec.games.two_stage.validation import ValidationFold
from graphrec.learning.batch_reasons import BatchReasons, explain_by_source
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import filter_entries, get_entry_rows, replace_values
from graphrec.learning.sparse_products import (
    add_short_rows,
    compute_masked_product,
    compute_top_k_product,
    gather_entries,
)
from graphrec.learning.sparse_scores import SparseScores
from graphrec.learning.strategy import ReasonFunction, Scores

_CANDIDATES_PER_GENERATOR = 50
_MIN_DISCOUNT = 0.02
_NICHE_PRIOR_COUNT = 5
"""The number of imagined held-out games that only the content neighbors found."""


class _BlendTerm(NamedTuple):
    scores: Sparse
    reasons: ReasonFunction


def _explain_by_largest_term(terms: list[_BlendTerm], rows: Ints, games: Ints) -> list[list[Reason]]:
    sources = np.array([gather_entries(term.scores, rows, games) for term in terms]).argmax(axis=0)
    return explain_by_source([term.reasons for term in terms], sources, rows, games)


@register_type("content_blend")
@dataclass(frozen=True)
class ContentBlend:
    """A collaborative scorer, whose scores are on about the scale of probabilities, and the content generators."""

    collaborative_scorer: GameScorer
    intent_generators: tuple[CandidateGenerator, ...]
    """The generators of the player's own views, searches and friends, whose games are never discounted."""
    niche_neighbors: niche.NicheNeighborModel
    proxy_neighbors: niche.ProxyNeighborModel
    unsold_pairs: CandidateGenerator | None
    """Its product is the square of the score."""
    unsold_terms: CandidateGenerator | None
    """Used only for a player who is eligible for no game with players."""
    has_players: Mask
    """[games]"""
    niche_weight: float = 1
    """From 0 to 1. It multiplies the scores of `niche_neighbors`, and the scarcity behind the discount."""

    def __call__(self, interactions: Interactions, eligible: Mask) -> Scores:
        """Return sparse [players, games] scores. Each is explained by its largest term."""
        collaborative = self.collaborative_scorer(interactions, eligible)
        evidence = self.niche_neighbors.get_entry_evidence(interactions)
        has_niche_game = bool(evidence.min(initial=np.inf) < niche.MAX_EVIDENCE)
        discounted_scores = collaborative.to_sparse(eligible)
        if has_niche_game:
            discounted_scores = self._discount_scores(discounted_scores, interactions, evidence)
        terms = [_BlendTerm(discounted_scores, collaborative.reasons)]
        for generator, queries in self._iter_content_queries(interactions, eligible, discounted_scores, has_niche_game):
            if queries.nnz:
                scores = compute_top_k_product(queries, generator.weights, _CANDIDATES_PER_GENERATOR, eligible)
                if generator is self.unsold_pairs:
                    scores.data **= 0.5
                elif generator is self.niche_neighbors:
                    scores.data *= self.niche_weight
                terms.append(_BlendTerm(scores, generator.bind_reasons(interactions, queries)))

        reasons = BatchReasons(partial(_explain_by_largest_term, terms))
        return SparseScores(reduce(add_short_rows, (term.scores for term in terms)), reasons)

    def _iter_content_queries(
        self, interactions: Interactions, eligible: Mask, scores: Sparse, has_niche_game: bool
    ) -> Iterator[tuple[CandidateGenerator, Sparse]]:
        generators = (
            self.niche_neighbors if has_niche_game else None,
            self.unsold_pairs,
            self.proxy_neighbors if interactions.is_proxy.any() else None,
        )
        for generator in filter(None, generators):
            yield generator, generator.build_query_matrix(interactions)
        if self.unsold_terms and not (has_sold_game := self._find_rows_with_sold_games(eligible, scores)).all():
            queries = self.unsold_terms.build_query_matrix(interactions)
            yield self.unsold_terms, filter_entries(queries, ~has_sold_game[get_entry_rows(queries)])

    def _find_rows_with_sold_games(self, eligible: Mask, scores: Sparse) -> Mask:
        """Return [players]: True where a game with players is eligible. One among `scores` saves the search."""
        has_sold_game = np.bincount(get_entry_rows(scores), self.has_players[scores.indices], len(eligible)) > 0
        for row in np.flatnonzero(~has_sold_game).tolist():
            has_sold_game[row] = (eligible[row] & self.has_players).any()
        return has_sold_game

    def _discount_scores(self, scores: Sparse, interactions: Interactions, evidence: Floats) -> Sparse:
        scarcity = niche.compute_scarcity(interactions.sum_by_player(evidence)) * (interactions.history_lengths > 0)
        if not scarcity.any():
            return scores
        operands = [(model.build_query_matrix(interactions), model.weights) for model in self.intent_generators]
        if interactions.lifted_pairs:
            operands.append((interactions.weight_matrix, interactions.lifted_pairs.weights))
        discounts = np.maximum(1 - self.niche_weight * scarcity, _MIN_DISCOUNT).astype(np.float32)[
            get_entry_rows(scores)
        ]
        for queries, weights in operands:
            discounts[compute_masked_product(queries, weights, scores).total > 0] = 1
        return replace_values(scores, scores.data * discounts)


def add_content_scores(dataset: GameDataset, scorer: GameScorer, niche_weight: float = 1) -> GameScorer:
    """Return the blend of `scorer` with content, or `scorer` if no two games have informative content in common."""
    niche_neighbors = niche.fit_niche_neighbors(dataset)
    if niche_neighbors is None:
        return scorer
    intent_generators = (
        dataset.compute_once(recent.fit_recent_interest),
        dataset.compute_once(searches.fit_search_model),
        dataset.compute_once(friends.fit_friend_shares),
    )
    unsold_trainer = UnsoldTrainer(dataset)
    return ContentBlend(
        scorer,
        tuple(filter(None, intent_generators)),
        niche_neighbors,
        niche.fit_proxy_neighbors(dataset),
        unsold_trainer.fit_pair_model(),
        unsold_trainer.fit_term_model(),
        dataset.popularity > 0,
        niche_weight,
    )


def estimate_niche_weight(fold: ValidationFold) -> float:
    """Return the likeliest `ContentBlend.niche_weight` for the held-out games of a fold by date.

    In some stores, the player of an obscure game next takes one like it, and in others what everyone takes. So the
    model is a mixture of the content neighbors and the forecast. Without such players, the weight is 1.
    """
    model = niche.fit_niche_neighbors(fold.dataset)
    if model is None:
        return 1
    queries = model.build_query_matrix(fold.interactions)
    rows = get_entry_rows(fold.relevance)
    content_scores = compute_masked_product(queries, model.weights, fold.relevance).total
    content_totals = (queries @ model.weights.sum(axis=1))[rows]
    forecast = get_demand_trend(fold.dataset).forecast[fold.relevance.indices]
    return fit_mixture_weight(content_scores, content_totals, forecast)


def fit_mixture_weight(content_scores: Floats, content_totals: Floats, forecast: Floats) -> float:
    """Return the likeliest w, where a game has the probability `w * score + (1 - w * total) * forecast`.

    Each array is [held-out games]. A total is the sum of the content scores of that game's player.
    """
    weights = np.linspace(0, 1, 101)[1:]
    mixtures = weights[:, None] * (content_scores - content_totals * forecast) + forecast
    likelihoods = np.log(mixtures.clip(min=1e-12))  # Rounding can take a total above 1.
    return float(weights[np.argmax(likelihoods.sum(axis=1) + _NICHE_PRIOR_COUNT * np.log(weights))])
