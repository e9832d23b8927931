import numpy as np
import pytest
from sklearn import metrics

from graphrec.learning.metrics import compute_multilabel_metrics, select_top_k


@pytest.mark.parametrize("k", [0, 1, 2, 7, 60, 200])
def test_the_top_k_are_those_of_a_stable_sort_of_the_allowed_finite_scores(k):
    rng = np.random.default_rng(k)
    scores = rng.choice([-np.inf, np.nan, np.inf, *range(12)], (40, 100))
    allowed = rng.random(scores.shape) < np.linspace(0, 1, 40)[:, None]

    for row, selected in enumerate(select_top_k(scores, allowed, k).tolist()):
        columns = [column for column in range(100) if allowed[row, column] and scores[row, column] > -np.inf]
        expected = sorted(columns, key=lambda column: -scores[row, column])[:k]
        assert selected == expected + [-1] * (k - len(expected))


@pytest.mark.parametrize("seed", range(3))
def test_the_five_multilabel_metrics_match_scikit_learn_over_each_rows_own_labels(seed):
    rng = np.random.default_rng(seed)
    label_counts = rng.integers(2, 9, size=30)
    is_ranked = np.arange(8) < label_counts[:, None]
    relevant, predicted = (rng.random((2, 30, 8)) < 0.4) & is_ranked
    relevant[np.arange(30), rng.integers(label_counts)] = True

    actual = compute_multilabel_metrics(relevant, predicted, label_counts)
    for row, count in enumerate(label_counts):
        truth, scores = relevant[[row], :count].astype(int), -np.arange(count)[None]
        assert {name: values[row] for name, values in actual.items()} == pytest.approx(
            {
                "Hamming loss": metrics.hamming_loss(truth, predicted[[row], :count]),
                "one-error": 1 - truth[0, scores.argmax()],
                "coverage": metrics.coverage_error(truth, scores) - 1,
                "ranking loss": metrics.label_ranking_loss(truth, scores),
                "average precision": metrics.label_ranking_average_precision_score(truth, scores),
            }
        )
