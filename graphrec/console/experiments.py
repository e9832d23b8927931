"""The pages of experiments: the list with the global holdout, the form that starts one, and each one's report."""

from functools import partial
from typing import Any, cast

from fastapi import APIRouter, Request, Response

from graphrec.api.parameters import Id
from graphrec.console import charts
from graphrec.console.form_fields import build_list_context, list_strategy_names, parse_conditions, split_values
from graphrec.console.forms import Form, parse_number, parse_percentage, redirect_to_page, submit_form
from graphrec.console.override_fields import parse_boosts, parse_limits, parse_rules, split_pairs
from graphrec.console.pages import TemplateContext, render_page
from graphrec.engine import Engine
from graphrec.errors import InputError
from graphrec.experiments.assignment import ExperimentDesign
from graphrec.experiments.holdout import MAX_HOLDOUT_FRACTION
from graphrec.experiments.overrides import OWN_SHOP
from graphrec.settings import RuleSettings
from graphrec.store.audit_log import AuditEvent

_ARM_COLUMNS = (
    "arm_name",
    "arm_strategy",
    "arm_by",
    "arm_weight",
    "arm_pins",
    "arm_blocks",
    "arm_boosts",
    "arm_limits",
    "arm_rules",
)
_MAX_LIFT_PERCENTAGE = 1000

router = APIRouter()


@router.get("/experiments")
async def show_experiment_list(request: Request, saved: bool = False) -> Response:
    """Return the page of all experiments, newest first, and of the global holdout. `saved` confirms its change."""
    return await render_page(request, "experiments.html", _build_list_context, Form(), saved)


@router.post("/experiments")
async def set_holdout(request: Request) -> Response:
    """Set the global holdout to the form's percentage."""
    return await submit_form(request, "experiments.html", _build_list_context, _set_holdout)


@router.get("/new-experiment")
async def show_experiment_form(request: Request, game: str = "") -> Response:
    """Return the form of a new experiment on the props of `game`, or on the games if `game` is empty."""
    form = Form((("arm_strategy", OWN_SHOP), ("arm_strategy", "default")))
    return await render_page(request, "new_experiment.html", _build_form_context, form, game or None)


@router.post("/new-experiment")
async def start_experiment(request: Request, game: str = "") -> Response:
    """Start the experiment that the form describes."""
    build_context = partial(_build_form_context, game=game or None)
    return await submit_form(request, "new_experiment.html", build_context, partial(_start, game=game or None))


@router.get("/experiment")
async def show_experiment(request: Request, name: Id, saved: bool = False) -> Response:
    """Return the report page of the experiment `name`. `saved` confirms that it has just been stopped."""
    return await render_page(request, "experiment.html", _build_report_context, Form(), name, saved)


@router.post("/experiment")
async def stop_experiment(request: Request, name: Id) -> Response:
    """Stop the experiment `name`."""
    build_context = partial(_build_report_context, name=name)
    return await submit_form(request, "experiment.html", build_context, partial(_stop, name=name))


def _build_list_context(engine: Engine, form: Form, is_saved: bool = False) -> TemplateContext:
    return {
        "form": form,
        "is_saved": is_saved,
        "experiments": engine.experiments.list()[::-1],
        "holdout": engine.experiments.get_holdout(),
        "catalogues": engine.explore.catalogues(),
    }


def _build_form_context(engine: Engine, form: Form, game: str | None) -> TemplateContext:
    strategies = [OWN_SHOP, *list_strategy_names(engine, game)]
    return {
        **build_list_context(engine, game),
        "form": form,
        "strategies": strategies,
        "arm_columns": _ARM_COLUMNS,
        "rule_names": list(RuleSettings.model_fields),
    }


def _build_report_context(engine: Engine, form: Form, name: str, is_saved: bool = False) -> TemplateContext:
    report = engine.experiments.report(name)
    return {
        "form": form,
        "is_saved": is_saved,
        "report": report,
        "catalogues": engine.explore.catalogues(),
        "chart": charts.plot_lifts(report.comparisons),
        "metrics": [(comparison.title, comparison) for comparison in report.comparisons],
        "segments": [(f"{segment.by}: {segment.name}", segment.comparisons[0]) for segment in report.segments],
    }


def _set_holdout(engine: Engine, form: Form, key: str) -> tuple[AuditEvent, Response]:
    fraction = parse_percentage(form.get_value("holdout"), "The holdout", 100 * MAX_HOLDOUT_FRACTION)
    engine.experiments.set_holdout(fraction)
    return AuditEvent("set holdout", f"{100 * fraction:g}%"), redirect_to_page("experiments", saved=1)


def _start(engine: Engine, form: Form, key: str, game: str | None) -> tuple[AuditEvent, Response]:
    started = engine.experiments.start(
        form.get_value("name").strip(),
        [_parse_arm(engine, game, *map(str.strip, row)) for row in form.get_rows(*_ARM_COLUMNS)],
        game=game,
        design=cast(ExperimentDesign, form.get_value("design") or "players"),
        lift=parse_percentage(form.get_value("lift") or "5", "The lift", _MAX_LIFT_PERCENTAGE),
        placements=split_values(form.get_value("placements")),
        conditions=parse_conditions(engine, form, game),
    )
    name = started.experiment.name
    return AuditEvent("start experiment", name, started.power.summary), redirect_to_page("experiment", name=name)


def _stop(engine: Engine, form: Form, key: str, name: str) -> tuple[AuditEvent, Response]:
    engine.experiments.stop(name)
    return AuditEvent("stop experiment", name), redirect_to_page("experiment", name=name, saved=1)


def _parse_arm(engine: Engine, game: str | None, *row: str) -> dict[str, Any]:
    name, strategy, objective, weight, pins, blocks, boosts, limits, rules = row
    if not strategy:
        raise InputError("Each arm needs a strategy.")
    values = {
        "name": name or strategy,
        "strategy": strategy,
        "by": objective,
        "pins": engine.explore.ids_of(split_values(pins), game),
        "blocks": engine.explore.ids_of(split_values(blocks), game),
        "boosts": parse_boosts(engine, split_pairs(boosts), game),
        "max_per": parse_limits(split_pairs(limits)),
        "rules": parse_rules(split_pairs(rules)),
    }
    weight_number = parse_number(weight or "1", f"The weight of the arm {values['name']!r:.80}")
    return {field: value for field, value in values.items() if value} | {"weight": weight_number}
