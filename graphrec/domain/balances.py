"""What players have of a currency now, as far as their events tell, and what an item would take of it."""

import re
from itertools import chain

import numpy as np

from graphrec.domain.arrays import Floats, Ints, compute_row_offsets
from graphrec.domain.player_prices import get_offer_prices
from graphrec.domain.players import Players
from graphrec.domain.row_entries import list_row_entries
from graphrec.domain.trees import AdjacencyLists, allocate_parts
from graphrec.domain.vocabulary import ABSENT
from graphrec.jit import compile_loop_kernel

_ATTRIBUTE = "balance"


def compute_balances(players: Players, currency: str | None) -> Floats | None:
    """Return [rows]: the latest reported balance, less later purchases in `currency` and plus what later packs grant.

    A row without a report has its profile's balance, or NaN. It is also NaN after a purchase of unknown cost. The
    result is None if neither events nor profiles have the attribute.
    """
    attribute = re.sub(r"[\s.-]+", "_", f"{_ATTRIBUTE} {currency or ''}".strip().lower())
    stored_balances = players.profiles.attributes.numbers.get(attribute)
    if attribute not in players.events.attributes.numbers:
        return stored_balances
    history = players.history
    reports = players.find_latest_events(history.find_events_with_number(attribute))
    has_report = reports != ABSENT
    balances = np.full(len(players), np.nan) if stored_balances is None else stored_balances.copy()
    balances[has_report] = players.events.attributes.numbers[attribute][reports[has_report]]
    rows, purchases = players.get_row_event_pairs(history.find_events_by_type({"purchase"}))
    is_later = has_report[rows] & (purchases > reports[rows]) & (history.item[purchases] != ABSENT)
    if is_later.any():
        np.add.at(balances, rows[is_later], _compute_balance_changes(players, purchases[is_later], currency))
    return np.maximum(balances, 0)


def has_balances(players: Players) -> bool:
    """Return True if any event or profile has a numeric attribute that may be a balance."""
    names = chain(players.events.attributes.numbers, players.profiles.attributes.numbers)
    return any(name.startswith(_ATTRIBUTE) for name in names)


def compute_held_part_values(players: Players, rows: Ints, item_indices: Ints) -> Floats:
    """Return, for each pair of `rows` and `item_indices`, the price of the held parts that go into the item.

    Only the parts that are priced in the item's currency count.
    """
    trees, holdings = players.items.trees, players.holdings
    offers, entries = list_row_entries(holdings, rows)
    held_items, counts = holdings.indices[entries].astype(np.int64), holdings.data[entries].astype(np.int64)
    starts, state = compute_row_offsets(offers, len(rows)), np.zeros((3, len(players.items)), np.int64)
    _count_used_parts(item_indices.astype(np.int64), starts, held_items, trees.components, trees.parts, state, counts)
    part_prices = get_offer_prices(players, rows[offers], held_items)
    is_counted = part_prices.currency.codes == get_offer_prices(players, rows, item_indices).currency.codes[offers]
    prices = part_prices.get_prices(players.now[rows[offers]])
    return np.bincount(offers, np.where(is_counted & ~np.isnan(prices), counts * prices, 0), len(rows))


@compile_loop_kernel
def _count_used_parts(
    item_indices: Ints,
    starts: Ints,
    held_items: Ints,
    components: AdjacencyLists,
    parts: AdjacencyLists,
    state: Ints,
    counts: Ints,
) -> None:
    """Replace the held `counts` by the units that would go into each of `item_indices`.

    Item i has the entries `starts[i] : starts[i + 1]` of `held_items` and `counts`. `state` is zeroed [3, items].
    """
    held, needed, used = state[0], state[1], state[2]
    for index in range(len(item_indices)):
        for entry in range(starts[index], starts[index + 1]):
            held[held_items[entry]] = counts[entry]
        allocate_parts(item_indices[index], 1, held, components, parts, needed, used)
        for entry in range(starts[index], starts[index + 1]):
            part = held_items[entry]
            counts[entry], used[part], held[part] = used[part], 0, 0


def _compute_balance_changes(players: Players, purchases: Ints, currency: str | None) -> Floats:
    """Return what each of the events `purchases` added to the balance of `currency`, or NaN if that is unknown."""
    items, events, payments = players.items, players.events, players.history.payments
    item, payment_rows = players.history.item[purchases], payments.event.searchsorted(purchases)
    paid_currency = payments.currency.select_rows(payment_rows)
    is_in_currency = paid_currency.is_in({currency}) if currency else ~paid_currency.is_present
    # An upgrade without an amount paid less than its listed price if it used parts.
    is_estimate = np.isnan(events.amount[purchases]) & (items.trees.depth[item] > 0)
    net = payments.net[payment_rows]
    changes = np.where(is_in_currency, np.where(is_estimate, np.nan, -net), 0)
    if (granted := items.granted_amounts.get(currency)) is not None:
        is_refunded = (net == 0) & (payments.gross[payment_rows] > 0)
        changes += granted[item] * events.get_units(purchases) * ~is_refunded
    return changes
