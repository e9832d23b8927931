"""Upgrade trees and bundles, flattened so that replaying holdings and computing features need no recursion."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import igraph
import numpy as np
from scipy import sparse

from graphrec.domain.arrays import Ints, Sparse
from graphrec.jit import compile_loop_kernel

MAX_DEPTH = 32


class AdjacencyLists(NamedTuple):
    """A list of items for each item, in a form that Numba accepts: item i's is `items[starts[i]:starts[i + 1]]`."""

    starts: Ints
    items: Ints
    counts: Ints

    @classmethod
    def from_matrix(cls, matrix: Sparse, order: Ints) -> Self:
        """Build from the rows of the [items, items] `matrix`, each sorted by the [items] sort key `order`."""
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        entry_order = np.lexsort((matrix.indices, order[matrix.indices], rows))
        arrays = (matrix.indptr, matrix.indices[entry_order], matrix.data[entry_order])
        return cls(*(array.astype(np.int64) for array in arrays))


@dataclass(frozen=True)
class ItemTrees:
    """The component and bundle relations of a catalogue, with their transitive closures."""

    graph: igraph.Graph
    """An edge from each item to each of its components."""
    depth: Ints
    """[items]: 0 for an item without components, and otherwise one more than its deepest component."""
    components: AdjacencyLists
    parts: AdjacencyLists
    """Each item's transitive components, by descending depth. `counts` has the units of each that it takes."""
    grants: AdjacencyLists
    """What gaining an item adds: the item and its transitive contents, by ascending depth."""

    @classmethod
    def from_matrices(cls, components: Sparse, contains: Sparse) -> Self:
        """Build from two [items, items] matrices of counts."""
        count = components.shape[0]
        graph = igraph.Graph(count, np.column_stack(components.nonzero()).tolist(), directed=True)
        depth = _compute_depths(graph)
        grants = sparse.eye_array(count, dtype=np.int64, format="csr") + compute_closure(contains)
        return cls(
            graph,
            depth,
            AdjacencyLists.from_matrix(components, depth),
            AdjacencyLists.from_matrix(compute_closure(components), -depth),
            AdjacencyLists.from_matrix(grants, depth),
        )


def find_invalid_trees(links: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return {id: cause} for the items on a cycle or deeper than `MAX_DEPTH`, given (parent, part) `links`."""
    graph = igraph.Graph.TupleList(links, directed=True)
    if graph.is_dag() and not any(graph.is_loop()):
        too_deep = np.flatnonzero(_compute_depths(graph) > MAX_DEPTH)
        return {graph.vs[item]["name"]: f"a tree more than {MAX_DEPTH} levels deep" for item in too_deep}
    loops = [[edge.source] for edge in graph.es if edge.is_loop()]
    cycles = [cycle for cycle in graph.connected_components(mode="strong") if len(cycle) > 1]
    cycle_ids = [sorted(graph.vs[cycle]["name"]) for cycle in loops + cycles]
    return {id: f"a cycle through {', '.join(map(repr, ids[:5]))}" for ids in cycle_ids for id in ids}


def _compute_depths(graph: igraph.Graph) -> Ints:
    depth = np.zeros(graph.vcount(), dtype=np.int64)
    parts = graph.get_adjlist()
    for item in graph.topological_sorting(mode="in"):
        if parts[item]:
            depth[item] = 1 + depth[parts[item]].max()
    return depth


def compute_closure(links: Sparse) -> Sparse:
    """Return links + links^2 + ...: the count of each item at any level below each item."""
    total = level = links
    for _ in range(MAX_DEPTH):
        level = level @ links
        if not level.nnz:
            break
        total = total + level
    return total


@compile_loop_kernel
def allocate_parts(
    parent: int, units: int, held: Ints, components: AdjacencyLists, parts: AdjacencyLists, needed: Ints, used: Ints
) -> None:
    """Compute which held parts go into `units` of the item `parent`, writing to the [items] `used` and `needed`.

    For each of the parent's `parts`, `used[part]` becomes the number of held units that it takes, and `needed[part]`
    the number still missing. A missing part adds to the demand for its own components. The other entries, and `held`,
    are unchanged.
    """
    descendants = parts.items[parts.starts[parent] : parts.starts[parent + 1]]
    for part in descendants:
        needed[part] = 0
    for link in range(components.starts[parent], components.starts[parent + 1]):
        needed[components.items[link]] += units * components.counts[link]
    for part in descendants:
        used[part] = min(held[part], needed[part])
        needed[part] -= used[part]
        for link in range(components.starts[part], components.starts[part + 1]):
            needed[components.items[link]] += needed[part] * components.counts[link]
