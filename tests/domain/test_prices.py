from random import Random

import numpy as np
import pytest

from graphrec.domain.currencies import Currencies
from graphrec.domain.eligibility import Filters, Rules, compute_eligibility
from graphrec.domain.item_fields import get_property_values
from graphrec.domain.item_row import Item
from graphrec.domain.plans import build_purchase_plan
from graphrec.domain.player_prices import get_player_prices
from graphrec.learning.strategy import Scores
from graphrec.ranking.revenue import build_revenue_tier
from graphrec.ranking.top_n import Tier
from tests.domain.test_eligibility import get_eligible_ids
from tests.support.builders import DAY, make_event, make_games, make_players, make_props

CURRENCIES = Currencies(rates={"INR": 0.01, "EUR": 2})
PACKS = make_props(
    Item("large", price=20, currency="USD", regional_prices="IN||300|INR|||\n|ios|30|USD|||"),
    Item("small", price=5, currency="USD", regional_prices=f"IN||400|INR|100|{DAY}|{2 * DAY}"),
    Item("sword", price=50, currency="GEMS"),
    currencies=CURRENCIES,
)
PROFILES = [{"id": "a", "country": "IN"}, {"id": "b", "country": "US", "platform": "ios"}, {"id": "c"}]


def list_eligible_ids(players, *arguments):
    return [
        {players.items.ids[item] for item in np.flatnonzero(row)} for row in compute_eligibility(players, *arguments)
    ]


def test_the_most_specific_row_wins_in_any_order():
    random = Random(0)
    regions = [(country, platform) for country in ("IN", "BR", "") for platform in ("ios", "web", "")]
    rows_by_item = [random.sample(regions, random.randrange(len(regions))) for _ in range(60)]
    texts = ["\n".join(f"{'|'.join(row)}|{regions.index(row)}|EUR|||" for row in rows) for rows in rows_by_item]
    items = make_games(*(Item(f"{index:02}", price=99, regional_prices=text) for index, text in enumerate(texts)))
    for country in ("IN", "BR", "US", None):
        for platform in ("ios", "web", "switch", None):
            preference = [(country, platform), (country, ""), ("", platform), ("", "")]
            expected = [next((regions.index(row) for row in preference if row in rows), 99) for rows in rows_by_item]
            assert items.get_regional_prices(country, platform).get_prices(0).tolist() == expected


def test_a_regional_row_has_its_own_sale_and_not_the_items():
    items = make_games(Item("moss", price=10, sale_price=5, regional_prices="DE||9|EUR|||\nIN||400|INR|100|10|20"))
    assert [items.get_regional_prices(country, None).get_prices(10)[0] for country in ("US", "DE")] == [5, 9]
    assert [items.get_regional_prices("IN", None).get_prices(now)[0] for now in (9, 10, 19, 20)] == [400, 100, 100, 400]


def test_a_malformed_line_is_ignored():
    items = make_games(Item("a", price=1, regional_prices="IN||free|INR|||\nnonsense\n\nDE||2|EUR|||"), Item("b"))
    assert [items.get_regional_prices(country, None).price[0] for country in ("IN", "DE")] == [1, 2]
    assert make_games(Item("a", price=1, regional_prices="nonsense")).get_regional_prices("IN", None).price[0] == 1


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (Filters(currency="inr"), [{"large", "small"}, set(), set()]),
        (Filters(currency="gems"), [{"sword"}] * 3),
        (Filters(currency="USD", max_price=3.5), [{"large"}, set(), set()]),
        (Filters(max_price=25), [set(), {"small"}, {"large", "small"}]),
        (Filters(item_conditions={"Price": {"min": 25, "max": 300}}), [{"large", "sword"}] * 2 + [{"sword"}]),
        (Filters(item_conditions={"currency": "usd"}), [set(), {"large", "small"}, {"large", "small"}]),
        (Filters(item_conditions={"sale_price": 100}), [{"small"}, set(), set()]),
    ],
)
def test_filters_use_each_players_price(filters, expected):
    assert list_eligible_ids(make_players(PACKS, [], PROFILES, now=0), Rules(), filters) == expected


def test_the_cap_uses_each_players_price():
    players = make_players(PACKS, [], PROFILES, now=0)
    eligible_ids = list_eligible_ids(players, Rules(spending_cap=25), None, np.array([21.5, 0, 0]))
    assert eligible_ids == [{"large", "sword"}, {"small", "sword"}, {"large", "small", "sword"}]


def test_revenue_ranking_uses_each_players_price():
    players = make_players(PACKS, [], PROFILES, now=DAY)
    tier = Tier.from_scores("default", Scores(np.full((3, 3), 0.5), lambda *_: [], is_calibrated=True))
    values = build_revenue_tier(tier).scorer(players, np.ones((3, 3), bool)).values
    assert values.tolist() == [[1.5, 0.5, -np.inf], [15, 2.5, -np.inf], [10, 2.5, -np.inf]]


def test_properties_and_plans_have_the_players_price():
    items = make_props(
        Item("blade", price=5, currency="USD", regional_prices="IN||100|INR|||"),
        Item("sword", price=8, currency="USD", components=("blade",), regional_prices="IN||300|INR|250||"),
    )
    prices = get_player_prices(make_players(items, [], PROFILES, now=0))
    values = get_property_values(items, ["price", "Currency", "sale_price"], [0, 1], 0, prices)
    assert values[1] == {"price": 250, "Currency": "INR", "sale_price": 250}
    plan = build_purchase_plan(items, np.array([1, 0]), 1, 0, prices=prices)
    assert (plan.price_left, plan.currency) == (150, "INR")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({}, (400, "INR", 4)),
        ({"time": DAY, "quantity": 2}, (200, "INR", 2)),
        ({"amount": 400}, (400, "INR", 4)),
        ({"amount": 5}, (5, "USD", 5)),
        ({"currency": "USD"}, (5, "USD", 5)),
        ({"country": "us"}, (5, "USD", 5)),
        ({"amount": 3, "currency": "EUR"}, (3, "EUR", 6)),
    ],
)
def test_a_purchase_paid_the_regional_price_unless_it_states_otherwise(columns, expected):
    events = [make_event("purchase", "small", player="a", **columns)]
    payments = make_players(PACKS, events, PROFILES).history.payments
    assert (payments.net[0], payments.currency[0], payments.revenue[0]) == expected


def test_excluded_countries_bar_an_item_and_the_bundles_that_contain_it():
    items = make_props(Item("box", excluded_countries=("BE", "NL")), Item("crate", contains=("box",)), Item("hat"))
    assert get_eligible_ids(items, profile={"country": "Belgium"}) == {"hat"}
    assert get_eligible_ids(items, profile={"country": "DE"}) == get_eligible_ids(items) == {"box", "crate", "hat"}
    assert get_eligible_ids(items, item_conditions={"excluded_countries": "be"}) == {"box"}


def test_the_price_ratio_goes_by_the_largest_payment_or_else_the_cheapest_pack_on_sale():
    def make_pack(id, price, currency="USD", **columns):
        return Item(id, price=price, currency=currency, currency_grants=("100 GEMS",), **columns)

    items = make_props(
        make_pack("test", 0.01, hidden=True),
        make_pack("small", 1.1, regional_prices="IN||20|INR|||"),
        make_pack("medium", 3.3),
        make_pack("large", 5, "EUR"),
        make_pack("unconverted", 1, "VND"),
        Item("sticker", price=0.1, currency="USD"),
        Item("sword", price=5000, currency="GEMS"),
        currencies=CURRENCIES,
    )
    players = make_players(items, [], PROFILES, now=0)
    eligible_ids = list_eligible_ids(players, Rules(max_price_ratio=3), Filters(), None, np.array([0, 0, 4.0]))
    for ids, expected in zip(eligible_ids, [{"small"}, {"small", "medium"}, {"small", "medium", "large"}], strict=True):
        assert ids == expected | {"sticker", "sword"}


def test_without_packs_the_price_ratio_goes_by_the_cheapest_paid_item():
    items = make_games(Item("free", price=0), Item("a", price=5), Item("b", price=10), Item("c", price=10.01))
    players = make_players(items, [], now=0)
    assert list_eligible_ids(players, Rules(max_price_ratio=2), Filters(), None, np.zeros(1)) == [{"free", "a", "b"}]


def test_a_price_filter_follows_a_sale_that_begins_and_ends_between_requests():
    items = make_games(Item("moss", price=10, sale_price=5, sale_from=10, sale_until=20))
    is_offered = [get_eligible_ids(items, now=now, max_price=6) == {"moss"} for now in (9, 10, 19, 20, 15)]
    assert is_offered == [False, True, True, False, True]
