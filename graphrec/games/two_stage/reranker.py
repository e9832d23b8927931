"""The second stage (the strategy `stacked`): gradient-boosted trees that rerank the weighted hybrid's candidates.

LightGBM maps a [candidates, features] matrix to each candidate's probability of being chosen. It is trained pointwise,
with a held-out game's implicit score divided by 5 as the label, and 0 for every other candidate. Where times are
real, the trees are boosted from the log probability of `calendar/regression.py`, which can also rerank without them.
In other ordered logs of a large catalogue, they are boosted from that of `feature_regression.py`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from graphrec.domain.arrays import Floats, Ints, Mask, compute_row_offsets
from graphrec.domain.reasons import Reason
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.calendar.regression import CalendarRegression
from graphrec.games.generator import CandidateGenerator
from graphrec.games.interactions import Interactions
from graphrec.games.reason_selection import select_reasons
from graphrec.games.two_stage.candidates import NEGATIVE_FEEDBACK_SCORER
from graphrec.games.two_stage.feature_regression import FeatureRegression
from graphrec.games.two_stage.features import (
    CANDIDATE_COUNT,
    HYBRID_SOURCE,
    GameCandidates,
    GameFeatureBuilder,
    get_feature_source,
)
from graphrec.games.two_stage.validation import MAX_NEW_PLAYER_GAMES, ValidationFold
from graphrec.learning.batch_reasons import BatchReasons, map_by_source
from graphrec.learning.conditional_logit import compute_log_softmax
from graphrec.learning.gbdt import BoostedTrees, GbdtConfig, fit_classifier
from graphrec.learning.serialization import register_type
from graphrec.learning.sparse import count_row_entries, gather_values, get_entry_rows, replace_values
from graphrec.learning.sparse_products import compute_reciprocal, compute_top_k_product, find_entries
from graphrec.learning.sparse_scores import SparseScores
from graphrec.learning.strategy import Scores

_MIN_SHARE_RATIO = 0.15
"""A scorer with less than this fraction of the largest attribution gives no reason."""
_NEW_PLAYER_GBDT_CONFIG = GbdtConfig(
    tree_count=80, max_leaves=10, learning_rate=0.08, min_leaf_rows=300, feature_fraction=0.3, l2_regularization=60
)
"""The trees are small, as the games of one list are far from independent examples."""


@dataclass(frozen=True)
class GameRerankerConfig:
    """Hyperparameters of the reranker's training set and trees."""

    unsampled_rank_count: int = 8
    """A negative at rank r (from 1) is kept with probability `this / r`, and weighted by the reciprocal."""
    min_sampling_probability: float = 0.15
    negative_feedback_weight: float = 4
    max_examples: int = 700_000
    min_positives: int = 300
    """With fewer held-out games among the candidates, no reranker is trained."""
    validation_fraction: float = 0.15
    """The fraction of players who are excluded from the training set, and used to select the default model."""
    max_validation_players_per_fold: int = 1000
    positives_per_tree: float = 40
    min_trees: int = 30
    max_trees: int = 400
    trees_per_second: float = 3
    """Bounds the number of trees by the time budget."""
    total_learning_rate: float = 15
    """The learning rate is this divided by the number of trees, up to `max_learning_rate`."""
    max_learning_rate: float = 0.15
    max_leaves: int = 31
    min_leaf_rows: int = 80
    feature_fraction: float = 0.3
    l2_regularization: float = 10
    new_player_gbdt: GbdtConfig = _NEW_PLAYER_GBDT_CONFIG


DEFAULT_RERANKER_CONFIG = GameRerankerConfig()
_CORRECTION_CONFIG = GameRerankerConfig(
    positives_per_tree=100, max_trees=200, total_learning_rate=9, min_leaf_rows=300, l2_regularization=100
)
"""For trees that are boosted from a `FeatureRegression`."""


@register_type("game_reranker")
@dataclass(frozen=True)
class GameReranker:
    """The two-stage model: the first stage's feature builder, and the trees, the regression or both."""

    feature_builder: GameFeatureBuilder
    trees: BoostedTrees | None
    feature_names: tuple[str, ...]
    """The name of each column that the trees were trained on."""
    new_player_trees: BoostedTrees | None = None
    """They replace `trees` for a player who has friends and at most `MAX_NEW_PLAYER_GAMES` games."""
    regression: CalendarRegression | FeatureRegression | None = None
    hybrid_fraction: float = 0
    """The fraction of a score that is the candidate's share of the weighted hybrid's scores."""

    def __call__(self, interactions: Interactions, eligible: Mask) -> Scores:
        """Return sparse [players, games] scores: the probability of each candidate."""
        candidates = self.feature_builder.build_candidates(interactions, eligible)
        probabilities = self.compute_probabilities(candidates)
        is_new_player = np.zeros(len(interactions), dtype=bool)
        if self.new_player_trees and (friends := interactions.players.friends):
            is_new_player = friends.has_friends & (interactions.history_lengths <= MAX_NEW_PLAYER_GAMES)
            entries = np.flatnonzero(is_new_player[get_entry_rows(candidates.scores)])
            if len(entries):
                probabilities[entries] = self.new_player_trees.predict_probabilities(candidates.features[entries])
        explainer = _GameRerankerExplainer(self, interactions, candidates, is_new_player)
        return SparseScores(replace_values(candidates.scores, probabilities), BatchReasons(explainer))

    def compute_probabilities(self, candidates: GameCandidates) -> Floats:
        """Return the [candidates] scores. Their log-odds are the score of `trees` plus the log of `regression`'s."""
        if not self.regression:
            assert self.trees
            return self.trees.predict_probabilities(candidates.features)
        list_starts = candidates.scores.indptr[np.flatnonzero(count_row_entries(candidates.scores))]
        log_odds = compute_log_softmax(self.regression.compute_terms(candidates.features).sum(axis=1), list_starts)
        if self.trees:
            log_odds += self.trees.predict_scores(candidates.features)
        hybrid_shares = np.exp(compute_log_softmax(np.log(candidates.scores.data), list_starts))
        return np.asarray((1 - self.hybrid_fraction) * expit(log_odds) + self.hybrid_fraction * hybrid_shares)

    @cached_property
    def attribution_functions(self) -> list[Callable[[Floats], Floats]]:
        """For `trees`, and then any `new_player_trees`, a function from [rows, features] to the attributions.

        They are to each scorer, to the weighted hybrid, and to the rest.
        """
        sources = [*self.feature_builder.scorers, HYBRID_SOURCE]
        source_groups = {source: index for index, source in enumerate(sources)}
        groups = np.array([source_groups.get(get_feature_source(name), len(sources)) for name in self.feature_names])
        functions = [trees.build_explainer(groups) for trees in (self.trees, self.new_player_trees) if trees]
        if self.regression:
            functions[:1] = [partial(_attribute_terms, self.regression, groups, functions[:1])]
        return functions

    @cached_property
    def reason_sources(self) -> tuple[list[CandidateGenerator], Ints]:
        """The scorers whose reasons differ, and [scorers]: the index among them of each, or `ABSENT` for no reasons."""
        scorers = self.feature_builder.scorers
        formatters = {scorer.get_reason_key(): scorer for scorer in scorers.values()}
        indices = [
            ABSENT if name == NEGATIVE_FEEDBACK_SCORER else list(formatters).index(scorer.get_reason_key())
            for name, scorer in scorers.items()
        ]
        return list(formatters.values()), np.array(indices)


def _attribute_terms(
    regression: CalendarRegression | FeatureRegression,
    groups: Ints,
    tree_functions: list[Callable[[Floats], Floats]],
    features: Floats,
) -> Floats:
    """Return [rows, groups]: the terms of `regression` for [rows, features], plus the attributions of any trees."""
    shape = len(features), groups.max() + 1
    keys = np.arange(len(features))[:, None] * shape[1] + groups[regression.columns]
    attributions = np.bincount(keys.ravel(), regression.compute_terms(features).ravel(), shape[0] * shape[1])
    return sum((function(features) for function in tree_functions), attributions.reshape(shape))


@dataclass(frozen=True)
class _GameRerankerExplainer:
    """Returns the reasons of the one or two scorers that raised a score most, by attribution along tree paths.

    The weighted hybrid's attribution is divided among its members in proportion to their weighted scores. That of a
    scorer whose largest term makes no reason goes to popularity.
    """

    model: GameReranker
    interactions: Interactions
    candidates: GameCandidates
    is_new_player: Mask
    """[players]: True where `new_player_trees` gave the scores."""

    def __call__(self, rows: Ints, games: Ints) -> list[list[Reason]]:
        entries = find_entries(self.candidates.scores, rows, games)
        formatters, sources = self.model.reason_sources
        top_features = self.candidates.contributions.max_term_index[:, entries].T
        shares = self._compute_shares(rows, entries) * ((top_features >= 0) & (sources != ABSENT))
        pairs, scorers = (shares > _MIN_SHARE_RATIO * shares.max(axis=1, keepdims=True)).nonzero()
        functions = [partial(formatter.format_reasons, self.interactions) for formatter in formatters]
        reasons = map_by_source(functions, sources[scorers], rows[pairs], top_features[pairs, scorers], games[pairs])
        reason_shares = list(zip(reasons, shares[pairs, scorers].tolist(), strict=True))
        offsets = compute_row_offsets(pairs, len(rows)).tolist()
        return [select_reasons(reason_shares[start:end]) for start, end in pairwise(offsets)]

    def _compute_shares(self, rows: Ints, entries: Ints) -> Floats:
        """Return [entries, scorers]: each scorer's own positive attribution, plus its part of the hybrid's."""
        features = self.candidates.features[entries]
        compute_attributions, *other_functions = self.model.attribution_functions
        attributions = compute_attributions(features).astype(np.float64)
        if (is_new_player := self.is_new_player[rows]).any():
            attributions[is_new_player] = other_functions[0](features[is_new_player])
        weighted_scores = self.model.feature_builder.scorer_weights * self.candidates.contributions.total[:, entries]
        hybrid_fractions = (weighted_scores * compute_reciprocal(weighted_scores.cumsum(axis=0)[-1])).T
        scorer_count = len(weighted_scores)
        hybrid_attributions = np.maximum(attributions[:, scorer_count, None], 1e-6)
        return np.asarray(np.maximum(attributions[:, :scorer_count], 0) + hybrid_attributions * hybrid_fractions)


class GameRerankerDataset(NamedTuple):
    """Training examples: `features` is [examples, features], and the others are [examples]."""

    features: Floats
    labels: Floats
    weights: Floats
    list_weights: Floats
    """The factor of `weights` that is common to a player's list."""
    is_list_start: Mask

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the examples of all `parts`, in order."""
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def get_choice_arrays(self) -> tuple[Floats, Ints, Floats]:
        """Return the `choices`, `list_starts` and `multiplicities` that `fit_conditional_logit` takes."""
        return self.labels * self.list_weights, np.flatnonzero(self.is_list_start), self.weights / self.list_weights


def build_examples(
    feature_builder: GameFeatureBuilder,
    batch: ValidationFold,
    rng: np.random.Generator,
    config: GameRerankerConfig = DEFAULT_RERANKER_CONFIG,
) -> GameRerankerDataset:
    """Return `sample_examples` for `batch`, without computing features for the players whom it omits."""
    if not feature_builder.sequence:  # With one, finding those players would cost more than it saves.
        hybrid = feature_builder.hybrid
        top_scores = compute_top_k_product(
            hybrid.build_query_matrix(batch.interactions), hybrid.weights, CANDIDATE_COUNT, batch.eligible
        )
        is_hit = gather_values(batch.relevance, top_scores) > 0
        batch = batch.select_players(np.unique(get_entry_rows(top_scores)[is_hit]))
    return sample_examples(feature_builder.build_candidates(batch.interactions, batch.eligible), batch, rng, config)


def sample_examples(
    candidates: GameCandidates, batch: ValidationFold, rng: np.random.Generator, config: GameRerankerConfig
) -> GameRerankerDataset:
    """Return examples from the players of `batch` whose `candidates` include a held-out game.

    A purchase has the label 1, and a view 0.2. Negative feedback has the label 0 and a higher weight.
    """
    rows = get_entry_rows(candidates.scores)
    labels = gather_values(batch.relevance, candidates.scores)
    is_rejected = gather_values(batch.negative_feedback, candidates.scores) > 0
    rank_probability = np.clip(config.unsampled_rank_count / (1 + candidates.ranks), config.min_sampling_probability, 1)
    probability = np.where((labels > 0) | is_rejected, 1, rank_probability)
    is_sampled = (rng.random(len(rows)) < probability) & (np.bincount(rows, labels)[rows] > 0)
    rows = rows[is_sampled]
    list_weights = count_row_entries(batch.relevance)[rows] ** -0.5
    weights = (np.where(is_rejected, config.negative_feedback_weight, 1) / probability)[is_sampled] * list_weights
    return GameRerankerDataset(
        candidates.features[is_sampled],
        labels[is_sampled],
        weights.astype(np.float32),
        list_weights.astype(np.float32),
        np.diff(rows, prepend=-1) > 0,
    )


def build_new_player_examples(feature_builder: GameFeatureBuilder, batch: ValidationFold) -> tuple[Floats, Floats]:
    """Return the features and the labels of all the candidates of `batch`. Too many are positive to sample the rest."""
    candidates = feature_builder.build_candidates(batch.interactions, batch.eligible)
    return candidates.features, gather_values(batch.relevance, candidates.scores)


def fit_reranker_trees(
    examples: GameRerankerDataset,
    budget_seconds: float,
    seed: int,
    config: GameRerankerConfig = DEFAULT_RERANKER_CONFIG,
    regression: CalendarRegression | FeatureRegression | None = None,
) -> BoostedTrees:
    """Return trees fitted on `examples`, as a correction to the log probability of any `regression`.

    More positives give more trees and a lower learning rate.
    """
    base_scores = None
    if regression:
        _, list_starts, multiplicities = examples.get_choice_arrays()
        scores = regression.compute_terms(examples.features).sum(axis=1)
        base_scores = compute_log_softmax(scores, list_starts, multiplicities)
    max_trees = int(np.clip(config.trees_per_second * budget_seconds, config.min_trees, config.max_trees))
    positive_count = np.count_nonzero(examples.labels)
    tree_count = int(np.clip(positive_count / config.positives_per_tree, config.min_trees, max_trees))
    gbdt_config = GbdtConfig(
        tree_count,
        config.max_leaves,
        learning_rate=min(config.total_learning_rate / tree_count, config.max_learning_rate),
        min_leaf_rows=config.min_leaf_rows,
        feature_fraction=config.feature_fraction,
        l2_regularization=config.l2_regularization,
    )
    return fit_classifier(examples.features, examples.labels, gbdt_config, seed, examples.weights, base_scores)


def fit_regression_and_trees(
    examples: GameRerankerDataset, budget_seconds: float, seed: int
) -> tuple[BoostedTrees, FeatureRegression]:
    """Return a regression on all the features of `examples`, after the trees that correct its log probability."""
    regression = FeatureRegression.fit(examples.features, *examples.get_choice_arrays())
    return fit_reranker_trees(examples, budget_seconds, seed, _CORRECTION_CONFIG, regression), regression
