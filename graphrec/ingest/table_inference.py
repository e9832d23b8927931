"""Inferring a source's table, and the type of events that have none, from the names of the source and its columns."""

import re
from collections.abc import Collection, Mapping

from graphrec.domain.schema import TableName
from graphrec.domain.source_names import SourceNames
from graphrec.ingest.column_names import (
    find_price_list_column,
    find_usual_column,
    get_role,
    is_friend_list,
    is_steam_id,
    rank_columns,
)
from graphrec.ingest.schema import REQUIRED, TABLES

_RECBOLE_SUFFIXES: Mapping[str, TableName] = {".inter": "events", ".item": "games", ".user": "players"}
_CATALOGUE_WORDS = frozenset(
    {"game", "item", "product", "app", "title", "movie", "book", "catalog", "catalogue", "metadata", "link"}
)
_PLAYER_WORDS = frozenset({"player", "user", "customer", "account", "member", "profile"})
_LOG_WORDS = frozenset({"log", "event", "action", "activity", "interaction", "rating", "review", "history", "friend"})
_PURCHASE_WORDS = frozenset({"sale", "transaction", "invoice", "library", "libraries", "owned", "ownership"})
_PRICE_WORDS = frozenset({"price", "pricing", "pricelist"})
_VAGUE_WORDS = frozenset({"detail", "details", "basket", "baskets"})
"""Event types that mean something else in a file's name, as in `order_details.csv`."""
_IMPLIED_TYPES = frozenset({"purchase", "view", "click", "cart", "favourite"})
_TAG_COLUMNS = frozenset({"genre", "genres", "tags", "category", "categories", "developer", "publisher", "brand"})
_CATALOGUE_ONLY_COLUMNS = {*TABLES["games"], *TABLES["props"]} - {"id", "name", *TABLES["prices"]}
_ITEM_NAME_ROLES = ("game_name", "prop_name", "item_name", "title")
_ACTION_ROLES = ("type", "rating", "hours", "minutes")
_BUILT_IN_NAMES = SourceNames()


class AmbiguousTableError(ValueError):
    """A source's columns do not identify its table. `cause` is the message without its advice for files."""

    def __init__(self, header: str, advice: str = "") -> None:
        self.cause = f"the columns {header} do not identify a table"
        advice = (
            advice
            or "name it with --table games, props, prices, players or events, and columns with --map SOURCE=TARGET"
        )
        super().__init__(f"{self.cause}; {advice}")


def infer_table_from_name(source_name: str) -> TableName | None:
    """Return the table whose name `source_name` starts with, or that its RecBole suffix states, or None."""
    name = source_name.lower().removesuffix(".gz")
    by_suffix = (table for suffix, table in _RECBOLE_SUFFIXES.items() if name.endswith(suffix))
    return next(by_suffix, None) or next((table for table in TABLES if name.startswith(table)), None)


def infer_table(names: Collection[str], source_name: str, header: str) -> TableName:
    """Return the table of a source with the normalised column `names`.

    Raise `AmbiguousTableError`, which quotes `header`, if none fits.
    """
    words = _split_words(source_name)
    named_table = infer_table_from_name(source_name)
    if _is_price_list(names, words, named_table):
        return "prices"
    if is_friend_list(names):
        return "events"
    # Without a region, a file such as prices.csv updates the catalogue's own prices.
    return _infer_other_table(names, words, None if named_table == "prices" else named_table, header)


def _infer_other_table(
    names: Collection[str], words: set[str], named_table: TableName | None, header: str
) -> TableName:
    def has_role(*roles: str) -> bool:
        return find_usual_column(names, *roles) is not None

    is_about_players = bool(words & _PLAYER_WORDS) and not words & (_CATALOGUE_WORDS - {"metadata"} | _LOG_WORDS)
    if named_table and all(name in names for name in REQUIRED[named_table]):
        is_log = has_role("player") and has_role("game", "item") and has_role("time", *_ACTION_ROLES)
        return "events" if named_table == "games" and is_log else named_table
    if not named_table and "player" in names and "type" in names:
        return "events"
    has_item_id = has_role("game", "prop", "item")
    if has_role("player") and (has_item_id or (has_role(*_ITEM_NAME_ROLES) and "id" not in names)):
        is_profile = (
            is_about_players and not has_role(*_ACTION_ROLES) and (has_role("age", "country") or not has_item_id)
        )
        is_steam_catalogue = named_table == "games" and all(map(is_steam_id, rank_columns(names, "player")))
        if not (is_profile or is_steam_catalogue):
            return "events"
    if named_table:
        return named_table
    if has_role("player") and "id" not in names:
        if has_role("type") and not (is_about_players and "type" in names):
            return "events"
        has_profile_column = has_role("age", "country", "platform", "latitude") or "gender" in names
        if is_about_players or (has_profile_column and not has_role("time", "rating")):
            return "players"
        raise AmbiguousTableError(
            header, "name the column of the items with --map COLUMN=item, or give --table players"
        )
    is_described = has_role("name", "title", "price") or "id" in names
    if has_role("type") and "type" not in names and (has_role("player", "time") or not is_described):
        return "events"
    return _infer_entity_table(names, words, is_about_players, header)


def infer_event_type(names: Collection[str], source_name: str) -> str | None:
    """Return the type of rows that have none, if the source's name or an order's columns state one, or None."""
    words = _split_words(source_name) - _VAGUE_WORDS
    types = {
        "purchase" if word in _PURCHASE_WORDS else _BUILT_IN_NAMES.resolve_type(word) for word in words
    } & _IMPLIED_TYPES
    if not types and find_usual_column(names, "order_id", "amount"):
        return "purchase"
    if not types and "tag" in names:  # A log of the tags that players gave to items, which is game context.
        return "tag"
    return types.pop() if len(types) == 1 else None


def _is_price_list(names: Collection[str], words: Collection[str], named_table: TableName | None) -> bool:
    """Return True for regional prices. A catalogue may have a country or a platform too, so more must show it."""
    columns = {role: name for role in TABLES["prices"] if (name := find_price_list_column(names, role))}
    other_roles = {get_role(name)[0] for name in names if name not in columns.values()}
    has_item = {"game", "prop"} & columns.keys() or other_roles & {"id", "item"}
    if not (has_item and {"price", "sale_price"} & columns.keys()) or other_roles & {"player", "type"}:
        return False
    if not {"country", "platform"} & columns.keys():
        return named_table == "prices" and {*REQUIRED["prices"]} <= set(names) <= TABLES["prices"].keys()
    has_country = find_usual_column(names, "country") is not None
    if other_roles & _CATALOGUE_ONLY_COLUMNS or not _TAG_COLUMNS.isdisjoint(names):
        return named_table == "prices" and has_country
    has_name = not other_roles.isdisjoint({"name", *_ITEM_NAME_ROLES})
    resembles_catalogue = has_name and ("id" in names or not has_country)
    if not _PRICE_WORDS.isdisjoint(words):
        has_restrictions = find_usual_column(names, "countries", "platforms") is not None
        return not resembles_catalogue or ("currency" in columns and (has_country or not has_restrictions))
    has_money = "currency" in columns and find_usual_column(names, "price") is not None
    has_region = has_country or ("platform" in names and other_roles <= {"item"})
    return has_money and has_region and not (named_table or resembles_catalogue or "time" in other_roles)


def _infer_entity_table(
    names: Collection[str], words: Collection[str], is_about_players: bool, header: str
) -> TableName:
    """Return games, props or players for a source that is not a log of events."""
    roles = {get_role(name)[0] for name in names}
    has_name = bool(roles & {"name", *_ITEM_NAME_ROLES})
    has_parent_game = "game" in roles and (
        bool(roles & {"prop", "item"}) or ("id" in names and any(get_role(name) == ("game", 0) for name in names))
    )
    has_parent_game |= "id" in names and bool({"game_id", "gameid"} & set(names))
    if "game" in roles and {"player", "time"} & set(names):
        raise AmbiguousTableError(header)  # events that lack a column
    if not has_parent_game and roles & {"prop", "kind", "components", "max_owned"}:
        raise AmbiguousTableError(header, "for props, name their game with --set game=ID, or else give --table games")
    game_column_count = len((roles - {"id"}) & TABLES["games"].keys() - {"name"}) + has_name
    player_column_count = len((roles - {"id"}) & TABLES["players"].keys())
    is_catalogue = game_column_count or _TAG_COLUMNS & set(names) or _CATALOGUE_WORDS & set(words)
    if has_parent_game and (is_catalogue or "id" in names or roles & (TABLES["props"].keys() - {"game"})):
        return "props"
    if "id" in names and (is_about_players or player_column_count > game_column_count):
        return "players"
    if (
        roles & {"id", "game", "item"}
        and is_catalogue
        and not ("id" in names and 0 < player_column_count == game_column_count)
    ):
        return "games"
    raise AmbiguousTableError(header)


def _split_words(source_name: str) -> set[str]:
    """Return the lowercase words of `source_name`, each also without a plural ending."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", source_name)}
    return words | {word.removesuffix("s") for word in words}
