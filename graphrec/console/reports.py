"""The pages that only report: evaluation, revenue and the audit log."""

from datetime import UTC, date, datetime, time, timedelta

from fastapi import APIRouter, Request, Response

from graphrec.console import charts
from graphrec.console.pages import CallResult, TemplateContext, render_page, try_call
from graphrec.engine import Engine
from graphrec.errors import InputError
from graphrec.evaluation.report.sections import sections
from graphrec.experiments.revenue_results import RevenueReport

MAX_UNPROMPTED_EVENTS = 500_000
_AUDIT_PAGE_SIZE = 200

router = APIRouter()


@router.get("/evaluation")
async def show_evaluation(request: Request, game: str | None = None) -> Response:
    """Return the evaluation report for the props of `game`, for the games if it is empty, or else the first one."""
    return await render_page(request, "evaluation.html", _build_evaluation_context, game)


@router.get("/revenue")
async def show_revenue(request: Request, game: str | None = None, first_day: str = "", last_day: str = "") -> Response:
    """Return the revenue page for `game`, or for everything if it is empty, over an inclusive range of UTC days.

    The report reads every event. So on a large graph, an address with no parameter gives only the form.
    """
    return await render_page(request, "revenue.html", _build_revenue_context, game, first_day, last_day)


@router.get("/audit")
async def show_audit_log(request: Request, before: datetime | None = None) -> Response:
    """Return a page of the writes that were made in the console before the time `before`, the latest first."""
    return await render_page(
        request,
        "audit.html",
        lambda engine: {
            "entries": engine.explore.audit_log(_AUDIT_PAGE_SIZE, before=before),
            "page_size": _AUDIT_PAGE_SIZE,
        },
    )


def _build_evaluation_context(engine: Engine, game: str | None) -> TemplateContext:
    """Return a tab for each catalogue, whether or not it has a report. An empty `game` is the games."""
    reports = {report.game or "": report for report in engine.evaluation.reports()}
    catalogue_names = engine.explore.catalogues()
    tabs = {id: catalogue_names.get(id, id) for id in sorted({"", *reports, *catalogue_names})}
    if game is None:
        game = next(iter(reports), "")
    report = reports.get(game)
    return {"game": game or None, "tabs": tabs, "report": report, "sections": sections(report) if report else ()}


def _build_revenue_context(engine: Engine, game: str | None, first_day: str, last_day: str) -> TemplateContext:
    event_count = engine.status().events
    is_deferred = game is None and not (first_day or last_day) and event_count > MAX_UNPROMPTED_EVENTS
    result = CallResult() if is_deferred else try_call(_read_revenue, engine, game or None, first_day, last_day)
    report = result.value
    return {
        "game": game or None,
        "first_day": first_day,
        "last_day": last_day,
        "catalogues": engine.explore.catalogues(),
        "result": result,
        "event_count": event_count,
        "day_chart": report and charts.plot_revenue_by_day(report),
        "item_chart": report and charts.plot_revenue_by_item(report),
    }


def _read_revenue(engine: Engine, game: str | None, first_day: str, last_day: str) -> RevenueReport:
    start_time, end_time = _parse_day(first_day, 0), _parse_day(last_day, 1)
    if start_time and end_time and end_time <= start_time:
        raise InputError(f"The last day, {last_day}, is before the first day, {first_day}.")
    return engine.revenue(game=game, start_time=start_time, end_time=end_time)


def _parse_day(text: str, added_days: int) -> datetime | None:
    """Return the UTC midnight that is `added_days` after the start of the day `text`, or None if `text` is empty."""
    try:
        return datetime.combine(date.fromisoformat(text) + timedelta(added_days), time(), UTC) if text else None
    except ValueError, OverflowError:
        raise InputError(f"A day is written like 2026-03-01, not {text[:60]!r}.") from None
