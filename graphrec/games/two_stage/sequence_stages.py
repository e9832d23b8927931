"""The sequence models of one training run: those that score the validation folds, and the one that serves.

A fit for each fold would cost too much. So the first fit omits the held-out games of all folds, and training then
continues in stages, each of which restores those of three folds, the oldest first. The last stage has all the data.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from graphrec.domain.arrays import Mask, Sparse
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.dataset import GameDataset
from graphrec.games.interactions import Interactions
from graphrec.games.strategies.factorization import collect_histories
from graphrec.games.strategies.sequence import GameSequenceModel, fit_sequence_models
from graphrec.learning.sparse import filter_entries, gather_values

_FOLDS_PER_STAGE = 3
_MIN_GAMES = 1000
"""In a smaller catalogue, counts of pairs are dense enough."""
_MIN_ORDERED_PAIRS_PER_GAME = 30
"""With fewer, the network adds nothing to the linear model of `next-game`."""


def needs_sequence_model(interactions: Interactions) -> bool:
    """Return True if enough games have players, and enough consecutive games of a history differ in time."""
    game_count = np.count_nonzero(np.bincount(interactions.game_indices))
    if game_count < _MIN_GAMES:
        return False
    ranks = interactions.recency_ranks[interactions.recency_order]
    return bool(np.count_nonzero(np.diff(ranks) > 0) >= _MIN_ORDERED_PAIRS_PER_GAME * game_count)


@dataclass(frozen=True)
class SequenceStages:
    """The model after each stage, the last stage first. Without any, each lookup returns None."""

    models: Sequence[GameSequenceModel] = ()

    @classmethod
    def fit(cls, dataset: GameDataset, fold_datasets: Iterable[tuple[int, GameDataset]], budget_seconds: float) -> Self:
        """Return the models for `dataset`, given each fold's age, which is 0 for the latest, and its training data."""
        histories = dataset.compute_once(collect_histories)
        # Stages are numbered back from the last, which is 0. An entry is in those below its limit.
        stage_limits = np.full(histories.nnz, np.iinfo(np.int8).max, np.int8)
        stage_count = 1
        for fold_age, fold_dataset in fold_datasets:
            stage = 1 + fold_age // _FOLDS_PER_STAGE
            np.minimum(stage_limits, stage, out=stage_limits, where=~_find_retained_entries(histories, fold_dataset))
            stage_count = max(stage_count, stage + 1)
        stages = [filter_entries(histories, stage_limits > stage) for stage in reversed(range(stage_count))]
        return cls(fit_sequence_models(stages, budget_seconds, dataset.seed)[::-1])

    @property
    def final_model(self) -> GameSequenceModel | None:
        """The model that has seen all the data."""
        return self.models[0] if self.models else None

    @property
    def empty_model(self) -> GameSequenceModel | None:
        """A model with no games and constant features, for folds whose held-out games every stage has seen."""
        model = self.final_model
        return model and replace(model, game_columns=np.full_like(model.game_columns, ABSENT))

    def get_fold_model(self, fold_age: int) -> GameSequenceModel | None:
        """Return a model that has seen nothing that the fold of `fold_age` holds out."""
        return self.models[1 + fold_age // _FOLDS_PER_STAGE] if self.models else None


def _find_retained_entries(histories: Sparse, fold_dataset: GameDataset) -> Mask:
    """Return [entries of `histories`]: True where `fold_dataset` has the entry with the same weight.

    A weight differs where a view is retained and the purchase is held out. The rows of unsampled players come last.
    """
    weights = fold_dataset.interactions.weight_matrix
    is_retained = np.full(histories.nnz, bool(fold_dataset.item_features.unsampled_aggregates))
    sample = histories[: weights.shape[0]]
    is_retained[: sample.nnz] = gather_values(weights, sample) == sample.data
    return is_retained
