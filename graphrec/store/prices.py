"""Writing regional prices. All rows of an item are one text property of its node, which is read with the item."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from itertools import product

from graphrec.domain.item_row import Item
from graphrec.domain.prices import FIELD_SEPARATOR, PRICE_FIELDS
from graphrec.domain.schema import Batch, BatchWriteResult, ItemKey
from graphrec.store.graph import WriteTransaction
from graphrec.store.items import update_items

type _PriceChange = tuple[list[str], str | None]
"""One row of a batch: the key of each of its regions, and the rest of their lines, or None to remove them."""


def write_prices(transaction: WriteTransaction, batch: Batch) -> BatchWriteResult:
    """Replace or remove, as a whole, the stored row for each row's item and region, and return the counts.

    An item that is not stored is created unlisted, so that prices and catalogue rows may arrive in either order.
    """
    changes: defaultdict[str | None, defaultdict[str, list[_PriceChange]]] = defaultdict(lambda: defaultdict(list))
    for row in batch.rows.to_pylist():
        regions = list(map(FIELD_SEPARATOR.join, product(row["country"] or [""], row["platform"] or [""])))
        terms = None if row["price"] is None else FIELD_SEPARATOR.join(_format_cell(row[name]) for name in PRICE_FIELDS)
        game, id = (None, row["game"]) if row["prop"] is None else (row["game"], row["prop"])
        changes[game][id].append((regions, terms))
    outcomes = Counter[str]()
    unlisted_items = []

    def update_item(game: str | None, item: Item) -> Item:
        updated = _apply_changes(item, changes[game][item.id], outcomes)
        if updated.regional_prices and not item.listed:
            unlisted_items.append(ItemKey(game, item.id))
        return updated

    for game, changes_by_id in changes.items():
        update_items(transaction, game, changes_by_id, partial(update_item, game))
    return BatchWriteResult(
        outcomes["new"], outcomes["known"], updated=outcomes["updated"], unlisted_items=tuple(unlisted_items)
    )


def _apply_changes(item: Item, changes: list[_PriceChange], outcomes: Counter[str]) -> Item:
    """Return `item` with `changes` applied, and count the outcome of each in `outcomes`."""
    lines = (line.split(FIELD_SEPARATOR, 2) for line in (item.regional_prices or "").split("\n"))
    stored: dict[str, str | None] = {FIELD_SEPARATOR.join(cells[:2]): cells[2] for cells in lines if len(cells) == 3}
    for regions, terms in changes:
        previous_terms = set(map(stored.get, regions))
        outcomes["known" if previous_terms == {terms} else "new" if previous_terms == {None} else "updated"] += 1
        stored |= dict.fromkeys(regions, terms)
    text = "\n".join(f"{region}{FIELD_SEPARATOR}{terms}" for region, terms in sorted(stored.items()) if terms)
    return replace(item, regional_prices=text or None)


def _format_cell(value: str | float | None) -> str:
    if isinstance(value, float):
        return repr(abs(value)).removesuffix(".0")  # `abs` removes the sign of -0.0.
    return "" if value is None else str(value)
