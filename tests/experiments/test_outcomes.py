import numpy as np
import pytest

from graphrec.domain.currencies import Currencies
from graphrec.domain.events import Events
from graphrec.domain.item_row import Item
from graphrec.experiments.outcomes import Outcomes, Windows
from tests.support.builders import DAY, GAME, HOUR, make_games, make_props, make_table

ENTRY_TIME = 10 * DAY
CURRENCIES = Currencies("USD", {"EUR": 2})
PROPS = make_props(
    Item("gems", price=5, currency="EUR"), Item("sword", price=900, currency="GOLD"), currencies=CURRENCIES
)
GAMES = make_games(Item(GAME), Item("sequel", price=30))


def compute_outcomes(*events, duration=20 * DAY) -> Outcomes:
    """Return one player's outcomes. An event is (type, prop, time since enrollment, optional other columns)."""
    rows = [
        {"player": "p", "game": GAME, "type": type, "prop": prop, "time": ENTRY_TIME + offset, **dict(*columns)}
        for type, prop, offset, *columns in events
    ]
    windows = Windows(np.array([0]), np.array([ENTRY_TIME]), np.array([ENTRY_TIME + duration]))
    return Outcomes.from_events(Events.from_table(make_table(rows)), windows, PROPS, [GAMES])


def test_revenue_is_all_real_money_from_the_entry_on_net_of_refunds_at_the_operators_rates():
    outcomes = compute_outcomes(
        ("purchase", "gems", -1),
        ("purchase", "gems", 0, {"quantity": 3}),
        ("purchase", "sword", HOUR),
        ("purchase", None, HOUR, {"game": "sequel"}),
        ("purchase", "gems", 2 * HOUR, {"amount": 700, "currency": "JPY"}),
        ("refund", "gems", 3 * HOUR),
        ("refund", "gems", 30 * DAY, {"quantity": 1}),
        ("purchase", "gems", 31 * DAY),
    )
    assert outcomes.revenue.tolist() == [2 * 5 * 2 + 30]
    assert outcomes.purchases.tolist() == [3]


def test_segments_depend_only_on_events_before_enrollment():
    refunded = compute_outcomes(("purchase", "gems", -2 * DAY), ("refund", "gems", HOUR))
    newcomer = compute_outcomes(("install", None, -HOUR), ("purchase", "gems", HOUR))
    assert (refunded.paid_before[0], refunded.is_new[0], refunded.revenue[0]) == (True, False, 0)
    assert (newcomer.paid_before[0], newcomer.is_new[0]) == (False, True)


@pytest.mark.parametrize(
    ("request_id", "purchase", "ordered"),
    [
        ("a", ("gems", 5 * DAY, {"request_id": "a"}), 1),
        ("a", ("gems", 2 * HOUR, {"request_id": "b"}), 0),
        ("a", ("sword", 2 * HOUR, {"request_id": "a"}), 0),
        ("a", ("gems", 2 * HOUR), 1),
        (None, ("gems", 2 * HOUR, {"request_id": "b"}), 1),
        (None, ("gems", 2 * DAY), 0),
        (None, ("gems", 0), 0),
    ],
)
def test_an_order_is_attributed_to_an_impression_by_request_id_or_else_by_time(request_id, purchase, ordered):
    outcomes = compute_outcomes(("impression", "gems", HOUR, {"request_id": request_id}), ("purchase", *purchase))
    assert (outcomes.impressions[0], outcomes.ordered[0]) == (1, ordered)


def test_an_impression_that_is_clicked_twice_counts_once():
    outcomes = compute_outcomes(
        ("impression", "gems", 1), ("impression", "gems", 2), ("click", "gems", 3), ("click", "gems", 4)
    )
    assert (outcomes.impressions[0], outcomes.clicked[0]) == (2, 1)


@pytest.mark.parametrize(
    ("type", "day", "duration", "expected"),
    [
        ("play", 7, 8, (True, True)),
        ("play", 6, 20, (True, False)),
        ("play", 8, 20, (True, False)),
        ("impression", 7, 20, (True, False)),
        ("play", 7, 7, (False, False)),
    ],
)
def test_retention_is_activity_on_day_7_among_players_observed_that_long(type, day, duration, expected):
    outcomes = compute_outcomes((type, None, day * DAY + HOUR), duration=duration * DAY)
    assert (outcomes.followed[0], outcomes.retained[0]) == expected
