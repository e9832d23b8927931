import json
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from graphrec.domain.item_row import Item
from graphrec.evaluation.games.report import evaluate_games
from graphrec.evaluation.options import EvaluationOptions
from graphrec.evaluation.report.page import render_page
from graphrec.evaluation.report.results import (
    Estimate,
    LiftAnalysis,
    SegmentLift,
    StrategyResults,
    deserialize_report,
    serialize_report,
)
from graphrec.evaluation.report.sections import sections
from tests.support.builders import make_event, make_games, make_players

MARKUP = '</script><a href="x">"\'&'


class ParsedReportPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(scope="module")
def report():
    items = make_games(*(Item(id, name=MARKUP) for id in "abc"))
    rows = [make_event("play", id, player=f"secret{n}", time=None, value=3 + n) for n in range(60) for id in "abc"]
    profiles = [{"id": f"secret{n}", MARKUP: MARKUP} for n in range(60)]
    return evaluate_games(make_players(items, rows, profiles), EvaluationOptions(["random"], segment=MARKUP))


def test_user_text_is_escaped_in_tables_and_figures_and_nothing_is_fetched(report):
    parsed = ParsedReportPage(render_page(replace(report, notes=(MARKUP,))))
    figures = [json.loads(attributes["data-figure"]) for _, attributes in parsed.tags if "data-figure" in attributes]
    assert MARKUP in parsed.texts
    assert [tag for tag, _ in parsed.tags].count("script") == 2
    assert all("src" not in attributes and attributes.get("href", "#").startswith("#") for _, attributes in parsed.tags)
    assert len(figures) == sum(len(section.figures) for section in sections(report))
    assert "&lt;/script&gt;" in json.dumps(figures)
    assert "<a " not in json.dumps(figures)


def test_the_report_includes_the_playtime_plots(report):
    by_title = {section.title: section for section in sections(report)}
    assert [len(figure.data) for figure in by_title["Playtime"].figures] == [1 + 5] * 3
    spectrum, learning_curve = by_title["Predicting hours"].figures
    assert spectrum.data[0].y == report.playtime.study.spectrum
    assert [trace.name for trace in learning_curve.data] == ["known", "hidden"]


def test_json_round_trips_and_contains_no_player_id(report):
    assert deserialize_report(serialize_report(report)) == report
    assert b"secret" not in serialize_report(report)


def test_a_report_of_another_format_is_not_read(report):
    assert deserialize_report(serialize_report(report).replace(b'"format": 1', b'"format": 2')) is None


@pytest.mark.parametrize(
    ("lift", "rival_score", "expected_start", "expected_end"),
    [
        (Estimate(0.5, 0.1, 0.9), 0.1, "The default beats popular: ", "(95% interval +10% to +90%)."),
        (Estimate(0.5, -0.1, 0.9), 0.31, "The default is not clearly", "within the margin of error, at 0.310."),
        (Estimate(-0.5, -0.9, -0.1), 0.5, "The default loses to popular: ", "; slim scores higher, at 0.500."),
        (None, 0.1, "The default beats popular: ", "its NDCG@10 is 0.300 against 0.200."),
    ],
)
def test_the_verdict_follows_the_interval_of_the_lift(report, lift, rival_score, expected_start, expected_end):
    scores = {"default": 0.3, "popular": 0.2, "slim": rival_score}
    results = {name: {"NDCG@10": Estimate(score, score - 0.02, score + 0.02)} for name, score in scores.items()}
    everyone = SegmentLift("everyone", 60, results["popular"]["NDCG@10"], {"default": lift} if lift else {})
    judged = replace(report, everyone=StrategyResults(60, results), lift=LiftAnalysis("popular", "age", (everyone,)))
    assert judged.verdict.startswith(expected_start) and judged.verdict.endswith(expected_end)
    assert json.loads(serialize_report(judged))["verdict"] == judged.verdict in render_page(judged)
    assert report.verdict.startswith("The default was not evaluated")
