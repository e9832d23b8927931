"""Columns that format 1 stored as tags or properties before they had a meaning."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from graphrec.domain.countries import parse_country
from graphrec.domain.currency_grants import parse_currency_grants
from graphrec.domain.item_row import Item
from graphrec.domain.properties import format_property_value
from graphrec.domain.reset_calendar import parse_purchase_period

_ADOPTED_COLUMNS = frozenset({"max_purchases", "purchase_period", "excluded_countries", "currency_grants"})


def adopt_loaded_columns(item: Item) -> Item:
    """Return `item` with each empty field of `_ADOPTED_COLUMNS` read from the tags or the property of that name.

    A value that a load would reject is left as it is, and a limit is adopted only together with its period.
    """
    if _ADOPTED_COLUMNS.isdisjoint(item.tags) and _ADOPTED_COLUMNS.isdisjoint(item.properties):
        return item

    def join_values(name: str) -> str:
        value = item.properties.get(name)
        return "|".join(item.tags.get(name, ())) if value is None else format_property_value(value)

    values: dict[str, Any] = {}
    with suppress(ValueError):
        values["purchase_period"] = parse_purchase_period(join_values("purchase_period"))
        if item.max_purchases is None and 0 <= (limit := int(join_values("max_purchases"))) < 2**31:
            values["max_purchases"] = limit
    with suppress(ValueError):
        codes = map(parse_country, item.tags.get("excluded_countries", ()))
        values["excluded_countries"] = tuple(sorted(filter(None, codes)))
    with suppress(ValueError):
        values["currency_grants"] = tuple(sorted(parse_currency_grants(join_values("currency_grants")) or ()))
    return replace(item, **{name: value for name, value in values.items() if not getattr(item, name)})
