"""The checks that stop a load before anything is written."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.event_types import INTEREST_TYPES, ITEM_TYPES, LINK_TYPES
from graphrec.domain.schema import TableName
from graphrec.errors import InputError
from graphrec.ingest.column_mapping import ColumnMapper, MappedRows, format_cells, resolve_type_words
from graphrec.ingest.column_names import find_usual_column, get_role
from graphrec.ingest.column_options import ColumnOptions, format_flag
from graphrec.ingest.loader import Loader
from graphrec.ingest.readers.blocks import RowBlock
from graphrec.ingest.schema import format_column_names
from graphrec.ingest.sink import IngestSink
from graphrec.ingest.source_schema import SourceSchema

_LEARNED_TYPES = sorted(ITEM_TYPES - {"impression"})
"""The types of which a first load needs an event about an item, for there to be something to learn from."""
_LOADER_SAMPLE_ROWS = 1000


class LoadInspector:
    """Reads as little of each source as its checks need: usually the first block."""

    def __init__(self, sink: IngestSink, loader: Loader, options: ColumnOptions) -> None:
        self._sink = sink
        self._loader = loader
        self._options = options
        self._source_names = replace(sink.get_source_names(), use_synonyms=not loader.has_exact_types)
        self._used_names: set[str] = set()
        self._has_rejects_file = False
        self._has_item_event = False
        self._event_columns: dict[str, None] = {}
        self._context_words: dict[str, None] = {}
        self._general_catalogue: str | None = None
        self._general_prop_column: str | None = None
        self._has_rows = False
        self._notes: list[str] = []
        self.empty_sources: list[str] = []

    def inspect_source(self, name: str, source_schema: SourceSchema, blocks: Iterable[RowBlock]) -> TableName:
        """Check the source called `name`, and return the table of its first rows. Raise `InputError` if invalid."""
        mapper = ColumnMapper(source_schema, name)
        first_table = None
        is_empty = True
        needs_all_rows = False
        for block in blocks:
            table = block.table or self._loader.last_table
            is_empty &= not block.unreadable
            self._notes += block.notes
            first_table = first_table or block.table
            for mapped in mapper.map_block(block, self._source_names):
                is_empty = False
                needs_all_rows |= bool(block.sheet) or any(rule.competitors for rule in mapped.plan.rules)
                self._inspect_rows(name, source_schema, block, mapped)
            if not (is_empty or needs_all_rows or (table == "events" and not self._has_item_event)):
                break
        self._used_names.update(source_schema.header_names)
        self._has_rejects_file |= source_schema.is_rejects_file
        self._has_rows |= not is_empty
        self.empty_sources += [name] if is_empty else []
        return first_table or self._loader.last_table

    def check_load(self) -> None:
        """Raise `InputError` if the inspected sources, taken together, would be misread or give no training data."""
        if not self._has_rows:
            verb = "is" if len(self.empty_sources) == 1 else "are"
            notes = "".join(f"; {note}" for note in self._notes[:3])
            raise InputError(f"{format_column_names(self.empty_sources)} {verb} empty: there is no row to load{notes}.")
        if not self._has_rejects_file:
            self._check_options_are_used()
        if self._general_catalogue and self._general_prop_column:
            raise InputError(
                f"The events' {self._general_prop_column} is a prop, as they also have a game, but "
                f"{self._general_catalogue} names no game for its items. Load it on its own, with --set game=ID if "
                "they are props, or with --table games."
            )
        if self._event_columns and not self._has_item_event and not self._sink.has_events():
            raise InputError(f"Nothing was loaded, as there would be nothing to learn from: {self._describe_events()}")

    def _inspect_rows(self, name: str, source_schema: SourceSchema, block: RowBlock, mapped: MappedRows) -> None:
        plan = mapped.plan
        self._used_names.update(plan.renames, plan.supplied_columns)
        self._used_names.update(get_role(column)[0] for column in plan.separators)
        column_names = list(map(source_schema.get_spelling, plan.renames))
        item_rule = next((rule for rule in plan.rules if get_role(rule.sources[0])[0] == "item"), None)
        if block.table == "games" and item_rule and not source_schema.for_sheet(block.sheet).declared_table:
            self._general_catalogue = name
        elif block.table == "events":
            if item_rule and "prop" in mapped.rows.column_names and len(mapped.rows["prop"].drop_null()):
                self._general_prop_column = plan.get_source_name(item_rule.sources[0])
            self._inspect_events(mapped.rows, column_names)
            self._check_item_names(name, mapped)
        elif block.table is None and "events" in self._loader.selects:
            for rows in (mapped.rows[:_LOADER_SAMPLE_ROWS], mapped.rows[_LOADER_SAMPLE_ROWS:]):
                try:
                    if len(rows) and not self._has_item_event:
                        self._inspect_events(dict(self._loader.transform_rows(rows))["events"], column_names)
                except ValueError:  # The pipeline isolates and reports the rows on which the loader fails.
                    self._has_item_event = True

    def _inspect_events(self, events: pa.Table, column_names: Iterable[str]) -> None:
        if self._has_item_event or not len(events):
            return
        self._event_columns |= dict.fromkeys(column_names)
        if {"type", "subject"} <= set(events.column_names):  # Friends and aliases may arrive before the purchases.
            link_types = resolve_type_words(events["type"].combine_chunks(), self._source_names)
            if pc.is_in(link_types, pa.array(sorted(LINK_TYPES))).true_count:
                self._has_item_event = True
                return
        if {"type", "game"} <= set(events.column_names):
            has_game = format_cells(events["game"].combine_chunks()).is_valid()
            types = resolve_type_words(events["type"].combine_chunks().filter(has_game), self._source_names).unique()
            self._has_item_event = bool(pc.is_in(types, pa.array(_LEARNED_TYPES)).true_count or types.null_count)
            self._context_words |= dict.fromkeys(types[:20].to_pylist())
        elif "prop" in events.column_names:  # Each row is rejected with its own cause.
            self._has_item_event = True

    def _check_item_names(self, source_name: str, mapped: MappedRows) -> None:
        """An `item_name` beside a game and no prop is the game's name only if the two pair one to one."""
        rows = mapped.rows
        name = find_usual_column(rows.column_names, "item_name")
        if not name or "prop" in rows.column_names or not {"type", "game"} <= set(rows.column_names):
            return
        types = resolve_type_words(rows["type"].combine_chunks(), self._source_names)
        pairs = pa.table([format_cells(rows[column].combine_chunks()) for column in ("game", name)], ["game", "name"])
        pairs = pairs.filter(pc.is_in(types, pa.array(sorted(INTEREST_TYPES)))).drop_null()
        pairs = pairs.group_by(["game", "name"]).aggregate([])
        if len(pairs) == 1 or len(pairs) >= 1.5 * len(pairs["game"].unique()) > 0:
            column = mapped.plan.get_source_name(name)
            raise InputError(
                f"{source_name}: the column {column} could name a prop or the game; choose with "
                f"{format_flag('map', column, 'prop')} or {format_flag('map', column, 'game_name')}"
            )

    def _check_options_are_used(self) -> None:
        options = self._options
        if options.table and self._loader.selects:
            raise InputError("Give either --table or --loader, since a loader names its own tables.")
        options.require_columns(self._used_names)
        for name, value in options.constants:
            if name not in self._used_names:
                raise InputError(f"{format_flag('set', name, value)} cannot be used: no table here has that column.")

    def _describe_events(self) -> str:
        if not self._context_words:
            return (
                f"no row is about an item. The columns are {format_column_names(self._event_columns)}. Name the "
                "column of the items with --map COLUMN=item, or the game with --set game=ID."
            )
        return (
            f"no row says that a player viewed, bought, played or rated an item. The types "
            f"{format_column_names(self._context_words)} are only game context. Say what they mean under "
            "[event_types] in graphrec.toml, or load them together with or after the purchases."
        )
