"""Training of the reranker, and selection of the default model by NDCG on players outside its training set."""

import numpy as np

from graphrec.domain.durations import format_duration
from graphrec.games.calendar.launches import add_launch_floor
from graphrec.games.calendar.training import train_by_calendar
from graphrec.games.cold_start import GameScorer
from graphrec.games.generator import CandidateGenerator
from graphrec.games.hybrids.content_blend import add_content_scores, estimate_niche_weight
from graphrec.games.hybrids.weighted import WeightedHybrid
from graphrec.games.strategies.content import fit_content_model
from graphrec.games.strategies.sequence import GameSequenceModel
from graphrec.games.two_stage.candidates import fit_candidate_generators, fit_cosine_model, fit_feature_scorers
from graphrec.games.two_stage.features import GameFeatureBuilder
from graphrec.games.two_stage.reranker import (
    DEFAULT_RERANKER_CONFIG,
    GameReranker,
    GameRerankerConfig,
    GameRerankerDataset,
    build_examples,
    build_new_player_examples,
    fit_regression_and_trees,
    fit_reranker_trees,
)
from graphrec.games.two_stage.selection import (
    GameModelSelection,
    GameValidationBatch,
    compute_validation_ndcg,
    find_best_model,
)
from graphrec.games.two_stage.training_run import GameTrainingRun
from graphrec.games.two_stage.validation import ValidationFold
from graphrec.learning.gbdt import BoostedTrees, fit_classifier
from graphrec.learning.memory import release_free_memory


def train_reranker(run: GameTrainingRun) -> GameReranker | None:
    """Return the reranker, or None if there is too little data. It is trained once for each `run`."""
    return run.compute_once(train_and_validate_reranker).rerankers.get("stacked")


def fit_default_model(run: GameTrainingRun) -> GameScorer | None:
    """Return the best collaborative model, blended with content, and with a lower bound for launches.

    If no games co-occur, return the content model, or None if it would only repeat the fallback by tags.
    """
    if scorer := _select_collaborative_model(run):
        niche_weight = estimate_niche_weight(run.tuning_fold) if run.calendar and run.tuning_fold else 1
        return add_launch_floor(run.dataset, add_content_scores(run.dataset, scorer, niche_weight))
    items = run.players.items
    return fit_content_model(run.dataset) if (items.has_description | items.has_embedding).any() else None


def _select_collaborative_model(run: GameTrainingRun) -> GameScorer | None:
    """Return the personalized model with the highest validation NDCG, and record the results in `run`.

    Without validation players, return the cosine item-item model, or None if no games co-occur.
    """
    selection = run.compute_once(train_and_validate_reranker)
    mean_ndcg, best_name = selection.mean_ndcg, selection.best_name
    if best_name is None:
        run.notes.append("Too few players have games to hold out, so the default uses shared players.")
        return fit_cosine_model(run.dataset)
    run.validation_ndcg = mean_ndcg[best_name]
    if run.calendar:
        run.horizon = run.calendar.horizon
        run.notes.append(
            f"Times are real, so the default is trained and judged on the {format_duration(run.horizon)} "
            f"after each of {run.fold_count} earlier dates."
        )
    if not selection.rerankers:
        run.notes.append("There is too little data for a ranker, so the default is the best simple method.")
    ranked_names = sorted(mean_ndcg, key=lambda name: -mean_ndcg[name])
    run.notes.append(
        f"The default for games is {best_name}, chosen from {', '.join(ranked_names)} "
        f"on {selection.list_count:,} validation lists."
    )
    if best_name in selection.rerankers:
        return selection.rerankers[best_name]
    return run.weighted_hybrid if best_name == "weighted" else run.generators[best_name]


def train_and_validate_reranker(
    run: GameTrainingRun, config: GameRerankerConfig = DEFAULT_RERANKER_CONFIG
) -> GameModelSelection:
    """Return the rerankers, with the validation NDCG of them, the weighted hybrid and the baseline generators."""
    if run.calendar:
        return train_by_calendar(run, config)
    if not run.validation_fold:
        return GameModelSelection()
    feature_scorers = fit_feature_scorers(run.dataset, run.generators)
    examples, batches = _build_training_set(run, feature_scorers, config)
    if not batches:
        return GameModelSelection()
    rerankers = {}
    if np.count_nonzero(examples.labels) >= config.min_positives:
        run.progress("Fitting the games reranker")
        feature_builder = GameFeatureBuilder.from_dataset(
            run.dataset, run.weighted_hybrid, feature_scorers, run.sequence_stages.final_model
        )
        if feature_builder.embeddings:
            trees, regression = fit_regression_and_trees(examples, run.budget_seconds, run.seed)
        else:
            trees, regression = fit_reranker_trees(examples, run.budget_seconds, run.seed, config), None
        del examples
        new_player_trees = _fit_new_player_trees(run, feature_scorers, config)
        feature_names = batches[0].candidates.feature_names
        rerankers["stacked"] = GameReranker(feature_builder, trees, feature_names, new_player_trees, regression)
    ndcg = compute_validation_ndcg(batches, rerankers)
    return GameModelSelection.from_ndcg(rerankers, ndcg, find_best_model(ndcg))


def _build_training_set(
    run: GameTrainingRun, feature_scorers: dict[str, CandidateGenerator], config: GameRerankerConfig
) -> tuple[GameRerankerDataset, list[GameValidationBatch]]:
    """Return the examples and validation batches. Each fold's first stage is refitted without its held-out games."""
    rng = np.random.default_rng(run.dataset.seed + 1)
    is_validation_player = rng.random(len(run.dataset.players)) < config.validation_fraction
    example_parts: list[GameRerankerDataset] = []
    validation_batches = []

    def add_fold(index: int, fold: ValidationFold) -> None:
        """Append the fold's examples and batches. Its feature builder is local, so it is freed before the next."""
        feature_builder = _fit_feature_builder(run, fold, feature_scorers, run.sequence_stages.get_fold_model(index))
        is_validation_row = is_validation_player[fold.player_indices]
        for batch in fold.select_players(np.flatnonzero(~is_validation_row)).batches:
            if sum(len(part.labels) for part in example_parts) < config.max_examples:
                example_parts.append(build_examples(feature_builder, batch, rng, config))
        validation_rows = np.flatnonzero(is_validation_row)[: config.max_validation_players_per_fold]
        for batch in fold.select_players(validation_rows).batches:
            validation_batches.append(GameValidationBatch.from_fold(feature_builder, batch))

    for index, fold in enumerate(run.iter_folds()):
        run.progress("Building validation folds for the games reranker", index, run.fold_count)
        release_free_memory()
        add_fold(index, fold)
    return GameRerankerDataset.concatenate(example_parts), validation_batches


def _fit_new_player_trees(
    run: GameTrainingRun, feature_scorers: dict[str, CandidateGenerator], config: GameRerankerConfig
) -> BoostedTrees | None:
    """Return the trees for new players who have friends, or None if their folds have too few positives."""
    parts = []
    for fold in run.iter_new_player_folds():
        run.progress("Learning what friends show of a new player")
        feature_builder = _fit_feature_builder(run, fold, feature_scorers, run.sequence_stages.empty_model)
        parts += [build_new_player_examples(feature_builder, batch) for batch in fold.batches]
    if sum(np.count_nonzero(labels) for _, labels in parts) < config.min_positives:
        return None
    features, labels = map(np.concatenate, zip(*parts, strict=True))
    return fit_classifier(features, labels, config.new_player_gbdt, run.dataset.seed)


def _fit_feature_builder(
    run: GameTrainingRun,
    fold: ValidationFold,
    feature_scorers: dict[str, CandidateGenerator],
    sequence: GameSequenceModel | None,
) -> GameFeatureBuilder:
    """Return the first stage, refitted without the held-out games of `fold`."""
    generators = fit_candidate_generators(fold.dataset, run.generators)
    return GameFeatureBuilder.from_fold(
        fold, WeightedHybrid(generators, run.generator_weights), feature_scorers, sequence
    )
