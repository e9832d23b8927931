"""The second half of a path: from a source to the item that is explained."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from graphrec.domain.arrays import get_row_indices
from graphrec.domain.items import Items
from graphrec.domain.vocabulary import ABSENT
from graphrec.games.content_features import find_informative_item_tags
from graphrec.ranking.score_paths import PathKind, PathNode
from graphrec.serving.context import RequestContext
from graphrec.serving.paths.sources import EventSource, SourceFinder
from graphrec.serving.paths.stored_parts import PathStep, build_item_node, read_item_connections
from graphrec.serving.paths.upgrade_chains import find_upgrade_chain
from graphrec.store.graph import Graph

_TAG_STRATEGIES = frozenset({"tags", "content", "popular-in-category"})
"""They compare items by tags alone."""
_CO_OWNERSHIP_STRATEGIES = frozenset(
    {"user-cf", "item-cf", "rules", "svd", "factors", "als", "next-game", "sequence", "slim", "transitions"}
)
"""They never read tags."""
_PRIVATE_LABELS = frozenset({"Player", "Event", "Game", "Prop"})
"""A game key sees no shared node with one of these, which could be another player or a hidden item."""

type Connection = tuple[PathKind, list[PathStep]]


@dataclass(frozen=True)
class ConnectionFinder:
    """Joins sources to the item `target`, which `strategy` scored."""

    graph: Graph
    context: RequestContext
    source_finder: SourceFinder
    target: int
    strategy: str
    named_ids: Collection[str]
    """The items that the reasons of `target` name."""
    public_only: bool

    def find_connection(self, source: EventSource, source_node: PathNode) -> Connection:
        """Return the kind of the path of `source`, and its steps after `source_node`, which is its item or event."""
        if source.item == ABSENT:
            if self._items.are_games:
                return self._build_learned_connection("search", "MATCHES")
            return self._build_learned_connection("key_event", "PRECEDES_PURCHASE_OF")
        if source.item == self.target:
            return "key_event", []
        if steps := self._list_upgrade_steps(source.item, source_node):
            return "upgrade", steps
        stored = read_item_connections(self.graph, self.context, source_node, self.target)
        if stored.links:
            return "item_link", stored.links[0]
        shared_nodes = [steps for steps in stored.shared_nodes if self._is_presentable(steps[0])]
        is_co_owned = self.strategy in _CO_OWNERSHIP_STRATEGIES or self.source_finder.is_co_owned(source.item)
        if self.strategy in _TAG_STRATEGIES or self.strategy.startswith("hybridrank") or not is_co_owned:
            steps = next(iter(shared_nodes), [])
        else:
            steps = next((steps for steps in shared_nodes if steps[0].type != "TAGGED"), [])
        if steps:
            return "tag" if steps[0].type == "TAGGED" else "relationship", steps
        if not self._items.are_games:
            return self._build_learned_connection("key_event", "PRECEDES_PURCHASE_OF")
        if is_co_owned and self.strategy not in _TAG_STRATEGIES:
            return self._build_learned_connection("co_ownership", "OWNED_WITH")
        return self._build_learned_connection("model", "RAISES_SCORE_OF")

    @property
    def _items(self) -> Items:
        return self.context.items

    def _build_learned_connection(self, kind: PathKind, edge_type: str) -> Connection:
        return kind, [PathStep(edge_type, build_item_node(self.context, self.target), learned=True)]

    def _is_presentable(self, step: PathStep) -> bool:
        """Return True if the strategy can have used the shared node of `step`, and the caller may see it."""
        if self.strategy in _CO_OWNERSHIP_STRATEGIES or (self.public_only and step.node.label in _PRIVATE_LABELS):
            return False
        if step.type != "TAGGED" or self.strategy in _TAG_STRATEGIES:
            return True
        return self._items.are_games and "{group}:{name}".format_map(step.node.key) in self._informative_tags

    @cached_property
    def _informative_tags(self) -> set[str]:
        """The target's tags that a reason may name, as "group:name"."""
        tags = self._items.tags
        is_informative = self._items.compute_once(find_informative_item_tags)
        return {tags.names[tag] for tag in get_row_indices(tags.matrix, self.target) if is_informative[tag]}

    def _list_upgrade_steps(self, part: int, part_node: PathNode) -> list[PathStep]:
        items = self._items
        if items.are_games:
            return []
        down_to_part, down_to_target = find_upgrade_chain(items, part, self.target, self.named_ids)
        chain = [*reversed(down_to_part), *down_to_target[1:]]
        if self.public_only and not all(map(items.is_public, chain)):
            return []
        stored_game = str(part_node.key["game"])
        stored_rows = self.context.snapshot.catalogue.prop_rows.get(stored_game, {})
        steps = []
        for index in range(1, len(chain)):
            is_forward = index >= len(down_to_part)
            whole, component = (items.ids[item] for item in chain[index - 1 : index + 1][:: 1 if is_forward else -1])
            if whole not in stored_rows or component not in stored_rows[whole].components:
                return []  # The chain spans the two ids of a merged game.
            steps.append(PathStep("BUILT_FROM", build_item_node(self.context, chain[index], stored_game), is_forward))
        return steps
