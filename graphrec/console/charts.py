"""The console's Plotly figures, styled like those of the evaluation report."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from plotly.graph_objects import Bar, Figure, Scatter

from graphrec.console.pages import shorten_text
from graphrec.evaluation.report.figures import build_figure, escape_markup, plot_playtime_mixture
from graphrec.experiments.results import ConfidenceInterval, MetricComparison
from graphrec.experiments.revenue_results import RevenueReport, RevenueRow
from graphrec.explore.activity import Activity
from graphrec.games.playtime import PlaytimeHistogram

_MAX_LABELED_TYPES = 6
_MUTED_COLOR = "#d3d8e4"
_LAYOUT = {"height": 300, "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom", "traceorder": "normal"}}
_REVENUE_LEGEND = {"orientation": "h", "xref": "container", "x": 0, "yref": "container", "y": 1, "yanchor": "top"}
_REVENUE_LAYOUT = {"barmode": "relative", "bargap": 0.2, "showlegend": True, "height": 320, "legend": _REVENUE_LEGEND}
_MAX_PLOTTED_ITEMS = 10
_MAX_LABEL_LENGTH = 20
_LABEL_LINE_LENGTH = 15


def plot_activity(activity: Activity) -> Figure:
    """Return a bar chart of events per period, stacked by type."""
    starts = [f"{start:%Y-%m-%d %H:%M:%S}" for start in activity.starts]
    bars = [
        Bar(x=starts, y=series.by_period, name=escape_markup(series.type))
        for series in activity.types[:_MAX_LABELED_TYPES]
    ]
    other_types = activity.types[_MAX_LABELED_TYPES:]
    if other_types:
        other_counts = np.sum([series.by_period for series in other_types], axis=0).tolist()
        bars.append(Bar(x=starts, y=other_counts, name="other types", marker_color=_MUTED_COLOR))
    return build_figure(bars, "", "", barmode="stack", bargap=0.12, hovermode="x unified", showlegend=True, **_LAYOUT)


def plot_playtime(histogram: PlaytimeHistogram) -> Figure:
    """Return a game's histogram of hours played, with its five mixture components."""
    curves = plot_playtime_mixture(histogram).update_traces(marker_color=_MUTED_COLOR, selector={"type": "bar"})
    return curves.update_layout(title=None, margin_t=10, **_LAYOUT)


def plot_lifts(comparisons: Sequence[MetricComparison]) -> Figure | None:
    """Return a plot of each arm's lift and its interval, one row per metric, or None if no arm has a lift yet."""
    lifts_by_arm: defaultdict[str, dict[str, ConfidenceInterval]] = defaultdict(dict)
    for comparison in comparisons:
        for arm_result in comparison.figures:
            if arm_result.contrast and arm_result.contrast.lift:
                lifts_by_arm[arm_result.arm][comparison.title] = arm_result.contrast.lift
    traces = [
        Scatter(
            name=arm,
            y=["<br>".join(textwrap.wrap(title, _LABEL_LINE_LENGTH)) for title in lift_by_metric],
            x=[lift.estimate for lift in lift_by_metric.values()],
            error_x_array=[lift.high - lift.estimate for lift in lift_by_metric.values()],
            error_x_arrayminus=[lift.estimate - lift.low for lift in lift_by_metric.values()],
            mode="markers",
            marker_size=9,
            orientation="h",
        )
        for arm, lift_by_metric in lifts_by_arm.items()
    ]
    axes = {"xaxis": {"tickformat": "+.0%", "rangemode": "tozero"}, "yaxis": {"autorange": "reversed"}}
    return build_figure(traces, "", "", scattermode="group", showlegend=True, **axes, **_LAYOUT) if traces else None


def plot_revenue_by_day(report: RevenueReport) -> Figure | None:
    """Return a stacked bar chart of each day's revenue, or None if no payment has a date."""
    rows = [row for row in report.by_day if row.name]
    if not rows:
        return None
    days = [row.name for row in rows]
    bars = [Bar(x=days, y=values, **style) for values, style in _split_revenue(rows)]
    axes = {"xaxis": {"type": "date", "tickformat": "%b %-d", "hoverformat": "%Y-%m-%d"}, "yaxis_hoverformat": ",.2f"}
    return build_figure(bars, "", escape_markup(report.currency), hovermode="x unified", **axes, **_REVENUE_LAYOUT)


def plot_revenue_by_item(report: RevenueReport) -> Figure | None:
    """Return a stacked bar chart of the items that earned most, or None if there is no payment."""
    rows = report.by_item[:_MAX_PLOTTED_ITEMS]
    if not rows:
        return None
    ranks = list(range(len(rows)))  # Two games' props may have one name.
    bars = [Bar(y=ranks, x=values, orientation="h", **style) for values, style in _split_revenue(rows)]
    names = [escape_markup(shorten_text(row.name or "No item", _MAX_LABEL_LENGTH)) for row in rows]
    axes = {"yaxis": {"tickvals": ranks, "ticktext": names, "autorange": "reversed"}, "xaxis_hoverformat": ",.2f"}
    return build_figure(bars, escape_markup(report.currency), "", hovermode="y unified", **axes, **_REVENUE_LAYOUT)


def _split_revenue(rows: Sequence[RevenueRow]) -> list[tuple[list[float], dict[str, str]]]:
    """Return the values and the trace style of the revenue that followed an offer, and of the rest."""
    return [
        ([row.attributed_revenue for row in rows], {"name": "Followed an offer"}),
        ([row.revenue - row.attributed_revenue for row in rows], {"name": "Other", "marker_color": _MUTED_COLOR}),
    ]
