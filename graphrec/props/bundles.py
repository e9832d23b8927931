"""Bundle suggestions for the operator: sets of props that are bought in one session with a high lift."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Sparse
from graphrec.domain.events import UNDATED
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.vocabulary import ABSENT
from graphrec.learning.sparse import count_column_entries, count_row_entries
from graphrec.learning.sparse_products import to_csr32

_MIN_PLAYERS = 5
_MIN_LIFT = 2.0
_MIN_CONFIDENCE = 0.5
_MAX_BUNDLE_SIZE = 4


@dataclass(frozen=True)
class BundleSuggestion:
    """A set of props that could be sold as one bundle."""

    ids: tuple[str, ...]
    names: tuple[str, ...]
    players: int
    """The number of players who bought all the props in one session."""
    lift: float
    """The number of sessions with all the props, divided by the number expected if they were bought independently."""
    price: float | None
    """The sum of the props' prices. None unless all have a price in the same currency."""
    currency: str | None


@dataclass(frozen=True)
class _PurchaseSessions:
    """The counts of all sessions, and the props of those that have several. It holds no events."""

    count: int
    item_counts: Floats
    """[items]: the number of sessions with each prop."""
    multi_item_sessions: Sparse
    """Binary [sessions with several props, items]."""
    player_indices: Ints
    """[sessions with several props]: each one's player, numbered across the shards."""

    @classmethod
    def from_shards(cls, items: Items, shards: Iterable[Players], gap: int) -> Self:
        session_count = player_count = 0
        item_counts = np.zeros(len(items))
        matrices = [sparse.csr_array((0, len(items)), dtype=np.int32)]
        player_indices = [np.empty(0, np.int64)]
        for players in shards:
            sessions, rows = _build_session_matrix(players, gap)
            has_several = count_row_entries(sessions) > 1
            matrices.append(to_csr32(sessions[has_several]).astype(np.int32))
            player_indices.append(player_count + rows[has_several])
            session_count += len(rows)
            player_count += len(players)
            item_counts += count_column_entries(sessions)
        return cls(session_count, item_counts, sparse.vstack(matrices, format="csr"), np.concatenate(player_indices))


def suggest_bundles(items: Items, shards: Iterable[Players], gap: int, n: int) -> list[BundleSuggestion]:
    """Return at most `n` bundles of the props `items`, in descending order of their first pair's count * log(lift).

    `shards` are disjoint sets of players, which are read one at a time. A session is a run of one player's purchases
    that are less than `gap` microseconds apart. A pair of props is extended while at least half of its sessions contain
    another prop.
    """
    sessions = _PurchaseSessions.from_shards(items, shards, gap)
    session_count, item_counts = sessions.count, sessions.item_counts
    matrix = sessions.multi_item_sessions
    pair_counts = sparse.triu((matrix.T @ matrix).tocsr().sorted_indices(), k=1).astype(np.float64).tocoo()
    lifts = pair_counts.data * session_count / (item_counts[pair_counts.row] * item_counts[pair_counts.col])
    frequent_pairs = np.flatnonzero((pair_counts.data >= _MIN_PLAYERS) & (lifts >= _MIN_LIFT))
    pair_scores = pair_counts.data * np.log(lifts)
    excluded_pairs = _find_excluded_pairs(items)

    itemsets: list[set[int]] = []
    suggestions: list[BundleSuggestion] = []
    for pair in frequent_pairs[np.argsort(-pair_scores[frequent_pairs], kind="stable")]:
        props = [int(pair_counts.row[pair]), int(pair_counts.col[pair])]
        if excluded_pairs[props[0], props[1]] or any(itemset.issuperset(props) for itemset in itemsets):
            continue
        props, matching_sessions = _extend_itemset(props, sessions, excluded_pairs)
        buyer_count = len(np.unique(sessions.player_indices[matching_sessions]))
        if buyer_count >= _MIN_PLAYERS:
            expected_count = session_count * np.prod(item_counts[props] / session_count)
            lift = len(matching_sessions) / expected_count
            itemsets.append(set(props))
            suggestions.append(_build_suggestion(items, props, buyer_count, lift))
        if len(suggestions) == n:
            break
    return suggestions


def _build_session_matrix(players: Players, gap: int) -> tuple[Sparse, Ints]:
    """Return the binary [sessions, items] purchase matrix, and each session's player row."""
    rows, events = players.get_row_event_pairs(players.history.find_events_by_type({"purchase"}))
    is_usable = (players.history.item[events] != ABSENT) & (players.events.time[events] != UNDATED)
    rows, events = rows[is_usable], events[is_usable]
    starts_session = (np.diff(rows, prepend=-1) != 0) | (np.diff(players.events.time[events], prepend=0) >= gap)
    coordinates = np.cumsum(starts_session) - 1, players.history.item[events]
    shape = int(starts_session.sum()), len(players.items)
    return sparse.csr_array((np.ones(len(events)), coordinates), shape=shape).sign(), rows[starts_session]


def _find_excluded_pairs(items: Items) -> Sparse:
    """Return [items, items], nonzero for a prop and one of its own parts, and for two props of an existing bundle."""
    parts = items.trees.parts
    descendants = sparse.csr_array((np.ones(len(parts.items)), parts.items, parts.starts), shape=items.components.shape)
    descendants = descendants + items.contains
    return (descendants + descendants.T + items.contains.T @ items.contains).tocsr()


def _extend_itemset(props: list[int], sessions: _PurchaseSessions, excluded_pairs: Sparse) -> tuple[list[int], Ints]:
    """Return `props` plus the props that they predict with enough confidence, and the sessions that contain all."""
    support = sessions.item_counts / sessions.count
    matrix = sessions.multi_item_sessions
    while True:
        matching_sessions = np.flatnonzero(matrix[:, props].sum(axis=1) == len(props))
        confidence = count_column_entries(matrix[matching_sessions]) / len(matching_sessions)
        confidence[props] = 0
        confidence[(excluded_pairs[props].sum(axis=0) > 0) | (confidence < _MIN_LIFT * support)] = 0
        if len(props) == _MAX_BUNDLE_SIZE or confidence.max() < _MIN_CONFIDENCE:
            return sorted(props), matching_sessions
        props = [*props, int(confidence.argmax())]


def _build_suggestion(items: Items, props: list[int], buyer_count: int, lift: float) -> BundleSuggestion:
    price = float(items.price[props].sum())
    has_price = len(set(items.currency.codes[props])) == 1 and not np.isnan(price)
    return BundleSuggestion(
        ids=tuple(items.ids[prop] for prop in props),
        names=tuple(items.names[prop] for prop in props),
        players=buyer_count,
        lift=round(float(lift), 2),
        price=round(price, 6) if has_price else None,
        currency=items.currency[props[0]] if has_price else None,
    )
