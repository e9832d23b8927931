"""Events in the compact form that a process keeps between requests, and their conversion to `Events`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from graphrec.domain.arrays import Ints
from graphrec.domain.encoded_rows import EncodedRows
from graphrec.domain.event_types import LINK_TYPES
from graphrec.domain.events import Events
from graphrec.domain.order_refunds import expand_refund_events
from graphrec.domain.vocabulary import CategoricalColumn
from graphrec.store.nodes import NodeColumns


@dataclass(frozen=True, slots=True)
class EncodedHistory:
    """Events in the order in which they were read, with the order of their ids. It is never changed in place."""

    columns: EncodedRows
    ids: NDArray[np.bytes_]
    """The events' ids in UTF-8, ascending."""
    order: Ints
    """The row in `columns` of each of `ids`."""

    @classmethod
    def from_groups(cls, groups: Sequence[NodeColumns]) -> Self:
        """Encode the events of `groups`."""
        ids = _encode_ids(_list_ids(groups))
        order = ids.argsort(kind="stable").astype(np.int32)
        return cls(EncodedRows.from_groups((group.columns for group in groups), {"id"}), ids[order], order)

    def __len__(self) -> int:
        return len(self.ids)

    def add_events(self, groups: Sequence[NodeColumns]) -> EncodedHistory:
        """Return this history plus those events of `groups` whose id it lacks."""
        ids = _list_ids(groups)
        encoded_ids = _encode_ids(ids)
        is_new = self.ids.searchsorted(encoded_ids) == self.ids.searchsorted(encoded_ids, side="right")
        new_ids = set(compress(ids, is_new.tolist()))
        if not new_ids:
            return self
        new = EncodedHistory.from_groups([group.filter_by_property("id", new_ids) for group in groups])
        all_ids = np.concatenate((self.ids, new.ids))
        merged = all_ids.argsort(kind="stable")  # Two sorted runs, which are merged in linear time.
        order = np.concatenate((self.order, new.order + len(self)))[merged]
        return EncodedHistory(EncodedRows.from_parts([self.columns, new.columns]), all_ids[merged], order)

    def count_bytes(self) -> int:
        """Return an estimate of its memory."""
        return self.columns.count_bytes() + self.ids.nbytes + self.order.nbytes


def build_events(histories: Sequence[EncodedHistory], players: CategoricalColumn) -> Events:
    """Return the events of all `histories`, each in order of id, without those that link players.

    `players` has the player of each row of their `columns`. Refunds of transactions are expanded.
    """
    lengths = list(map(len, histories))
    order = np.concatenate([history.order for history in histories]) + np.repeat(
        [0, *accumulate(lengths[:-1])], lengths
    )
    events = Events.from_columns(EncodedRows.from_parts([history.columns for history in histories]), players)
    is_kept = slice(None) if LINK_TYPES.isdisjoint(events.type.vocabulary) else ~events.type.is_in(LINK_TYPES)[order]
    return expand_refund_events(
        events.select_rows(order[is_kept]), lambda: np.concatenate([history.ids for history in histories])[is_kept]
    )


def _list_ids(groups: Sequence[NodeColumns]) -> list[str]:
    return list(chain.from_iterable([group.columns.get("id", ()) for group in groups]))


def _encode_ids(ids: list[str]) -> NDArray[np.bytes_]:
    return np.array(list(map(str.encode, ids)), np.bytes_)


EMPTY_HISTORY = EncodedHistory.from_groups([])
