"""Access to any column of a catalogue by name, for the properties of an offer and for `item_conditions`."""

import difflib
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from graphrec.domain.arrays import Floats, Ints, Mask
from graphrec.domain.contents import DESCRIPTION, EMBEDDING
from graphrec.domain.durations import DAY, SECOND
from graphrec.domain.field_conditions import Condition, ConditionValue
from graphrec.domain.item_row import LINK_FIELDS
from graphrec.domain.items import UNLIMITED, Items
from graphrec.domain.labels import Labels
from graphrec.domain.prices import PRICE_FIELDS, PriceTable
from graphrec.domain.properties import ColumnType, format_property_value, get_value_type
from graphrec.domain.schema import ITEM_TIME_COLUMNS
from graphrec.domain.timestamps import format_timestamp, get_timestamp
from graphrec.errors import InputError

_LABEL_COLUMNS = ("countries", "excluded_countries", "platforms", "roles")
_PROP_ONLY_COLUMNS = ("kind", "max_owned", "components", "roles", "min_level", "duration")
_BUILT_IN_TYPES: dict[str, ColumnType] = {
    **dict.fromkeys(["price", "sale_price", "min_age", "min_level", "max_owned", "duration"], "number"),
    "max_purchases": "number",
    "currency_grants": "tags",
    **dict.fromkeys(ITEM_TIME_COLUMNS, "date"),
    **dict.fromkeys(["id", "name", "currency", "kind", "purchase_period", DESCRIPTION, EMBEDDING], "text"),
    **dict.fromkeys([*_LABEL_COLUMNS, *LINK_FIELDS], "tags"),
}
_EXPECTED_VALUES = {"number": "a number", "date": "a date such as 2024-01-31", "boolean": "true or false"}


def get_property_values(
    items: Items, names: Sequence[str], item_indices: Sequence[int], now: int, prices: PriceTable | None = None
) -> list[dict[str, Any]]:
    """Return, for each of `item_indices`, its JSON-ready value of each of `names`, or None where it has none.

    A name is a typed property, a tag group or a built-in column. A date is ISO 8601 text, a tag group is a list,
    `price` is the price at `now`, and links omit the items that are not public. Each text or embedding column costs
    one query. Raise `InputError` for an unknown name, even if there are no `item_indices`.

    `prices` are a player's prices of `item_indices`, and default to the items' own.
    """
    if names and prices is None:
        prices = items.own_prices.select_rows(np.array(item_indices, dtype=np.int64))
    columns = {
        name: _get_price_values(prices, column, now)
        if prices and (column := name.lower()) in PRICE_FIELDS
        else _get_column_values(items, _resolve_name(items, name), item_indices)
        for name in names
    }
    return [{name: values[row] for name, values in columns.items()} for row in range(len(item_indices))]


def get_property_type(items: Items, name: str) -> pa.DataType:
    """Return the Arrow type of the values that `get_property_values` gives for `name`."""
    name = _resolve_name(items, name)
    if name in (EMBEDDING, "edition_of"):
        return pa.list_(pa.float32()) if name == EMBEDDING else pa.string()
    types = {"number": pa.float64(), "boolean": pa.bool_(), "tags": pa.list_(pa.string())}
    return types.get(_get_column_type(items, name), pa.string())


def match_condition(items: Items, condition: Condition, now: Ints, prices: PriceTable) -> Mask:
    """Return a mask that broadcasts to [players, items]: True where the item meets `condition`.

    `now` broadcasts against [items], and selects among the [items] `prices`. A missing value meets no condition. Raise
    `InputError` for an unknown property, or a condition that does not suit its type.
    """
    name = _resolve_name(items, condition.field)
    column_type = _get_column_type(items, name)
    if column_type in _EXPECTED_VALUES:
        numbers = _get_price_numbers(prices, name, now) if name in PRICE_FIELDS else _get_numbers(items, name)
        return _match_numbers(numbers, column_type, condition)
    if condition.values is None:
        raise InputError(f"item_conditions: {name!r} holds {column_type}, and min and max need numbers or dates.")
    texts = set(map(format_property_value, condition.values))
    if name == "currency":
        return prices.currency.fill_nulls(items.default_currency).is_in({text.upper() for text in texts})
    return _match_texts(items, name, column_type, texts)


def _is_built_in(items: Items, name: str) -> bool:
    return name in _BUILT_IN_TYPES and not (items.are_games and name in _PROP_ONLY_COLUMNS)


def _get_column_type(items: Items, name: str) -> ColumnType:
    if _is_built_in(items, name):
        return _BUILT_IN_TYPES[name]
    return items.properties[name].type if name in items.properties else "tags"


def _resolve_name(items: Items, name: str) -> str:
    """Return the column that `name` names, in any letter case."""
    column = name.lower()
    loaded_names = [*items.properties, *items.tags.group.vocabulary]
    if _is_built_in(items, column) or column in loaded_names:
        return column
    if name.upper() in loaded_names:  # The group of a user's relationship type.
        return name.upper()
    known_names = sorted({*loaded_names, *(other for other in _BUILT_IN_TYPES if _is_built_in(items, other))})
    similar_names = difflib.get_close_matches(column[:128], known_names, n=5, cutoff=0)
    catalogue = "the games" if items.are_games else f"the props of {items.game!r}"
    raise InputError(f"There is no property {name[:128]!r} of {catalogue}. The nearest: {', '.join(similar_names)}.")


def _get_price_numbers(prices: PriceTable, name: str, now: int | Ints) -> Floats:
    numbers: Floats = prices.get_prices(now) if name == "price" else getattr(prices, name)
    return numbers


def _get_price_values(prices: PriceTable, name: str, now: int) -> list[Any]:
    if name == "currency":
        return prices.list_currencies()
    return _format_numbers(_get_price_numbers(prices, name, now), _BUILT_IN_TYPES[name])


def _format_numbers(numbers: Floats, column_type: ColumnType) -> list[Any]:
    format_number = (lambda time: format_timestamp(int(time))) if column_type == "date" else float
    return [format_number(number) if np.isfinite(number) else None for number in numbers]


def _get_numbers(items: Items, name: str) -> Floats:
    """Return the values of a number, date or boolean column, with NaN where there is none."""
    if not _is_built_in(items, name):
        return items.properties[name].to_dense(len(items))
    values: Floats = getattr(items, name)
    if name in ("max_owned", "max_purchases"):
        return np.where(values == UNLIMITED, np.inf, values)
    return values / SECOND if name == "duration" else values


def _get_column_values(items: Items, name: str, indices: Sequence[int]) -> list[Any]:
    column_type = _get_column_type(items, name)
    if name == EMBEDDING:
        return [vector.tolist() if vector.any() else None for vector in items.read_embeddings(indices)]
    if not _is_built_in(items, name) or name == DESCRIPTION:
        return _get_loaded_values(items, name, column_type, indices)
    if column_type in _EXPECTED_VALUES:
        return _format_numbers(_get_numbers(items, name)[list(indices)], column_type)
    if name in LINK_FIELDS:
        linked_ids = ([id for id in getattr(items.rows[index], name) if _is_public(items, id)] for index in indices)
        return [(ids[0] if name == "edition_of" else ids) if ids else None for ids in linked_ids]
    if column_type == "tags":
        return [list(getattr(items.rows[index], name)) or None for index in indices]
    column = getattr(items, {"id": "ids", "name": "names"}.get(name, name))
    return [column[index] for index in indices]


def _is_public(items: Items, id: str) -> bool:
    return items.is_public(items.ids.find_index(id))


def _get_loaded_values(items: Items, name: str, column_type: ColumnType, indices: Sequence[int]) -> list[Any]:
    """Return the values of a column that is not built in. A text or tag column also gives its cells of other types."""
    rows = [items.rows[index] for index in indices]
    values = [row.properties.get(name) for row in rows]
    if column_type not in ("text", "tags"):
        return [value if value is not None and get_value_type(value) == column_type else None for value in values]
    cells = [
        [text] if text else list(row.tags.get(name, ())) if value is None else [format_property_value(value)]
        for row, value, text in zip(rows, values, items.read_texts(name, indices), strict=True)
    ]
    return [(", ".join(cell) if column_type == "text" else cell) or None for cell in cells]


def _match_numbers(numbers: Floats, column_type: ColumnType, condition: Condition) -> Mask:
    def parse_interval(value: ConditionValue) -> tuple[float, float]:
        try:
            return _parse_interval(value, column_type)
        except ValueError:
            expected = _EXPECTED_VALUES[column_type]
            raise InputError(f"item_conditions: {condition.field!r} needs {expected}, not {value!r}.") from None

    if condition.values is None:
        start = -np.inf if condition.minimum is None else parse_interval(condition.minimum)[0]
        end = np.inf if condition.maximum is None else parse_interval(condition.maximum)[1]
        return (numbers >= start) & (numbers <= end)
    starts, ends = np.array(sorted([(-np.inf, -np.inf), *map(parse_interval, condition.values)])).T
    is_match: Mask = numbers <= np.maximum.accumulate(ends)[starts.searchsorted(numbers, side="right") - 1]
    return is_match


def _parse_interval(value: ConditionValue, column_type: ColumnType) -> tuple[float, float]:
    """Return the lowest and the highest number that equal `value`. They differ for a date without a time."""
    if column_type != "date":
        if isinstance(value, str) or (column_type == "boolean" and value not in (0, 1)):
            raise ValueError(value)
        return float(value), float(value)
    start = get_timestamp(datetime.fromisoformat(str(value)))
    is_whole_day = len(str(value)) <= len(date.min.isoformat())
    return start, start + (DAY - 1 if is_whole_day else 0)


def _match_texts(items: Items, name: str, column_type: ColumnType, texts: set[str]) -> Mask:
    """Return [items]: True for the items whose column `name` has any of `texts`. A link must be to a public item."""
    if column_type == "url":
        return np.array([row.properties.get(name) in texts for row in items.rows], bool)
    if column_type == "tags" and not _is_built_in(items, name):
        return items.tags.match_any(f"{name}:{text}" for text in texts)
    if name in LINK_FIELDS and column_type == "tags":
        is_named = items.build_mask(texts)
        is_named[is_named] = list(map(items.is_public, np.flatnonzero(is_named).tolist()))
        return np.asarray(getattr(items, name) @ is_named > 0)
    if name in _LABEL_COLUMNS and column_type == "tags":
        labels: Labels = getattr(items, name)
        return labels.match_any(texts) | (~labels.has_any_label & (name != "excluded_countries"))
    match name:
        case "id":
            return items.build_mask(texts)
        case "name":
            return np.array([item_name in texts for item_name in items.names], bool)
        case "purchase_period":
            return items.purchase_period.is_in({text.lower() for text in texts})
        case "currency_grants":
            granted = (items.granted_amounts.get(text.upper(), 0) for text in texts)
            return np.asarray(sum(granted, np.zeros(len(items))) > 0)
        case "kind" if not items.are_games:
            return items.kind.is_in({text.lower() for text in texts})
    raise InputError(f"item_conditions: {name!r} is free text or an embedding, which cannot be filtered on.")
