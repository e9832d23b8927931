"""Looking up a list of player ids: which are stored, which are unknown, and which were erased."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import batched

from graphrec.store.erasure import read_erasure_times
from graphrec.store.graph import Graph

_IDS_PER_QUERY = 10_000


@dataclass(frozen=True)
class PlayerSelection:
    """The requested players, in three disjoint groups."""

    event_counts: dict[str, int]
    """By the id of each stored player."""
    unknown_ids: list[str]
    erased_ids: list[str]
    """Players who were erased, and have had no event or profile since."""

    def __len__(self) -> int:
        return len(self.event_counts) + len(self.unknown_ids) + len(self.erased_ids)


def read_player_selection(graph: Graph, ids: Collection[str], normalize_id: Callable[[str], str]) -> PlayerSelection:
    """Return the groups of the distinct `ids`. An id that is unknown as given is replaced by `normalize_id` of it."""
    exact = _group_ids(graph, ids)
    known_ids = {*exact.event_counts, *exact.erased_ids}
    rest = _group_ids(graph, [id for id in dict.fromkeys(map(normalize_id, exact.unknown_ids)) if id not in known_ids])
    return PlayerSelection(exact.event_counts | rest.event_counts, rest.unknown_ids, exact.erased_ids + rest.erased_ids)


def _group_ids(graph: Graph, ids: Collection[str]) -> PlayerSelection:
    selection = PlayerSelection({}, [], [])
    for page in batched(ids, _IDS_PER_QUERY, strict=False):
        selection.event_counts.update(graph.execute_read("read/selected_player_sizes", ids=page)[0][0])
        if absent_ids := [id for id in page if id not in selection.event_counts]:
            erasure_times = graph.execute_write(partial(read_erasure_times, players=absent_ids))
            for id in absent_ids:
                (selection.erased_ids if id in erasure_times else selection.unknown_ids).append(id)
    return selection
