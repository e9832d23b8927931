"""Batch lists as RECOMMENDED edges. The engine never reads them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.progress import Progress
from graphrec.store.erasure import read_erasure_times
from graphrec.store.graph import Graph, WriteTransaction

_EDGES_PER_TRANSACTION = 1_500
"""The initial transaction size, which is kept while other writers are active. They wait for at most one transaction."""
_UNCONTENDED_SIZE_FACTOR = 8
"""Multiplies the size if no other write committed between this writer's last two transactions."""
_PLAYERS_PER_QUERY = 5_000
_PLAYERS_PER_DELETION = 200


@dataclass
class RecommendedEdgeWriter:
    """Replaces the edges to one catalogue. A player's list is replaced in one transaction, so it is never partial."""

    graph: Graph
    source_game_ids: Sequence[str] | None
    """The game ids under which the props are stored, or None for the games."""
    model_number: int | None
    read_time: int
    """When scoring began, in microseconds. A player who has been erased since then gets no edges."""
    _write_count: int | None = field(default=None, init=False)
    """The graph's count of writes at this writer's latest transaction."""
    _is_uncontended: bool = field(default=False, init=False)

    def replace_lists(self, lists: pa.Table, selected_ids: Sequence[str] | None, progress: Progress) -> int:
        """Store `lists`, and return the number of edges. It has player, rank, item, score and reasons, by player.

        The players of `selected_ids`, or with None all players, lose their edges if they have no list.
        """
        accounts = self._read_accounts(selected_ids or ())
        previous_ids = self._read_previous_ids() if selected_ids is None else pa.array(selected_ids, pa.string())
        runs = pc.run_end_encode(lists["player"].combine_chunks(), run_end_type=pa.int64())
        offsets = np.concatenate([[0], runs.run_ends.to_numpy()])
        edge_count = first = 0
        while first < len(runs.values):
            progress("Writing edges", int(offsets[first]), len(lists))
            size = _EDGES_PER_TRANSACTION * (_UNCONTENDED_SIZE_FACTOR if self._is_uncontended else 1)
            last = min(int(offsets.searchsorted(offsets[first] + size)), len(runs.values))
            bounds = (offsets[first : last + 1] - offsets[first]).tolist()
            player_ids = (accounts.get(id, id) for id in runs.values[first:last].to_pylist())
            spans = dict(zip(player_ids, pairwise(bounds), strict=True))
            edge_count += self._replace_edges(spans, lists[offsets[first] : offsets[last]])
            first = last
        stale_ids = previous_ids.filter(pc.invert(pc.is_in(previous_ids, runs.values))).to_pylist()
        for ids in batched(stale_ids, _PLAYERS_PER_DELETION, strict=False):
            self._replace_edges({accounts.get(id, id): (0, 0) for id in ids}, lists[:0])
        return edge_count

    def _replace_edges(self, spans: dict[str, tuple[int, int]], entries: pa.Table) -> int:
        """`spans` has, by player id, the start and the end of the player's rows in `entries`."""
        items = entries["item"].combine_chunks().dictionary_encode()
        parameters = {
            "items": items.dictionary.to_pylist(),
            "item_indices": items.indices.to_numpy().tolist(),
            "ranks": entries["rank"].to_numpy().tolist(),
            "scores": entries["score"].to_numpy().tolist(),
            "reasons": _get_first_reasons(entries["reasons"].combine_chunks()),
        }
        previous_write_count = self._write_count
        edge_count, locked_seconds = self.graph.execute_write(partial(self._write_edges, spans, parameters))
        if previous_write_count is not None:
            self._is_uncontended = self._write_count == previous_write_count + 1
            if not self._is_uncontended:
                time.sleep(locked_seconds)  # The other writers get the lock for half of the time.
        return edge_count

    def _write_edges(
        self, spans: dict[str, tuple[int, int]], parameters: dict[str, Any], transaction: WriteTransaction
    ) -> tuple[int, float]:
        """Return the number of edges created, and the seconds that it took."""
        start_time = time.monotonic()
        self._write_count = transaction.write_count
        erasure_times = read_erasure_times(transaction, spans)
        players = [(id, *span) for id, span in spans.items() if erasure_times.get(id, 0) < self.read_time]
        rows = transaction.run_update(
            "recommended/replace", players=players, games=self.source_game_ids, model=self.model_number, **parameters
        )
        return rows[0][0], time.monotonic() - start_time

    def _read_accounts(self, player_ids: Sequence[str]) -> dict[str, str]:
        """Return, by guest id, the account whose node gets the edges."""
        pages = batched(player_ids, _PLAYERS_PER_QUERY, strict=False)
        return dict(pair for ids in pages for pair in self.graph.execute_read("recommended/accounts", ids=ids)[0][0])

    def _read_previous_ids(self) -> pa.ChunkedArray:
        """Return the ids of the players who have a RECOMMENDED edge."""

        def iter_pages() -> Iterator[pa.Array]:
            after = ""
            while after is not None:
                [[after, ids]] = self.graph.execute_read("recommended/players", after=after, limit=_PLAYERS_PER_QUERY)
                yield pa.array(ids, pa.string())

        return pa.chunked_array(iter_pages(), pa.string())


def _get_first_reasons(reasons: pa.ListArray) -> list[str | None]:
    first_reasons: list[str | None] = (
        pc.list_slice(reasons, 0, 1, return_fixed_size_list=True).values.to_numpy(zero_copy_only=False).tolist()
    )
    return first_reasons
