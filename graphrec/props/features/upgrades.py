"""Features of the upgrade graph: a player's progress on each upgrade, and the proximity between props.

An upgrade is a prop that is built from components. Its parts are its components at any depth, and it is their parent.
"""

from typing import NamedTuple

import igraph
import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Floats, Ints, Mask, Sparse
from graphrec.domain.items import Items
from graphrec.domain.players import Players
from graphrec.domain.trees import AdjacencyLists, allocate_parts
from graphrec.domain.vocabulary import ABSENT, Vocabulary
from graphrec.jit import compile_loop_kernel
from graphrec.props.cutoffs import find_purchases

_DAMPING = 0.6
_MAX_PAGERANK_ROWS = 600
_PAGERANK_TOP_K = 48


class UpgradeProgress(NamedTuple):
    """Each player's progress on each upgrade. Every array is [players, items]."""

    held_counts: Ints
    completion: Floats
    """The fraction of the prop's price that is held in parts. Each held part counts once, at any depth."""
    remaining_prices: Floats
    """The price left to pay, or NaN if the prop has no price."""
    missing_counts: Floats
    """The number of the prop's direct components that are not held."""
    parent_completion: Floats
    """The maximum `completion` among the started upgrades that still lack this prop."""


class UpgradeGraph:
    """Computes players' progress on the upgrades of one catalogue."""

    def __init__(self, items: Items, use_upgrades: bool = True) -> None:
        """Without `use_upgrades`, no upgrade counts as started."""
        self._items = items
        self._upgrades = np.flatnonzero(items.trees.depth * use_upgrades)
        self._values = np.where(items.price > 0, items.price, 2.0**items.trees.depth)
        self._total_values = np.maximum(self._values, items.components @ self._values)

    def compute_progress(self, players: Players) -> UpgradeProgress:
        """Return the progress of `players`, each at the prices of its `now`."""
        held_counts = players.holdings.toarray().astype(np.int64, copy=False)
        completion, missing_counts, parent_completion = self._allocate_parts(held_counts, True)[0]
        prices = self._items.get_prices(players.now[:, np.newaxis] if self._items.own_prices.may_have_sales else 0)
        remaining_prices = prices.astype(np.float32) * (1 - completion * self._items.uses_up_parts)
        return UpgradeProgress(held_counts, completion, remaining_prices, missing_counts, parent_completion)

    def find_parents(self, held_counts: Ints, is_allowed: Mask) -> Ints:
        """Return the most complete of the started and allowed upgrades that lack each prop, or `ABSENT`.

        All three arrays are [players, items].
        """
        return self._allocate_parts(held_counts, is_allowed)[1]

    def _allocate_parts(self, held_counts: Ints, is_allowed: Mask | bool) -> tuple[Floats, Ints]:
        progress, parents = np.zeros((3, *held_counts.shape), np.float32), np.full(held_counts.shape, ABSENT, np.int32)
        if len(self._upgrades):
            trees, buffers = self._items.trees, np.zeros((2, len(self._items)), np.int64)
            catalogue = self._upgrades, trees.components, trees.parts, self._values, self._total_values
            _fill_progress(catalogue, held_counts, np.full(held_counts.shape, is_allowed), buffers, progress, parents)
        return progress, parents


@compile_loop_kernel
def _fill_progress(
    catalogue: tuple[Ints, AdjacencyLists, AdjacencyLists, Floats, Floats],
    held_counts: Ints,
    is_allowed: Mask,
    buffers: Ints,
    progress: Floats,
    parents: Ints,
) -> None:
    """Fill the zeroed `progress` (completion, missing counts, parent completion) and `parents`."""
    upgrades, components, parts, values, total_values = catalogue
    needed_counts, used_counts = buffers[0], buffers[1]
    for row in range(len(held_counts)):
        holdings = held_counts[row]
        for upgrade in upgrades:
            start, end = parts.starts[upgrade], parts.starts[upgrade + 1]
            missing_count = held_part_count = 0
            for edge in range(components.starts[upgrade], components.starts[upgrade + 1]):
                missing_count += max(components.counts[edge] - holdings[components.items[edge]], 0)
            progress[1, row, upgrade] = missing_count
            for edge in range(start, end):
                held_part_count += holdings[parts.items[edge]]
            if not (held_part_count and is_allowed[row, upgrade]):
                continue
            # For the literal 1, Numba would compile `allocate_parts` a second time.
            allocate_parts(upgrade, int(np.int64(1)), holdings, components, parts, needed_counts, used_counts)
            held_value = 0.0
            for edge in range(start, end):
                held_value += used_counts[parts.items[edge]] * values[parts.items[edge]]
            progress[0, row, upgrade] = completion = np.float32(min(held_value / total_values[upgrade], 1.0))
            for edge in range(start, end):
                part = parts.items[edge]
                if needed_counts[part] and completion > progress[2, row, part]:
                    progress[2, row, part], parents[row, part] = completion, upgrade


def fit_pagerank(players: Players, props: Vocabulary) -> Sparse:
    """Return [props, props]: row i is the personalized PageRank from prop i, over upgrade and bought-next edges.

    PageRank is linear in its restart vector, so a player's scores are the sum of the rows of their holdings. Upgrade
    edges are undirected, which raises the missing siblings of a held part as well as its parent. `props` starts with
    the most frequent, and only the first `_MAX_PAGERANK_ROWS` get a row.
    """
    shape = len(props), len(props)
    item_indices = players.items.find_indices(props)
    rows, events = find_purchases(players)
    purchased_props = props.find_indices(players.items.ids)[players.history.item[events]]
    is_same_player = rows[1:] == rows[:-1]
    transition_pairs = purchased_props[:-1][is_same_player], purchased_props[1:][is_same_player]
    transitions = sparse.csr_array((np.ones(is_same_player.sum()), transition_pairs), shape)
    components = players.items.components[item_indices][:, item_indices].sign()
    edges = (_normalize_rows(transitions) + _normalize_rows(components + components.T)).tocoo()
    graph = igraph.Graph(len(props), np.column_stack(edges.coords).tolist(), directed=True)
    graph.es["weight"] = edges.data.tolist()

    pagerank = sparse.lil_array(shape, dtype=np.float32)
    for source in range(min(len(props), _MAX_PAGERANK_ROWS)):
        scores = np.array(graph.personalized_pagerank(damping=_DAMPING, reset_vertices=source, weights="weight"))
        scores[source] -= 1 - _DAMPING
        top_props = np.argsort(-scores, kind="stable")[:_PAGERANK_TOP_K]
        pagerank[source, top_props] = scores[top_props].round(6)
    return pagerank.tocsr()


def build_neighborhood_matrix(items: Items, max_distance: int) -> Sparse:
    """Return binary [items, items]: the pairs that are at most `max_distance` upgrade edges apart, in any direction."""
    neighborhoods = items.trees.graph.neighborhood(order=max_distance, mode="all")
    starts = np.cumsum([0, *map(len, neighborhoods)])
    values = np.ones(starts[-1], np.float32)
    return sparse.csr_array((values, np.concatenate(neighborhoods), starts), (len(items), len(items)))


def _normalize_rows(edges: Sparse) -> Sparse:
    return sparse.diags_array(1 / np.maximum(edges.sum(axis=1), 1)) @ edges
