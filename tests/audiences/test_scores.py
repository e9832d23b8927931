"""The two factors of an audience's score, on arrays."""

import numpy as np
import pytest

from graphrec.audiences.activity import ActivityLog
from graphrec.audiences.item_shares import ItemShares
from graphrec.audiences.purchase_rate import PurchaseRateModel
from graphrec.domain.events import UNDATED
from graphrec.domain.item_row import Item
from graphrec.learning.strategy import Scores
from graphrec.ranking.top_n import Tier
from tests.support.builders import DAY, make_event, make_games, make_players, make_props

NOW = 100 * DAY


def simulate_log(daily_lapse_probability):
    """Each of 3,000 players buys a new item on a tenth of their days, and has no other event, until they lapse."""
    rng = np.random.default_rng(0)
    last_days = rng.geometric(daily_lapse_probability, 3000)
    player, day = np.nonzero((rng.random((3000, 100)) < 0.1) & (np.arange(100) < last_days[:, None]))
    return ActivityLog(3000, player, day * DAY + rng.integers(DAY, size=len(day)), day)


def predict_rates(model, absent_days):
    """Return the rate of a player with four purchases, ten days apart, for each number of days since the last."""
    times = NOW - (np.array(absent_days)[:, None] + np.arange(0, 40, 10)).ravel() * DAY
    players = np.repeat(np.arange(len(absent_days)), 4)
    return model.predict_rates(ActivityLog(len(absent_days), players, times, np.arange(len(times))), NOW)


def test_the_cost_of_absence_is_learned_from_the_log():
    loyal_rates = predict_rates(PurchaseRateModel.fit(simulate_log(1e-9), NOW), [1, 28])
    assert loyal_rates == pytest.approx([0.7, 0.7], rel=0.12)
    lapsing_rates = predict_rates(PurchaseRateModel.fit(simulate_log(0.02), NOW), [1, 7, 28, 60])
    assert (np.diff(lapsing_rates) < 0).all() and lapsing_rates[2] < lapsing_rates[0] / 4


def test_an_old_log_with_one_new_event_is_learned_from_its_own_last_weeks():
    log = simulate_log(1e-9)
    later_log = ActivityLog.from_parts([log, ActivityLog(1, np.array([0]), np.array([5 * NOW]), np.array([0]))])
    assert predict_rates(PurchaseRateModel.fit(later_log, 5 * NOW), [1]) == pytest.approx([0.7], rel=0.12)


def test_an_undated_log_ranks_by_purchases():
    log = ActivityLog(3, np.array([0, 1, 1]), np.full(3, UNDATED), np.array([0, 0, 1]))
    assert np.argsort(PurchaseRateModel.fit(log, NOW).predict_rates(log, NOW)).tolist() == [2, 0, 1]


def compute_shares(items, eligible, *tier_values, is_calibrated=False, min_share=0):
    """Return the shares of the first item. Each of `tier_values` has one row for each player."""
    players = make_players(items, [make_event("view", player=str(row)) for row in range(len(eligible))])

    def build_tier(values):
        return Tier(
            "test", lambda rows, _: Scores(np.array(values)[rows.profiles.id.codes], print, is_calibrated=is_calibrated)
        )

    shares = ItemShares.from_item(items, 0)
    return shares.compute_shares(
        players, np.array(eligible, bool), list(map(build_tier, tier_values)), np.full(len(players), min_share)
    )


def test_scores_count_by_rank_among_eligible_items_whatever_their_scale():
    first_tier = [[0.2, 0.1, 0], [900, 950, 1], [900, 950, 1], [-np.inf, 1, -np.inf]]
    eligible = [[1, 1, 1], [1, 1, 1], [1, 0, 1], [1, 1, 1]]
    shares = compute_shares(make_games(*map(Item, "abc")), eligible, first_tier, [[1, 0, 2]] * 4)
    weights = 1 / np.array([5, 6, 7])
    assert shares == pytest.approx(weights[[0, 1, 0, 2]] / weights.sum())


def test_a_fallback_is_skipped_only_where_it_cannot_give_the_minimum_share():
    first_tier = [[-np.inf, 1, -np.inf], [-np.inf, 1, 2], [0, 1, 2]]
    weights = 1 / np.array([5, 6, 7])
    _, second, third = weights / weights.sum()
    shares = compute_shares(
        make_games(*map(Item, "abc")), np.ones((3, 3)), first_tier, [[1, 0, 0]] * 3, min_share=(second + third) / 2
    )
    assert shares == pytest.approx([second, 0, third])


def test_a_rank_among_the_fallbacks_of_a_large_catalogue_is_estimated():
    games = make_games(*(Item(f"{index:05}") for index in range(6000)))
    first_tier = np.where(np.arange(6000) == [[0], [1]], 1, -np.inf)
    fallback = np.tile(np.append(0.5, np.linspace(1, 0, 5999)), (2, 1))
    first_share, middle_share = compute_shares(games, np.ones((2, 6000)), first_tier, fallback)
    assert first_share / middle_share == pytest.approx(3005 / 5, rel=0.03)


def test_probabilities_count_as_a_part_of_those_of_props_paid_in_the_same_kind_of_money():
    props = make_props(Item("a", price=1, currency="USD"), Item("b", price=5, currency="USD"), Item("c", price=50))
    assert compute_shares(props, [[1, 1, 1]], [[0.1, 0.3, 0.9]], is_calibrated=True) == pytest.approx([0.25])
