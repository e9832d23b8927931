"""The options that describe a source's columns: `--map`, `--set`, `--split` and `--table`."""

import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from graphrec.domain.schema import TableName
from graphrec.errors import InputError
from graphrec.ingest.column_names import strip_recbole_type
from graphrec.ingest.schema import TABLES, normalize_column_name
from graphrec.ingest.validation.column import format_value

type Assignments = tuple[tuple[str, str], ...]
"""Pairs of a normalised column name and a value."""


@dataclass(frozen=True)
class ColumnOptions:
    """The options of one load or live source. They override what the names of its files and columns suggest."""

    table: TableName | None = None
    renames: Assignments = ()
    """Each source column's new name. An empty name drops the column."""
    constants: Assignments = ()
    separators: Assignments = ()
    """The separator of each list column, by its name in the source or by its new name."""

    def __post_init__(self) -> None:
        if self.table is not None and self.table not in TABLES:
            raise InputError(f"There is no table {self.table!r}; the tables are {', '.join(TABLES)}.")

    @classmethod
    def from_arguments(
        cls,
        table: TableName | None = None,
        renames: Mapping[str, str] | None = None,
        constants: Mapping[str, object] | None = None,
        separators: Mapping[str, str] | None = None,
    ) -> Self:
        """Return the options for the arguments `table`, `map`, `set` and `split`. Raise `InputError` if invalid."""
        return cls(
            table,
            _normalize_assignments("map", renames),
            _normalize_assignments("set", constants),
            _normalize_assignments("split", separators),
        )

    def require_columns(self, names: Collection[str]) -> None:
        """Raise `InputError` if `renames` or `separators` name a column that is not among `names`."""
        plain_names = set(map(strip_recbole_type, names))
        for option, assignments in (("map", self.renames), ("split", self.separators)):
            for name, value in assignments:
                if name not in plain_names:
                    raise InputError(f"{format_flag(option, name, value)} cannot be used: there is no column {name}.")

    def rename_column(self, name: str) -> str:
        """Return the normalised source column `name` as `renames` gives it, or else without its RecBole type."""
        plain_name = strip_recbole_type(name)
        return next((target for source, target in self.renames if source == plain_name), plain_name)


NO_OPTIONS = ColumnOptions()


def format_flag(option: str, column: str, value: str) -> str:
    """Return an option as it is typed in a shell, such as `--map user_id=player`."""
    return f"--{option} {shlex.quote(f'{column}={value}')}"


def _normalize_assignments(option: str, values: Mapping[str, object] | None) -> Assignments:
    if not isinstance(values, Mapping | None):
        raise InputError(f"`{option}` must be a dictionary with column names as its keys, not {values!r}.")
    assignments: dict[str, str] = {}
    for raw_name, raw_value in (values or {}).items():
        value = format_value(raw_value) or ""
        try:
            name = strip_recbole_type(normalize_column_name(str(raw_name)))
            if not name or not (value or option == "map"):
                raise ValueError("it needs both a column and a value")
            if name in assignments:
                raise ValueError(f"the column {name} is given twice")
            assignments[name] = normalize_column_name(value) if option == "map" else value
        except ValueError as error:
            raise InputError(f"{format_flag(option, raw_name, value)} cannot be used: {error}.") from None
    return tuple(assignments.items())
