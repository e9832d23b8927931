"""The `mimlsvm` baseline: MIMLSVM (Zhou and Zhang, NIPS 2006).

Training bags are clustered by k-medoids under the Hausdorff distance. A bag X becomes z(X), its distances to the k
medoids, and each label j gets an RBF SVM on those vectors:

    score[X, j] = sum over training bags i of  a[j, i] * exp(-gamma * |z(X) - z_i|^2)  +  b[j]

z is [training bags, k], a is [labels, training bags], and b is [labels]. The cost of an SVM is quadratic in the number
of training bags, so it is fitted on a sample of bounded size.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.reasons import create_reason
from graphrec.learning.serialization import register_type
from graphrec.learning.strategy import Model, Scorer, Scores
from graphrec.props.baselines.baskets import PurchaseDataset
from graphrec.props.cutoffs import sample_cutoffs
from graphrec.props.features.encoder import EncoderState, FeatureEncoder, iter_batches
from graphrec.props.features.vocabulary import FeatureFlags, FeatureVocabulary
from graphrec.props.miml.bags import Bags

_MAX_BATCH_ENTRIES = 2_000_000


@dataclass(frozen=True)
class MimlSvmConfig:
    """The hyperparameters of MIMLSVM."""

    cost: float = 1
    """Each SVM's C."""
    max_bags: int = 2000
    max_negative_bags: int = 100
    """For props: how many of `max_bags` are cutoffs with no purchase."""
    max_labels: int = 500
    """Only this many of the most frequent labels get an SVM."""
    max_clustered_bags: int = 500
    medoid_fraction: float = 0.2
    """k, as a fraction of the training bags."""
    max_medoids: int = 100
    max_clustering_iterations: int = 20


_DEFAULT_CONFIG = MimlSvmConfig()


@register_type("one_vs_rest_svm")
@dataclass(frozen=True)
class OneVsRestSvm:
    """The medoids, and one SVM for each label."""

    medoids: tuple[Sparse, Sparse, Ints]
    """The fields of a `Bags`."""
    training_vectors: Floats
    """z: [training bags, medoids]."""
    gamma: float
    dual_coefficients: Sparse
    """a: [labels, training bags]."""
    intercepts: Floats
    """b: [labels]. A label with no SVM has 1 if every training bag has it, else minus infinity."""

    def compute_margins(self, bags: Bags) -> Floats:
        """Return [bags, labels] decision values, which are above zero where the label is predicted."""
        vectors = self._reference_bags.compute_distances(bags)
        kernel = _compute_rbf_kernel(self.training_vectors, vectors, self.gamma)
        return np.asarray((self.dual_coefficients @ kernel).T + self.intercepts)

    @cached_property
    def _reference_bags(self) -> ReferenceBags:
        return ReferenceBags(Bags(*self.medoids))


@register_type("miml_svm")
@dataclass(frozen=True)
class MimlSvmStrategy:
    """MIMLSVM for a game's props, on the same bags as the MIML strategies."""

    encoder_state: EncoderState
    svm: OneVsRestSvm

    def bind_items(self, items: Items) -> Scorer:
        """Return a scorer for the catalogue `items`."""
        encoder = FeatureEncoder(self.encoder_state, items)

        def score_players(players: Players, eligible: Mask) -> Scores:
            values = np.empty(eligible.shape, np.float32)
            for rows in iter_batches(len(players), items):
                batch = players.select_rows(rows)
                margins = self.svm.compute_margins(encoder.encode_players(batch, batch.last_event_time).bags)
                values[rows] = np.where(encoder.item_labels >= 0, margins[:, encoder.item_labels], -np.inf)
            return Scores(values, lambda *_: [create_reason("similar_events")], values > 0)

        return score_players


def fit_miml_svm(dataset: PurchaseDataset, config: MimlSvmConfig = _DEFAULT_CONFIG) -> Model | None:
    """Return the fitted `mimlsvm` baseline, or None if purchases are undated or no uncensored window has one."""
    players = dataset.players
    horizon = dataset.horizon
    if horizon is None:
        return None
    max_positive_bags = config.max_bags - config.max_negative_bags
    cutoffs = sample_cutoffs(players, horizon, max_positive_bags, config.max_negative_bags, dataset.seed)
    if not cutoffs.has_purchase.any():
        return None
    encoder_state = EncoderState.fit(
        players, cutoffs.players, FeatureVocabulary.from_players(players, horizon, FeatureFlags())
    )
    label_items = players.items.find_indices(encoder_state.vocabulary.labels)
    bags = FeatureEncoder(encoder_state, players.items).encode_players(cutoffs.players, cutoffs.players.now).bags
    svm = fit_one_vs_rest_svm(bags, cutoffs.labels[:, label_items], dataset.seed, config)
    return MimlSvmStrategy(encoder_state, svm)


def fit_one_vs_rest_svm(
    bags: Bags, labels: Sparse, seed: int = 0, config: MimlSvmConfig = _DEFAULT_CONFIG
) -> OneVsRestSvm:
    """Return MIMLSVM fitted on a sample of `bags`. `labels` is binary [bags, labels]."""
    from sklearn.svm import SVC

    rng = np.random.default_rng(seed)
    sample = rng.permutation(len(bags))[: config.max_bags]
    clustered_bags = bags.select_rows(sample[: config.max_clustered_bags])
    medoid_count = int(np.clip(config.medoid_fraction * len(sample), 1, config.max_medoids))
    distances = ReferenceBags(clustered_bags).compute_distances(clustered_bags)
    medoids = clustered_bags.select_rows(find_medoids(distances, medoid_count, rng, config.max_clustering_iterations))
    vectors = ReferenceBags(medoids).compute_distances(bags.select_rows(sample))
    gamma = 1 / float(vectors.var(axis=0).sum() or 1)
    kernel = _compute_rbf_kernel(vectors, vectors, gamma)

    sample_labels = labels[sample].tocsc()
    positive_counts = np.diff(sample_labels.indptr)
    dual_coefficients = sparse.lil_array((len(positive_counts), len(sample)), dtype=np.float32)
    intercepts = np.where(positive_counts == len(sample), 1, -np.inf)
    for label in np.argsort(-positive_counts, kind="stable")[: config.max_labels]:
        if 0 < positive_counts[label] < len(sample):
            targets = sample_labels[:, [label]].toarray()[:, 0] > 0
            classifier = SVC(C=config.cost, kernel="precomputed").fit(kernel, targets)
            dual_coefficients[label, classifier.support_] = classifier.dual_coef_[0]
            intercepts[label] = classifier.intercept_[0]
    medoid_fields = medoids.instances, medoids.shared, medoids.starts
    return OneVsRestSvm(medoid_fields, vectors, gamma, dual_coefficients.tocsr(), intercepts)


class ReferenceBags:
    """Bags in the layout from which the Hausdorff distances to other bags are computed."""

    def __init__(self, bags: Bags) -> None:
        instances = bags.instances + bags.shared[_get_bag_indices(bags)]
        self._squared_norms = instances.power(2).sum(axis=1)
        self._transposed = instances.T.tocsr()
        self._starts = bags.starts[:-1]

    def compute_distances(self, bags: Bags) -> Floats:
        """Return [bags, references]: the maximum distance from an instance of either to its nearest in the other."""
        batch_count = min(1 + bags.starts[-1] * len(self._squared_norms) // _MAX_BATCH_ENTRIES, len(bags))
        batches = np.array_split(np.arange(len(bags)), batch_count)
        return np.vstack([self._compute_batch(bags.select_rows(rows) if batch_count > 1 else bags) for rows in batches])

    def _compute_batch(self, bags: Bags) -> Floats:
        """Shared features are multiplied once for each bag."""
        bag_indices, starts = _get_bag_indices(bags), bags.starts[:-1]
        squared_norms = (bags.instances + bags.shared[bag_indices]).power(2).sum(axis=1)
        products = (bags.instances @ self._transposed).toarray() + (bags.shared @ self._transposed).toarray()[
            bag_indices
        ]
        squared_distances = squared_norms[:, None] + self._squared_norms - 2 * products
        forward = np.maximum.reduceat(np.minimum.reduceat(squared_distances, self._starts, axis=1), starts)
        backward = np.maximum.reduceat(np.minimum.reduceat(squared_distances, starts), self._starts, axis=1)
        return np.asarray(np.sqrt(np.maximum(forward, backward).clip(0)))


def find_medoids(distances: Floats, medoid_count: int, rng: np.random.Generator, max_iterations: int) -> Ints:
    """Return the indices that k-medoids selects for the square matrix `distances`, from a random start."""
    medoids = rng.choice(len(distances), medoid_count, replace=False)
    for _ in range(max_iterations):
        clusters = distances[:, medoids].argmin(axis=1)
        clusters[medoids] = np.arange(medoid_count)
        distance_sums = (distances * (clusters[:, None] == clusters)).sum(axis=1)
        new_medoids = np.where(clusters == np.arange(medoid_count)[:, None], distance_sums, np.inf).argmin(axis=1)
        if (new_medoids == medoids).all():
            break
        medoids = new_medoids
    return medoids


def _get_bag_indices(bags: Bags) -> Ints:
    """Return [instances]: the index of each instance's bag."""
    return np.repeat(np.arange(len(bags)), np.diff(bags.starts))


def _compute_rbf_kernel(vectors: Floats, other_vectors: Floats, gamma: float) -> Floats:
    from scipy.spatial.distance import cdist

    return np.asarray(np.exp(-gamma * cdist(vectors, other_vectors, "sqeuclidean")))
