import numpy as np
import pytest
from scipy import sparse

from graphrec.domain.vocabulary import ABSENT
from graphrec.similarity.corrected_recall import CorrectedRecall


def build_matrix(rows, item_count=5):
    return sparse.csr_array([[float(item in row) for item in range(item_count)] for row in rows])


def test_values_match_a_hand_computation():
    # Item 2 has the weight 1/2 and item 3 the weight 1. Their chance gains are (1/3) / 2 and (2/3 + 1) / 2.
    metric = CorrectedRecall(
        build_matrix([{0}, {1}]), build_matrix([{2, 3}, {3}]), np.array([9, 9, 3, 0, 0]), np.arange(5), np.array([0, 1])
    )

    assert metric.compute_values(np.array([[2, ABSENT], [3, 4]])) == pytest.approx([1 / 3 - 1 / 6, 1 - 5 / 6])


@pytest.mark.parametrize("seed", range(3))
def test_the_most_popular_items_score_zero_however_skewed_the_popularity(seed):
    rng = np.random.default_rng(seed)
    is_chosen = rng.random((300, 40)) < rng.random((300, 1)) / np.arange(1, 41) ** (seed / 2)
    is_held_out = is_chosen & (rng.random(is_chosen.shape) < 0.3)
    libraries, held_out = (sparse.csr_array(mask * 1.0) for mask in (is_chosen & ~is_held_out, is_held_out))
    metric = CorrectedRecall(libraries, held_out, libraries.sum(axis=0), np.arange(40), np.arange(40))

    values = metric.compute_values(np.tile(np.arange(10), (40, 1)))

    assert values.std() > 0.1
    assert values.mean() == pytest.approx(0, abs=1e-6)


def test_a_family_is_gained_once_and_never_by_a_player_who_has_a_member():
    families = np.array([0, 0, 2, 2, 4])
    metric = CorrectedRecall(
        build_matrix([{0}, {4}]), build_matrix([{1, 3}, {0}]), np.zeros(5), families, np.array([0, 4])
    )

    def compute_first_value(items):
        return metric.compute_values(np.array([items, [ABSENT, ABSENT]]))[0]

    assert compute_first_value([1, ABSENT]) == pytest.approx(0)
    assert compute_first_value([2, ABSENT]) == compute_first_value([2, 3]) == pytest.approx(1 / 2)
