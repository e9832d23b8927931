from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrec.domain.item_row import Item
from tests.support.builders import DAY, make_event, make_games, make_players, make_props

ROWS = (
    Item("ore", max_owned=9),
    Item("hilt"),
    Item("blade", components=("ore", "ore")),
    Item("sword", components=("blade", "hilt", "ore")),
    Item("potion", kind="consumable"),
    Item("horse", kind="rental", duration=DAY),
    Item("kit", contains=("hilt", "potion", "potion")),
    Item("crate", contains=("kit", "blade", "horse")),
)
PROPS = make_props(*ROWS)
GAMES = make_games(Item("a"), Item("b"), Item("pack", contains=("a", "b")))


def get_holdings(events, items=PROPS, now=None):
    counts = make_players(items, events, now=now).holdings.toarray()[0]
    return {items.ids[item]: counts[item] for item in np.flatnonzero(counts)}


def make_purchase(item, **columns):
    return make_event("purchase", item, **columns)


def test_quantities_add_up_and_never_go_below_zero():
    events = [
        make_purchase("potion", quantity=3),
        make_event("consume", "potion", quantity=5),
        make_event("acquire", "potion"),
    ]
    assert get_holdings(events) == {"potion": 1}


def test_an_upgrade_consumes_held_parts_at_any_level():
    assert get_holdings([make_purchase("ore", quantity=4), make_purchase("sword")]) == {"ore": 1, "sword": 1}


def test_a_held_part_is_consumed_instead_of_its_own_parts():
    assert get_holdings([make_purchase("blade"), make_purchase("ore", quantity=3), make_purchase("sword")]) == {
        "ore": 2,
        "sword": 1,
    }


def test_a_game_may_keep_parts():
    assert get_holdings([make_purchase("ore"), make_purchase("blade")], make_props(*ROWS, uses_up_parts=False)) == {
        "ore": 1,
        "blade": 1,
    }


def test_a_refund_restores_parts_and_a_sale_does_not():
    purchases = [make_purchase("ore"), make_purchase("hilt"), make_purchase("sword")]
    assert get_holdings([*purchases, make_event("refund", "sword")]) == {"ore": 1, "hilt": 1}
    assert get_holdings([*purchases, make_event("sell", "sword")]) == {}


def test_a_refund_undoes_the_latest_purchase_or_its_own_quantity():
    bought = [make_purchase("potion", quantity=2), make_purchase("potion", quantity=5)]
    assert get_holdings([*bought, make_event("refund", "potion")]) == {"potion": 2}
    assert get_holdings([*bought, make_event("refund", "potion", quantity=6)]) == {"potion": 1}
    assert get_holdings([*bought, make_event("refund", "potion", quantity=1), make_event("refund", "potion")]) == {
        "potion": 2
    }


def test_a_refund_with_no_purchase_takes_no_prop():
    assert get_holdings([make_event("acquire", "hilt"), make_event("refund", "hilt")]) == {"hilt": 1}


def test_a_bundle_grants_nested_contents_until_it_is_refunded():
    bought = [make_purchase("ore"), make_event("acquire", "hilt"), make_purchase("crate")]
    assert get_holdings(bought) == {"crate": 1, "kit": 1, "blade": 1, "horse": 1, "hilt": 2, "potion": 2}
    assert get_holdings([*bought, make_event("refund", "crate")]) == {"ore": 1, "hilt": 1}


def test_an_inventory_event_sets_the_count():
    assert get_holdings(
        [make_purchase("potion", quantity=9), make_event("inventory", "potion", quantity=2), make_purchase("potion")]
    ) == {"potion": 3}
    assert get_holdings([make_purchase("hilt"), make_event("inventory", "hilt", quantity=0)]) == {}


@pytest.mark.parametrize(
    ("bought", "now", "periods"),
    [([0], DAY - 1, 1), ([0], DAY, 0), ([0, 1], DAY + 5, 1), ([0, 1], 2 * DAY, 0), ([0, 5 * DAY], 5 * DAY, 1)],
)
def test_rentals_expire_and_renewals_extend_them(bought, now, periods):
    assert get_holdings([make_purchase("horse", time=time) for time in bought], now=now).get("horse", 0) == periods


def test_ties_put_gains_before_losses_and_parts_before_upgrades():
    events = [
        make_event("consume", "potion", time=1),
        make_purchase("blade", time=1),
        make_purchase("ore", time=1),
        make_purchase("potion", time=1),
    ]
    assert get_holdings(events) == get_holdings(events[::-1]) == {"blade": 1}


def test_undated_events_come_first():
    assert get_holdings([make_event("sell", "hilt", time=-5), make_purchase("hilt", time=None)]) == {}


@pytest.mark.parametrize("type", ["purchase", "acquire", "install", "play", "playtime"])
def test_a_game_is_owned_until_a_later_refund(type):
    assert get_holdings([make_event(type, "a"), make_event(type, "a")], GAMES) == {"a": 1}
    assert get_holdings([make_event(type, "a"), make_event("play", "a"), make_event("refund", "a")], GAMES) == {}
    assert (
        get_holdings([make_event("playtime", "a", time=None), make_event(type, "a"), make_event("refund", "a")], GAMES)
        == {}
    )
    assert get_holdings([make_event("refund", "a"), make_event(type, "a")], GAMES) == {"a": 1}


def test_refunding_a_pack_keeps_a_game_that_was_bought_alone():
    assert get_holdings(
        [make_purchase("a"), make_purchase("pack"), make_event("play", "b"), make_event("refund", "pack")], GAMES
    ) == {"a": 1}


def test_buying_a_prop_is_not_buying_its_game():
    assert get_holdings([{"type": "purchase", "game": "a", "prop": "hat"}, make_event("kill", "b")], GAMES) == {}


def test_a_truncated_history_has_only_the_events_up_to_its_time():
    player = make_players(
        PROPS, [make_purchase("ore", time=10), make_purchase("blade", time=20), make_event("refund", "blade", time=30)]
    )
    truncated = player.truncate_histories(np.zeros(4, dtype=int), np.array([9, 10, 29, 30]))
    columns = PROPS.find_indices(["ore", "blade"])
    assert truncated.holdings.toarray()[:, columns].tolist() == [[0, 0], [1, 0], [0, 1], [1, 0]]


def compute_reference_holdings(events):
    """Return the holdings after `events`, by a direct recursive implementation of the rules."""
    rows = {row.id: row for row in ROWS}
    counts = Counter()
    purchases = []

    def consume_parts(id):
        for part in sorted(rows[id].components, key=lambda part: not counts[part]):
            if counts[part]:
                counts[part] -= 1
            else:
                consume_parts(part)

    for event in events:
        before = counts.copy()
        id = event["item"]
        if event["type"] == "purchase":
            consume_parts(id)
            counts.update([id, *rows[id].contains])
            purchases.append((id, {key: counts[key] - before[key] for key in rows}))
        elif event["type"] == "sell":
            counts[id] -= 1
        elif matching := [index for index, (bought, _) in enumerate(purchases) if bought == id]:
            counts.subtract(purchases.pop(matching[-1])[1])
        counts = +counts
    return dict(counts)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(
        st.builds(
            make_event,
            st.sampled_from(["purchase", "purchase", "sell", "refund"]),
            st.sampled_from(["ore", "hilt", "blade", "sword", "potion", "kit"]),
        ),
        max_size=25,
    )
)
def test_holdings_equal_the_recursive_reference(events):
    assert get_holdings(events) == compute_reference_holdings(events)
