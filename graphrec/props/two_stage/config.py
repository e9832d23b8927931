"""Sample sizes and hyperparameters for prop training, which grow with the data up to a fixed compute budget."""

from dataclasses import dataclass, replace

import numpy as np

from graphrec.learning.gbdt import GbdtConfig
from graphrec.props.miml.bags import LabeledBags
from graphrec.props.miml.learner import MimlConfig
from graphrec.props.two_stage.mlp_training import MlpConfig

FOLD_COUNT = 4
_MAX_CUTOFFS = 300_000
_MAX_STATE_ENTRIES = 150_000_000
"""Cutoffs times props: the state matrix has one byte for each."""
_MAX_MIML_STEPS = 2_400_000
_MAX_MLP_SAMPLES = 1_200_000
_REFERENCE_PROP_COUNT = 200
"""The two budgets above apply up to this many props. With more, a step costs more, and the budgets shrink."""
_FOLD_SAMPLE_FRACTION = 0.375
"""With a warm start, the fraction of the MLP's samples that come before the held-out fold is added."""
_SHORT_RUN_LEARNING_RATE = 0.007


@dataclass(frozen=True)
class PropTrainingConfig:
    """Derives each training stage's size from the number of purchases and of distinct props sold."""

    purchase_count: int
    prop_count: int

    @property
    def max_positive_cutoffs(self) -> int:
        """The maximum number of cutoffs with a purchase in their window."""
        return min(max(2 * self.purchase_count, 10_000), _MAX_CUTOFFS, _MAX_STATE_ENTRIES // self.prop_count)

    @property
    def max_negative_cutoffs(self) -> int:
        """The maximum number of cutoffs with no purchase in their window."""
        return min(15_000, self.max_positive_cutoffs)

    @property
    def max_propensity_stratum_size(self) -> int:
        """The maximum number of cutoffs in each of the six strata that the probability of any purchase learns from."""
        return min(max(self.purchase_count, 2_000), 5_000)

    @property
    def held_out_fold_count(self) -> int:
        """How many of the `FOLD_COUNT` folds are held out in turn. With many purchases, one fold has enough data."""
        if self.purchase_count < 2_000:
            return FOLD_COUNT
        return 2 if self.purchase_count < 8_000 else 1

    @property
    def max_reranker_cutoffs(self) -> int:
        """The maximum number of cutoffs that each held-out fold gives the reranker."""
        return min(60_000, _MAX_STATE_ENTRIES // 5 // self.prop_count)

    def build_miml_config(self, dataset: LabeledBags) -> MimlConfig:
        """Return MIML's hyperparameters. The learning rate falls to about a quarter, whatever the number of steps."""
        step_count = min(max(15 * self.purchase_count, 40_000), self._scale_budget(_MAX_MIML_STEPS, fixed_cost=100))
        epochs = min(step_count / (dataset.labels.nnz + dataset.is_labeled.sum()), 20)
        return MimlConfig(dimensions=64, concepts=2, rate=0.004, decay=1000 / step_count, epochs=epochs, burn_in=0.5)

    @property
    def uses_warm_start(self) -> bool:
        """Whether the final MLP continues from the held-out fold's, because two full runs would exceed the budget."""
        return self.held_out_fold_count == 1 and 2 * self._mlp_sample_count > self._max_mlp_sample_count

    def list_mlp_configs(self) -> list[MlpConfig]:
        """Return the hyperparameters for a fold's MLP to choose from. With few purchases, one is for a shorter run."""
        if self.uses_warm_start:
            config = self._build_mlp_config(_FOLD_SAMPLE_FRACTION * self._max_mlp_sample_count)
            return [replace(config, learning_rate=_SHORT_RUN_LEARNING_RATE)]
        sample_count = self._mlp_sample_count
        sample_counts = {sample_count, min(max(10 * self.purchase_count, 2_500), sample_count)}
        return list(map(self._build_mlp_config, sorted(sample_counts)))

    def build_warm_start_config(self) -> MlpConfig:
        """Return the hyperparameters with which the fold's MLP is trained further, on all players."""
        return self._build_mlp_config((1 - _FOLD_SAMPLE_FRACTION) * self._max_mlp_sample_count)

    def build_gbdt_config(self) -> GbdtConfig:
        """Return the reranker's tree sizes. With few purchases, many cutoffs share one, so regularization is higher."""
        scale = np.sqrt(min(self.purchase_count / 300_000, 1))
        return GbdtConfig(
            tree_count=int(20 + 120 * scale),
            max_leaves=int(6 + 42 * scale),
            max_depth=8,
            learning_rate=float(0.06 + 0.06 * scale),
            min_leaf_rows=300,
            l2_regularization=12 + 200 * (1 - scale),
        )

    @property
    def _max_mlp_sample_count(self) -> int:
        return self._scale_budget(_MAX_MLP_SAMPLES, fixed_cost=500)

    @property
    def _mlp_sample_count(self) -> int:
        return min(max(4 * self.purchase_count, 15_000), self._max_mlp_sample_count)

    def _build_mlp_config(self, sample_count: float) -> MlpConfig:
        hidden_size, batch_size = (256, 512) if self.purchase_count > 50_000 else (96, 128)
        return MlpConfig(hidden_size, int(sample_count) // batch_size, batch_size)

    def _scale_budget(self, budget: int, fixed_cost: int) -> int:
        """Return `budget` scaled to the prop count, given that a step costs `fixed_cost` plus one for each prop."""
        reference_cost = fixed_cost + _REFERENCE_PROP_COUNT
        return budget * reference_cost // (fixed_cost + max(self.prop_count, _REFERENCE_PROP_COUNT))
