"""The conversion between a campaign's definition and the fields of its form."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from graphrec.console.form_fields import format_conditions, join_values, parse_conditions, split_values
from graphrec.console.forms import Form, parse_number
from graphrec.console.override_fields import format_rule, parse_boosts, parse_limits, parse_rules
from graphrec.domain.properties import format_property_value
from graphrec.engine import Engine
from graphrec.errors import InputError
from graphrec.settings import RuleSettings

_ITEM_LISTS = ("pins", "blocks", "exclusive_items")
_TIME_LABELS = {"start_time": "The start", "end_time": "The end"}
_REPLACED_SETTINGS = ("pins", "blocks", "boosts", "max_per")
"""Set to nothing, each of these clears the home's value, which is not the same as leaving it out."""
_RULE_LABELS = {
    "listed_only": "Listed items only (yes or no)",
    "dismissal_period": "Dismissal period (such as 7d)",
    "max_impressions": "Most impressions of an item",
    "impression_period": "Impression period (such as 1d)",
    "spending_period": "Spending period (such as 30d)",
    "min_age_by_tag": "Least age by tag (Horror=18, …)",
    "max_price_ratio": "Most price, in largest payments",
}
RULE_LABELS = {
    name: _RULE_LABELS.get(name) or name.replace("_", " ").capitalize() for name in RuleSettings.model_fields
}


@cache
def list_time_zones() -> list[str]:
    """Return UTC, and then the IANA time zones of the form Area/City in alphabetical order."""
    return ["UTC", *sorted(name for name in available_timezones() if "/" in name and not name.startswith("Etc/"))]


def parse_campaign_form(engine: Engine, form: Form, game: str | None) -> dict[str, Any]:
    """Return the definition that `form` describes. Raise `InputError` or `NotFoundError`, naming a bad field."""
    zone = _get_time_zone(form.get_value("time_zone"))
    values = {
        "game": game,
        "placements": split_values(form.get_value("placements")),
        "conditions": parse_conditions(engine, form, game),
        **{name: _parse_time(form.get_value(name), zone, label) for name, label in _TIME_LABELS.items()},
        "priority": parse_number(form.get_value("priority") or "0", "The priority"),
        **{
            name: engine.explore.ids_of([text.strip() for (text,) in form.get_rows(name)], game) for name in _ITEM_LISTS
        },
        "boosts": parse_boosts(engine, form.get_rows("boost_target", "boost_factor"), game),
        "max_per": parse_limits(form.get_rows("max_per_group", "max_per_count")),
        "rules": parse_rules(form.get_rows("rule_name", "rule_value")),
        "strategy": form.get_value("strategy"),
        "by": form.get_value("by"),
    }
    cleared_names = {name for (name,) in form.get_rows("cleared")}.intersection(_REPLACED_SETTINGS)
    return {name: value for name, value in values.items() if value or name in cleared_names}


def build_campaign_form(engine: Engine, definition: Mapping[str, Any], version: int, time_zone: str) -> Form:
    """Return the form of a stored `definition`, with its times in `time_zone`."""
    return Form((("version", str(version)), *_iter_fields(engine, definition, time_zone)))


def _iter_fields(engine: Engine, definition: Mapping[str, Any], time_zone: str) -> Iterator[tuple[str, str]]:
    game = definition.get("game")
    yield "time_zone", time_zone
    yield "placements", join_values(definition.get("placements", ()))
    yield from ((name, str(definition.get(name, ""))) for name in ("name", "priority", "strategy", "by"))
    yield from format_conditions(engine, definition.get("conditions", {}), game)
    for name in _TIME_LABELS.keys() & definition.keys():
        local_time = datetime.fromisoformat(definition[name]).astimezone(_get_time_zone(time_zone))
        yield name, local_time.replace(tzinfo=None).isoformat(timespec="seconds").removesuffix(":00")
    for name in _ITEM_LISTS:
        yield from ((name, text) for text in engine.explore.names_of(definition.get(name, ()), game))
    boosts = definition.get("boosts", {})
    for target, factor in zip(engine.explore.names_of(boosts, game), boosts.values(), strict=True):
        yield from (("boost_target", target), ("boost_factor", format_property_value(factor)))
    for group, count in definition.get("max_per", {}).items():
        yield from (("max_per_group", group), ("max_per_count", str(count)))
    for name, value in definition.get("rules", {}).items():
        yield from (("rule_name", name), ("rule_value", format_rule(value)))
    yield from (("cleared", name) for name in _REPLACED_SETTINGS if name in definition and not definition[name])


def _get_time_zone(name: str) -> ZoneInfo:
    if (name := name or "UTC") not in list_time_zones():
        raise InputError(f"{name[:60]!r} is not a time zone, such as UTC or Europe/Warsaw.")
    return ZoneInfo(name)


def _parse_time(text: str, zone: ZoneInfo, label: str) -> str | None:
    """Return the local time `text` in `zone` as ISO 8601 in UTC, or None if it is blank."""
    if not text:
        return None
    try:
        time = datetime.fromisoformat(text)
        time = time.replace(tzinfo=time.tzinfo or zone)
        utc_time = time.astimezone(UTC)
    except ValueError, OverflowError:
        raise InputError(f"{label} must be a date and a time, not {text[:60]!r}.") from None
    if time.utcoffset() != time.replace(fold=1).utcoffset():
        raise InputError(f"{label}, {text}, is skipped or repeated as the clocks change in {zone}. Give it in UTC.")
    return utc_time.isoformat()
