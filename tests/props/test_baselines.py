import numpy as np
import pytest

from graphrec.domain.eligibility import compute_eligibility
from graphrec.domain.item_row import Item
from graphrec.strategies import TrainingOptions, fit_strategies
from tests.support.builders import DAY, make_event, make_players, make_props
from tests.support.synthetic_props import HORIZON, make_prop_players

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

BASELINE_NAMES = ["mimlsvm", "svd++", "factors", "user-cf", "item-cf", "buy-again"]
CONSUMABLES = make_props(*(Item(prop_id, kind="consumable") for prop_id in "abcd"))


def fit_baseline(name, population, horizon):
    return fit_strategies(population, [name], TrainingOptions(horizon=horizon)).models[name]


def score_first_player(model, batch):
    return model.bind_items(batch.items)(batch, compute_eligibility(batch)).values[0]


def make_buyers(*purchases):
    """Return the players of (player id, prop id, day) triples."""
    events = [
        make_event("purchase", prop_id, player=player_id, time=day * DAY) for player_id, prop_id, day in purchases
    ]
    return make_players(CONSUMABLES, events)


def test_user_cf_is_the_cosine_times_the_recency_of_the_neighbours_purchase():
    population = make_buyers(("x", "a", 9), ("x", "b", 6), ("y", "a", 9), ("y", "c", 8), ("z", "d", 9))
    model = fit_baseline("user-cf", population, DAY)
    expected = np.array([1 + 1, 1 / (1 + 3), 1 / (1 + 1), -np.inf]) / np.sqrt(2)
    np.testing.assert_allclose(score_first_player(model, make_buyers(("new", "a", 9))), expected, rtol=1e-5)


def test_item_cf_is_the_cosine_times_the_recency_of_the_players_purchase():
    population = make_buyers(("x", "a", 0), ("x", "b", 0), ("y", "c", 0), ("y", "d", 0), ("z", "c", 0))
    model = fit_baseline("item-cf", population, DAY)
    values = score_first_player(model, make_buyers(("new", "a", 1), ("new", "a", 2), ("new", "c", 5)))
    np.testing.assert_allclose(values, [-np.inf, 1 / (1 + 3), -np.inf, 1 / np.sqrt(2)], rtol=1e-5)


def test_buy_again_ranks_by_frequency_and_then_by_recency():
    player = make_buyers(*(("p", prop_id, day) for day, prop_id in enumerate("bbac")))
    values = score_first_player(fit_baseline("buy-again", make_prop_players(), HORIZON), player)
    assert list(np.argsort(-values)) == [1, 2, 0, 3]
    assert values[3] == -np.inf


def test_without_times_all_but_mimlsvm_are_trained_and_a_note_gives_the_cause():
    population = make_players(CONSUMABLES, [make_event("purchase", prop_id, time=None) for prop_id in "ab"])
    result = fit_strategies(population, BASELINE_NAMES, TrainingOptions())
    assert result.models.keys() == set(BASELINE_NAMES) - {"mimlsvm"}
    assert result.horizon is None
    assert "mimlsvm needs purchases that have times" in result.notes[0]


def test_with_no_purchases_nothing_is_trained():
    assert not fit_strategies(
        make_players(CONSUMABLES, [make_event("view", "a")]), BASELINE_NAMES, TrainingOptions()
    ).models
