"""`engine.evaluation`: offline evaluation on a held-out split, and the latest report of each catalogue."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from graphrec.domain.durations import parse_duration
from graphrec.domain.items import Items
from graphrec.errors import InputError
from graphrec.evaluation.options import EvaluationOptions, InsufficientDataError
from graphrec.evaluation.report.page import render_page
from graphrec.evaluation.report.results import EvaluationReport, deserialize_report, serialize_report
from graphrec.home.home import Home
from graphrec.home.sharding import open_sharded_graph
from graphrec.serving.recommender import Recommender
from graphrec.store.files import write_atomically
from graphrec.store.outputs import OutputKind, read_prefix

_HTML_REPORT = OutputKind("a graphrec report", lambda path: b" graphrec evaluation</title>" in read_prefix(path))
_JSON_REPORT = OutputKind(
    "a graphrec report",
    lambda path: read_prefix(path).startswith(b"{") and deserialize_report(path.read_bytes()) is not None,
)


class EvaluationFacade:
    """Runs and stores evaluations. `graphrec.evaluation.report.sections.sections` gives a report's tables."""

    def __init__(self, home: Home, recommender: Recommender) -> None:
        self._home = home
        self._recommender = recommender
        self._report_directory = home.path / "reports"

    def run(
        self,
        game: str | None = None,
        *,
        strategies: Sequence[str] = (),
        baseline: str = "popular",
        segment: str = "activity",
        horizon: str | None = None,
        out: str | Path | None = None,
    ) -> EvaluationReport:
        """Evaluate strategies for the games, or with `game` for its props, and return the report.

        The serving model is unchanged. If the games have too little data and exactly one game has props, those are
        evaluated. The report is saved in the home as HTML and JSON, and with `out`, an .html file, also to that file
        and to a .json file with the same stem. Past `train.sample` events, it is of a sample, and its notes say so.
        """
        from graphrec.evaluation.games.report import evaluate_games
        from graphrec.evaluation.props.report import evaluate_props
        from graphrec.training.pipeline import build_training_options
        from graphrec.training.sampling import TrainingSampler

        home = self._home
        snapshot = self._recommender.read_snapshot()
        for name in filter(snapshot.model_cache.is_cypher_strategy, (*strategies, baseline)):
            raise InputError(
                f"The Cypher strategy {name!r} cannot be evaluated offline: its query would see the held-out events "
                "in the graph. Measure it on live traffic, as an arm of `graphrec experiment start`."
            )
        output_file = Path(out) if out else None
        if output_file:
            _check_output_file(output_file)
        items = snapshot.get_items(game)
        requested_horizon = parse_duration(horizon) if horizon else None
        serving_version = snapshot.model_cache.stored_version

        def evaluate_catalogue(sampler: TrainingSampler, items: Items) -> EvaluationReport:
            part = serving_version.find_part(items.game) if serving_version else None
            serving_horizon = part.horizon if part else None
            training_options = build_training_options(home.settings, items.game, requested_horizon or serving_horizon)
            rules = home.settings.get_rules(items.game)
            players, shards = sampler.sample_players(items)
            options = EvaluationOptions(strategies, baseline, segment, training_options, rules, home.progress, shards)
            return evaluate_games(players, options) if items.are_games else evaluate_props(players, options)

        with open_sharded_graph(home, spark=None) as sharded_graph:
            sampler = TrainingSampler(home, sharded_graph)
            try:
                report = evaluate_catalogue(sampler, items)
            except InsufficientDataError as error:
                games_with_props = snapshot.catalogue.games_with_props
                if game is not None or not games_with_props:
                    raise
                if len(games_with_props) > 1:
                    raise InsufficientDataError(f"{error} To judge a game's props, name it with --game.") from None
                report = evaluate_catalogue(sampler, snapshot.get_items(games_with_props[0]))
        _write_report(report, self.path(report.game), output_file)
        return report

    def reports(self) -> list[EvaluationReport]:
        """Return the latest report for the games, then for each game's props. Unreadable files are skipped."""
        saved_reports = map(_read_report, self._report_directory.glob("*.json"))
        return sorted((report for report in saved_reports if report), key=lambda report: report.game or "")

    def path(self, game: str | None = None) -> Path:
        """Return the HTML file of the latest report for the games, or with `game` for its props."""
        name = "games" if game is None else f"props-{hashlib.sha256(game.encode()).hexdigest()[:12]}"
        return self._report_directory / f"{name}.html"


def _check_output_file(out: Path) -> None:
    """Raise `InputError` if the report cannot be written to `out`, so that no evaluation runs in vain."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page. Name a file that ends in .html, not {out}.")
    _HTML_REPORT.check_target(out)
    _JSON_REPORT.check_target(out.with_suffix(".json"))


def _read_report(file: Path) -> EvaluationReport | None:
    try:
        return deserialize_report(file.read_bytes())
    except OSError:
        return None


def _write_report(report: EvaluationReport, page_file: Path, out: Path | None) -> None:
    html = render_page(report).encode()
    json = serialize_report(report)
    try:
        page_file.parent.mkdir(exist_ok=True)
        write_atomically(page_file, html)
        write_atomically(page_file.with_suffix(".json"), json)
    except OSError as error:
        raise InputError(f"Cannot write to {page_file.parent}: {error.strerror}.") from error
    if out:
        with _HTML_REPORT.open_output(out) as html_draft, _JSON_REPORT.open_output(out.with_suffix(".json")) as draft:
            html_draft.write_bytes(html)
            draft.write_bytes(json)
