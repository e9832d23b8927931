"""The JSON syntax of conditions: an object in which every entry must hold.

An entry is a value, a list of values of which any may match, or `{"min": a, "max": b}` with inclusive bounds. The
syntax is independent of what the fields belong to, so the caller resolves each field and checks its type.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from graphrec.errors import InputError

type ConditionValue = bool | float | str

MAX_CONDITIONS = 50
MAX_CONDITION_VALUES = 1000
_MAX_TEXT_LENGTH = 2048
_MAX_MAGNITUDE = 1e300


@dataclass(frozen=True)
class Condition:
    """One entry: `field` equals one of `values`, or if that is None, lies from `minimum` to `maximum`."""

    field: str
    values: tuple[ConditionValue, ...] | None = None
    minimum: ConditionValue | None = None
    maximum: ConditionValue | None = None


def parse_conditions(conditions: object, parameter: str) -> tuple[Condition, ...]:
    """Return the entries of a parsed JSON object, sorted by field. None gives no entries, and a result is unchanged.

    Raise `InputError` for invalid syntax. Its message names `parameter` and the field.
    """
    if conditions is None:
        return ()
    if isinstance(conditions, tuple) and all(isinstance(entry, Condition) for entry in conditions):
        return conditions
    if not isinstance(conditions, Mapping) or not all(isinstance(field, str) for field in conditions):
        raise InputError(f'{parameter} must be a JSON object, such as {{"price": {{"max": 10}}}}.')
    if len(conditions) > MAX_CONDITIONS:
        raise InputError(f"{parameter} has over {MAX_CONDITIONS} entries.")
    entries = []
    for field in sorted(conditions):
        try:
            entries.append(_parse_entry(field, conditions[field]))
        except ValueError as error:
            raise InputError(f"{parameter}: the condition on {field[:128]!r} {error}.") from None
    return tuple(entries)


def _parse_entry(field: str, entry: Any) -> Condition:
    if isinstance(entry, Mapping):
        if unknown_keys := [key for key in entry if key not in ("min", "max")]:
            raise ValueError(f"has the key {str(unknown_keys[0])[:40]!r}, and a range takes only min and max")
        minimum, maximum = (None if entry.get(key) is None else _parse_value(entry[key]) for key in ("min", "max"))
        if minimum is None and maximum is None:
            raise ValueError("needs min or max")
        return Condition(field, None, minimum, maximum)
    values = entry if isinstance(entry, list | tuple | set | frozenset) else [entry]
    if len(values) > MAX_CONDITION_VALUES:
        raise ValueError(f"has over {MAX_CONDITION_VALUES:,} values")
    return Condition(field, tuple(map(_parse_value, values)))


def _parse_value(value: object) -> ConditionValue:
    match value:
        case np.generic():
            return _parse_value(value.item())
        case date():
            return value.isoformat()
        case str() if len(value) > _MAX_TEXT_LENGTH:
            raise ValueError(f"has a value of over {_MAX_TEXT_LENGTH:,} characters")
        case str():
            return value
        case int() | float() if abs(value) <= _MAX_MAGNITUDE:
            return value
    raise ValueError('must be a text, a finite number, true or false, a list of those, or {"min": a, "max": b}')
