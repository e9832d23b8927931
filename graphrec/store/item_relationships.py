"""The user's own relationships from items to any nodes, read as tags: the group is the type, and the name a caption."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from graphrec.domain.item_row import Item
from graphrec.domain.schema import ItemKey
from graphrec.domain.timestamps import get_timestamp
from graphrec.store.graph import Graph

type ItemRows = Mapping[str | None, Mapping[str, Item]]
"""Items by selling game, which is None for games, and then by id."""
type RelatedTags = dict[str | None, dict[str, dict[str, tuple[str, ...]]]]
"""Captions by selling game, then by item id, and then by relationship type."""


class RelatedNode(NamedTuple):
    """A node that edges of one `type` join to items."""

    type: str
    item_keys: list[ItemKey]
    """The items that have it as a tag, in order. A node that is an item is among them."""
    caption: str | None
    label: str | None
    key: ItemKey | None
    """The node's own key, if it is an item."""


def read_related_nodes(graph: Graph, types: Sequence[str]) -> list[RelatedNode]:
    """Return the nodes that edges of `types` join to items, in an order that does not depend on element ids."""
    nodes = []
    entries = graph.execute_read("read/item_relationships", types=sorted(set(types)))[0][0] if types else []
    for type, caption, label, key, keys in entries:
        item_keys = {ItemKey(*item_key) for item_key in (*keys, key) if item_key and item_key[1]}
        ordered_keys = sorted(item_keys, key=_get_sort_key)
        nodes.append(RelatedNode(type, ordered_keys, caption and caption.strip(), label, key and ItemKey(*key)))
    return sorted(nodes, key=lambda node: (list(map(_get_sort_key, node.item_keys)), node.caption or ""))


def build_related_tags(nodes: Sequence[RelatedNode], rows: ItemRows) -> RelatedTags:
    """Return the tags that `nodes` give to the items in `rows`. Two nodes of one type never share a caption.

    Reasons show captions to players, so none has the name of an item that is not public.
    """
    now = get_timestamp()

    def get_public_name(key: ItemKey) -> str | None:
        item = rows.get(key.game, {}).get(key.id)
        is_public = item and not (item.hidden or item.rejected or (item.available_from or now) > now)
        return (item.name or item.id) if item and is_public else None

    def get_caption(node: RelatedNode) -> str:
        if caption := get_public_name(node.key) if node.key else node.caption:
            return caption
        first_name = next(filter(None, map(get_public_name, node.item_keys)), None)
        kind = node.label if node.label and not node.key else "Group"
        return f"{kind} of {first_name}" if first_name else kind

    tags: RelatedTags = {}
    used_captions: set[tuple[str, str]] = set()
    suffixes: defaultdict[tuple[str, str], count[int]] = defaultdict(lambda: count(2))
    for node in nodes:
        caption = base_caption = get_caption(node)
        while (node.type, caption) in used_captions:
            caption = f"{base_caption} ({next(suffixes[node.type, base_caption])})"
        used_captions.add((node.type, caption))
        for game, id in node.item_keys:
            item_tags = tags.setdefault(game, {}).setdefault(id, {})
            item_tags[node.type] = (*item_tags.get(node.type, ()), caption)
    return tags


def _get_sort_key(key: ItemKey) -> tuple[str, str]:
    return key.game or "", key.id
