import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, directed_hausdorff
from sklearn.base import clone
from sklearn.svm import SVC

from graphrec.errors import InputError
from graphrec.props.miml.bags import Bags
from graphrec.props.miml.estimators import stack_bags
from graphrec.props.miml.svm import MimlSvmConfig, ReferenceBags, find_medoids, fit_one_vs_rest_svm
from graphrec.ranking.baselines.estimator import MIMLSVM


def make_separable_bags(bag_count, seed):
    """Return bags and labels. A bag has a label if one of its instances lies near that label's corner."""
    rng = np.random.default_rng(seed)
    labels = rng.random((bag_count, 3)) < 0.4
    bags = [np.vstack([np.zeros((2, 3)), 6 * np.eye(3)[row]]) for row in labels]
    return [bag + rng.normal(0, 0.5, bag.shape) for bag in bags], labels.astype(int)


def test_distances_match_scipy_with_the_shared_features_added_to_each_instance():
    rng = np.random.default_rng(0)
    instances = rng.random((9, 4))
    shared = rng.random((3, 4))
    starts = np.array([0, 1, 5, 9])
    dense_bags = [instances[start:end] + offset for start, end, offset in zip(starts, starts[1:], shared, strict=False)]
    expected = np.array([[directed_hausdorff(bag, other)[0] for other in dense_bags] for bag in dense_bags])
    bags = Bags(sparse.csr_array(instances), sparse.csr_array(shared), starts)
    np.testing.assert_allclose(ReferenceBags(bags).compute_distances(bags), np.maximum(expected, expected.T), atol=1e-6)


def test_medoids_are_the_centers_of_their_clusters():
    points = np.array([[0], [1], [2], [50], [51], [52]])
    assert sorted(find_medoids(cdist(points, points), 2, np.random.default_rng(0), max_iterations=20)) == [1, 4]


def test_separable_labels_are_recovered_and_every_bag_gets_at_least_one():
    bags, labels = make_separable_bags(100, seed=1)
    predictions = clone(MIMLSVM()).fit(*make_separable_bags(200, seed=0)).predict(bags)
    assert (predictions == labels)[labels.any(axis=1)].mean() > 0.95
    assert predictions.any(axis=1).all()


def test_stored_arrays_give_the_margins_of_scikit_learns_svm():
    bags, labels = make_separable_bags(60, seed=0)
    model = MIMLSVM().fit(bags, labels)
    svm = model.svm_
    order = np.random.default_rng(0).permutation(60)
    expected = SVC(gamma=svm.gamma).fit(svm.training_vectors, labels[order, 0]).decision_function(svm.training_vectors)
    np.testing.assert_allclose(model.decision_function(bags)[order, 0], expected, atol=1e-2)


def test_the_model_size_is_limited_by_max_bags_and_max_labels():
    bags, labels = make_separable_bags(100, seed=0)
    model = MIMLSVM().fit(bags, labels)
    instances, starts = stack_bags(bags)
    scaled_bags = Bags(sparse.csr_array(model.scaler_.transform(instances)), sparse.csr_array((100, 3)), starts)
    config = MimlSvmConfig(max_bags=40, max_labels=2)

    model.svm_ = fit_one_vs_rest_svm(scaled_bags, sparse.csr_array(labels), config=config)

    assert model.svm_.training_vectors.shape == (40, 8)
    assert np.isfinite(model.svm_.intercepts).sum() == 2
    assert -1 < model.score(bags, labels) <= 0


def test_bags_with_a_different_feature_count_are_rejected():
    with pytest.raises(InputError, match="2 features, but the estimator was fitted on 3"):
        MIMLSVM().fit(*make_separable_bags(20, seed=0)).predict([np.ones((1, 2))])
