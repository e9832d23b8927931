"""The overview page: counts, feeds, activity, the serving model, live sources, rejected rows and loads."""

from fastapi import APIRouter, Request, Response

from graphrec.console import charts
from graphrec.console.pages import TemplateContext, render_page
from graphrec.engine import Engine

_LATEST_LOAD_COUNT = 5

router = APIRouter()


@router.get("/")
async def show_overview(request: Request) -> Response:
    """Return the overview page."""
    return await render_page(request, "overview.html", _build_overview_context)


def _build_overview_context(engine: Engine) -> TemplateContext:
    activity = engine.explore.activity()
    return {
        "status": engine.status(),
        "activity": activity,
        "chart": charts.plot_activity(activity),
        "catalogues": engine.explore.catalogues(),
        "reports": {report.game: report for report in engine.evaluation.reports()},
        "max_silence": engine.home.settings.max_silence,
        "sources": engine.sync.sources(),
        "rejected_files": engine.explore.set_aside(),
        "loads": engine.data.loads()[::-1][:_LATEST_LOAD_COUNT],
    }
