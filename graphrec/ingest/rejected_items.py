"""Finding the games and props that rejected rows are about. These are withheld, as their restrictions are unknown."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import orjson
import pyarrow as pa

from graphrec.domain.schema import ItemKey, TableName
from graphrec.ingest import limits
from graphrec.ingest.column_options import ColumnOptions
from graphrec.ingest.column_plan import plan_columns
from graphrec.ingest.readers.blocks import UnreadableRow
from graphrec.ingest.readers.text import has_invalid_bytes
from graphrec.ingest.schema import normalize_column_name
from graphrec.ingest.validation.column import format_value, parse_identifier

_JSON_FIELD = re.compile(r'"([\w :.-]{1,128})"\s*:\s*("(?:[^"\\]|\\.)*"|\d+)')


def find_rejected_items(table: TableName, rows: pa.Table, rejected_indices: Collection[int]) -> tuple[ItemKey, ...]:
    """Return the keys of the items whose last row among the validated `rows` is at one of `rejected_indices`."""
    keys = (_get_key(table, row) for row in rows.select(["id", "game"] if table == "props" else ["id"]).to_pylist())
    last_indices = {key: index for index, key in enumerate(keys)}
    return tuple(key for key, index in last_indices.items() if key and index in rejected_indices)


def find_unreadable_items(
    table: TableName, rows: Iterable[UnreadableRow], options: ColumnOptions
) -> tuple[ItemKey, ...]:
    """Return the keys that can be recovered from rows that could not be split into columns."""
    keys = []
    for row in rows:
        with suppress(ValueError):
            fields = zip(row.header, row.cells, strict=False) if row.header else _find_json_fields(row.cells[0])
            cells = {normalize_column_name(name): cell for name, cell in reversed(list(fields))}
            plan = plan_columns(tuple(cells), table, options)
            values = {
                name: parse_identifier(plan.constants.get(name) or cells.get(plan.get_source_column(name), ""))
                for name in ("id", "game")
            }
            if (key := _get_key(table, values)) and not has_invalid_bytes(f"{key.game}{key.id}"):
                keys.append(key)
    return tuple(dict.fromkeys(keys))


def _find_json_fields(text: str) -> Iterator[tuple[str, str]]:
    """Yield the first fields with a text or integer value, in text that may not be valid JSON."""
    for match in islice(_JSON_FIELD.finditer(text), limits.COLUMNS):
        with suppress(ValueError):
            yield match[1], format_value(orjson.loads(match[2])) or ""


def _get_key(table: TableName, row: Mapping[str, Any]) -> ItemKey | None:
    if row["id"] is None or (table == "props" and row["game"] is None):
        return None
    return ItemKey(row["game"] if table == "props" else None, row["id"])
