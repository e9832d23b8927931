"""Item search, item details, and upgrade trees with one player's progress."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from graphrec.domain.arrays import Ints
from graphrec.domain.contents import EMBEDDING
from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from graphrec.domain.player_prices import get_player_prices
from graphrec.domain.prices import FIELD_SEPARATOR, PRICE_LINE_FIELDS
from graphrec.errors import InputError
from graphrec.explore.players import ItemReference
from graphrec.serving.context import RequestContext
from graphrec.serving.item_lookup import UnknownItemError, find_near_items
from graphrec.store.graph import Graph


@dataclass(frozen=True)
class ItemMatch:
    """One search result. `props` is the number of props that a game sells."""

    name: str
    item: Item
    gains: int
    """How often it was bought, acquired or played."""
    props: int


@dataclass(frozen=True)
class ItemMatches:
    """The most popular search results, and the total number of matches."""

    first: tuple[ItemMatch, ...]
    total: int


@dataclass(frozen=True)
class ItemDetail:
    """An item's catalogue row, current price and related items."""

    name: str
    item: Item
    price_now: float | None
    sold_in: ItemReference | None
    contains: tuple[ItemReference, ...]
    requires: tuple[ItemReference, ...]
    goes_into: tuple[ItemReference, ...]
    """The items that have it as a component or contain it."""
    edition_of: tuple[ItemReference, ...]
    editions: tuple[ItemReference, ...]
    """The items that are editions of it."""
    regional_prices: tuple[dict[str, str], ...]
    """The rows of the prices table, each as the text of `PRICE_LINE_FIELDS`."""
    texts: Mapping[str, str]
    """Its description and other free text, by column."""


def search_items(graph: Graph, context: RequestContext, text: str, n: int) -> ItemMatches:
    """Return the `n` most popular items whose name or id contains `text`, or that have it as a tag. Ignores case."""
    items = context.items
    prop_rows = context.snapshot.catalogue.prop_rows
    search_text = text.strip().casefold()
    is_text_match = [
        search_text in name.casefold() or search_text in id.casefold()
        for id, name in zip(items.ids, items.names, strict=True)
    ]
    match_indices = np.flatnonzero(np.array(is_text_match, dtype=bool) | items.match_tag(search_text))
    popularity = read_gain_counts(graph, items)
    top_indices = match_indices[np.argsort(-popularity[match_indices], kind="stable")[:n]].tolist()

    def build_match(index: int) -> ItemMatch:
        prop_count = len(prop_rows.get(items.ids[index], ())) if items.are_games else 0
        return ItemMatch(items.names[index], items.rows[index], int(popularity[index]), prop_count)

    return ItemMatches(tuple(map(build_match, top_indices)), len(match_indices))


def resolve_item_id(items: Items, text: str) -> str:
    """Return the id of the item whose id is `text`, or else of the only one with that name or id in any letter case.

    Surrounding spaces are ignored. Raise `UnknownItemError`, with the nearest items, if there is none.
    """
    for id in (text, text.strip()):
        if items.find_indices([id])[0] >= 0:
            return id
    text = text.strip()
    folded_text = text.casefold()
    ids = [id for id, name in zip(items.ids, items.names, strict=True) if name.casefold() == folded_text]
    ids = ids or [id for id in items.ids if id.casefold() == folded_text]
    if len(ids) > 1:
        raise InputError(f"{len(ids)} items are called {text!r}. Give one of their ids: {', '.join(ids[:5])}.")
    if not ids:
        message = f"No {'game' if items.are_games else 'prop'} has the name or id {text[:128]!r}."
        raise UnknownItemError(message, find_near_items(items, text))
    return ids[0]


def list_unambiguous_names(items: Items, ids: Iterable[str]) -> list[str]:
    """Return for each of `ids` the name that `resolve_item_id` reads as that item, or the id if there is none."""
    name_counts = Counter(name.casefold() for name in items.names)
    names = []
    for id in ids:
        index = items.ids.find_index(id)
        name = items.names[index] if index >= 0 else id
        is_unambiguous = name_counts[name.casefold()] == 1 and items.find_indices([name])[0] < 0
        names.append(name if is_unambiguous and name == name.strip() and name.isprintable() else id)
    return names


def read_gain_counts(graph: Graph, items: Items) -> Ints:
    """Return how often each item was bought, acquired or played, as an array of shape (items,)."""
    ids, counts = graph.execute_read("read/gains", game=items.game)[0]
    return np.bincount(items.find_indices(ids) + 1, counts, len(items) + 1)[1:].astype(np.int64)


def get_item_detail(context: RequestContext, id: str) -> ItemDetail:
    """Return the details of the item `id`. Raise `NotFoundError` if there is none."""
    items = context.items
    item = items.get_index(id)
    games = context.snapshot.catalogue.games
    price = float(items.get_prices(context.now)[item])
    return ItemDetail(
        name=items.names[item],
        item=items.rows[item],
        price_now=None if np.isnan(price) else price,
        sold_in=None if items.are_games else _build_references(games, games.find_indices([items.game]))[0],
        contains=_build_references(items, items.contains[[item]].indices),
        requires=_build_references(items, items.requires[[item]].indices),
        goes_into=_build_references(items, (items.components + items.contains)[:, [item]].nonzero()[0]),
        edition_of=_build_references(items, items.edition_of[[item]].indices),
        editions=_build_references(items, items.edition_of[:, [item]].nonzero()[0]),
        regional_prices=tuple(
            dict(zip(PRICE_LINE_FIELDS, line.split(FIELD_SEPARATOR), strict=False))
            for line in (items.rows[item].regional_prices or "").splitlines()
        ),
        texts={
            name: items.read_texts(name, [item])[0] for name in items.rows[item].content_digests if name != EMBEDDING
        },
    )


def _build_references(items: Items, indices: Ints) -> tuple[ItemReference, ...]:
    return tuple(ItemReference(items.ids[item], items.names[item]) for item in indices.tolist())


MAX_TREE_NODES = 80
"""A shared component is repeated under each parent, so a tree can grow exponentially with its depth."""


@dataclass(frozen=True)
class UpgradeTreeNode:
    """One prop in an upgrade tree, with a player's progress."""

    id: str
    name: str
    price: float | None
    """For one unit, with all its parts, in the player's region."""
    currency: str | None
    whole: int | None
    """The parent's index in `UpgradeTree.parts`, or None for the root."""
    count: int
    """The quantity that this node requires."""
    held: int
    """The quantity that the player's holdings cover."""
    needed: int
    """The quantity still to acquire. Components of a held ancestor are not needed."""


@dataclass(frozen=True)
class UpgradeTree:
    """The components and contents of a prop, truncated to `MAX_TREE_NODES`."""

    parts: tuple[UpgradeTreeNode, ...]
    """In breadth-first order, from the prop itself."""
    is_cut_short: bool


def build_upgrade_tree(context: RequestContext, prop: str) -> UpgradeTree:
    """Return the components and contents of `prop` as a tree. Held items are assigned to the shallowest nodes."""
    items = context.items
    unassigned_counts = context.players.holdings.toarray()[0]
    price_table = get_player_prices(context.players)
    prices = price_table.get_prices(context.now)
    child_counts = items.components + items.contains

    def build_node(item: int, parent_index: int | None, count: int, required_count: int) -> UpgradeTreeNode:
        held_count = min(int(unassigned_counts[item]), required_count)
        unassigned_counts[item] -= held_count
        return UpgradeTreeNode(
            id=items.ids[item],
            name=items.names[item],
            price=None if np.isnan(prices[item]) else float(prices[item]),
            currency=price_table.currency[item],
            whole=parent_index,
            count=count,
            held=held_count,
            needed=required_count - held_count,
        )

    nodes = [build_node(items.get_index(prop), None, 1, 1)]
    for parent_index, parent in enumerate(nodes):  # The loop also visits the nodes that it appends.
        children = child_counts[[items.ids.find_index(parent.id)]]
        if len(nodes) + children.nnz > MAX_TREE_NODES:
            return UpgradeTree(tuple(nodes), is_cut_short=True)
        for item, count in zip(children.indices.tolist(), children.data.tolist(), strict=True):
            nodes.append(build_node(item, parent_index, count * parent.count, count * parent.needed))
    return UpgradeTree(tuple(nodes), is_cut_short=False)
