from dataclasses import replace

import numpy as np
import pytest

from graphrec.domain.eligibility import compute_eligibility
from graphrec.domain.events import UNDATED
from graphrec.domain.item_row import Item
from graphrec.props.launches import NEVER_LAUNCHED, compute_demand_offsets, find_launch_times
from graphrec.strategies import TrainingOptions, fit_strategies
from tests.support.builders import DAY, HOUR, MINUTE, make_event, make_players, make_props

PROP_COUNT, PLAYER_COUNT, DAY_COUNT = 12, 60, 20
SHOP = [
    Item(f"prop-{index}", price=1, kind="consumable", tags={"style": (f"style-{index % 3}",)})
    for index in range(PROP_COUNT)
]
NEW_PROP = replace(SHOP[0], id="new")
END_TIME = DAY_COUNT * DAY


def generate_shop_events():
    """Return a visit a day for each player, half of which end in a purchase. The first props are the most popular."""
    rng = np.random.default_rng(0)
    popularity = np.linspace(3, 1, PROP_COUNT) / (2 * PROP_COUNT)
    events = []
    for player, day in np.ndindex(PLAYER_COUNT, DAY_COUNT):
        time = day * DAY + player * 20 * MINUTE
        events.append(make_event("visit", player=f"p{player}", time=time))
        if rng.random() < 0.5:
            prop = SHOP[rng.choice(PROP_COUNT, p=popularity)]
            events.append(make_event("purchase", prop.id, player=f"p{player}", time=time + MINUTE))
    return events


def make_launch_events(event_type, prop_id, start_time):
    return [make_event(event_type, prop_id, player=f"p{index}", time=start_time + index) for index in range(12)]


def compute_median_rank(catalogue, extra_events, prop_id):
    """Return the one-based rank of `prop_id` after training, among the players who are not in `extra_events`."""
    population = make_players(make_props(*catalogue), [*generate_shop_events(), *extra_events])
    model = fit_strategies(population, ["default"], TrainingOptions(horizon=3 * DAY)).models["default"]
    values = model.bind_items(population.items)(population, compute_eligibility(population)).values
    ranks = 1 + (values > values[:, [population.items.ids.find_index(prop_id)]]).sum(axis=1)
    return np.median(ranks[~population.profiles.id.is_in({event["player"] for event in extra_events})])


def test_a_launch_is_dated_by_available_from_or_else_by_a_first_event_that_is_too_late_for_chance():
    extra_props = [
        Item("scheduled", available_from=10 * DAY),
        Item("scheduled-early", available_from=-DAY),
        *map(Item, ("seen-by-many", "seen-by-one", "unseen")),
    ]
    extra_events = [
        *make_launch_events("view", "seen-by-many", 15 * DAY),
        make_event("purchase", "seen-by-one", player="p0", time=15 * DAY),
        make_event("purchase", "scheduled", player="p0", time=18 * DAY),
    ]
    population = make_players(make_props(*SHOP, *extra_props), [*generate_shop_events(), *extra_events])

    launch_times = dict(zip(population.items.ids, find_launch_times(population).tolist(), strict=True))

    assert launch_times == {prop.id: UNDATED for prop in SHOP} | {
        "scheduled": 10 * DAY,
        "scheduled-early": UNDATED,
        "seen-by-many": 15 * DAY,
        "seen-by-one": UNDATED,
        "unseen": NEVER_LAUNCHED,
    }


@pytest.mark.parametrize(
    ("sale_count", "expected_count", "maturity", "expected_factor"),
    [(11, 2, 0, 4), (0, 9, 0, 0.1), (0, 0, 0, 1), (18, 8, 1, 1), (2, 8, 1, 1), (65, 8, 1, 3)],
)
def test_sales_correct_a_young_prop_fully_and_a_mature_one_beyond_a_tolerance(
    sale_count, expected_count, maturity, expected_factor
):
    offsets = compute_demand_offsets(*np.array([[sale_count], [expected_count], [maturity]], dtype=float))

    assert np.exp(offsets) == pytest.approx([expected_factor])


@pytest.mark.parametrize("available_from", [None, END_TIME - HOUR])
def test_a_prop_that_a_dozen_players_bought_in_its_first_hour_ranks_first(available_from):
    catalogue = [*SHOP, replace(NEW_PROP, available_from=available_from)]

    assert compute_median_rank(catalogue, make_launch_events("purchase", "new", END_TIME - MINUTE), "new") == 1


def test_a_new_prop_that_nobody_bought_in_four_days_ranks_last():
    views = make_launch_events("view", "new", END_TIME - 4 * DAY)

    assert compute_median_rank([*SHOP, NEW_PROP], views, "new") == PROP_COUNT + 1


def test_a_prop_that_no_event_names_yet_ranks_among_the_props_with_its_tags():
    assert 2 <= compute_median_rank([*SHOP, NEW_PROP], [], "new") <= PROP_COUNT - 2


def test_the_sales_of_an_old_prop_count_before_their_windows_are_complete():
    purchases = [
        make_event("purchase", "prop-11", player=f"p{index}", time=END_TIME - MINUTE + index) for index in range(50)
    ]

    assert compute_median_rank(SHOP, purchases, "prop-11") <= 3
