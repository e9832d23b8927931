"""The friends of a batch of players, and the items that they have. Serving and training share this code."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import nlargest
from itertools import chain
from typing import NamedTuple, Protocol, Self

import numpy as np

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse, build_csr_matrix
from graphrec.domain.durations import DAY
from graphrec.domain.history import History
from graphrec.domain.ownership import NEVER, NO_PERIODS, OwnershipPeriods, find_ownership_periods
from graphrec.domain.vocabulary import CategoricalColumn
from graphrec.jit import compile_kernel

MAX_FRIENDS = 200
"""The number of a player's friends who are read: the first by id."""
_MAX_FRIENDS_FOR_SECOND_DEGREE = 10
"""Friends of friends are read only for a player with at most this many friends. With more, they add nothing."""
_MAX_FRIENDS_OF_FRIENDS = 30
_NO_CUTOFF = NEVER - 1
_RECENCY_HALF_LIFE = 7 * DAY


class FriendList(NamedTuple):
    """The friends of one player who are not private, in order of id."""

    account_id: str
    """The id by which the player appears in other lists."""
    friend_ids: Sequence[str]
    start_times: Sequence[int]
    """When each friendship began, in microseconds, or `UNDATED`."""
    is_complete: bool
    """False if a limit left out some friends."""

    def list_friends_at(self, time: int) -> Sequence[str]:
        """Return the ids of the friends whose friendship began at or before `time`."""
        if time == _NO_CUTOFF:
            return self.friend_ids
        return [id for id, start_time in zip(self.friend_ids, self.start_times, strict=True) if start_time <= time]


class FriendSource(Protocol):
    """Where friend lists, and friends' items in one catalogue, come from."""

    def get_friend_lists(self, player_ids: Collection[str]) -> Mapping[str, FriendList]:
        """Return a mapping that has the list of each of `player_ids` who has friends."""

    def get_ownership(self, friend_ids: Collection[str]) -> Mapping[str, OwnershipPeriods]:
        """Return a mapping that has the periods of each of `friend_ids` who has any. The ids come from friend lists."""


@dataclass(frozen=True)
class HistoryFriendSource:
    """A source that takes the items of some players from a history in memory, and everything else from `base`."""

    base: FriendSource
    history: History
    player_ids: Collection[str]

    def get_friend_lists(self, player_ids: Collection[str]) -> Mapping[str, FriendList]:
        """Return the lists of `base`."""
        return self.base.get_friend_lists(player_ids)

    def get_ownership(self, friend_ids: Collection[str]) -> Mapping[str, OwnershipPeriods]:
        """Return the periods of `friend_ids`."""
        other_ids = [id for id in friend_ids if id not in self.player_ids]
        other_periods = self.base.get_ownership(other_ids) if other_ids else {}
        return {
            id: (self._periods if id in self.player_ids else other_periods).get(id, NO_PERIODS) for id in friend_ids
        }

    @cached_property
    def _periods(self) -> dict[str, OwnershipPeriods]:
        return find_ownership_periods(self.history)


class _Links(NamedTuple):
    """Each row's neighbors: those of row r are `owners[offsets[r]:offsets[r + 1]]`."""

    offsets: Ints
    owners: Ints
    period_offsets: Ints
    """[owners + 1]: the range of each owner in `periods`."""
    periods: OwnershipPeriods
    cutoffs: Ints


class NeighborItems(NamedTuple):
    """What each row's neighbors have. The arrays after `counts` have one value for each of its stored entries."""

    counts: Sparse
    """[rows, items]: the number of neighbors who have each item, with unsorted column indices."""
    weights: Floats
    """The sum of the weights of those neighbors, as a fraction of that of all the row's neighbors with an item."""
    recency: Floats
    """Their number, where each counts half for every week by which their gain precedes the latest one of the row."""
    owner_counts: Floats
    """[rows]: the number of neighbors who have any item."""


@dataclass(frozen=True)
class Friends:
    """The friends of each row of a `Players`. Nothing is read from `source` until a result is needed."""

    source: FriendSource
    player_ids: CategoricalColumn
    item_count: int
    cutoffs: Ints
    """[rows]: friendships and events after this time are not seen. In serving, there is no such time."""

    @classmethod
    def from_source(cls, source: FriendSource, player_ids: CategoricalColumn, item_count: int) -> Self:
        """Return the current friends of `player_ids`, for a catalogue of `item_count` items."""
        return cls(source, player_ids, item_count, np.full(len(player_ids), _NO_CUTOFF))

    def select_rows(self, rows: Ints) -> Friends:
        """Return the rows at the indices `rows`, which may repeat."""
        return Friends(self.source, self.player_ids.select_rows(rows), self.item_count, self.cutoffs[rows])

    def truncate_times(self, times: Ints | int) -> Friends:
        """Return the same rows without the friendships and events after `times`, [rows]."""
        return replace(self, cutoffs=np.minimum(self.cutoffs, times))

    def replace_history(self, history: History) -> Friends:
        """Return the same rows, where each of their players, as another's friend, has only the events in `history`."""
        return replace(self, source=HistoryFriendSource(self.source, history, frozenset(self._row_ids)))

    @cached_property
    def friend_ids(self) -> list[Sequence[str]]:
        """For each row, the ids of the friends who count."""
        return [
            friend_list.list_friends_at(cutoff) if friend_list else ()
            for friend_list, cutoff in zip(self._lists, self.cutoffs.tolist(), strict=True)
        ]

    @cached_property
    def has_friends(self) -> Mask:
        """[rows]: True where any friend counts."""
        return np.array(list(map(bool, self.friend_ids)), dtype=bool)

    @cached_property
    def friend_items(self) -> NeighborItems:
        """The items of each row's friends, who have equal weights."""
        return self._sum_items(self._friend_links, np.ones(len(self._friend_links.owners)))

    @cached_property
    def second_degree_items(self) -> NeighborItems:
        """The items of the friends of each row's friends.

        Such a player's weight is the sum of `friend count ** -0.5` over the mutual friends. Only the top weights count.
        """
        first_degree_ids = [ids if len(ids) <= _MAX_FRIENDS_FOR_SECOND_DEGREE else () for ids in self.friend_ids]
        lists_by_id = self.source.get_friend_lists(set(chain.from_iterable(first_degree_ids)))
        neighbors = [
            _compute_second_degree_weights(own_list, [lists_by_id[id] for id in ids if id in lists_by_id], cutoff)
            if own_list
            else {}
            for own_list, ids, cutoff in zip(self._lists, first_degree_ids, self.cutoffs.tolist(), strict=True)
        ]
        weights = np.fromiter(chain.from_iterable(row.values() for row in neighbors), np.float64)
        return self._sum_items(self._link_neighbors(neighbors), weights)

    def weigh_by_shared_items(self, own_items: Sparse) -> Floats:
        """Return `friend_items.weights`, with each friend weighted by the sum of `own_items` over their items.

        `own_items` is [rows, items].
        """
        arrays = (own_items.indptr.astype(np.int64), own_items.indices.astype(np.int64), own_items.data.astype(float))
        overlaps = _compute_overlaps(self._friend_links, *arrays, self.item_count)
        return self._sum_items(self._friend_links, overlaps).weights

    @cached_property
    def is_complete(self) -> Mask:
        """[rows]: False where a limit left out some friends, so that counts are lower bounds."""
        return np.array([friend_list is None or friend_list.is_complete for friend_list in self._lists], dtype=bool)

    @cached_property
    def _row_ids(self) -> list[str]:
        return list(map(self.player_ids.vocabulary.ids.__getitem__, self.player_ids.codes.tolist()))

    @cached_property
    def _lists(self) -> list[FriendList | None]:
        return list(map(self.source.get_friend_lists(set(self._row_ids)).get, self._row_ids))

    @cached_property
    def _friend_links(self) -> _Links:
        return self._link_neighbors(self.friend_ids)

    def _link_neighbors(self, neighbor_ids: Sequence[Collection[str]]) -> _Links:
        index_by_id: dict[str, int] = {}
        owners = [index_by_id.setdefault(id, len(index_by_id)) for ids in neighbor_ids for id in ids]
        periods_by_id = self.source.get_ownership(index_by_id)
        periods = [periods_by_id.get(id, NO_PERIODS) for id in index_by_id]
        return _Links(
            _compute_offsets(map(len, neighbor_ids)),
            np.array(owners, np.int64),
            _compute_offsets(map(len, periods)),
            np.concatenate([NO_PERIODS, *periods]),
            self.cutoffs,
        )

    def _sum_items(self, links: _Links, link_weights: Floats) -> NeighborItems:
        offsets, item_indices, sums, owner_counts = _sum_neighbor_items(links, link_weights, self.item_count)
        counts = build_csr_matrix(sums[0], item_indices, offsets, self.item_count)
        return NeighborItems(counts, sums[1], sums[2], owner_counts)


def _compute_offsets(lengths: Iterable[int]) -> Ints:
    return np.array([0, *lengths], np.int64).cumsum()


def _compute_second_degree_weights(
    own_list: FriendList, friend_lists: Sequence[FriendList], cutoff: int
) -> dict[str, float]:
    """Return the highest weights of the players in `friend_lists`, other than the player and their own friends."""
    weights: defaultdict[str, float] = defaultdict(float)
    for friend_list in friend_lists:
        friend_ids = friend_list.list_friends_at(cutoff)
        weight = max(len(friend_ids), 1) ** -0.5
        for id in friend_ids:
            weights[id] += weight
    for friend_list in (own_list, *friend_lists):
        weights.pop(friend_list.account_id, None)
    return {id: weights[id] for id in nlargest(_MAX_FRIENDS_OF_FRIENDS, weights, key=weights.__getitem__)}


@compile_kernel
def _list_visible_periods(links: _Links, row: int, link: int, last_links: Ints, output: Ints) -> Ints:
    """Return, as a prefix of `output`, one period for each item that the owner of `link` has at the row's cutoff.

    `last_links` is [items], and holds the last link that had each item.
    """
    owner, cutoff, count = links.owners[link], links.cutoffs[row], 0
    for period in range(links.period_offsets[owner], links.period_offsets[owner + 1]):
        item = links.periods[period, 0]
        is_open = links.periods[period, 1] <= cutoff < links.periods[period, 2]
        if is_open and last_links[item] != link:
            last_links[item] = link
            output[count] = period
            count += 1
    return output[:count]


@compile_kernel
def _compute_overlaps(links: _Links, offsets: Ints, item_indices: Ints, values: Floats, item_count: int) -> Floats:
    """Return [links]: the sum of the row's `values`, a CSR matrix, over the items that the link's owner has."""
    overlaps = np.zeros(len(links.owners))
    own_values = np.zeros(item_count)
    last_links, buffer = np.full(item_count, -1), np.empty(item_count, np.int64)
    for row in range(len(links.cutoffs)):
        for entry in range(offsets[row], offsets[row + 1]):
            own_values[item_indices[entry]] = values[entry]
        for link in range(links.offsets[row], links.offsets[row + 1]):
            for period in _list_visible_periods(links, row, link, last_links, buffer):
                overlaps[link] += own_values[links.periods[period, 0]]
        for entry in range(offsets[row], offsets[row + 1]):
            own_values[item_indices[entry]] = 0
    return overlaps


@compile_kernel
def _sum_neighbor_items(links: _Links, link_weights: Floats, item_count: int) -> tuple[Ints, Ints, Floats, Floats]:
    """Return the CSR offsets and indices of `NeighborItems`, its [3, entries] values, and its owner counts."""
    row_count = len(links.cutoffs)
    capacity = 0
    for row in range(row_count):
        period_count = 0
        for owner in links.owners[links.offsets[row] : links.offsets[row + 1]]:
            period_count += links.period_offsets[owner + 1] - links.period_offsets[owner]
        capacity += min(period_count, item_count)
    offsets, item_indices = np.zeros(row_count + 1, np.int32), np.empty(capacity, np.int32)
    sums, owner_counts = np.zeros((3, capacity), np.float32), np.zeros(row_count, np.float32)
    last_links, buffer = np.full(item_count, -1), np.empty(item_count, np.int64)
    entry_by_item = np.full(item_count, -1)
    latest_times = np.empty(capacity, np.int64)  # The time to which each entry's recency refers.
    end = 0
    for row in range(row_count):
        total_weight, latest_time = 0.0, -NEVER
        for link in range(links.offsets[row], links.offsets[row + 1]):
            visible_periods = _list_visible_periods(links, row, link, last_links, buffer)
            if len(visible_periods):
                owner_counts[row] += 1
                total_weight += link_weights[link]
            for period in visible_periods:
                item, time = links.periods[period, 0], links.periods[period, 1]
                if entry_by_item[item] < offsets[row]:
                    entry_by_item[item], item_indices[end], latest_times[end] = end, item, time
                    end += 1
                entry = entry_by_item[item]
                sums[0, entry] += 1
                sums[1, entry] += link_weights[link]
                if time > latest_times[entry]:
                    sums[2, entry] *= _compute_decay(time - latest_times[entry])
                    latest_times[entry] = time
                sums[2, entry] += _compute_decay(latest_times[entry] - time)
                latest_time = max(latest_time, time)
        for entry in range(offsets[row], end):
            sums[1, entry] /= max(total_weight, 1e-9)
            sums[2, entry] *= _compute_decay(latest_time - latest_times[entry])
        offsets[row + 1] = end
    return offsets, item_indices[:end], sums[:, :end], owner_counts


@compile_kernel
def _compute_decay(duration: int) -> float:
    return float(np.exp2(-duration / _RECENCY_HALF_LIFE)) if duration else 1.0
