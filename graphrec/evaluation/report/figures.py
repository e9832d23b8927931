"""The Plotly figures of an evaluation report: comparisons of strategies, and the playtime study."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
from plotly.graph_objects import Bar, Figure, Scatter

from graphrec.evaluation.report.results import CalibrationBin, Estimate, LiftAnalysis, PrecisionRecallCurve
from graphrec.games.playtime import PlaytimeHistogram, PlaytimeStudy

_COLORS = ("#4458d8", "#e08a1e", "#16a085", "#d1456b", "#8e5bd0", "#2f9fd8")
_MUTED_COLOR = "#a9b1c6"
_GRID_COLOR = "rgba(128, 138, 165, 0.2)"
_MAX_LIFT_STRATEGIES = 4
_HOUR_TICKS = (2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)


def build_figure(traces: Iterable[Any], x_title: str, y_title: str, **layout: Any) -> Figure:
    """Return a figure in the report's style, with a transparent background. `layout` overrides the style."""
    axis = {"gridcolor": _GRID_COLOR, "zerolinecolor": _MUTED_COLOR, "automargin": True}
    style = {
        "template": {"layout": {"colorway": _COLORS, "xaxis": axis, "yaxis": axis}},
        "font": {"family": "system-ui, sans-serif", "color": "#667089"},
        "paper_bgcolor": "rgba(0, 0, 0, 0)",
        "plot_bgcolor": "rgba(0, 0, 0, 0)",
        "margin": {"l": 10, "r": 10, "t": 44 if "title" in layout else 10, "b": 10},
        "height": 360,
        "xaxis": {"title": x_title},
        "yaxis": {"title": y_title},
    }
    return Figure(list(traces), style).update_layout(**layout)


def escape_markup(text: str) -> str:
    """Return `text` with markup escaped, as Plotly interprets tags and links in any text."""
    return escape(text, quote=False)


def plot_estimates(estimates: Mapping[str, Estimate], metric: str) -> Figure:
    """Return a horizontal bar chart of `estimates` with error bars. The default strategy is highlighted."""
    colors = [_COLORS[0] if name == "default" or "default" not in estimates else _MUTED_COLOR for name in estimates]
    values, errors = _split_error_bars(estimates.values())
    trace = Bar(y=list(estimates), x=values, error_x=errors, orientation="h", marker_color=colors)
    return build_figure([trace], metric, "", height=80 + 24 * len(estimates), yaxis_autorange="reversed")


def plot_lifts(lift: LiftAnalysis) -> Figure:
    """Return a bar chart of the lift by segment, for the `_MAX_LIFT_STRATEGIES` best strategies."""
    traces = []
    for name in list(lift.segments[0].lifts)[:_MAX_LIFT_STRATEGIES]:
        estimates = {
            escape_markup(segment.name): segment.lifts[name] for segment in lift.segments if name in segment.lifts
        }
        values, errors = _split_error_bars(estimates.values())
        traces.append(Bar(x=list(estimates), y=values, error_y=errors, name=name))
    axes = {"xaxis_type": "category", "yaxis_tickformat": "+.0%"}
    return build_figure(traces, escape_markup(lift.column), f"lift over {lift.baseline}", showlegend=True, **axes)


def plot_precision_recall(curves: Mapping[str, PrecisionRecallCurve]) -> Figure:
    """Return a line chart with each strategy's precision against its recall."""
    dashes = ("solid", "dot", "dash")
    traces = [
        Scatter(x=curve.recall, y=curve.precision, name=name, mode="lines", line_dash=dashes[index // len(_COLORS) % 3])
        for index, (name, curve) in enumerate(curves.items())
    ]
    return build_figure(traces, "recall", "precision", height=420, showlegend=True)


def plot_reliability(bins: Sequence[CalibrationBin]) -> Figure:
    """Return a reliability diagram: the purchase rate against the predicted probability, on log axes."""
    probabilities = [bin.chance for bin in bins]
    purchase_rates, errors = _split_error_bars(bin.bought for bin in bins)
    diagonal = Scatter(x=probabilities, y=probabilities, mode="lines", line={"color": _MUTED_COLOR, "dash": "dot"})
    observed = Scatter(
        x=probabilities, y=purchase_rates, error_y=errors, mode="markers", marker={"color": _COLORS[0], "size": 9}
    )
    axis = {"type": "log", "dtick": 1, "tickformat": "~%"}
    return build_figure(
        [diagonal, observed], "predicted probability", "purchase rate", xaxis=axis, yaxis=axis, showlegend=False
    )


def _split_error_bars(estimates: Iterable[Estimate]) -> tuple[list[float], dict[str, Any]]:
    estimates = list(estimates)
    above = [estimate.high - estimate.value for estimate in estimates]
    below = [estimate.value - estimate.low for estimate in estimates]
    errors = {"array": above, "arrayminus": below, "color": "#1b2137", "thickness": 1, "width": 3}
    return [estimate.value for estimate in estimates], errors


def plot_playtime_mixture(histogram: PlaytimeHistogram) -> Figure:
    """Return a game's histogram of log hours with its mixture components, each scaled to players per bar."""
    edges = np.array(histogram.edges)
    width = edges[1] - edges[0]
    grid = np.linspace(edges[0], edges[-1], 120)
    traces = [Bar(x=(edges[1:] - width / 2).tolist(), y=histogram.players, marker_color=_MUTED_COLOR, name="players")]
    for component, color in zip(histogram.curves, _COLORS, strict=False):
        z_scores = (grid - component.mean) / component.deviation
        density = np.exp(-(z_scores**2) / 2) / (component.deviation * np.sqrt(2 * np.pi))
        players = sum(histogram.players) * width * component.weight * density
        traces.append(Scatter(x=grid.tolist(), y=players.tolist(), name="★" * component.stars, line_color=color))
    ticks = {"tickvals": np.log(_HOUR_TICKS).tolist(), "ticktext": [f"{hours:,}" for hours in _HOUR_TICKS]}
    y_range = [0, 1.4 * max(histogram.players)]
    return build_figure(
        traces, "hours", "players", title=escape_markup(histogram.name), xaxis=ticks, yaxis_range=y_range, bargap=0.06
    )


def plot_spectrum(study: PlaytimeStudy) -> Figure:
    """Return a line chart of the singular values of the filled playtime matrix."""
    trace = Scatter(x=list(range(1, len(study.spectrum) + 1)), y=study.spectrum, mode="lines+markers")
    return build_figure([trace], "component", "singular value", title="Spectrum of the filled matrix", yaxis_type="log")


def plot_learning_curve(study: PlaytimeStudy) -> Figure:
    """Return a line chart of the training and the test RMSE at each iteration of gradient descent."""
    points = study.learning_curve
    iterations = [point.round for point in points]
    training_trace = Scatter(x=iterations, y=[point.training for point in points], name="known")
    test_trace = Scatter(x=iterations, y=[point.hidden for point in points], name="hidden")
    return build_figure(
        [training_trace, test_trace], "round", "RMSE of log hours", title="Learning curve of plain gradient descent"
    )
