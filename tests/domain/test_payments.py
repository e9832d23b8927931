from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrec.domain.currencies import Currencies
from graphrec.domain.item_row import Item
from graphrec.domain.spending import split_money
from graphrec.domain.timestamps import get_timestamp
from graphrec.games.interactions import Interactions
from tests.domain.test_eligibility import get_spending
from tests.support import reference_ledger as reference
from tests.support.builders import make_event, make_games, make_players, make_props

CURRENCIES = Currencies("USD", reference.RATES)
GAMES = make_games(Item("a", price=60), Item("b"), Item("c"), Item("pack", contains=("a", "b")), currencies=CURRENCIES)


def get_state(events, items=GAMES, since=0):
    """Return one player's spending and holdings."""
    player = make_players(items, events)
    holdings = {items.ids[item]: count for item, count in enumerate(player.holdings.toarray()[0]) if count}
    return get_spending(player, since), holdings


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.randoms(use_true_random=True), st.integers(1, 25), st.integers(0, 10))
def test_spending_and_holdings_equal_the_reference_ledger_in_any_order_of_arrival(random, count, since):
    events = reference.generate_events(random, count)
    orders = reference.replay_events(events)
    recent_orders = [order for order in orders if order.time >= since]
    random.shuffle(events)
    spent, holdings = get_state(events, since=since)
    assert spent == (
        np.inf if reference.sum_unconverted(recent_orders) else pytest.approx(reference.sum_revenue(recent_orders))
    )
    assert holdings.keys() == reference.get_owned_items(orders)


@pytest.mark.parametrize(
    ("purchase", "refund", "spent", "is_owned"),
    [
        ({}, {"amount": 1}, 59, True),
        ({}, {"amount": 60}, 0, False),
        ({"amount": 100}, {"amount": 0}, 100, True),
        ({"amount": 100}, {"amount": 500}, 0, False),
        ({"amount": 100}, {"amount": 90, "quantity": 1}, 10, False),
        ({"amount": 100}, {"amount": 10, "currency": "EUR"}, 80, True),
        ({"amount": 100}, {"amount": 49, "currency": "EUR"}, 0, False),
        ({"amount": 100}, {"amount": 100, "currency": "GEMS"}, 100, True),
        ({"amount": 100}, {"amount": 100, "currency": "ARS"}, 100, True),
        ({"amount": 100, "currency": "GEMS"}, {"amount": 5, "currency": "GOLD"}, 0, False),
        ({"amount": 0}, {"amount": 0}, 0, False),
    ],
)
def test_a_refund_returns_its_amount_and_only_a_full_refund_removes_the_game(purchase, refund, spent, is_owned):
    events = [make_event("purchase", "a", **purchase), make_event("refund", "a", **refund)]
    assert get_state(events) == (spent, {"a": 1} if is_owned else {})
    assert Interactions.from_players(make_players(GAMES, events)).negative_feedback.nnz == (not is_owned)


def test_a_refund_with_an_amount_cancels_a_purchase_whose_amount_is_unknown():
    assert get_state([make_event("purchase", "b"), make_event("refund", "b", amount=5)]) == (0, {})


def test_a_refund_of_some_units_prefers_the_purchase_with_that_unit_price():
    shop = make_props(Item("gem", kind="consumable", currency="USD"))
    events = [make_event("purchase", "gem", quantity=4, amount=amount) for amount in (8, 40)]
    events.append(make_event("refund", "gem", quantity=2, amount=4))
    assert get_state(events, shop) == (44, {"gem": 6})
    assert get_state(events, shop, since=1)[0] == 40


def test_a_purchase_that_names_a_real_currency_but_no_amount_is_not_counted_as_free():
    assert get_state([make_event("purchase", "b", currency="EUR")])[0] == np.inf
    assert get_state([make_event("purchase", "b")])[0] == 0


def test_selling_one_of_two_copies_leaves_a_game_owned():
    assert get_state([make_event("acquire", "b"), make_event("acquire", "b"), make_event("sell", "b")])[1] == {"b": 1}
    assert get_state([make_event("play", "b"), make_event("sell", "b")])[1] == {}


def test_reference_rates_are_those_of_the_purchase_date():
    """The European Central Bank quoted 1.0956 USD and 155.68 JPY on 2024-01-02, and 1.0921 USD on Friday 2024-01-05."""
    tuesday, sunday = (get_timestamp(datetime(2024, 1, day, 12, tzinfo=UTC)) for day in (2, 7))
    assert Currencies().get_rate("EUR", tuesday) == pytest.approx(1.0956)
    assert Currencies().get_rate("EUR", sunday) == pytest.approx(1.0921)
    assert Currencies().get_rate("JPY", tuesday) == pytest.approx(1.0956 / 155.68)
    assert Currencies("ARS", {"USD": 1000}).get_rate("EUR", tuesday) == pytest.approx(1095.6)
    assert np.isnan(Currencies().get_rate("RUB", tuesday))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$50", (50, "$")),
        ("1,000", (1000, "")),
        ("50 usd", (50, "USD")),
        ("EUR 1.234,5", (1234.5, "EUR")),
        ("1 000.25 €", (1000.25, "€")),
    ],
)
def test_money_is_split_into_amount_and_unit(text, expected):
    assert split_money(text) == expected


@pytest.mark.parametrize("text", ["fifty", "-5", "50 GEMS", "1,2,3", "$50 EUR", "5k", "0.125"])
def test_other_text_is_not_money(text):
    with pytest.raises(ValueError, match="not an amount of money"):
        split_money(text)
