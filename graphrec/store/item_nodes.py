"""The conversion between an `Item` and the properties, tags and links of its node.

A user may have edited a node in Cypher, so every value is checked as it is read.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import UTC, date, datetime, time
from functools import cache
from typing import Annotated, Any, NamedTuple

import neo4j.time
from pydantic import ConfigDict, Field, TypeAdapter

from graphrec.domain.contents import DESCRIPTION, Content, compute_content_digest
from graphrec.domain.countries import normalize_country
from graphrec.domain.item_row import Item
from graphrec.domain.properties import ISO_DATE, PropertyValue
from graphrec.domain.reset_calendar import parse_purchase_period
from graphrec.domain.schema import ITEM_TIME_COLUMNS, RESTRICTIONS
from graphrec.domain.timestamps import get_timestamp
from graphrec.store.item_migration import adopt_loaded_columns
from graphrec.store.nodes import Properties

FIELDS_BY_LINK_TYPE = {
    "BUILT_FROM": "components",
    "CONTAINS": "contains",
    "REQUIRES": "requires",
    "EDITION_OF": "edition_of",
}
"""The `Item` field of each relationship type."""
DEFAULT_ITEM = Item("", listed=False)
COLUMN_INDEX_KEYS = ("property_keys", "content_keys", "content_digests")
"""The node properties that list its loaded columns, which tells those from the properties that a user has added."""
COUNTER_KEYS = ("gains", "buyer_count", "repeat_count")
"""The node properties that events change, and that are no part of an `Item`."""
MERGE_KEYS = ("merged_keys", "alias_has_events")
"""The node properties that record how two games are merged."""

_FIELD_TYPES: dict[str, Any] = {
    field.name: field.type
    for field in fields(Item)
    if field.name not in FIELDS_BY_LINK_TYPE.values()
    and field.name not in ("tags", "properties", "content_digests", "is_established", "merged_id")
}
"""The type of each `Item` field that is stored as the node property of its name."""
RESERVED_KEYS = frozenset({*_FIELD_TYPES, *COLUMN_INDEX_KEYS, *COUNTER_KEYS, *MERGE_KEYS, "game", "revision"})
_RESERVED_KEY_PREFIX = "column "
"""No column's name has a space, so a key with this prefix belongs to no other column."""
_DEFAULT_TAG_GROUP = "tags"
_MAX_LINK_COUNT = 100_000

type Tag = tuple[str, str]
"""(group, name)."""
type Link = tuple[str, str, int]
"""(relationship type, id of the other item, count)."""


class ParsedNode(NamedTuple):
    """An item, and the keys of the node's properties whose values are invalid, and were ignored."""

    item: Item
    invalid_keys: list[str]


def get_node_key(column: str) -> str:
    """Return the node property that holds the loaded `column`: its own name, unless graphrec uses that."""
    return _RESERVED_KEY_PREFIX + column if column in RESERVED_KEYS else column


def get_column(key: str) -> str:
    """Return the loaded column that the node property `key` holds."""
    return sys.intern(key.removeprefix(_RESERVED_KEY_PREFIX))


def serialize_item(item: Item, stored: Item, contents: Mapping[str, Content]) -> dict[str, Any]:
    """Return the row of `write/items` that turns `stored` into `item`. A property of None is removed.

    `contents` has, by column, at least the texts and the embedding whose digests differ from those of `stored`.
    """
    built_in = {
        name: None if (value := getattr(item, name)) == getattr(DEFAULT_ITEM, name) else value for name in _FIELD_TYPES
    }
    digests = item.content_digests
    loaded: dict[str, object] = dict.fromkeys({*stored.properties, *stored.content_digests} - digests.keys())
    loaded |= item.properties
    loaded |= {name: contents[name] for name in digests if digests[name] != stored.content_digests.get(name)}
    column_index = build_column_index(
        map(get_node_key, item.properties), {get_node_key(name): digest for name, digest in digests.items()}
    )
    tags, stored_tags = list_tags(item), list_tags(stored)
    links, stored_links = _list_links(item), _list_links(stored)
    return {
        "properties": built_in | {get_node_key(name): value for name, value in loaded.items()} | column_index,
        "tags": sorted(tags - stored_tags),
        "links": sorted(links - stored_links),
        "removed_tags": sorted(stored_tags - tags),
        "removed_links": sorted((type, id) for type, id, _ in stored_links - links),
    }


def build_column_index(property_keys: Iterable[str], digests: Mapping[str, int]) -> Properties:
    """Return the `COLUMN_INDEX_KEYS` of a node with `property_keys`, and with contents of `digests`, by key."""
    content_keys = sorted(digests)
    index = (sorted(property_keys), content_keys, [digests[key] for key in content_keys])
    return {key: entries or None for key, entries in zip(COLUMN_INDEX_KEYS, index, strict=True)}


def parse_column_index(properties: Properties) -> tuple[list[str], dict[str, int]]:
    """Return the arguments of `build_column_index` that a node's `properties` hold."""
    property_keys, content_keys, digests = (
        entries if isinstance(entries := properties.get(key), list) else [] for key in COLUMN_INDEX_KEYS
    )
    return list(map(str, property_keys)), dict(zip(map(str, content_keys), digests, strict=False))


def list_tags(item: Item) -> set[Tag]:
    """Return the tags of `item`."""
    return {(group, name) for group, names in item.tags.items() for name in names}


def _list_links(item: Item) -> set[Link]:
    return {
        (type, id, count)
        for type, field in FIELDS_BY_LINK_TYPE.items()
        if (ids := getattr(item, field))
        for id, count in Counter(ids).items()
    }


def parse_node(
    properties: Properties, tags: Sequence[Sequence[Any]], links: Sequence[Sequence[Any]], **values: Any
) -> ParsedNode:
    """Return the item of a node, with sorted tags and links and the further field `values`.

    `tags` are [group, name] and `links` are [type, id, count]. An item with an invalid restriction is `rejected`, as
    after a bad row. A node without a revision was created in Cypher, and is listed.
    """
    values["listed"] = "revision" not in properties
    invalid_keys = []
    property_keys, digests = parse_column_index(properties)
    validators = _get_validators()
    for key, value in properties.items():
        if key in validators and key not in property_keys:
            try:
                values[key] = validators[key](value)
            except ValueError:
                invalid_keys.append(key)
    values["properties"] = columns = {}
    for key in filter(properties.__contains__, property_keys):
        try:
            columns[get_column(key)] = _parse_property_value(properties[key])
        except ValueError:
            invalid_keys.append(key)
    if isinstance(description := properties.get(DESCRIPTION), str):  # Only one that no load gave is among these.
        digests[DESCRIPTION] = compute_content_digest(description)
    values["content_digests"] = {get_column(key): digest for key, digest in digests.items()}
    if not RESTRICTIONS.isdisjoint(invalid_keys):
        values["rejected"] = True
    values |= _parse_links(links)
    item = Item(tags=_parse_tags(tags), **values)
    return ParsedNode(adopt_loaded_columns(item), invalid_keys)


def _parse_tags(tags: Iterable[Sequence[Any]]) -> dict[str, tuple[str, ...]]:
    groups: defaultdict[str, tuple[str, ...]] = defaultdict(tuple)
    for group, name in sorted({(str(tag[0] or _DEFAULT_TAG_GROUP), str(tag[1])) for tag in tags if tag[1] is not None}):
        groups[group] += (name,)
    return dict(groups)


def _parse_links(links: Iterable[Sequence[Any]]) -> dict[str, tuple[str, ...]]:
    """Return the ids by `Item` field. Of parallel edges the highest count holds, and an invalid count is 1."""
    counts: dict[tuple[str, str], int] = {}
    for type, id, count, *_ in links:
        if isinstance(id, str):
            valid_count = int(count) if isinstance(count, int | float) and 1 <= count <= _MAX_LINK_COUNT else 1
            counts[type, id] = max(valid_count, counts.get((type, id), 1))
    ids: defaultdict[str, tuple[str, ...]] = defaultdict(tuple)
    for (type, id), count in sorted(counts.items()):
        ids[FIELDS_BY_LINK_TYPE[type]] += (id,) * count
    return {field: targets[:1] if field == "edition_of" else targets for field, targets in ids.items()}


@cache
def _get_validators() -> dict[str, Callable[[Any], Any]]:
    """Return, by key, a function that converts a stored value to its field's type, or raises `ValueError`."""
    config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
    constrained_types = {
        int | None: Annotated[int, Field(ge=0, lt=2**63)],
        float | None: Annotated[float, Field(ge=0)],
    }
    validators = {
        key: TypeAdapter(constrained_types.get(type, type), config=config).validator.validate_python
        for key, type in _FIELD_TYPES.items()
    }
    validate_time = TypeAdapter(Annotated[int, Field(gt=-(2**63), lt=2**63)]).validator.validate_python
    validate_names, validate_text = validators["platforms"], validators["name"]

    def parse_names(value: Any, normalize: Callable[[str], str] = str) -> tuple[str, ...]:
        return tuple(sorted(map(normalize, validate_names([value] if isinstance(value, str) else value))))

    return (
        validators
        | dict.fromkeys((key for key, type in _FIELD_TYPES.items() if type == tuple[str, ...]), parse_names)
        | dict.fromkeys(("countries", "excluded_countries"), lambda value: parse_names(value, normalize_country))
        | dict.fromkeys(ITEM_TIME_COLUMNS, lambda value: validate_time(_convert_time(value)))
        | {"purchase_period": lambda value: parse_purchase_period(validate_text(value))}
        | {"currency": lambda value: validate_text(value).upper()}
    )


def _convert_time(value: Any) -> Any:
    """Return a Cypher date or time, or ISO 8601 text, in microseconds, and any other `value` as it is."""
    if isinstance(value, neo4j.time.Date | neo4j.time.DateTime):
        value = value.to_native()
    elif isinstance(value, str):
        value = datetime.fromisoformat(value)
    if not isinstance(value, date):
        return value
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return get_timestamp(moment.replace(tzinfo=moment.tzinfo or UTC))


def _parse_property_value(value: Any) -> PropertyValue:
    """Return the value of a typed column, with a Cypher date or time as its date. Raise `ValueError` for any other."""
    if isinstance(value, int) or (isinstance(value, float) and value - value == 0):
        return value
    if isinstance(value, neo4j.time.Date | neo4j.time.DateTime):
        return date(value.year, value.month, value.day).isoformat()
    if not isinstance(value, str):
        raise ValueError(f"{value!r} is not a finite number, a date, a boolean or a text")
    if ISO_DATE.fullmatch(value):
        datetime.fromisoformat(value)
    return value
