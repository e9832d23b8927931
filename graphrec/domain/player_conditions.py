"""Conditions on players, which campaigns, audiences and experiments share: parsing, checking and evaluation.

An unknown value meets no condition. docs/campaigns.md defines the fields.
"""

import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphrec.domain.arrays import Mask
from graphrec.domain.condition_matcher import ConditionMatcher
from graphrec.domain.countries import parse_country
from graphrec.domain.field_conditions import Condition, ConditionValue, parse_conditions
from graphrec.domain.items import Items
from graphrec.domain.player_fields import ITEM_FIELDS, NUMBER_FIELDS, TEXT_FIELDS, PlayerFields
from graphrec.domain.properties import format_property_value
from graphrec.domain.vocabulary import ABSENT
from graphrec.errors import InputError

type PlayerConditions = tuple[Condition, ...]
"""The entries of one JSON object, sorted by field. All must hold."""

BUILT_IN_FIELDS = (*NUMBER_FIELDS, *TEXT_FIELDS, *ITEM_FIELDS)


def parse_player_conditions(conditions: object, parameter: str = "conditions") -> PlayerConditions:
    """Return the entries of a parsed JSON object, with normalized fields and countries. None gives no entries.

    Raise `InputError`, naming `parameter` and the field, for invalid syntax or a value of the wrong type.
    `check_player_conditions` checks what depends on the graph.
    """
    if not isinstance(conditions, Mapping | tuple | None):
        raise InputError(f'{parameter} must be a JSON object, such as {{"total_spend": {{"max": 0}}}}.')
    entries: dict[str, Condition] = {}
    for condition in parse_conditions(conditions, parameter):
        field = condition.field.strip().lower()
        try:
            if field in entries:
                raise ValueError("is given twice")
            entries[field] = _normalize_condition(replace(condition, field=field))
        except ValueError as error:
            raise InputError(f"{parameter}: the condition on {field[:128]!r} {error}.") from None
    return tuple(entries[field] for field in sorted(entries))


def format_player_conditions(conditions: PlayerConditions) -> dict[str, Any]:
    """Return the JSON object that `parse_player_conditions` reads as `conditions`."""
    document: dict[str, Any] = {}
    for entry in conditions:
        bounds = {key: value for key, value in (("min", entry.minimum), ("max", entry.maximum)) if value is not None}
        document[entry.field] = bounds if entry.values is None else list(entry.values)
    return document


def check_player_conditions(
    conditions: PlayerConditions,
    items: Items,
    read_attribute_names: Callable[[], Collection[str]],
    parameter: str = "conditions",
) -> None:
    """Raise `InputError` for an unknown field, with the nearest names, or for an id that is not among `items`.

    `read_attribute_names` returns the players' further columns. It is called only if a field is not built in.
    """
    other_fields = [condition.field for condition in conditions if condition.field not in BUILT_IN_FIELDS]
    known_fields = {*BUILT_IN_FIELDS, *(read_attribute_names() if other_fields else ())}
    for field in other_fields:
        if field not in known_fields:
            nearest = ", ".join(difflib.get_close_matches(field[:128], sorted(known_fields), n=3, cutoff=0))
            raise InputError(
                f"{parameter}: there is no field {field[:128]!r}, and no player has such a column. "
                f"The nearest: {nearest}."
            )
    for condition in conditions:
        if condition.field in ITEM_FIELDS:
            check_item_ids(list(map(str, condition.values or ())), items, f"{parameter}.{condition.field}")


def check_item_ids(ids: Sequence[str], items: Items, parameter: str) -> None:
    """Raise `InputError`, naming `parameter` and the id, if one of `ids` is not among `items`."""
    for index in np.flatnonzero(items.find_indices(ids) == ABSENT).tolist():
        id = ids[index][:128]
        description = f"game {id!r}" if items.are_games else f"prop {id!r} in {items.game!r}"
        raise InputError(f"{parameter}: there is no {description}. Items are named by their ids.")


def match_player_conditions(conditions: PlayerConditions, fields: PlayerFields) -> Mask:
    """Return [rows]: True for the rows of `fields` that meet all of `conditions`."""
    return ConditionMatcher([conditions], fields.players.items).match_players(fields)[:, 0]


def _normalize_condition(condition: Condition) -> Condition:
    """Return `condition` with its values in their stored form. Raise `ValueError` if they do not suit its field."""
    field = condition.field
    if condition.values is None:
        if field in TEXT_FIELDS or field == "unowned_items":
            raise ValueError("takes a value or a list of values, not min or max")
        minimum, maximum = (_check_number(bound) for bound in (condition.minimum, condition.maximum))
        if minimum is not None and maximum is not None and minimum > maximum:
            raise ValueError(f"has a min of {minimum:g}, which is above its max of {maximum:g}")
        return condition
    if not condition.values:
        raise ValueError("has an empty list")
    if field in NUMBER_FIELDS:
        for value in condition.values:
            _check_number(value)
        return condition
    if field == "country":
        return replace(condition, values=tuple(map(_parse_country_value, condition.values)))
    if field in BUILT_IN_FIELDS:
        return replace(condition, values=tuple(map(format_property_value, condition.values)))
    return condition


def _check_number(value: ConditionValue | None) -> float | None:
    if isinstance(value, str | bool):
        raise ValueError(f"needs a number, not {value!r:.60}")
    return value


def _parse_country_value(value: ConditionValue) -> str:
    try:
        if code := parse_country(str(value)):
            return code
    except ValueError as error:
        raise ValueError(f"has the value {value!r:.60}, which {error}") from None
    raise ValueError(f"has the value {value!r:.60}, which is not a country")
