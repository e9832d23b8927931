"""Refunds that name a transaction and no item. They are resolved on reading, so the order of loading is irrelevant."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphrec.domain.arrays import Floats, Ints
from graphrec.domain.events import Events
from graphrec.domain.vocabulary import CategoricalColumn

_COPIED_COLUMNS = ("game", "prop", "quantity", "amount", "currency")
_ROUNDING_TOLERANCE = 1e-6


def expand_order_refunds(events: pa.Table) -> tuple[pa.Table, Ints] | None:
    """Replace each refund of a transaction with one refund for each of the player's purchases in that transaction.

    Such a refund has no `game`, and its `text` is the transaction id: a purchase's `id`, or the part before a `/`.
    One that matches no purchase is unchanged. `events` has `id`, and may lack any optional column.

    Return the new table and the index in `events` of each of its rows, or None if no refund matches a purchase.
    """
    if "text" not in events.column_names or not (matches := _match_purchases(events)):
        return None
    repeat_counts = np.ones(len(events), np.int64)
    repeat_counts[list(matches)] = list(map(len, matches.values()))
    indices = np.repeat(np.arange(len(events)), repeat_counts)
    is_expanded = np.isin(indices, list(matches))
    rows = [row for matched_rows in matches.values() for row in matched_rows]
    expanded = events.take(indices)
    for name in set(_COPIED_COLUMNS).intersection(events.column_names):
        column = expanded[name].combine_chunks()
        column = column.cast(pa.float64()) if name == "amount" else column
        column = pc.replace_with_mask(column, is_expanded, pa.array([row.get(name) for row in rows], column.type))
        expanded = expanded.set_column(events.column_names.index(name), name, column)
    return expanded, indices


def expand_refund_events(events: Events, get_ids: Callable[[], NDArray[np.bytes_]]) -> Events:
    """Return `events` after `expand_order_refunds`. `get_ids` returns their ids in UTF-8, and is seldom called."""
    if "refund" not in events.type.vocabulary:
        return events
    if not (events.type.is_in({"refund"}) & events.text.is_present & ~events.game.is_present).any():
        return events
    columns = {name: _convert_to_arrow(getattr(events, name)) for name in ("type", "text", *_COPIED_COLUMNS)}
    players = pa.array(events.player.codes).cast(pa.string())  # Two rows of a batch may have one player id.
    table = pa.table({"player": players, "id": pa.array(get_ids().tolist(), pa.string()), **columns})
    if (expansion := expand_order_refunds(table)) is None:
        return events
    copied = Events.from_table(expansion[0])
    return replace(events.select_rows(expansion[1]), **{name: getattr(copied, name) for name in _COPIED_COLUMNS})


def _convert_to_arrow(column: CategoricalColumn | Floats) -> pa.Array:
    if isinstance(column, CategoricalColumn):
        return pa.array([*column.vocabulary, None], pa.string()).take(column.codes % (len(column.vocabulary) + 1))
    return pa.array(np.ascontiguousarray(column), from_pandas=True)


def _match_purchases(events: pa.Table) -> dict[int, list[dict[str, Any]]]:
    """Return the `_COPIED_COLUMNS` of the refunds that replace each refund of a transaction, by its ascending index."""
    is_order_refund = pc.and_(pc.equal(events["type"], "refund"), events["text"].is_valid())
    if "game" in events.column_names:
        is_order_refund = pc.and_(is_order_refund, events["game"].is_null())
    if not len(refund_indices := pc.indices_nonzero(is_order_refund)):
        return {}
    events = events.select(
        [name for name in ("player", "id", "type", "text", *_COPIED_COLUMNS) if name in events.column_names]
    )
    refunds = events.take(refund_indices)
    is_candidate = pc.and_(pc.equal(events["type"], "purchase"), pc.is_in(events["player"], refunds["player"].unique()))
    purchases = defaultdict(list)
    for purchase in events.filter(is_candidate).to_pylist():
        id_parts = purchase["id"].split("/")
        for part_count in range(1, len(id_parts) + 1):
            purchases[purchase["player"], "/".join(id_parts[:part_count])].append(purchase)
    return {
        index: _prorate_purchases(refund, matched)
        for index, refund in zip(refund_indices.to_pylist(), refunds.to_pylist(), strict=True)
        if (matched := purchases.get((refund["player"], refund["text"])))
    }


def _prorate_purchases(refund: dict[str, Any], purchases: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return `purchases`, with their shares of the amount and no quantity if `refund` is less than their total."""
    is_comparable = refund.get("amount") and all(
        purchase["amount"] is not None and refund.get("currency") in (None, purchase.get("currency"))
        for purchase in purchases
    )
    if not is_comparable:
        return purchases
    total = sum(purchase["amount"] for purchase in purchases)
    if refund["amount"] > total - _ROUNDING_TOLERANCE:
        return purchases
    return [
        purchase | {"amount": purchase["amount"] * refund["amount"] / total, "quantity": None} for purchase in purchases
    ]
