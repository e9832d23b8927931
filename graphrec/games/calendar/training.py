"""Training and selection of the default by the calendar.

The folds are taken from the earliest date on. Each one's first stage is fitted on the events up to its date, with the
hybrid weights that the folds before it gave. The rerankers are fitted on the earlier folds, compared with the simpler
models on the latest ones, and then fitted again on all of them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphrec.domain.arrays import Floats
from graphrec.games.calendar.regression import CalendarRegression
from graphrec.games.generator import CandidateGenerator
from graphrec.games.hybrids.weighted import MemberScores, WeightedHybrid, fit_member_weights, score_members
from graphrec.games.two_stage.candidates import fit_candidate_generators, fit_feature_scorers
from graphrec.games.two_stage.features import GameFeatureBuilder
from graphrec.games.two_stage.reranker import (
    GameReranker,
    GameRerankerConfig,
    GameRerankerDataset,
    build_examples,
    fit_reranker_trees,
    sample_examples,
)
from graphrec.games.two_stage.selection import (
    GameModelSelection,
    GameValidationBatch,
    compute_validation_ndcg,
    find_best_model,
)
from graphrec.games.two_stage.training_run import GameTrainingRun
from graphrec.games.two_stage.validation import ValidationFold
from graphrec.learning.memory import release_free_memory

_BLEND_NAME = "blend"
_TREE_CONFIG = GameRerankerConfig(
    total_learning_rate=7, max_learning_rate=0.25, max_leaves=10, min_leaf_rows=200, l2_regularization=50
)
"""The trees are small, as the lists of one date share each game's sampling noise in that window."""


@dataclass(frozen=True)
class CalendarConfig:
    """Hyperparameters of training by the calendar."""

    validation_fraction: float = 0.3
    """The fraction of the folds, the latest and at least one, on which models are compared."""
    max_validation_players: int = 4000
    weight_fold_count: int = 3
    """The number of preceding folds on which a fold's hybrid weights are fitted."""
    max_weight_players: int = 600
    """Of each such fold."""
    hybrid_fraction: float = 0.4
    """In the blend. The hybrid's weights come from the latest window alone, so it follows a change first."""


_DEFAULT_CONFIG = CalendarConfig()


def train_by_calendar(
    run: GameTrainingRun, reranker_config: GameRerankerConfig, config: CalendarConfig = _DEFAULT_CONFIG
) -> GameModelSelection:
    """Return the regression, the trees that are boosted from it, their blend with the hybrid, and the results."""
    feature_scorers = fit_feature_scorers(run.dataset, run.generators)
    earlier_parts, later_parts, batches = _build_training_set(run, feature_scorers, reranker_config, config)
    builder = GameFeatureBuilder.from_dataset(
        run.dataset, run.weighted_hybrid, feature_scorers, run.sequence_stages.final_model
    )
    names = batches[0].candidates.feature_names

    def fit_rerankers(parts: Sequence[GameRerankerDataset]) -> dict[str, GameReranker]:
        if not sum(len(part.labels) for part in parts):
            return {}
        examples = GameRerankerDataset.concatenate(parts)
        regression = CalendarRegression.fit(names, examples.features, *examples.get_choice_arrays())
        rerankers = {"regression": GameReranker(builder, None, names, regression=regression)}
        if np.count_nonzero(examples.labels) >= reranker_config.min_positives:
            trees = fit_reranker_trees(examples, run.budget_seconds, run.seed, _TREE_CONFIG, regression)
            rerankers["stacked"] = GameReranker(builder, trees, names, regression=regression)
        blend_base = rerankers.get("stacked", rerankers["regression"])
        return rerankers | {_BLEND_NAME: replace(blend_base, hybrid_fraction=config.hybrid_fraction)}

    run.progress("Fitting the games reranker")
    ndcg = compute_validation_ndcg(batches, fit_rerankers(earlier_parts))
    return GameModelSelection.from_ndcg(fit_rerankers([*earlier_parts, *later_parts]), ndcg, _select_model(ndcg))


def _select_model(ndcg: Mapping[str, Floats]) -> str:
    """Return the best model if it leads the blend by over two standard errors, and otherwise the blend.

    A few dates are a small sample, on which one of many models often leads by chance.
    """
    best_name = find_best_model(ndcg)
    if _BLEND_NAME not in ndcg:
        return best_name
    gains = ndcg[best_name] - ndcg[_BLEND_NAME]
    return best_name if gains.mean() > 2 * gains.std() / np.sqrt(len(gains)) else _BLEND_NAME


def _build_training_set(
    run: GameTrainingRun,
    feature_scorers: dict[str, CandidateGenerator],
    reranker_config: GameRerankerConfig,
    config: CalendarConfig,
) -> tuple[list[GameRerankerDataset], list[GameRerankerDataset], list[GameValidationBatch]]:
    """Return the examples of the earlier folds, those of the latest folds, and the latter's validation batches."""
    rng = np.random.default_rng(run.seed + 1)
    validation_fold_count = max(int(config.validation_fraction * run.fold_count), 1)
    earlier_parts: list[GameRerankerDataset] = []
    later_parts: list[GameRerankerDataset] = []
    batches = []
    member_scores: list[MemberScores] = []

    def add_fold(index: int, fold: ValidationFold) -> None:
        """Append the fold's examples and batches. Its feature builder is local, so it is freed before the next."""
        sequence = run.sequence_stages.get_fold_model(run.fold_count - 1 - index)
        generators = fit_candidate_generators(fold.dataset, run.generators)
        # Only the earliest fold, which validates nothing, has its hybrid weights fitted on its own window.
        preceding_scores = member_scores[-config.weight_fold_count :]
        member_scores.append(score_members(generators, fold.sample_players(config.max_weight_players)))
        weights, _ = fit_member_weights(list(generators), preceding_scores or member_scores)
        builder = GameFeatureBuilder.from_fold(fold, WeightedHybrid(generators, weights), feature_scorers, sequence)
        is_later = index >= run.fold_count - validation_fold_count
        validation_count = min(config.max_validation_players // validation_fold_count, len(fold)) if is_later else 0
        for batch in fold.sample_players(validation_count).batches:
            batches.append(GameValidationBatch.from_fold(builder, batch))
            later_parts.append(sample_examples(batches[-1].candidates, batch, rng, reranker_config))
        for batch in fold.select_players(np.arange(validation_count, len(fold))).batches:
            (later_parts if is_later else earlier_parts).append(build_examples(builder, batch, rng, reranker_config))

    for index, fold in enumerate(run.iter_calendar_folds()):
        run.progress("Building validation folds for the games reranker", index, run.fold_count)
        release_free_memory()
        if fold:
            add_fold(index, fold)
    release_free_memory()
    return earlier_parts, later_parts, batches
