"""Fits the two-stage model by stacking.

Buyers are split into folds, and a first stage is fitted without each held-out fold. Its predictions for that fold train
the calibration and the reranker. The final first stage has those MLPs, one more MLP fitted on all players, and the
first fold's MIML, trained further on all players. With much data, it has one MLP, which is trained further as MIML is.
"""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import chain, starmap
from typing import NamedTuple

import lightgbm  # noqa: F401  Imported here, so that threadpoolctl can limit its threads.
import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.eligibility import compute_eligibility
from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.concatenation import concatenate_batches
from graphrec.learning.memory import release_free_memory
from graphrec.learning.metrics import compute_ndcg
from graphrec.progress import Progress
from graphrec.props.cold_start import build_content_features
from graphrec.props.cutoffs import find_purchases
from graphrec.props.dataset import PropDataset
from graphrec.props.features.encoder import iter_batches
from graphrec.props.features.states import INELIGIBLE
from graphrec.props.features.upgrades import fit_pagerank
from graphrec.props.miml.learner import MimlSgdTrainer, MimlWeights, sample_steps
from graphrec.props.miml.variants import MimlEnsemble
from graphrec.props.two_stage.calibration import PropCalibration
from graphrec.props.two_stage.config import FOLD_COUNT, PropTrainingConfig
from graphrec.props.two_stage.features import PropCandidates, PropFeatureBuilder
from graphrec.props.two_stage.first_stage import FirstStageModel, FirstStageScorer
from graphrec.props.two_stage.friend_features import FRIEND_FEATURE_NAMES
from graphrec.props.two_stage.mlp import Mlp
from graphrec.props.two_stage.mlp_training import MlpConfig, fit_mlp
from graphrec.props.two_stage.model import TwoStagePropModel
from graphrec.props.two_stage.propensity import PurchasePropensity, encode_propensity_features
from graphrec.props.two_stage.recent_demand import apply_recent_demand
from graphrec.props.two_stage.reranker import PropReranker, PropRerankerConfig, stack_features

_VALIDATION_LIST_LENGTH = 5
_MAX_CALIBRATION_ENTRIES = 600_000
_MIN_CALIBRATION_ROWS = 100
_MAX_POPUP_SAMPLE_SIZE = 2_000
_VALIDATION_STRIDE = 12
"""One held-out buyer in this many is also held out from the reranker, to validate the whole model."""


def fit_two_stage_model(
    dataset: PropDataset, config: PropTrainingConfig, seed: int, pool: Executor, progress: Progress
) -> tuple[TwoStagePropModel, float]:
    """Return the two-stage model and its NDCG on validation buyers. Its MIML is plain MIMLfast, on all players."""
    progress("Training MIML and the networks")
    release_free_memory()
    trainer = _FirstStageTrainer(dataset, config, seed)
    folds = range(config.held_out_fold_count)
    miml_trainers = [trainer.create_miml_trainer(fold) for fold in folds]
    first_mlp_future = pool.submit(trainer.select_mlp_config)
    pending_miml_weights = pool.map(trainer.fit_fold_miml, miml_trainers, folds)
    propensity_future = pool.submit(_fit_propensity, dataset, config, seed)
    mlp_config, first_mlp = first_mlp_future.result()
    mlps = [first_mlp, *pool.map(partial(trainer.fit_fold_mlp, mlp_config), folds[1:])]
    miml_weights = list(pending_miml_weights)
    calibration = trainer.fit_calibration(mlps)
    propensity = propensity_future.result()

    progress("Training the ranker")
    fold_models = [trainer.build_model(fold, [mlps[fold]], calibration, miml_weights[fold]) for fold in folds]
    second_stage_future = pool.submit(_fit_second_stage, dataset, trainer, fold_models, propensity, config, seed)
    mlp_future = pool.submit(trainer.fit_final_mlps, mlp_config, mlps)
    miml_future = pool.submit(trainer.fit_fold_miml, miml_trainers[0], None)
    first_stage = trainer.build_model(None, mlp_future.result(), calibration, miml_future.result())
    first_stage = apply_recent_demand(first_stage, dataset)
    second_stage = second_stage_future.result()
    model = TwoStagePropModel(first_stage, second_stage.reranker, propensity, second_stage.popup_threshold)
    return model, second_stage.validation_ndcg


class _FirstStageTrainer:
    """Fits the first stage's parts without one fold of buyers. A `fold` of None holds out no player."""

    def __init__(self, dataset: PropDataset, config: PropTrainingConfig, seed: int) -> None:
        self._dataset = dataset
        self._config = config
        self._seed = seed
        self._content_features = build_content_features(dataset.players.items)[dataset.label_items]
        shuffled_buyers = np.random.default_rng(seed).permutation(dataset.buyer_indices)
        self.shuffle_indices = np.full(len(dataset.players), -1)
        """[players]: each buyer's index in a random order, or -1. The fold is this index modulo `FOLD_COUNT`."""
        self.shuffle_indices[shuffled_buyers] = np.arange(len(shuffled_buyers))

    def select_mlp_config(self) -> tuple[MlpConfig, Mlp]:
        """Return the config with the lowest logistic loss on the first fold, and its MLP for that fold.

        Where few buyers choose noisily, a full run memorizes them and ranks worse than popularity does.
        """
        fits = [(mlp_config, self.fit_fold_mlp(mlp_config, 0)) for mlp_config in self._config.list_mlp_configs()]
        rows = self._sample_held_out_rows(0, self._compute_max_rows(fold_count=1))
        signs = 1 - 2 * self._dataset.labels[rows].toarray()
        is_eligible = self._dataset.states[rows] != INELIGIBLE
        return min(fits, key=lambda fit: np.logaddexp(0, signs * self._predict_rows(fit[1], rows))[is_eligible].sum())

    def fit_fold_mlp(self, mlp_config: MlpConfig, fold: int | None, initial_mlp: Mlp | None = None) -> Mlp:
        """Return an MLP fitted on the positive cutoffs outside `fold`, from `initial_mlp` or from random weights."""
        rows = np.flatnonzero(self._dataset.is_positive & ~self._get_fold_rows(fold))
        seed = self._seed + (FOLD_COUNT if fold is None else fold)
        return fit_mlp(self._dataset, self._content_features, rows, mlp_config, seed, initial_mlp)

    def fit_final_mlps(self, mlp_config: MlpConfig, fold_mlps: list[Mlp]) -> list[Mlp]:
        """Return the MLPs that serve: `fold_mlps` and one for all players, or with a warm start only that one."""
        if self._config.uses_warm_start:
            return [self.fit_fold_mlp(self._config.build_warm_start_config(), None, fold_mlps[0])]
        return [*fold_mlps, self.fit_fold_mlp(mlp_config, None)]

    def create_miml_trainer(self, fold: int) -> MimlSgdTrainer:
        """Return an untrained MIML trainer, seeded by `fold`."""
        dataset = self._dataset
        rng = np.random.default_rng([self._seed, fold])
        return MimlSgdTrainer(
            dataset.bags, len(dataset.label_items), self._config.build_miml_config(dataset.labeled_bags), rng
        )

    def fit_fold_miml(self, trainer: MimlSgdTrainer, fold: int | None) -> MimlWeights:
        """Run half of MIML's epochs outside `fold`. The same `trainer` can then run the other half on all players."""
        labeled_bags = self._dataset.labeled_bags
        bag_weights = (labeled_bags.is_labeled & ~self._get_fold_rows(fold)).astype(np.float64)
        epochs = self._config.build_miml_config(labeled_bags).epochs / 2
        steps = sample_steps(labeled_bags.labels, bag_weights, epochs, trainer.rng)
        return trainer.fit_weights(labeled_bags.labels, steps, burn_in=0.0 if fold is None else 0.5)

    def fit_calibration(self, mlps: list[Mlp]) -> PropCalibration:
        """Return the calibration of each fold's MLP on its held-out players. `mlps` is in fold order."""
        dataset = self._dataset
        max_rows = self._compute_max_rows(len(mlps))
        rows_by_fold = [self._sample_held_out_rows(fold, max_rows) for fold in range(len(mlps))]
        log_odds = list(map(self._predict_rows, mlps, rows_by_fold, strict=True))
        rows = np.concatenate(rows_by_fold)
        is_eligible = dataset.states[rows] != INELIGIBLE
        return PropCalibration.fit(np.vstack(log_odds), is_eligible, dataset.labels[rows].toarray() > 0)

    def build_model(
        self, fold: int | None, mlps: list[Mlp], calibration: PropCalibration, miml_weights: MimlWeights
    ) -> FirstStageModel:
        """Return a first stage with these parts, and with sales counts and PageRank from outside `fold`."""
        dataset = self._dataset
        items = dataset.players.items
        is_training_player = ~self._get_fold_players(fold)
        players = dataset.players.select_rows(np.flatnonzero(is_training_player))
        _, purchase_events = find_purchases(players)
        sales_counts = np.bincount(players.history.item[purchase_events], minlength=len(items)).astype(np.float64)
        # Scaled up to all buyers, so that the reranker sees the same scale in training and in serving.
        is_buyer = self.shuffle_indices >= 0
        sales_counts *= is_buyer.sum() / is_buyer[is_training_player].sum()
        return FirstStageModel(
            encoder_state=dataset.encoder_state,
            mlps=tuple(mlps),
            calibration=calibration,
            miml=MimlEnsemble((miml_weights,)),
            pagerank=fit_pagerank(players, dataset.encoder_state.vocabulary.props),
            sales_counts=sales_counts[dataset.label_items],
            maturities=dataset.maturities[dataset.label_items],
        )

    def iter_held_out_candidates(self, fold: int, model: FirstStageModel) -> Iterator[PropCandidates]:
        """Yield batches of candidates for the cutoffs of `fold`, built as in serving. `rows` index the cutoffs."""
        items = self._dataset.players.items
        scorer = FirstStageScorer(model, items)
        friends = self._dataset.cutoffs.players.friends
        feature_builder = PropFeatureBuilder(scorer, items, friends is not None and bool(friends.has_friends.any()))
        held_out_rows = self._sample_held_out_rows(fold, self._config.max_reranker_cutoffs)
        for batch in iter_batches(len(held_out_rows), items):
            rows = held_out_rows[batch]
            players = self._dataset.cutoffs.players.select_rows(rows)
            features = scorer.encoder.encode_players(players, players.now)
            is_launched = players.now[:, np.newaxis] >= self._dataset.launch_times
            is_eligible = compute_eligibility(players) & is_launched & (self._dataset.maturities > 0)
            scores = scorer.score_items(features, is_eligible, self._dataset.time_buckets[rows])
            candidates = feature_builder.build_candidates(features, scores, is_eligible)
            yield candidates._replace(rows=rows[candidates.rows])

    def _compute_max_rows(self, fold_count: int) -> int:
        """Return how many held-out rows of each of `fold_count` folds are scored for every label."""
        return max(_MAX_CALIBRATION_ENTRIES // len(self._dataset.label_items) // fold_count, _MIN_CALIBRATION_ROWS)

    def _predict_rows(self, mlp: Mlp, rows: Ints) -> Floats:
        dataset = self._dataset
        return mlp.predict_log_odds(dataset.get_pooled_bags(rows), dataset.get_dense_inputs(rows), dataset.states[rows])

    def _get_fold_players(self, fold: int | None) -> Mask:
        return np.asarray((self.shuffle_indices >= 0) & (self.shuffle_indices % FOLD_COUNT == fold))

    def _get_fold_rows(self, fold: int | None) -> Mask:
        return self._dataset.get_row_mask(self._get_fold_players(fold))

    def _sample_held_out_rows(self, fold: int, max_rows: int) -> Ints:
        """Return at most `max_rows` evenly spaced positive rows of `fold`."""
        rows = np.flatnonzero(self._dataset.is_positive & self._get_fold_rows(fold))
        return rows[np.linspace(0, len(rows) - 1, min(max_rows, len(rows))).astype(np.int64)]


def _fit_propensity(dataset: PropDataset, config: PropTrainingConfig, seed: int) -> PurchasePropensity | None:
    if not dataset.is_dated:
        return None
    with threadpool_limits(1, "openmp"):
        return PurchasePropensity.fit(dataset.players, dataset.encoder_state, config.max_propensity_stratum_size, seed)


@dataclass(frozen=True)
class _SecondStageResult:
    reranker: PropReranker
    popup_threshold: float
    validation_ndcg: float


class _LabeledCandidates(NamedTuple):
    """Held-out candidates. Each array has a row for each candidate, and `rows` index the cutoffs."""

    rows: Ints
    items: Ints
    features: Floats
    labels: Mask

    def select_rows(self, selection: Ints | Mask) -> _LabeledCandidates:
        return _LabeledCandidates(
            self.rows[selection], self.items[selection], self.features[selection], self.labels[selection]
        )


def _fit_second_stage(
    dataset: PropDataset,
    trainer: _FirstStageTrainer,
    fold_models: list[FirstStageModel],
    propensity: PurchasePropensity | None,
    config: PropTrainingConfig,
    seed: int,
) -> _SecondStageResult:
    cutoffs = dataset.cutoffs
    candidates, feature_names = _collect_candidates(dataset, trainer, fold_models)
    release_free_memory()
    shuffle_indices = trainer.shuffle_indices[cutoffs.player_indices[candidates.rows]]
    is_validation = shuffle_indices // FOLD_COUNT % _VALIDATION_STRIDE == 0
    training, validation = candidates.select_rows(~is_validation), candidates.select_rows(is_validation)
    positive_indices = np.flatnonzero(candidates.labels)
    positives = candidates.select_rows(positive_indices[:: 1 + len(positive_indices) // _MAX_POPUP_SAMPLE_SIZE])
    del candidates  # LightGBM is about to copy the features again.

    reranker_config = PropRerankerConfig(gbdt=config.build_gbdt_config())
    with threadpool_limits(1, "openmp"):
        reranker = PropReranker.fit(
            training.features, feature_names, training.labels, seed, reranker_config, FRIEND_FEATURE_NAMES
        )

    positive_scores = expit(reranker.predict_log_odds(positives.features))
    if propensity is not None and len(positive_scores):
        buyers = cutoffs.players.select_rows(positives.rows)
        positive_scores *= propensity.predict_probabilities(encode_propensity_features(buyers, dataset.encoder_state))
    popup_threshold = float(np.median(positive_scores)) if len(positive_scores) else 1.0
    validation_scores = reranker.predict_log_odds(validation.features)
    validation_ndcg = _compute_mean_ndcg(validation.rows, validation.items, validation_scores, cutoffs.labels)
    return _SecondStageResult(reranker, popup_threshold, validation_ndcg)


def _collect_candidates(
    dataset: PropDataset, trainer: _FirstStageTrainer, fold_models: list[FirstStageModel]
) -> tuple[_LabeledCandidates, tuple[str, ...]]:
    """Return all folds' held-out candidates, and the names of their features."""
    batches = chain.from_iterable(starmap(trainer.iter_held_out_candidates, enumerate(fold_models)))
    first_batch = next(batches)
    feature_names = tuple(first_batch.features)
    rows, items, features = concatenate_batches(
        (batch.rows, batch.items, stack_features(batch.features, feature_names))
        for batch in chain([first_batch], batches)
    )
    return _LabeledCandidates(rows, items, features, dataset.cutoffs.labels[rows, items] > 0), feature_names


def _compute_mean_ndcg(rows: Ints, items: Ints, scores: Floats, labels: Sparse) -> float:
    """Return the mean NDCG of each cutoff's top candidates. `labels` is [cutoffs, items], the others [candidates]."""
    order = np.lexsort((-scores, rows))
    cutoff_rows, list_starts, list_indices = np.unique(rows[order], return_index=True, return_inverse=True)
    ranks = np.arange(len(list_indices)) - list_starts[list_indices]
    is_listed = ranks < _VALIDATION_LIST_LENGTH
    lists = np.full((len(cutoff_rows), _VALIDATION_LIST_LENGTH), ABSENT)
    lists[list_indices[is_listed], ranks[is_listed]] = items[order][is_listed]
    return float(compute_ndcg(lists, labels[cutoff_rows]).mean())
