"""The chain of `BUILT_FROM` edges that joins a part which a player has to a prop that is offered."""

from collections.abc import Collection

from graphrec.domain.items import Items


def find_upgrade_chain(items: Items, part: int, target: int, named_ids: Collection[str]) -> tuple[list[int], list[int]]:
    """Return the shortest chains from a common ancestor to `part` and to `target`, as item indices.

    The ancestor is `target` or `part` if one is built from the other, or else one of `named_ids`. Both lists
    are empty if there is none.
    """
    graph = items.trees.graph
    ancestors = set(graph.subcomponent(part, mode="in")) & set(graph.subcomponent(target, mode="in"))
    chains = [
        (graph.get_shortest_path(ancestor, part), graph.get_shortest_path(ancestor, target))
        for ancestor in sorted(ancestors)
        if ancestor in (part, target) or items.ids[ancestor] in named_ids
    ]
    return min(chains, key=lambda chain: len(chain[0]) + len(chain[1]), default=([], []))
