"""Live demand and exploration on arrays: a shop of 20 skins in two styles, each bought equally often."""

import numpy as np
import pytest

from graphrec.domain.item_row import Item
from graphrec.learning.demand.baseline import DemandBaseline
from graphrec.learning.demand.estimation import DemandEstimator
from graphrec.learning.demand.events import DemandEvents
from graphrec.learning.demand.shrinkage import shrink_counts
from graphrec.learning.strategy import Scores
from graphrec.ranking.exploration import Exploration
from graphrec.ranking.live_demand import LiveDemand
from graphrec.ranking.merchandising import BoundMerchandising, Merchandising
from graphrec.ranking.top_n import RankedLists, Tier
from tests.support.builders import DAY, HOUR, make_event, make_players, make_props, split_sample_and_shards

END = 100 * DAY
SKINS = [Item(f"skin-{number:02}", tags={"style": (("red", "blue")[number % 2],)}) for number in range(20)]
HISTORY = [
    make_event(
        "purchase", SKINS[(player + step) % 20].id, player=f"p{player:03}", time=END - day * DAY - player * HOUR // 40
    )
    for player in range(400)
    for step, day in ((0, 2), (2, 0))
]
"""Even players buy two red skins, and odd players two blue ones."""
BASELINE = DemandBaseline.fit(make_players(make_props(*SKINS), HISTORY))


def make_live_events(event_type, item, players):
    return [make_event(event_type, item, player=player, time=END + HOUR) for player in players]


def name_players(prefix, count):
    return [f"{prefix}{number:03}" for number in range(count)]


def compute_demand(events, new_items=()):
    """Return the demand after `events`, and all the players."""
    players = make_players(make_props(*SKINS, *new_items), HISTORY + events)
    estimator = DemandEstimator.from_baseline(BASELINE, players.items)
    sales, impressions = (
        part.select_rows(part.time > END)
        for part in (DemandEvents.from_sales(players), DemandEvents.from_types(players, {"impression"}))
    )

    def fit_profiles(samples):
        return [estimator.fit_profile(players, sample.account, sample) for sample in samples]

    return LiveDemand.from_events(estimator, sales.select_sales(), impressions, fit_profiles), players


def make_steady_sales(count_per_skin):
    return [
        event
        for skin in SKINS
        for event in make_live_events("purchase", skin.id, name_players(skin.id, count_per_skin))
    ]


def test_a_count_is_shrunk_by_its_deviance():
    # The deviance of 0 against 10 is 20, and that of 12 against 10 is 0.38.
    assert shrink_counts(np.array([0, 12]), np.array([10.0, 10.0]), 1, 5).tolist() == [2.5, 10]


@pytest.mark.parametrize("sale_count", [30, 300, 3000, 20_000])
def test_the_noise_of_a_steady_shop_seldom_moves_an_item(sale_count):
    rng = np.random.default_rng(sale_count)
    estimator = DemandEstimator.from_baseline(BASELINE, make_props(*SKINS))
    moved_count = 0
    for _ in range(20):
        indices = np.arange(sale_count)
        sales = DemandEvents(indices, rng.integers(20, size=sale_count), END + indices, np.zeros(sale_count, bool))
        estimate = estimator.estimate_demand(sales, sales.select_rows(indices[:0]))
        moved_count += len(estimate.rising_items) + (estimate.factors is not None)
    assert moved_count <= 4  # Of 400.


def test_a_hit_lowers_no_other_item():
    demand, _ = compute_demand(
        make_steady_sales(30) + make_live_events("purchase", "skin-00", name_players("fan", 2000))
    )
    assert (demand.estimate.rising_items.tolist(), demand.estimate.factors) == ([0], None)


def test_an_item_that_stops_selling_falls():
    demand, _ = compute_demand([event for event in make_steady_sales(30) if event["item"] != "skin-07"])
    assert np.flatnonzero(demand.estimate.factors < 1).tolist() == [7]


def test_a_position_alone_moves_no_item():
    """The first position doubles an item's sales, and the last leaves them as they are unshown."""
    events = make_steady_sales(40) + make_live_events("purchase", "skin-00", name_players("top", 80))
    assert compute_demand(events)[0].estimate.rising_items.tolist() == [0]
    for skin in SKINS[:5]:
        viewers = name_players(skin.id, 40) + name_players("top", 600)
        events += make_live_events("impression", skin.id, viewers)
    estimate = compute_demand(events)[0].estimate
    assert (len(estimate.rising_items), estimate.factors) == (0, None)


def test_impressions_lower_nothing_while_no_sales_arrive_at_all():
    events = [event for skin in SKINS for event in make_live_events("impression", skin.id, name_players("p", 300))]
    assert compute_demand(events)[0].estimate.factors is None


@pytest.mark.parametrize("probability", [1e-9, 0.02, 0.9])
def test_probabilities_stay_probabilities_and_rise_most_for_players_like_the_buyers(probability):
    events = make_live_events("purchase", "new", name_players("p", 400)[4:44:2])
    demand, players = compute_demand(
        events + make_live_events("impression", "skin-05", name_players("p", 300)), [Item("new")]
    )
    values = np.full((2, 21), probability, np.float32)
    scorer = demand.wrap_scorer(lambda *_: Scores(values, lambda *_: [], values > 0, is_calibrated=True))
    scores = scorer(players.select_rows(np.array([0, 1])), values > 0)
    red_fan, blue_fan = scores.values
    assert scores.is_calibrated and scores.values.min() > 0 and red_fan[0] <= 1
    assert red_fan[0] > blue_fan[0] >= values[0, 0] > red_fan[6]
    assert scores.popups[0, [0, 6]].tolist() == [True, False]
    assert (np.delete(scores.values, [0, 6], axis=1) == values[0, 0]).all()


def test_the_baseline_ends_with_the_log_whatever_a_few_clocks_say():
    late_times = [END + HOUR * hours for hours in (3, 5, *range(600_000, 600_015))]
    late_events = [make_event("purchase", "skin-00", player=f"ahead{time}", time=time) for time in late_times]
    sample, shards = split_sample_and_shards(make_players(make_props(*SKINS), HISTORY + late_events))
    baseline = DemandBaseline.fit(sample, shards)
    assert END - 2 * HOUR < baseline.end_time <= END
    assert baseline.seen_times.tolist() == sorted(
        {event["time"] for event in HISTORY + late_events if event["time"] > baseline.end_time}
    )


def test_only_a_recent_launch_or_an_added_item_is_explored():
    old, recent = END - 30 * DAY, END - DAY
    known_items = [Item("never-sold"), Item("old", available_from=old), Item("recent", available_from=recent)]
    baseline = DemandBaseline.fit(
        make_players(make_props(*SKINS, *known_items, Item("unhidden", hidden=True)), HISTORY)
    )
    added_items = [Item("added"), Item("unhidden"), Item("unlisted", listed=False), Item("reissue", available_from=old)]
    added_items.append(Item("classic", properties={"release_date": "1970-01-02"}))
    items = make_props(*SKINS, *known_items, *added_items)
    estimator = DemandEstimator.from_baseline(baseline, items)
    sale = DemandEvents(np.array([0]), items.find_indices(["skin-00"]), np.array([END + 1]), np.array([False]))
    no_events = sale.select_rows(np.array([False]))
    for sales, expected in ((no_events, ["added", "unhidden"]), (sale, ["added", "recent", "unhidden"])):
        demand = LiveDemand.from_events(estimator, sales, no_events, lambda _: [])
        exploration = Exploration.from_demand(demand, items, END - 7 * DAY, share=0.1, seed=0)
        assert [items.ids[index] for index in np.flatnonzero(exploration.is_explored)] == expected


@pytest.mark.parametrize("merchandising", [Merchandising(), Merchandising(pins=("skin-19",), boosts={"skin-09": 3})])
def test_exploration_takes_its_share_of_the_suited_players_and_every_length_gives_the_same_list(merchandising):
    items = make_props(Item("a-new"), Item("b-new", edition_of=("skin-04",)), Item("c-unsuitable"), *SKINS)
    players = make_players(items, HISTORY)
    values = np.tile([0.2, 0.2, 0.01, *np.linspace(1, 0.5, 20)], (400, 1))
    eligible = np.ones(values.shape, bool)
    eligible[:100, :2] = False

    def rank_items(n, seed=0, rows=slice(None)):
        insertion = Exploration(np.arange(len(items)) < 3, 0.2, seed).to_insertion()
        tiers = [Tier.from_scores("default", Scores(values[rows], lambda *_: []))]
        batch, bound = players.select_rows(np.arange(400)[rows]), BoundMerchandising(merchandising, items)
        return RankedLists(batch, eligible[rows], tiers, bound, n, insertion=insertion)

    lists = rank_items(10)
    rows, ranks = np.nonzero(lists.item_indices < 3)
    assert 40 <= len(set(rows)) == len(rows) <= 80 and rows.min() >= 100  # 60 are expected.
    assert set(lists.item_indices[rows, ranks]) == {0, 1}
    assert set(ranks) == {2 + len(merchandising.pins)}
    offer = lists.build_offers(rows[0], 10)[ranks[0]]
    assert (offer.strategy, offer.score, offer.popup) == ("exploration", pytest.approx(0.2), False)
    assert all(len(set(items.editions.family[row])) == 10 for row in lists.item_indices)
    for n in (1, 3, 4, 8):
        assert (rank_items(n).item_indices == lists.item_indices[:, :n]).all()
    assert (rank_items(10, rows=slice(200, 400)).item_indices == lists.item_indices[200:]).all()
    assert (rank_items(10, seed=1).item_indices != lists.item_indices).any()
