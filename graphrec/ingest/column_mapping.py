"""Applying a `ColumnPlan` to blocks of source rows, before they are validated."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.schema import EVENT_COLUMNS, TableName
from graphrec.domain.source_names import SourceNames
from graphrec.ingest.column_names import get_role
from graphrec.ingest.column_options import format_flag
from graphrec.ingest.column_plan import ColumnPlan, ColumnRule, plan_columns
from graphrec.ingest.readers.blocks import FileError, RowBlock
from graphrec.ingest.schema import CLEAR, REJECT, ROW
from graphrec.ingest.source_schema import SourceSchema
from graphrec.ingest.table_inference import infer_event_type
from graphrec.ingest.validation.column import (
    DecimalMark,
    InputColumn,
    RowErrors,
    format_array,
    format_value,
    is_null_spelling,
)
from graphrec.ingest.validation.numbers import parse_number
from graphrec.ingest.validation.times import parse_timestamps

_TYPES_BY_ROLE = {"rating": "review", "hours": "playtime", "minutes": "playtime"}
"""The type of a row that has none, by the role of a column in which it has a value. The first wins."""
_TIME_OF_DAY = r"(?i)^\s*\d\d?:\d\d(:\d\d(\.\d+)?)?\s*([ap]m)?\s*$"
_OTHER_SEPARATOR = "[,;|]"


@dataclass(frozen=True)
class MappedRows:
    """Rows under the column names of their table, or of their loader, with the plan that was applied."""

    rows: pa.Table
    plan: ColumnPlan


class ColumnMapper:
    """Maps the blocks of one source. A JSON file's columns are all the keys that it has had so far."""

    def __init__(self, source_schema: SourceSchema, source_name: str, *, has_independent_records: bool = False) -> None:
        """Errors start with `source_name`.

        With `has_independent_records`, as in a request or a topic, each record is mapped by its own keys, so that
        batching never changes the result, and competing columns reject their row rather than the source.
        """
        self.source_schema = source_schema
        self._source_name = source_name
        self._has_independent_records = has_independent_records
        self._names: dict[tuple[str, TableName | None], dict[str, None]] = {}

    def map_block(self, block: RowBlock, source_names: SourceNames) -> Iterator[MappedRows]:
        """Yield the rows of `block`, mapped. Raise `FileError` if its columns compete or clash."""
        if block.rows is None:
            return
        if self.source_schema.is_mapped:
            yield MappedRows(block.rows, ColumnPlan({name: name for name in _get_names(block.rows)}))
        elif self._has_independent_records:
            for rows in self._group_by_keys(block.rows) if block.table == "events" else (block.rows,):
                yield self._map_rows(rows, _get_names(rows), block, source_names)
        elif len(rows := _drop_empty_rows(block.rows)):
            names = self._names.setdefault((block.sheet, block.table), {})
            names |= dict.fromkeys(_get_names(rows))
            yield self._map_rows(rows, tuple(names), block, source_names)

    def _group_by_keys(self, events: pa.Table) -> Iterator[pa.Table]:
        """Yield groups of `events` that have values in the same recognised columns, without the other such columns."""
        options = self.source_schema.options
        names = [name for name in _get_names(events) if get_role(options.rename_column(name))[0]]
        is_native = EVENT_COLUMNS.keys() >= set(names)
        if is_native or not (sparse_names := [name for name in names if events[name].null_count]):
            yield events
            return
        has_values = np.column_stack([events[name].is_valid() for name in sparse_names])
        patterns, codes = np.unique(has_values, axis=0, return_inverse=True)
        for code, pattern in enumerate(patterns):
            absent_names = [name for name, has_value in zip(sparse_names, pattern, strict=True) if not has_value]
            yield events.filter(codes == code).drop_columns(absent_names)

    def _map_rows(
        self, rows: pa.Table, names: tuple[str, ...], block: RowBlock, source_names: SourceNames
    ) -> MappedRows:
        try:
            plan = plan_columns(names, block.table, self.source_schema.options)
        except ValueError as error:
            if not self._has_independent_records:
                raise FileError(f"{self._source_name}: {error}") from None
            return MappedRows(pa.table(_get_columns(rows) | {REJECT: pa.repeat(str(error), len(rows))}), ColumnPlan({}))
        if block.table == "events" and "type" not in plan.supplied_columns and not self._has_independent_records:
            implied_type = infer_event_type(names, self.source_schema.for_sheet(block.sheet).name)
            plan = replace(plan, implied_type=implied_type)
        if plan.is_identity:
            return MappedRows(rows, plan)
        mapping = _RowMapping(rows, plan, source_names, block.decimal_mark, is_events=block.table == "events")
        for rule in plan.rules:
            if (is_conflict := mapping.find_conflicts(rule)) is not None:
                cause = _describe_conflict(rule, plan, self.source_schema)
                if not self._has_independent_records:
                    raise FileError(f"{self._source_name}: {cause}")
                mapping.reject_rows(rule, is_conflict, cause)
            mapping.apply_rule(rule)
        return MappedRows(mapping.build_table(), plan)


def resolve_type_words(words: pa.Array, source_names: SourceNames) -> pa.Array:
    """Return the event type that each of the unvalidated `words` means on an event about an item."""
    encoded = format_array(words).dictionary_encode()
    types = [source_names.resolve_type(word.strip().lower()) for word in encoded.dictionary.to_pylist()]
    return pa.array(types, pa.string()).take(encoded.indices)


def format_cells(values: pa.Array) -> pa.Array:
    """Return `values` as text, with null for an empty cell."""
    texts = format_array(values)
    return pc.if_else(pc.equal(texts, ""), None, texts)


class _RowMapping:
    """The columns of one group of rows while the rules of `plan` are applied to them."""

    def __init__(
        self, rows: pa.Table, plan: ColumnPlan, source_names: SourceNames, decimal_mark: DecimalMark, is_events: bool
    ) -> None:
        self._decimal_mark = decimal_mark
        self._plan = plan
        self._source_names = source_names
        renamed = ((plan.renames.get(name, name), values) for name, values in _get_columns(rows).items())
        self._columns = {name: values for name, values in renamed if name}
        self._columns |= {name: pa.repeat(value, len(rows)) for name, value in plan.constants.items()}
        self._types: pa.Array | None = None
        for name, separator in plan.separators.items():
            if name in self._columns and is_events and get_role(name)[0] in ("game", "prop", "item"):
                self._repeat_rows_by_entry(name, separator)
            elif name in self._columns:
                self._columns[name] = _split_cells(self._columns[name], separator, as_attribute=is_events)
        if plan.implied_type:
            self._get_types()

    def find_conflicts(self, rule: ColumnRule) -> pa.Array | None:
        """Return a mask of the rows in which the competitors of `rule` have different values, or None if none has."""
        columns = [self._columns[name] for name in rule.competitors if name in self._columns]
        if len(columns) < 2:
            return None
        columns = list(map(_parse_seconds if rule.target == "time" else format_cells, columns))
        first_values = pc.coalesce(*columns)
        is_conflict = pc.coalesce(*(pc.if_else(pc.equal(values, first_values), None, True) for values in columns))
        if rule.event_types is not None:
            is_conflict = pc.and_(is_conflict, self._select_types(rule.event_types))
        return is_conflict.fill_null(False) if is_conflict.true_count else None

    def reject_rows(self, rule: ColumnRule, mask: pa.Array, cause: str) -> None:
        """Reject the rows in `mask`. They keep the competitors of `rule`, so that the rejects file loses no value."""
        for name in self._columns.keys() & rule.competitors:
            self._columns[f"source_{name}"] = pc.if_else(mask, format_cells(self._columns[name]), None)
        self._add_causes(mask, cause)

    def apply_rule(self, rule: ColumnRule) -> None:
        """Move the values of the rule's sources to its target."""
        sources = [name for name in rule.sources if name in self._columns]
        if not sources:
            return
        if rule.role == "date":
            is_clock_time = pc.match_substring_regex(self._get_texts("time"), _TIME_OF_DAY).fill_null(False)
            if is_clock_time.true_count:
                times = self._get_texts("time")
                dated_times = pc.binary_join_element_wise(self._take_values(sources, is_clock_time), times, " ")
                self._columns["time"] = pc.coalesce(dated_times, times)
        elif rule.role == "item":
            items = self._take_values(sources, self._select_types(rule.event_types))
            games = self._get_texts("game")
            self._columns |= {"game": pc.coalesce(games, items), "prop": pc.if_else(games.is_valid(), items, None)}
        elif rule.event_types is not None:
            mask = pc.and_(self._select_types(rule.event_types), self._get_texts(rule.target).is_null())
            values = self._take_values(sources, mask)
            values = _convert_to_hours(values, self._decimal_mark) if rule.role == "minutes" else values
            self._columns[rule.target] = pc.coalesce(self._get_texts(rule.target), values)
        elif len(sources) == 1:
            self._columns[rule.target] = self._columns.pop(sources[0])
        else:
            self._columns[rule.target] = self._take_values(sources, self._select_types(None))

    def build_table(self) -> pa.Table:
        """Return the rows as they now are."""
        return pa.table(self._columns)

    def _add_causes(self, mask: pa.Array, cause: str) -> None:
        self._columns[REJECT] = pc.coalesce(self._get_texts(REJECT), pc.if_else(mask, cause, None))

    def _get_texts(self, name: str) -> pa.Array:
        if name in self._columns:
            return format_cells(self._columns[name])
        return pa.nulls(len(self._columns[ROW]), pa.string())

    def _take_values(self, names: Sequence[str], mask: pa.Array) -> pa.Array:
        """Return the first value of the columns `names` in each row of `mask`, and remove their values there."""
        columns = {name: self._get_texts(name) for name in names}
        for name, values in columns.items():
            self._columns[name] = pc.if_else(mask, None, values)
            if self._columns[name].null_count == len(values):
                del self._columns[name]
        return pc.if_else(mask, pc.coalesce(*columns.values()), None)

    def _select_types(self, event_types: frozenset[str] | None) -> pa.Array:
        if event_types is None:
            return pa.repeat(True, len(self._columns[ROW]))
        return pc.is_in(self._get_types(), pa.array(sorted(event_types)))

    def _get_types(self) -> pa.Array:
        """Return the meaning of each row's type. The first call gives a type to the rows that have none."""
        if self._types is None:
            words = self._get_texts("type")
            for rule in self._plan.rules:
                if words.null_count and rule.role in _TYPES_BY_ROLE:
                    cells = InputColumn(rule.role, pc.coalesce(*map(self._get_texts, rule.sources)), RowErrors())
                    has_value = cells.parse_cells(lambda cell: not is_null_spelling(cell), pa.bool_())
                    words = pc.coalesce(words, pc.if_else(has_value, _TYPES_BY_ROLE[rule.role], None))
            self._columns["type"] = words.fill_null(self._plan.implied_type) if self._plan.implied_type else words
            if "rating" in self._plan.supplied_columns and self._columns["type"].null_count:
                self._add_causes(self._columns["type"].is_null(), "the row has neither a type nor a rating")
            self._types = resolve_type_words(self._columns["type"], self._source_names)
        return self._types

    def _repeat_rows_by_entry(self, name: str, separator: str) -> None:
        entries = pc.split_pattern(pc.utf8_trim(self._get_texts(name).fill_null(""), separator), separator)
        row_indices = pc.list_parent_indices(entries)
        self._columns = {other_name: values.take(row_indices) for other_name, values in self._columns.items()}
        self._columns[name] = format_cells(pc.utf8_trim_whitespace(entries.flatten()))


def _get_names(rows: pa.Table) -> tuple[str, ...]:
    return tuple(name for name in rows.schema.names if name != ROW)


def _get_columns(rows: pa.Table) -> dict[str, pa.Array]:
    return {name: rows[name].combine_chunks() for name in rows.column_names}


def _drop_empty_rows(rows: pa.Table) -> pa.Table:
    """Return `rows` without those that have no value, as a CSV file's empty rows are skipped."""
    is_empty = pa.repeat(True, len(rows))
    for name in _get_names(rows):
        values = rows[name].combine_chunks()
        is_missing = values.is_null(nan_is_null=True)
        if values.type == pa.string():
            is_missing = pc.or_kleene(is_missing, pc.equal(values, CLEAR))
        if not (is_empty := pc.and_(is_empty, is_missing)).true_count:
            return rows
    return rows.filter(pc.invert(is_empty))


def _describe_conflict(rule: ColumnRule, plan: ColumnPlan, source_schema: SourceSchema) -> str:
    source_names = [source_schema.get_spelling(plan.get_source_name(name)) for name in rule.competitors]
    flags = [
        format_flag("map", source_name, get_role(name)[0])
        for source_name, name in zip(source_names, rule.competitors, strict=True)
    ]
    return (
        f"the columns {' and '.join(source_names)} could each be the {rule.role.replace('_', ' ')}, and their values "
        f"differ; choose one with {' or '.join(flags)}"
    )


def _parse_seconds(times: pa.Array) -> pa.Array:
    """Return `times` as whole epoch seconds, so that two formats of one time are equal."""
    return pc.divide(parse_timestamps(InputColumn("time", times, RowErrors())), 1_000_000)


def _convert_to_hours(minutes: pa.Array, decimal_mark: DecimalMark) -> pa.Array:
    """Return the text of `minutes` as hours. A cell that is not a number is left for validation to reject."""

    def convert_cell(cell: str) -> str | None:
        try:
            count = parse_number(cell, decimal_mark)
        except ValueError:
            return cell
        hours = None if count is None else f"{count / 60:.6f}"
        return hours.replace(".", ",") if hours and decimal_mark is DecimalMark.COMMA else hours

    return InputColumn("minutes", minutes, RowErrors()).parse_cells(convert_cell, pa.string())


def _split_cells(values: pa.Array, separator: str, as_attribute: bool) -> pa.Array:
    """Return each cell as a JSON list or, with `as_attribute`, joined by `;`. Lists are unchanged.

    An empty `separator` is a RecBole sequence's: a space, unless the column has another separator.
    """
    texts = format_array(values)
    if not separator and pc.match_substring_regex(texts, _OTHER_SEPARATOR).true_count:
        return values

    def split_cell(cell: str) -> str | None:
        with suppress(json.JSONDecodeError, RecursionError):
            if cell == CLEAR or (cell.startswith("[") and isinstance(json.loads(cell), list)):
                return cell
        entries = [entry for part in cell.split(separator or None) if (entry := part.strip())]
        return (";".join(entries) if as_attribute else format_value(entries)) if entries else None

    return InputColumn("list", texts, RowErrors()).parse_cells(split_cell, pa.string())
