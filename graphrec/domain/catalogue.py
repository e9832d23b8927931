"""The games, each game's props, and the rule by which two sources' games are one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from graphrec.domain.item_row import LINK_FIELDS, Item
from graphrec.domain.items import Items
from graphrec.domain.trees import find_invalid_trees

OWN_RELATIONSHIP_TYPES = frozenset(
    {"DID", "ABOUT", "NAMES", "SOLD_IN", "TAGGED", "MERGED_INTO", "ENTERED", "FRIEND_OF", "ALIAS_OF", "CHANGED_BY"}
    | {"BUILT_FROM", "CONTAINS", "REQUIRES", "EDITION_OF", "HOLDS", "PLAYED", "SIMILAR_TO", "RECOMMENDED"}
)
"""The relationship types that graphrec maintains."""


class Catalogue:
    """The games and their props. A game's prop arrays are built on first access, and then cached."""

    def __init__(
        self, games: Items, props: Mapping[str, Mapping[str, Item]], previous: Catalogue | None = None
    ) -> None:
        """`props` is keyed by game id and then by prop id.

        The cached arrays of `previous` are reused for each game whose prop mappings are the same objects.
        """
        self.games = games
        self.aliases = games.aliases
        self.prop_rows = props
        self._props: dict[str, Items] = {}
        self._previous_props: dict[str, Items] = previous._previous_props | previous._props if previous else {}
        if previous and previous.games is games:
            self._props = {
                game: items
                for game, items in previous._props.copy().items()
                if all(previous.prop_rows.get(id) is props.get(id) for id in self.get_source_game_ids(game))
            }

    @property
    def games_with_props(self) -> list[str]:
        """The sorted canonical ids of the games that have at least one prop."""
        games = {self.aliases.get(game, game) for game, rows in self.prop_rows.items() if rows}
        return sorted(game for game in games if game in self.games.ids)

    def get_props(self, game: str) -> Items | None:
        """Return the props of `game`, which may be an alias, or None if the game is unknown."""
        game = self.aliases.get(game, game)
        if game not in self._props and game in self.games.ids:
            rows: dict[str, Item] = {}
            for row in (row for id in self.get_source_game_ids(game) for row in self.prop_rows[id].values()):
                rows[row.id] = _merge_props(row, rows[row.id]) if row.id in rows else row
            uses_up_parts = self.games.rows[self.games.ids.find_index(game)].uses_up_parts
            self._props[game] = Items(
                remove_invalid_links(rows.values()),
                game=game,
                uses_up_parts=uses_up_parts,
                aliases=self.aliases,
                currencies=self.games.currencies,
                content_reader=self.games.content_reader,
                calendar=self.games.calendar,
            )
            if previous_items := self._previous_props.pop(game, None):
                self._props[game].reuse_tags(previous_items)
        return self._props.get(game)

    def get_source_game_ids(self, game: str) -> list[str]:
        """Return the game ids under which the props of `game` are stored: two for a merged game, the canonical last."""
        return list(self._source_ids_by_game.get(self.aliases.get(game, game), ()))

    @cached_property
    def _source_ids_by_game(self) -> dict[str, list[str]]:
        source_ids: dict[str, list[str]] = {}
        # The canonical id comes last, so that its rows override an alias's rows with the same prop id.
        for id in sorted(self.prop_rows, key=lambda id: self.aliases.get(id, id) == id):
            source_ids.setdefault(self.aliases.get(id, id), []).append(id)
        return source_ids


def _merge_props(canonical: Item, other: Item) -> Item:
    """Return the one prop for two rows of its id under a merged game's two ids, with the regional prices of both."""
    row = other if other.listed and not (canonical.listed or canonical.rejected) else canonical
    return replace(
        row, regional_prices="\n".join(filter(None, (other.regional_prices, canonical.regional_prices))) or None
    )


class MatchCandidate(NamedTuple):
    """What `find_aliases` needs to know of a game's catalogue row."""

    id: str
    match_key: str | None
    matched_by: str | None
    has_events: bool
    """Whether an event is about the game under this id, or a prop is sold under it."""


def find_aliases(games: Iterable[MatchCandidate]) -> dict[str, str]:
    """Return {alias: canonical id} for each `match_key` that exactly two games have.

    The game that has events is canonical. Two rows from one loader are distinct games of that source, even with equal
    titles. The native format is not a single source, so two native rows stay distinct only if both have events.
    """
    by_key = defaultdict(list)
    for game in games:
        if game.match_key:
            by_key[game.match_key].append(game)
    aliases = {}
    for pair in by_key.values():
        if len(pair) == 2:
            primary, secondary = sorted(pair, key=lambda game: (not game.has_events, game.id))
            is_native_duplicate = primary.matched_by == "native" and not secondary.has_events
            if primary.matched_by != secondary.matched_by or is_native_duplicate:
                aliases[secondary.id] = primary.id
    return aliases


def remove_invalid_links(items: Iterable[Item]) -> Iterable[Item]:
    """Return `items` without the links that make a cycle or too deep a tree, as a merge or an edit in Cypher may."""
    rows = {item.id: item for item in items}
    for field in LINK_FIELDS:
        get_targets = attrgetter(field)
        while links := [(row.id, target) for row in filter(get_targets, rows.values()) for target in get_targets(row)]:
            if not (invalid_ids := find_invalid_trees(links).keys()):
                break
            invalid_links = (
                {link for link in links if link[0] == link[1]}
                or {link for link in links if invalid_ids >= set(link)}
                or {link for link in links if link[0] in invalid_ids}
            )
            for id in {id for id, _ in invalid_links}:
                changes: dict[str, Any] = {
                    field: tuple(target for target in get_targets(rows[id]) if (id, target) not in invalid_links)
                }
                rows[id] = replace(rows[id], **changes)
    return rows.values()
