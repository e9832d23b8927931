import os
import re
import subprocess
import sys

import lightgbm
import numpy as np
import pytest

from graphrec.learning.gbdt import GbdtConfig, fit_classifier

SMALL_CONFIG = GbdtConfig(tree_count=30, max_leaves=8, learning_rate=0.3, feature_fraction=1.0, l2_regularization=1.0)


@pytest.fixture(scope="module")
def dataset():
    """The first feature sets the probability, a missing second one raises it, and the third is noise."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 3)).astype(np.float32)
    features[rng.random(3000) < 0.2, 1] = np.nan
    probabilities = 1 / (1 + np.exp(1 - 2 * features[:, 0] - 2 * np.isnan(features[:, 1])))
    return features, probabilities, rng.random(3000) < probabilities


@pytest.mark.parametrize("config", [SMALL_CONFIG, GbdtConfig(3, max_leaves=200, max_depth=20, min_leaf_rows=2)])
def test_tree_traversal_gives_lightgbms_own_scores(dataset, monkeypatch, config):
    features, _, labels = dataset
    boosters = []
    original_train = lightgbm.train

    def train_and_record(*args, **kwargs):
        boosters.append(original_train(*args, **kwargs))
        return boosters[0]

    monkeypatch.setattr(lightgbm, "train", train_and_record)
    model = fit_classifier(features, labels, config, seed=0)
    expected = boosters[0].predict(np.nan_to_num(features, nan=-1e30), raw_score=True)
    np.testing.assert_allclose(model.predict_scores(features), expected, atol=1e-5)


def test_probabilities_are_calibrated(dataset):
    features, probabilities, labels = dataset
    predicted = fit_classifier(features, labels, SMALL_CONFIG, seed=0).predict_probabilities(features)
    for bin_rows in np.array_split(np.argsort(predicted), 5):
        assert predicted[bin_rows].mean() == pytest.approx(probabilities[bin_rows].mean(), abs=0.04)


def test_trees_learn_only_what_a_base_score_lacks(dataset):
    features, _, labels = dataset
    model = fit_classifier(features[:, 1:], labels, SMALL_CONFIG, seed=0, base_scores=2 * features[:, 0])
    corrections, is_missing = model.predict_scores(features[:, 1:]), np.isnan(features[:, 1])
    assert (corrections[~is_missing].mean(), corrections[is_missing].mean()) == pytest.approx((-1, 1), abs=0.2)


def test_contributions_name_the_feature_and_add_up_to_the_score(dataset):
    model = fit_classifier(dataset[0], dataset[2], SMALL_CONFIG, seed=0)
    row = np.array([0, np.nan, 0], np.float32)
    contributions = model.build_explainer(np.arange(len(row)))(row)
    assert contributions.argmax() == 1
    assert contributions.sum() + model.value[model.roots].sum() == pytest.approx(
        model.predict_scores(row[None])[0], abs=1e-4
    )
    batch_contributions = model.build_explainer(np.arange(len(row)))(np.stack([dataset[0][0], row]))
    np.testing.assert_array_equal(batch_contributions[1], contributions)


def test_the_same_seed_gives_the_same_trees(dataset):
    first, second = (fit_classifier(dataset[0], dataset[2], GbdtConfig(tree_count=10), seed=3) for _ in range(2))
    np.testing.assert_array_equal(first.predict_scores(dataset[0]), second.predict_scores(dataset[0]))


def test_rows_with_nothing_to_split_on_give_the_base_rate():
    model = fit_classifier(np.ones((8, 2)), np.arange(8) < 2, SMALL_CONFIG, seed=0)
    np.testing.assert_allclose(model.predict_probabilities(np.zeros((3, 2))), 0.25, atol=1e-5)
    assert not model.build_explainer(np.arange(2))(np.zeros(2)).any()


@pytest.mark.skipif(sys.platform != "linux", reason="The output is that of GNU OpenMP")
def test_training_threads_do_not_spin_while_they_wait():
    script = (
        "import numpy as np; from graphrec.learning.gbdt import GbdtConfig, fit_classifier; "
        "fit_classifier(np.eye(4), np.arange(4) % 2, GbdtConfig(tree_count=1), 0)"
    )
    variables = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    result = subprocess.run(
        [sys.executable, "-c", script], env=variables | {"OMP_DISPLAY_ENV": "verbose"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", result.stderr)) == {"0"}
