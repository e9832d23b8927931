"""The `experiment` commands."""

import json
import tomllib
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from graphrec.cli.request_options import NowOption
from graphrec.cli.terminal import JsonOption, format_value, open_engine, print_json, print_line, print_table
from graphrec.errors import InputError

if TYPE_CHECKING:
    from graphrec.engine.experiments import ExperimentReport
    from graphrec.experiments.config import Experiment
    from graphrec.experiments.results import ArmResult, ArmSummary, MetricComparison

app = typer.Typer(name="experiment", help="A/B tests and alternating days, on live traffic.", no_args_is_help=True)


class DesignChoice(StrEnum):
    """The values of `--design`. The module that defines them for the engine is too slow to import for `--help`."""

    players = "players"
    days = "days"


@app.command("start")
def start_experiment(
    name: str,
    arm: Annotated[
        list[str],
        typer.Option(
            help="Give two or more, the control first. Each is a strategy, own-shop, or NAME={settings} in TOML, "
            """such as 'dear={by="revenue", pins=["crossbow"]}'."""
        ),
    ],
    game: Annotated[str | None, typer.Option(help="Test this game's props, not games.")] = None,
    design: Annotated[
        DesignChoice, typer.Option(help="Split the players, or let arms take turns by day.")
    ] = DesignChoice.players,
    lift: Annotated[float, typer.Option(help="The least lift in revenue that is worth finding.")] = 0.05,
    placement: Annotated[
        list[str] | None, typer.Option(help="Take only the requests of this placement. May be repeated.")
    ] = None,
    conditions: Annotated[
        str | None, typer.Option(metavar="JSON", help='Which players enter, such as {"total_spend": {"max": 0}}.')
    ] = None,
    now: NowOption = None,
    as_json: JsonOption = False,
) -> None:
    """Share out requests among arms, and estimate how many players that needs."""
    from graphrec.serving.options import decode_json

    arms = [_parse_arm(text) for text in arm]
    parsed_conditions = None if conditions is None else decode_json(conditions, "--conditions")
    with open_engine() as engine:
        started = engine.experiments.start(
            name,
            arms,
            game=game,
            design=design.value,
            lift=lift,
            placements=placement or (),
            conditions=parsed_conditions,
            now=now,
        )
    if as_json:
        print_json(started)
        return
    arm_names = [started_arm.name for started_arm in started.experiment.arms]
    print_line(f"Started {name}: {' against '.join(arm_names)}.")
    print_line(started.power.summary)


@app.command("stop")
def stop_experiment(name: str, now: NowOption = None, as_json: JsonOption = False) -> None:
    """Give everyone the usual lists again."""
    with open_engine() as engine:
        experiment = engine.experiments.stop(name, now=now)
    if as_json:
        print_json(experiment)
    else:
        print_line(f"Stopped {name}. Next: graphrec experiment report {name}")


@app.command("list")
def list_experiments(as_json: JsonOption = False) -> None:
    """Every experiment, oldest first."""
    with open_engine() as engine:
        experiments = engine.experiments.list()
    rows = (
        [
            experiment.name,
            experiment.game,
            ", ".join(experiment.placements),
            _format_conditions(experiment),
            experiment.design,
            ", ".join(arm.name for arm in experiment.arms),
            experiment.started,
            experiment.stopped,
        ]
        for experiment in experiments
    )
    if as_json:
        print_json(experiments)
    else:
        print_table(["name", "game", "placements", "conditions", "design", "arms", "started", "stopped"], rows)


@app.command("report")
def show_experiment_report(
    name: str,
    segments: Annotated[bool, typer.Option("--segments", help="Every measure by segment, not only revenue.")] = False,
    now: NowOption = None,
    as_json: JsonOption = False,
) -> None:
    """Net revenue per assigned player and the other measures, with intervals."""
    with open_engine() as engine:
        report = engine.experiments.report(name, now=now)
    if as_json:
        print_json(report)
    else:
        _print_experiment_report(report, segments)


@app.command("simulate")
def simulate_experiment(
    players: Annotated[int, typer.Option(min=100, max=100_000)] = 1500,
    days: Annotated[int, typer.Option(min=1, max=365, help="How long the experiment runs.")] = 10,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: JsonOption = False,
) -> None:
    """The default against latent factors, on a simulated game that calls the HTTP API. Uses a home of its own."""
    from graphrec.cli.simulation import run_simulated_experiment

    report = run_simulated_experiment(players, days, seed)
    if as_json:
        print_json({"simulated": True, **vars(report)})
        return
    print_line("SIMULATED: these players, their purchases and this revenue are not real.")
    _print_experiment_report(report)


def _print_experiment_report(report: ExperimentReport, all_segment_metrics: bool = False) -> None:
    """Print the report. Segments show only revenue, unless `all_segment_metrics` is set."""
    experiment = report.experiment
    period = f"from {format_value(experiment.started)} to {format_value(report.until)}"
    print_line(f"{experiment.name}, {period}, in {report.currency}")
    if experiment.placements:
        print_line(f"Placements: {', '.join(experiment.placements)}")
    if experiment.conditions:
        print_line(f"Conditions: {_format_conditions(experiment)}")
    print_line(report.verdict)
    print()
    lift_title = f"lift ({report.confidence_level:.0%} interval)"
    arm_header = ["arm", "planned", "players", "payers", "revenue", "per player", lift_title, "verdict"]
    print_table(arm_header, map(_build_summary_row, report.arms))
    print_line(report.size_summary)
    print_line(report.sample_ratio.summary)
    header = ["measure", "arm", "value", "out of", "difference", "interval", "p"]
    print()
    print_table(header, (row for comparison in report.comparisons for row in _build_comparison_rows(comparison)))
    segment_rows = [
        [f"{segment.by}: {segment.name}", *row]
        for segment in report.segments
        for comparison in segment.comparisons[: None if all_segment_metrics else 1]
        for row in _build_comparison_rows(comparison)
    ]
    if segment_rows:
        print()
        print_table(["segment", *header], segment_rows)
    print()
    for entry in report.left_out:
        counts = f"events: {entry.event_count:,}; purchases: {entry.purchase_count:,}"
        print_line(f"Left out: events that {entry.description} ({counts}).")
    for note in report.notes:
        print_line(note)


def _build_summary_row(arm: ArmSummary) -> list[object]:
    per_player = None if arm.revenue_per_player is None else f"{arm.revenue_per_player:,.3f}"
    lift = arm.lift and f"{arm.lift.estimate:+.1%} ({arm.lift.low:+.1%} to {arm.lift.high:+.1%})"
    return [
        arm.name,
        arm.planned_players,
        arm.players,
        arm.payers,
        f"{arm.revenue:,.2f}",
        per_player,
        lift,
        arm.verdict,
    ]


def _build_comparison_rows(comparison: MetricComparison) -> list[list[object]]:
    """Return one table row for each arm. Only the first has the metric's title."""
    format_spec = ",.3f" if comparison.metric == "revenue" else ".1%"
    return [
        [comparison.title if index == 0 else "", *_build_arm_columns(arm_result, format_spec)]
        for index, arm_result in enumerate(comparison.figures)
    ]


def _build_arm_columns(arm_result: ArmResult, format_spec: str) -> list[object]:
    """Return an arm's name, value and denominator, then its difference from the control, interval and p-value."""
    value = None if arm_result.value is None else f"{arm_result.value:{format_spec}}"
    columns: list[object] = [arm_result.arm, value, arm_result.out_of]
    contrast = arm_result.contrast
    if contrast is None:
        return [*columns, None, None, None]
    difference = contrast.difference
    interval = f"{difference.low:+{format_spec}} to {difference.high:+{format_spec}}"
    return [*columns, f"{difference.estimate:+{format_spec}}", interval, contrast.p_value]


def _format_conditions(experiment: Experiment) -> str:
    return json.dumps(experiment.conditions, ensure_ascii=False) if experiment.conditions else ""


def _parse_arm(text: str) -> str | dict[str, Any]:
    """Return an `--arm` value as a strategy name, or as a dictionary if it has the form NAME={TOML settings}."""
    name, has_settings, settings = text.partition("=")
    if not has_settings:
        return text
    try:
        return {**tomllib.loads(f"arm = {settings}")["arm"], "name": name.strip()}
    except ValueError, TypeError, RecursionError:
        raise InputError(f"""The arm {text[:80]!r} should look like 'dear={{by="revenue"}}'.""") from None
