"""Building the summary of how a load was read."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pyarrow as pa

from graphrec.domain.event_types import MEANINGFUL_TYPES
from graphrec.domain.ratings import RATING_RANGE_COUNT, count_ratings, describe_rating_scale, detect_rating_scale
from graphrec.domain.schema import ItemKey, TableName
from graphrec.ingest.catalogue_fill import CatalogueFill
from graphrec.ingest.column_plan import ColumnPlan, ColumnRule
from graphrec.ingest.event_counts import count_type_words
from graphrec.ingest.report import ATTRIBUTE, IGNORED, LoadSummary, SourceSummary
from graphrec.ingest.schema import ATTRIBUTES, TABLES, WITH_ATTRIBUTES
from graphrec.ingest.source_schema import SourceSchema

_MAX_NOTES = 100
_MAX_QUOTED_ITEMS = 3
_MAX_TYPE_WORDS = 1000
"""The most frequent words are kept, in case the type column holds something else, such as ids."""
_RULE_DESCRIPTIONS = {
    "rating": "rating of reviews",
    "hours": "hours of play events",
    "minutes": "minutes of play events",
    "date": "date of a time of day",
}
_PARTIAL_USE = " (elsewhere an attribute)"


@dataclass
class _SourceState:
    source_schema: SourceSchema
    columns: dict[str, str] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    plan: ColumnPlan = field(default_factory=lambda: ColumnPlan({}))


class LoadSummaryBuilder:
    """Accumulates what one load did with its columns, event types and ratings."""

    def __init__(self) -> None:
        self._sources: dict[tuple[str, TableName | None], _SourceState] = {}
        self._type_counts = Counter[tuple[str, str]]()
        self._rating_counts = np.zeros(RATING_RANGE_COUNT, np.int64)
        self._notes: list[str] = []
        self._unlisted_items: dict[ItemKey, None] = {}

    def add_note(self, note: str) -> None:
        """Record something that was skipped or assumed."""
        if len(self._notes) < _MAX_NOTES:
            self._notes.append(note)

    def add_unlisted_items(self, keys: Iterable[ItemKey]) -> None:
        """Record items that have a regional price and no catalogue row, as a misspelt id would."""
        self._unlisted_items |= dict.fromkeys(keys)

    def add_plan(
        self, source_name: str, table: TableName | None, plan: ColumnPlan, source_schema: SourceSchema
    ) -> None:
        """Record the columns of a block that is of `table` or, if that is None, is input for the source's loader."""
        state = self._sources.setdefault((source_name, table), _SourceState(source_schema))
        loader = source_schema.loader
        state.plan = plan
        state.constants |= {**plan.constants, **({"type": plan.implied_type} if plan.implied_type else {})}
        for name, new_name in plan.renames.items():
            if table is None:
                state.columns[name] = new_name if new_name in (*loader.columns, *loader.optional) else IGNORED
            elif name not in state.columns and not (name == ATTRIBUTES and table in WITH_ATTRIBUTES):
                state.columns[name] = _describe_column(new_name, table, plan)

    def add_attributes(self, source_name: str, table: TableName, names: Iterable[str]) -> None:
        """Record the columns `names` that are stored as attributes, including those inside records."""
        state = self._sources[source_name, table]
        for name in names:
            column = state.plan.get_source_name(name)
            use = state.columns.setdefault(column, ATTRIBUTE)
            if name in state.plan.rule_sources and not use.endswith(_PARTIAL_USE):
                state.columns[column] = use + _PARTIAL_USE

    def add_column_types(self, source_name: str, table: TableName, column_types: Mapping[str, str]) -> None:
        """Record what the further columns of games or props hold, such as tags or numbers, by their mapped names."""
        state = self._sources[source_name, table]
        for name, column_type in column_types.items():
            if name not in state.constants:
                state.columns[state.plan.get_source_name(name)] = column_type

    def add_fill(self, source_name: str, fill: CatalogueFill) -> None:
        """Record that an attribute of events also fills a catalogue column."""
        state = self._sources[source_name, "events"]
        state.columns[state.plan.get_source_name(fill.attribute)] = f"{fill.column} of items that lack one"

    def add_events(self, events: pa.Table) -> None:
        """Count the types and ratings of validated `events`."""
        type_counts = count_type_words(events)
        self._type_counts = Counter(dict((self._type_counts + type_counts).most_common(_MAX_TYPE_WORDS)))
        if any(event_type == "review" for _, event_type in type_counts):
            self._rating_counts += count_ratings(events)

    def build_summary(self) -> LoadSummary:
        """Return the summary so far. Sources that were read alike share one entry."""
        sources: dict[object, SourceSummary] = {}
        for (name, table), state in self._sources.items():
            columns = {state.source_schema.get_spelling(column): use for column, use in state.columns.items()}
            key = (table, *columns.items(), None, *state.constants.items())
            summary = sources.get(key, SourceSummary((), table, columns, state.constants))
            sources[key] = replace(summary, names=(*summary.names, name))
        type_counts = self._type_counts.most_common()
        context_counts = Counter[str]()
        for (_, stored), count in type_counts:
            if stored not in MEANINGFUL_TYPES:
                context_counts[stored] += count
        has_ratings = any(event_type == "review" for _, event_type in self._type_counts)
        return LoadSummary(
            tuple(sources.values()),
            event_types={word: stored for (word, stored), _ in type_counts if word != stored},
            context_types=dict(context_counts.most_common()),
            rating_scale=describe_rating_scale(detect_rating_scale(self._rating_counts)) if has_ratings else None,
            notes=(*self._notes, *self._describe_unlisted_items()),
        )

    def _describe_unlisted_items(self) -> list[str]:
        keys = islice(self._unlisted_items, _MAX_QUOTED_ITEMS)
        examples = ", ".join(f"game {id!r}" if game is None else f"prop {id!r} in {game!r}" for game, id in keys)
        count = len(self._unlisted_items)
        return [f"priced items that the catalogue does not list yet: {count:,}, such as {examples}"] if count else []


def _describe_column(name: str, table: TableName, plan: ColumnPlan) -> str:
    """Return what becomes of the renamed column `name`. A further catalogue column is ignored until it has a value."""
    if rule := next((rule for rule in plan.rules if name in rule.sources), None):
        return _describe_rule(rule, plan)
    if name in TABLES[table]:
        return name
    return ATTRIBUTE if name and table in WITH_ATTRIBUTES else IGNORED


def _describe_rule(rule: ColumnRule, plan: ColumnPlan) -> str:
    if rule.role == "item":
        return "prop" if "game" in plan.supplied_columns else "game"
    return _RULE_DESCRIPTIONS.get(rule.role, rule.target)
