"""Similar items. The score of a candidate j for the source item i is a product of evidence:

    (1 + affinity[i, j] / floor) * product over the content views of (1 + cosine[i, j] ** power / floor) * prior[j]

A high score needs agreement between what players chose and what the catalogue says. A smaller floor gives its factor
more weight, and where one kind of evidence is missing, the others decide. Candidates are the source's neighbors by
affinity and by content, so a request's cost does not grow with the catalogue.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, get_row_indices
from graphrec.domain.event_types import INTEREST_TYPES
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.reasons import Reason, create_item_reason, create_reason
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.cold_start import exclude_negative_feedback
from graphrec.games.interactions import Interactions
from graphrec.learning.baselines import CATALOGUE_REASON, POPULAR_REASON
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse_products import compute_masked_product
from graphrec.learning.strategy import Scores
from graphrec.similarity.content import DESCRIPTIONS, EMBEDDINGS, TAGS, TITLES, VIEWS, ItemContent
from graphrec.similarity.families import ItemFamilies
from graphrec.similarity.sparse_rows import build_row_matrix, build_sparse_scores, get_matrix_row

FLOOR_NAMES = ("tag_floor", "title_floor", "description_floor", "embedding_floor", "affinity_floor")
"""The fields of `SimilarityConfig` that are floors, in the column order of `SimilarityCandidates.evidence`."""
_COSINE_POWERS = np.array([1, 1.5, 1, 2], np.float32)
"""By view. One shared word of a title, or a small cosine of embeddings, is mostly chance."""
_PLAY_RATE_SHRINKAGE = 3
_MIN_PLAY_FACTOR = 0.2
_PERSONAL_WEIGHT = 0.5
"""The candidate with the highest affinity to a player's items has its score multiplied by 1 plus this."""
_OWN_FAMILY_FACTOR = 0.5
_REPEATED_FAMILY_FACTOR = 1e-3
_MAX_FAMILY_CANDIDATES = 20
_POPULAR_QUANTILE = 0.9
"""A reason calls an item popular from this quantile of the owned items' owner counts on."""
_CONTENT_REASONS = (
    (TITLES, 0.3, "similar_title"),
    (DESCRIPTIONS, 0.1, "similar_description"),
    (EMBEDDINGS, 0.4, "similar_content"),
)
"""A view, the lowest cosine that is a reason, and the reason's code. For tags, an informative one must be shared."""


@register_type("similarity_config")
@dataclass(frozen=True)
class SimilarityConfig:
    """The floors of the score's factors, and the weight of popularity. Training chooses them."""

    affinity_floor: float = 0.02
    tag_floor: float = 0.05
    title_floor: float = 0.2
    description_floor: float = 0.05
    embedding_floor: float = 0.1
    popularity_power: float = 0.05
    """The prior has the factor `(owners + 1) ** popularity_power`."""

    @cached_property
    def floors(self) -> Floats:
        """The values of `FLOOR_NAMES`."""
        return np.array([getattr(self, name) for name in FLOOR_NAMES], np.float32)


class ItemUsage(NamedTuple):
    """The fields of `SimilarityModel` that have these names, for the live catalogue."""

    owner_counts: Floats
    played_counts: Floats
    hub_factors: Floats
    affinity: Sparse
    basket_affinity: Sparse
    lifted_pairs: Sparse


class SimilarityCandidates(NamedTuple):
    """The items that may be similar to `source`, and the inputs of their scores that no configuration changes."""

    source: int
    indices: Ints
    """[candidates], ascending."""
    cosines: Floats
    """[candidates, views], with NaN where either item lacks the view."""
    evidence: Floats
    """[candidates, views + 1]: the powers of the cosines, with none missing, and then the affinity."""


class SimilarItemScorer:
    """Scores the live catalogue by similarity to one item."""

    def __init__(
        self, items: Items, usage: ItemUsage, content: ItemContent, families: ItemFamilies, config: SimilarityConfig
    ) -> None:
        self.items = items
        self.usage = usage
        self.families = families
        self._content = content
        self._config = config
        self._prior_factors = _compute_play_factors(usage) * usage.hub_factors
        counts = usage.owner_counts[usage.owner_counts > 0]
        self._min_popular_count = np.quantile(counts, _POPULAR_QUANTILE) if len(counts) else np.inf

    def __call__(self, players: Players, eligible: Mask) -> Scores:
        """Return [players, items] scores of similarity to the item that each player chose last."""
        sources, interactions = _find_latest_items(players)
        values = np.full(eligible.shape, -np.inf, np.float32)
        allowed = np.ones(len(self.items), dtype=bool)
        for source in np.unique(sources[sources != ABSENT]).tolist():
            values[sources == source] = self.score_similar_items(source, allowed).values
        scores = Scores(values, lambda row, item: self.explain_similarity(int(sources[row]), item))
        return scores if interactions is None else exclude_negative_feedback(scores, interactions)

    def score_similar_items(self, source: int, allowed: Mask, player: Players | None = None) -> Scores:
        """Return the [1, items] scores of the `allowed` items, [items], for `source`, personalized for one `player`."""
        candidates = self.find_candidates(source, allowed)
        values = self.score_candidates(candidates, self._config)
        interactions = None
        if player is not None and len(player.events):
            interactions = Interactions.from_players(player) if self.items.are_games else None
            history = player.holdings.sign() if interactions is None else interactions.weight_matrix
            pattern = build_row_matrix(values, candidates.indices, len(self.items))
            affinities = compute_masked_product(history, self.usage.affinity, pattern).total
            values *= 1 + _PERSONAL_WEIGHT * affinities / (affinities.max(initial=0) or 1)
        indices, values = self.limit_families(candidates, values)

        def explain_score(item: int) -> list[Reason]:
            return self._list_reasons(source, item, candidates.cosines[candidates.indices.searchsorted(item)])

        scores = build_sparse_scores(values, indices, len(self.items), explain_score)
        return scores if interactions is None else exclude_negative_feedback(scores, interactions)

    def find_candidates(self, source: int, allowed: Mask) -> SimilarityCandidates:
        """Return the neighbors of `source` among the `allowed` items, [items], without its editions."""
        neighbors, affinities = get_matrix_row(self.usage.affinity, source)
        family = self.families.list_members(source)
        # A game can have more add-ons than the search returns neighbors.
        is_searched = allowed.copy()
        is_searched[family] = False
        family = family[np.argsort(-self.usage.owner_counts[family], kind="stable")]
        family = family[allowed[family]][:_MAX_FAMILY_CANDIDATES]
        indices = np.unique(np.concatenate([neighbors, family, self._content.find_neighbors(source, is_searched)]))
        evidence = np.zeros((len(indices), len(VIEWS) + 1), np.float32)
        evidence[indices.searchsorted(neighbors), -1] = affinities
        base_editions = self.families.base_edition
        is_retained = allowed[indices] & (base_editions[indices] != base_editions[source])
        indices, evidence = indices[is_retained], evidence[is_retained]
        cosines = self._content.compute_cosines(source, indices)
        evidence[:, :-1] = _impute_cosines(cosines**_COSINE_POWERS, evidence[:, -1] > 0)
        return SimilarityCandidates(source, indices, cosines, evidence)

    def score_candidates(self, candidates: SimilarityCandidates, config: SimilarityConfig) -> Floats:
        """Return the [candidates] scores, which are 1 for a candidate with no evidence and no prior."""
        priors = (self.usage.owner_counts[candidates.indices] + 1) ** config.popularity_power
        factors = 1 + candidates.evidence / config.floors
        return np.asarray(factors.prod(axis=1) * priors * self._prior_factors[candidates.indices])

    def limit_families(self, candidates: SimilarityCandidates, values: Floats) -> tuple[Ints, Floats]:
        """Return the indices and the scores of `candidates`, so that each family has one high score.

        The source's own family keeps only its best member, at half of its score. In another family, the base game
        takes the best score if it is a candidate, and the other members come after all the rest.
        """
        order = np.argsort(-values, kind="stable")
        indices, values = candidates.indices[order], values[order]
        bases = self.families.base_game[indices]
        is_own_family = bases == self.families.base_game[candidates.source]
        _, best_members, family_codes = np.unique(bases, return_index=True, return_inverse=True)
        representatives = best_members.copy()
        base_entries = np.flatnonzero((bases == indices) & ~is_own_family)
        representatives[family_codes[base_entries]] = base_entries
        limited_values = np.where(is_own_family, 0, values * _REPEATED_FAMILY_FACTOR)
        limited_values[representatives] = values[best_members] * np.where(
            is_own_family[representatives], _OWN_FAMILY_FACTOR, 1
        )
        return indices[limited_values > 0], limited_values[limited_values > 0]

    def explain_similarity(self, source: int, target: int) -> list[Reason]:
        """Return the reasons to show for `target` beside `source`. They name `source` only for a notable link."""
        return self._list_reasons(source, target, self._content.compute_cosines(source, np.array([target]))[0])

    def is_lifted(self, source: int, target: int) -> bool:
        """Return True if the players of `source` choose `target` well above its popularity."""
        return target in get_row_indices(self.usage.lifted_pairs, source)

    def explain_weak_link(self, source: int, target: int) -> Reason:
        """Return the reason for a `target` that has no notable link to `source`."""
        if self.usage.owner_counts[target] >= self._min_popular_count:
            return POPULAR_REASON
        has_affinity = target in get_row_indices(self.usage.affinity, source)
        return create_reason("same_players") if has_affinity else CATALOGUE_REASON

    def _list_reasons(self, source: int, target: int, cosines: Floats) -> list[Reason]:
        items = self.items
        reasons = []
        if self.is_lifted(source, target):
            code = "players_also_chose" if items.are_games else "buyers_also_chose"
            reasons.append(create_item_reason(code, items, source))
        if tags := self._content.list_shared_tags(source, target):
            reasons.append(create_item_reason("similar_tags", items, source, tags=tuple(tags)))
        reasons += [
            create_item_reason(code, items, source)
            for view, min_cosine, code in _CONTENT_REASONS
            if cosines[view] >= min_cosine
        ]
        if not reasons and self.families.base_game[source] == self.families.base_game[target]:
            return [create_item_reason("goes_with", items, source)]
        return reasons or [self.explain_weak_link(source, target)]


def _impute_cosines(cosines: Floats, has_affinity: Mask) -> Floats:
    """Replace NaN in [candidates, views] with the view's median over the candidates that have affinity, or else 0.

    Where other candidates have a cosine of tags, that of titles is a lower bound, because a series shares its tags.
    """
    is_missing = np.isnan(cosines)
    for view in np.flatnonzero(is_missing.any(axis=0)):
        known = np.sort(cosines[has_affinity & ~is_missing[:, view], view])
        cosines[is_missing[:, view], view] = known[len(known) // 2] if len(known) else 0
    if not is_missing[:, TAGS].all():
        np.maximum(cosines[:, TAGS], cosines[:, TITLES], out=cosines[:, TAGS], where=is_missing[:, TAGS])
    return cosines


def _compute_play_factors(usage: ItemUsage) -> Floats:
    """Return [items] in (0, 1]: lower for a game that few of its owners play, which is mostly an add-on or a gift."""
    if not usage.played_counts.any():
        return np.ones(len(usage.owner_counts))
    mean_rate = usage.played_counts.sum() / usage.owner_counts.sum()
    relative_rates = (usage.played_counts / mean_rate + _PLAY_RATE_SHRINKAGE) / (
        usage.owner_counts + _PLAY_RATE_SHRINKAGE
    )
    return np.asarray(np.minimum(relative_rates + _MIN_PLAY_FACTOR, 1))


def _find_latest_items(players: Players) -> tuple[Ints, Interactions | None]:
    """Return [players]: each one's latest item, or `ABSENT`. For games, also return the players' interactions."""
    if not players.items.are_games:
        events = players.history.find_events_by_type(INTEREST_TYPES)
        latest_events = players.find_latest_events(events[players.history.item[events] != ABSENT])
        return np.append(players.history.item, ABSENT)[latest_events], None
    interactions = Interactions.from_players(players)
    lengths = interactions.history_lengths
    games = np.append(interactions.game_indices[interactions.recency_order], ABSENT)
    return games[np.where(lengths > 0, lengths.cumsum() - lengths, ABSENT)], interactions
