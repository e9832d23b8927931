import numpy as np

from graphrec.domain.item_row import Item
from graphrec.domain.plans import build_purchase_plan
from tests.support.builders import make_props

PROPS = make_props(
    Item("ore", price=10),
    Item("hilt", price=25),
    Item("blade", price=50, components=("ore", "ore")),
    Item("sword", price=100, sale_price=90, sale_until=5, components=("blade", "hilt", "ore")),
    Item("licence", price=3, currency="GEMS"),
    Item("cannon", price=500, components=("ore",), requires=("licence", "blade")),
)


def summarize_plan(target, now=10, **held):
    result = build_purchase_plan(
        PROPS, np.array([held.get(id, 0) for id in PROPS.ids]), PROPS.ids.find_index(target), now
    )
    held_counts = {step.id: step.count for step in result.held}
    missing = [(step.id, step.count, step.price) for step in result.missing]
    return held_counts, missing, result.price_left


def test_with_nothing_held_the_steps_add_up_to_the_price():
    assert summarize_plan("sword") == ({}, [("ore", 3, 30), ("hilt", 1, 25), ("blade", 1, 30), ("sword", 1, 15)], 100)


def test_held_parts_count_once_and_lower_the_price():
    assert summarize_plan("sword", blade=1, ore=5) == ({"blade": 1, "ore": 1}, [("hilt", 1, 25), ("sword", 1, 15)], 40)


def test_a_sale_lowers_the_remaining_price():
    assert summarize_plan("sword", now=0, blade=1, hilt=1, ore=1)[2] == 5


def test_prerequisites_come_first_and_other_currencies_are_not_added():
    held, missing, price_left = summarize_plan("cannon", ore=2)
    assert (held, price_left) == ({"ore": 2}, 530)
    assert missing == [("blade", 1, 30), ("licence", 1, 3), ("ore", 1, 10), ("cannon", 1, 490)]
