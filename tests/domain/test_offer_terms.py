from datetime import UTC, datetime

import numpy as np
import pytest

from graphrec.domain.currency_grants import parse_currency_grants
from graphrec.domain.eligibility import Rules, compute_eligibility
from graphrec.domain.item_row import Item
from graphrec.domain.offer_terms import OfferTermsBuilder
from graphrec.learning.strategy import Scores
from graphrec.ranking.merchandising import BoundMerchandising, Merchandising
from graphrec.ranking.top_n import RankedLists, Tier
from tests.domain.test_eligibility import get_eligible_ids
from tests.support.builders import DAY, make_event, make_games, make_players, make_props

NOW = 100 * DAY
SHOP = make_props(
    Item("pouch", price=1, currency="USD", currency_grants=("100 GEMS",)),
    Item("sack", price=5, currency="USD", currency_grants=("600 GEMS",), regional_prices="DE||9|USD|||"),
    Item("vault", price=8, currency="USD", contains=("sack", "sack")),
    Item("promo", price=2, currency="USD", currency_grants=("600 GEMS",), max_purchases=1),
    Item("test", price=0.1, currency="USD", currency_grants=("9000 GEMS",), hidden=True),
    Item("coins", price=500, currency="GEMS", currency_grants=("1000",)),
    Item("hat", price=50, currency="GEMS"),
    Item("cape", price=150, currency="GEMS"),
    Item("horse", price=700, currency="GEMS"),
    Item("castle", price=5000, currency="GEMS"),
    Item("blade", price=300),
    Item("sword", price=1000, components=("blade", "blade")),
)


def get_offers(events, items=SHOP, profile=None, **options):
    """Return every item's offer by id, from a strategy that makes each a pop-up."""
    players = make_players(items, events, [{"id": "p", **(profile or {})}], NOW)
    everything = np.ones((1, len(items)), bool)
    tier = Tier.from_scores("default", Scores(everything * 1.0, lambda *_: [], everything))
    merchandising = BoundMerchandising(Merchandising(), items)
    lists = RankedLists(
        players, everything, [tier], merchandising, len(items), (), OfferTermsBuilder(players, **options)
    )
    return {offer.id: offer for offer in lists.build_offers(0, len(items))}


def test_an_offer_beyond_the_balance_is_no_popup_and_names_the_cheapest_pack_that_covers_it():
    offers = get_offers([make_event("login", balance_gems=50)])
    assert {id: (offers[id].is_affordable, offers[id].popup, offers[id].top_up_pack) for id in SHOP.ids} == {
        **dict.fromkeys(SHOP.ids, (None, True, None)),
        "hat": (True, True, None),
        "cape": (False, False, "pouch"),
        "coins": (False, False, "promo"),
        "horse": (False, False, "vault"),
        "castle": (False, False, None),
    }


def test_the_pack_is_one_that_the_player_may_buy_at_their_price():
    events = [make_event("purchase", "promo"), make_event("login", balance_gems=100, balance=0)]
    assert get_offers(events)["horse"].top_up_pack == "sack"
    assert get_offers(events, profile={"country": "DE"})["horse"].top_up_pack == "vault"
    assert get_offers(events, rules=Rules(reserved_items=frozenset({"sack"})))["horse"].top_up_pack == "vault"
    capped = compute_eligibility(make_players(SHOP, events, now=NOW), Rules(spending_cap=6), spent=np.array([2.0]))
    assert get_offers(events, eligible=capped)["horse"].top_up_pack is None
    assert get_offers(events)["blade"].top_up_pack is None
    assert get_offers([*events, make_event("login", balance_gems=500)])["blade"].top_up_pack == "coins"


@pytest.mark.parametrize(
    ("later_events", "expected"),
    [
        ([], True),
        ([make_event("purchase", "hat")], False),
        ([make_event("purchase", "hat"), make_event("refund", "hat")], True),
        ([make_event("purchase", "hat", amount=10)], True),
        ([make_event("purchase", "hat", balance_gems=150)], True),
        ([make_event("purchase", "hat"), make_event("purchase", "pouch")], True),
        ([make_event("purchase", "hat"), make_event("purchase", "pouch"), make_event("refund", "pouch")], False),
    ],
)
def test_purchases_after_the_latest_report_change_the_balance(later_events, expected):
    assert get_offers([make_event("login", balance_gems=160), *later_events])["cape"].is_affordable is expected


def test_a_profile_gives_the_balance_that_no_event_reports():
    assert get_offers([], profile={"balance_gems": 150})["cape"].is_affordable is True
    assert (
        get_offers([make_event("login", balance_gems=1)], profile={"balance_gems": 150})["cape"].is_affordable is False
    )


def test_held_parts_count_towards_an_upgrade():
    report = make_event("login", balance=700)
    assert get_offers([report])["sword"].is_affordable is False
    assert get_offers([make_event("acquire", "blade"), report])["sword"].is_affordable is True
    assert get_offers([report, make_event("purchase", "sword")])["blade"].is_affordable is None


def test_a_games_gold_is_no_balance_for_the_store():
    items = make_games(Item("moss", price=10))
    assert get_offers([make_event("login", "moss", balance=0)], items)["moss"].is_affordable is None
    assert get_offers([make_event("login", balance_usd=10)], items)["moss"].is_affordable is True


def test_an_offer_expires_at_its_first_known_end():
    items = make_props(
        Item("daily", max_purchases=1, purchase_period="day"),
        Item("seasonal", available_until=NOW + 3 * DAY, sale_price=1, sale_from=NOW + DAY, sale_until=NOW + 2 * DAY),
        Item("sale", available_until=NOW + 3 * DAY, regional_prices=f"IN||9|INR|1||{NOW + DAY}"),
        Item("exclusive", available_until=NOW + 3 * DAY),
    )
    offers = get_offers([], items, {"country": "IN"}, end_times=[{"exclusive": np.array([NOW + 2 * DAY])}])
    assert {id: offer.expires_at for id, offer in offers.items()} == {
        "daily": None,
        "seasonal": datetime(1970, 4, 14, tzinfo=UTC),
        "sale": datetime(1970, 4, 12, tzinfo=UTC),
        "exclusive": datetime(1970, 4, 13, tzinfo=UTC),
    }


@pytest.mark.parametrize(
    ("dismissed_in", "shown_in", "expected_removed", "expected_popup"),
    [
        (None, None, {"hat", "pouch", "vault"}, False),
        (None, "shop", {"hat"}, False),
        (None, "popup", {"hat", "pouch", "vault"}, False),
        ("popup", None, set(), False),
        ("popup", "shop", set(), False),
        ("Popup", "popup", {"hat", "pouch", "vault"}, False),
        ("popup", "level-failed", set(), True),
        ("level-failed", None, set(), True),
        ("shop", None, {"hat"}, False),
        ("shop", "popup", set(), True),
        (3, "3", {"hat", "pouch", "vault"}, False),
        (3, None, set(), True),
    ],
)
def test_a_dismissal_counts_in_its_placement_and_leaves_consumables_in_the_shop(
    dismissed_in, shown_in, expected_removed, expected_popup
):
    events = [make_event("dismiss", id, time=NOW, placement=dismissed_in) for id in ("hat", "pouch", "vault")]
    rules = Rules(placement=shown_in)
    assert get_eligible_ids(SHOP) - get_eligible_ids(SHOP, events, rules=rules) == expected_removed
    assert get_offers(events, rules=rules)["pouch"].popup is expected_popup


def test_a_setting_lets_dismissals_remove_consumables_from_the_shop():
    events = [
        make_event("dismiss", "pouch", time=NOW, placement="shop"),
        make_event("dismiss", "sack", time=NOW, placement="popup"),
    ]
    assert get_eligible_ids(SHOP) - get_eligible_ids(SHOP, events, rules=Rules(dismiss_consumables=True)) == {"pouch"}


def test_grants_are_read_in_their_usual_forms():
    assert parse_currency_grants("1,200 gems, 50 Star Dust|gold:7") == ["1200 GEMS", "50 STAR DUST", "7 GOLD"]
    assert parse_currency_grants('["500 GEMS","2.5"]') == ["500 GEMS", "2.5"]
    for cell in ("gems", "-5 GEMS", "1.200 GEMS"):
        with pytest.raises(ValueError, match="write it like 500 GEMS"):
            parse_currency_grants(cell)
