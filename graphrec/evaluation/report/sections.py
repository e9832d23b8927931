"""A report as titled sections of tables and figures, which the terminal, the page and the console all show."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from plotly.graph_objects import Figure

from graphrec.evaluation.report import figures
from graphrec.evaluation.report.results import (
    AblationAnalysis,
    CalibrationAnalysis,
    Estimate,
    EvaluationReport,
    GamesReport,
    LiftAnalysis,
    PlaytimeAnalysis,
    PropsReport,
    StrategyResults,
)

_RANKING_METRICS = ("NDCG@5", *(f"precision@{n}" for n in range(1, 6)))
_MULTI_LABEL_METRICS = ("Hamming loss", "one-error", "coverage", "ranking loss", "average precision")


@dataclass(frozen=True)
class ReportCell:
    """A table cell: a value and its interval as plain, unescaped text."""

    text: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


@dataclass(frozen=True)
class ReportTable:
    """A table whose first column names the rows, and whose other columns are numbers."""

    header: tuple[str, ...]
    rows: tuple[tuple[ReportCell, ...], ...]


@dataclass(frozen=True)
class ReportSection:
    """A titled part of a report, with explanatory text, tables and figures."""

    title: str
    text: str
    tables: tuple[ReportTable, ...] = ()
    figures: tuple[Figure, ...] = ()


def get_report_title(report: EvaluationReport) -> str:
    """Return the title of `report`."""
    return "Games" if isinstance(report, GamesReport) else f"Props of {report.game}, {report.horizon} ahead"


def sections(report: EvaluationReport) -> list[ReportSection]:
    """Return the sections of `report`. The first is the main result."""
    return list(_iter_game_sections(report) if isinstance(report, GamesReport) else _iter_prop_sections(report))


def _iter_game_sections(report: GamesReport) -> Iterator[ReportSection]:
    yield _build_results_section(
        "Every strategy",
        "Lists of ten from the whole catalogue. Coverage is the share of the catalogue that is in some list, and "
        "novelty how rare its games are, in bits. Own picks are the places not left to a fallback.",
        report.everyone,
    )
    if report.real_money:
        yield _build_results_section(
            "Real-money purchases",
            "The same lists, judged only by the games that were bought with real money and not refunded.",
            report.real_money,
        )
    yield _build_lift_section(report.lift)
    yield _build_results_section("Cold players", "Those with at most two games before the split.", report.cold_players)
    yield _build_results_section(
        "Cold games", "Games that no one in training chose, ranked among themselves.", report.cold_games
    )
    yield _build_results_section(
        "Similar games",
        "The lists beside each player's games, judged by their held-out games. Corrected recall weighs rare games more "
        "and subtracts chance, so any list that is the same for every game scores 0. Concentration is the commonest "
        "game's share of the lists of the 200 most owned games.",
        report.similar,
    )
    if report.playtime:
        yield from _iter_playtime_sections(report.playtime)


def _iter_prop_sections(report: PropsReport) -> Iterator[ReportSection]:
    yield _build_results_section(
        "Every strategy", "At moments with a purchase within the horizon after them.", report.everyone, _RANKING_METRICS
    )
    if report.real_money:
        yield _build_results_section(
            "Real-money purchases",
            "The same lists, judged only by the props that were bought with real money and not refunded. The last "
            "measure is of a list of real-money props alone.",
            report.real_money,
        )
    yield ReportSection(
        "Multi-label measures",
        "Over the props that could be offered. Lower is better, except for average precision. Coverage is how far down "
        "the list the last bought prop lies. Each point of a curve is one more prop in the list.",
        (_build_results_table(report.everyone, _MULTI_LABEL_METRICS),),
        (figures.plot_precision_recall(report.curves),),
    )
    yield _build_lift_section(report.lift)
    yield _build_results_section(
        "First-time buyers", "Those who had bought nothing yet.", report.first_time_buyers, _RANKING_METRICS
    )
    if report.calibration:
        yield _build_calibration_section(report.calibration)
    if report.ablation:
        yield _build_ablation_section(report.ablation)
    seconds = ((name, f"{seconds:,.2f}") for name, seconds in report.training_seconds.items())
    yield ReportSection(
        "Training time", "Each strategy was trained alone.", (_build_table(("strategy", "seconds"), seconds),)
    )


def _build_results_section(
    name: str, text: str, ranking: StrategyResults, metrics: Sequence[str] = ()
) -> ReportSection:
    if not ranking.results:
        return ReportSection(name, f"{text} Too few players to judge by: {ranking.players:,}.")
    metrics = metrics or list(next(iter(ranking.results.values())))
    primary_estimates = {strategy: estimates[metrics[0]] for strategy, estimates in ranking.results.items()}
    text = f"{text} {ranking.players:,} players."
    return ReportSection(
        name, text, (_build_results_table(ranking, metrics),), (figures.plot_estimates(primary_estimates, metrics[0]),)
    )


def _build_results_table(ranking: StrategyResults, metrics: Sequence[str]) -> ReportTable:
    rows = (
        [ReportCell(name), *(_format_estimate(estimates[metric]) for metric in metrics)]
        for name, estimates in ranking.results.items()
    )
    return _build_table(("strategy", *metrics), rows)


def _build_lift_section(lift: LiftAnalysis) -> ReportSection:
    segments = lift.segments
    names = list(lift.segments[0].lifts)
    rows = [
        [ReportCell("players"), *(ReportCell(f"{segment.players:,}") for segment in segments)],
        [ReportCell(f"NDCG of {lift.baseline}"), *(_format_estimate(segment.baseline) for segment in segments)],
        *(
            [ReportCell(name), *(_format_estimate(segment.lifts.get(name), "+.0%") for segment in segments)]
            for name in names
        ),
    ]
    return ReportSection(
        f"Lift by {lift.column}",
        f"How much higher each strategy's NDCG is than that of {lift.baseline}, with the same players. "
        "A dash stands where the baseline found too little to divide by.",
        (_build_table((lift.column, *(segment.name for segment in segments)), rows),),
        (figures.plot_lifts(lift),) if names else (),
    )


def _build_calibration_section(calibration: CalibrationAnalysis) -> ReportSection:
    ratios = (
        ("everyone", _format_estimate(calibration.ratio)),
        ("yet to buy", _format_estimate(calibration.first_time_ratio)),
        ("while playing", _format_estimate(calibration.at_event_ratio)),
    )
    return ReportSection(
        "Calibration",
        f"Whether the probabilities that {calibration.strategy} gives come true, for every player at any time after "
        "the split, however long they have been away. A ratio of one is right, and so is a point on the diagonal.",
        (_build_table(("players", "purchases expected, to those made"), ratios),),
        (figures.plot_reliability(calibration.bands),) if calibration.bands else (),
    )


def _build_ablation_section(ablation: AblationAnalysis) -> ReportSection:
    changes = {f"without {family}": change for family, change in ablation.changes.items()}
    rows = ((name, _format_estimate(change, "+.3f")) for name, change in changes.items())
    return ReportSection(
        "Ablation",
        f"{ablation.strategy}, trained again without each family of features. With all of them its NDCG@5 is "
        f"{_format_estimate(ablation.whole)}.",
        (_build_table(("features", "change in NDCG@5"), rows),),
        (figures.plot_estimates(changes, "change in NDCG@5"),),
    )


def _iter_playtime_sections(playtime: PlaytimeAnalysis) -> Iterator[ReportSection]:
    totals = playtime.overview
    study = playtime.study
    most_played = (
        (game.name, f"{game.owners:,}", f"{game.hours:,.0f}", f"{game.unplayed:,}") for game in totals.most_played
    )
    yield ReportSection(
        "Playtime",
        f"{totals.players:,} players own {totals.copies:,} copies of {totals.games:,} games, and have played for "
        f"{totals.hours:,.0f} hours. {totals.unplayed_copies:,} copies were never played. A game's five curves are "
        "its one to five stars.",
        (_build_table(("most played", "owners", "hours", "never played"), most_played),),
        tuple(map(figures.plot_playtime_mixture, playtime.histograms)),
    )
    if study:
        errors = ((error.method, f"{error.rmse:.3f}", f"{error.fit_seconds:.2f}") for error in study.errors)
        yield ReportSection(
            "Predicting hours",
            f"A fifth of {study.values:,} playtimes, of {study.players:,} players in {study.games:,} games, is hidden.",
            (_build_table(("method", "RMSE of log hours", "seconds"), errors),),
            (figures.plot_spectrum(study), figures.plot_learning_curve(study)),
        )


def _build_table(header: Sequence[str], rows: Iterable[Sequence[str | ReportCell]]) -> ReportTable:
    cells = (tuple(cell if isinstance(cell, ReportCell) else ReportCell(cell) for cell in row) for row in rows)
    return ReportTable(tuple(header), tuple(cells))


def _format_estimate(estimate: Estimate | None, format_spec: str | None = None) -> ReportCell:
    if estimate is None:
        return ReportCell("-")
    format_spec = format_spec or _choose_format(estimate.value)
    return ReportCell(
        f"{estimate.value:{format_spec}}", f"{estimate.low:{format_spec}} to {estimate.high:{format_spec}}"
    )


def _choose_format(value: float) -> str:
    if value >= 3:
        return ".1f"
    return ".4f" if 0 < value < 0.01 else ".3f"
