"""Repeat purchases, which show that a prop without a `kind` is a consumable."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.schema import CONTENT_ID

TRADE_TYPES = ("purchase", "refund", "sell")
MIN_REPEAT_COUNT = 2
MIN_REPEATS_PER_BUYER = 0.05
"""A minimum ratio, so that a few gifts or double charges among many buyers do not make a durable a consumable."""


class PurchaseCounts(NamedTuple):
    """The purchases of one prop that were neither refunded nor sold."""

    game: str
    prop: str
    buyer_count: int
    repeat_count: int
    """The purchases beyond each buyer's first."""


def select_trades(events: pa.Table) -> pa.Table:
    """Return the input of `count_purchases` for those of the validated `events` that buy, refund or sell a prop."""
    is_trade = pc.and_(pc.is_in(events["type"], pa.array(TRADE_TYPES)), events["prop"].is_valid())
    trades = events.select(["player", "game", "prop", "id", "type", "time"]).filter(is_trade)
    is_purchase = pc.equal(trades["type"], "purchase")
    undated_ids = pc.if_else(trades["time"].is_null(), trades["id"], None)
    has_source_id = pc.invert(pc.match_substring_regex(undated_ids, f"^{CONTENT_ID.pattern}$")).fill_null(False)
    return pa.table(
        {name: trades[name] for name in ("player", "game", "prop")}
        | {
            "time": pc.if_else(pc.and_not(is_purchase, has_source_id), trades["time"].fill_null(-1), None),
            "change": pc.if_else(is_purchase, has_source_id.cast(pa.int64()), -1),
        }
    )


def count_purchases(trades: pa.Table) -> list[PurchaseCounts]:
    """Return the counts of each prop in `trades`, which must be complete for each of its (player, prop) pairs.

    A player's purchases at one time count once, as they may be a repeated row. So do undated ones, unless they have
    the source's own ids. Each refund or sale cancels one purchase.
    """
    pairs = trades.group_by(["player", "game", "prop"]).aggregate([("time", "count_distinct"), ("change", "sum")])
    net_counts = pc.add(pairs["time_count_distinct"], pairs["change_sum"])
    buyers = pairs.append_column("repeats", pc.subtract(net_counts, 1)).filter(pc.greater(net_counts, 0))
    props = buyers.group_by(["game", "prop"]).aggregate([("repeats", "count"), ("repeats", "sum")])
    return [
        PurchaseCounts(row["game"], row["prop"], row["repeats_count"], row["repeats_sum"]) for row in props.to_pylist()
    ]
