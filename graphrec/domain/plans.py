"""The purchases that lead from a player's holdings to a target prop."""

from dataclasses import dataclass

import numpy as np

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.items import Items
from graphrec.domain.prices import PriceTable
from graphrec.domain.trees import allocate_parts


@dataclass(frozen=True)
class PlanStep:
    """An item of a purchase plan, with its quantity and price."""

    id: str
    name: str
    count: int
    price: float | None
    """The total for `count` units. For a missing step, it excludes the parts that are held by then."""
    currency: str | None


@dataclass(frozen=True)
class PurchasePlan:
    """The held and the missing items that a target prop needs."""

    held: tuple[PlanStep, ...]
    """The player's holdings that go into the target."""
    missing: tuple[PlanStep, ...]
    """In buying order: prerequisites and parts before what needs them, and the target last."""
    price_left: float | None
    """The sum of the missing steps that are in the target's currency. None if one of them has no price."""
    currency: str | None


def build_purchase_plan(
    items: Items, held: Ints, target: int, now: int, public_only: bool = False, prices: PriceTable | None = None
) -> PurchasePlan:
    """Return the plan for the item at index `target`, at the player's [items] `prices` of `now`, or the items' own.

    `held` is [items]: one player's counts. A catalogue price is that of the whole item, including its parts. With
    `public_only`, steps for items that are not public are omitted, but `price_left` still includes them.
    """
    stock = held.astype(np.int64)
    prices = prices or items.own_prices
    price, currencies = prices.get_prices(now), prices.currency

    def build_step(item: int, count: int, unit_price: float) -> PlanStep:
        total = None if np.isnan(unit_price) else round(float(unit_price * count), 6)
        return PlanStep(items.ids[item], items.names[item], int(count), total, currencies[item])

    total_used = np.zeros_like(stock)
    missing: list[PlanStep] = []
    for goal in _list_goals(items, stock, target):
        needed, used = np.zeros((2, len(items)), dtype=np.int64)
        allocate_parts(goal, 1, stock, items.trees.components, items.trees.parts, needed, used)
        needed[goal] = 1
        total_used += used
        stock -= used * items.uses_up_parts
        missing_indices = np.flatnonzero(needed)
        for item in missing_indices[np.lexsort((price[missing_indices], items.trees.depth[missing_indices]))].tolist():
            missing.append(
                build_step(item, needed[item], _compute_assembly_price(items, price, currencies.codes, item))
            )
    currency = currencies[target]
    step_prices = [step.price for step in missing if step.currency == currency]
    price_left = None if None in step_prices else round(sum(price or 0 for price in step_prices), 6)
    used_holdings = np.minimum(total_used, held)
    held_steps = [build_step(item, used_holdings[item], price[item]) for item in np.flatnonzero(used_holdings).tolist()]

    def select_visible(steps: list[PlanStep]) -> tuple[PlanStep, ...]:
        return tuple(step for step in steps if not public_only or items.is_public(items.get_index(step.id)))

    return PurchasePlan(select_visible(held_steps), select_visible(missing), price_left, currency)


def _list_goals(items: Items, held: Ints, target: int) -> list[int]:
    """Return the indices of the prerequisites that are not held, in topological order, and then `target`."""
    goals: dict[int, None] = {}

    def add_goal(item: int) -> None:
        for required in items.requires.indices[items.requires.indptr[item] : items.requires.indptr[item + 1]].tolist():
            if not held[required] and required not in goals:
                add_goal(required)
        goals[item] = None

    add_goal(target)
    return list(goals)


def _compute_assembly_price(items: Items, price: Floats, currency_codes: Ints, item: int) -> float:
    """Return the price of `item` for a player who holds all of its components."""
    starts, components, counts = items.trees.components
    links = slice(starts[item], starts[item + 1])
    is_same_currency = currency_codes[components[links]] == currency_codes[item]
    component_price = (np.fmax(price[components[links]], 0) * counts[links] * is_same_currency).sum()
    return float(np.maximum(price[item] - component_price, 0))
