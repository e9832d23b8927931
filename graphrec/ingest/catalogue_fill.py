"""Item names and prices that come on event rows, as batches that fill what the catalogue lacks.

Those columns stay attributes of their events, so event ids do not depend on what is filled.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.event_types import ITEM_TYPES, LOSSES
from graphrec.domain.schema import Batch, TableName
from graphrec.domain.source_names import SourceNames
from graphrec.ingest.column_names import get_price_currency, get_role, rank_columns
from graphrec.ingest.schema import ATTRIBUTES, REJECT, ROW
from graphrec.ingest.validation.column import DecimalMark, format_value
from graphrec.ingest.validation.tables import validate_rows

_GENERAL_NAME_ROLES = ("title", "description", "name")
"""Roles that may also hold the title of a review, a remark on an order, or the name of a player."""
_NAME_ROLES = ("game_name", "prop_name", "item_name", *_GENERAL_NAME_ROLES)
_MIN_ONE_TO_ONE_FRACTION = 0.8
"""A general name column is used if the distinct items, and the distinct names, are this fraction of their pairs."""
_JSON_STRING = r'"(?:[^"\\]|\\.)*"'
_MAX_ATTRIBUTE_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class CatalogueFill:
    """The values that the event attribute `attribute` gives to the catalogue column `column`."""

    attribute: str
    column: str
    batch: Batch


class CatalogueFiller:
    """Finds the names and prices in one load's events. Each item's name and price is yielded once."""

    def __init__(self, is_live: bool) -> None:
        """If `is_live`, `description` and `name` are not used, as a few rows cannot show what they are about."""
        self._name_roles = _NAME_ROLES[:-2] if is_live else _NAME_ROLES
        self._filled_keys: set[tuple[str, str, str | None]] = set()

    def find_fills(self, events: pa.Table, column_names: Sequence[str]) -> Iterator[CatalogueFill]:
        """Yield the fills in the validated `events`, whose source had the mapped columns `column_names`."""
        # A `summary` is not a name, although it is a catalogue's description.
        names = [
            name
            for name in list_attribute_names(events, column_names)
            if get_role(name)[0] != "description" or name == "description"
        ]
        name_attributes = [name for role in self._name_roles for name in rank_columns(names, role)]
        for column, attributes in (("name", name_attributes), ("price", list(rank_columns(names, "price")))):
            for attribute in attributes:
                counts = _count_values(events, attribute)
                if get_role(attribute)[0] not in _GENERAL_NAME_ROLES or _is_one_to_one(counts):
                    yield from self._build_fills(attribute, column, counts)

    def _build_fills(self, attribute: str, column: str, counts: pa.Table) -> Iterator[CatalogueFill]:
        """Yield each item's most frequent valid value, or of equally frequent prices the highest."""
        rows = [row for row in counts.to_pylist() if (column, row["game"], row["prop"]) not in self._filled_keys]
        table: TableName
        for table in ("games", "props"):
            if not (table_rows := [row for row in rows if (row["prop"] is None) == (table == "games")]):
                continue
            cells = {"id": [row["prop"] or row["game"] for row in table_rows]}
            cells |= {"game": [row["game"] for row in table_rows]} if table == "props" else {}
            cells[column] = [format_value(json.loads(row["value"])) for row in table_rows]
            if column == "price":
                cells["currency"] = [get_price_currency(attribute) or row["currency"] for row in table_rows]
            input_rows = pa.table({name: pa.array(values, pa.string()) for name, values in cells.items()})
            validated = validate_rows(
                table, input_rows.append_column(ROW, pa.arange(0, len(table_rows))), DecimalMark.PLAIN, SourceNames()
            )
            ranking = pa.table({"count": [row["count_all"] for row in table_rows], "value": validated.rows[column]})
            indices = []
            for index in pc.sort_indices(ranking, [("count", "descending"), ("value", "descending")]).to_pylist():
                key = (column, table_rows[index]["game"], table_rows[index]["prop"])
                is_valid = index not in validated.causes and validated.rows[column][index].is_valid
                if is_valid and key not in self._filled_keys:
                    self._filled_keys.add(key)
                    indices.append(index)
            if indices:
                yield CatalogueFill(attribute, column, Batch(table, validated.rows.take(indices), fills_missing=True))


def list_attribute_names(rows: pa.Table, column_names: Sequence[str]) -> list[str]:
    """Return those of `column_names` that became attributes of the validated `rows`.

    A column `attributes` is replaced by the keys of its first objects.
    """
    names = dict.fromkeys(name for name in column_names if name not in rows.column_names and name not in (ROW, REJECT))
    if ATTRIBUTES in column_names and ATTRIBUTES in rows.column_names:
        for text in rows[ATTRIBUTES].drop_null()[:_MAX_ATTRIBUTE_SAMPLE_ROWS].to_pylist():
            names |= dict.fromkeys(json.loads(text))
    return list(names)


def _count_values(events: pa.Table, attribute: str) -> pa.Table:
    """Return the columns game, prop, currency, value and count_all, where value is the JSON text of `attribute`."""
    pattern = rf'[{{,]"{re.escape(attribute)}":(?P<value>{_JSON_STRING}|[^,}}]+)'
    values = pc.struct_field(pc.extract_regex(events[ATTRIBUTES], pattern), "value")
    role = get_role(attribute)[0]
    rows = events.select(["game", "prop", "currency"]).append_column("value", values)
    is_usable = pc.and_(events["game"].is_valid(), values.is_valid())
    if role == "game_name":
        rows = rows.set_column(1, "prop", pa.nulls(len(rows), pa.string()))
    elif role == "prop_name":
        is_usable = pc.and_(is_usable, events["prop"].is_valid())
    else:
        is_usable = pc.and_(is_usable, pc.is_in(events["type"], pa.array(sorted(ITEM_TYPES - LOSSES))))
    if role in _GENERAL_NAME_ROLES:
        is_usable = pc.and_(is_usable, events["text"].is_null())
    if role != "price":
        rows = rows.set_column(2, "currency", pa.nulls(len(rows), pa.string()))
    return rows.filter(is_usable).group_by(rows.column_names, use_threads=False).aggregate([([], "count_all")])


def _is_one_to_one(counts: pa.Table) -> bool:
    item_count = len(counts.group_by(["game", "prop"]).aggregate([]))
    return bool(min(item_count, len(counts["value"].unique())) >= _MIN_ONE_TO_ONE_FRACTION * len(counts))
