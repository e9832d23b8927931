"""The result of a load: row counts by table, the rejected rows, and how it was read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from graphrec.domain.schema import TableName

ATTRIBUTE, IGNORED = "attribute", "ignored"
_COLUMN_HEADINGS = {
    ATTRIBUTE: "attributes",
    IGNORED: "ignored",
    "tags": "tags",
    "number": "numbers",
    "date": "dates",
    "boolean": "flags",
    "url": "URLs",
}
_MAX_PRINTED_SOURCES = 3
_MAX_PRINTED_ENTRIES = 30


@dataclass(frozen=True)
class Counts:
    """The number of rows with each outcome."""

    new: int = 0
    known: int = 0
    dropped: int = 0
    """Rows of erased players, and context events older than the retention window."""
    rejected: int = 0
    updated: int = 0
    """Catalogue or player rows that changed what was stored. `known` rows changed nothing."""

    def __add__(self, other: Counts) -> Counts:
        return Counts(**{name: count + getattr(other, name) for name, count in vars(self).items()})


@dataclass(frozen=True, order=True)
class Rejection:
    """The location of a rejected row, and the cause of its rejection."""

    source: str
    line: int
    """A 1-based line of a text file or row of a Parquet file, or a 0-based index in a list of records or a frame."""
    cause: str

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: {self.cause}"


@dataclass(frozen=True)
class SourceSummary:
    """How the columns of one or more files, sheets or frames were read."""

    names: tuple[str, ...]
    table: TableName | None
    """None for the input of a loader."""
    columns: Mapping[str, str]
    """What each column became: a column of the table or loader, `attribute`, `ignored`, `tags`, `number` and so on."""
    constants: Mapping[str, str]
    """The values that were given to every row."""

    def format_lines(self) -> list[str]:
        """Return a heading, and an indented line for each kind of column."""
        names = ", ".join(self.names[:_MAX_PRINTED_SOURCES])
        if len(self.names) > _MAX_PRINTED_SOURCES:
            names += f" and {len(self.names) - _MAX_PRINTED_SOURCES:,} more"
        groups: dict[str, list[str]] = {"columns": []}
        for name, meaning in self.columns.items():
            if heading := _COLUMN_HEADINGS.get(meaning):
                groups.setdefault(heading, []).append(name)
            else:
                groups["columns"].append(name if name.lower() == meaning else f"{name} -> {meaning}")
        groups["in every row"] = [f"{name} = {value}" for name, value in self.constants.items()]
        lines = (f"  {heading}: {_join_entries(entries)}" for heading, entries in groups.items() if entries)
        return [f"Read {names} as {self.table or 'input for the loader'}", *lines]


@dataclass(frozen=True)
class LoadSummary:
    """How a load was read. `str` gives the text that `graphrec load` prints."""

    sources: tuple[SourceSummary, ...] = ()
    event_types: Mapping[str, str] = field(default_factory=dict)
    """The type that each of the source's words was read as, where the two differ."""
    context_types: Mapping[str, int] = field(default_factory=dict)
    """The number of rows of each type that was taken as game context, the most frequent first."""
    rating_scale: str | None = None
    """None if the load had no review."""
    notes: tuple[str, ...] = ()
    """What was skipped or assumed, such as an empty file or a totals row."""

    def __str__(self) -> str:
        return "\n".join(self.format_lines())

    def format_lines(self) -> list[str]:
        """Return the lines of the text."""
        entries = {
            "Event types": [f"{word} -> {event_type}" for word, event_type in self.event_types.items()],
            "Taken as game context": [f"{event_type} ({count:,})" for event_type, count in self.context_types.items()],
            "Rating scale": [self.rating_scale] if self.rating_scale else [],
        }
        lines = (f"{heading}: {_join_entries(values)}" for heading, values in entries.items() if values)
        return [*(line for source in self.sources for line in source.format_lines()), *lines, *self.notes]


@dataclass(frozen=True)
class LoadReport:
    """The result of one load."""

    tables: Mapping[TableName, Counts] = field(default_factory=dict)
    rejections: tuple[Rejection, ...] = ()
    """The first rejections, sorted by source and line. `total.rejected` counts them all."""
    set_aside: Path | None = None
    """The directory to which the rejected rows were saved, if any. Its files can be corrected and loaded."""
    summary: LoadSummary = field(default_factory=LoadSummary)
    """Empty for a request or a live source."""

    @property
    def total(self) -> Counts:
        """The counts summed over all tables."""
        return sum(self.tables.values(), Counts())


def _join_entries(entries: Sequence[str]) -> str:
    omitted_count = len(entries) - _MAX_PRINTED_ENTRIES
    return ", ".join(entries[:_MAX_PRINTED_ENTRIES]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
