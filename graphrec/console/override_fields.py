"""The boosts, limits on variety and rules that the forms of a campaign and of an experiment's arm share."""

from collections.abc import Iterable, Sequence
from typing import Any

from graphrec.console.form_fields import join_values, split_values
from graphrec.console.forms import parse_number
from graphrec.domain.properties import format_property_value
from graphrec.engine import Engine
from graphrec.errors import InputError, NotFoundError

_NO_VALUE = "none"

type _Pairs = Iterable[Sequence[str]]
"""Rows of a name and a value, as they were typed."""


def split_pairs(text: str) -> list[tuple[str, str]]:
    """Return the (name, value) of each entry in text such as "potion=2, genre:RPG=1.5"."""
    return [(name, value) for name, _, value in (entry.partition("=") for entry in split_values(text))]


def parse_boosts(engine: Engine, pairs: _Pairs, game: str | None) -> dict[str, float]:
    """Return each factor by tag, or by the id of the game or with `game` of the prop that its row names."""
    return {
        _resolve_boost_target(engine, target, game): parse_number(factor, f"The boost of {target[:60]!r}")
        for target, factor in _check_pairs(pairs, "boost").items()
    }


def parse_limits(pairs: _Pairs) -> dict[str, float]:
    """Return the `max_per` count of each tag group."""
    return {
        group: parse_number(count, f"The limit on {group[:60]!r}")
        for group, count in _check_pairs(pairs, "limit").items()
    }


def parse_rules(pairs: _Pairs) -> dict[str, object]:
    """Return the values by rule name, mostly as text, which `RuleSettings` converts to each rule's type."""
    return {name: _parse_rule(name, text) for name, text in _check_pairs(pairs, "rule").items()}


def format_rule(value: Any) -> str:
    """Return the text that `parse_rules` reads as the JSON `value`."""
    if isinstance(value, dict):
        return join_values(f"{tag}={format_property_value(age)}" for tag, age in value.items()) or _NO_VALUE
    return _NO_VALUE if value is None else format_property_value(value)


def _check_pairs(pairs: _Pairs, noun: str) -> dict[str, str]:
    """Return the values by name. Raise `InputError` for a partial or repeated row."""
    values: dict[str, str] = {}
    for name, value in (map(str.strip, pair) for pair in pairs):
        if not (name and value):
            raise InputError(f"The {noun} {name or value!r:.80} needs both of its fields, a name and a value.")
        if name in values:
            raise InputError(f"The {noun} {name!r:.80} is given twice.")
        values[name] = value
    return values


def _resolve_boost_target(engine: Engine, text: str, game: str | None) -> str:
    """Return the id of the item that `text` names, or else `text`, which the engine reads as a tag."""
    try:
        return engine.explore.id_of(text, game)
    except NotFoundError:
        return text


def _parse_rule(name: str, text: str) -> object:
    if name == "min_age_by_tag":
        entries = (entry.rpartition("=") for entry in split_values(text) if entry != _NO_VALUE)
        return {tag.strip(): parse_number(age, f"The minimum age in {text[:60]!r}") for tag, _, age in entries}
    return None if text.lower() == _NO_VALUE else text
