"""What is known of a source before it is read, and the table that follows from its column names."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from graphrec.domain.schema import TableName
from graphrec.errors import InputError
from graphrec.ingest.column_names import find_usual_column, get_role, strip_recbole_type
from graphrec.ingest.column_options import ColumnOptions
from graphrec.ingest.column_plan import check_required_columns, plan_columns
from graphrec.ingest.loader import Loader
from graphrec.ingest.rejects import METADATA_COLUMNS, RAW_JSON_COLUMN, UNREADABLE
from graphrec.ingest.schema import REQUIRED, TABLES, format_column_names, normalize_column_name
from graphrec.ingest.table_inference import infer_event_type, infer_table, infer_table_from_name


@dataclass(frozen=True)
class SourceSchema:
    """The loader, options and name of one source. Readers ask it for the header and the table."""

    loader: Loader = field(default_factory=Loader)
    options: ColumnOptions = field(default_factory=ColumnOptions)
    name: str = ""
    """The name of the file or database table, which may suggest what its rows are."""
    header_names: set[str] = field(default_factory=set, compare=False)
    """The normalised column names that have been read, over all the sheets of a workbook."""
    spellings: dict[str, str] = field(default_factory=dict, compare=False)
    """Each of those as the source spells it."""

    def __post_init__(self) -> None:
        if not self.loader.selects:
            return
        declared = (*self.loader.columns, *self.loader.optional)
        given = [*(target for _, target in self.options.renames if target), *dict(self.options.constants)]
        if unknown := [name for name in given if name not in declared]:
            raise InputError(
                f"With a loader, --map and --set give the columns that it reads. The loader {self.loader.name} has no "
                f"column {unknown[0]}, only {', '.join(declared)}."
            )

    @property
    def declared_table(self) -> TableName | None:
        """The table that the options or the source's name state, if any."""
        return self.options.table or infer_table_from_name(self.name)

    @property
    def is_rejects_file(self) -> bool:
        """Whether the header is that of rejected rows that graphrec saved."""
        return METADATA_COLUMNS[-1] in self.header_names

    @property
    def is_mapped(self) -> bool:
        """Whether the rows were saved after their columns had been mapped, and so must not be mapped again."""
        return self.is_rejects_file and UNREADABLE not in self.name

    def for_sheet(self, sheet_name: str) -> Self:
        """Return the schema of one sheet of this workbook. A name such as Sheet1 leaves the file's name in force."""
        is_informative = infer_table_from_name(sheet_name) or infer_event_type((), sheet_name)
        return replace(self, name=sheet_name if is_informative else f"{self.name} {sheet_name}") if sheet_name else self

    def count_known_columns(self, names: Collection[str]) -> int:
        """Return how many of the normalised `names` the loader reads or, without one, are usual column names."""
        renamed = map(self.options.rename_column, names)
        if self.loader.selects:
            return len({*renamed, *names} & {*self.loader.columns, *self.loader.optional})
        return sum(bool(get_role(name)[0]) for name in renamed)

    def accepts_header(self, names: Collection[str]) -> bool:
        """Return True if `names` include the columns that identify a row, so that they could be the header."""
        if self.loader.selects:
            available = {*names, *map(self.options.rename_column, names), *dict(self.options.constants)}
            return available.issuperset(self.loader.columns) and self.count_known_columns(names) > 0
        renamed = list(map(self.options.rename_column, names))
        column_sets = [REQUIRED[self.declared_table]] if self.declared_table else REQUIRED.values()
        return any(all(name in renamed for name in required) for required in column_sets) or (
            len(names) > 1 and find_usual_column(renamed, "player", "game", "prop", "item") is not None
        )

    def get_spelling(self, name: str) -> str:
        """Return the normalised column `name` as the source's header spells it."""
        return self.spellings.get(name, name)

    def read_header(self, raw_names: Iterable[str]) -> TableName | None:
        """Record the spelling of the source's columns `raw_names`, and return the result of `resolve_table`."""
        spellings = {name: raw_name.strip() for raw_name in raw_names if (name := normalize_column_name(raw_name))}
        self.spellings.update(spellings)
        return self.resolve_table(spellings)

    def resolve_table(self, names: Collection[str]) -> TableName | None:
        """Return `RowBlock.table` for the normalised column `names`. Raise `ValueError` if they do not fit."""
        self.header_names.update(names)
        names = tuple(names)
        if self.is_rejects_file:
            if table := infer_table_from_name(self.name):  # These rows have been through their loader already.
                return table
            if not self.loader.selects:
                raise ValueError("these rows were rejected before their loader ran; name that loader with --loader")
            if RAW_JSON_COLUMN in names:
                return None
        header = format_column_names(list(map(self.get_spelling, names)))
        if self.loader.selects:
            supplied_names = plan_columns(names, None, self.options).supplied_columns
            if missing := [name for name in self.loader.columns if name not in supplied_names]:
                raise ValueError(f"there is no column {' or '.join(missing)} among {header}")
            return None
        table = self.options.table or self._infer_table(names, header)
        plan = plan_columns(names, table, self.options)
        check_required_columns(plan, table, header, infer_event_type(names, self.name) is not None)
        return table

    def may_map_field(self, name: str, value: object) -> bool:
        """Return True if a record's field may supply a column of its table, and so must be read as a column."""
        plain_name = strip_recbole_type(name)
        if any(plain_name == source for source, _ in (*self.options.renames, *self.options.separators)):
            return True
        return bool(get_role(name)[0]) and not isinstance(value, Mapping | list | tuple)

    def find_id_column(self, table: TableName | None) -> str:
        """Return the source's name for the `id` column of `table`, as far as its header shows."""
        return plan_columns(tuple(sorted(self.header_names)), table, self.options).get_source_column("id")

    def _infer_table(self, names: Collection[str], header: str) -> TableName:
        """A constant is no evidence of events, since it may be meant for another file of the load."""
        renamed = [new_name for name in names if (new_name := self.options.rename_column(name))]
        constants = [name for name, _ in self.options.constants]
        has_player = find_usual_column(renamed, "player") is not None
        if "player" in constants or (has_player and find_usual_column(renamed, "game", "prop", "item", "type")):
            return infer_table([*renamed, *constants], self.name, header)
        has_table_name = infer_table_from_name(self.name) not in (None, "prices")
        is_game_list = has_player or has_table_name or find_usual_column(renamed, "game")
        renamed += {"country", "platform", "currency"}.intersection(constants) if "price" in self.name.lower() else ()
        if "game" in constants and not is_game_list and set(renamed).isdisjoint(TABLES["players"].keys() - {"id"}):
            renamed.append("game")
        return infer_table(renamed, self.name, header)
