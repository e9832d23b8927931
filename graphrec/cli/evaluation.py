"""The `evaluate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graphrec.cli.terminal import JsonOption, open_engine, print_line, print_table

if TYPE_CHECKING:
    from graphrec.evaluation.report.results import EvaluationReport

app = typer.Typer()


@app.command("evaluate")
def evaluate_strategies(
    game: Annotated[str | None, typer.Option(help="Judge this game's props, not the games.")] = None,
    strategy: Annotated[list[str] | None, typer.Option(help="Judge only this, not all. May be repeated.")] = None,
    baseline: Annotated[str, typer.Option(help="The strategy that lift is measured over.")] = "popular",
    segment: Annotated[str, typer.Option(help="The column of players to report lift by, or activity.")] = "activity",
    horizon: Annotated[
        str | None, typer.Option(help="For props, such as 5m or 7d. The serving model's if not given.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write the page to this .html file, and JSON beside it.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Train strategies on part of the log, and judge them on the rest."""
    from graphrec.evaluation.report.results import serialize_report

    with open_engine() as engine:
        report = engine.evaluation.run(
            game, strategies=strategy or (), baseline=baseline, segment=segment, horizon=horizon, out=out
        )
        page_path = out or engine.evaluation.path(report.game)
    if as_json:
        print(serialize_report(report).decode())
    else:
        _print_report(report, page_path)


def _print_report(report: EvaluationReport, page_path: Path) -> None:
    """Print the report's tables. To fit a terminal, only the first metric of each table has its interval."""
    from graphrec.evaluation.report.sections import get_report_title, sections

    for line in (report.verdict, get_report_title(report), *report.notes):
        print_line(line)
    for section in sections(report):
        print()
        print_line(f"{section.title}. {section.text}")
        for table in section.tables:
            print_table(table.header, ((*row[:2], *(cell.text for cell in row[2:])) for row in table.rows))
    print()
    print_line(f"Wrote {page_path} and {page_path.with_suffix('.json').name}, with every interval and the plots.")
