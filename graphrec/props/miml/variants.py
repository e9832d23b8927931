"""The training procedures of MIMLfast (Huang, Gao and Zhou) and of its variants We-MIML, Sp-MIML and Co-MIML.

All four fit the score in `scoring` with the SGD step in `kernel`, and return a `MimlEnsemble`.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.learning.serialization import register_type
from graphrec.props.miml.bags import Bags, LabeledBags
from graphrec.props.miml.learner import MimlConfig, MimlSgdTrainer, MimlWeights, sample_steps
from graphrec.props.miml.scoring import add_pair_margins, allocate_points, pack_bags

_COTRAINING_ROUNDS = 5
_MAX_BATCH_ENTRIES = 2_000_000


@dataclass(frozen=True)
class MimlPrediction:
    """The output of a `MimlEnsemble`. Each array is [bags, labels]."""

    margins: Floats
    """Each label's score minus the dummy label's."""
    is_predicted: Mask
    key_instances: Ints
    """The index within the bag of the instance that gave the score."""


@register_type("miml_ensemble")
@dataclass(frozen=True)
class MimlEnsemble:
    """One model's weights, or Co-MIML's two. Margins are averaged, and a label is predicted if all members agree."""

    members: tuple[MimlWeights, ...]

    def predict_labels(self, bags: Bags, rows: Ints | None = None) -> MimlPrediction:
        """Return the prediction for the bags at `rows`, or for all. Key instances come from the first member."""
        if rows is None:
            rows = np.arange(len(bags))
        member_scores, member_keys = zip(*(member.score_bags(bags, rows) for member in self.members), strict=True)
        margins = np.stack([scores[:, :-1] - scores[:, -1:] for scores in member_scores])
        return MimlPrediction(margins.mean(axis=0), margins.min(axis=0) > 0, member_keys[0][:, :-1])

    def compute_margins(self, bags: Bags, rows: Ints, labels: Ints) -> Floats:
        """Return the margin of each pair of a bag in `rows`, which ascend, and a label in `labels`."""
        margins = np.zeros(len(rows), np.float32)
        pairs = pack_bags(bags), rows.astype(np.int64), labels.astype(np.int64)
        for member in self.members:
            points = allocate_points(bags, member.embedding.shape[1])
            add_pair_margins(
                *pairs, member.embedding, member.dense_concepts, member.concepts_per_label, points, margins
            )
        return margins / np.float32(len(self.members))


type MimlVariant = Callable[[LabeledBags, MimlConfig, int], MimlEnsemble]


def fit_miml_fast(dataset: LabeledBags, config: MimlConfig, seed: int) -> MimlEnsemble:
    """Return MIMLfast as published, fitted on the labeled bags."""
    return _fit_single_model(dataset, config, seed)


def fit_we_miml(dataset: LabeledBags, config: MimlConfig, seed: int) -> MimlEnsemble:
    """Return We-MIML, which samples a positive label in proportion to its frequency in the recent bags.

    The recent counts are smoothed by one pseudo-count for each label, distributed by the overall frequencies, so that
    a label that is absent from the recent bags is still trained.
    """
    total_counts = dataset.labels.T @ dataset.is_labeled.astype(np.float64)
    recent_counts = dataset.labels.T @ (dataset.is_labeled & dataset.is_recent).astype(np.float64)
    recent_counts += len(total_counts) * total_counts / max(total_counts.sum(), 1)
    recent_frequencies = recent_counts / max(recent_counts.sum(), 1)
    label_weights = recent_frequencies * total_counts.sum() / np.maximum(total_counts, 1)
    return _fit_single_model(dataset, config, seed, label_weights=label_weights)


def fit_sp_miml(dataset: LabeledBags, config: MimlConfig, seed: int) -> MimlEnsemble:
    """Return Sp-MIML, in which the positive label takes a proximal SVRG step and half of `w` is pruned to zero."""
    return _fit_single_model(dataset, config, seed, proximal=True)


def fit_co_miml(dataset: LabeledBags, config: MimlConfig, seed: int) -> MimlEnsemble:
    """Return Co-MIML: two models on bootstrap samples, which give each other pseudo-labels in every round.

    Half of the epochs come before the rounds. Each member is the average of one model's weights over the rounds.
    """
    rngs = np.random.default_rng(seed).spawn(2)
    trainers = [MimlSgdTrainer(dataset.bags, dataset.labels.shape[1], config, rng) for rng in rngs]
    labeled_count = int(dataset.is_labeled.sum())
    bootstrap_counts = [
        rng.multinomial(labeled_count, dataset.is_labeled / labeled_count).astype(np.float64) for rng in rngs
    ]

    def pretrain_member(member: int) -> MimlWeights:
        steps = sample_steps(dataset.labels, bootstrap_counts[member], config.epochs / 2, rngs[member])
        return trainers[member].fit_weights(dataset.labels, steps, config.burn_in)

    def cotrain_member(member: int, teacher: MimlWeights) -> MimlWeights:
        """Sample the round's bags first, so that `teacher` scores only those."""
        expected_counts = (bootstrap_counts[member] + dataset.is_unlabeled) * config.epochs / 2 / _COTRAINING_ROUNDS
        bag_counts = np.floor(expected_counts + rngs[member].random(len(expected_counts)))
        labels = _add_pseudo_labels(dataset, teacher, np.flatnonzero(bag_counts))
        bag_counts *= dataset.is_labeled | (np.diff(labels.indptr) > 0)
        return trainers[member].fit_weights(labels, sample_steps(labels, bag_counts, 1, rngs[member]))

    weights_by_round = []
    with ThreadPoolExecutor(2) as pool:
        weights = list(pool.map(pretrain_member, (0, 1)))
        for _ in range(_COTRAINING_ROUNDS):
            weights = list(pool.map(cotrain_member, (0, 1), weights[::-1]))
            weights_by_round.append(weights)
    return MimlEnsemble(tuple(_average_weights(iterates) for iterates in zip(*weights_by_round, strict=True)))


def _average_weights(iterates: tuple[MimlWeights, ...]) -> MimlWeights:
    embedding = np.mean([weights.embedding for weights in iterates], axis=0)
    concepts = np.mean([weights.concepts for weights in iterates], axis=0)
    return MimlWeights(embedding, concepts, iterates[0].concepts_per_label)


def _fit_single_model(
    dataset: LabeledBags, config: MimlConfig, seed: int, label_weights: Floats | None = None, proximal: bool = False
) -> MimlEnsemble:
    rng = np.random.default_rng(seed)
    trainer = MimlSgdTrainer(dataset.bags, dataset.labels.shape[1], config, rng, proximal=proximal)
    steps = sample_steps(dataset.labels, dataset.is_labeled.astype(np.float64), config.epochs, rng, label_weights)
    return MimlEnsemble((trainer.fit_weights(dataset.labels, steps, config.burn_in),))


def _add_pseudo_labels(dataset: LabeledBags, teacher: MimlWeights, rows: Ints) -> Sparse:
    """Return the true labels, plus those that `teacher` predicts for the bags at `rows`.

    A pseudo-label needs a margin above 0 in an unlabeled bag, and above 1, the margin of the loss, in a labeled one.
    """
    labels = sparse.diags_array(dataset.is_labeled, dtype=np.float32) @ dataset.labels
    for batch in np.array_split(rows, 1 + len(rows) * labels.shape[1] // _MAX_BATCH_ENTRIES):
        margins = MimlEnsemble((teacher,)).predict_labels(dataset.bags, batch).margins
        batch_rows, columns = np.nonzero(margins > dataset.is_labeled[batch, None])
        labels += sparse.csr_array((np.ones(len(columns), np.float32), (batch[batch_rows], columns)), labels.shape)
    return labels.sign().tocsr().sorted_indices()
