"""The catalogue in memory, which follows graphrec's writes by their revision, and edits in Cypher by comparison."""

import threading
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from graphrec.domain.catalogue import Catalogue, remove_invalid_links
from graphrec.domain.contents import ContentReader
from graphrec.domain.currencies import Currencies
from graphrec.domain.item_row import Item
from graphrec.domain.items import Items
from graphrec.domain.reset_calendar import ResetCalendar
from graphrec.domain.schema import ItemKey
from graphrec.store.catalogue_cache import CacheKey, read_catalogue_cache, write_catalogue_cache
from graphrec.store.event_tallies import read_rating_scale
from graphrec.store.foreign_writes import count_foreign_writes
from graphrec.store.game_matching import match_games
from graphrec.store.graph import Graph, Revision, WriteTransaction
from graphrec.store.item_nodes import DEFAULT_ITEM, RESERVED_KEYS, parse_column_index
from graphrec.store.item_reads import ItemNode, read_item_nodes
from graphrec.store.item_relationships import RelatedNode, RelatedTags, build_related_tags, read_related_nodes

_NO_REVISION = Revision("", -1)


class _ReadItem(NamedTuple):
    """An item that has been read. `node` is kept only if a user's edit may have left it incomplete."""

    key: ItemKey | None
    item: Item | None
    digest: int
    node: ItemNode | None


class LiveCatalogue:
    """The graph's current catalogue, updated by reading only the changed items. Thread-safe."""

    def __init__(
        self,
        currencies: Currencies,
        cache_directory: Path | None = None,
        content_reader: ContentReader | None = None,
        rating_scale: int | None = None,
        calendar: ResetCalendar = Items.calendar,
        relationship_types: Sequence[str] = (),
    ) -> None:
        """With `cache_directory`, the first read uses the disk cache if it is current, and otherwise writes it.

        `rating_scale` overrides the scale that the stored reviews show. The nodes that edges of `relationship_types`
        join to items become their tags.
        """
        self._rating_scale, self._calendar = rating_scale, calendar
        self._currencies = currencies
        self._content_reader = content_reader
        self._cache_directory = cache_directory
        self._relationship_types = tuple(relationship_types)
        self._lock = threading.Lock()
        self._revision = _NO_REVISION
        self._foreign_write_count: int | None = None
        """The count up to which edits in Cypher have been read, or None if it is unknown."""
        self._rows: dict[str | None, dict[str, Item]] = {}
        """The items by selling game and id, without related tags. Empty while the disk cache's catalogue is in use."""
        self._digests: dict[ItemKey, int] = {}
        self._related_nodes: list[RelatedNode] = []
        self._related_tags: RelatedTags = {}
        self.latest_catalogue = Catalogue(Items((), currencies=self._currencies), {})

    def get_catalogue(self, graph: Graph, revision: Revision) -> Catalogue:
        """Return the catalogue at `revision`, which a query has just returned, or at a later revision."""
        if self._is_behind(revision):  # Checked without the lock first, so that no request waits for `read_edits`.
            with self._lock:
                if self._is_behind(revision):
                    if revision.epoch == self._revision.epoch and self._rows:
                        self._read_changes(graph)
                    else:
                        self._read_all(graph, use_cache=self._revision == _NO_REVISION)
        return self.latest_catalogue

    def load_from_graph(self, graph: Graph) -> None:
        """Read from the graph, bypassing the disk cache, so that a long-running process can update incrementally."""
        with self._lock:
            self._read_all(graph, use_cache=False)

    def read_edits(self, graph: Graph) -> bool:
        """Apply what was edited in Cypher since the last read, and return False if no other client has written."""
        if self._revision == _NO_REVISION:
            return False
        revision, foreign_write_count = count_foreign_writes(graph)
        if foreign_write_count is not None and foreign_write_count == self._foreign_write_count:
            return False
        if revision.epoch != self._revision.epoch or not self._rows:
            self.load_from_graph(graph)
            return True
        digests = dict(read_item_nodes(graph, lambda node: (node.key, node.compute_digest()), since=-1))
        with self._lock:
            keys = {key for key, _ in digests.items() ^ self._digests.items() if key}
            if self._complete_edits(graph, self._read_changes(graph, keys), has_invalid_key=None in digests):
                self._read_changes(graph)
            self._foreign_write_count = foreign_write_count
        return True

    def _is_behind(self, revision: Revision) -> bool:
        current = self._revision
        return revision.epoch != current.epoch or revision.number > current.number

    def _read_all(self, graph: Graph, use_cache: bool) -> None:
        # A read can see a partly applied commit. Acquiring the write lock ensures that this revision is complete.
        revision, foreign_write_count = count_foreign_writes(graph)
        rating_scale = self._rating_scale or read_rating_scale(graph)
        cache_key = CacheKey(revision, foreign_write_count, self._relationship_types)
        directory = None if foreign_write_count is None else self._cache_directory
        if use_cache and directory:
            cached = read_catalogue_cache(directory, cache_key, self._currencies, self._content_reader)
            if cached:
                self._publish_catalogue(cached, revision, rating_scale)
                self._foreign_write_count = foreign_write_count
                return
        items = read_item_nodes(graph, _convert_node, since=-1)
        self._related_nodes = read_related_nodes(graph, self._relationship_types)
        self._rows, self._digests, self._related_tags = {None: {}}, {}, {}
        self._store_items(items, ())
        self._publish_catalogue(self._build_catalogue(None, self._rows.keys()), revision, rating_scale)
        if self._complete_edits(graph, items):
            self._read_changes(graph)
        elif directory:
            write_catalogue_cache(directory, cache_key, self.latest_catalogue)
        self._foreign_write_count = foreign_write_count

    def _read_changes(self, graph: Graph, edited_keys: Collection[ItemKey] | None = None) -> list[_ReadItem]:
        """Read and return the items whose revision is new, and `edited_keys`, which are given after a foreign write."""
        revision = graph.execute_write(lambda transaction: transaction.revision)
        if revision.epoch != self._revision.epoch:
            self._read_all(graph, use_cache=False)
            return []
        items = read_item_nodes(graph, _convert_node, since=self._revision.number, keys=edited_keys or ())
        rating_scale = self._rating_scale or read_rating_scale(graph)
        games = self._rows[None]
        has_moved_edges = any(
            item and key and key.game is None and item.merged_id != games.get(key.id, DEFAULT_ITEM).merged_id
            for key, item, _, _ in items
        )
        if edited_keys is not None or has_moved_edges:
            self._related_nodes = read_related_nodes(graph, self._relationship_types)
        changed_games = self._store_items(items, edited_keys or ())
        self._publish_catalogue(self._build_catalogue(self.latest_catalogue, changed_games), revision, rating_scale)
        return items

    def _store_items(self, items: Sequence[_ReadItem], requested_keys: Collection[ItemKey]) -> set[str | None]:
        """Put `items` into `_rows`, and return the selling games whose rows changed.

        The `requested_keys` that were not read, and the games that are now merged into another, are removed.
        """
        changed_games = set()
        removed_keys = {*requested_keys} - {read.key for read in items}
        for key, item, digest, _ in items:
            if key and item:
                self._digests[key] = digest
                rows = self._rows.setdefault(key.game, {})
                if rows.get(key.id) != item:
                    rows[key.id] = item
                    changed_games.add(key.game)
                if item.merged_id:
                    removed_keys.add(ItemKey(None, item.merged_id))
        for key in removed_keys & self._digests.keys():
            del self._digests[key], self._rows[key.game][key.id]
            changed_games.add(key.game)
        return changed_games

    def _build_catalogue(self, previous: Catalogue | None, changed_games: Collection[str | None]) -> Catalogue:
        """Return the catalogue of `_rows`. It shares with `previous` all whose rows and related tags are unchanged."""
        previous_tags, tags = self._related_tags, build_related_tags(self._related_nodes, self._rows)
        self._related_tags = tags
        rows = {
            game: _add_tags(game_rows, tags.get(game, {}))
            for game, game_rows in self._rows.items()
            if game in changed_games or tags.get(game) != previous_tags.get(game)
        }
        props = dict(previous.prop_rows if previous else {}) | {game: rows[game] for game in rows if game is not None}
        if previous and None not in rows:
            return Catalogue(previous.games, props, previous)
        games = Items(
            remove_invalid_links(rows[None].values()),
            aliases={row.merged_id: row.id for row in rows[None].values() if row.merged_id},
            currencies=self._currencies,
            content_reader=self._content_reader,
        )
        if previous:
            games.reuse_tags(previous.games)
        return Catalogue(games, props, previous)

    def _publish_catalogue(self, catalogue: Catalogue, revision: Revision, rating_scale: int) -> None:
        catalogue.games.rating_scale, catalogue.games.calendar = rating_scale, self._calendar
        self.latest_catalogue = catalogue
        self._revision = revision  # Last, as `get_catalogue` reads it without the lock.

    def _complete_edits(self, graph: Graph, items: Sequence[_ReadItem], has_invalid_key: bool = False) -> bool:
        """Write what a load would have written beside the edits in `items`. Return True if the catalogue changed.

        That lists new items, records new values of known columns, and matches games whose keys were edited.
        """
        get_columns = cache(lambda game: {name for row in self._rows.get(game, {}).values() for name in row.properties})
        nodes = [(read.key, read.node) for read in items if read.node]
        needs_adoption = has_invalid_key or any("revision" not in node.properties for _, node in nodes)
        columns = [
            (*key, sorted({*parse_column_index(node.properties)[0], *new_keys}))
            for key, node in nodes
            if key and (new_keys := _find_user_keys(node) & get_columns(key.game))
        ]
        key_counts = Counter(row.match_key for row in self._rows[None].values() if row.match_key)
        game_ids = [id for id, row in self._rows[None].items() if row.match_key and key_counts[row.match_key] > 1]
        game_ids += [key.id for key, node in nodes if key and _has_other_alias_key(node)]

        def write_changes(transaction: WriteTransaction) -> bool:
            if needs_adoption or columns:
                transaction.run_update("write/adopt_items", columns=columns)
            match_games(transaction, game_ids)
            return transaction.has_changes

        return bool(needs_adoption or columns or game_ids) and graph.execute_write(write_changes)


def _convert_node(node: ItemNode) -> _ReadItem:
    key = node.key
    is_edited = "revision" not in node.properties or _find_user_keys(node) or _has_other_alias_key(node)
    return _ReadItem(key, key and node.parse_item().item, node.compute_digest(), node if is_edited else None)


def _find_user_keys(node: ItemNode) -> set[str]:
    """Return the keys of the properties of `node` that are neither built in nor recorded as loaded."""
    keys = node.properties.keys() - RESERVED_KEYS
    return keys and keys.difference(parse_column_index(node.properties)[0])


def _has_other_alias_key(node: ItemNode) -> bool:
    return node.alias is not None and node.alias[1] != node.properties.get("match_key")


def _add_tags(rows: Mapping[str, Item], tags: Mapping[str, Mapping[str, tuple[str, ...]]]) -> dict[str, Item]:
    """Return a copy of `rows` in which each item also has its `tags`. Both are by item id."""
    return dict(rows) | {id: replace(rows[id], tags={**rows[id].tags, **tags[id]}) for id in tags.keys() & rows.keys()}
