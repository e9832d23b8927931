"""A small synthetic game with known rules, so that tests can check whether a model has learned them.

Knights build the blade and mages the staff, part by part. A player who is hit by a ballista buys a crossbow, and a
player who is poisoned buys an antidote.
"""

from functools import cache

import numpy as np

from graphrec.domain.item_row import Item
from graphrec.strategies import TrainingOptions, fit_strategies, list_strategy_names
from tests.support.builders import HOUR, MINUTE, make_event, make_players, make_props

HORIZON = 5 * MINUTE
TRAINING_OPTIONS = TrainingOptions(horizon=HORIZON)
PROPS = (
    Item("iron", name="Iron", price=100, max_owned=5, tags={"use": ("melee",)}),
    Item("hilt", name="Hilt", price=100, tags={"use": ("melee",)}),
    Item("blade", name="Blade", price=400, components=("iron", "iron", "hilt"), tags={"use": ("melee",)}),
    Item("wood", name="Wood", price=100, tags={"use": ("magic",)}),
    Item("gem", name="Gem", price=200, tags={"use": ("magic",)}),
    Item("staff", name="Staff", price=400, components=("wood", "gem"), tags={"use": ("magic",)}),
    Item("crossbow", name="Crossbow", price=50, kind="consumable", tags={"use": ("ranged",)}),
    Item("antidote", name="Antidote", price=20, kind="consumable", tags={"use": ("cure",)}),
)
PURCHASES_BY_ROLE = {"knight": ("iron", "iron", "hilt", "blade"), "mage": ("wood", "gem", "staff")}
PURCHASE_BY_ATTACK = {"ballista": "crossbow", "poison": "antidote"}
_TURN_DURATION = 8 * MINUTE


def generate_prop_events(count=120, seed=0):
    """Return the event rows of `count` players, who each play eight turns."""
    rng = np.random.default_rng(seed)
    rows = []
    for number in range(count):
        role = ("knight", "mage")[number % 2]
        timed_events = [(0, make_event("role", subject=role))]
        remaining_purchases = list(PURCHASES_BY_ROLE[role])
        balance = 0
        for turn in range(1, 9):
            turn_start = turn * _TURN_DURATION
            balance += 100
            timed_events.append((turn_start, make_event("status", level=turn, balance=balance)))
            if rng.random() < 0.4:
                attack = ("ballista", "poison")[rng.integers(2)]
                timed_events.append((turn_start + MINUTE, make_event("hit", subject=attack)))
                timed_events.append((turn_start + 2 * MINUTE, make_event("purchase", PURCHASE_BY_ATTACK[attack])))
            elif remaining_purchases:
                timed_events.append((turn_start + MINUTE, make_event("rest")))
                timed_events.append((turn_start + 2 * MINUTE, make_event("purchase", remaining_purchases.pop(0))))
                balance = 0
        rows += [{**event, "player": f"p{number:03}", "time": number * HOUR + time} for time, event in timed_events]
    return rows


def make_prop_players(rows=None):
    """Return the players of these event rows; by default, of the generated log."""
    return make_players(make_props(*PROPS), generate_prop_events() if rows is None else rows)


@cache
def fit_all_prop_strategies():
    """Return every prop strategy, fitted on the default log."""
    return fit_strategies(make_prop_players(), list_strategy_names(for_props=True), TRAINING_OPTIONS)


def make_single_player(*events, catalogue=PROPS):
    """Return one player with these events, a minute apart unless they have a time."""
    return make_players(
        make_props(*catalogue), [{"time": index * MINUTE, **event} for index, event in enumerate(events)]
    )


def make_player_with_purchases(role, purchased_ids, latest_event, catalogue=PROPS):
    """Return one player who has bought these props, one per turn, and whose next turn has reached `latest_event`."""
    events = [make_event("role", subject=role)]
    for turn, prop_id in enumerate([*purchased_ids, None], start=1):
        turn_start = turn * _TURN_DURATION
        events.append(make_event("status", level=turn, balance=100, time=turn_start))
        if prop_id:
            events.append(make_event("rest", time=turn_start + MINUTE))
            events.append(make_event("purchase", prop_id, time=turn_start + 2 * MINUTE))
        else:
            events.append(latest_event | {"time": turn_start + MINUTE})
    return make_single_player(*events, catalogue=catalogue)
