"""The `load` and `loads` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from graphrec.cli.terminal import JsonOption, open_engine, print_json, print_line, print_table

if TYPE_CHECKING:
    from graphrec.ingest import LoadReport

REJECTED_ROWS_EXIT_CODE = 3
"""The exit code of a load that stored its good rows and rejected others."""
_MAX_SAMPLE_CELL_LENGTH = 100

app = typer.Typer()
loads_app = typer.Typer(help="Past loads: list them, or take one back.", no_args_is_help=True)
app.add_typer(loads_app, name="loads")

LoaderOption = Annotated[
    str | None, typer.Option(metavar="NAME|FILE.sql", help="A shipped loader, such as steam-200k, or your own.")
]

TableOption = Annotated[
    Literal["games", "props", "prices", "players", "events"] | None,
    typer.Option(help="What the rows are, if their columns do not say."),
]
MapOption = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="SOURCE=TARGET", help="Rename a column, or with no TARGET ignore it. Repeatable."),
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="COLUMN=VALUE", help="Give every row this value. Repeatable.")
]
SplitOption = Annotated[
    list[str] | None,
    typer.Option("--split", metavar="COLUMN=SEPARATOR", help="Cut a column's cells into lists. Repeatable."),
]


def parse_column_options(
    renames: list[str] | None, constants: list[str] | None, separators: list[str] | None
) -> dict[str, Any]:
    """Return the keyword arguments `map`, `set` and `split` for those options' NAME=VALUE texts."""
    arguments: dict[str, Any] = {}
    for option, assignments in (("map", renames), ("set", constants), ("split", separators)):
        values = arguments[option] = {}
        for assignment in assignments or ():
            name, equals_sign, value = assignment.partition("=")
            if not equals_sign or name in values:
                problem = f"the column {name} is given twice" if equals_sign else f"{assignment!r} has no = sign"
                raise typer.BadParameter(problem, param_hint=f"--{option}")
            values[name] = value
    return arguments


@app.command("load")
def load_files(
    paths: Annotated[
        list[Path], typer.Argument(help="CSV, TSV, JSON, Parquet or Excel files, or directories of them.")
    ],
    loader: LoaderOption = None,
    table: TableOption = None,
    renames: MapOption = None,
    constants: SetOption = None,
    separators: SplitOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show how rows would be read, and store nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Load games, props, prices, players and events, and say how they were read. Exits with 3 if rows are rejected."""
    options = parse_column_options(renames, constants, separators)
    options.update(loader=loader, table=table)
    with open_engine() as engine:
        preview = engine.data.preview(*paths, **options) if dry_run else None
        report = preview.report if preview else engine.load(*paths, **options)
    samples = preview.samples if preview else ()
    if as_json:
        preview_fields = {"samples": [{"table": sample.table, "rows": sample.rows.to_pylist()} for sample in samples]}
        print_json(vars(report.total) | vars(report) | (preview_fields if preview else {}))
    else:
        for sample in samples:
            rows = [list(map(_format_raw_value, row.values())) for row in sample.rows.to_pylist()]
            print_table(sample.rows.column_names, rows, title=f"The first {sample.table}, as they would be stored")
        _print_load_report(report)
    if report.total.rejected:
        raise typer.Exit(REJECTED_ROWS_EXIT_CODE)


@loads_app.command("list")
def list_loads(as_json: JsonOption = False) -> None:
    """The loads that added events."""
    with open_engine() as engine:
        past_loads = engine.data.loads()
    if as_json:
        print_json(past_loads)
    else:
        print_table(
            ["id", "started", "events", "source"],
            ([load.id, load.started, load.events, load.source] for load in past_loads),
        )


@loads_app.command("undo")
def undo_load(id: Annotated[str, typer.Argument(help="From `graphrec loads list`.")]) -> None:
    """Take back the events that a load added and no other load holds. Its catalogue and player rows stay."""
    with open_engine() as engine:
        event_count = engine.data.undo(id)
    print_line(f"Took back {event_count:,} events. Run `graphrec train` if a model has learned from them.")


def _print_load_report(report: LoadReport) -> None:
    print_table(
        ["table", "new", "updated", "already known", "rejected", "dropped"],
        (
            [table, counts.new, counts.updated, counts.known, counts.rejected, counts.dropped]
            for table, counts in report.tables.items()
        ),
    )
    if report.total.dropped:
        print_line(
            "Dropped rows are erased players', or older than the retention limit (see `graphrec db prune --reset`)."
        )
    for rejection in report.rejections[:20]:
        print_line(str(rejection))
    if report.set_aside:
        print_line(f"All {report.total.rejected:,} rejected rows are kept in {report.set_aside}. Fix and load them.")
    for line in ("", *report.summary.format_lines()):
        print_line(line)


def _format_raw_value(value: object) -> str | None:
    """Return the start of `value` as text, with no rounding or digit grouping. Lists are `;`-separated."""
    if value is None:
        return None
    text = ";".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= _MAX_SAMPLE_CELL_LENGTH else text[:_MAX_SAMPLE_CELL_LENGTH] + "..."
