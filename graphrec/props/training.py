"""The work that prop strategies share in one training run: datasets, the default model and the MIML ensembles."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from math import ceil
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from graphrec.domain.arrays import Ints
from graphrec.domain.durations import format_duration
from graphrec.domain.events import UNDATED
from graphrec.domain.players import Players
from graphrec.learning.strategy import Model, TrainingRun
from graphrec.props.baselines.baskets import PurchaseDataset
from graphrec.props.cutoffs import (
    CensoringStatistics,
    Cutoffs,
    assign_synthetic_times,
    choose_horizon,
    find_purchases,
    has_dated_purchases,
    sample_cutoffs,
)
from graphrec.props.dataset import EncodedCutoffs, PropDataset
from graphrec.props.features.encoder import EncoderState
from graphrec.props.features.vocabulary import FeatureFlags, FeatureVocabulary
from graphrec.props.launches import NEVER_LAUNCHED, find_launch_times
from graphrec.props.miml.strategy import MimlStrategy
from graphrec.props.miml.variants import MimlEnsemble, MimlVariant, fit_miml_fast
from graphrec.props.two_stage.config import PropTrainingConfig
from graphrec.props.two_stage.model import TwoStagePropModel

_MIN_BUYERS = 5
_MIN_BUYERS_FOR_DEFAULT = 20
_MAX_UNSAMPLED_FRACTION = 0.4
"""The largest fraction of cutoffs from unsampled players. The reranker cannot use those, as it reads players again."""
_UNDATED_HORIZON = 3
"""In a log with no times, a cutoff's labels are this many of the next purchases."""


class _FeatureData(NamedTuple):
    """The encoded cutoffs that the default and the MIML variants learn from, and the sizes chosen for them."""

    dataset: PropDataset
    config: PropTrainingConfig


@dataclass
class PropTrainingRun(TrainingRun):
    """One training run for one game's props. Each shared result is computed when a strategy first reads it."""

    requested_horizon: int | None
    """In microseconds, or None to choose the horizon from the data."""
    feature_flags: FeatureFlags

    @cached_property
    def purchase_dataset(self) -> PurchaseDataset | None:
        """The purchases that the baselines learn from, or None if there are none."""
        _, purchase_events = find_purchases(self.players)
        if not len(purchase_events):
            return None
        self.horizon = self._resolved_horizon
        return PurchaseDataset(self.players, self.horizon, self.seed)

    @cached_property
    def default_model(self) -> TwoStagePropModel | None:
        """The two-stage model, or None if there are too few buyers."""
        if self._feature_data is None:
            return None
        dataset, config = self._feature_data
        if len(dataset.buyer_indices) < _MIN_BUYERS_FOR_DEFAULT:
            self.notes.append(
                f"The default needs {_MIN_BUYERS_FOR_DEFAULT} buyers of props that may be offered, "
                f"so that some can be held out; there are {len(dataset.buyer_indices)}."
            )
            return None
        with _open_thread_pool() as pool:
            # This loads LightGBM, which reading a model does not need.
            from graphrec.props.two_stage.training import fit_two_stage_model

            model, self.validation_ndcg = fit_two_stage_model(dataset, config, self.seed, pool, self.progress)
        self.notes.append(
            f"A score of {model.popup_threshold:.3g} earns a pop-up; half of the props bought scored as high."
        )
        return model

    @cached_property
    def miml_models(self) -> dict[MimlVariant, MimlStrategy]:
        """The model of each MIML variant in this run, fitted in parallel. Empty if there are too few buyers.

        If the run also fits the default, the plain variant reuses the ensemble of its first stage.
        """
        if self._feature_data is None:
            return {}
        dataset, config = self._feature_data
        trainers = [spec.fit_model for spec in self.specs]
        ensembles: dict[MimlVariant, MimlEnsemble] = {}
        if get_default_model in trainers and self.default_model is not None:
            ensembles[fit_miml_fast] = self.default_model.first_stage.miml
        variants = [trainer.variant for trainer in trainers if isinstance(trainer, MimlTrainer)]
        if pending_variants := [variant for variant in variants if variant not in ensembles]:
            ensembles |= _fit_miml_ensembles(dataset, config, pending_variants, self.seed)
        return {variant: MimlStrategy(dataset.encoder_state, ensembles[variant]) for variant in variants}

    def collect_notes(self, trained_names: Collection[str]) -> list[str]:
        """Return the notes that fitting wrote, then those on omitted baselines."""
        baseline_names = [spec.name for spec in self.specs if isinstance(spec.fit_model, BaselineTrainer)]
        if baseline_names and self.purchase_dataset is None:
            return [*self.notes, "Nobody has bought a prop, so no baseline was trained."]
        return self.notes + [
            f"{name} needs purchases that have times, with a whole horizon on record."
            for name in baseline_names
            if name not in trained_names
        ]

    @cached_property
    def _resolved_horizon(self) -> int | None:
        """In microseconds, or None if most purchases have no time."""
        if not has_dated_purchases(self.players):
            return None
        return self.requested_horizon or choose_horizon(self.players)

    @cached_property
    def _feature_data(self) -> _FeatureData | None:
        """None, with a note that gives the cause, if there are too few buyers."""
        buyers, purchase_events = find_purchases(self.players)
        buyer_count = len(np.unique(buyers))
        if buyer_count < _MIN_BUYERS:
            self.notes.append(
                f"A prop model needs {_MIN_BUYERS} players who have bought props; there are {buyer_count}."
            )
            return None

        self.notes.append(self._describe_horizon())
        is_dated = self._resolved_horizon is not None
        horizon = _UNDATED_HORIZON if self._resolved_horizon is None else self._resolved_horizon
        players = self.players if is_dated else assign_synthetic_times(self.players)
        feature_flags = self.feature_flags if is_dated else replace(self.feature_flags, recency=False)

        self.progress("Reading players as bags")
        estimated_purchase_count = round(len(purchase_events) / (1 - self.shards.share))
        sold_prop_count = len(np.unique(players.history.item[purchase_events]))
        config = PropTrainingConfig(estimated_purchase_count, sold_prop_count)
        launch_times = find_launch_times(self.players)
        if not is_dated:  # Synthetic times cannot be compared with a launch time.
            launch_times[launch_times != NEVER_LAUNCHED] = UNDATED
        censoring = CensoringStatistics.from_players(players)
        sampler = _CutoffSampler(horizon, censoring, launch_times, is_dated, config, self.seed)
        sample_fraction = 1 - min(self.shards.share, _MAX_UNSAMPLED_FRACTION)
        cutoffs = sampler.draw_fraction(players, sample_fraction)
        if cutoffs.buyer_count < _MIN_BUYERS:
            self.notes += [
                f"A prop model needs {_MIN_BUYERS} buyers with a whole horizon on record; "
                f"there are {cutoffs.buyer_count}.",
                "Load more events, or train with a shorter --horizon.",
            ]
            return None

        encoder_state = EncoderState.fit(
            players, cutoffs.players, FeatureVocabulary.from_players(players, horizon, feature_flags)
        )
        fraction_per_purchase = (1 - sample_fraction) / max(estimated_purchase_count - len(purchase_events), 1)
        encode_shard = partial(sampler.encode_shard, encoder_state, fraction_per_purchase)
        with threadpool_limits(1, "blas"):
            shard_batches = self.shards.map(encode_shard, "Reading the other players as bags")
            dataset = PropDataset.from_cutoffs(
                players, cutoffs, encoder_state, is_dated, launch_times, chain.from_iterable(shard_batches)
            )
        self.notes.append(
            f"Learned from {len(dataset.times):,} moments, and held those of {dataset.cutoffs.buyer_count:,} buyers."
        )
        self.horizon = self._resolved_horizon
        return _FeatureData(dataset, config)

    def _describe_horizon(self) -> str:
        if self._resolved_horizon is None:
            return "Most purchases have no time, so there is no horizon, and scores are not probabilities."
        source = "as given" if self.requested_horizon else "chosen from how long buyers wait between purchases"
        return f"The horizon is {format_duration(self._resolved_horizon)}, {source}."


def get_default_model(run: PropTrainingRun) -> Model | None:
    """Return the run's two-stage model, which is fitted on first use, or None if there are too few buyers."""
    return run.default_model


@dataclass(frozen=True)
class MimlTrainer:
    """The `fit_model` of a MIML variant. It exposes the variant, so that a run can fit all its variants together."""

    variant: MimlVariant

    def __call__(self, run: PropTrainingRun) -> Model | None:
        """Return the variant's model, or None if there are too few buyers."""
        return run.miml_models.get(self.variant)


@dataclass(frozen=True)
class BaselineTrainer:
    """The `fit_model` of a baseline, which learns from the run's purchase dataset."""

    fit_baseline: Callable[[PurchaseDataset], Model | None]

    def __call__(self, run: PropTrainingRun) -> Model | None:
        """Return the baseline's model, or None if the purchases do not support it."""
        return None if run.purchase_dataset is None else self.fit_baseline(run.purchase_dataset)


@dataclass(frozen=True)
class _CutoffSampler:
    """Samples training cutoffs in the same way from the sample and from each shard. It is sent to shard workers."""

    horizon: int
    censoring: CensoringStatistics
    launch_times: Ints
    is_dated: bool
    config: PropTrainingConfig
    seed: int

    def draw_fraction(self, players: Players, fraction: float) -> Cutoffs:
        """Return at most `fraction` of the cutoffs that the config allows."""
        max_positive_count = ceil(fraction * self.config.max_positive_cutoffs)
        max_negative_count = ceil(fraction * self.config.max_negative_cutoffs)
        cutoffs = sample_cutoffs(
            players, self.horizon, max_positive_count, max_negative_count, self.seed, not self.is_dated, self.censoring
        )
        if self.is_dated or players.friends is None:
            return cutoffs
        # A synthetic time orders only one player's own events, so it must not cut off their friends'.
        friends = players.friends.select_rows(cutoffs.player_indices)
        return replace(cutoffs, players=replace(cutoffs.players, friends=friends))

    def encode_shard(
        self, encoder_state: EncoderState, fraction_per_purchase: float, shard: Players
    ) -> list[EncodedCutoffs]:
        """Return batches of encoded cutoffs from `shard`, in proportion to its number of purchases."""
        _, purchase_events = find_purchases(shard)
        if not len(purchase_events):
            return []
        shard = shard if self.is_dated else assign_synthetic_times(shard)
        cutoffs = self.draw_fraction(shard, fraction_per_purchase * len(purchase_events))
        return list(EncodedCutoffs.encode_batches(shard, cutoffs, encoder_state, self.launch_times))


@contextmanager
def _open_thread_pool() -> Iterator[Executor]:
    """Yield a pool of two threads, with BLAS limited to one thread so that the two do not oversubscribe the cores."""
    with ThreadPoolExecutor(2, "graphrec-train") as pool, threadpool_limits(1, "blas"):
        yield pool


def _fit_miml_ensembles(
    dataset: PropDataset, config: PropTrainingConfig, variants: Sequence[MimlVariant], seed: int
) -> dict[MimlVariant, MimlEnsemble]:
    with _open_thread_pool() as pool:
        bags = dataset.labeled_bags
        miml_config = config.build_miml_config(bags)
        ensembles = pool.map(lambda fit_variant: fit_variant(bags, miml_config, seed), variants)
        return dict(zip(variants, ensembles, strict=True))
