import numpy as np
import pytest

from graphrec.domain.catalogue import Catalogue
from graphrec.domain.currencies import Currencies
from graphrec.domain.eligibility import Filters, Rules, apply_filters, compute_eligibility
from graphrec.domain.item_row import Item
from graphrec.domain.player_fields import PlayerFields
from graphrec.domain.spending import compute_capped_spending
from tests.support.builders import DAY, make_event, make_games, make_players, make_props


def get_eligible_ids(items, events=(), profile=None, now=100 * DAY, rules=None, spent=None, **filters):
    player = make_players(items, events, [{"id": "p", **(profile or {})}], now)
    mask = compute_eligibility(
        player, rules or Rules(), Filters(**filters), None if spent is None else np.array([spent])
    )
    return {items.ids[item] for item in np.flatnonzero(mask[0])}


def get_spending(player, since):
    """Return what the only player paid from the time `since` on."""
    fields = PlayerFields(player, player.events, Catalogue(make_games(currencies=player.items.currencies), {}))
    return compute_capped_spending(fields, 0, period=player.now[0] - since)[0]


def test_durables_are_offered_up_to_their_limit_and_consumables_always():
    items = make_props(
        Item("hat"),
        Item("ring", max_owned=2),
        Item("potion", kind="consumable"),
        Item("bomb", kind="consumable", max_owned=1),
    )
    purchases = [make_event("purchase", id) for id in items.ids]
    assert get_eligible_ids(items, purchases) == {"ring", "potion"}
    assert get_eligible_ids(items, purchases * 2) == {"potion"}


def test_a_refund_restores_eligibility():
    assert get_eligible_ids(make_props(Item("hat")), [make_event("purchase", "hat"), make_event("refund", "hat")]) == {
        "hat"
    }


def test_a_rental_is_offered_again_once_it_expires():
    items = make_props(Item("horse", kind="rental", duration=DAY))
    rented = [make_event("purchase", "horse", time=0)]
    assert get_eligible_ids(items, rented, now=DAY - 1) == set()
    assert get_eligible_ids(items, rented, now=DAY) == {"horse"}


def test_an_add_on_needs_all_that_it_requires():
    items = make_games(Item("base"), Item("maps", requires=("base",)), Item("finale", requires=("base", "maps")))
    assert get_eligible_ids(items) == {"base"}
    assert get_eligible_ids(items, [make_event("play", "base")]) == {"maps"}


def test_a_bundle_is_excluded_once_its_durable_contents_are_owned():
    items = make_props(
        Item("hat"),
        Item("cape"),
        Item("potion", kind="consumable"),
        Item("outfit", contains=("hat", "cape", "potion")),
        Item("crate", contains=("potion", "potion")),
    )
    assert "outfit" in get_eligible_ids(items, [make_event("purchase", "hat")])
    assert get_eligible_ids(items, [make_event("purchase", id) for id in ("hat", "cape", "crate")]) == {
        "potion",
        "crate",
    }


def test_a_bundle_of_consumables_alone_is_always_offered():
    items = make_props(Item("potion", kind="consumable"), Item("crate", contains=("potion",)))
    assert get_eligible_ids(items, [make_event("purchase", "crate")]) == {"potion", "crate"}


def test_role_and_level_come_from_the_latest_events():
    items = make_props(Item("staff", roles=("Mage",)), Item("axe", roles=("Warrior",)), Item("crown", min_level=10))
    assert get_eligible_ids(items) == {"staff", "axe", "crown"}
    early_events = [make_event("role", subject="Warrior", level=9)]
    assert get_eligible_ids(items, early_events) == {"axe"}
    assert get_eligible_ids(
        items, [*early_events, make_event("role", subject="mage"), make_event("quest", level=10)]
    ) == {
        "staff",
        "crown",
    }


def test_country_and_platform_limit_only_players_known_to_be_outside():
    items = make_games(
        Item("gore", min_age=18), Item("local", countries=("DE", "AT")), Item("pc", platforms=("windows",))
    )
    assert get_eligible_ids(items) == {"local", "pc"}
    assert get_eligible_ids(items, rules=Rules(default_age=17)) == {"local", "pc"}
    assert get_eligible_ids(items, rules=Rules(default_age=18)) == {"gore", "local", "pc"}
    assert get_eligible_ids(items, profile={"age": 17}, rules=Rules(default_age=18)) == {"local", "pc"}
    assert get_eligible_ids(items, profile={"age": 18, "country": "AT", "platform": "windows"}) == {
        "gore",
        "local",
        "pc",
    }
    assert get_eligible_ids(items, profile={"age": 17, "country": "FR", "platform": "ios"}) == set()


@pytest.mark.parametrize(("now", "expected"), [(9, set()), (10, {"lantern"}), (19, {"lantern"}), (20, set())])
def test_a_timed_offer_runs_from_its_start_until_before_its_end(now, expected):
    assert get_eligible_ids(make_props(Item("lantern", available_from=10, available_until=20)), now=now) == expected


def test_hidden_blocked_and_unlisted_items_are_excluded():
    items = make_games(Item("a", hidden=True), Item("b"), Item("c", listed=False, is_established=True), Item("d"))
    assert get_eligible_ids(items) == {"b", "c", "d"}
    assert get_eligible_ids(items, rules=Rules(blocked=frozenset({"b", "unknown"}), listed_only=True)) == {"d"}


def test_a_dismissal_expires_after_its_period_unless_it_is_undated():
    items = make_games(Item("a"), Item("b"))
    dismissed = [make_event("dismiss", "a", time=0), make_event("dismiss", "b", time=None)]
    assert get_eligible_ids(items, dismissed, now=29 * DAY) == set()
    assert get_eligible_ids(items, dismissed, now=30 * DAY) == {"a"}


def test_an_item_is_excluded_at_max_impressions_within_the_period():
    items = make_props(Item("hat"))
    impressions = [make_event("impression", "hat", time=time) for time in (0, 10)]
    assert get_eligible_ids(items, impressions, now=20, rules=Rules(max_impressions=3)) == {"hat"}
    assert get_eligible_ids(items, impressions, now=20, rules=Rules(max_impressions=2)) == set()
    assert get_eligible_ids(items, impressions, now=DAY, rules=Rules(max_impressions=2)) == {"hat"}


SHOP = make_props(
    Item("gems", price=5, currency="USD", tags={"theme": ("Shiny",)}),
    Item("pass", price=10, currency="EUR", sale_price=3, sale_from=10, sale_until=20),
    Item("sword", price=900, tags={"theme": ("Shiny", "Sharp")}),
    Item("gift", price=0, currency="USD"),
    currencies=Currencies("USD", {"EUR": 2.0}),
)


def test_a_spending_cap_counts_real_money_at_the_rates_and_the_sale_price():
    rules = Rules(spending_cap=20)
    assert get_eligible_ids(SHOP, rules=rules, spent=14) == {"gems", "sword", "gift"}
    assert get_eligible_ids(SHOP, rules=rules, spent=14, now=15) == {"gems", "pass", "sword", "gift"}
    assert get_eligible_ids(SHOP, rules=rules, spent=25) == {"sword", "gift"}
    assert get_eligible_ids(SHOP, profile={"spending_cap": 0}, rules=rules, spent=0) == {"sword", "gift"}


def test_payments_are_net_of_refunds_and_leave_out_game_money():
    events = [
        make_event("purchase", "gems", quantity=4),
        make_event("purchase", "pass", amount=7),
        make_event("purchase", "sword"),
        make_event("purchase", "gems", amount=80, currency="GOLD"),
        make_event("purchase", "sword", amount=1, currency="EUR"),
        make_event("refund", "gems", quantity=2),
    ]
    player = make_players(SHOP, events)
    assert player.history.payments.revenue.tolist() == [15, 14, 0, 0, 2]
    assert get_spending(player, since=1) == 16


def test_a_request_may_exclude_list_candidates_and_filter_by_tag():
    assert get_eligible_ids(SHOP, exclude=("gems", "unknown")) == {"pass", "sword", "gift"}
    assert get_eligible_ids(SHOP, candidates=("gems", "unknown")) == {"gems"}
    assert get_eligible_ids(SHOP, candidates=()) == set()
    assert get_eligible_ids(SHOP, any_tags=("unknown", "theme:Sharp")) == {"sword"}
    assert get_eligible_ids(SHOP, any_tags=("sharp", "shiny")) == {"gems", "sword"}
    assert get_eligible_ids(SHOP, tags=("shiny",), without_tags=("theme:Sharp",)) == {"gems"}


def test_price_limits_convert_only_where_there_is_a_rate():
    assert get_eligible_ids(SHOP, max_price=10) == {"gems", "pass", "gift"}
    assert get_eligible_ids(SHOP, max_price=1000, currency="usd") == {"gems", "pass", "gift"}
    assert get_eligible_ids(SHOP, min_price=1, max_price=3, currency="EUR") == {"gems"}


def test_each_row_of_a_batch_has_its_own_rules_filters_and_profile():
    items = make_games(
        Item("a", price=1),
        Item("b", price=5, countries=("DE",)),
        Item("c", price=9, min_age=18),
        Item("d", price=2, requires=("a",)),
    )
    events = [make_event("purchase", "a"), *(make_event("dismiss", "b", player=id, placement="popup") for id in "qr")]
    profiles = [{"id": "p", "country": "FR", "age": 30.0}, {"id": "q", "country": "DE", "age": 12.0}, {"id": "r"}]
    players = make_players(items, events, [{"country": None, "age": None} | profile for profile in profiles])
    rules = [Rules(), Rules(placement="popup"), Rules(blocked=frozenset("a"), default_age=18)]
    filters = [Filters(max_price=3), Filters(), Filters(exclude=["b"])]

    def list_ids(mask):
        return ["".join(items.ids[item] for item in np.flatnonzero(row)) for row in mask]

    unfiltered = compute_eligibility(players, rules)
    assert list_ids(unfiltered) == ["cd", "a", "bc"]
    assert list_ids(compute_eligibility(players, rules, filters)) == ["d", "a", "c"]
    assert list_ids(apply_filters(players, unfiltered, filters)) == ["d", "a", "c"]
