"""The counts over stored events from which the rating scale and consumable props are inferred.

Every transaction that creates, retypes or deletes events updates them, so they equal a recount at any time.
Purchases are counted by player, whichever id made them, and only for props that have no `kind`.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphrec.domain.arrays import Ints
from graphrec.domain.ratings import RATING_RANGE_COUNT, count_ratings, detect_rating_scale
from graphrec.domain.repeat_purchases import (
    MIN_REPEAT_COUNT,
    MIN_REPEATS_PER_BUYER,
    TRADE_TYPES,
    PurchaseCounts,
    count_purchases,
    select_trades,
)
from graphrec.progress import Progress
from graphrec.store.event_tables import build_event_table
from graphrec.store.graph import Graph, Rows, WriteTransaction
from graphrec.store.nodes import Properties
from graphrec.store.reads import chunk_players, iterate_event_counts

TALLIED_TYPES = ("review", *TRADE_TYPES)

type _PropKey = tuple[str, str]


class _PlayerEvents(NamedTuple):
    """Stored events under all the ids of some players."""

    events: dict[tuple[str, str], Properties]
    """By (stored player id, event id)."""
    accounts: dict[str, str]
    """The canonical id of each requested id, and of each id that has one of `events`."""
    tallied_props: set[_PropKey]
    """The (game, id) of the requested props that have no `kind`."""


def ensure_tallies(graph: Graph, progress: Progress) -> None:
    """Count all stored events if the graph has no tallies, as one of an earlier release.

    The events are read without the lock: a writer has called this first, so after any write the result is discarded.
    """
    if graph.execute_read("tallies/ratings")[0][0] is not None:
        return
    rating_counts = np.zeros(RATING_RANGE_COUNT, np.int64)
    trade_tables = [select_trades(build_event_table([]))]
    chunks = list(chunk_players(iterate_event_counts(graph.execute_read)))
    for done, players in enumerate(chunks, start=1):
        stored = _read_events(graph.execute_read, [(player, None) for player in players], TALLIED_TYPES)
        reviews = [event for event in stored.events.values() if event["type"] == "review"]
        trades = (event for event in stored.events.values() if event["type"] != "review")
        events = build_event_table(reviews + _join_trades(trades, stored.accounts))
        rating_counts += count_ratings(events)
        trade_tables.append(select_trades(events))
        progress("Counting ratings and repeat purchases", done, len(chunks))

    def write_tallies(transaction: WriteTransaction) -> None:
        if transaction.run_query("tallies/ratings")[0][0] is None:
            _write_rating_counts(transaction, np.zeros_like(rating_counts), rating_counts)
            _add_purchase_counts(transaction, count_purchases(pa.concat_tables(trade_tables)), [])

    graph.execute_write(write_tallies)


def read_rating_scale(graph: Graph) -> int:
    """Return the scale that the stored game reviews show, as its highest rating."""
    return detect_rating_scale(graph.execute_read("tallies/ratings")[0][0] or ())


def select_tallied_events(events: Sequence[Properties]) -> tuple[list[Properties], list[Properties]]:
    """Return the reviews among `events`, and the trades of props, which count only if the prop has no `kind`."""
    reviews = [event for event in events if event["type"] == "review"]
    return reviews, [event for event in events if event["type"] in TRADE_TYPES and "prop" in event]


def update_tallies(
    transaction: WriteTransaction,
    added: Sequence[Properties] = (),
    removed: Sequence[Properties] = (),
    stored_players: Container[str] | None = None,
) -> None:
    """Count the events `added` and discount those `removed`, before or after the change. Their props must exist.

    If `stored_players` is given, no other player has an earlier event, so their histories are not read.
    """
    (added_reviews, added_trades), (removed_reviews, removed_trades) = map(select_tallied_events, (added, removed))
    if added_trades or removed_trades:
        _update_purchase_counts(transaction, added_trades, removed_trades, stored_players)
    if (added_reviews or removed_reviews) and (counts := transaction.run_query("tallies/ratings")[0][0]):
        change = count_ratings(build_event_table(added_reviews)) - count_ratings(build_event_table(removed_reviews))
        _write_rating_counts(transaction, np.array(counts), counts + change)


@contextmanager
def recount_purchases(transaction: WriteTransaction, players: Sequence[str]) -> Iterator[None]:
    """Update the purchase counts for a block in which ids move among the canonical ids `players`."""

    def count_player_purchases() -> list[PurchaseCounts]:
        stored = _read_events(transaction.run_query, [(player, None) for player in players], TRADE_TYPES)
        return _count_trades(stored.events.values(), stored.accounts)

    before = count_player_purchases()
    yield
    _add_purchase_counts(transaction, count_player_purchases(), before)


@contextmanager
def recount_on_kind_change(transaction: WriteTransaction, props: Sequence[_PropKey]) -> Iterator[None]:
    """Remove the purchase counts of those of `props` that gain a `kind` in the block, and count those that lose it."""

    def read_props_with_kind() -> set[_PropKey]:
        return set(map(tuple, transaction.run_query("tallies/kinds", props=props)[0][0]))

    before = read_props_with_kind()
    yield
    if changed_props := list(before ^ read_props_with_kind()):
        [[players]] = transaction.run_update("tallies/reset_purchases", props=changed_props, types=TRADE_TYPES)
        stored = _read_events(transaction.run_query, players, TRADE_TYPES, changed_props)
        trades = (event for event in stored.events.values() if (event["game"], event["prop"]) in stored.tallied_props)
        _add_purchase_counts(transaction, _count_trades(trades, stored.accounts), [])


def _update_purchase_counts(
    transaction: WriteTransaction,
    added: Sequence[Properties],
    removed: Sequence[Properties],
    stored_players: Container[str] | None,
) -> None:
    """Compare the counts of the (player, prop) pairs of the trades `added` and `removed`, with and without each."""
    trades = [*added, *removed]
    props_by_player = defaultdict(set)
    for event in trades:
        if stored_players is None or event["player"] in stored_players:
            props_by_player[event["player"]].add(event["prop"])
    players = [(player, list(props)) for player, props in props_by_player.items()]
    props = list({(event["game"], event["prop"]) for event in trades})
    stored = _read_events(transaction.run_query, players, TRADE_TYPES, props)
    if stored.tallied_props:
        keys = {(event["player"], event["id"]) for event in trades}
        other_trades = [event for key, event in stored.events.items() if key not in keys]
        after, before = (_count_trades([*other_trades, *changed], stored.accounts) for changed in (added, removed))
        _add_purchase_counts(transaction, after, before)


def _read_events(
    run_query: Callable[..., Rows],
    players: Sequence[tuple[str, list[str] | None]],
    types: Sequence[str],
    props: Sequence[_PropKey] = (),
) -> _PlayerEvents:
    """Return the result of the query `tallies/of_players`."""
    tallied_props, rows = run_query("tallies/of_players", players=players, types=types, props=props)[0]
    stored = _PlayerEvents({}, {}, set(map(tuple, tallied_props)))
    for ids, account, events in rows:
        stored.accounts.update(dict.fromkeys(ids, account))
        for event in events:
            stored.events[event["player"], event["id"]] = event
            stored.accounts[event["player"]] = account
    return stored


def _join_trades(trades: Iterable[Properties], accounts: Mapping[str, str]) -> list[Properties]:
    """Return `trades` under their players' canonical ids. One that was delivered under several ids appears once."""
    joined = {}
    for event in sorted(trades, key=itemgetter("player")):
        account = accounts.get(event["player"], event["player"])
        joined[account, event["id"], event["type"], event["game"], event["prop"]] = event | {"player": account}
    return list(joined.values())


def _count_trades(trades: Iterable[Properties], accounts: Mapping[str, str]) -> list[PurchaseCounts]:
    joined = _join_trades(trades, accounts)
    return count_purchases(select_trades(build_event_table(joined, with_attributes=False))) if joined else []


def _write_rating_counts(transaction: WriteTransaction, before: Ints, after: Ints) -> None:
    is_new_scale = detect_rating_scale(before) != detect_rating_scale(after)
    transaction.run_update("tallies/set_ratings", counts=after.tolist(), is_new_scale=is_new_scale)


def _add_purchase_counts(
    transaction: WriteTransaction, added: Iterable[PurchaseCounts], removed: Iterable[PurchaseCounts]
) -> None:
    changes = [*added, *((game, prop, -buyers, -repeats) for game, prop, buyers, repeats in removed)]
    transaction.run_update(
        "tallies/add_purchases",
        changes=list(map(list, changes)),
        min_repeats=MIN_REPEAT_COUNT,
        min_repeats_per_buyer=MIN_REPEATS_PER_BUYER,
    )
