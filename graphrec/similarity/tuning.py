"""What training chooses for similar items: the configuration, on held-out items, and the factors that limit hubs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Sparse
from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.sparse import count_column_entries
from graphrec.similarity.corrected_recall import CorrectedRecall, build_list_matrix, sample_sources
from graphrec.similarity.scorer import FLOOR_NAMES, SimilarItemScorer, SimilarityCandidates, SimilarityConfig

_LIST_LENGTH = 10
_MAX_SOURCES = 250
_MIN_PLAYERS = 30
_MIN_STANDARD_ERRORS = 2
"""A change must raise the mean by this many standard errors of the players' paired differences."""
_MAX_HUB_FRACTION = 0.1
"""An item is a hub if it is in more than this fraction of the lists, and in `_MAX_HUB_RATIO` times an even share."""
_MAX_HUB_RATIO = 3
_HUB_STEP = 0.8
_MAX_HUB_ITERATIONS = 8
_ALTERNATIVES = {
    "affinity_floor": (0.005, 0.01),
    "tag_floor": (0.025, 0.1),
    "title_floor": (0.1, 0.4),
    "description_floor": (0.02, 0.3),
    "embedding_floor": (0.03, 0.5),
    "popularity_power": (0.0,),
}
"""The values to try. Floors are bounded, as co-ownership alone also rewards games that were only sold in one bundle."""


class TuningResult(NamedTuple):
    """The chosen configuration, and its corrected recall at 10."""

    config: SimilarityConfig
    corrected_recall: float


def tune_config(scorer: SimilarItemScorer, libraries: Sparse, held_out: Sparse, seed: int) -> TuningResult | None:
    """Return the result of one pass of coordinate ascent on corrected recall, or None for too few players.

    `libraries` and `held_out` are [players, items], and `scorer` must have been fitted without `held_out`.
    """
    sources = sample_sources(libraries, _MAX_SOURCES, seed)
    metric = CorrectedRecall(libraries, held_out, scorer.usage.owner_counts, scorer.families.base_game, sources)
    if len(metric.player_indices) < _MIN_PLAYERS:
        return None
    candidates = _find_all_candidates(scorer, sources)

    def compute_values(config: SimilarityConfig) -> Floats:
        lists = [_select_top_items(scorer, entry, scorer.score_candidates(entry, config)) for entry in candidates]
        return metric.compute_values(np.array(lists))

    best_config = SimilarityConfig()
    best_values = compute_values(best_config)
    # The floor of evidence that no candidate has changes nothing.
    has_evidence = np.concatenate([entry.evidence for entry in candidates]).any(axis=0)
    unused_names = {FLOOR_NAMES[column] for column in np.flatnonzero(~has_evidence)}
    for name, alternatives in _ALTERNATIVES.items():
        if name in unused_names:
            continue
        for config in [replace(best_config, **{name: value}) for value in alternatives]:
            values = compute_values(config)
            differences = values - best_values
            if differences.mean() > _MIN_STANDARD_ERRORS * differences.std() / np.sqrt(len(differences)):
                best_config, best_values = config, values
    return TuningResult(best_config, float(best_values.mean()))


def fit_hub_factors(scorer: SimilarItemScorer, config: SimilarityConfig) -> Floats:
    """Return [items]: the factors of the scores that keep each item out of most of the popular items' lists.

    A hub is a near neighbor of very many items (Radovanovic et al., 2010). Lowering its score removes it first from
    the lists that it fits least.
    """
    owner_counts = scorer.usage.owner_counts
    factors = np.ones(len(owner_counts), np.float32)
    owned_items = np.argsort(-owner_counts, kind="stable")[: np.count_nonzero(owner_counts)]
    candidates = _find_all_candidates(scorer, owned_items[:_MAX_SOURCES])
    scores = [scorer.score_candidates(entry, config) for entry in candidates]
    max_list_count = len(candidates) * max(_MAX_HUB_FRACTION, _MAX_HUB_RATIO * _LIST_LENGTH / len(owned_items))
    for _ in range(_MAX_HUB_ITERATIONS):
        lists = [
            _select_top_items(scorer, entry, values * factors[entry.indices])
            for entry, values in zip(candidates, scores, strict=True)
        ]
        is_hub = count_column_entries(build_list_matrix(np.array(lists), len(factors))) > max_list_count
        if not is_hub.any():
            break
        factors[is_hub] *= _HUB_STEP
    return factors


def _find_all_candidates(scorer: SimilarItemScorer, sources: Ints) -> list[SimilarityCandidates]:
    allowed = np.ones(len(scorer.items), dtype=bool)
    return [scorer.find_candidates(source, allowed) for source in sources.tolist()]


def _select_top_items(scorer: SimilarItemScorer, candidates: SimilarityCandidates, scores: Floats) -> Ints:
    indices, values = scorer.limit_families(candidates, scores)
    top_items = np.full(_LIST_LENGTH, ABSENT)
    top_items[: len(indices)] = indices[np.argsort(-values, kind="stable")[:_LIST_LENGTH]]
    return top_items
