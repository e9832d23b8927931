"""Converting records, given as mappings or as JSON text, to columns of text."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from typing import Any
from uuid import UUID

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.schema import RESTRICTIONS, SPENDING_CAP, TableName
from graphrec.ingest import limits
from graphrec.ingest.fallback_ids import FALLBACK_ID
from graphrec.ingest.readers.blocks import RowBlock, UnreadableRow
from graphrec.ingest.readers.text import has_invalid_bytes
from graphrec.ingest.schema import ATTRIBUTES, CLEAR, REJECT, ROW, TABLES, WITH_ATTRIBUTES, normalize_column_names
from graphrec.ingest.source_schema import SourceSchema
from graphrec.ingest.validation.attributes import encode_record_attributes, flatten_fields
from graphrec.ingest.validation.column import format_value

type Cells = dict[str, str | None]

_MIN_COLUMNAR_RECORDS = 32
"""The record count from which converting by column is faster than converting by record."""
_FURTHER_CLEARABLE_COLUMNS = {"players": {SPENDING_CAP}, "prices": {"price"}}
_NONE_TYPE = type(None)
_PLAIN_TYPES = {str, int, float, bool, datetime, date, Decimal, UUID}
"""Those of JSON, and those that Python programs and database drivers give."""
_NATIVE_SCHEMA = SourceSchema()


def parse_json(text: str | bytes, max_length: int = limits.RECORD_LENGTH) -> Any:
    """Return the JSON value in `text`. Raise `ValueError` if it is invalid or longer than `max_length`.

    The `NaN` and `Infinity` that Python writes are read as empty text, which unlike a null clears no restriction.
    """
    if len(text) > max_length:
        raise ValueError(f"the record is over {max_length >> 20} MB")
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if error.doc.startswith(("NaN", "Infinity", "-Infinity"), error.pos):
            with suppress(ValueError, RecursionError):
                return json.loads(text, parse_constant=lambda _: "")
        raise ValueError(f"it is not valid JSON at {error.doc[error.pos : error.pos + 20]!r}: {error.msg}") from None


def build_record_blocks(
    records: Iterable[tuple[int, Any]], table: TableName | None, source_schema: SourceSchema = _NATIVE_SCHEMA
) -> Iterator[RowBlock]:
    """Yield blocks of `records`, which are (`_row`, record) pairs of a native `table`, or loader input if it is None.

    A missing key leaves a catalogue or player column unchanged while a null clears it, so in those tables only records
    with the same keys share a block. Records with the same id keep their order.
    """
    if table == "events":
        records = list(records)
        if len(records) >= _MIN_COLUMNAR_RECORDS and (rows := _convert_flat_events(records)):
            yield RowBlock(table, rows)
            return
    rows_by_key_set: dict[frozenset[str], list[tuple[int, Cells]]] = {}
    key_set_by_id: dict[str | None, frozenset[str]] = {}
    names: set[str] = set()
    unreadable = []
    id_column = source_schema.find_id_column(table)
    for row, record in records:
        try:
            cells = _convert_to_cells(
                parse_json(record) if isinstance(record, str | bytes) else record, table, source_schema
            )
        except (ValueError, RecursionError) as error:
            cause = str(error) if isinstance(error, ValueError) else "the record is nested too deeply"
            unreadable.append(UnreadableRow(row, cause, [_format_raw_record(record)]))
            continue
        key_set = frozenset(cells if table not in (None, "events", "prices") else ())
        names.update(cells)
        if len(names) > limits.COLUMNS or (key_set and key_set_by_id.get(cells.get(id_column), key_set) != key_set):
            yield from (_build_block(table, rows) for rows in rows_by_key_set.values())
            rows_by_key_set, key_set_by_id, names = {}, {}, set(cells)
        rows_by_key_set.setdefault(key_set, []).append((row, cells))
        key_set_by_id[cells.get(id_column)] = key_set
    yield from (_build_block(table, rows) for rows in rows_by_key_set.values())
    if unreadable:
        yield RowBlock(table, None, unreadable)


def _convert_flat_events(records: Sequence[tuple[int, Any]]) -> pa.Table | None:
    """Return the table that a CSV file of these events would give, or None if any is nested or otherwise unusual."""
    try:
        objects = [record if type(record) is dict else parse_json(record) for _, record in records]
        if set(map(type, objects)) != {dict}:
            return None
        keys = list(dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, objects)))))
        names = normalize_column_names(map(str, keys))
        if len(names) > limits.ATTRIBUTES or {"", ATTRIBUTES, REJECT, FALLBACK_ID} & set(names):
            return None
        columns = {
            name: _build_text_array([fields.get(key) for fields in objects])
            for name, key in zip(names, keys, strict=True)
        }
    except ValueError, TypeError, OverflowError, RecursionError:
        return None
    return pa.table(columns | {ROW: pa.array([row for row, _ in records], pa.int64())})


def _build_text_array(values: list[Any]) -> pa.Array:
    value_types = set(map(type, values)) - {_NONE_TYPE}
    if not value_types <= _PLAIN_TYPES or (float in value_types and {math.inf, -math.inf} & set(values)):
        raise ValueError("a value is not plain")
    if value_types == {int}:
        return pa.array(values, pa.int64()).cast(pa.string())
    texts = pa.array(values if value_types <= {str} else map(format_value, map(_blank_nan, values)), pa.string())
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _convert_to_cells(record: Any, table: TableName | None, source_schema: SourceSchema) -> Cells:
    if not isinstance(record, Mapping):
        raise ValueError("a record must be a JSON object")
    fields = dict(zip(normalize_column_names(map(str, record)), map(_blank_nan, record.values()), strict=True))
    fields.pop("", None)
    if table is not None:
        fields = _normalize_native_fields(fields, table, source_schema)
    cells = {name: format_value(value) for name, value in fields.items()}
    if has_invalid_bytes("".join(filter(None, cells.values()))):
        raise ValueError("it holds text that is not valid Unicode")
    return cells


def _blank_nan(value: Any) -> Any:
    return "" if isinstance(value, float) and math.isnan(value) else value


def _normalize_native_fields(fields: dict[str, Any], table: TableName, source_schema: SourceSchema) -> dict[str, Any]:
    schema = TABLES[table]
    if table != "events":
        clearable = RESTRICTIONS.intersection(schema) | _FURTHER_CLEARABLE_COLUMNS.get(table, set())
        fields |= {name: CLEAR for name in clearable if fields.get(name, "") is None}
    extra_fields = {name: fields.pop(name) for name in list(fields) if name not in schema}
    for name, value in fields.items():
        if name == "description" and isinstance(value, list | tuple):  # paragraphs
            continue
        if not isinstance(value, str) and (
            isinstance(value, Mapping) or (isinstance(value, list | tuple) and not pa.types.is_list(schema[name]))
        ):
            raise ValueError(f"{name} is nested, where a plain value belongs")
    if table not in WITH_ATTRIBUTES:
        fields = dict(flatten_fields(extra_fields)) | fields
        normalize_column_names(fields)
        return fields
    fields |= {
        name: extra_fields.pop(name)
        for name, value in list(extra_fields.items())
        if source_schema.may_map_field(name, value)
    }
    if extra_fields:
        fields[ATTRIBUTES] = encode_record_attributes(extra_fields, schema, keep_nulls=table == "players")
    return fields


def _build_block(table: TableName | None, rows: list[tuple[int, Cells]]) -> RowBlock:
    names = dict.fromkeys(name for _, cells in rows for name in cells)
    columns = {name: pa.array([cells.get(name) or None for _, cells in rows], pa.string()) for name in names}
    return RowBlock(table, pa.table(columns | {ROW: pa.array([row for row, _ in rows], pa.int64())}))


def _format_raw_record(record: Any) -> str:
    try:
        return (format_value(record) or "null").strip()
    except RecursionError, TypeError, ValueError:
        return ""
